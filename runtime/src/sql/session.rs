//! A session, and which part of Weir each statement goes to.

use std::sync::Arc;

use weir_graph::sql::statement::{Command, Select};

use super::interrupt::Interrupt;
use super::outcome::Source;
use super::transaction::Transaction;
use super::{
    Canceller, Description, Duty, Effect, Notice, Outcome, Parameter, Rows, Statement, TransactionState, Variables,
    show,
};
use crate::coordinator::Event;
use crate::read::Read;
use crate::{Error, Result, Runtime, Type, sql_state};

/// Runs statements one after another, with settings and a transaction of its own. Dropping it rolls that back.
pub struct Session {
    pub(super) runtime: Runtime,
    pub(super) variables: Variables,
    pub(super) transaction: Transaction,
    /// The epoch of its last write.
    pub(super) written_at: Option<u64>,
    /// If answers are wanted whole, the most that one may be.
    pub(super) max_bytes: Option<usize>,
    /// Whether a statement is under way, as a `copy` is until its last row.
    pub(super) is_unfinished: bool,
    canceller: Canceller,
    listener: Option<Arc<dyn Fn(Notice) + Send + Sync>>,
    /// The settings as they were when they were last asked for.
    reported: Option<Variables>,
}

/// What comes after a statement that is outside `begin` and `commit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Then {
    /// Its writes are applied before it returns.
    Commit,
    /// More statements, whose writes are applied together with its own.
    More,
}

impl Runtime {
    /// A new session, for [statements](crate::sql) of any kind.
    pub fn session(&self) -> Session {
        Session {
            runtime: self.clone(),
            variables: Variables::default(),
            transaction: Transaction::default(),
            written_at: None,
            max_bytes: None,
            is_unfinished: false,
            canceller: Canceller::default(),
            listener: None,
            reported: None,
        }
    }
}

impl Session {
    /// Says what `current_user` and `current_database()` give. They decide nothing.
    pub fn log_in(&mut self, user: &str, database: &str) {
        self.variables.login = Some(Arc::new((user.into(), database.into())));
    }

    /// Gives a setting the value that it starts with, and that `reset` goes back to.
    pub fn start_with(&mut self, name: &str, value: &str) -> Result<()> {
        self.variables.set(name, Some(value), false).map(|()| self.variables.keep_as_first())
    }

    /// Has `listener` told of each notice, such as a backfill's progress.
    pub fn on_notice(&mut self, listener: impl Fn(Notice) + Send + Sync + 'static) {
        self.listener = Some(Arc::new(listener));
    }

    /// A way to cancel its statements.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// The settings that PostgreSQL tells its clients of: at first all, and then those that have changed since.
    pub fn changed_settings(&mut self) -> Vec<(&'static str, String)> {
        if self.reported.as_ref().is_some_and(|reported| reported.is_as(&self.variables)) {
            return Vec::new();
        }
        self.variables.news(self.reported.replace(self.variables.clone()).as_ref())
    }

    /// What a statement takes and would give. A parameter that is [open](Parameter::Open) or left out takes its type
    /// from its use.
    pub async fn describe(&self, statement: &Statement, parameters: &[Parameter]) -> Result<Description> {
        let mut parameters = parameters.to_vec();
        parameters.resize(parameters.len().max(statement.parameters()), Parameter::Open);
        let found = self.describe_with(statement.command(), &parameters).await?;
        let mut is_settled = true;
        for (parameter, ty) in parameters.iter_mut().zip(&found.parameters) {
            if *parameter == Parameter::Open {
                is_settled &= *ty == Type::Text;
                *parameter = Parameter::Typed(ty.clone(), None);
            }
        }
        // With their types, the parameters may give the columns others.
        if is_settled { Ok(found) } else { self.describe_with(statement.command(), &parameters).await }
    }

    async fn describe_with(&self, command: &Command, parameters: &[Parameter]) -> Result<Description> {
        let (explained, is_explain) =
            if let Command::Explain(inner) = command { (&**inner, true) } else { (command, false) };
        let (mut types, columns) = match explained {
            Command::Select(select) | Command::CopyTo { rows: select, .. } => {
                let planned = self.read(select, parameters).describe().await?;
                (planned.parameters, matches!(explained, Command::Select(_)).then_some(planned.query.columns))
            }
            Command::Change(change) => self.describe_change(change, parameters).await?,
            _ => (Vec::new(), None),
        };
        let unused = parameters.iter().skip(types.len());
        types.extend(unused.map(|given| if let Parameter::Typed(ty, _) = given { ty.clone() } else { Type::Text }));
        let shown = show::columns(command, &self.variables)?;
        Ok(Description { parameters: types, columns: if is_explain { shown } else { columns.or(shown) } })
    }

