//! The rows of one input of a join, in a list for each key.

use arrow::datatypes::DataType;
use weir_snapshot::Chunk;

use crate::state::{KeyTable, NONE, Rows, Slot, allocated};

pub(super) struct Side {
    store: Store,
    /// For each key's slot, its newest row.
    heads: Vec<Slot>,
    /// For each row's slot, the next older row with its key.
    next: Vec<Slot>,
    /// A row is in its key's list exactly while this is not zero. It may be negative between two barriers.
    weights: Vec<i64>,
}

enum Store {
    /// Every row gets a new slot, and is never hashed or looked for.
    Appended(Rows),
    /// Equal rows share a slot. A retraction finds it by hash and unlinks it, however many rows its key has.
    Distinct { rows: KeyTable, previous: Vec<Slot> },
}

impl Side {
    pub fn appended(types: &[DataType]) -> Self {
        Self::new(Store::Appended(Rows::new(types)))
    }

    pub fn distinct(types: &[DataType]) -> Self {
        Self::new(Store::Distinct { rows: KeyTable::new(types), previous: Vec::new() })
    }

    fn new(store: Store) -> Self {
        Self { store, heads: Vec::new(), next: Vec::new(), weights: Vec::new() }
    }

    pub fn rows(&self) -> &Rows {
        match &self.store {
            Store::Appended(rows) => rows,
            Store::Distinct { rows, .. } => rows.keys(),
        }
    }

    /// The first row with this key, or `NONE`.
    pub fn first(&self, key: Slot) -> Slot {
        self.heads.get(key as usize).copied().unwrap_or(NONE)
    }

    /// The row after this one with the same key, or `NONE`.
    pub fn next(&self, row: Slot) -> Slot {
        self.next[row as usize]
    }

    pub fn weight(&self, row: Slot) -> i64 {
        self.weights[row as usize]
    }

    /// A slot for each of `rows`, whose weights are not yet counted.
    pub fn place(&mut self, rows: &Chunk) -> Vec<Slot> {
        let slots = match &mut self.store {
            Store::Appended(stored) => stored.append(rows.columns(), rows.len()),
            Store::Distinct { rows: stored, previous } => {
                let slots = stored.intern(rows.columns(), rows.len());
                previous.resize(stored.slots(), NONE);
                slots
            }
        };
        self.next.resize(self.rows().slots(), NONE);
        self.weights.resize(self.rows().slots(), 0);
        slots
    }

    /// Adds `rows`, whose keys are in the slots `keys`, and gives their own slots.
    pub fn add(&mut self, rows: &Chunk, keys: &[Slot]) -> Vec<Slot> {
        let slots = self.place(rows);
        let end = keys.iter().max().map_or(0, |last| *last as usize + 1);
        self.heads.resize(self.heads.len().max(end), NONE);
        for ((row, key), weight) in slots.iter().zip(keys).zip(rows.weights()) {
            let before = self.weight(*row);
            self.weights[*row as usize] = before.wrapping_add(*weight);
            match (before, self.weight(*row)) {
                (0, 0) => {}
                (0, _) => self.link(*row, *key),
                (_, 0) => self.unlink(*row, *key),
                _ => {}
            }
        }
        if let Store::Distinct { rows, .. } = &mut self.store {
            rows.release(slots.iter().copied().filter(|row| self.weights[*row as usize] == 0));
        }
        slots
    }

    pub fn is_deserted(&self) -> bool {
        matches!(&self.store, Store::Distinct { rows, .. } if rows.is_deserted())
    }

    pub fn memory_bytes(&self) -> usize {
        let store = match &self.store {
            Store::Appended(rows) => rows.memory_bytes(),
            Store::Distinct { rows, previous } => rows.memory_bytes() + allocated(previous),
        };
        store + allocated(&self.heads) + allocated(&self.next) + allocated(&self.weights)
    }

    fn link(&mut self, row: Slot, key: Slot) {
        let next = std::mem::replace(&mut self.heads[key as usize], row);
        self.next[row as usize] = next;
        if let Store::Distinct { previous, .. } = &mut self.store {
            previous[row as usize] = NONE;
            if next != NONE {
                previous[next as usize] = row;
            }
        }
    }

    fn unlink(&mut self, row: Slot, key: Slot) {
        let Store::Distinct { previous, .. } = &mut self.store else {
            unreachable!("an appended row's weight is set once");
        };
        let (before, after) = (previous[row as usize], self.next[row as usize]);
        match before {
            NONE => self.heads[key as usize] = after,
            _ => self.next[before as usize] = after,
        }
        if after != NONE {
            previous[after as usize] = before;
        }
    }
}
