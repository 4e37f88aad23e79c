//! A block: the unit in which a run is checksummed and read.
//!
//! It holds its rows' marks unless all are equal, their weights unless all are 1, and then each [`column`].
//! What is left out is in its run's [`Index`].

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, new_null_array};
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::column::{self, Builder};
use crate::index::Index;
use crate::{Chunk, Damage, Marked, Marks};

/// Far more rows than a block is ever given.
const MAX_ROWS: u32 = 1 << 20;

/// Which columns to read.
#[derive(Clone, Debug)]
pub enum Projection {
    /// All that were written.
    All,
    /// These, in this order. One that was added after a row was written is NULL in that row.
    Columns(Arc<[(usize, DataType)]>),
}

impl Projection {
    /// These columns of `chunk`.
    pub fn apply(&self, chunk: &Chunk) -> Chunk {
        let Self::Columns(wanted) = self else { return chunk.clone() };
        let column = |(index, data_type): &(usize, DataType)| {
            chunk.columns().get(*index).cloned().unwrap_or_else(|| new_null_array(data_type, chunk.len()))
        };
        Chunk::from_columns(wanted.iter().map(column).collect(), chunk.weights().clone())
    }

    fn takes(&self, column: usize) -> bool {
        let Self::Columns(wanted) = self else { return true };
        wanted.iter().any(|(index, _)| *index == column)
    }
}

/// How a block's weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Weights {
    Ones,
    Bytes,
    Words,
}

/// A block's entry in its run's index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Block {
    /// Where it lies, from the start of its run.
    pub extent: Range<u64>,
    checksum: [u8; 8],
    pub rows: u32,
    pub net_rows: i64,
    weights: Weights,
    pub marks: RangeInclusive<u64>,
    /// Which words of the index are the filter of its keys. There are none unless rows are looked up in its run.
    pub filter: Range<u32>,
}

impl Block {
    /// Appends the `rows` of `part`, which are not none, to the bytes of a run. `columns` are those of `part`.
    pub fn encode(part: &Marked, columns: &[ArrayData], rows: Range<usize>, run: &mut Vec<u8>) -> Self {
        let (start, marks, weights) = (run.len(), &part.marks[rows.clone()], &part.chunk.weights()[rows.clone()]);
        let (first, last) = (marks[0], marks[marks.len() - 1]);
        if first != last {
            run.extend(marks.iter().flat_map(|mark| mark.to_le_bytes()));
        }
        let stored = if weights.iter().all(|weight| *weight == 1) {
            Weights::Ones
        } else if weights.iter().all(|weight| i8::try_from(*weight).is_ok()) {
            run.extend(weights.iter().map(|weight| *weight as u8));
            Weights::Bytes
        } else {
            run.extend(weights.iter().flat_map(|weight| weight.to_le_bytes()));
            Weights::Words
        };
        columns.iter().for_each(|values| column::put(values, rows.clone(), run));
        assert!(rows.len() <= MAX_ROWS as usize, "a block is about the size of a chunk");
        Self {
            extent: start as u64..run.len() as u64,
            checksum: xxh3_64(&run[start..]).to_le_bytes(),
            rows: rows.len() as u32,
            net_rows: weights.iter().fold(0, |sum, weight| weight.wrapping_add(sum)),
            weights: stored,
            marks: first..=last,
            filter: 0..0,
        }
    }

    /// Whether an entry that was read makes sense.
    pub fn is_sound(&self) -> bool {
        (1..=MAX_ROWS).contains(&self.rows) && !self.marks.is_empty()
    }

    /// Refuses bytes that are not the block's.
    pub fn check(&self, bytes: &[u8]) -> Result<(), Damage> {
        if xxh3_64(bytes).to_le_bytes() == self.checksum { Ok(()) } else { Err(Damage::Checksum) }
    }

    /// This entry, with the checksum of other bytes.
    #[cfg(any(fuzzing, test))]
    pub fn vouching_for(&self, bytes: &[u8]) -> Self {
        Self { checksum: xxh3_64(bytes).to_le_bytes(), ..self.clone() }
    }

    pub fn bytes(&self) -> u64 {
        self.extent.end.saturating_sub(self.extent.start)
    }

    fn has_one_mark(&self) -> bool {
        self.marks.start() == self.marks.end()
    }

    /// The rows, if the index alone says all that `projection` asks.
    pub fn without_reading(&self, projection: &Projection) -> Option<Marked> {
        let no_columns = matches!(projection, Projection::Columns(wanted) if wanted.is_empty());
        (no_columns && self.weights == Weights::Ones && self.has_one_mark())
            .then(|| Marked::uniform(Chunk::from_columns(Vec::new(), vec![1; self.rows as usize]), *self.marks.start()))
    }
}

