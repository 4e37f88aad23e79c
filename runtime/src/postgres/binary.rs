//! Values in PostgreSQL's binary form, going out.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use bytes::{BufMut, BytesMut};

use super::failure::{DATETIME_OVERFLOW, Failure, Result};
use super::wire::with_length;
use crate::Type;
use crate::sql::TypeId;

/// PostgreSQL counts from 2000, and Arrow from 1970.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROSECONDS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

pub const JSONB_VERSION: u8 = 1;
pub const NEGATIVE: u16 = 0x4000;
pub const COPY_SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";

/// Appends a value after its length, which for NULL is -1.
pub fn write(values: &ArrayRef, ty: &Type, row: usize, out: &mut BytesMut) -> Result {
    if values.is_null(row) {
        out.put_i32(-1);
        return Ok(());
    }
    let too_early = || Failure::error(DATETIME_OVERFLOW, format!("a value is out of range for {ty}"));
    with_length(out, 0, |out| {
        match ty {
            Type::Boolean => out.put_u8(values.as_boolean().value(row).into()),
            Type::Smallint => out.put_i16(values.as_primitive::<Int16Type>().value(row)),
            Type::Int => out.put_i32(values.as_primitive::<Int32Type>().value(row)),
            Type::Bigint => out.put_i64(values.as_primitive::<Int64Type>().value(row)),
            Type::Real => out.put_f32(values.as_primitive::<Float32Type>().value(row)),
            Type::Double => out.put_f64(values.as_primitive::<Float64Type>().value(row)),
            Type::Decimal { .. } | Type::Numeric => {
                let scale = if let DataType::Decimal128(_, scale) = values.data_type() { *scale } else { 0 };
                numeric(values.as_primitive::<Decimal128Type>().value(row), scale, *ty == Type::Numeric, out);
            }
            Type::Bytea => out.put_slice(values.as_binary::<i32>().value(row)),
            Type::Date => out
                .put_i32(values.as_primitive::<Date32Type>().value(row).checked_sub(EPOCH_DAYS).ok_or_else(too_early)?),
            Type::Time => out.put_i64(values.as_primitive::<Time64MicrosecondType>().value(row)),
            Type::Timestamp | Type::Timestamptz => {
                let at = values.as_primitive::<TimestampMicrosecondType>().value(row);
                out.put_i64(at.checked_sub(EPOCH_MICROSECONDS).ok_or_else(too_early)?);
            }
            Type::Interval => {
                let span = values.as_primitive::<IntervalMonthDayNanoType>().value(row);
                out.put_i64(span.nanoseconds / 1_000);
                out.put_i32(span.days);
                out.put_i32(span.months);
            }
            Type::Array(element) => return array(&values.as_list::<i32>().value(row), element, out),
            _ => {
                out.extend((*ty == Type::Jsonb).then_some(JSONB_VERSION));
                out.put_slice(values.as_string::<i32>().value(row).as_bytes());
            }
        }
        Ok(())
    })
}

/// Its dimensions, whether it has a NULL, its elements' type, and for its one dimension a length and a first place.
fn array(elements: &ArrayRef, ty: &Type, out: &mut BytesMut) -> Result {
    out.put_i32((!elements.is_empty()).into());
    out.put_i32((elements.null_count() > 0).into());
    out.put_u32(TypeId::of(ty).oid);
    if !elements.is_empty() {
        out.put_i32(elements.len() as i32);
        out.put_i32(1);
    }
    (0..elements.len()).try_for_each(|place| write(elements, ty, place, out))
}

/// Digits in base 10,000, after their count, the power of the first, the sign, and how many places are shown.
fn numeric(value: i128, scale: i8, is_trimmed: bool, out: &mut BytesMut) {
    let places = usize::from(scale.max(0).unsigned_abs());
    let text = format!("{:0places$}{}", value.unsigned_abs(), "0".repeat(scale.min(0).unsigned_abs().into()));
    let (whole, fraction) = text.split_at(text.len() - places);
    let fraction = if is_trimmed { fraction.trim_end_matches('0') } else { fraction };
    let (before, after) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let digit = |four: &[u8]| four.iter().fold(0, |digit, figure| digit * 10 + i16::from(figure - b'0'));
    let digits: Vec<_> = padded.as_bytes().chunks(4).map(digit).collect();
    let end = digits.iter().rposition(|digit| *digit != 0).map_or(0, |last| last + 1);
    let start = digits.iter().position(|digit| *digit != 0).unwrap_or(0);
    out.put_i16((end - start) as i16);
    out.put_i16(if end == 0 { 0 } else { (before / 4) as i16 - 1 - start as i16 });
    out.put_u16(if value < 0 { NEGATIVE } else { 0 });
    out.put_i16(fraction.len() as i16);
    digits[start..end].iter().for_each(|digit| out.put_i16(*digit));
}
