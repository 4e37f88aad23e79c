//! Writing runs. Many share one file, so that a commit creates one however many relations it changes.

use std::ops::Range;

use futures::TryStreamExt;
use xxhash_rust::xxh64::Xxh64;

use crate::encoder::{Encoded, Encoder, Layout};
use crate::{Chunk, Epoch, Key, Marked, Result, Rows, Run, Store};

impl Store {
    /// Writes rows of `epoch` ahead of their commit, in one file: a run for each list, and a block for each chunk.
    /// No list and no chunk may be empty.
    pub async fn write_early(&self, epoch: Epoch, lists: Vec<(Vec<Chunk>, Option<Key>)>) -> Result<Vec<Run>> {
        let encode = move |(chunks, key): (Vec<Chunk>, Option<Key>)| {
            Encoded::of_blocks(
                chunks.into_iter().map(|rows| Marked::uniform(rows, epoch.0)).collect(),
                &Layout::Log(key),
            )
        };
        self.pack(move || lists.into_iter().map(encode).collect()).await
    }

    /// Writes changes to piles ahead of their commit, in one file: a sorted run for each list, none of them empty.
    pub async fn write_sorted(&self, lists: Vec<Marked>) -> Result<Vec<Run>> {
        let sizes = self.sizes();
        let encode = move |rows| Encoded::new(vec![rows], &Layout::Sorted, &sizes);
        self.pack(move || lists.into_iter().map(encode).collect()).await
    }

    /// Puts the runs that `encode` gives in one new file, if there are any.
    pub(crate) async fn pack(&self, encode: impl FnOnce() -> Vec<Encoded> + Send + 'static) -> Result<Vec<Run>> {
        let (runs, checksum) = self
            .pool()
            .run(|| {
                let (runs, mut checksum) = (encode(), Xxh64::new(0));
                runs.iter().for_each(|run| checksum.update(&run.bytes));
                (runs, checksum.digest())
            })
            .await;
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        let is_log = runs.iter().all(|run| !run.summary.is_sorted);
        let lease = self.create_runs(runs.iter().map(|run| run.bytes.clone()).collect(), checksum, is_log).await?;
        let placed = runs.into_iter().scan(0, |end, run| {
            let offset = std::mem::replace(end, *end + run.bytes.len() as u64);
            Some(Run::new(lease.clone(), offset, run.summary))
        });
        Ok(placed.collect())
    }
}

/// Writes any amount of rows in bounded memory, starting a new file when one is full.
pub(crate) struct Packer {
    store: Store,
    file_bytes: usize,
    pending: Vec<Encoded>,
    written: Vec<Run>,
}

impl Packer {
    pub fn new(store: Store, file_bytes: usize) -> Self {
        Self { store, file_bytes, pending: Vec::new(), written: Vec::new() }
    }

    /// Writes all of `rows`, and says which of the runs that [`Packer::finish`] returns hold them.
    pub async fn add_rows(&mut self, mut rows: Rows, layout: Layout) -> Result<Range<usize>> {
        let (first, mut run) = (self.count(), Encoder::default());
        loop {
            let (mut parts, mut bytes) = (Vec::new(), 0);
            while bytes < self.file_bytes
                && let Some(part) = rows.try_next().await?
            {
                bytes += part.chunk.bytes();
                parts.push(part);
            }
            let (layout, sizes, is_last) = (layout.clone(), self.store.sizes(), bytes < self.file_bytes);
            run = self.store.pool().run(move || run.with(parts, &layout, &sizes)).await;
            // Rows can take far less room stored than in memory. Only the last run may come out small, or joining
            // small runs would make small runs for ever.
            if run.bytes() >= sizes.run_bytes || (is_last && !run.is_empty()) {
                self.add(std::mem::take(&mut run).finish()).await?;
            }
            if is_last {
                return Ok(first..self.count());
            }
        }
    }

    /// Writes one run, and says which of those that [`Packer::finish`] returns it is.
    pub async fn add(&mut self, run: Encoded) -> Result<Range<usize>> {
        self.pending.push(run);
        if self.pending.iter().map(|run| run.bytes.len()).sum::<usize>() >= self.file_bytes {
            self.flush().await?;
        }
        Ok(self.count() - 1..self.count())
    }

    pub async fn finish(mut self) -> Result<Vec<Run>> {
        self.flush().await?;
        Ok(self.written)
    }

    fn count(&self) -> usize {
        self.written.len() + self.pending.len()
    }

    async fn flush(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.written.extend(self.store.pack(|| pending).await?);
        Ok(())
    }
}
