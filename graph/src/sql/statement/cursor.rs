//! Walking over the tokens of a statement, and cutting its text.

use std::fmt::Display;
use std::ops::Range;

use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::{Name, Select};
use crate::sql::parse::{syntax_error, tokenize};
use crate::sql::{Result, SqlError};

/// The protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = u16::MAX as usize;

/// A text's tokens, each with its bytes.
pub(super) struct Tokens<'a> {
    text: &'a str,
    tokens: Vec<(TokenWithSpan, Range<usize>)>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        // Tokens come in order, so one pass over the text finds them all.
        let (mut letters, mut here, mut offset) = (text.chars(), Location::new(1, 1), 0);
        let mut reach = |goal: Location| {
            while here < goal
                && let Some(letter) = letters.next()
            {
                offset += letter.len_utf8();
                here = if letter == '\n' {
                    Location::new(here.line + 1, 1)
                } else {
                    Location::new(here.line, here.column + 1)
                };
            }
            offset
        };
        let placed = |token: TokenWithSpan| {
            let bytes = reach(token.span.start)..reach(token.span.end);
            (token, bytes)
        };
        Ok(Self { text, tokens: tokenize(text)?.into_iter().map(placed).collect() })
    }

    pub fn cursor(&self) -> Cursor<'_> {
        let end = self.tokens.last().map_or(Location::empty(), |(token, _)| token.span.end);
        Cursor { text: self.text, tokens: &self.tokens, end }
    }
}

/// The tokens that are left of some part of a statement.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    tokens: &'a [(TokenWithSpan, Range<usize>)],
    /// Where the part ends.
    end: Location,
}

