//! What an actor holds for the next commit: its job's rows, and changes to its state.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_snapshot::{CHUNK_BYTES, CHUNK_ROWS, Chunk, Epoch, Key, Result, Store};

use crate::tail::{Place, Slot, Tail};
use crate::{Harvest, backoff};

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
    max_bytes: usize,
    gathered: Gathered,
    rows: Vec<(Chunk, Slot)>,
    piles: BTreeMap<u32, (Key, Vec<Chunk>)>,
    bytes: usize,
    /// What has left memory already.
    written: Harvest,
}

impl Outbox {
    pub fn new(tail: Arc<Tail>, snapshot_epoch: Option<Epoch>, lookup_key: Option<Key>, max_bytes: usize) -> Self {
        let (gathered, rows, piles, bytes, written) = Default::default();
        Self { tail, snapshot_epoch, lookup_key, max_bytes, gathered, rows, piles, bytes, written }
    }

    /// The size of what it holds in memory.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether it is time to write early.
    pub fn is_full(&self) -> bool {
        self.bytes >= self.max_bytes
    }

    pub fn add_rows(&mut self, epoch: Epoch, rows: Chunk) {
        let bytes = rows.bytes();
        self.bytes += bytes;
        let ready = self.gathered.add(rows, bytes);
        self.publish(epoch, ready);
    }

    pub fn add_state(&mut self, pile: u32, key: &Key, rows: Chunk) {
        self.bytes += rows.bytes();
        self.piles.entry(pile).or_insert_with(|| (key.clone(), Vec::new())).1.push(rows);
    }

    pub fn count_errors(&mut self, errors: i64) {
        self.written.errors = self.written.errors.wrapping_add(errors);
    }

    /// Moves all that it holds to storage. A full disk is waited out.
    pub async fn write_early(&mut self, store: &Store, epoch: Epoch) -> Result<()> {
        self.publish_rest(epoch);
        let (chunks, slots): (Vec<_>, Vec<_>) = take(&mut self.rows).into_iter().unzip();
        let piles = take(&mut self.piles);
        let mut lists: Vec<_> = piles.values().map(|(_, chunks)| (chunks.clone(), None)).collect();
        lists.extend((!chunks.is_empty()).then(|| (chunks, self.lookup_key.clone())));
        let mut failures = 0;
        let runs = loop {
            match store.write_early(epoch, lists.clone()).await {
                Err(error) if error.is_passing() => failures += 1,
                written => break written?,
            }
            tokio::time::sleep(backoff(failures)).await;
        };
        let mut runs = runs.into_iter();
        for ((pile, (key, _)), run) in piles.iter().zip(&mut runs) {
            self.written.pile(*pile, key).push_run(run);
        }
        if let Some(run) = runs.next() {
            slots.iter().enumerate().for_each(|(block, slot)| *slot.lock() = Place::Block(run.clone(), block));
            self.written.rows.push_run(run);
        }
        self.bytes = 0;
        Ok(())
    }

    /// Empties it, at a barrier.
    pub fn harvest(&mut self, epoch: Epoch) -> Harvest {
        self.publish_rest(epoch);
        let mut harvest = take(&mut self.written);
        self.rows.drain(..).for_each(|(rows, _)| harvest.rows.push(epoch, rows));
        for (pile, (key, chunks)) in take(&mut self.piles) {
            // State has no past, so all of it goes under one epoch, which costs nothing to store.
            chunks.into_iter().for_each(|rows| harvest.pile(pile, &key).push(Epoch(0), rows));
        }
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