    /// Runs a statement. If the future is dropped, all of a write is applied or none, and a view that is still being
    /// built is dropped.
    pub async fn execute(&mut self, statement: &Statement, parameters: &[Parameter], then: Then) -> Result<Outcome> {
        self.fail_unfinished();
        self.is_unfinished = true;
        let outcome = self.attempt(statement, parameters, then).await;
        self.is_unfinished = matches!(outcome, Ok(Outcome { duty: Some(Duty::CopyIn(..)), .. }));
        outcome.inspect_err(|_| self.fail())
    }

    /// A statement whose future was dropped has failed, and may have written half of its rows.
    pub(super) fn fail_unfinished(&mut self) {
        if std::mem::take(&mut self.is_unfinished) {
            self.max_bytes = None;
            self.fail();
        }
    }

    async fn attempt(&mut self, statement: &Statement, parameters: &[Parameter], then: Then) -> Result<Outcome> {
        let command = statement.command();
        let is_way_out = matches!(command, Command::Commit | Command::Rollback | Command::RollbackTo(_));
        if self.transaction.state == TransactionState::Failed && !is_way_out {
            let error = Error::conflict("the transaction has failed, so it can only be rolled back");
            return Err(error.with_state(sql_state::IN_FAILED_TRANSACTION));
        }
        check_not_too_many(parameters, statement.parameters())?;
        if let Some(open) = parameters.iter().position(|parameter| *parameter == Parameter::Open) {
            return Err(Error::invalid(format!("there is no value for the parameter `${}`", open + 1)));
        }
        let mut interrupt = Interrupt::new(&self.runtime, &self.canceller, self.variables.statement_timeout());
        let mut outcome = match command {
            Command::Select(select) => Outcome {
                rows: Some(interrupt.race(self.select(select, parameters)).await?),
                ..Outcome::done("SELECT")
            },
            // Boxed, or every lookup would carry room for the largest.
            _ => Box::pin(self.dispatch(statement, parameters, then, &mut interrupt)).await?,
        };
        let goes_on = then == Then::More || matches!(outcome.duty, Some(Duty::CopyIn(..)));
        if self.transaction.state == TransactionState::Idle && !goes_on {
            self.commit(Some(&mut interrupt)).await?;
        }
        if let Some(Rows { source: Source::Parts(parts), columns }) =
            outcome.rows.take_if(|rows| matches!(rows.source, Source::Parts(_)))
        {
            outcome.rows = Some(Rows { source: Source::Parts(interrupt.watch(parts)), columns });
        }
        Ok(outcome)
    }

