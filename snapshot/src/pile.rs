//! Keyed state with no past: an operator's state, a source's offsets, a job's errors.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::encoder::Layout;
use crate::layer::{Layer, fold};
use crate::pack::Packer;
use crate::run::total_bytes;
use crate::term::Term;
use crate::{ALL, Key, Projection, Result, Run, Sizes, Store, Sum};

/// The rows of a pile that have gone without being retracted. No read gives them, so compaction drops them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lapsed {
    /// Those whose time in this column is below this.
    pub floor: Option<(usize, i64)>,
    /// Those with these marks.
    pub marks: Vec<RangeInclusive<u64>>,
}

impl Lapsed {
    /// Adds those of `other`.
    pub fn add(&mut self, other: &Self) {
        self.floor = self.floor.max(other.floor);
        self.marks.extend_from_slice(&other.marks);
        self.marks.sort_by_key(|range| *range.start());
        self.marks.dedup_by(|later, earlier| {
            let is_adjoining = *later.start() <= earlier.end().saturating_add(1);
            if is_adjoining {
                *earlier = *earlier.start()..=*earlier.end().max(later.end());
            }
            is_adjoining
        });
    }
}

/// A multiset of rows that is only ever read as of the last commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pile {
    pub(crate) key: Key,
    pub(crate) layers: Vec<Layer>,
    /// Changes as they were committed, each run sorted or not.
    pub(crate) fresh: Vec<Run>,
    lapsed: Lapsed,
}

impl Pile {
    /// An empty pile whose rows are placed by `key`.
    pub fn new(key: Key) -> Self {
        Self { key, layers: Vec::new(), fresh: Vec::new(), lapsed: Lapsed::default() }
    }

    /// What places its rows.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Adds changes.
    pub fn append(&mut self, runs: Vec<Run>) {
        self.fresh.extend(runs);
    }

    /// Lets rows go without retracting them.
    pub fn lapse(&mut self, rows: &Lapsed) {
        self.lapsed.add(rows);
    }

    /// Whether all of it has lapsed, and will go on doing so.
    pub fn is_spent(&self) -> bool {
        self.lapsed.marks == [ALL]
    }

    /// Its rows.
    pub fn contents(&self) -> Sum {
        let layers = self.layers.iter().cloned().map(Term::sorted);
        self.unlapsed(Sum::new(self.key.clone(), layers.chain(self.fresh_terms())))
    }

    /// Compacts a pile that is in no manifest yet, if that is due.
    pub async fn tidy(&mut self, store: &Store) -> Result<()> {
        let sizes = Sizes { sort_bytes: u64::MAX, ..store.sizes() };
        let Some((kept, rows)) = self.fold_due(&sizes) else { return Ok(()) };
        let mut packer = Packer::new(store.clone(), sizes.file_bytes);
        packer.add_rows(rows.read(store, ALL, &Projection::All), Layout::Sorted).await?;
        self.replace(kept, self.fresh.len(), packer.finish().await?);
        Ok(())
    }

    /// If it is time to fold in the fresh runs: how many layers stay, and what takes the place of all the rest.
    pub(crate) fn fold_due(&self, sizes: &Sizes) -> Option<(usize, Sum)> {
        // Merging many runs at once rewrites each row less often.
        let is_due = self.has_backlog(sizes, 1) || self.unsorted_bytes() > sizes.sort_bytes / 2;
        is_due.then(|| {
            let (kept, rows) = fold(&self.key, &self.layers, self.fresh_terms(), total_bytes(&self.fresh));
            (kept, self.unlapsed(rows))
        })
    }

    /// Whether so much waits to be folded that reading it is costly.
    pub fn is_overdue(&self, sizes: &Sizes) -> bool {
        self.has_backlog(sizes, 3) || self.unsorted_bytes() > sizes.overdue_bytes()
    }

    /// Puts `layer` in place of its first `fresh` runs and all but its first `kept` layers.
    pub(crate) fn replace(&mut self, kept: usize, fresh: usize, layer: Layer) {
        self.fresh.drain(..fresh);
        self.layers.truncate(kept);
        self.layers.extend(Some(layer).filter(|layer| !layer.is_empty()));
    }

    /// Whether the fresh runs are `times` as many or as large as call for a fold.
    fn has_backlog(&self, sizes: &Sizes, times: u64) -> bool {
        self.stretches().count() as u64 / times >= sizes.small_runs as u64
            || total_bytes(&self.fresh) / times / 8 > sizes.sort_bytes
    }

    fn unsorted_bytes(&self) -> u64 {
        total_bytes(self.fresh.iter().filter(|run| !run.summary.is_sorted))
    }

    /// The fresh runs, with sorted ones together where each goes on from the one before.
    fn stretches(&self) -> impl Iterator<Item = &[Run]> {
        self.fresh.chunk_by(|a, b| a.summary.is_sorted && b.summary.is_sorted && a.last_mark() < b.first_mark())
    }

    fn fresh_terms(&self) -> impl Iterator<Item = Term> {
        let unsorted = self.fresh.iter().filter(|run| !run.summary.is_sorted).cloned().collect();
        let sorted = self.stretches().filter(|runs| runs[0].summary.is_sorted).map(|runs| Term::sorted(runs.to_vec()));
        sorted.chain([Term::unsorted(unsorted, ALL)])
    }

    fn unlapsed(&self, mut rows: Sum) -> Sum {
        rows.lapsed = self.lapsed.clone();
        rows
    }

    /// The sum of its weights, if none of it has lapsed.
    pub fn rows(&self) -> i64 {
        self.runs().fold(0, |sum, run| sum.wrapping_add(run.summary.net_rows))
    }

    /// Its size in storage.
    pub fn bytes(&self) -> u64 {
        total_bytes(self.runs())
    }

    /// Its runs.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.layers.iter().flatten().chain(&self.fresh)
    }

    pub(crate) fn runs_mut(&mut self) -> impl Iterator<Item = &mut Run> {
        self.layers.iter_mut().flatten().chain(&mut self.fresh)
    }
}
