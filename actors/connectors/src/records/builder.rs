//! Gathers a block's records into columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::BinaryArray;
use weir_snapshot::Chunk;

use super::{BadRows, Rules};
use crate::value::{ColumnBuilder, Spelling};

/// A chunk in the making. A bad record takes a row too, until the end.
pub(crate) struct ChunkBuilder<'a> {
    pub(crate) rules: &'a Rules,
    builders: Vec<ColumnBuilder>,
    rows: usize,
    /// The length of the block, until room has been made for it.
    unreserved: Option<usize>,
    pub(crate) bad: BadRows,
    /// The rows that are deletes, in order. Each is named here before it is added.
    pub(crate) deletes: Vec<usize>,
    /// For some rows, the columns whose values stay as they are, two bytes each.
    kept: BTreeMap<usize, Vec<u8>>,
}

impl<'a> ChunkBuilder<'a> {
    pub(crate) fn new(rules: &'a Rules, spelling: &Spelling, bytes: usize) -> Self {
        let builders = rules.columns.iter().map(|column| rules.builder(column, spelling)).collect();
        let (bad, deletes, kept) = Default::default();
        Self { rules, builders, rows: 0, unreserved: Some(bytes), bad, deletes, kept }
    }

    /// Says that a row which is still to be added leaves a column's value as it is.
    pub(crate) fn keep(&mut self, row: usize, column: usize) {
        self.kept.entry(row).or_default().extend((column as u16).to_le_bytes());
    }

    /// Adds `rows` rows a column at a time. `column` is given a column's index, and returns its cell for each row.
    #[inline]
    pub(crate) fn extend<'text, F: Fn(usize) -> Option<&'text str>>(
        &mut self,
        rows: usize,
        column: impl Fn(usize) -> F,
    ) {
        for (index, builder) in self.builders.iter_mut().enumerate() {
            for (row, fault) in builder.extend((0..rows).map(column(index))) {
                let place = self.rows + row;
                let is_kept = self
                    .kept
                    .get(&place)
                    .is_some_and(|kept| kept.as_chunks().0.contains(&(index as u16).to_le_bytes()));
                // Of a delete by a key, only the key is read.
                let is_unread = !self.rules.key.is_empty()
                    && !self.rules.key.contains(&index)
                    && self.deletes.binary_search(&place).is_ok();
                if !is_kept && !is_unread {
                    self.bad.note_fault(
                        place,
                        fault,
                        &self.rules.columns[index],
                        column(index)(row).unwrap_or_default(),
                    );
                }
            }
        }
        self.rows += rows;
    }

    /// Makes room for the whole block, going by the rows so far, which came from its first `bytes`.
    pub(crate) fn expect(&mut self, bytes: usize) {
        if let Some(whole) = self.unreserved.take().filter(|whole| *whole > bytes) {
            // A little to spare, as running out would double a buffer that may then be held for long.
            let more = 1.06 * whole as f64 / bytes.max(1) as f64 - 1.0;
            self.builders.iter_mut().for_each(|builder| builder.reserve(more));
        }
    }

    /// A row for each that was added, and which of them are bad.
    pub(crate) fn finish(self) -> (Chunk, BadRows) {
        let mut columns: Vec<_> = self.builders.into_iter().map(ColumnBuilder::finish).collect();
        if self.rules.keeps_values {
            columns.push(Arc::new((0..self.rows).map(|row| self.kept.get(&row)).collect::<BinaryArray>()));
        }
        let mut weights = vec![1; self.rows];
        self.deletes.iter().for_each(|row| weights[*row] = -1);
        (Chunk::from_columns(columns, weights), self.bad)
    }
}
