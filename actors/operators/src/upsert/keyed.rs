//! Upsert with a key.
//!
//! It keeps each key's row. An insert replaces that row, and a delete, of which only the key is read, removes it.
//! It emits a chunk's net change: nothing for a key whose row ends as it began.
//!
//! A source of changes has one more column, which lists the values that an insert leaves as they are. If there is no
//! row to have them, that insert does nothing.
//!
//! If the relation has a watermark, a last column of each write says where that stood. A write that would retract a row
//! from below it is late, and becomes an error.

use std::collections::BTreeMap;
use std::mem;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use async_trait::async_trait;
use weir_snapshot::{Chunk, Key};

use crate::context::Context;
use crate::errors::errors;
use crate::state::{KeyTable, Keyed, Rows, Sizes, Slot, allocated};
use crate::{StateTable, canonical};

pub(super) struct ByKey {
    types: Vec<DataType>,
    key: Vec<usize>,
    /// The column that has a watermark.
    time: Option<usize>,
    keys: KeyTable,
    rows: Rows,
    flags: Vec<Flags>,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    has_row: bool,
    has_unapplied_write: bool,
}

/// What some writes come to for one key.
struct Outcome {
    has_row: bool,
    /// For each column, the write that its value is from, unless that is the stored one.
    origins: Vec<Option<usize>>,
}

impl ByKey {
    pub fn new(types: Vec<DataType>, key: Vec<usize>, time: Option<usize>) -> Self {
        let keys = KeyTable::new(key.iter().map(|column| &types[*column]));
        Self { rows: Rows::new(&types), types, key, time, keys, flags: Vec::new() }
    }

    fn slots(&mut self, rows: &Chunk) -> Vec<Slot> {
        let slots = self.keys.intern(&canonical::key(rows, &self.key), rows.len());
        self.rows.grow(self.keys.slots());
        self.flags.resize(self.keys.slots(), Flags::default());
        slots
    }

    /// The writes that are not late, without their last column.
    fn on_time(&mut self, writes: Chunk, context: &mut Context<'_>) -> Chunk {
        let Some(time) = self.time else { return writes };
        let (slots, width) = (self.slots(&writes), writes.columns().len() - 1);
        let stored = self.rows.times(&slots, time);
        let [times, watermarks] =
            [time, width].map(|at| writes.columns()[at].as_primitive::<TimestampMicrosecondType>());
        let (mut written, mut is_late) = (BTreeMap::new(), Vec::with_capacity(slots.len()));
        for (row, slot) in slots.into_iter().enumerate() {
            let has_time = self.flags[slot as usize].has_row && stored.is_valid(row);
            let old = written.entry(slot).or_insert_with(|| has_time.then(|| stored.value(row)));
            is_late.push(old.is_some_and(|old| old < watermarks.value(row)));
            if !is_late[row] {
                *old = (writes.weights()[row] > 0 && times.is_valid(row)).then(|| times.value(row));
            }
        }
        let writes = writes.project(&Vec::from_iter(0..width));
        let late = writes.filter(&BooleanArray::from(is_late.clone()));
        let verbs = late.weights().iter().map(|weight| if *weight > 0 { "replace" } else { "delete" });
        let messages =
            verbs.map(|verb| format!("the change is late: the row that it would {verb} is below the watermark"));
        context.errors(&errors(
            &Chunk::inserts(late.project(&Vec::from_iter(0..self.types.len())).batch().clone()),
            messages,
        ));
        writes.filter(&is_late.into_iter().map(|is_late| !is_late).collect::<Vec<_>>().into())
    }

    /// The last write to each key, and that key's slot.
    fn last_writes(&mut self, rows: Chunk) -> (Chunk, Vec<Slot>) {
        let slots = self.slots(&rows);
        let is_last =
            |row: &u32| !mem::replace(&mut self.flags[slots[*row as usize] as usize].has_unapplied_write, true);
        let mut last: Vec<u32> = (0..rows.len() as u32).rev().filter(is_last).collect();
        if last.len() == rows.len() {
            return (rows, slots);
        }
        last.reverse();
        (rows.take(&last), last.iter().map(|row| slots[*row as usize]).collect())
    }

