//! The index that ends a run: its columns' types, an entry for each block, and the blocks' filters.

use std::ops::RangeInclusive;

use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::convert::{IpcSchemaEncoder, try_fb_to_schema};

use crate::block::Block;
use crate::{Damage, Marks, filter};

#[derive(Default)]
pub(crate) struct Index {
    /// Those of its widest block.
    pub types: Vec<DataType>,
    pub blocks: Vec<Block>,
    words: Vec<filter::Word>,
}

impl Index {
    /// Adds a block, with the hashes of its keys if rows are looked up in it.
    pub fn push(&mut self, mut block: Block, hashes: &[u64]) {
        let start = self.words.len() as u32;
        filter::append(hashes, &mut self.words);
        block.filter = start..self.words.len() as u32;
        self.blocks.push(block);
    }

    /// Whether a block's filter lets any of `marks` through.
    pub fn may_hold(&self, block: &Block, marks: &[RangeInclusive<u64>]) -> bool {
        let words = &self.words[block.filter.start as usize..block.filter.end as usize];
        marks.iter().any(|range| words.is_empty() || filter::may_hold(words, range))
    }

    /// The blocks of a sorted run that may have rows with `marks`, each with about the bytes of those rows.
    pub fn find<'a>(&'a self, marks: &'a Marks) -> impl Iterator<Item = (usize, u64)> {
        let span = self.blocks.first().zip(self.blocks.last());
        let mut ranges =
            span.map_or(&[][..], |(first, last)| marks.overlapping(&(*first.marks.start()..=*last.marks.end())));
        let first =
            ranges.first().map_or(0, |range| self.blocks.partition_point(|block| block.marks.end() < range.start()));
        let met = self.blocks.iter().enumerate().skip(first).map_while(move |(number, block)| {
            ranges = &ranges[ranges.iter().position(|range| range.end() >= block.marks.start())?..];
            Some((
                number,
                block,
                &ranges[..ranges.iter().take_while(|range| range.start() <= block.marks.end()).count()],
            ))
        });
        met.filter(|(_, block, ranges)| self.may_hold(block, ranges)).map(|(number, block, ranges)| {
            let keys = (block.filter.len() * filter::KEYS_PER_WORD).max(1);
            let is_lookup = keys > filter::KEYS_PER_WORD && ranges.iter().all(filter::is_one_bucket);
            let found = || ranges.chunks(1).filter(|range| self.may_hold(block, range)).take(keys).count();
            (number, if is_lookup { block.bytes() * found() as u64 / keys as u64 } else { block.bytes() })
        })
    }

    /// All that it takes to read blocks that have been found. The filters are most of an index.
    pub fn without_filters(&self) -> Self {
        let blocks = self.blocks.iter().cloned().map(|mut block| {
            block.filter = 0..0;
            block
        });
        Self { types: self.types.clone(), blocks: blocks.collect(), words: Vec::new() }
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&self.types[..]) + size_of_val(&self.blocks[..]) + size_of_val(&self.words[..])
    }

    /// Appends it to the blocks of its run.
    pub fn encode(&self, run: Vec<u8>) -> Vec<u8> {
        let fields: Vec<_> = self.types.iter().map(|data_type| Field::new("", data_type.clone(), true)).collect();
        let schema = IpcSchemaEncoder::new().schema_to_fb(&Schema::new(fields));
        let mut run = postcard::to_extend(&(schema.finished_data(), &self.blocks), run).expect("memory can be written");
        run.extend_from_slice(self.words.as_flattened());
        run
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Damage> {
        let ((schema, mut blocks), words): ((&[u8], Vec<Block>), _) =
            postcard::take_from_bytes(bytes).map_err(Damage::malformed)?;
        let schema = arrow::ipc::root_as_schema(schema).map_err(Damage::malformed)?;
        let schema = try_fb_to_schema(schema).map_err(Damage::malformed)?;
        let words = words.as_chunks().0.to_vec();
        let has_filter = |block: &Block| words.get(block.filter.start as usize..block.filter.end as usize).is_some();
        if !blocks.iter().all(|block| block.is_sound() && has_filter(block)) {
            return Err(Damage::malformed("an index makes no sense"));
        }
        blocks.shrink_to_fit();
        Ok(Self { types: schema.fields().iter().map(|field| field.data_type().clone()).collect(), blocks, words })
    }
}