/// Gathers the rows that have some marks from the blocks of one run.
pub(crate) struct Decoder {
    sought: Marks,
    projection: Projection,
    /// One for each column of the run up to the last that is read, and whether it is read.
    columns: Vec<(Builder, bool)>,
    weights: Vec<i64>,
    marks: Vec<u64>,
    /// The rows to take of the block at hand.
    wanted: Vec<Range<usize>>,
    /// The size of all the blocks that it is given.
    bytes: usize,
}

impl Decoder {
    /// For that many `bytes` of blocks, from the run that has `index`.
    pub fn new(index: &Index, bytes: usize, sought: Marks, projection: Projection) -> Result<Self, Damage> {
        let width = (0..index.types.len()).rfind(|column| projection.takes(*column)).map_or(0, |last| last + 1);
        let column = |(column, data_type)| Ok((Builder::new(data_type)?, projection.takes(column)));
        let columns = index.types[..width].iter().enumerate().map(column).collect::<Result<_, _>>()?;
        Ok(Self { sought, projection, columns, weights: Vec::new(), marks: Vec::new(), wanted: Vec::new(), bytes })
    }

    pub fn add(&mut self, block: &Block, mut bytes: &[u8]) -> Result<(), Damage> {
        block.check(bytes)?;
        let (count, size, before, input) = (block.rows as usize, bytes.len(), self.marks.len(), &mut bytes);
        self.choose(block, input)?;
        let rows = self.wanted.iter().cloned();
        match block.weights {
            Weights::Ones => self.weights.resize(self.marks.len(), 1),
            Weights::Bytes => {
                let stored = column::take(input, count, 1)?;
                rows.for_each(|rows| self.weights.extend(stored[rows].iter().map(|byte| i64::from(*byte as i8))));
            }
            Weights::Words => {
                let stored = column::take(input, count, size_of::<i64>())?.as_chunks().0;
                rows.for_each(|rows| self.weights.extend(stored[rows].iter().map(|word| i64::from_le_bytes(*word))));
            }
        }
        let added = self.marks.len() - before;
        // If all of the first block is wanted, so probably is all of the rest.
        let more = if before == 0 && added == count { (self.bytes / size.max(1)).saturating_sub(1) } else { 0 };
        for (builder, is_read) in self.columns.iter_mut().filter(|_| added > 0) {
            // A block that ends here was written before the column was added.
            match (input.is_empty(), *is_read) {
                (true, true) => builder.add_nulls(added),
                (true, false) => {}
                (false, true) => builder.add(input, count, &self.wanted)?,
                (false, false) => builder.add(input, count, &[])?,
            }
            builder.reserve(more + more.div_ceil(8));
        }
        Ok(())
    }

    /// Finds the rows of `block` that are sought, and takes their marks.
    fn choose(&mut self, block: &Block, input: &mut &[u8]) -> Result<(), Damage> {
        let (count, sought) = (block.rows as usize, self.sought.overlapping(&block.marks));
        self.wanted.clear();
        if block.has_one_mark() {
            self.wanted.extend(sought.first().map(|_| 0..count));
            self.marks.extend(std::iter::repeat_n(block.marks.start(), count * self.wanted.len()));
            return Ok(());
        }
        let stored = column::take(input, count, size_of::<u64>())?.as_chunks().0;
        let from = |row: usize| stored[row..].iter().map(|mark| u64::from_le_bytes(*mark));
        // A small run meets thousands of keys in each block, so after the first they are found in one walk.
        let first = sought.first().map_or(0, |range| *range.start());
        let mut end = stored.partition_point(|mark| u64::from_le_bytes(*mark) < first);
        for range in sought {
            let start = end + from(end).take_while(|mark| mark < range.start()).count();
            end = start + from(start).take_while(|mark| mark <= range.end()).count();
            if start < end {
                self.wanted.push(start..end);
                self.marks.extend(from(start).take(end - start));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Marked, Damage> {
        if !self.marks.is_sorted() {
            return Err(Damage::malformed("a run's rows are out of order"));
        }
        let finish = |(builder, is_read): (Builder, bool)| is_read.then(|| builder.finish()).transpose();
        let read: Vec<Option<ArrayRef>> = self.columns.into_iter().map(finish).collect::<Result<_, _>>()?;
        let or_null = |(index, data_type): &(usize, DataType)| {
            read.get(*index).cloned().flatten().unwrap_or_else(|| new_null_array(data_type, self.marks.len()))
        };
        let columns = match &self.projection {
            Projection::All => read.into_iter().flatten().collect(),
            Projection::Columns(wanted) => wanted.iter().map(or_null).collect(),
        };
        Ok(Marked::new(Chunk::from_columns(columns, self.weights), self.marks))
    }
}
