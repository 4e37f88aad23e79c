//! Running sums of stretches of rows, worked out a column at a time for many partitions together.

use std::mem;
use std::ops::Range;

use weir_snapshot::Chunk;

use super::fold::Fold;
use super::sequence::Sequence;
use crate::aggregate::Accumulators;
use crate::state::{Entries, Ordered, Slot, slot_at};

/// The sum of no rows.
pub(super) const EMPTY: Slot = 0;

/// Entries, each with the sum that it is for and its weight.
#[derive(Default)]
struct Terms {
    entries: Entries,
    sums: Vec<Slot>,
    weights: Vec<i64>,
}

impl Terms {
    fn push(&mut self, sum: Slot, entry: &[u8], weight: i64) {
        self.entries.push(entry);
        self.sums.push(sum);
        self.weights.push(weight);
    }
}

/// Chains of sums. Once they are settled, each has its own rows and those of the sums before it in its chain.
pub(super) struct Sums {
    accumulators: Accumulators,
    summary: Range<usize>,
    /// The place of each in its chain, from 1. A chain's sums have consecutive slots.
    places: Vec<u32>,
    rows: Terms,
    summaries: Terms,
    widest: usize,
}

impl Sums {
    pub fn new(fold: &Fold) -> Self {
        let (accumulators, summary) = (fold.accumulators(), fold.summary.clone());
        Self { accumulators, summary, places: vec![1], rows: Terms::default(), summaries: Terms::default(), widest: 0 }
    }

    /// A new sum that follows the newest one, or after [`EMPTY`] begins a chain.
    pub fn after(&mut self, previous: Slot) -> Slot {
        self.places.push(if previous == EMPTY { 1 } else { self.places[previous as usize] + 1 });
        slot_at(self.places.len() - 1)
    }

    /// Adds copies of one row to `sum`.
    pub fn add(&mut self, sum: Slot, entry: &[u8], copies: i64, rows: &Ordered) {
        self.rows.push(sum, entry, copies);
        if self.rows.entries.is_full() {
            self.decode(rows);
        }
    }

    /// Adds the rows at `positions` to `sum`.
    pub async fn read(&mut self, sum: Slot, mut positions: Range<i128>, rows: &mut Sequence<'_, '_>) {
        while !positions.is_empty() {
            if let Some((summary, end)) = rows.partitions.rows.summary(rows.slot, positions.clone(), rows.context).await
            {
                self.widest = self.widest.max(summary.len());
                self.summaries.push(sum, summary, 1);
                positions.start = end;
            } else {
                let visit = |entry: &[u8], copies| {
                    self.widest = self.widest.max(entry.len());
                    self.rows.push(sum, entry, copies);
                };
                rows.visit_some(&mut positions, visit).await;
            }
            if self.rows.entries.is_full() || self.summaries.entries.is_full() {
                self.decode(&rows.partitions.rows);
                Box::pin(rows.context.pass()).await;
            }
        }
    }

    /// No value that it has read is larger than this.
    pub fn widest(&self) -> usize {
        self.widest
    }

    /// Carries each sum down its chain. This is Brent and Kung's scan: twice the additions, in a few large rounds.
    pub fn settle(&mut self, rows: &Ordered) {
        self.decode(rows);
        let levels = 0..self.places.iter().max().map_or(0, |longest| longest.ilog2());
        let upward = levels.clone().map(|level| (1 << level, 0));
        for (stride, remainder) in upward.chain(levels.rev().map(|level| (1 << level, 1 << level))) {
            let takes = |place: u32| place > stride && place & (2 * stride - 1) == remainder;
            let into: Vec<Slot> =
                (0..).zip(&self.places).filter(|(_, place)| takes(**place)).map(|sum| sum.0).collect();
            self.absorb(&into, &into.iter().map(|sum| sum - stride).collect::<Vec<_>>());
        }
    }

    /// Adds each of `from` to the sum beside it.
    pub fn absorb(&mut self, into: &[Slot], from: &[Slot]) {
        if !into.is_empty() {
            self.accumulators.grow(self.places.len());
            self.accumulators.merge(into, &self.accumulators.pack(from), &vec![1; into.len()]);
        }
    }

    /// Their state, once they are settled.
    pub fn accumulators(&self) -> &Accumulators {
        &self.accumulators
    }

    fn decode(&mut self, rows: &Ordered) {
        self.accumulators.grow(self.places.len());
        let Terms { entries, sums, weights } = mem::take(&mut self.rows);
        if !entries.is_empty() {
            self.accumulators.add(&sums, &Chunk::from_columns(rows.codec().decode(entries.iter()), weights));
        }
        let Terms { entries, sums, weights } = mem::take(&mut self.summaries);
        if !entries.is_empty() {
            self.accumulators.merge(&sums, &rows.decode_summaries(&entries)[self.summary.clone()], &weights);
        }
    }
}
