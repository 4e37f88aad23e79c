//! The work of one actor: align its inputs, run its operators in bounded steps, and pass on what they emit.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use futures::TryStreamExt;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::Instant;
use weir_graph::JobId;
use weir_operators::{Chain, Output, TableId};
use weir_snapshot::{Chunk, Epoch, Key, Projection, Result, Store, Sum};

use super::align::{Aligner, Item};
use super::edge::{Barrier, Inbox, Message, Outlet};
use super::outbox::Outbox;
use crate::{ActorCounters, ERRORS, Fault, Handle, Harvest, Shared, errors};

/// Stored state that an actor loads before it takes any row.
pub(crate) enum Stored {
    Table(TableId, Sum),
    /// A table's own rows, and the columns that it has by now.
    Own(Sum, Projection),
}

/// What becomes of an actor's output.
#[expect(clippy::large_enum_variant, reason = "there is one to an actor")]
pub(crate) enum Purpose {
    /// All is committed. Rows go to `outlet`, or if there is none to the job's relation.
    Job { outlet: Option<Outlet>, outbox: Outbox, piles: BTreeMap<TableId, (u32, Key)> },
    /// Nothing is stored.
    Query { outlet: Outlet, errors: mpsc::UnboundedSender<Chunk>, max_memory: u64 },
}

pub(crate) struct Worker {
    pub shared: Arc<Shared>,
    pub job: JobId,
    pub handle: Arc<Handle>,
    pub counters: Arc<ActorCounters>,
    /// Which of a lane's arbiters it runs on.
    pub seat: usize,
    pub hashes: RangeInclusive<u64>,
    pub stored: Vec<Stored>,
    pub chain: Chain,
    pub inbox: Inbox,
    pub ports: Vec<usize>,
    pub aligner: Aligner<(usize, Epoch, Chunk, OwnedSemaphorePermit)>,
    pub purpose: Purpose,
    pub harvests: mpsc::UnboundedSender<Harvest>,
    pub task: Task,
}

/// What the operators are in the middle of.
#[derive(Clone, Copy)]
pub(crate) enum Task {
    Idle,
    Rows(Epoch),
    Flush(Barrier),
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.counters.memory_bytes.set(0);
    }
}

impl Worker {
    /// Works until its job is no longer `live` as it was, and so belongs in the other lane.
    pub async fn run(&mut self, live: bool) -> Result<(), Fault> {
        let store = self.shared.store.on(&self.shared.environment.lane(live).pool);
        self.restore(&store).await?;
        while self.handle.is_live() == live {
            if let Some(disturb) = &self.shared.environment.disturb {
                disturb(self.job).await;
            }
            match self.task {
                Task::Idle => self.begin().await,
                Task::Rows(epoch) | Task::Flush(Barrier { epoch, .. }) => match self.chain.step() {
                    Some(output) => self.emit(&store, epoch, output).await?,
                    None => self.finish(&store, live).await?,
                },
            }
        }
        Ok(())
    }

    async fn restore(&mut self, store: &Store) -> Result<()> {
        for stored in std::mem::take(&mut self.stored) {
            let mut parts = match &stored {
                Stored::Table(_, sum) => sum.read(store, self.hashes.clone(), &Projection::All),
                Stored::Own(sum, columns) => sum.read(store, self.hashes.clone(), columns),
            };
            while let Some(part) = parts.try_next().await? {
                for rows in part.chunk.split() {
                    match stored {
                        Stored::Table(table, _) => self.chain.restore(table, &rows),
                        Stored::Own(..) => self.chain.restore_own(&rows),
                    }
                    tokio::task::yield_now().await;
                }
            }
            self.counters.memory_bytes.set(self.chain.memory_bytes() as u64);
        }
        Ok(())
    }

