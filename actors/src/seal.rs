//! What a job hands in to be committed.

use std::collections::BTreeMap;

use tokio::sync::OwnedSemaphorePermit;
use weir_graph::JobId;
use weir_snapshot::{Draft, Key, Lapsed};

use crate::Phase;

/// What actors have produced since their last barrier.
#[derive(Debug, Default)]
pub struct Harvest {
    /// Changes to the job's relation.
    pub rows: Draft,
    /// Changes to its piles, by their numbers.
    pub piles: BTreeMap<u32, (Key, Draft)>,
    /// The rows of its piles that have gone without being retracted.
    pub lapsed: BTreeMap<u32, Lapsed>,
    /// By how many its errors grew.
    pub errors: i64,
    /// The earliest time at which an operator wants a barrier.
    pub wake_at: Option<i64>,
}

impl Harvest {
    /// The changes to a pile.
    pub fn pile(&mut self, number: u32, key: &Key) -> &mut Draft {
        &mut self.piles.entry(number).or_insert_with(|| (key.clone(), Draft::default())).1
    }

    /// Adds all of `later`.
    pub fn append(&mut self, later: Self) {
        self.rows.append(later.rows);
        later.piles.into_iter().for_each(|(number, (key, draft))| self.pile(number, &key).append(draft));
        later.lapsed.iter().for_each(|(number, rows)| self.lapsed.entry(*number).or_default().add(rows));
        self.wake_at = self.wake_at.into_iter().chain(later.wake_at).min();
        self.errors = self.errors.wrapping_add(later.errors);
    }
}

/// One step of a job, ready to commit: its rows, its state and its place in its inputs go in together or not at all.
#[derive(Debug)]
pub struct Seal {
    /// The job's phase after the step.
    pub phase: Phase,
    /// What the step produced.
    pub harvest: Harvest,
    /// Where the watermark of the job's relation stands after the step, if that is known.
    pub watermark: Option<i64>,
    /// What a sink staged in the step.
    pub receipt: Option<Vec<u8>>,
    /// The relation that a sink reads from now on, after a swap.
    pub reads: Option<JobId>,
    /// Its share of the work that the job may have uncommitted, given back when it is dropped.
    pub(crate) share: Option<OwnedSemaphorePermit>,
}

impl Seal {
    /// A step that produced nothing.
    pub fn new(phase: Phase) -> Self {
        Self { phase, harvest: Harvest::default(), watermark: None, receipt: None, reads: None, share: None }
    }
}
