//! What an actor's operators are given: a way out for their output, their stored state, and a share of memory.

use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::mpsc;
use tokio::time::Instant;
use weir_graph::JobId;
use weir_operators::{Host, Output, TableId};
use weir_snapshot::{Chunk, Epoch, Marked, Marks, Projection, Store};

use super::edge::Outlet;
use super::outbox::Outbox;
use super::tables::Tables;
use crate::memory::Account;
use crate::{ActorCounters, Fault, Handle, Shared};

/// What becomes of an actor's output.
#[expect(clippy::large_enum_variant, reason = "there is one to an actor")]
pub(crate) enum Purpose {
    /// All is committed. Rows go to `outlet`, or if there is none to the job's relation.
    Job { outlet: Option<Outlet>, outbox: Outbox, tables: Tables },
    /// Nothing is stored.
    Query { outlet: Outlet, errors: mpsc::UnboundedSender<Chunk> },
}

pub(crate) struct ActorHost {
    pub shared: Arc<Shared>,
    pub job: JobId,
    pub handle: Arc<Handle>,
    pub counters: Arc<ActorCounters>,
    pub faults: mpsc::UnboundedSender<Fault>,
    pub owned: RangeInclusive<u64>,
    pub purpose: Purpose,
    /// One for each step.
    pub accounts: Vec<Account>,
    /// For what it holds for the next commit, unless the coordinator bounds that, as it does for a table or a source.
    pub uncommitted: Option<Account>,
    /// The epoch of the rows at hand.
    pub epoch: Epoch,
    pub is_scanning: bool,
    /// Set once a query has outgrown its memory. It stops at the next chance.
    pub is_refused: bool,
}

impl Drop for ActorHost {
    fn drop(&mut self) {
        self.counters.memory_bytes.set(0);
    }
}

/// Reports a fault, and waits to be stopped.
async fn give_up<T>(faults: mpsc::UnboundedSender<Fault>, fault: Fault) -> T {
    drop(faults.send(fault));
    std::future::pending().await
}

impl ActorHost {
    /// The store, working in the lane of its job.
    pub fn store(&self) -> Store {
        self.shared.store_for(&self.handle)
    }

    /// Moves what it holds for the next commit to storage, if that is over `most` bytes or memory is short.
    pub async fn write_early(&mut self, most: usize) {
        let (Purpose::Job { outbox, tables, .. }, Some(account)) = (&mut self.purpose, &mut self.uncommitted) else {
            return;
        };
        let bytes = outbox.bytes() + tables.bytes();
        if account.report(bytes as u64) || bytes > most {
            let store = self.shared.store_for(&self.handle);
            if let Err(error) = futures::try_join!(outbox.write_early(&store, self.epoch), tables.write_early(&store)) {
                return give_up(self.faults.clone(), error.into()).await;
            }
            account.report(0);
        }
    }
}

#[async_trait]
impl Host for ActorHost {
    async fn emit(&mut self, output: Output) {
        match (output, &mut self.purpose) {
            (Output::Rows(rows), Purpose::Job { outlet: Some(outlet), .. } | Purpose::Query { outlet, .. }) => {
                let began = Instant::now();
                self.counters.rows_out.add(rows.len() as u64);
                outlet.send(self.epoch, rows).await;
                return self.counters.backpressure.add_time(began);
            }
            (Output::Rows(rows), Purpose::Job { outlet: None, outbox, tables }) => {
                self.counters.rows_out.add(rows.len() as u64);
                self.handle.rows_out.add(rows.len() as u64);
                tables.add_to_relation(&rows);
                outbox.add_rows(self.epoch, rows);
            }
            (Output::Errors(rows), Purpose::Job { outbox, .. }) => {
                self.handle.rows_rejected.add(rows.weights().iter().filter(|weight| **weight > 0).count() as u64);
                outbox.add_errors(&rows);
            }
            (Output::State(table, rows), Purpose::Job { tables, .. }) => tables.add(table, rows),
            (Output::Expired(table, floor), Purpose::Job { tables, .. }) => tables.expire(table, floor),
            (Output::Consumed(table, marks), Purpose::Job { tables, .. }) => tables.consume(table, marks),
            (Output::WakeAt(time), Purpose::Job { outbox, .. }) => outbox.wake_at(time),
            (Output::Errors(rows), Purpose::Query { errors, .. }) => drop(errors.send(rows)),
            (_, Purpose::Query { .. }) => {}
        }
        self.write_early(self.shared.tuning().early_write_bytes).await;
    }

    async fn pause(&mut self) {
        if self.is_refused {
            return give_up(self.faults.clone(), Fault::OutOfMemory(self.shared.memory.for_queries())).await;
        }
        if let Some(disturb) = &self.shared.environment.disturb {
            disturb(self.job).await;
        }
        // Actix polls nothing else until this returns, be it a command or another actor of this thread.
        tokio::task::yield_now().await;
    }

    fn read(&mut self, table: TableId, marks: Marks) -> BoxStream<'static, Marked> {
        let Purpose::Job { tables, .. } = &mut self.purpose else { return stream::empty().boxed() };
        let Some(contents) = tables.contents(table, &self.shared.committed.get()) else {
            return stream::pending().boxed();
        };
        let (parts, faults) = (contents.read(&self.store(), marks, &Projection::All), self.faults.clone());
        let or_give_up = move |part: weir_snapshot::Result<Marked>| {
            let faults = faults.clone();
            async move {
                match part {
                    Ok(rows) => rows,
                    Err(error) => give_up(faults, error.into()).await,
                }
            }
        };
        parts.then(or_give_up).boxed()
    }

    fn stored_bytes(&self, table: TableId) -> u64 {
        let Purpose::Job { tables, .. } = &self.purpose else { return 0 };
        tables.stored_bytes(table, &self.shared.committed.get())
    }

    fn owned(&self) -> RangeInclusive<u64> {
        self.owned.clone()
    }

    fn is_scanning(&self) -> bool {
        self.is_scanning
    }

    fn allowance(&self) -> usize {
        self.shared.memory.allowance()
    }

    fn room(&self) -> usize {
        usize::try_from(self.shared.memory.room()).unwrap_or(usize::MAX)
    }

    fn must_shed(&mut self, step: usize, bytes: usize) -> bool {
        let is_too_much = self.accounts[step].report(bytes as u64);
        self.counters.memory_bytes.set(self.accounts.iter().map(Account::bytes).sum());
        if let Purpose::Query { .. } = self.purpose {
            self.is_refused |= is_too_much;
            return false;
        }
        self.handle.evictions.add(is_too_much.into());
        is_too_much
    }
}
