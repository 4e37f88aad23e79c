//! The Snapshot phase: a job's inputs as of one epoch, in backfill order, under one token bucket.

use std::collections::VecDeque;

use futures::TryStreamExt;
use tokio::time::{Instant, sleep_until};
use weir_snapshot::{CHUNK_ROWS, Chunk, Epoch, Marked, Projection, Result, Rows};

use crate::pace::{Grant, TokenBucket};
use crate::{Committed, Incarnation, Scan};

pub(crate) enum Scanned {
    /// Rows of the input of that number.
    Rows(usize, Chunk),
    /// It is time to save progress. These cursors stand just after the rows given so far.
    Marker(Vec<Scan>),
    Done,
}

pub(crate) struct Scanner<'a> {
    incarnation: &'a Incarnation,
    epoch: Epoch,
    scans: Vec<Scan>,
    projections: Vec<Projection>,
    /// The inputs that have rows left, each with its total, the one being scanned first.
    waiting: VecDeque<(usize, u64)>,
    /// The first of them: what is being read, and what has been read but not given yet.
    open: Option<(Rows, Option<Marked>)>,
    bucket: TokenBucket,
    /// When the first row since the last marker was given.
    unsaved_since: Option<Instant>,
}

impl<'a> Scanner<'a> {
    /// Waits until every input has committed `epoch`, which one that is itself behind has yet to do.
    pub async fn start(
        incarnation: &'a Incarnation,
        epoch: Epoch,
        scans: Vec<Scan>,
        projections: Vec<Projection>,
    ) -> Result<Self> {
        let Incarnation { shared, job, .. } = incarnation;
        let committed = shared.committed.get_when(|last| last.inputs_position(job) >= Some(epoch)).await;
        let mut waiting = Vec::new();
        for (number, (input, scan)) in job.inputs.iter().zip(&scans).enumerate() {
            let history = committed.history(input.id).expect("an input that has a position has a history");
            let total = history.scanned(epoch, scan.start).count(&incarnation.store()).await?.unsigned_abs();
            waiting.extend((scan.rows_done < total).then_some((number, total)));
        }
        let order = job.definition.backfill().map_or(&[][..], |backfill| &backfill.order);
        let rank = |input: usize| order.iter().position(|name| name.eq_ignore_ascii_case(&job.inputs[input].name));
        waiting.sort_by_key(|(input, total)| (rank(*input).unwrap_or(usize::MAX), *total));
        let bucket = TokenBucket::new(Some(0), Instant::now());
        Ok(Self {
            incarnation,
            epoch,
            scans,
            projections,
            waiting: waiting.into(),
            open: None,
            bucket,
            unsaved_since: None,
        })
    }

    /// The cursors just after the rows given so far.
    pub fn scans(&self) -> &[Scan] {
        &self.scans
    }

    /// Safe to cancel: nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Scanned> {
        let shared = &self.incarnation.shared;
        let tuning = &shared.environment.tuning;
        while let Some(&(input, total)) = self.waiting.front() {
            let now = Instant::now();
            let rate = shared.committed.with(|last| self.rate(last));
            if rate != self.bucket.rate() {
                self.bucket = TokenBucket::new(rate, now);
                let done = self.scans.iter().map(|scan| scan.rows_done).sum();
                self.incarnation.note(|activity| activity.paced_since = Some((now, done)));
            }
            self.incarnation.note(|activity| activity.is_scan_paused = rate == Some(0));
            let marker_at =
                self.unsaved_since.map(|since| if rate == Some(0) { now } else { since + tuning.marker_interval });
            if marker_at.is_some_and(|at| at <= now) {
                self.unsaved_since = None;
                return Ok(Scanned::Marker(self.scans.clone()));
            }
            let wake_at = match self.bucket.grant(now) {
                Grant::Rows(rows) => return self.take(input, total, rows.min(CHUNK_ROWS).min(tuning.step_rows)).await,
                Grant::At(then) => Some(marker_at.map_or(then, |at| at.min(then))),
                Grant::Paused => {
                    // A pause may last for days, and what is open holds files that compaction has replaced.
                    self.open = None;
                    None
                }
            };
            tokio::select! {
                biased;
                () = shared.committed.wait(|last| self.rate(last) != rate) => {}
                () = sleep_until(wake_at.unwrap_or(now)), if wake_at.is_some() => {}
            }
        }
        Ok(Scanned::Done)
    }

    async fn take(&mut self, input: usize, total: u64, max_rows: usize) -> Result<Scanned> {
        let Incarnation { shared, job, .. } = self.incarnation;
        if self.open.is_none() {
            let Some(history) =
                shared.committed.with(|last| last.pin(job, input).and(last.history(job.inputs[input].id).cloned()))
            else {
                // The job has been dropped or has lost its pins, and is about to be stopped.
                return std::future::pending().await;
            };
            let rows =
                history.scan(&self.incarnation.store(), self.epoch, self.scans[input].cursor, &self.projections[input]);
            self.open = Some((rows, None));
        }
        let (stream, read) = self.open.as_mut().expect("it has just been opened");
        if read.as_ref().is_none_or(Marked::is_empty) {
            *read = stream.try_next().await?;
        }
        let scan = &mut self.scans[input];
        let rows = scan.cursor.take(read.as_mut().expect("a scan gives as many rows as were counted"), max_rows);
        let count = rows.net_rows().unsigned_abs();
        scan.rows_done += count;
        if scan.rows_done >= total {
            self.waiting.pop_front();
            self.open = None;
        }
        self.bucket.spend(count);
        self.unsaved_since.get_or_insert_with(Instant::now);
        Ok(Scanned::Rows(input, rows))
    }

    fn rate(&self, committed: &Committed) -> Option<u64> {
        committed.catalog.jobs.get(&self.incarnation.job.id).map_or(Some(0), |job| job.backfill_rate())
    }
}
