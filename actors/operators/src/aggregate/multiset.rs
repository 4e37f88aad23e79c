//! The accumulator of `min` and `max` under retractions: each group's values in order, with their copies.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use weir_graph::plan::{Call, Function};

use super::accumulator::Accumulator;
use super::ranked::{Ranked, borrowed};
use crate::state::{Sizes, Slot};

pub(super) struct Multiset<V: Ranked + ?Sized> {
    data_type: DataType,
    /// One tree for all groups, so a group of one value costs one entry. No entry is `None`, which bounds a group's
    /// range, and none has zero copies.
    copies: BTreeMap<(Slot, Option<V::Owned>), i64>,
    heap_bytes: usize,
}

impl<V: Ranked + ?Sized> Multiset<V> {
    pub fn new(data_type: &DataType) -> Self {
        Self { data_type: data_type.clone(), copies: BTreeMap::new(), heap_bytes: 0 }
    }

    fn extreme(&self, group: Slot, function: Function) -> Option<&V> {
        let mut values = self.copies.range((group, None)..(group + 1, None));
        let ((_, value), _) = if function == Function::Min { values.next() } else { values.next_back() }?;
        borrowed(value)
    }
}

impl<V: Ranked + ?Sized> Accumulator for Multiset<V> {
    fn grow(&mut self, _groups: usize) {}

    fn merge(&mut self, groups: &[Slot], partials: &ArrayRef, weights: &[i64]) {
        V::for_each(partials, |row, value| match self.copies.entry((groups[row], Some(value.to_owned()))) {
            Entry::Vacant(entry) => {
                entry.insert(weights[row]);
                self.heap_bytes += value.heap_bytes();
            }
            Entry::Occupied(mut entry) => {
                *entry.get_mut() = entry.get().wrapping_add(weights[row]);
                if *entry.get() == 0 {
                    entry.remove();
                    self.heap_bytes -= value.heap_bytes();
                }
            }
        });
    }

    fn finish(&self, groups: &[Slot], call: &Call, _failed: &mut Vec<usize>) -> ArrayRef {
        V::column(groups.iter().map(|group| self.extreme(*group, call.function)), &self.data_type)
    }

    fn mark_occupied(&self, groups: &[Slot], occupied: &mut [bool]) {
        for (group, occupied) in groups.iter().zip(occupied) {
            *occupied = *occupied || self.extreme(*group, Function::Min).is_some();
        }
    }

    fn measure(&self, groups: &[Slot], sizes: &mut Sizes) {
        if self.heap_bytes == 0 {
            return sizes.add_fixed(size_of::<V::Owned>());
        }
        for function in [Function::Min, Function::Max] {
            sizes.add_each(groups.iter().map(|group| self.extreme(*group, function).map_or(0, size_of_val)));
        }
    }

    fn memory_bytes(&self) -> usize {
        // A tree's nodes are about two thirds full.
        self.copies.len() * size_of::<(Slot, Option<V::Owned>, i64)>() * 3 / 2 + self.heap_bytes
    }
}
