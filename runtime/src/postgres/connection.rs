//! A connection's life after its greeting, and the simple protocol.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::ParameterStatus;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::copy_out::copy_out;
use super::extended::{Portal, Prepared};
use super::failure::{self, Failure, INVALID_STATEMENT_NAME, Result, SHUTTING_DOWN, terminable};
use super::rows::{self, Formats, Sending};
use super::server::Seat;
use super::wire::Wire;
use crate::sql::{Canceller, Duty, Effect, Notice, Outcome, Parameter, Session, Statement, Then, TransactionState};

/// How long a client may leave a portal's rows unasked for.
const PORTAL_TIME: Duration = Duration::from_secs(60);

pub struct Connection {
    pub(super) client: Client,
    pub(super) session: Session,
    pub(super) canceller: Canceller,
    pub(super) statements: HashMap<String, Arc<Prepared>>,
    pub(super) portals: HashMap<String, Portal>,
    _seat: Seat,
}

/// The wire, and the notices that are on their way to it.
pub(super) struct Client {
    pub wire: Wire,
    notices: mpsc::UnboundedReceiver<Notice>,
}

impl Client {
    /// Does `work`, and meanwhile passes its notices on. It is dropped if the client goes away.
    pub async fn attend<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                outcome = &mut work => {
                    while let Ok(notice) = self.notices.try_recv() {
                        self.wire.send(failure::notice(&notice));
                    }
                    return Ok(outcome);
                }
                Some(notice) = self.notices.recv() => {
                    self.wire.send(failure::notice(&notice));
                    self.wire.flush().await?;
                }
                () = self.wire.closed() => return Err(Failure::Gone),
            }
        }
    }
}

/// What is left to do for a statement that has run.
pub(super) enum Progress {
    Rows(Box<Sending>),
    /// To send this tag.
    Done(String),
}

impl Connection {
    pub(super) fn new(wire: Wire, mut session: Session, seat: Seat) -> Self {
        let (sender, notices) = mpsc::unbounded_channel();
        session.on_notice(move |notice| drop(sender.send(notice)));
        let (canceller, statements, portals) = (session.canceller(), HashMap::new(), HashMap::new());
        Self { client: Client { wire, notices }, session, canceller, statements, portals, _seat: seat }
    }

    pub async fn serve(mut self, mut stopping: watch::Receiver<()>) {
        let Err(failure) = self.converse(&mut stopping).await;
        // Its seat and its rows are let go before the farewell.
        let wire = { self }.client.wire;
        wire.close(&failure).await;
    }

    async fn converse(&mut self, stopping: &mut watch::Receiver<()>) -> Result<std::convert::Infallible> {
        self.ready().await?;
        // After an error in the extended protocol, all up to the next `Sync` is passed over.
        let mut is_skipping = false;
        loop {
            let (tag, message) = self.next_message(stopping).await?;
            let outcome = match message {
                Ok(Frontend::Terminate(_)) => Err(Failure::Gone),
                Ok(Frontend::Sync(_)) => self.finish().await,
                Ok(_) | Err(Failure::Error(_)) if is_skipping => continue,
                Ok(message) => self.handle(message).await,
                Err(failure) => Err(failure),
            };
            match outcome {
                Ok(()) => {}
                Err(failure @ Failure::Error(_)) => {
                    self.session.fail();
                    failure.response().into_iter().for_each(|response| self.client.wire.send(response));
                    is_skipping = true;
                }
                Err(failure) => return Err(failure),
            }
            if matches!(tag, Some(b'Q' | b'S')) {
                is_skipping = false;
                self.ready().await?;
            } else if self.client.wire.is_full() {
                self.client.wire.flush().await?;
            }
        }
    }

    /// The next message with its tag, which says what must follow even if it cannot be read.
    async fn next_message(&mut self, stopping: &mut watch::Receiver<()>) -> Result<(Option<u8>, Result<Frontend>)> {
        loop {
            let wire = &mut self.client.wire;
            if let (tag, Some(message)) = (wire.next_tag(), wire.take().transpose()) {
                return Ok((tag, message));
            }
            wire.flush().await?;
            let holds_rows = self.portals.values().any(Portal::holds_rows);
            tokio::select! {
                biased;
                filled = wire.fill() => filled?,
                _ = stopping.changed() => return Err(Failure::fatal(SHUTTING_DOWN, "the server is shutting down")),
                () = async { sleep(PORTAL_TIME).await }, if holds_rows => {
                    self.portals.values_mut().for_each(|portal| portal.expire(PORTAL_TIME));
                }
            }
            // A request to cancel that came while nothing ran was too late.
            self.canceller.withdraw();
        }
    }