    /// Hands the operators the next thing that alignment lets through.
    async fn begin(&mut self) {
        let item = loop {
            if let Some(item) = self.aligner.pop() {
                break item;
            }
            let aligning_since = self.aligner.is_aligning().then(Instant::now);
            // If every sender is gone, the job is being stopped.
            let Some((input, message)) = self.inbox.recv().await else { return std::future::pending().await };
            aligning_since.into_iter().for_each(|since| self.counters.alignment.add_time(since));
            self.aligner.push(
                input,
                match message {
                    Message::Rows { epoch, rows, credit } => Item::Rows((self.ports[input], epoch, rows, credit)),
                    Message::Barrier(barrier) => Item::Barrier(barrier),
                },
            );
        };
        self.task = match item {
            Item::Rows((port, epoch, rows, _credit)) => {
                self.counters.rows_in.add(rows.len() as u64);
                self.chain.push(port, rows);
                Task::Rows(epoch)
            }
            Item::Barrier(barrier) => {
                self.chain.flush();
                Task::Flush(barrier)
            }
        };
    }

    async fn emit(&mut self, store: &Store, epoch: Epoch, output: Output) -> Result<()> {
        match (output, &mut self.purpose) {
            (Output::Rows(rows), Purpose::Job { outlet: Some(outlet), .. } | Purpose::Query { outlet, .. }) => {
                let began = Instant::now();
                self.counters.rows_out.add(rows.len() as u64);
                outlet.send(epoch, rows).await;
                self.counters.backpressure.add_time(began);
            }
            (Output::Rows(rows), Purpose::Job { outlet: None, outbox, .. }) => {
                self.counters.rows_out.add(rows.len() as u64);
                self.handle.rows_out.add(rows.len() as u64);
                outbox.add_rows(epoch, rows);
            }
            (Output::State(table, rows), Purpose::Job { outbox, piles, .. }) => {
                let (pile, key) = &piles[&table];
                outbox.add_state(*pile, key, rows);
            }
            (Output::Errors(rows), Purpose::Job { outbox, .. }) => {
                self.handle.rows_rejected.add(rows.weights().iter().filter(|weight| **weight > 0).count() as u64);
                outbox.count_errors(rows.net_rows());
                outbox.add_state(ERRORS, &Key::Row, errors::of_view(&rows));
            }
            (Output::Errors(rows), Purpose::Query { errors, .. }) => drop(errors.send(rows)),
            (Output::State(..), Purpose::Query { .. }) | (Output::Nothing, _) => {}
        }
        if let Purpose::Job { outbox, .. } = &mut self.purpose
            && outbox.is_full()
        {
            outbox.write_early(store, epoch).await?;
        }
        // Actix polls nothing else until this returns, be it a command or another actor of this thread.
        tokio::task::yield_now().await;
        Ok(())
    }

    /// Ends the task that the operators have run dry on.
    async fn finish(&mut self, store: &Store, live: bool) -> Result<(), Fault> {
        self.counters.memory_bytes.set(self.chain.memory_bytes() as u64);
        if let Purpose::Query { max_memory, .. } = self.purpose
            && self.handle.actors.lock().values().map(|actor| actor.memory_bytes.get()).sum::<u64>() > max_memory
        {
            return Err(Fault::OutOfMemory(max_memory));
        }
        let Task::Flush(barrier) = std::mem::replace(&mut self.task, Task::Idle) else { return Ok(()) };
        match &mut self.purpose {
            Purpose::Query { outlet, .. } => outlet.send_barrier(barrier),
            Purpose::Job { outlet, outbox, .. } => {
                outlet.iter().for_each(|outlet| outlet.send_barrier(barrier));
                // A job that nothing waits for writes its own runs, and keeps the commit short for those that are.
                if !live && outbox.bytes() > self.shared.environment.tuning.background_commit_bytes {
                    outbox.write_early(store, barrier.epoch).await?;
                }
                drop(self.harvests.send(outbox.harvest(barrier.epoch)));
            }
        }
        Ok(())
    }
}
