//! Turns arrays into bytes that cells can hold, and back.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, new_null_array};
use arrow::datatypes::DataType;
use arrow::row::{OwnedRow, RowConverter, SortField};

/// Arrays as bytes, in Arrow's row format, which keeps every bit of their elements. The bytes are never stored.
pub(super) struct Packer {
    converter: RowConverter,
    null: OwnedRow,
}

impl Packer {
    pub fn new(data_type: &DataType) -> Self {
        let converter = RowConverter::new(vec![SortField::new(data_type.clone())]).expect("an array has a row format");
        let null = converter.convert_columns(&[new_null_array(data_type, 1)]).expect("it has that type").row(0).owned();
        Self { converter, null }
    }

    pub fn pack(&self, arrays: &ArrayRef) -> ArrayRef {
        let rows = self.converter.convert_columns(std::slice::from_ref(arrays)).and_then(|rows| rows.try_into_binary());
        let (offsets, bytes, _) = rows.expect("a chunk is far smaller than 2 GiB").into_parts();
        Arc::new(BinaryArray::new(offsets, bytes, arrays.nulls().cloned()))
    }

    /// A cell that was never written is empty, and gives NULL.
    pub fn unpack(&self, packed: &ArrayRef) -> ArrayRef {
        let parser = self.converter.parser();
        let rows = packed.as_binary::<i32>().iter().map(|bytes| match bytes {
            None | Some([]) => self.null.row(),
            Some(bytes) => parser.parse(bytes),
        });
        self.converter.convert_rows(rows).expect("the cells hold what was packed").remove(0)
    }
}