    async fn handle(&mut self, message: Frontend) -> Result {
        match message {
            Frontend::Query(query) => self.query(&query.query).await.map_err(|failure| failure.within(&query.query)),
            Frontend::Parse(parse) => self.parse(parse).await,
            Frontend::Bind(bind) => self.bind(bind),
            Frontend::Describe(describe) => self.describe(describe).await,
            Frontend::Execute(execute) => self.execute(execute).await,
            Frontend::Close(close) => self.close(close),
            Frontend::Flush(_) => self.client.wire.flush().await,
            // What is left of a `copy` that has failed.
            Frontend::CopyData(_) | Frontend::CopyDone(_) | Frontend::CopyFail(_) => Ok(()),
            _ => Err(Failure::malformed("this message has no place here")),
        }
    }

    async fn query(&mut self, sql: &str) -> Result {
        let statements = Statement::parse(sql)?;
        self.statements.remove("");
        self.portals.remove("");
        if statements.is_empty() {
            self.client.wire.send(EmptyQueryResponse::new());
        }
        for (number, statement) in (1..).zip(&statements) {
            let is_last = number == statements.len();
            let tag = match self.run(statement, &[], is_last, Formats::default()).await? {
                Progress::Done(tag) => tag,
                Progress::Rows(mut sending) => {
                    self.client.wire.send(rows::description(sending.columns(), &Formats::default())?);
                    sending.send(&mut self.client, usize::MAX).await?.unwrap_or_default()
                }
            };
            if is_last {
                self.finish().await?;
            }
            self.client.wire.send(CommandComplete::new(tag));
        }
        Ok(())
    }

    /// Runs a statement, and any `copy` to its end.
    pub(super) async fn run(
        &mut self,
        statement: &Statement,
        parameters: &[Parameter],
        is_last: bool,
        formats: Formats,
    ) -> Result<Progress> {
        // A query can still fail while its rows are sent, and must then undo the writes before it.
        let then = if is_last && statement.effect() == Effect::Rows { Then::Commit } else { Then::More };
        let executing = self.session.execute(statement, parameters, then);
        let Outcome { command, mut count, rows, duty, .. } = self.client.attend(executing).await??;
        match (rows, duty) {
            (Some(rows), Some(Duty::CopyOut(options))) => {
                return copy_out(&mut self.client, rows, options).await.map(Progress::Done);
            }
            (Some(rows), _) => return Ok(Progress::Rows(Box::new(Sending::new(command, count, rows, formats)))),
            (_, Some(Duty::CopyIn(loader, options))) => count = Some(Box::pin(self.copy_in(loader, options)).await?),
            (_, Some(Duty::Deallocate(Some(name)))) => {
                self.statements.remove(&name).ok_or_else(|| no_statement(&name))?;
            }
            (_, Some(Duty::Deallocate(None))) => self.statements.retain(|name, _| name.is_empty()),
            (_, Some(Duty::CloseAll)) => self.portals.clear(),
            (_, Some(Duty::DiscardAll)) => (self.statements, self.portals) = Default::default(),
            _ => {}
        }
        Ok(Progress::Done(rows::tag(command, count)))
    }

    async fn finish(&mut self) -> Result {
        Ok(self.client.attend(self.session.finish()).await??)
    }

    async fn ready(&mut self) -> Result {
        let wire = &mut self.client.wire;
        for (name, value) in self.session.changed_settings() {
            wire.send(ParameterStatus::new(name.into(), terminable(&value)));
        }
        wire.send(ReadyForQuery::new(match self.session.transaction_state() {
            TransactionState::Open => TransactionStatus::Transaction,
            TransactionState::Failed => TransactionStatus::Error,
            TransactionState::Idle => {
                self.portals.clear();
                TransactionStatus::Idle
            }
        }));
        wire.flush().await
    }
}

pub(super) fn no_statement(name: &str) -> Failure {
    Failure::error(INVALID_STATEMENT_NAME, format!("there is no prepared statement `{name}`"))
}
