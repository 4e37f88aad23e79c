//! Keyed state with no past: an operator's state, a source's offsets, a job's errors.

use serde::{Deserialize, Serialize};

use crate::history::Layer;
use crate::sum::Term;
use crate::{ALL, Key, Run, Sum};

/// A multiset of rows that is only ever read as of the last commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pile {
    pub(crate) key: Key,
    pub(crate) layers: Vec<Layer>,
    /// Changes as they were committed, not yet sorted.
    pub(crate) fresh: Vec<Run>,
}

impl Pile {
    /// An empty pile whose rows are placed by `key`.
    pub fn new(key: Key) -> Self {
        Self { key, layers: Vec::new(), fresh: Vec::new() }
    }

    /// Adds changes.
    pub fn append(&mut self, runs: Vec<Run>) {
        self.fresh.extend(runs);
    }

    /// Its rows.
    pub fn contents(&self) -> Sum {
        let layers = self.layers.iter().cloned().map(Term::sorted);
        Sum::new(self.key.clone(), layers.chain([Term::unsorted(self.fresh.clone(), ALL)]))
    }

    /// The sum of its weights.
    pub fn rows(&self) -> i64 {
        self.runs().fold(0, |sum, run| sum.wrapping_add(run.summary.net_rows))
    }

    /// Its size in storage.
    pub fn bytes(&self) -> u64 {
        self.runs().map(Run::bytes).sum()
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.layers.iter().flatten().chain(&self.fresh)
    }

    pub(crate) fn runs_mut(&mut self) -> impl Iterator<Item = &mut Run> {
        self.layers.iter_mut().flatten().chain(&mut self.fresh)
    }
}
