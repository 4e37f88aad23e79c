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
mod source;

use std::convert::Infallible;
use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::DataType;
use futures::TryStreamExt;
use tokio::sync::{Semaphore, mpsc};
use weir_connectors::{Provenance, Rejected};
use weir_graph::plan::Plan;
use weir_graph::{Definition, Kind};
use weir_snapshot::{Chunk, Epoch, Key, Projection};

use self::gate::Gate;
use self::ledger::Ledger;
use self::moments::Moments;
use crate::dataflow::Inlets;
use crate::scanner::{Scanned, Scanner};
use crate::{Committed, ERRORS, Fault, Harvest, Incarnation, Order, Phase, Seal, all_columns, errors};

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
    let (progress, position) = (committed.progress[&job.id].clone(), committed.position(job.id));
    let store = feed.incarnation.store();
    let partners: Vec<_> =
        committed.catalog.jobs.values().filter(|other| job.shares_slot_with(other)).cloned().collect();
    let offsets = Ledger::load(&store, &committed, job.id, crate::progress::OFFSETS).await?;
    feed.gate = Gate::load(job, &store, &committed).await?;
    // A job runs for ever, and must not keep the files of the commit that it started from.
    drop(committed);
    let position = match (job.kind(), progress.phase) {
        (Kind::View, Phase::Snapshot { scans }) => feed.scan(progress.snapshot_epoch, scans).await?,
        _ => position.expect("only a view that is scanning has no position"),
    };
    match job.kind() {
        Kind::Source => source::run(feed, position, offsets, &partners, orders).await,
        Kind::Table => loop {
            match orders.recv().await {
                Some(Order::Barrier(epoch, writes)) => feed.write(epoch, &writes).await,
                Some(Order::Read(_) | Order::Skip(_)) => {}
                None => std::future::pending().await,
            }
        },
        _ => follow::run(feed, position).await,
    }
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

    /// The Snapshot phase of a view. It returns the position at which it ends.
    async fn scan(&mut self, epoch: Epoch, scans: Vec<crate::Scan>) -> Result<Epoch, Fault> {
        let mut scanner = Scanner::start(self.incarnation, epoch, scans, self.projections()).await?;
        // Markers say what time it is, but move no watermark: rows of any age are still to come.
        self.moments.read_clock(self.incarnation, epoch).await?;
        loop {
            match scanner.next().await? {
                Scanned::Rows(input, rows) => self.send_input(input, epoch, &rows).await,
                Scanned::Marker(scans) => self.mark(epoch, scans, None).await,
                Scanned::Done => break,
            }
        }
        // Input that was deferred is taken a marker's worth at a time, once the last of it is committed.
        let mut resumes = None;
        while self.first_deferred().is_some() {
            self.mark(epoch, scanner.scans().to_vec(), resumes).await;
            resumes = self.first_deferred();
            // Each actor would hold a part of every run that compaction has yet to merge.
            let (Incarnation { shared, job, .. }, sizes) = (self.incarnation, self.incarnation.shared.store.sizes());
            let is_overdue =
                |last: &Committed, pile| last.pile(job.id, pile).is_some_and(|pile| pile.is_overdue(&sizes));
            shared.committed.wait(|last| !resumes.is_some_and(|pile| is_overdue(last, pile))).await;
        }
        self.moments.read_watermarks(self.incarnation, epoch).await?;
        self.inlets.send_values(epoch).await;
        // Even with no rows this barrier is needed: it is where an aggregate with no key emits its one row.
        self.bytes.get_or_insert(0);
        self.end_epoch(epoch, Harvest::default()).await;
        Ok(epoch)
    }

    /// Saves a scan's progress. It goes on once that is committed, so a crash costs one commit's rows at most.
    async fn mark(&mut self, epoch: Epoch, scans: Vec<crate::Scan>, resumes: Option<u32>) {
        let Incarnation { shared, job, .. } = self.incarnation;
        let markers = |last: &Committed| last.progress.get(&job.id).map(|progress| progress.markers);
        let before = markers(&shared.committed.get());
        self.inlets.send_marker(epoch, self.moments.moment(), resumes);
        self.hand_in(Seal::new(Phase::Snapshot { scans }), true, 0).await;
        shared.committed.wait(|last| markers(last) > before).await;
    }

    /// The pile of deferred input that is furthest upstream.
    fn first_deferred(&self) -> Option<u32> {
        self.incarnation.shared.committed.get().deferred(self.incarnation.job.id).next().map(|(pile, _)| pile)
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

    /// Deletes every row of the job's relation, in an epoch that has none so far.
    async fn clear(&mut self, epoch: Epoch) -> Result<(), Fault> {
        let Incarnation { shared, job, .. } = self.incarnation;
        let is_before = |last: &Arc<Committed>| last.position(job.id) >= Some(epoch.previous());
        let committed = shared.committed.until(|last| is_before(last).then(|| last.clone())).await;
        let history = committed.history(job.id).ok_or_else(|| anyhow::anyhow!("it has been dropped"))?;
        let mut parts =
            history.scan(&self.incarnation.store(), epoch.previous(), history.start(), &all_columns(&job.schema));
        let keeps_values = matches!(&job.definition, Definition::Source(source) if source.keeps_values(&job.schema));
        while let Some(part) = parts.try_next().await? {
            let (rows, mut columns) = (part.chunk.negated(), part.chunk.columns().to_vec());
            columns.extend(keeps_values.then(|| new_null_array(&DataType::Binary, rows.len())));
            let late = self.send_changes(epoch, &Chunk::from_columns(columns, rows.weights().clone()), None).await;
            self.incarnation.handle.rows_rejected.add(late.len() as u64);
        }
        Ok(())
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
