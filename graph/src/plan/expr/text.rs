//! Values to and from text, in PostgreSQL's spellings.

use std::fmt::{self, Display, LowerExp, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, IntervalMonthDayNanoArray, StringArray, StringBuilder};
use arrow::compute::cast as cast_or_null;
use arrow::compute::kernels::cast_utils::{IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config};
use arrow::datatypes::{
    DataType, Float32Type, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use chrono::DateTime;

use super::EvalError;
use super::cast::first_lost;
use super::temporal::MICROSECONDS_A_DAY;
use super::value::Fault;
use crate::Type;

/// One value, for a message or a plan's text.
pub(super) fn show(array: &ArrayRef, ty: &Type, row: usize) -> String {
    match format(&array.slice(row, 1), ty) {
        Ok(text) if text.is_valid(0) => text.as_string::<i32>().value(0).to_owned(),
        _ => "null".to_owned(),
    }
}

pub(super) fn format(array: &ArrayRef, ty: &Type) -> Result<ArrayRef, EvalError> {
    let text = match ty {
        Type::Real => write_all(array.as_primitive::<Float32Type>(), |out, value| write_float(out, value, 1e6)),
        Type::Double => write_all(array.as_primitive::<Float64Type>(), |out, value| write_float(out, value, 1e15)),
        Type::Bytea => write_all(array.as_binary::<i32>(), |out, bytes| {
            out.write_str("\\x")?;
            bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
        }),
        Type::Time => write_all(array.as_primitive::<Time64MicrosecondType>(), write_clock),
        Type::Timestamp | Type::Timestamptz => {
            write_all(array.as_primitive::<TimestampMicrosecondType>(), |out, at| {
                write!(out, "{} ", DateTime::from_timestamp_micros(at).ok_or(fmt::Error)?.date_naive())?;
                write_clock(out, at.rem_euclid(MICROSECONDS_A_DAY))?;
                out.write_str(if *ty == Type::Timestamptz { "+00" } else { "" })
            })
        }
        Type::Interval => write_all(array.as_primitive::<IntervalMonthDayNanoType>(), write_interval),
        _ => return Ok(cast_or_null(array, &DataType::Utf8)?),
    };
    text.map_err(|_| Fault::OutOfRange.error(ty))
}

fn write_all<T>(
    values: impl IntoIterator<Item = Option<T>>,
    write: impl Fn(&mut StringBuilder, T) -> fmt::Result,
) -> Result<ArrayRef, fmt::Error> {
    let mut builder = StringBuilder::new();
    for value in values {
        match value.map(|value| write(&mut builder, value)).transpose()? {
            Some(()) => builder.append_value(""),
            None => builder.append_null(),
        }
    }
    Ok(Arc::new(builder.finish()))
}

fn write_float<T: Copy + Display + LowerExp + Into<f64>>(out: &mut StringBuilder, value: T, large: f64) -> fmt::Result {
    let wide: f64 = value.into();
    if wide.is_infinite() {
        out.write_str(if wide < 0.0 { "-Infinity" } else { "Infinity" })
    } else if wide.is_nan() || wide == 0.0 || (1e-4..large).contains(&wide.abs()) {
        write!(out, "{value}")
    } else {
        let text = format!("{value:e}");
        let (mantissa, exponent) = text.split_once('e').ok_or(fmt::Error)?;
        write!(out, "{mantissa}e{:+03}", exponent.parse::<i32>().map_err(|_| fmt::Error)?)
    }
}

fn write_clock(out: &mut StringBuilder, microseconds: i64) -> fmt::Result {
    let (seconds, mut fraction, mut width) = (microseconds / 1_000_000, microseconds % 1_000_000, 6);
    write!(out, "{:02}:{:02}:{:02}", seconds / 3_600, seconds / 60 % 60, seconds % 60)?;
    if fraction == 0 {
        return Ok(());
    }
    while fraction % 10 == 0 {
        (fraction, width) = (fraction / 10, width - 1);
    }
    write!(out, ".{fraction:0width$}")
}

fn write_interval(out: &mut StringBuilder, interval: IntervalMonthDayNano) -> fmt::Result {
    let (mut gap, mut plus) = ("", "");
    for (count, unit) in [(interval.months / 12, "year"), (interval.months % 12, "mon"), (interval.days, "day")] {
        if count != 0 {
            write!(
                out,
                "{gap}{}{count} {unit}{}",
                if count > 0 { plus } else { "" },
                if count == 1 { "" } else { "s" }
            )?;
            (gap, plus) = (" ", if count < 0 { "+" } else { "" });
        }
    }
    let time = interval.nanoseconds / 1_000;
    if time == 0 && !gap.is_empty() {
        return Ok(());
    }
    write!(out, "{gap}{}", if time < 0 { "-" } else { plus })?;
    write_clock(out, time.abs())
}

pub(super) fn parse(texts: &StringArray, ty: &Type) -> Result<ArrayRef, EvalError> {
    let result: ArrayRef = match ty {
        Type::Bytea => Arc::new(texts.iter().map(|text| parse_bytes(text?)).collect::<BinaryArray>()),
        Type::Interval => {
            Arc::new(texts.iter().map(|text| parse_interval(text?)).collect::<IntervalMonthDayNanoArray>())
        }
        _ => cast_or_null(&texts.iter().map(|text| prepare(text?.trim(), ty)).collect::<StringArray>(), &ty.arrow())?,
    };
    let Some(row) = first_lost(texts, &result) else { return Ok(result) };
    let text = texts.value(row);
    let shown = &text[..text.floor_char_boundary(100)];
    let too_large = match ty {
        Type::Smallint | Type::Int | Type::Bigint => text.trim().parse::<i128>().is_ok(),
        Type::Real | Type::Double | Type::Decimal { .. } => text.trim().parse::<f64>().is_ok(),
        _ => false,
    };
    Err(EvalError(format!("cannot cast {shown:?} to {ty}{}", if too_large { ": out of range" } else { "" })))
}

/// What to give Arrow's parser, or nothing where it would accept what PostgreSQL refuses.
fn prepare<'a>(text: &'a str, ty: &Type) -> Option<&'a str> {
    let has_digits = text.bytes().any(|byte| byte.is_ascii_digit());
    match ty {
        Type::Real if has_digits => text.parse().is_ok_and(f32::is_finite).then_some(text),
        Type::Double if has_digits => text.parse().is_ok_and(f64::is_finite).then_some(text),
        Type::Decimal { .. } => has_digits.then_some(text),
        Type::Time => text.contains(':').then_some(text),
        // A type with no zone ignores an offset. The date's own dashes lie in its first ten bytes.
        Type::Date | Type::Timestamp => {
            let offset = text.get(10..).and_then(|time| time.find(['+', '-', 'Z', 'z']));
            Some(offset.map_or(text, |offset| text[..10 + offset].trim_end()))
        }
        _ => Some(text),
    }
}

