//! What a job shares with the rest of the process while it exists: its flag, its tail, and what it is doing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use weir_graph::JobId;
use weir_snapshot::Epoch;

use crate::tail::Tail;
use crate::{Scan, Watch};

/// One job, over all its incarnations.
#[derive(Default)]
pub struct Handle {
    /// The Live flag: commits wait for the job after this epoch.
    pub live_after: Watch<Option<Epoch>>,
    /// Whether this sink or `refresh` view should not wait for its timer, since its pin nears the limit or a new job
    /// waits for it. [`Shared::catch_up_to`](crate::Shared::catch_up_to) hurries all of them, as far as one epoch.
    pub is_hurried: Watch<bool>,
    /// What it is doing, for those who watch.
    pub activity: Mutex<Activity>,
    /// Rows read from its inputs.
    pub rows_in: Counter,
    /// Changes written to its relation or its sink.
    pub rows_out: Counter,
    /// Rows and records that became errors.
    pub rows_rejected: Counter,
    /// How often one of its operators has had to let go of its memory.
    pub evictions: Counter,
    /// How often a fault has restarted it.
    pub restarts: Counter,
    /// Its actors, by fragment and then by number.
    pub actors: Mutex<BTreeMap<(usize, usize), Arc<ActorCounters>>>,
    /// Each incarnation has its own, so that an actor which is being stopped writes to one that nobody reads.
    pub(crate) tail: Mutex<Arc<Tail>>,
    /// Held for as long as a sink is open, so that two incarnations never work on its files at once.
    pub(crate) sink_turn: Arc<tokio::sync::Mutex<()>>,
}

impl Handle {
    /// Lets go of the epochs that readers can now find in storage.
    pub fn trim_tail(&self, committed: Epoch) {
        self.tail.lock().trim(committed);
    }

    pub(crate) fn is_live(&self) -> bool {
        self.live_after.get().is_some()
    }
}

/// What a job is doing that is not stored.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// How many times in a row it has failed, and why it did last. It is forgotten once the job works again.
    pub fault: Option<(u32, String)>,
    /// What it is waiting for.
    pub waiting_on: Option<String>,
    /// Why a source is not reading. It is shown once the rows before it are committed, at that epoch.
    pub stuck: Option<(Epoch, String)>,
    /// How often a source has found nothing more to read.
    pub idle_reads: u64,
    /// How much of its known input a source has read.
    pub read_ratio: Option<f64>,
    /// The epoch through which a sink has been written, published or not.
    pub written_through: Option<Epoch>,
    /// The epoch through which a sink has been published, and the relation whose contents that leads to.
    pub published: Option<(Epoch, JobId)>,
    /// A sink's scan, which is ahead of what it has committed.
    pub scans: Option<Vec<Scan>>,
    /// When the scan took on its present pace, and how many rows were done then.
    pub paced_since: Option<(Instant, u64)>,
    /// Whether the scan has rows left, and a rate of zero.
    pub is_scan_paused: bool,
}

impl Activity {
    /// Whether it keeps failing. One fault may be bad luck.
    pub fn is_failing(&self) -> bool {
        self.fault.as_ref().is_some_and(|(failures, _)| *failures >= 3)
    }
}

/// What one actor has done.
#[derive(Debug, Default)]
pub struct ActorCounters {
    /// Rows taken.
    pub rows_in: Counter,
    /// Rows sent.
    pub rows_out: Counter,
    /// The size of its operators' state.
    pub memory_bytes: Counter,
    /// Time spent waiting for credit.
    pub backpressure: Counter,
    /// Time between a barrier's first arrival and its last.
    pub alignment: Counter,
}

/// A number that one thread moves and any may read.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Its value.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// Its value, if it counts time.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.get())
    }

    /// Adds to it.
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub(crate) fn add_time(&self, since: Instant) {
        self.add(since.elapsed().as_nanos() as u64);
    }

    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }
}