    /// Applies writes of which some leave values as they are.
    async fn apply_partial(&mut self, rows: Chunk, context: &mut Context<'_>) {
        let (width, mut last) = (self.types.len(), BTreeMap::<Slot, Outcome>::new());
        let kept = rows.columns()[width].as_binary::<i32>();
        for (row, slot) in self.slots(&rows).into_iter().enumerate() {
            let stored = || Outcome { has_row: self.flags[slot as usize].has_row, origins: vec![None; width] };
            let (outcome, mut origins) = (last.entry(slot).or_insert_with(stored), vec![Some(row); width]);
            let is_partial = kept.is_valid(row) && rows.weights()[row] > 0;
            for column in kept.value(row).as_chunks().0.iter().filter(|_| is_partial && outcome.has_row) {
                let column = usize::from(u16::from_le_bytes(*column));
                origins[column] = outcome.origins[column];
            }
            *outcome = Outcome { has_row: rows.weights()[row] > 0 && (outcome.has_row || !is_partial), origins };
        }
        let (slots, outcomes): (Vec<_>, Vec<_>) = last.into_iter().unzip();
        let mut first = 0;
        while first < slots.len() {
            let mut sizes = Sizes::new(slots.len() - first);
            self.rows.measure(&slots[first..], &mut sizes);
            let (slots, outcomes) = (&slots[first..][..sizes.fitting()], &outcomes[first..][..sizes.fitting()]);
            let column = |(column, stored): (usize, ArrayRef)| {
                let origin =
                    |(place, outcome): (usize, &Outcome)| outcome.origins[column].map_or((0, place), |row| (1, row));
                let origins: Vec<_> = outcomes.iter().enumerate().map(origin).collect();
                interleave(&[&stored, &rows.columns()[column]], &origins).expect("both are of the column's type")
            };
            let columns = self.rows.read(slots).into_iter().enumerate().map(column).collect();
            let weights: Vec<_> = outcomes.iter().map(|outcome| if outcome.has_row { 1 } else { -1 }).collect();
            context.rows(&self.write(&Chunk::from_columns(columns, weights), slots));
            context.deliver().await;
            first += slots.len();
        }
    }

    /// Applies writes to distinct keys, and gives the change that they made.
    fn write(&mut self, writes: &Chunk, slots: &[Slot]) -> Chunk {
        let differs = self.rows.differences(slots, writes.columns());
        let (mut retracted, mut deleted) = (Vec::new(), Vec::new());
        let (mut inserted_slots, mut inserted_rows) = (Vec::new(), Vec::new());
        for (row, slot) in slots.iter().copied().enumerate() {
            let is_insert = writes.weights()[row] > 0;
            let after = Flags { has_row: is_insert, has_unapplied_write: false };
            let had_row = mem::replace(&mut self.flags[slot as usize], after).has_row;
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

#[async_trait]
impl Keyed for ByKey {
    fn tables(&self) -> Vec<StateTable> {
        super::relation(Key::Columns(self.key.clone()))
    }

    fn keys(&self) -> Vec<Vec<usize>> {
        vec![self.key.clone()]
    }

    fn restore(&mut self, _table: usize, rows: &Chunk) {
        let rows = rows.widened(&self.types);
        let slots = self.slots(&rows);
        self.rows.write(&slots, rows.columns(), &(0..rows.len() as u32).collect::<Vec<_>>());
        slots.iter().for_each(|slot| self.flags[*slot as usize].has_row = true);
    }

    async fn apply(&mut self, _port: usize, rows: Chunk, context: &mut Context<'_>) {
        let rows = self.on_time(rows, context);
        if rows.columns().get(self.types.len()).is_some_and(|kept| kept.null_count() < kept.len()) {
            return self.apply_partial(rows, context).await;
        }
        let (writes, slots) = self.last_writes(rows.project(&Vec::from_iter(0..self.types.len())));
        let mut first = 0;
        while first < slots.len() {
            // A few bytes of keys can retract very wide rows.
            let mut sizes = Sizes::new(slots.len() - first);
            self.rows.measure(&slots[first..], &mut sizes);
            let len = sizes.fitting();
            context.rows(&self.write(&writes.slice(first, len), &slots[first..][..len]));
            context.deliver().await;
            first += len;
        }
        if self.keys.is_deserted() {
            self.forget();
        }
    }

    fn forget(&mut self) {
        *self = Self::new(mem::take(&mut self.types), mem::take(&mut self.key), self.time);
    }

    fn memory_bytes(&self) -> usize {
        self.keys.memory_bytes() + self.rows.memory_bytes() + allocated(&self.flags)
    }
}