    async fn dispatch(
        &mut self,
        statement: &Statement,
        parameters: &[Parameter],
        then: Then,
        interrupt: &mut Interrupt,
    ) -> Result<Outcome> {
        if statement.effect() == Effect::Graph {
            self.check_not_read_only()?;
            self.check_outside_block("a change to the graph")?;
            // Statements take effect in their order.
            self.commit(Some(interrupt)).await?;
        }
        match statement.command() {
            Command::Change(change) => interrupt.race(self.change(change, parameters, then)).await,
            Command::CopyFrom { table, columns, options } => {
                Ok(Outcome::done("COPY").leaving(Duty::CopyIn(self.loader(table, columns)?, options.clone())))
            }
            Command::CopyTo { rows, options } => {
                let rows = Some(interrupt.race(self.select(rows, parameters)).await?);
                Ok(Outcome { rows, ..Outcome::done("COPY") }.leaving(Duty::CopyOut(options.clone())))
            }
            Command::Subscribe { relation, since, with_progress, options } => {
                let rows = Some(self.subscribe(relation, *since, *with_progress).await?);
                Ok(Outcome { rows, ..Outcome::done("COPY") }.leaving(Duty::CopyOut(options.clone())))
            }
            Command::CreateTable { name, table, if_taken } => self.create_table(name, table, *if_taken).await,
            Command::CreateView { name, view, if_taken, is_materialized } => {
                self.create_view(name, view, *if_taken, interrupt).await?;
                Ok(Outcome::done(if *is_materialized { "CREATE MATERIALIZED VIEW" } else { "CREATE VIEW" }))
            }
            Command::SetRate { name, rate } => {
                self.runtime.job(&self.find(name)?.name)?.set_rate(*rate).await?;
                Ok(Outcome::done("ALTER MATERIALIZED VIEW"))
            }
            Command::Drop { kind, is_materialized, names, if_exists, cascade } => {
                self.drop_jobs(*kind, names, *if_exists, *cascade).await?;
                Ok(Outcome::done(super::define::drop_tag(*kind, *is_materialized)))
            }
            Command::Flush => {
                if self.transaction.state == TransactionState::Idle {
                    self.commit(Some(interrupt)).await?;
                }
                self.written_at = Some(interrupt.race(self.runtime.ask(Event::Flush)).await?.0);
                Ok(Outcome::done("FLUSH"))
            }
            Command::Set { name, value, is_local } => {
                self.variables_mut().set(name, value.as_deref(), *is_local).map(|()| Outcome::done("SET"))
            }
            Command::ResetAll => {
                self.variables_mut().reset();
                Ok(Outcome::done("RESET"))
            }
            Command::DiscardAll => {
                self.check_outside_block("`discard all`")?;
                self.variables_mut().reset();
                Ok(Outcome::done("DISCARD ALL").leaving(Duty::DiscardAll))
            }
            Command::Begin { is_read_only } => self.begin(*is_read_only),
            Command::SetTransaction { is_read_only, is_default } => {
                self.set_read_only(*is_read_only, *is_default).map(|()| Outcome::done("SET"))
            }
            Command::Commit => self.end(true, interrupt).await,
            Command::Rollback => self.end(false, interrupt).await,
            Command::Savepoint(name) => self.savepoint(name),
            Command::Release(name) => self.leave_savepoint(name, true),
            Command::RollbackTo(name) => self.leave_savepoint(name, false),
            Command::Deallocate(None) => Ok(Outcome::done("DEALLOCATE ALL").leaving(Duty::Deallocate(None))),
            Command::Deallocate(name) => Ok(Outcome::done("DEALLOCATE").leaving(Duty::Deallocate(name.clone()))),
            Command::CloseAll => Ok(Outcome::done("CLOSE CURSOR ALL").leaving(Duty::CloseAll)),
            // Nothing can have been listened to.
            Command::UnlistenAll => Ok(Outcome::done("UNLISTEN")),
            command => interrupt.race(self.show(command, parameters)).await,
        }
    }

    async fn select(&self, select: &Select, parameters: &[Parameter]) -> Result<Rows> {
        let read = self.read(select, parameters);
        match self.max_bytes {
            Some(max_bytes) => Box::pin(read.answer(max_bytes)).await.map(Rows::of),
            None => read.stream().await.map(|(columns, parts)| Rows { columns, source: Source::Parts(parts) }),
        }
    }

    /// A query, as this session sees the graph.
    pub(super) fn read<'a>(&'a self, select: &'a Select, parameters: &'a [Parameter]) -> Read<'a> {
        Read {
            start: select.start,
            parameters: &parameters[..select.parameters.min(parameters.len())],
            writes: Some(&self.transaction.writes),
            variables: Some(&self.variables),
            ..Read::new(&self.runtime, &select.sql)
        }
    }

    pub(super) fn notify(&self, message: impl Into<String>) {
        self.tell(Notice { is_warning: false, message: message.into() });
    }

    pub(super) fn warn(&self, message: impl Into<String>) {
        self.tell(Notice { is_warning: true, message: message.into() });
    }

    fn tell(&self, notice: Notice) {
        let least = self.variables.get("client_min_messages").map_or("", |(_, least)| least);
        let is_wanted = least != "error" && (notice.is_warning || least != "warning");
        if let Some(listener) = self.listener.as_ref().filter(|_| is_wanted) {
            listener(notice);
        }
    }
}

/// Refuses more parameters than are `taken`.
pub(super) fn check_not_too_many(parameters: &[Parameter], taken: usize) -> Result<()> {
    if parameters.len() > taken {
        return Err(Error::invalid(format!("the query takes {taken} parameters, and was given {}", parameters.len())));
    }
    Ok(())
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("transaction", &self.transaction.state).finish_non_exhaustive()
    }
}
