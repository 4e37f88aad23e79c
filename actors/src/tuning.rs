//! The sizes and times at which the actors work.

use std::time::Duration;

use weir_snapshot::Sizes;

/// The bounds that the actors keep. A simulation shrinks them, so that little data meets each.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The store's own.
    pub store: Sizes,
    /// What all operators may hold, whatever the memory limit.
    pub state_bytes: u64,
    /// What one actor may have in flight to another.
    pub edge_bytes: u32,
    /// What a source may put in one epoch.
    pub epoch_bytes: usize,
    /// What an actor may hold for a commit before it writes its runs early.
    pub early_write_bytes: usize,
    /// What an actor of a job that is not live may leave for the commit to write.
    pub background_commit_bytes: usize,
    /// The most rows that a scan or a source sends at once.
    pub step_rows: usize,
    /// How often a scan saves its progress.
    pub marker_interval: Duration,
    /// How often an idle source is asked for more.
    pub poll_interval: Duration,
    /// How long a view may hold a barrier by its own work and stay live.
    pub patience: Duration,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            store: Sizes::default(),
            state_bytes: u64::MAX,
            edge_bytes: 2 << 20,
            epoch_bytes: 32 << 20,
            early_write_bytes: 24 << 20,
            background_commit_bytes: 256 << 10,
            step_rows: usize::MAX,
            marker_interval: Duration::from_millis(500),
            poll_interval: Duration::from_millis(50),
            patience: Duration::from_secs(3),
        }
    }
}

impl Tuning {
    /// These bounds, less what a process with `memory` bytes in all cannot afford.
    #[must_use]
    pub fn within(self, memory: u64) -> Self {
        let part = |parts: u64| usize::try_from(memory / parts).unwrap_or(usize::MAX);
        Self {
            store: self.store.within(memory),
            edge_bytes: part(256).min(self.edge_bytes as usize) as u32,
            epoch_bytes: self.epoch_bytes.min(part(16)),
            early_write_bytes: self.early_write_bytes.min(part(64)),
            ..self
        }
    }
}
