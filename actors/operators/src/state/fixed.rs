//! Cells of one width. Every type of that width is kept as the same integer, so floats compare by their bits.

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use super::column::Cells;
use super::{Sizes, Slot, allocated};

#[derive(Default)]
pub(super) struct Fixed<T>(Vec<T>);

impl<T: ArrowNativeType> Cells for Fixed<T> {
    fn grow(&mut self, slots: usize) {
        self.0.resize(slots, T::default());
    }

    fn write(&mut self, slots: &[Slot], values: &dyn Array, rows: &[u32]) {
        let data = values.to_data();
        let values = data.buffer::<T>(0);
        for (slot, row) in slots.iter().zip(rows) {
            self.0[*slot as usize] = values[*row as usize];
        }
    }

    fn read(&self, slots: &[Slot], data_type: &DataType, nulls: Option<NullBuffer>) -> ArrayRef {
        let values = Buffer::from_vec(slots.iter().map(|slot| self.0[*slot as usize]).collect());
        let data = ArrayData::builder(data_type.clone()).len(slots.len()).add_buffer(values).nulls(nulls).build();
        make_array(data.expect("the cells are as wide as their type"))
    }

    fn compare(&self, slots: &[Slot], values: &dyn Array, differs: &mut [bool]) {
        let data = values.to_data();
        for ((slot, value), differs) in slots.iter().zip(data.buffer::<T>(0)).zip(differs) {
            *differs |= self.0[*slot as usize] != *value;
        }
    }

    fn measure(&self, _slots: &[Slot], sizes: &mut Sizes) {
        sizes.add_fixed(size_of::<T>());
    }

    fn memory_bytes(&self) -> usize {
        allocated(&self.0)
    }
}
