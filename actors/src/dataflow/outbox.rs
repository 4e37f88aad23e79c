//! What an actor holds for the next commit: its job's rows, and errors.

use std::mem::take;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_snapshot::{CHUNK_BYTES, CHUNK_ROWS, Chunk, Epoch, Key, Result, Run, Store};

use crate::tail::{Place, Slot, Tail};
use crate::{ERRORS, Harvest, backoff, errors};

/// Chunks, with small neighbours joined so that a selective filter does not fill the log with crumbs.
#[derive(Default)]
struct Gathered {
    crumbs: Vec<Chunk>,
    rows: usize,
    bytes: usize,
}

impl Gathered {
    /// Adds a chunk, and returns all so far once that is a fair size.
    fn add(&mut self, rows: Chunk, bytes: usize) -> Option<Chunk> {
        (self.rows, self.bytes) = (self.rows + rows.len(), self.bytes + bytes);
        self.crumbs.push(rows);
        if self.rows >= CHUNK_ROWS / 4 || self.bytes >= CHUNK_BYTES / 4 { self.finish() } else { None }
    }

    fn finish(&mut self) -> Option<Chunk> {
        Some(Chunk::concat(&take(self).crumbs)).filter(|rows| !rows.is_empty())
    }
}

/// Everything in it is of one epoch.
pub(crate) struct Outbox {
    /// Where live readers find the rows.
    tail: Arc<Tail>,
    /// The epoch of the scan. Nobody reads that from the tail.
    snapshot_epoch: Option<Epoch>,
    lookup_key: Option<Key>,
    gathered: Gathered,
    rows: Vec<(Chunk, Slot)>,
    errors: Vec<Chunk>,
    bytes: usize,
    /// What has left memory already.
    written: Harvest,
}

impl Outbox {
    pub fn new(tail: Arc<Tail>, snapshot_epoch: Option<Epoch>, lookup_key: Option<Key>) -> Self {
        let (gathered, rows, errors, bytes, written) = Default::default();
        Self { tail, snapshot_epoch, lookup_key, gathered, rows, errors, bytes, written }
    }

    /// The size of what it holds in memory.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add_rows(&mut self, epoch: Epoch, rows: Chunk) {
        let bytes = rows.bytes();
        self.bytes += bytes;
        let ready = self.gathered.add(rows, bytes);
        self.publish(epoch, ready);
    }

    pub fn add_errors(&mut self, rows: &Chunk) {
        self.written.errors = self.written.errors.wrapping_add(rows.net_rows());
        self.errors.push(errors::of_view(rows));
        self.bytes += rows.bytes();
    }

    pub fn wake_at(&mut self, time: i64) {
        self.written.wake_at = self.written.wake_at.into_iter().chain([time]).min();
    }

    /// Moves all that it holds to storage.
    pub async fn write_early(&mut self, store: &Store, epoch: Epoch) -> Result<()> {
        self.publish_rest(epoch);
        let ((chunks, slots), errors): ((Vec<_>, Vec<_>), _) =
            (take(&mut self.rows).into_iter().unzip(), take(&mut self.errors));
        let mut lists = vec![(chunks, self.lookup_key.clone()), (errors, None)];
        lists.retain(|(chunks, _)| !chunks.is_empty());
        let mut runs = persist(|| store.write_early(epoch, lists.clone())).await?.into_iter();
        if !slots.is_empty()
            && let Some(run) = runs.next()
        {
            slots.iter().enumerate().for_each(|(block, slot)| *slot.lock() = Place::Block(run.clone(), block));
            self.written.rows.push_run(run);
        }
        runs.for_each(|run| self.written.pile(ERRORS, &Key::Row).push_run(run));
        self.bytes = 0;
        Ok(())
    }

    /// Empties it, at a barrier.
    pub fn harvest(&mut self, epoch: Epoch) -> Harvest {
        self.publish_rest(epoch);
        let mut harvest = take(&mut self.written);
        self.rows.drain(..).for_each(|(rows, _)| harvest.rows.push(epoch, rows));
        self.errors.drain(..).for_each(|rows| harvest.pile(ERRORS, &Key::Row).push(Epoch(0), rows));
        self.bytes = 0;
        harvest
    }

    fn publish_rest(&mut self, epoch: Epoch) {
        let rest = self.gathered.finish();
        self.publish(epoch, rest);
    }

    fn publish(&mut self, epoch: Epoch, rows: Option<Chunk>) {
        let Some(rows) = rows else { return };
        let slot = Arc::new(Mutex::new(Place::Memory(rows.clone())));
        if self.snapshot_epoch != Some(epoch) {
            self.tail.append(epoch, slot.clone());
        }
        self.rows.push((rows, slot));
    }
}

/// Writes, and waits out an error that may pass, such as a full disk.
pub(super) async fn persist<F: Future<Output = Result<Vec<Run>>>>(write: impl Fn() -> F) -> Result<Vec<Run>> {
    let mut failures = 0;
    loop {
        match write().await {
            Err(error) if error.is_passing() => failures += 1,
            written => return written,
        }
        tokio::time::sleep(backoff(failures)).await;
    }
}
