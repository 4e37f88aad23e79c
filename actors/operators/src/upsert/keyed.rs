//! Upsert with a key.
//!
//! It keeps each key's row. An insert replaces that row, and a delete, of which only the key is read, removes it.
//! It emits a chunk's net change: nothing for a key whose row ends as it began.

use std::mem;

use arrow::datatypes::DataType;
use weir_snapshot::Chunk;

use crate::canonical;
use crate::operator::{Operator, Outbox, Progress};
use crate::state::{KeyTable, Rows, Sizes, Slot, allocated};

pub(super) struct Keyed {
    types: Vec<DataType>,
    key: Vec<usize>,
    keys: KeyTable,
    rows: Rows,
    marks: Vec<Marks>,
    /// The last write to each key of the chunk in hand, and that key's slot.
    unapplied: Option<(Chunk, Vec<Slot>)>,
}

#[derive(Clone, Copy, Default)]
struct Marks {
    has_row: bool,
    has_unapplied_write: bool,
}

impl Keyed {
    pub fn new(types: Vec<DataType>, key: Vec<usize>) -> Self {
        let keys = KeyTable::new(key.iter().map(|column| &types[*column]));
        Self { rows: Rows::new(&types), types, key, keys, marks: Vec::new(), unapplied: None }
    }

    fn slots(&mut self, rows: &Chunk) -> Vec<Slot> {
        let slots = self.keys.intern(&canonical::key(rows, &self.key), rows.len());
        self.rows.grow(self.keys.slots());
        self.marks.resize(self.keys.slots(), Marks::default());
        slots
    }

    /// Applies writes to distinct keys, and gives the change that they made.
    fn apply(&mut self, writes: &Chunk, slots: &[Slot]) -> Chunk {
        let differs = self.rows.differences(slots, writes.columns());
        let (mut retracted, mut deleted) = (Vec::new(), Vec::new());
        let (mut inserted_slots, mut inserted_rows) = (Vec::new(), Vec::new());
        for (row, slot) in slots.iter().copied().enumerate() {
            let is_insert = writes.weights()[row] > 0;
            let after = Marks { has_row: is_insert, has_unapplied_write: false };
            let had_row = mem::replace(&mut self.marks[slot as usize], after).has_row;
            if is_insert && had_row && !differs[row] {
                continue;
            }
            if had_row {
                retracted.push(slot);
            }
            if is_insert {
                inserted_slots.push(slot);
                inserted_rows.push(row as u32);
            } else {
                deleted.push(slot);
            }
        }

        let old = Chunk::from_columns(self.rows.read(&retracted), vec![-1; retracted.len()]);
        self.rows.write(&inserted_slots, writes.columns(), &inserted_rows);
        self.rows.clear(&deleted);
        self.keys.release(deleted);
        let new = if inserted_rows.len() == writes.len() {
            Chunk::inserts(writes.batch().clone())
        } else {
            writes.take_weighted(&inserted_rows, vec![1; inserted_rows.len()])
        };
        if old.is_empty() { new } else { Chunk::concat(&[old, new]) }
    }
}

impl Operator for Keyed {
    fn restore_own(&mut self, rows: &Chunk) {
        let rows = rows.widened(&self.types);
        let slots = self.slots(&rows);
        self.rows.write(&slots, rows.columns(), &(0..rows.len() as u32).collect::<Vec<_>>());
        slots.iter().for_each(|slot| self.marks[*slot as usize].has_row = true);
    }

    fn push(&mut self, _port: usize, rows: Chunk, _outbox: &mut Outbox) {
        let slots = self.slots(&rows);
        let is_last =
            |row: &u32| !mem::replace(&mut self.marks[slots[*row as usize] as usize].has_unapplied_write, true);
        let mut last: Vec<u32> = (0..rows.len() as u32).rev().filter(is_last).collect();
        last.reverse();
        self.unapplied = Some(if last.len() == rows.len() {
            (rows, slots)
        } else {
            (rows.take(&last), last.iter().map(|row| slots[*row as usize]).collect())
        });
    }

    fn step(&mut self, outbox: &mut Outbox) -> Progress {
        let Some((writes, mut slots)) = self.unapplied.take() else { return Progress::Idle };
        // A few bytes of keys can retract very wide rows.
        let mut sizes = Sizes::new(slots.len());
        self.rows.measure(&slots, &mut sizes);
        let later = slots.split_off(sizes.fitting());
        outbox.rows(&self.apply(&writes.slice(0, slots.len()), &slots));
        if !later.is_empty() {
            self.unapplied = Some((writes.slice(slots.len(), later.len()), later));
        } else if self.keys.is_deserted() {
            *self = Self::new(mem::take(&mut self.types), mem::take(&mut self.key));
        }
        Progress::Worked
    }

    fn memory_bytes(&self) -> usize {
        self.keys.memory_bytes() + self.rows.memory_bytes() + allocated(&self.marks)
    }
}
