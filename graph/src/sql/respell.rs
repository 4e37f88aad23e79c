//! What PostgreSQL reads and `sqlparser` does not, as tokens that it does read.

use std::collections::BTreeSet;

use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer};

/// The words after which a part of a query may begin.
const BEFORE_BODY: [Keyword; 5] =
    [Keyword::UNION, Keyword::EXCEPT, Keyword::INTERSECT, Keyword::ALL, Keyword::DISTINCT];

/// The words, but for `order`, with which a query may go on after its first part.
const AFTER_BODY: [Keyword; 6] =
    [Keyword::UNION, Keyword::EXCEPT, Keyword::INTERSECT, Keyword::LIMIT, Keyword::OFFSET, Keyword::FETCH];

pub(super) fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// As in PostgreSQL, the signs that end an operator such as `>=-` belong to what follows it.
pub(super) fn without_signs(token: TokenWithSpan) -> Vec<TokenWithSpan> {
    let Token::CustomBinaryOperator(text) = &token.token else { return vec![token] };
    let operator = text.trim_end_matches(['+', '-']);
    if operator.len() == text.len() || text.contains(['~', '!', '@', '#', '%', '^', '&', '|', '`', '?']) {
        return vec![token];
    }
    let signs = text[operator.len()..].chars().map(|sign| if sign == '+' { Token::Plus } else { Token::Minus });
    spelled(operator, token.span).chain(signs.map(|sign| TokenWithSpan::new(sign, token.span))).collect()
}

/// `table t` is `select * from t`. The parser's own form of it loses a name's quotes, and the tokens that follow.
pub(super) fn tables_as_selects(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let token = |place: usize| tokens.get(place).map_or(&Token::EOF, |token| &token.token);
    // A file may give a column that name, so the word counts only where a query can begin and, after a name, end.
    let is_query = |place: usize| {
        let can_start =
            |before: &Token| matches!(before, Token::LParen | Token::RParen) || BEFORE_BODY.contains(&keyword(before));
        let next = token(place + if *token(place + 2) == Token::Period { 4 } else { 2 });
        keyword(token(place)) == Keyword::TABLE
            && place.checked_sub(1).map(token).is_none_or(can_start)
            && matches!(token(place + 1), Token::Word(_))
            && (matches!(next, Token::EOF | Token::RParen)
                || keyword(next) == Keyword::ORDER
                || AFTER_BODY.contains(&keyword(next)))
    };
    let mut respelled = Vec::with_capacity(tokens.len());
    for (place, token) in tokens.iter().enumerate() {
        if is_query(place) {
            respelled.extend(spelled("select * from", token.span));
        } else {
            respelled.push(token.clone());
        }
    }
    respelled
}

/// In an expression, the parser knows a subquery only by a first word of `select` or `with`. So one such as
/// `((select …) union (select …))` or `(values (1))` is given a `with` query that nothing reads.
pub(super) fn mark_subqueries(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let token = |place: usize| tokens.get(place).map_or(&Token::EOF, |token| &token.token);
    let (mut open, mut starts) = (Vec::new(), BTreeSet::new());
    for place in 0..tokens.len() {
        let start = open.last().map(|bracket| bracket + 1);
        let is_unmarked = match (token(place), keyword(token(place))) {
            (Token::LParen, _) => {
                open.push(place);
                false
            }
            (Token::RParen, _) => {
                open.pop();
                false
            }
            (_, Keyword::VALUES) => start == Some(place) && *token(place + 1) == Token::LParen,
            // Not `order by`, which may be an aggregate's. A subquery has no use for one without a `limit`.
            (_, word) if AFTER_BODY.contains(&word) => {
                start.is_some_and(|start| *token(start) == Token::LParen) && *token(place - 1) != Token::Period
            }
            _ => false,
        };
        starts.extend(start.filter(|_| is_unmarked));
    }
    if starts.is_empty() {
        return tokens;
    }
    let mut marked = Vec::new();
    for (place, token) in tokens.into_iter().enumerate() {
        if starts.contains(&place) {
            marked.extend(spelled(r#"with " " as (select 1)"#, token.span));
        }
        marked.push(token);
    }
    marked
}

/// The tokens of `sql`, each put at `span`.
fn spelled(sql: &str, span: Span) -> impl Iterator<Item = TokenWithSpan> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize().unwrap_or_default().into_iter();
    tokens.filter(|token| !matches!(token, Token::Whitespace(_))).map(move |token| TokenWithSpan::new(token, span))
}
