//! Window functions.
//!
//! It keeps each partition's rows in order and none of their results, which follow from the rows. It emits each row
//! with its calls' values, or an error if one of those is out of range.
//!
//! Its tables are those of [`Partitions`], and then that of [`Withheld`].
//!
//! A partition's changes are applied together, once an epoch unless memory runs short. [`Reach`] finds the rows that
//! they can affect. The result for those is worked out and retracted, the changes are made, and it is worked out again.

mod batch;
mod calls;
mod concat;
mod fold;
mod frame;
mod pruning;
mod reach;
mod sequence;
mod sums;
mod withheld;

use std::ops::Range;

use async_trait::async_trait;
use weir_graph::plan::{self, Moment, Ranking, WindowCall};
use weir_snapshot::{CHUNK_ROWS, Chunk};

use self::batch::Batch;
use self::fold::{Fold, Summary};
use self::reach::Reach;
use self::sequence::Sequence;
use self::withheld::Withheld;
use crate::StateTable;
use crate::context::Context;
use crate::partitions::{Changes, Partitions};
use crate::state::{Keyed, Slot, Summarize};

/// All of a partition.
const WHOLE: Range<i128> = 0..i128::MAX;

/// A frame of no more rows than this is read whole, and needs no summaries. Summaries are stored, so to
/// change this is to change the stored format.
const NARROW_ROWS: i128 = 256;

/// A partition is withheld when a batch affects one in this many of its rows, and well more than it changes.
const COSTLY: i128 = 8;

pub(crate) struct Window {
    partitions: Partitions,
    folds: Vec<Fold>,
    batch: Batch,
    withheld: Withheld,
}

impl Window {
    pub fn new(plan: &plan::Window) -> Self {
        let rows = frame::sorted_by_bounds(plan);
        let batch = Batch::new(&plan.calls, &rows);
        let folds: Vec<_> = batch.folds.iter().map(|folded| folded.fold.clone()).collect();
        let is_wide = folds.iter().any(|fold| fold.frame.width().is_none_or(|width| width > NARROW_ROWS));
        let summary = is_wide.then(|| Box::new(Summary(folds.clone())) as Box<dyn Summarize>);
        let counts_groups = plan.calls.iter().any(|call| matches!(call, WindowCall::Rank(Ranking::DenseRank)));
        let partitions = Partitions::new(&rows, counts_groups, summary);
        Self { withheld: Withheld::new(partitions.tables().len(), &rows), partitions, folds, batch }
    }

    /// Applies what is pending. If `is_last`, nothing more will come before the barrier.
    async fn settle(&mut self, is_last: bool, context: &mut Context<'_>) {
        let (settled, mut passed, mut reach) = (self.partitions.take_pending(), 0, Reach::default());
        while let Some(changes) = settled.next(&mut passed) {
            self.change(changes, &mut reach, is_last, context).await;
        }
        self.save(context).await;
    }

    async fn change(&mut self, changes: Changes<'_>, reach: &mut Reach, is_last: bool, context: &mut Context<'_>) {
        let slot = changes.slot;
        let rows = &mut Sequence { partitions: &mut self.partitions, slot, context };
        if !self.withheld.contains(slot) {
            reach.find(changes, &mut self.batch.calls, &self.folds, rows).await;
            let affected: i128 = reach.regions.iter().map(|region| region.old.end - region.old.start).sum();
            if !is_last && affected * COSTLY >= rows.total() && affected >= 2 * changes.len() as i128 + COSTLY {
                self.withheld.insert(slot);
                self.batch.add(WHOLE, -1, rows).await;
            } else {
                for region in &reach.regions {
                    self.batch.add(region.old.clone(), -1, rows).await;
                }
            }
        }
        for index in 0..changes.len() {
            let (entry, copies) = changes.get(index);
            rows.partitions.add(slot, entry, copies, rows.context).await;
        }
        if !self.withheld.contains(slot) {
            for region in &reach.regions {
                self.batch.add(region.new.clone(), 1, rows).await;
            }
        } else if rows.partitions.rows.is_empty(slot) {
            self.withheld.remove(slot);
        }
    }

    /// The slots of rows of the table of withheld partitions.
    fn open_withheld(&mut self, rows: &Chunk) -> Vec<Slot> {
        self.partitions.open_keys(&rows.columns()[..self.partitions.key().len()], rows.len())
    }

    /// Emits the result for withheld partitions, which are open.
    async fn release(&mut self, slots: Vec<Slot>, context: &mut Context<'_>) {
        for slot in slots {
            self.withheld.remove(slot);
            self.batch.add(WHOLE, 1, &mut Sequence { partitions: &mut self.partitions, slot, context }).await;
        }
        self.save(context).await;
    }

    async fn save(&mut self, context: &mut Context<'_>) {
        self.batch.emit(&self.partitions.rows, context);
        self.withheld.save(self.partitions.rows.keys(), context);
        self.partitions.save(context).await;
    }
}

#[async_trait]
impl Keyed for Window {
    fn tables(&self) -> Vec<StateTable> {
        [self.partitions.tables(), vec![self.withheld.table.clone()]].concat()
    }

    fn keys(&self) -> Vec<Vec<usize>> {
        vec![self.partitions.key().to_vec()]
    }

    fn restore(&mut self, table: usize, rows: &Chunk) {
        if table == self.withheld.number {
            self.open_withheld(rows).into_iter().for_each(|slot| self.withheld.restore(slot));
        } else {
            self.partitions.restore(table, rows);
        }
    }

    async fn apply(&mut self, port: usize, rows: Chunk, context: &mut Context<'_>) {
        if port == 0 {
            let slots = self.partitions.open(&rows);
            if self.partitions.hold(&slots, &rows, context) {
                self.settle(false, context).await;
            }
            return;
        }
        let slots = self.open_withheld(&rows);
        self.release(slots, context).await;
    }

    async fn flush(&mut self, moment: Option<&Moment>, context: &mut Context<'_>) {
        let is_last = moment.is_some() && !context.host().is_scanning();
        self.settle(is_last, context).await;
    }

    async fn complete(&mut self, context: &mut Context<'_>) -> Option<usize> {
        // These are not left to be found in the table, since a query stores nothing.
        for slots in self.withheld.slots().chunks(CHUNK_ROWS) {
            let keys = self.partitions.rows.keys().read(slots);
            let slots = self.partitions.open_keys(&keys, slots.len());
            self.release(slots, context).await;
        }
        context.deliver().await;
        let table = self.withheld.number;
        (std::mem::take(&mut self.withheld.may_have_others) && context.stored_bytes(table) > 0).then_some(table)
    }

    fn expire(&mut self, moment: &Moment) {
        // A closed partition may yet have to be emitted.
        if self.withheld.is_empty() {
            self.partitions.expire(moment);
        }
    }

    fn forget(&mut self) {
        self.partitions.forget();
        self.withheld.forget();
    }

    fn memory_bytes(&self) -> usize {
        self.partitions.memory_bytes() + self.withheld.memory_bytes()
    }
}
