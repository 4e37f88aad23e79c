//! What feeds a job's actors: a table's writes, a source's records, or a view's inputs.
//!
//! A job has one feed. It alone decides where a step ends, and sends that barrier on all its edges at once. So no
//! actor waits on one input for a barrier that is stuck behind rows on another, even in a diamond or a self-join.

mod follow;
mod gate;
mod ledger;
mod moments;
mod partitions;
mod read_ahead;
mod reader;
mod scan;
mod source;

use std::convert::Infallible;
use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc};
use weir_connectors::{Provenance, Rejected};
use weir_graph::Kind;
use weir_graph::plan::Plan;
use weir_snapshot::{Chunk, Epoch, Key, Projection};

use self::gate::Gate;
use self::moments::Moments;
use crate::dataflow::Inlets;
use crate::{Committed, ERRORS, Fault, Harvest, Incarnation, Order, Phase, Seal, errors};

/// How many small steps a job may have uncommitted. A step of a whole epoch's bytes counts as half of them.
const UNCOMMITTED_STEPS: u32 = 512;

/// A step that has been fed, on its way to the supervisor.
pub(crate) struct Step {
    pub seal: Seal,
    /// Whether the actors were sent a barrier for it. They are spared one that would find them with nothing new.
    pub has_barrier: bool,
}

pub(crate) struct Feed<'a> {
    incarnation: &'a Incarnation,
    inlets: Inlets,
    steps: mpsc::UnboundedSender<Step>,
    uncommitted: Arc<Semaphore>,
    /// What a view knows of time.
    moments: Moments,
    /// The watermark of a table or a source that has one.
    gate: Option<Gate>,
    /// What was sent in this step, if anything.
    bytes: Option<usize>,
}

pub(crate) async fn run(
    mut feed: Feed<'_>,
    committed: Arc<Committed>,
    mut orders: mpsc::UnboundedReceiver<Order>,
) -> Result<Infallible, Fault> {
    let job = &feed.incarnation.job;
    feed.gate = Gate::load(job, &feed.incarnation.store(), &committed).await?;
    if job.kind() == Kind::Source {
        return source::run(feed, committed, orders).await;
    }
    let (progress, position) = (committed.progress[&job.id].clone(), committed.position(job.id));
    // A job runs for ever, and must not keep the files of the commit that it started from.
    drop(committed);
    if job.kind() == Kind::Table {
        while let Some(order) = orders.recv().await {
            if let Order::Barrier(epoch, writes) = order {
                feed.write(epoch, &writes).await;
            }
        }
        return std::future::pending().await;
    }
    let position = match progress.phase {
        Phase::Snapshot { scans } => feed.scan(progress.snapshot_epoch, scans).await?,
        _ => position.expect("only a view that is scanning has no position"),
    };
    follow::run(feed, position).await
}

impl<'a> Feed<'a> {
    pub fn new(incarnation: &'a Incarnation, plan: &Plan, inlets: Inlets, steps: mpsc::UnboundedSender<Step>) -> Self {
        Self {
            incarnation,
            inlets,
            steps,
            uncommitted: Arc::new(Semaphore::new(UNCOMMITTED_STEPS as usize)),
            moments: Moments::new(plan, &incarnation.job.inputs),
            gate: None,
            bytes: None,
        }
    }

    /// One epoch of a table.
    async fn write(&mut self, epoch: Epoch, writes: &[Chunk]) {
        let schema = self.incarnation.job.schema.arrow();
        // A write may have been checked before a column was added.
        let rows = Chunk::concat(writes).widened(schema.fields().iter().map(|field| field.data_type()));
        let (mut harvest, late) = (Harvest::default(), self.send_changes(epoch, &rows, None).await);
        self.set_aside(&late, &mut harvest);
        self.end_epoch(epoch, harvest).await;
    }

    /// The columns to read of each input.
    fn projections(&self) -> Vec<Projection> {
        self.incarnation.job.inputs.iter().map(|input| self.inlets.projection(&input.name, &input.schema)).collect()
    }

    async fn send_input(&mut self, input: usize, epoch: Epoch, rows: &Chunk) {
        self.count(rows);
        self.inlets.send_relation(&self.incarnation.job.inputs[input].name, epoch, rows).await;
    }

    /// Sends a table's writes or a source's records, but for those that are late, which it returns.
    async fn send_changes(&mut self, epoch: Epoch, rows: &Chunk, provenance: Option<Provenance>) -> Vec<Rejected> {
        self.count(rows);
        let (rows, late) = match &mut self.gate {
            Some(gate) => gate.admit(rows, provenance, (self.incarnation.shared.environment.clock)()),
            None => (rows.clone(), Vec::new()),
        };
        self.inlets.send_changes(epoch, &rows).await;
        late
    }

    /// Puts records in the job's errors, and gives their size there.
    fn set_aside(&self, records: &[Rejected], harvest: &mut Harvest) -> usize {
        if records.is_empty() {
            return 0;
        }
        let errors = errors::of_source(records, (self.incarnation.shared.environment.clock)());
        self.incarnation.handle.rows_rejected.add(records.len() as u64);
        harvest.pile(ERRORS, &Key::Row).push(Epoch(0), errors.clone());
        errors.bytes()
    }

    /// Where the watermark of the job's own relation stands.
    fn watermark(&self) -> Option<i64> {
        self.gate.as_ref().map_or_else(|| self.moments.output(), Gate::watermark)
    }

    fn count(&mut self, rows: &Chunk) {
        if !rows.is_empty() {
            *self.bytes.get_or_insert(0) += rows.bytes();
            self.incarnation.handle.rows_in.add(rows.len() as u64);
        }
    }

    /// Ends every epoch through `epoch`. `harvest` is what the feed itself has to commit with it.
    async fn end_epoch(&mut self, epoch: Epoch, mut harvest: Harvest) {
        self.gate.iter_mut().for_each(|gate| gate.end_epoch(&mut harvest));
        if self.moments.take_news() {
            self.bytes.get_or_insert(0);
        }
        if self.bytes.is_some() {
            self.inlets.send_barrier(epoch, self.moments.moment());
        }
        let half = UNCOMMITTED_STEPS as usize / 2;
        let cost = self.bytes.unwrap_or(0).saturating_mul(half) / self.incarnation.shared.tuning().epoch_bytes;
        // The coordinator bounds what a live job has uncommitted, and the commit that would make room waits for it.
        let cost = if self.incarnation.handle.is_live() { 0 } else { cost.clamp(1, half) as u32 };
        let seal = Seal { harvest, watermark: self.watermark(), ..Seal::new(Phase::Log { position: epoch }) };
        self.hand_in(seal, self.bytes.is_some(), cost).await;
    }

    async fn hand_in(&mut self, mut seal: Seal, has_barrier: bool, cost: u32) {
        self.bytes = None;
        seal.share = self.uncommitted.clone().acquire_many_owned(cost).await.ok();
        drop(self.steps.send(Step { seal, has_barrier }));
    }
}
