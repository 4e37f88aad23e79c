//! Statements as one request with one reply, for those who have no connection to keep.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use weir_connectors::json::{RowDecoder, to_parameter};
use weir_graph::Schema;
use weir_graph::sql::statement::Command;
use weir_snapshot::Chunk;

use super::outcome::Source;
use super::session::check_not_too_many;
use super::{Effect, Outcome, Parameter, Rows, Session, Statement, Then, TransactionState, show};
use crate::read::MAX_ANSWER_BYTES;
use crate::{Answer, Column, Error, Result, Table, sql_state};

/// A value as a parameter that takes its type from its use, as in [`Query::bind`](crate::Query::bind).
pub fn parameter(value: impl Serialize) -> Result<Parameter> {
    to_parameter(&value).map(Parameter::Json).map_err(|cause| Error::invalid(format!("a parameter: {cause}")))
}

/// What [`Session::run`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// PostgreSQL's name for the last statement, such as `INSERT` or `CREATE TABLE`.
    pub command: String,
    /// How many rows were written, if there was a write.
    pub count: Option<u64>,
    /// The rows, with no columns if no statement gives any. After a write, its epoch is the one that shows it.
    pub answer: Answer,
}

impl Session {
    /// Runs statements so that all take effect or none, and gathers their rows.
    ///
    /// So only one may give rows, and one that commits must be the last. A change to the graph can follow only `set`.
    pub async fn run(&mut self, sql: &str, parameters: &[Parameter]) -> Result<Reply> {
        self.run_parsed(&Statement::parse(sql)?, parameters, MAX_ANSWER_BYTES).await
    }

    /// As [`run`](Self::run), for a server that looks at the statements first. It refuses an answer over `max_bytes`.
    pub async fn run_parsed(
        &mut self,
        statements: &[Statement],
        parameters: &[Parameter],
        max_bytes: usize,
    ) -> Result<Reply> {
        self.fail_unfinished();
        self.check_script(statements, parameters)?;
        (self.max_bytes, self.written_at) = (Some(max_bytes.min(MAX_ANSWER_BYTES)), None);
        let reply = self.run_each(statements, parameters).await;
        self.max_bytes = None;
        if reply.is_ok() && self.transaction.state == TransactionState::Idle {
            return reply;
        }
        self.roll_back();
        reply.and_then(|_| Err(Error::invalid("`begin` has no `commit`").with_state(sql_state::ACTIVE_TRANSACTION)))
    }

    async fn run_each(&mut self, statements: &[Statement], parameters: &[Parameter]) -> Result<Reply> {
        let (mut last, mut written, mut answer) = ("", None, None);
        for (place, statement) in statements.iter().enumerate() {
            let then = if place + 1 == statements.len() { Then::Commit } else { Then::More };
            let parameters = &parameters[..statement.parameters().min(parameters.len())];
            let Outcome { command, count, rows, .. } = self.execute(statement, parameters, then).await?;
            if let Some(Rows { source: Source::Whole(whole), .. }) = rows {
                answer = Some(whole);
            }
            (last, written) = (command, count.map(|count| count + written.unwrap_or(0)).or(written));
        }
        let none =
            || Answer { epoch: self.runtime.committed().epoch().0, columns: Vec::new(), rows: Chunk::concat(&[]) };
        let mut answer = answer.unwrap_or_else(none);
        answer.epoch = self.written_at.unwrap_or(answer.epoch);
        Ok(Reply { command: last.into(), count: written.filter(|_| last != "ROLLBACK"), answer })
    }

    fn check_script(&self, statements: &[Statement], parameters: &[Parameter]) -> Result<()> {
        let refuse = |message: &str, help: &str| {
            Err(Error::invalid(message).with_help(Some(help.into())).with_state(sql_state::FEATURE_NOT_SUPPORTED))
        };
        let Some((last, earlier)) = statements.split_last() else { return Err(Error::invalid("the SQL is empty")) };
        check_not_too_many(parameters, statements.iter().map(Statement::parameters).max().unwrap_or(0))?;
        let mut answers = 0;
        for command in statements.iter().map(Statement::command) {
            answers += usize::from(match command {
                Command::CopyFrom { .. } | Command::CopyTo { .. } => {
                    return refuse("`copy` needs a PostgreSQL connection", "here, use `insert` or `select`");
                }
                Command::Subscribe { .. } => {
                    return refuse(
                        "`subscribe` needs a PostgreSQL connection",
                        "use `weir tail`, or the route for changes",
                    );
                }
                Command::Select(_) => true,
                Command::Change(change) => change.returning.is_some(),
                other => show::columns(other, &self.variables)?.is_some(),
            });
        }
        let commits = |statement: &Statement| {
            statement.effect() == Effect::Graph
                || matches!(statement.command(), Command::Commit | Command::Rollback | Command::Flush)
        };
        let is_set = |statement: &Statement| matches!(statement.command(), Command::Set { .. });
        if answers > 1 || earlier.iter().any(commits) || last.effect() == Effect::Graph && !earlier.iter().all(is_set) {
            return refuse("only one statement of this kind is accepted in a request", "send each by itself");
        }
        Ok(())
    }
}

impl Reply {
    /// As [`Answer::to_json`]. But for a `select`, it has `command` too, and after a write `count`.
    pub fn to_json(&self) -> Vec<u8> {
        let mut json = self.answer.to_json();
        if self.command != "SELECT" || self.count.is_some() {
            json.pop();
            json.extend(format!(r#","command":{}"#, serde_json::Value::from(&*self.command)).bytes());
            json.extend(self.count.map(|count| format!(r#","count":{count}"#)).unwrap_or_default().bytes());
            json.push(b'}');
        }
        json
    }

    /// Reads what [`to_json`](Self::to_json) gives.
    pub fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Written<'a> {
            epoch: u64,
            columns: Vec<Described>,
            #[serde(borrow)]
            rows: Vec<Vec<&'a RawValue>>,
            command: Option<String>,
            count: Option<u64>,
        }
        #[derive(Deserialize)]
        struct Described {
            name: String,
            r#type: String,
        }
        let Written { epoch, columns, rows, command, count } =
            serde_json::from_str(json).map_err(|error| Error::invalid(format!("this is not a reply: {error}")))?;
        // The columns' own names may repeat.
        let list = columns.iter().enumerate().map(|(place, column)| format!("c{place} {},", column.r#type));
        let schema = Schema { columns: list.collect::<String>().parse::<Table>()?.columns, ..Schema::default() };
        let mut decoder = RowDecoder::new(&schema);
        for row in rows {
            let members: Vec<_> =
                row.iter().enumerate().map(|(place, value)| format!(r#""c{place}":{value}"#)).collect();
            decoder.push(&format!("{{{}}}", members.join(",")), 1)?;
        }
        let columns = columns.into_iter().zip(schema.columns).map(|(named, typed)| Column::new(named.name, typed.ty));
        let answer = Answer { epoch, columns: columns.collect(), rows: decoder.finish() };
        Ok(Self { command: command.unwrap_or_else(|| "SELECT".into()), count, answer })
    }
}
