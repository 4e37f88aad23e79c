//! Text to tokens and a syntax tree, within limits.

use sqlparser::ast::Query;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::respell::{keyword, mark_subqueries, tables_as_selects, without_signs};
use super::{Result, SqlError};

const MAX_BYTES: usize = 256 << 10;
pub(super) const MAX_DEPTH: usize = 128;

/// Unoptimized, one level of the parser can jump the margin at which it would grow the stack by itself.
const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 256 << 10 } else { 32 << 10 };

/// What walking or dropping the tree takes, where each token or two are one more level of it.
const STACK_PER_TOKEN: usize = if cfg!(debug_assertions) { 8 << 10 } else { 1 << 10 };

pub(super) fn too_deep() -> SqlError {
    SqlError::new(format!("the SQL is nested deeper than the limit of {MAX_DEPTH}"))
        .help("each operator in a chain such as a + b + c counts as a level; group it with parentheses")
}

/// Parses the one `select` in `sql`, and lends it to `work`.
pub(super) fn with_query<T>(sql: &str, work: impl FnOnce(&Query) -> Result<T>) -> Result<T> {
    with_query_mut(sql, |query| work(query))
}

/// As [`with_query`], for work that rewrites the tree.
pub(super) fn with_query_mut<T>(sql: &str, work: impl FnOnce(&mut Query) -> Result<T>) -> Result<T> {
    let tokens = tables_as_selects(&tokenize(sql)?);
    // The parser builds `1 + 1 + …` in a loop, to any depth, and even dropping that tree recurses. So the tree lives
    // and dies on a stack sized for the text. Only the pages that it touches cost anything.
    let stack = (512 << 10) + tokens.len().min(4 * MAX_DEPTH) * STACK_PER_LEVEL + tokens.len() * STACK_PER_TOKEN;
    stacker::maybe_grow(stack, stack, || work(&mut *parse(tokens)?))
}

/// A text that is the same for two statements if they differ only in layout, comments and the case of unquoted words.
pub(crate) fn normalize(sql: &str) -> Result<String> {
    let spell = |token: TokenWithSpan| match token.token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
        Token::Word(word) => super::quoted(&word.value),
        Token::Number(number, _) => number.to_lowercase(),
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) | Token::UnicodeStringLiteral(text) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        other => other.to_string(),
    };
    Ok(tokenize(sql)?.into_iter().map(spell).collect::<Vec<_>>().join(" "))
}

/// The tokens that matter: no space, comment or final semicolon.
pub(super) fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    if sql.len() > MAX_BYTES {
        return Err(SqlError::new(format!("the SQL is {} bytes long, over the limit of 256 KiB", sql.len())));
    }
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, sql)
        .tokenize_with_location()
        .map_err(|error| syntax_error(&error.message).at(error.location))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut tokens: Vec<_> = tokens.into_iter().flat_map(without_signs).collect();
    while tokens.pop_if(|token| token.token == Token::SemiColon).is_some() {}
    check_nesting(&tokens)?;
    Ok(tokens)
}

/// At its own limit the parser tries `case` or `not` again as a name, and then reports something else.
fn check_nesting(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut open, mut negations) = (0_usize, 0);
    for token in tokens {
        let keyword = keyword(&token.token);
        match (&token.token, keyword) {
            (Token::LParen | Token::LBracket, _) | (_, Keyword::CASE) => open += 1,
            (Token::RParen | Token::RBracket, _) | (_, Keyword::END) => open = open.saturating_sub(1),
            _ => {}
        }
        negations = if keyword == Keyword::NOT { negations + 1 } else { 0 };
        if open + negations > MAX_DEPTH {
            return Err(too_deep().at(token.span.start));
        }
    }
    Ok(())
}

fn parse(tokens: Vec<TokenWithSpan>) -> Result<Box<Query>> {
    let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else {
        return Err(SqlError::new("the SQL is empty"));
    };
    if let Token::Word(word) = &first.token
        && !matches!(word.keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES)
    {
        let message = format!("only a `select` is accepted, and this begins with `{}`", word.value);
        return Err(SqlError::new(message).at(first.span.start));
    }
    if let Some(semicolon) = tokens.iter().find(|token| token.token == Token::SemiColon) {
        return Err(SqlError::new("only one statement is accepted").at(semicolon.span.start));
    }
    let end = last.span.end;
    // The parser counts a subquery twice. The exact limit is the binder's.
    let parser = Parser::new(&PostgreSqlDialect {}).with_recursion_limit(2 * MAX_DEPTH + 8);
    let mut parser = parser.with_tokens_with_locations(mark_subqueries(tokens));
    let query = parser.parse_query().and_then(|query| match parser.peek_token() {
        next if next.token == Token::EOF => Ok(query),
        next => parser.expected("the end of the statement", next),
    });
    query.map_err(|error| match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::ParserError(message) | ParserError::TokenizerError(message) => match split_location(&message) {
            Some((cause, location)) => syntax_error(cause).at(location),
            None => syntax_error(&message).at(end),
        },
    })
}

/// The parser gives a position only as the end of its message.
fn split_location(message: &str) -> Option<(&str, Location)> {
    let (cause, place) = message.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    Some((cause, Location::new(line.parse().ok()?, column.parse().ok()?)))
}

pub(super) fn syntax_error(cause: &str) -> SqlError {
    let cause = cause[..cause.floor_char_boundary(200)].replace("Expected:", "expected").replace("found:", "found");
    SqlError::new(format!("syntax error: {}", cause.replace("found EOF", "found the end")))
}
