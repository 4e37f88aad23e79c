//! Statements: what each asks for, with the `select`s in it left as text for the planner.
//!
//! An `insert`, an `update` and a `delete` each become a `select` of the rows that they write. This works on tokens, so
//! RisingWave's clauses need no parser of their own, and nothing here nests.

mod copy;
mod cursor;
mod define;
mod session;
#[cfg(test)]
mod tests;
mod write;

use sqlparser::tokenizer::Token;

pub use self::copy::{CopyFormat, CopyOptions};
use self::cursor::{Cursor, Tokens};
use super::{Result, SqlError};
use crate::{Kind, Table, View};

/// One statement of a text.
#[derive(Clone, Debug)]
pub struct Statement {
    /// What it asks for.
    pub command: Command,
    /// The greatest `n` of any `$n` in it.
    pub parameters: usize,
}

/// A query that is, or is part of, a statement.
#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    /// Its text.
    pub sql: String,
    /// The greatest `n` of any `$n` in it.
    pub parameters: usize,
    /// The line and column at which it begins, if it is just as it was written.
    pub start: Option<(usize, usize)>,
}

/// The name of a relation or a column.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    /// As it was written if it was quoted, and otherwise in lower case.
    pub text: String,
    /// Whether only that very spelling will do.
    pub is_quoted: bool,
}

impl Name {
    /// The place of what it names among `names`.
    pub fn find<'a>(&self, mut names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
        let exact = names.clone().position(|name| name == self.text);
        exact.or_else(|| names.position(|name| !self.is_quoted && name.to_lowercase() == self.text))
    }
}

/// The name under which a `returning` list reads the rows that were written.
pub const WRITTEN: &str = "written rows";

/// An `insert`, an `update` or a `delete`.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Which it is.
    pub verb: Verb,
    /// The table.
    pub table: Name,
    /// The columns that an `insert` lists or an `update` sets.
    pub columns: Vec<Name>,
    /// For an `insert`, the values. Otherwise the rows as they are, and for an `update` then the new values.
    pub rows: Select,
    /// A query that is planned and never run. `rows` has other relations in a subquery, where their names would hide
    /// the table's, so this is what refuses a name that is ambiguous.
    pub flat: Option<Select>,
    /// A query of [`WRITTEN`].
    pub returning: Option<Select>,
}

/// What a [`Change`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is its statement")]
pub enum Verb {
    Insert,
    Update,
    Delete,
    Truncate,
}

/// What to do if a name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfTaken {
    /// Refuse.
    Fail,
    /// `if not exists`
    Keep,
    /// `or replace`
    Replace,
}

/// What a statement asks for.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each is its statement, with that statement's parts")]
pub enum Command {
    Select(Select),
    Change(Change),
    CopyFrom { table: Name, columns: Vec<Name>, options: CopyOptions },
    CopyTo { rows: Select, options: CopyOptions },
    Subscribe { relation: Name, since: Option<u64>, with_progress: bool, options: CopyOptions },
    CreateTable { name: Name, table: Table, if_taken: IfTaken },
    CreateView { name: Name, view: View, if_taken: IfTaken, is_materialized: bool },
    SetRate { name: Name, rate: Option<u64> },
    Drop { kind: Kind, is_materialized: bool, names: Vec<Name>, if_exists: bool, cascade: bool },
    Explain(Box<Command>),
    ExplainView(Name),
    Flush,
    ShowJobs,
    ShowNames(Kind),
    Show(Option<String>),
    Set { name: String, value: Option<String>, is_local: bool },
    ResetAll,
    Begin { is_read_only: Option<bool> },
    SetTransaction { is_read_only: Option<bool>, is_default: bool },
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Deallocate(Option<String>),
    CloseAll,
    DiscardAll,
    UnlistenAll,
}

/// The statements of `text`, which are parted by semicolons. A `select` among them is checked when it is planned.
pub fn parse(text: &str) -> Result<Vec<Statement>> {
    let tokens = Tokens::new(text)?;
    let statement = |mut cursor: Cursor| {
        let parameters = cursor.parameters()?;
        cursor.check_brackets()?;
        let command = command(&mut cursor, true)?;
        cursor.end().map(|()| Statement { command, parameters })
    };
    tokens.cursor().statements().map(statement).collect()
}

fn command(cursor: &mut Cursor, can_explain: bool) -> Result<Command> {
    if cursor.is_at_query() {
        return cursor.rest().select().map(Command::Select);
    }
    let start = cursor.clone();
    match &*cursor.word("a statement")? {
        "insert" => write::insert(cursor).map(Command::Change),
        "update" => write::update(cursor).map(Command::Change),
        "delete" => write::delete(cursor).map(Command::Change),
        "truncate" => write::truncate(cursor).map(Command::Change),
        "copy" => copy::copy(cursor),
        "create" => define::create(cursor),
        "alter" => define::alter(cursor),
        "drop" => define::drop(cursor),
        "explain" if can_explain => explain(cursor),
        "flush" => Ok(Command::Flush),
        "subscribe" => Err(start.error("`subscribe` is written inside `copy`").help("copy (subscribe name) to stdout")),
        word => session::command(word, cursor).unwrap_or_else(|| Err(unknown(word, &start))),
    }
}

fn explain(cursor: &mut Cursor) -> Result<Command> {
    if cursor.is_at("analyze") || cursor.is_at("verbose") || cursor.peek() == Some(&Token::LParen) {
        return Err(cursor.unsupported("`explain` with options"));
    }
    if cursor.take("materialized view") || cursor.take("view") {
        return cursor.relation().map(Command::ExplainView);
    }
    let start = cursor.clone();
    match command(cursor, false)? {
        command @ (Command::Select(_) | Command::Change(_) | Command::CreateView { .. }) => {
            Ok(Command::Explain(Box::new(command)))
        }
        _ => Err(start.unsupported("`explain` of this statement")),
    }
}

fn unknown(word: &str, cursor: &Cursor) -> SqlError {
    const OF_POSTGRES: &str = "analyze call checkpoint cluster comment declare do execute fetch grant import listen \
        load lock merge move notify prepare reassign refresh reindex revoke security vacuum";
    if OF_POSTGRES.split(' ').any(|known| known == word) {
        cursor.unsupported(format_args!("`{word}`"))
    } else {
        cursor.expected("a statement")
    }
}
