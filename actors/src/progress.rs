//! What is stored of how far a job has come. The order of these fields and variants is part of the stored format.

use serde::{Deserialize, Serialize};
use weir_snapshot::{Cursor, Epoch};

/// A job's committed progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The epoch as of which it scans its inputs. It is one value for the whole job, fixed in the creating commit.
    pub snapshot_epoch: Epoch,
    /// The epoch from which its name has meant this job.
    pub named_at: Epoch,
    /// Where it is in its life.
    pub phase: Phase,
    /// How many times it has saved the progress of its scan.
    pub markers: u64,
    /// The epochs at which a view held errors, in order.
    pub failures: Vec<FailedSpan>,
    /// Where the watermark of its relation stands at its position.
    pub watermark: Option<i64>,
    /// When time alone will next change a view.
    pub wake_at: Option<i64>,
    /// What a sink staged last.
    pub receipt: Option<Vec<u8>>,
}

/// Where a job is in its life. What it pins of its inputs follows from this alone, so a pin cannot leak.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// It is scanning its inputs as of its snapshot epoch.
    Snapshot {
        /// One for each input.
        scans: Vec<Scan>,
    },
    /// It is following its inputs' logs.
    Log {
        /// The last epoch that it has taken in.
        position: Epoch,
    },
    /// It fell too far behind and let go of its inputs' logs. Only a reset brings it back.
    Lost {
        /// Why.
        reason: String,
    },
}

impl Phase {
    /// The last epoch taken in, if it is following its inputs.
    pub fn position(&self) -> Option<Epoch> {
        if let Self::Log { position } = self { Some(*position) } else { None }
    }
}

/// How far the scan of one input has come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// Where it began: the input's floor when the job was created.
    pub start: Cursor,
    /// Where it goes on.
    pub cursor: Cursor,
    /// How many rows lie between the two.
    pub rows_done: u64,
}

/// A span of epochs at which a view held errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedSpan {
    /// The first of them.
    pub from: Epoch,
    /// The first epoch after them, once there is one.
    pub healed: Option<Epoch>,
}

impl FailedSpan {
    /// Whether `epoch` is one of them.
    pub fn covers(&self, epoch: Epoch) -> bool {
        self.from <= epoch && self.healed.is_none_or(|healed| epoch < healed)
    }
}
