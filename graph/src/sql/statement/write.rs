//! `insert`, `update`, `delete` and `truncate`, each as a query of the rows that it writes.

use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, is_word, written};
use super::{Change, Name, Select, Verb, WRITTEN};
use crate::sql::Result;
use crate::sql::bind::returns_set;

/// The table of a statement, and what the statement calls it.
struct Target {
    table: Name,
    alias: String,
}

impl Target {
    /// `next` are the words that may follow it, and so are no alias.
    fn parse(cursor: &mut Cursor, next: Option<&[&str]>) -> Result<Self> {
        cursor.take("only");
        let table = cursor.relation()?;
        let is_bare_alias = matches!(cursor.peek(), Some(Token::Word(_)))
            && next.is_some_and(|next| !next.iter().any(|word| cursor.is_at(word)));
        let alias = if cursor.take("as") || is_bare_alias { cursor.name("an alias")? } else { table.clone() };
        Ok(Self { alias: crate::sql::quoted(&alias.text), table })
    }

    /// A query of its rows, and then of `more` columns.
    fn rows(&self, more: &str) -> String {
        format!("select {alias}.*{more} from public.{} as {alias}", written(&self.table), alias = self.alias)
    }

    /// The statement's parts in one scope, as PostgreSQL reads them.
    fn flat(&self, others: &str, condition: &str, values: &[String], parameters: usize) -> Select {
        let values: String = values.iter().map(|value| format!(" and {value} is null")).collect();
        let condition = if condition.is_empty() { " where true" } else { condition };
        Select { sql: format!("{}, {others}{condition}{values}", self.rows("")), parameters, start: None }
    }

    fn finish(self, verb: Verb, columns: Vec<Name>, rows: Select, cursor: &mut Cursor) -> Result<Change> {
        let mut returning = None;
        if cursor.take("returning") {
            let list = cursor.until(&["from", "union"]);
            let sql = format!("select {} from \"{WRITTEN}\" as {}", list.some_text("a column")?, self.alias);
            returning = Some(Select { sql, parameters: list.parameters()?, start: None });
        }
        Ok(Change { verb, table: self.table, columns, rows, flat: None, returning })
    }
}

pub(super) fn insert(cursor: &mut Cursor) -> Result<Change> {
    cursor.expect("into")?;
    let target = Target::parse(cursor, None)?;
    let columns = if cursor.is_at_query() { Vec::new() } else { cursor.columns()? };
    let rows = if cursor.take("default values") {
        Select { sql: "values (default)".into(), parameters: 0, start: None }
    } else {
        cursor.until(&["on conflict", "returning"]).select()?
    };
    if cursor.is_at("on conflict") {
        return Err(cursor.unsupported("`on conflict`").help("an insert replaces the row that has its key"));
    }
    target.finish(Verb::Insert, columns, rows, cursor)
}

pub(super) fn update(cursor: &mut Cursor) -> Result<Change> {
    let target = Target::parse(cursor, Some(&["set"]))?;
    cursor.expect("set")?;
    let whole = cursor.clone().until(&["returning"]);
    let (mut columns, mut values) = (Vec::new(), Vec::new());
    for mut assignment in cursor.until(&["from", "where", "returning"]).list() {
        if assignment.peek() == Some(&Token::LParen) {
            return Err(assignment.unsupported("`set (a, b) = …`").help("write `set a = …, b = …`"));
        }
        columns.push(assignment.name("a column")?);
        if !assignment.take_token(&Token::Eq) {
            return Err(assignment.expected("`=`"));
        }
        values.push(new_value(&assignment)?);
    }
    let others = cursor.take("from").then(|| cursor.until(&["where", "returning"]).some_text("a relation"));
    let (others, condition, parameters) = (others.transpose()?, condition(cursor)?, whole.parameters()?);
    let flat = others.as_ref().map(|others| target.flat(others, &condition, &values, parameters));
    let values = values.join(", ");
    let sql = match others {
        // However many rows it meets, a row is changed once.
        Some(others) => {
            let rows = target.rows(r#", "new values".*"#);
            format!(r#"{rows}, lateral (select {values} from {others}{condition} limit 1) as "new values""#)
        }
        None => target.rows(&format!(", {values}")) + &condition,
    };
    Ok(Change { flat, ..target.finish(Verb::Update, columns, Select { sql, parameters, start: None }, cursor)? })
}

pub(super) fn delete(cursor: &mut Cursor) -> Result<Change> {
    cursor.expect("from")?;
    let target = Target::parse(cursor, Some(&["using", "where", "returning"]))?;
    let whole = cursor.clone().until(&["returning"]);
    let others = cursor.take("using").then(|| cursor.until(&["where", "returning"]).some_text("a relation"));
    let (others, condition, parameters) = (others.transpose()?, condition(cursor)?, whole.parameters()?);
    let flat = others.as_ref().map(|others| target.flat(others, &condition, &[], parameters));
    let sql = match others {
        Some(others) => format!("{} where exists (select from {others}{condition})", target.rows("")),
        None => target.rows("") + &condition,
    };
    Ok(Change { flat, ..target.finish(Verb::Delete, Vec::new(), Select { sql, parameters, start: None }, cursor)? })
}

pub(super) fn truncate(cursor: &mut Cursor) -> Result<Change> {
    cursor.take("table");
    let target = Target::parse(cursor, None)?;
    let rows = Select { sql: target.rows(""), parameters: 0, start: None };
    Ok(Change { verb: Verb::Truncate, table: target.table, columns: Vec::new(), rows, flat: None, returning: None })
}

fn condition(cursor: &mut Cursor) -> Result<String> {
    if !cursor.take("where") {
        return Ok(String::new());
    }
    Ok(format!(" where ({})", cursor.until(&["returning"]).some_text("a condition")?))
}

fn new_value(value: &Cursor) -> Result<String> {
    let text = value.some_text("a value")?;
    if text.eq_ignore_ascii_case("default") {
        return Ok("null".into());
    }
    // Outside a subquery, a set-returning function would give the row several times.
    let mut rest = value.clone();
    while !rest.is_empty() {
        if rest.tokens().nth(1).is_some_and(|next| is_word(next, "select")) && rest.parenthesized().is_some() {
            continue;
        }
        let mut tokens = rest.tokens();
        if let (Some(Token::Word(word)), Some(Token::LParen)) = (tokens.next(), tokens.next())
            && returns_set(&word.value.to_lowercase())
        {
            return Err(rest.unsupported("a set-returning function in `update`"));
        }
        rest.skip();
    }
    Ok(format!("({text})"))
}
