//! Values in SQL's order, for `min` and `max`. Those that SQL calls equal are ordered by their bits, so that the
//! answer does not depend on which came first.

use std::borrow::Borrow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Decimal128Array, Float64Array, Int64Array, IntervalMonthDayNanoArray,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
};
use weir_snapshot::interval_nanos;

use super::accumulator::for_each_valid;
use super::sums::for_each_as;

pub(super) trait Ranked: Ord + ToOwned<Owned: Ord + Clone + Send> + 'static {
    /// Calls `visit` with each value that is not NULL, and its row.
    fn for_each(values: &ArrayRef, visit: impl FnMut(usize, &Self));

    fn column<'a>(values: impl Iterator<Item = Option<&'a Self>>, data_type: &DataType) -> ArrayRef;

    fn heap_bytes(&self) -> usize {
        0
    }
}

pub(super) fn borrowed<V: Ranked + ?Sized>(value: &Option<V::Owned>) -> Option<&V> {
    value.as_ref().map(Borrow::borrow)
}

fn cast_back(values: &dyn Array, data_type: &DataType) -> ArrayRef {
    cast(values, data_type).expect("the values were of this type")
}

/// Booleans, integers, dates and times.
impl Ranked for i64 {
    fn for_each(values: &ArrayRef, mut visit: impl FnMut(usize, &Self)) {
        for_each_as::<Int64Type>(values, |row, value| visit(row, &value));
    }

    fn column<'a>(values: impl Iterator<Item = Option<&'a Self>>, data_type: &DataType) -> ArrayRef {
        cast_back(&values.map(Option::<&_>::copied).collect::<Int64Array>(), data_type)
    }
}

/// Decimals.
impl Ranked for i128 {
    fn for_each(values: &ArrayRef, mut visit: impl FnMut(usize, &Self)) {
        for_each_as::<Decimal128Type>(values, |row, value| visit(row, &value));
    }

    fn column<'a>(values: impl Iterator<Item = Option<&'a Self>>, data_type: &DataType) -> ArrayRef {
        Arc::new(values.map(Option::<&_>::copied).collect::<Decimal128Array>().with_data_type(data_type.clone()))
    }
}

/// Bytes and text. UTF-8 sorts as its code points do.
impl Ranked for [u8] {
    fn for_each(values: &ArrayRef, mut visit: impl FnMut(usize, &Self)) {
        let values = cast(values, &DataType::Binary).expect("text casts to bytes");
        let values = values.as_binary::<i32>();
        for_each_valid(values, |row| visit(row, values.value(row)));
    }

    fn column<'a>(values: impl Iterator<Item = Option<&'a Self>>, data_type: &DataType) -> ArrayRef {
        cast_back(&values.collect::<BinaryArray>(), data_type)
    }

    fn heap_bytes(&self) -> usize {
        self.len()
    }
}

/// A float's bits, changed so that they sort as it does, with one NaN above all else.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Float(i64);

/// Reverses the order of negative floats. It is its own inverse.
fn flipped(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl Ranked for Float {
    fn for_each(values: &ArrayRef, mut visit: impl FnMut(usize, &Self)) {
        for_each_as::<Float64Type>(values, |row, value| {
            visit(row, &Self(flipped(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64)));
        });
    }

    fn column<'a>(values: impl Iterator<Item = Option<&'a Self>>, data_type: &DataType) -> ArrayRef {
        let float = |value: &Self| f64::from_bits(flipped(value.0) as u64);
        cast_back(&values.map(|value| value.map(float)).collect::<Float64Array>(), data_type)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Interval {
    length: i128,
    parts: IntervalMonthDayNano,
}

impl Ranked for Interval {
    fn for_each(values: &ArrayRef, mut visit: impl FnMut(usize, &Self)) {
        for_each_as::<IntervalMonthDayNanoType>(values, |row, parts| {
            visit(row, &Self { length: interval_nanos(parts), parts });
        });
    }

    fn column<'a>(values: impl Iterator<Item = Option<&'a Self>>, _data_type: &DataType) -> ArrayRef {
        Arc::new(values.map(|value| value.map(|value| value.parts)).collect::<IntervalMonthDayNanoArray>())
    }
}
