//! Steady writes, each timed until a subscriber of the live view has it.
//!
//! Writes leave on a schedule and are timed from it, so a stall counts against every write that it delays.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::Instant;
use weir::Runtime;

use super::input::{EVENTS, Event, Input, LIVE_VIEW};

const INTERVAL: Duration = Duration::from_millis(5);
const ROWS_PER_WRITE: usize = 10;

pub struct Writer {
    stop: oneshot::Sender<()>,
    writing: JoinHandle<Result<Vec<Timed>>>,
}

/// One write.
pub struct Timed {
    pub due: Instant,
    pub until_visible: Duration,
}

impl Writer {
    /// Starts writing rows with ids that the input has: updates if it is keyed, and more rows if not.
    pub fn start(weir: &Runtime, input: Input) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self { stop, writing: tokio::spawn(write(weir.clone(), input, stopped)) }
    }

    /// Waits for the writes that have left, and returns them all.
    pub async fn stop(self) -> Result<Vec<Timed>> {
        drop(self.stop);
        self.writing.await?
    }
}

async fn write(weir: Runtime, input: Input, mut stopped: oneshot::Receiver<()>) -> Result<Vec<Timed>> {
    let (table, epoch) = (weir.table(EVENTS)?, weir.status().await.epoch);
    let mut changes = weir.subscribe(LIVE_VIEW).since(epoch).await?;
    #[allow(clippy::disallowed_methods, reason = "a benchmark is not replayed from a seed")]
    let (announce, seen) = watch::channel(epoch);
    let following = async {
        while let Some(event) = changes.try_next().await? {
            if let weir::Event::Through(epoch) = event {
                announce.send_replace(epoch);
            }
        }
        None.context("the subscription ended")
    };
    let writing = async {
        let (mut dice, mut writes) = (fastrand::Rng::with_seed(epoch), JoinSet::new());
        let mut schedule = tokio::time::interval(INTERVAL);
        loop {
            let due = tokio::select! {
                due = schedule.tick() => due,
                _ = &mut stopped => return writes.join_all().await.into_iter().collect(),
            };
            let rows: [_; ROWS_PER_WRITE] = std::array::from_fn(|_| Event::random(dice.u64(..input.rows), &mut dice));
            let (table, mut seen) = (table.clone(), seen.clone());
            writes.spawn(async move {
                let epoch = table.insert(rows).await?;
                seen.wait_for(|seen| *seen >= epoch).await?;
                Ok(Timed { due, until_visible: due.elapsed() })
            });
        }
    };
    tokio::select! {
        failure = following => failure,
        writes = writing => writes,
    }
}
