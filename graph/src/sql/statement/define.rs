//! `create`, `alter` and `drop`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, written};
use super::{Command, IfTaken};
use crate::definition::units::parse_duration;
use crate::logic::Logic;
use crate::sql::bind::{Binder, Purpose};
use crate::sql::{Result, SqlError, parse, terms};
use crate::{Emit, Kind, Table, View, Watermark};

const EMIT_ON_CLOSE: &str = "emit on window close";
const IN_GRAPH_FILE: &str = "sources and sinks are sections of the graph file";

pub(super) fn create(cursor: &mut Cursor) -> Result<Command> {
    let replaces = cursor.take("or replace");
    let start = cursor.clone();
    let (kind, is_materialized) = kind(cursor, "create")?;
    let if_taken = match (replaces, cursor.take("if not exists")) {
        (false, false) => IfTaken::Fail,
        (false, true) => IfTaken::Keep,
        (true, false) if kind == Kind::View => IfTaken::Replace,
        (true, _) => return Err(start.error("`or replace` is for a view, and does not go with `if not exists`")),
    };
    let name = cursor.relation()?;
    match kind {
        Kind::Table => Ok(Command::CreateTable { name, table: table(cursor)?, if_taken }),
        Kind::View => Ok(Command::CreateView { name, view: view(cursor)?, if_taken, is_materialized }),
        _ => Err(start.unsupported(format_args!("`create {kind}`")).help(IN_GRAPH_FILE)),
    }
}

pub(super) fn alter(cursor: &mut Cursor) -> Result<Command> {
    let start = cursor.clone();
    let (kind, _) = kind(cursor, "alter")?;
    let name = cursor.relation()?;
    if !matches!(kind, Kind::View | Kind::Sink) || !cursor.take("set backfill_rate_limit") {
        let help = "only `alter materialized view name set backfill_rate_limit = n` is";
        return Err(start.unsupported(format_args!("this `alter {kind}`")).help(help));
    }
    if !cursor.take("to") && !cursor.take_token(&Token::Eq) {
        return Err(cursor.expected("`=` or `to`"));
    }
    let is_lifted = cursor.take("default") || cursor.text() == "-1" && !cursor.rest().is_empty();
    Ok(Command::SetRate { name, rate: (!is_lifted).then(|| cursor.whole_number()).transpose()? })
}

pub(super) fn drop(cursor: &mut Cursor) -> Result<Command> {
    let (kind, is_materialized) = kind(cursor, "drop")?;
    let (if_exists, mut names) = (cursor.take("if exists"), vec![cursor.relation()?]);
    while cursor.take_token(&Token::Comma) {
        names.push(cursor.relation()?);
    }
    let cascade = !cursor.take("restrict") && cursor.take("cascade");
    Ok(Command::Drop { kind, is_materialized, names, if_exists, cascade })
}

/// The kind of job that is named next, and whether it is called materialized.
fn kind(cursor: &mut Cursor, verb: &str) -> Result<(Kind, bool)> {
    if cursor.take("materialized view") {
        return Ok((Kind::View, true));
    }
    let start = cursor.clone();
    match &*cursor.word("`table`, `view` or `materialized view`")? {
        "table" => Ok((Kind::Table, false)),
        "view" => Ok((Kind::View, false)),
        "source" => Ok((Kind::Source, false)),
        "sink" => Ok((Kind::Sink, false)),
        other => Err(start.unsupported(format_args!("`{verb} {other}`"))),
    }
}

fn table(cursor: &mut Cursor) -> Result<Table> {
    if cursor.is_at("as") {
        return Err(cursor.unsupported("`create table … as`").help("create the table, and `insert` into it"));
    }
    let list = cursor.parenthesized().ok_or_else(|| cursor.expected("`(`"))?;
    let (start, mut columns, mut mark) = (list.clone(), Vec::new(), None);
    for mut item in list.list() {
        if item.take("watermark for") {
            if mark.replace(watermark(&mut item)?).is_some() {
                return Err(item.error("a table can have only one watermark"));
            }
            continue;
        }
        // A key's name is of no use, since there is only one.
        if item.take("constraint") {
            item.name("a name")?;
        }
        columns.push(item.text());
    }
    let mut table: Table = columns.join(", ").parse().map_err(|error| in_definition(&start, error))?;
    (table.watermark, table.append_only) = (mark, cursor.take("append only"));
    for (at, name, value) in options(cursor)? {
        let duration =
            || parse_duration(&value).map_err(|error| in_definition(&at, error.about(format_args!("`{name}`"))));
        match &*name {
            "retain" => table.retain = Some(duration()?),
            "log_retention" => table.log_retention = Some(duration()?),
            "connector" => return Err(at.unsupported("a table with a `connector`").help(IN_GRAPH_FILE)),
            _ => {
                return Err(at
                    .unsupported(format_args!("the option `{name}`"))
                    .help("a table takes `retain` and `log_retention`"));
            }
        }
    }
    Ok(table)
}

