//! Hashes order rows in storage, so their values are part of the format.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int16Array,
    Int32Array, Int64Array, IntervalMonthDayNanoArray, StringArray, Time64MicrosecondArray, TimestampMicrosecondArray,
    new_null_array,
};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use weir_snapshot::{VNODES, hash_columns, owned_hashes, owner};

fn hash(columns: &[ArrayRef]) -> u64 {
    hash_columns(columns, 1)[0]
}

fn bigint(value: i64) -> ArrayRef {
    Arc::new(Int64Array::from(vec![value]))
}

fn double(value: f64) -> ArrayRef {
    Arc::new(Float64Array::from(vec![value]))
}

fn text(value: &str) -> ArrayRef {
    Arc::new(StringArray::from(vec![value]))
}

fn interval(months: i32, days: i32) -> ArrayRef {
    Arc::new(IntervalMonthDayNanoArray::from(vec![IntervalMonthDayNano::new(months, days, 0)]))
}

/// The numbers are those of the reference xxHash library, for each value's little-endian bytes.
#[test]
fn the_values_never_change() {
    let cases: [(Vec<ArrayRef>, u64); 13] = [
        (vec![Arc::new(BooleanArray::from(vec![true]))], 0xe12e_f9d2_eb86_ceeb),
        (vec![bigint(-7)], 0xcded_dd5c_0859_7fb4),
        (vec![double(1.5)], 0x2561_a488_9ff6_3458),
        (vec![double(f64::NAN)], 0x0aa6_1dcf_a381_c167),
        (
            vec![Arc::new(Decimal128Array::from(vec![1250]).with_precision_and_scale(12, 2).unwrap())],
            0x47a2_9672_01c3_8668,
        ),
        (vec![text("weir")], 0x0983_1dc7_4181_7118),
        (vec![Arc::new(BinaryArray::from(vec![&[0, 255][..]]))], 0xa99b_043a_346c_8bf3),
        (vec![Arc::new(Date32Array::from(vec![20_000]))], 0x2f2a_b4b5_ed24_a692),
        (vec![Arc::new(Time64MicrosecondArray::from(vec![1]))], 0x2fbc_5935_64db_792e),
        (vec![Arc::new(TimestampMicrosecondArray::from(vec![2]).with_timezone("+00:00"))], 0x2086_c65c_91ee_e243),
        (vec![interval(1, 2)], 0x406e_488d_b13e_ca64),
        (vec![bigint(-7), text("weir")], 0xecb5_f510_b4fc_5024),
        (vec![new_null_array(&DataType::Int64, 1), text("weir")], 0x18b3_a371_387f_03a2),
    ];
    for (columns, expected) in cases {
        assert_eq!(hash(&columns), expected, "{columns:?}");
    }
}

#[test]
fn equal_values_hash_alike_whatever_their_encoding() {
    assert_eq!(hash(&[Arc::new(Int16Array::from(vec![-7]))]), hash(&[bigint(-7)]));
    assert_eq!(hash(&[Arc::new(Int32Array::from(vec![-7]))]), hash(&[bigint(-7)]));
    assert_eq!(hash(&[Arc::new(Float32Array::from(vec![1.5]))]), hash(&[double(1.5)]));
    assert_eq!(hash(&[double(-0.0)]), hash(&[double(0.0)]));
    assert_eq!(hash(&[double(-f64::NAN)]), hash(&[double(f64::NAN)]));
    assert_eq!(hash(&[interval(1, 0)]), hash(&[interval(0, 30)]));
    assert_eq!(hash(&[Arc::new(StringArray::from(vec!["a", "b"]).slice(1, 1))]), hash(&[text("b")]));
    assert_eq!(hash(&[text("a"), new_null_array(&DataType::Utf8, 1)]), hash(&[text("a")]));
}

#[test]
fn the_actors_ranges_tile_the_hashes() {
    for actors in 1..=VNODES {
        let mut next = Some(0);
        for actor in 0..actors {
            let (first, last) = owned_hashes(actor, actors).into_inner();
            assert_eq!((Some(first), owner(first, actors), owner(last, actors)), (next, actor, actor));
            next = last.checked_add(1);
        }
        assert_eq!(next, None);
    }
}
