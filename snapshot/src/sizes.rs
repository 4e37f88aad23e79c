//! The sizes at which a store works.

use std::time::Duration;

/// Unsorted rows harm nobody until they are looked up. As many may gather as make this many sorts.
const OVERDUE_SORTS: u64 = 16;

/// The sizes at which a store works. A simulation shrinks them, so that little data takes every path.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The most unsorted rows to hold in memory for one read.
    pub sort_bytes: u64,
    /// How much to merge as one piece of work.
    pub merge_bytes: u64,
    /// How much unsorted log calls for a new base.
    pub fold_bytes: u64,
    /// A run of a log is joined with its neighbours until it is this large.
    pub run_bytes: u64,
    /// How many small runs call for joining them.
    pub small_runs: usize,
    /// Compaction starts a new file at this size.
    pub file_bytes: usize,
    /// The size of a block of a sorted run, which is the least that a lookup reads.
    pub block_bytes: usize,
    /// What the cache of indexes and blocks may hold.
    pub cache_bytes: u64,
    /// A file is rewritten when over half of it, and at least this much, is dead.
    pub waste_bytes: u64,
    /// How long a file outlives its last use here, for the sake of readers in other processes that cannot lock.
    pub grace: Duration,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            sort_bytes: 128 << 20,
            merge_bytes: 4 << 20,
            fold_bytes: 32 << 20,
            run_bytes: 4 << 20,
            small_runs: 16,
            file_bytes: 32 << 20,
            block_bytes: 8 << 10,
            cache_bytes: 512 << 20,
            waste_bytes: 64 << 10,
            grace: Duration::from_secs(30),
        }
    }
}

impl Sizes {
    /// These sizes, less what a process with `memory` bytes in all cannot afford.
    #[must_use]
    pub fn within(self, memory: u64) -> Self {
        Self {
            sort_bytes: self.sort_bytes.min(memory / 32),
            merge_bytes: self.merge_bytes.min(memory / 96),
            fold_bytes: self.fold_bytes.min(memory / 32),
            run_bytes: self.run_bytes.min(memory / 128),
            file_bytes: self.file_bytes.min((memory / 64) as usize),
            cache_bytes: self.cache_bytes.min(memory / 10),
            ..self
        }
    }

    /// How much may lie unsorted in one log or pile before its fold is overdue.
    pub(crate) fn overdue_bytes(&self) -> u64 {
        OVERDUE_SORTS * self.sort_bytes
    }
}