/// `c as c - interval '5 seconds'`
fn watermark(cursor: &mut Cursor) -> Result<Watermark> {
    let (start, column) = (cursor.clone(), cursor.name("a column")?);
    let malformed =
        || start.error("a watermark is written `for c as c - interval '…'`, with no months in the interval");
    cursor.expect("as")?;
    let mut value =
        cursor.clone().parenthesized().filter(|_| cursor.text().ends_with(')')).unwrap_or_else(|| cursor.rest());
    if value.name("a column")?.text != column.text {
        return Err(malformed());
    }
    let delay = if value.is_empty() {
        Some(Duration::ZERO)
    } else if value.take_token(&Token::Minus) {
        length(value.some_text("an interval")?).map_err(|error| value.error(error.message))?
    } else {
        None
    };
    Ok(Watermark::new(column.text, delay.ok_or_else(malformed)?))
}

/// The length of a constant interval that has no months and is not negative.
fn length(interval: &str) -> Result<Option<Duration>> {
    parse::with_query(&format!("select cast({interval} as interval)"), |query| {
        let (schemas, logic) = (BTreeMap::new(), Logic::default());
        let bound = Binder::new(&schemas, &logic, Purpose::View).statement(query)?;
        let span = bound.items.first().and_then(|item| terms::as_interval(&item.value));
        Ok(span.filter(|span| span.months == 0).and_then(|span| {
            let (days, nanoseconds) = (u64::try_from(span.days).ok()?, u64::try_from(span.nanoseconds).ok()?);
            Some(Duration::from_hours(24 * days) + Duration::from_nanos(nanoseconds))
        }))
    })
}

fn view(cursor: &mut Cursor) -> Result<View> {
    let (columns, start) = (cursor.columns()?, cursor.clone());
    let mut section = json!({});
    for (at, name, value) in options(cursor)? {
        let value = value.parse::<i64>().map_or_else(|_| Value::from(value), Value::from);
        match &*name {
            "backfill_rate_limit" => section["backfill"] = json!({ "rate_limit": value }),
            "parallelism" | "refresh" | "on_error" | "retain" | "log_retention" => section[name] = value,
            _ => {
                let help = "a view takes `backfill_rate_limit`, `parallelism`, `refresh`, `on_error`, \
                            `retain` and `log_retention`";
                return Err(at.unsupported(format_args!("the option `{name}`")).help(help));
            }
        }
    }
    let is_early = cursor.take(EMIT_ON_CLOSE);
    cursor.expect("as")?;
    let mut sql = cursor.until(&[EMIT_ON_CLOSE, "with no data"]).select()?.sql;
    if !columns.is_empty() {
        let columns: Vec<_> = columns.iter().map(written).collect();
        sql = format!("select * from ({sql}) as renamed ({})", columns.join(", "));
    }
    section["sql"] = sql.into();
    let view = View::from_json(&section).map_err(|error| in_definition(&start, error))?;
    Ok(if cursor.take(EMIT_ON_CLOSE) || is_early { view.emit(Emit::OnClose) } else { view })
}

/// `with (name = value, …)`, if that comes next: where each option is, its name and its value.
fn options<'a>(cursor: &mut Cursor<'a>) -> Result<Vec<(Cursor<'a>, String, String)>> {
    if !cursor.take("with") {
        return Ok(Vec::new());
    }
    let option = |mut option: Cursor<'a>| {
        let (at, name) = (option.clone(), option.word("an option")?);
        if !option.take_token(&Token::Eq) {
            return Err(option.expected("`=`"));
        }
        let value = option.value()?;
        option.end().map(|()| (at, name, value))
    };
    cursor.parenthesized().ok_or_else(|| cursor.expected("`(`"))?.list().into_iter().map(option).collect()
}

fn in_definition(at: &Cursor, error: crate::Error) -> SqlError {
    SqlError { help: error.help, ..at.error(error.message) }
}
