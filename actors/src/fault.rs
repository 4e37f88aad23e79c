//! Why a job or a query stopped, and when to try again.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use weir_graph::logic::{Failure, panic_message};
use weir_snapshot::Epoch;

/// Why a job or a query could not go on. An error in a row is not one: that is a row too.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Storage failed.
    #[error(transparent)]
    Storage(#[from] weir_snapshot::Error),
    /// A connector or the embedding program's code failed, or the job cannot run as it is defined.
    #[error("{0:#}")]
    Job(#[from] anyhow::Error),
    /// The log that it needs is gone.
    #[error("{0}")]
    Expired(String),
    /// A query's state has outgrown this many bytes.
    #[error("it needs over {0} bytes of memory")]
    OutOfMemory(u64),
    /// There is a bug.
    #[error("internal error: {0}")]
    Panic(String),
}

impl Fault {
    /// The changes of `name` after `since` were asked for, and its log begins after `oldest`.
    pub fn expired(name: &str, since: Epoch, oldest: Epoch) -> Self {
        Self::Expired(format!(
            "the log of `{name}` does not go back to epoch {since}: the oldest epoch kept is {oldest}"
        ))
    }

    /// Runs `work`, and turns its panic into a fault.
    pub async fn catch<T>(work: impl Future<Output = Result<T, Self>>) -> Result<T, Self> {
        AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
            Err(match panic.downcast::<Failure>() {
                Ok(failure) => Self::Job(anyhow::Error::msg(failure.0)),
                Err(panic) => Self::Panic(panic_message(&*panic).into()),
            })
        })
    }
}

/// How long to wait after `failures` failures in a row.
pub fn backoff(failures: u32) -> Duration {
    (Duration::from_millis(50) * 2_u32.pow(failures.saturating_sub(1).min(10))).min(Duration::from_secs(5))
}
