//! A run: an immutable batch of weighted rows, stored as its blocks and then their index.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::block::{Block, Decoder};
use crate::cache::{Item, Place};
use crate::file::Lease;
use crate::index::Index;
use crate::marks::overlap;
use crate::{ALL, Chunk, Damage, Marked, Marks, Projection, Result, Store, local};

/// A stream of rows in the order of their marks.
pub type Rows = BoxStream<'static, Result<Marked>>;

/// Where a run is, and a hold on its file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub(crate) lease: Arc<Lease>,
    pub(crate) offset: u64,
    pub(crate) summary: Summary,
}

/// What is true of a run wherever it lies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// Where its index lies, from its start. The run ends there.
    pub index: Range<u64>,
    pub index_checksum: u64,
    pub net_rows: i64,
    pub marks: RangeInclusive<u64>,
    /// Whether its rows are consolidated, and marked by the hash of their key rather than by their epoch.
    pub is_sorted: bool,
}

impl Summary {
    fn decode_index(&self, bytes: &[u8]) -> Result<Index, Damage> {
        if xxh3_64(bytes) == self.index_checksum { Index::decode(bytes) } else { Err(Damage::Checksum) }
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl Run {
    pub(crate) fn new(lease: Arc<Lease>, offset: u64, summary: Summary) -> Self {
        Self { lease, offset, summary }
    }

    /// Its size in storage.
    pub fn bytes(&self) -> u64 {
        self.summary.index.end
    }

    /// The number of its file, and its offset there.
    pub(crate) fn address(&self) -> (u64, u64) {
        (self.lease.file.number, self.offset)
    }

    pub(crate) fn first_mark(&self) -> u64 {
        *self.summary.marks.start()
    }

    pub(crate) fn last_mark(&self) -> u64 {
        *self.summary.marks.end()
    }

    /// How the cache knows one of its blocks, or its index.
    pub(crate) fn place(&self, block: Option<usize>) -> Place {
        (self.lease.file.number, self.offset, block)
    }

    /// All of its bytes. They are checked, since a file that they are copied to will vouch for them with its checksum.
    pub(crate) async fn read_whole(&self, store: &Store) -> Result<Bytes> {
        let (bytes, summary) = (self.read_bytes(store, &(0..self.bytes())).await?, self.summary.clone());
        let check = move || {
            let part = |extent: &Range<u64>| {
                let part = bytes.get(extent.start as usize..extent.end as usize);
                part.ok_or_else(|| Damage::malformed("a part of a run lies outside it"))
            };
            let index = summary.decode_index(part(&summary.index)?)?;
            index.blocks.iter().try_for_each(|block| block.check(part(&block.extent)?))?;
            Ok(bytes)
        };
        store.pool().run(check).await.map_err(|damage| self.damaged(store, damage))
    }

    async fn read_bytes(&self, store: &Store, extent: &Range<u64>) -> Result<Bytes> {
        store.read(self.lease.file.name(), self.in_file(store, extent)?).await
    }

    fn in_file(&self, store: &Store, extent: &Range<u64>) -> Result<Range<u64>> {
        let range = self.offset.saturating_add(extent.start)..self.offset.saturating_add(extent.end);
        if range.start > range.end || range.end > self.lease.file.bytes {
            return Err(self.damaged(store, Damage::malformed("a run lies outside it")));
        }
        Ok(range)
    }

    pub(crate) async fn index(&self, store: &Store) -> Result<Arc<Index>> {
        if let Some(Item::Index(index)) = store.cache().get(self.place(None)) {
            return Ok(index);
        }
        let bytes = self.read_bytes(store, &self.summary.index).await?;
        let index = Arc::new(self.summary.decode_index(&bytes).map_err(|damage| self.damaged(store, damage))?);
        store.cache().insert(self.place(None), Item::Index(index.clone()));
        Ok(index)
    }

    /// The rows of the block of that number.
    pub async fn block(&self, store: &Store, number: usize, projection: &Projection) -> Result<Chunk> {
        Ok(self.decode(store, number, projection.clone(), |rows| rows).await?.chunk)
    }

    /// Reads a block, and does `then` to it on the thread that decoded it.
    pub(crate) async fn decode(
        &self,
        store: &Store,
        number: usize,
        projection: Projection,
        then: impl FnOnce(Marked) -> Marked + Send + 'static,
    ) -> Result<Marked> {
        let index = self.index(store).await?;
        match index.blocks[number].without_reading(&projection) {
            Some(rows) => Ok(then(rows)),
            None => self.pick(store, index, vec![number], ALL.into(), projection, then).await,
        }
    }

    /// The rows with `marks` in some of its blocks, after `then`, which is done on the thread that decoded them.
    pub(crate) async fn pick(
        &self,
        store: &Store,
        index: Arc<Index>,
        numbers: Vec<usize>,
        marks: Marks,
        projection: Projection,
        then: impl FnOnce(Marked) -> Marked + Send + 'static,
    ) -> Result<Marked> {
        let ranges: Vec<_> =
            numbers.iter().map(|at| self.in_file(store, &index.blocks[*at].extent)).collect::<Result<_>>()?;
        let bytes: usize = ranges.iter().map(|range| (range.end - range.start) as usize).sum();
        let is_small = bytes as u64 <= local::QUICK_BYTES;
        let decoder = Decoder::new(&index, bytes, marks, projection);
        let mut decoder = decoder.map_err(|damage| self.damaged(store, damage))?;
        let (name, reader) = (self.lease.file.name(), store.clone());
        let damaged = move |damage| reader.damaged(name, damage);
        // On a local disk one thread reads and decodes, through a buffer that stays in the processor's cache.
        if let Some(path) = store.storage().path(&name.to_string()).filter(|_| !is_small) {
            let is_uncached = store.reads_once() && !self.summary.is_sorted;
            let read = move || {
                let decode = |at: usize, bytes: &[u8]| decoder.add(&index.blocks[numbers[at]], bytes).map_err(&damaged);
                local::visit(&path, &ranges, is_uncached, decode)?;
                decoder.finish().map(then).map_err(damaged)
            };
            return store.pool().run(read).await.map_err(|error| store.noting(name, error));
        }
        let read = store.read_many(name, &ranges).await?;
        let decode = move || {
            numbers.into_iter().zip(read).try_for_each(|(number, bytes)| decoder.add(&index.blocks[number], &bytes))?;
            decoder.finish().map(then)
        };
        if is_small { decode() } else { store.pool().run(decode).await }.map_err(damaged)
    }

    fn damaged(&self, store: &Store, damage: Damage) -> crate::Error {
        store.damaged(self.lease.file.name(), damage)
    }
}

/// The size of `runs` in storage.
pub(crate) fn total_bytes<'a>(runs: impl IntoIterator<Item = &'a Run>) -> u64 {
    runs.into_iter().map(Run::bytes).sum()
}

/// The parts of `rows` that are not empty.
pub(crate) fn non_empty(rows: impl Stream<Item = Result<Marked>> + Send + 'static) -> Rows {
    rows.try_filter(|rows| std::future::ready(!rows.is_empty())).boxed()
}

/// The blocks of `runs` that reach into `marks` and that `wanted` picks, in order.
pub(crate) fn select_blocks(
    store: &Store,
    mut runs: Vec<Run>,
    marks: RangeInclusive<u64>,
    mut wanted: impl FnMut(&Index, &Block) -> bool + Send + 'static,
) -> BoxStream<'static, Result<(Run, usize)>> {
    runs.retain(|run| overlap(&run.summary.marks, &marks));
    let store = store.clone();
    let indexed = stream::iter(runs).then(move |run| {
        let store = store.clone();
        async move { run.index(&store).await.map(|index| (run, index)) }
    });
    let selected = indexed.map_ok(move |(run, index)| {
        let blocks = index.blocks.iter().enumerate();
        let blocks = blocks.filter(|(_, block)| overlap(&block.marks, &marks) && wanted(&index, block));
        stream::iter(blocks.map(|(number, _)| Ok((run.clone(), number))).collect::<Vec<_>>())
    });
    selected.try_flatten().boxed()
}

/// The rows of `blocks` after `then`, in order, with several being decoded at once.
pub(crate) fn read_blocks(
    store: &Store,
    blocks: BoxStream<'static, Result<(Run, usize)>>,
    projection: Projection,
    then: impl Fn(Marked) -> Marked + Clone + Send + 'static,
) -> Rows {
    let (store, depth) = (store.clone(), store.depth());
    let reads = blocks.map_ok(move |(run, number)| {
        let (store, projection, then) = (store.clone(), projection.clone(), then.clone());
        async move { run.decode(&store, number, projection, then).await }
    });
    non_empty(reads.try_buffered(depth))
}

/// The rows of `runs` whose marks are in `marks`.
pub(crate) fn read_runs(store: &Store, runs: Vec<Run>, marks: RangeInclusive<u64>, projection: Projection) -> Rows {
    let blocks = select_blocks(store, runs, marks.clone(), |_, _| true);
    read_blocks(store, blocks, projection, move |rows| rows.within(&marks))
}
