//! Cells of text or bytes. A short value is kept in its cell, and a long one in a buffer that they all share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;

use super::column::Cells;
use super::{Sizes, Slot, allocated};

/// The most that leaves a cell at 16 bytes.
const SHORT_BYTES: usize = 14;

#[derive(Clone, Copy)]
enum Cell {
    Short { len: u8, bytes: [u8; SHORT_BYTES] },
    Long { len: u32, start: usize },
}

impl Cell {
    const EMPTY: Self = Self::Short { len: 0, bytes: [0; SHORT_BYTES] };
}

#[derive(Default)]
pub(super) struct Bytes {
    cells: Vec<Cell>,
    long: Vec<u8>,
    /// How much of `long` no cell points to.
    garbage: usize,
}

impl Bytes {
    fn get(&self, slot: Slot) -> &[u8] {
        match &self.cells[slot as usize] {
            Cell::Short { len, bytes } => &bytes[..usize::from(*len)],
            Cell::Long { len, start } => &self.long[*start..][..*len as usize],
        }
    }

    fn replace(&mut self, slot: Slot, cell: Cell) {
        if let Cell::Long { len, .. } = std::mem::replace(&mut self.cells[slot as usize], cell) {
            self.garbage += len as usize;
        }
    }

    /// Copies the live values to a new buffer, once there is enough garbage to pay for visiting them all.
    fn collect_garbage(&mut self) {
        let live = self.long.len() - self.garbage;
        if self.garbage <= live + self.cells.len() {
            return;
        }
        let old = std::mem::replace(&mut self.long, Vec::with_capacity(live));
        for cell in &mut self.cells {
            if let Cell::Long { len, start } = cell {
                let value = &old[*start..][..*len as usize];
                *start = self.long.len();
                self.long.extend_from_slice(value);
            }
        }
        self.garbage = 0;
    }
}

impl Cells for Bytes {
    fn grow(&mut self, slots: usize) {
        self.cells.resize(slots, Cell::EMPTY);
    }

    fn write(&mut self, slots: &[Slot], values: &dyn Array, rows: &[u32]) {
        let values = values.as_binary::<i32>();
        for (slot, row) in slots.iter().zip(rows) {
            let value = values.value(*row as usize);
            let cell = if value.len() <= SHORT_BYTES {
                let mut bytes = [0; SHORT_BYTES];
                bytes[..value.len()].copy_from_slice(value);
                Cell::Short { len: value.len() as u8, bytes }
            } else {
                self.long.extend_from_slice(value);
                Cell::Long { len: value.len() as u32, start: self.long.len() - value.len() }
            };
            self.replace(*slot, cell);
        }
        self.collect_garbage();
    }

    fn read(&self, slots: &[Slot], data_type: &DataType, nulls: Option<NullBuffer>) -> ArrayRef {
        let offsets = OffsetBuffer::<i32>::from_lengths(slots.iter().map(|slot| self.get(*slot).len()));
        let mut values = Vec::with_capacity(offsets[slots.len()] as usize + SHORT_BYTES);
        for slot in slots {
            match &self.cells[*slot as usize] {
                // A copy of constant length is two moves, where one of the value's length is a call.
                Cell::Short { len, bytes } => {
                    values.extend_from_slice(bytes);
                    values.truncate(values.len() - SHORT_BYTES + usize::from(*len));
                }
                Cell::Long { .. } => values.extend_from_slice(self.get(*slot)),
            }
        }
        match data_type {
            DataType::Utf8 => Arc::new(StringArray::new(offsets, values.into(), nulls)),
            _ => Arc::new(BinaryArray::new(offsets, values.into(), nulls)),
        }
    }

    fn compare(&self, slots: &[Slot], values: &dyn Array, differs: &mut [bool]) {
        let values = values.as_binary::<i32>();
        for (row, (slot, differs)) in slots.iter().zip(differs).enumerate() {
            *differs |= self.get(*slot) != values.value(row);
        }
    }

    fn clear(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|slot| self.replace(*slot, Cell::EMPTY));
        self.collect_garbage();
    }

    fn measure(&self, slots: &[Slot], sizes: &mut Sizes) {
        if self.long.is_empty() {
            sizes.add_fixed(SHORT_BYTES);
        } else {
            sizes.add_each(slots.iter().map(|slot| self.get(*slot).len()));
        }
    }

    fn memory_bytes(&self) -> usize {
        allocated(&self.cells) + allocated(&self.long)
    }
}