impl<'a> Cursor<'a> {
    pub fn peek(&self) -> Option<&'a Token> {
        self.tokens.first().map(|(token, _)| &token.token)
    }

    pub fn tokens(&self) -> impl Iterator<Item = &'a Token> + use<'a> {
        self.tokens.iter().map(|(token, _)| &token.token)
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// Whether these unquoted words come next.
    pub fn is_at(&self, words: &str) -> bool {
        let mut tokens = self.tokens();
        words.split(' ').all(|word| tokens.next().is_some_and(|token| is_word(token, word)))
    }

    pub fn is_at_query(&self) -> bool {
        let mut tokens = self.tokens().skip_while(|token| **token == Token::LParen);
        let Some(first) = tokens.next() else { return false };
        ["select", "with", "values"].iter().any(|word| is_word(first, word))
            || is_word(first, "table") && matches!(tokens.next(), Some(Token::Word(_)))
    }

    /// Takes all of these words, or none.
    pub fn take(&mut self, words: &str) -> bool {
        self.is_at(words) && !self.split_off(words.split(' ').count()).is_empty()
    }

    pub fn take_token(&mut self, token: &Token) -> bool {
        self.peek() == Some(token) && !self.split_off(1).is_empty()
    }

    pub fn skip(&mut self) {
        self.split_off(self.tokens.len().min(1));
    }

    pub fn expect(&mut self, words: &str) -> Result<()> {
        if self.take(words) { Ok(()) } else { Err(self.expected(format_args!("`{words}`"))) }
    }

    pub fn end(&self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(self.expected("the end")) }
    }

    pub fn name(&mut self, what: &str) -> Result<Name> {
        let Some(Token::Word(word)) = self.peek() else { return Err(self.expected(what)) };
        let is_quoted = word.quote_style.is_some();
        self.split_off(1);
        Ok(Name { text: if is_quoted { word.value.clone() } else { word.value.to_lowercase() }, is_quoted })
    }

    pub fn word(&mut self, what: &str) -> Result<String> {
        Ok(self.name(what)?.text)
    }

    /// The name of a relation, which may have the schema `public` before it.
    pub fn relation(&mut self) -> Result<Name> {
        let start = self.clone();
        let first = self.name("a name")?;
        match self.take_token(&Token::Period) {
            false => Ok(first),
            true if first.text == "public" => self.name("a name"),
            true => Err(start.error(format!("unknown schema `{}`", first.text))),
        }
    }

    /// `(a, b)`, if that comes next.
    pub fn columns(&mut self) -> Result<Vec<Name>> {
        let column = |mut part: Self| part.name("a column").and_then(|name| part.end().map(|()| name));
        self.parenthesized().map_or(Ok(Vec::new()), |list| list.list().into_iter().map(column).collect())
    }

    /// A word, a string or a number, as its text.
    pub fn value(&mut self) -> Result<String> {
        let sign = if self.take_token(&Token::Minus) { "-" } else { "" };
        let text = match self.peek() {
            Some(Token::Word(_)) if sign.is_empty() => return self.word("a value"),
            Some(Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text)) if sign.is_empty() => text,
            Some(Token::Number(text, _)) => text,
            _ => return Err(self.expected("a value")),
        };
        self.split_off(1);
        Ok(format!("{sign}{text}"))
    }

    pub fn whole_number(&mut self) -> Result<u64> {
        let start = self.clone();
        self.value().ok().and_then(|text| text.parse().ok()).ok_or_else(|| start.expected("a whole number"))
    }

    /// What is between parentheses, if those come next.
    pub fn parenthesized(&mut self) -> Option<Self> {
        self.take_token(&Token::LParen).then(|| {
            let inside = self.take_until(|rest| rest.peek() == Some(&Token::RParen));
            self.take_token(&Token::RParen);
            inside
        })
    }

    /// All before the first of these `clauses` that is in no brackets.
    pub fn until(&mut self, clauses: &[&str]) -> Self {
        self.take_until(|rest| clauses.iter().any(|clause| rest.is_at(clause)))
    }

    pub fn rest(&mut self) -> Self {
        self.split_off(self.tokens.len())
    }

    /// The parts between the commas that are in no brackets.
    pub fn list(mut self) -> Vec<Self> {
        let mut parts = Vec::new();
        loop {
            parts.push(self.take_until(|rest| rest.peek() == Some(&Token::Comma)));
            if !self.take_token(&Token::Comma) {
                return parts;
            }
        }
    }

    pub fn statements(mut self) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            while self.take_token(&Token::SemiColon) {}
            let length = self.tokens().take_while(|token| **token != Token::SemiColon).count();
            (length > 0).then(|| self.split_off(length))
        })
    }

    /// Parts are set in parentheses of the planner's, which a stray one must not close.
    pub fn check_brackets(&self) -> Result<()> {
        let mut rest = self.clone();
        rest.take_until(|rest| matches!(rest.peek(), Some(Token::RParen | Token::RBracket)));
        let depth: isize = self.tokens().map(nesting).sum();
        if rest.is_empty() && depth > 0 { Err(rest.expected("`)`")) } else { rest.end() }
    }

    /// The text from its first token to its last.
    pub fn text(&self) -> &'a str {
        self.tokens.first().zip(self.tokens.last()).map_or("", |(first, last)| &self.text[first.1.start..last.1.end])
    }

    /// The text, which must not be empty.
    pub fn some_text(&self, what: &str) -> Result<&'a str> {
        if self.is_empty() { Err(self.expected(what)) } else { Ok(self.text()) }
    }

    pub fn parameters(&self) -> Result<usize> {
        let number = |token: &Token| match token {
            Token::Placeholder(name) => name.strip_prefix('$')?.parse().ok(),
            _ => None,
        };
        match self.tokens().filter_map(number).max().unwrap_or(0) {
            count @ ..=MAX_PARAMETERS => Ok(count),
            _ => Err(self.error(format!("there are more parameters than the limit of {MAX_PARAMETERS}"))),
        }
    }

    /// All of it, as a query.
    pub fn select(&self) -> Result<Select> {
        if !self.is_at_query() {
            return Err(self.expected("a query"));
        }
        let start = self.error("").position;
        Ok(Select { sql: self.text().to_owned(), parameters: self.parameters()?, start })
    }

    pub fn error(&self, message: impl Into<String>) -> SqlError {
        SqlError::new(message).at(self.location())
    }

    pub fn unsupported(&self, construct: impl Display) -> SqlError {
        SqlError::unsupported(construct).at(self.location())
    }

    pub fn expected(&self, what: impl Display) -> SqlError {
        let found = self.peek().map_or("the end".into(), |token| format!("`{token}`"));
        syntax_error(&format!("expected {what}, found {found}")).at(self.location())
    }

    fn location(&self) -> Location {
        self.tokens.first().map_or(self.end, |(token, _)| token.span.start)
    }

    fn take_until(&mut self, stops: impl Fn(&Self) -> bool) -> Self {
        let (mut rest, mut depth, mut is_after_distinct) = (self.clone(), 0, false);
        // The `from` of `is distinct from` begins no clause.
        while let Some(token) = rest.peek()
            && (depth > 0 || is_after_distinct && rest.is_at("from") || !stops(&rest))
        {
            (depth, is_after_distinct) = (depth + nesting(token), is_word(token, "distinct"));
            rest.tokens = &rest.tokens[1..];
        }
        self.split_off(self.tokens.len() - rest.tokens.len())
    }

    fn split_off(&mut self, count: usize) -> Self {
        let (taken, rest) = self.tokens.split_at(count);
        self.tokens = rest;
        Self { text: self.text, tokens: taken, end: self.location() }
    }
}

fn nesting(token: &Token) -> isize {
    match token {
        Token::LParen | Token::LBracket => 1,
        Token::RParen | Token::RBracket => -1,
        _ => 0,
    }
}

pub(super) fn is_word(token: &Token, expected: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
}

/// A name as SQL that means the same.
pub(super) fn written(name: &Name) -> String {
    if name.is_quoted { crate::sql::quoted(&name.text) } else { name.text.clone() }
}
