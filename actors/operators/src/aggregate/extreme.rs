//! The accumulator of `min` or `max` when nothing is retracted: each group's best value so far.

use std::cmp::Ordering;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use weir_graph::plan::{Call, Function};

use super::accumulator::{Accumulator, Packed};
use super::ranked::{Ranked, borrowed};
use crate::state::{Sizes, Slot, allocated};

pub(super) struct Extreme<V: Ranked + ?Sized> {
    data_type: DataType,
    /// How a better value compares with a worse one.
    better: Ordering,
    best: Vec<Option<V::Owned>>,
    heap_bytes: usize,
}

impl<V: Ranked + ?Sized> Extreme<V> {
    pub fn new(data_type: &DataType, function: Function) -> Self {
        let better = if function == Function::Min { Ordering::Less } else { Ordering::Greater };
        Self { data_type: data_type.clone(), better, best: Vec::new(), heap_bytes: 0 }
    }

    fn get(&self, group: Slot) -> Option<&V> {
        borrowed(&self.best[group as usize])
    }
}

impl<V: Ranked + ?Sized> Accumulator for Extreme<V> {
    fn grow(&mut self, groups: usize) {
        self.best.resize(groups, None);
    }

    fn merge(&mut self, groups: &[Slot], partials: &ArrayRef, _weights: &[i64]) {
        V::for_each(partials, |row, value| {
            let best = self.get(groups[row]);
            if best.is_none_or(|best| value.cmp(best) == self.better) {
                self.heap_bytes = self.heap_bytes + value.heap_bytes() - best.map_or(0, V::heap_bytes);
                match &mut self.best[groups[row] as usize] {
                    Some(best) => value.clone_into(best),
                    none => *none = Some(value.to_owned()),
                }
            }
        });
    }

    fn finish(&self, groups: &[Slot], _call: &Call, _failed: &mut Vec<usize>) -> ArrayRef {
        self.pack(groups)
    }

    fn mark_occupied(&self, groups: &[Slot], occupied: &mut [bool]) {
        groups.iter().zip(occupied).for_each(|(group, occupied)| *occupied |= self.get(*group).is_some());
    }

    fn measure(&self, groups: &[Slot], sizes: &mut Sizes) {
        sizes.add_each(groups.iter().map(|group| self.get(*group).map_or(0, size_of_val)));
    }

    fn memory_bytes(&self) -> usize {
        allocated(&self.best) + self.heap_bytes
    }
}

impl<V: Ranked + ?Sized> Packed for Extreme<V> {
    fn add(&mut self, groups: &[Slot], values: Option<&ArrayRef>, weights: &[i64]) {
        self.merge(groups, values.expect("min and max have an argument"), weights);
    }

    fn pack(&self, groups: &[Slot]) -> ArrayRef {
        V::column(groups.iter().map(|group| self.get(*group)), &self.data_type)
    }
}