fn parse_bytes(text: &str) -> Option<Vec<u8>> {
    let Some(hex) = text.strip_prefix("\\x") else { return (!text.contains('\\')).then(|| text.into()) };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let (pairs, []) = hex.as_bytes().as_chunks::<2>() else { return None };
    pairs.iter().map(|&[high, low]| Some((digit(high)? * 16 + digit(low)?) as u8)).collect()
}

/// Amounts with units, then perhaps a clock such as `-01:30:00`, then perhaps `ago`.
fn parse_interval(text: &str) -> Option<IntervalMonthDayNano> {
    let text = text.trim();
    let (text, ago) = text.strip_suffix(" ago").map_or((text, false), |rest| (rest, true));
    let (amounts, last) = text.rsplit_once(' ').unwrap_or(("", text));
    let mut spelled = text.to_owned();
    if last.contains(':') {
        let sign = if last.starts_with('-') { "-" } else { "" };
        let mut parts = last.trim_start_matches(['+', '-']).splitn(3, ':');
        let (hours, minutes, seconds) = (parts.next()?, parts.next()?, parts.next().unwrap_or("0"));
        spelled = format!("{amounts} {sign}{hours} hours {sign}{minutes} minutes {sign}{seconds} seconds");
    }
    let config = IntervalParseConfig::new(IntervalUnit::Second);
    let interval = parse_interval_month_day_nano_config(spelled.trim(), config).ok().filter(|_| !text.is_empty())?;
    if ago { interval.checked_neg() } else { Some(interval) }
}
