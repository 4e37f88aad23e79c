//! From rows to the bytes of a run.

use arrow::array::Array;
use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use crate::block::Block;
use crate::index::Index;
use crate::run::Summary;
use crate::{CHUNK_BYTES, CHUNK_ROWS, Key, Marked, Sizes};

/// How a run's rows are laid out.
#[derive(Clone)]
pub(crate) enum Layout {
    /// As they came, marked by their epochs. They can be looked up by the key, if there is one.
    Log(Option<Key>),
    /// Consolidated and marked by their keys' hashes, in blocks that are small enough to read for one row.
    Sorted,
}

impl Layout {
    fn block_bytes(&self, sizes: &Sizes) -> usize {
        if matches!(self, Self::Sorted) { sizes.block_bytes } else { CHUNK_BYTES }
    }
}

/// A run that is not in a file yet.
pub(crate) struct Encoded {
    pub bytes: Bytes,
    pub summary: Summary,
}

impl Encoded {
    /// A run of `parts`, which have a row at least.
    pub fn new(parts: Vec<Marked>, layout: &Layout, sizes: &Sizes) -> Self {
        Encoder::default().with(parts, layout, sizes).finish()
    }

    /// A run with one block for each of `blocks`, whatever its size.
    pub fn of_blocks(blocks: Vec<Marked>, layout: &Layout) -> Self {
        let mut run = Encoder::default();
        run.reserve(&blocks);
        blocks.iter().for_each(|rows| run.add(rows, rows.chunk.len(), layout));
        run.finish()
    }
}

/// The blocks of a run so far.
#[derive(Default)]
pub(crate) struct Encoder {
    bytes: Vec<u8>,
    index: Index,
    is_sorted: bool,
}

impl Encoder {
    /// Adds `parts` as blocks of about the layout's size: large ones are cut, and small neighbours are joined.
    pub fn with(mut self, parts: Vec<Marked>, layout: &Layout, sizes: &Sizes) -> Self {
        let most = layout.block_bytes(sizes);
        self.reserve(&parts);
        for part in joined(parts, most) {
            let blocks = part.chunk.len().div_ceil(CHUNK_ROWS).max(part.chunk.bytes().div_ceil(most));
            self.add(&part, part.chunk.len().div_ceil(blocks), layout);
        }
        self
    }

    /// The size of its blocks.
    pub fn bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.index.blocks.is_empty()
    }

    fn reserve(&mut self, parts: &[Marked]) {
        self.bytes.reserve(parts.iter().map(|rows| rows.chunk.bytes() / 16 * 17 + rows.chunk.len() * 16 + 512).sum());
    }

    /// Adds `part`, in blocks of `step` rows.
    fn add(&mut self, part: &Marked, step: usize, layout: &Layout) {
        let columns: Vec<_> = part.chunk.columns().iter().map(Array::to_data).collect();
        let added = columns.iter().skip(self.index.types.len()).map(|column| column.data_type().clone());
        self.index.types.extend(added);
        debug_assert!(columns.iter().zip(&self.index.types).all(|(column, stored)| column.data_type() == stored));
        let hashes = match layout {
            Layout::Log(key) => key.as_ref().map(|key| key.hashes(&part.chunk).into()),
            Layout::Sorted => Some(part.marks.clone()),
        };
        for start in (0..part.chunk.len()).step_by(step) {
            let rows = start..part.chunk.len().min(start + step);
            let block = Block::encode(part, &columns, rows.clone(), &mut self.bytes);
            self.index.push(block, hashes.as_ref().map_or(&[], |hashes| &hashes[rows]));
        }
        self.is_sorted = matches!(layout, Layout::Sorted);
    }

    /// Ends a run that has a block at least.
    pub fn finish(self) -> Encoded {
        let Self { bytes, index, is_sorted } = self;
        let (start, bytes, blocks) = (bytes.len(), index.encode(bytes), &index.blocks);
        let summary = Summary {
            index: start as u64..bytes.len() as u64,
            index_checksum: xxh3_64(&bytes[start..]),
            net_rows: blocks.iter().fold(0, |sum, block| block.net_rows.wrapping_add(sum)),
            marks: *blocks[0].marks.start()..=*blocks[blocks.len() - 1].marks.end(),
            is_sorted,
        };
        Encoded { bytes: bytes.into(), summary }
    }
}

/// The same rows, with neighbours joined while they come to no more than `most` bytes or a chunk.
fn joined(parts: Vec<Marked>, most: usize) -> impl Iterator<Item = Marked> {
    let mut parts = parts.into_iter().filter(|part| !part.is_empty()).peekable();
    std::iter::from_fn(move || {
        let first = parts.next()?;
        let (mut rows, mut bytes, mut neighbours) = (first.chunk.len(), first.chunk.bytes(), vec![first]);
        let mut fits = |part: &Marked| {
            (rows, bytes) = (rows + part.chunk.len(), bytes + part.chunk.bytes());
            rows <= CHUNK_ROWS && bytes <= most
        };
        neighbours.extend(std::iter::from_fn(|| parts.next_if(&mut fits)));
        Some(Marked::concat(&neighbours))
    })
}
