//! Writes values as text that reads back equal.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, IntervalUnit, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
};
use serde::Serialize;
use weir_graph::Type;
use weir_graph::value::jsonb::{Jsonb, Spacing};
use weir_graph::value::{array, numeric};

use super::calendar::{DAY_MICROS, SECOND_MICROS, date_of};
use super::interval;

/// One value as a person would read it, or `None` for NULL.
pub fn text(column: &ArrayRef, ty: &Type, row: usize) -> Option<String> {
    ValueWriter::typed(column, ty).text(row)
}

/// The text that a `bytea` column reads as these bytes.
pub(crate) fn bytea_text(value: &[u8]) -> String {
    let mut out = Vec::new();
    bytea(value, &mut out);
    String::from_utf8(out).expect("hexadecimal digits are ASCII")
}

type WriteValue = Box<dyn Fn(usize, &mut Vec<u8>) + Send + Sync>;

/// Writes the values of one column, having looked at its type once.
pub(crate) struct ValueWriter {
    array: ArrayRef,
    nulls: Option<NullBuffer>,
    write: WriteValue,
    quoting: Quoting,
    /// For the types whose JSON is not made from their text.
    write_json: Option<WriteValue>,
}

/// What a value's text needs around it.
#[derive(Clone, Copy)]
enum Quoting {
    /// Nothing, in any format.
    Never,
    /// Quotes in JSON, if it is a word such as `NaN`.
    Float,
    /// Quotes in JSON, and never an escape.
    Plain,
    /// It may hold any character.
    Escaped,
}

impl ValueWriter {
    /// For a column of a relation, whose Arrow type alone does not tell `numeric` from a decimal.
    pub(crate) fn typed(array: &ArrayRef, ty: &Type) -> Self {
        let (write, write_json, quoting): (WriteValue, Option<WriteValue>, _) = match ty {
            Type::Numeric => {
                let values = array.as_primitive::<Decimal128Type>().values().clone();
                (Box::new(move |row, out| numeric::print(values[row], out)), None, Quoting::Plain)
            }
            Type::Jsonb => {
                let print = |spacing| -> WriteValue {
                    let values = array.as_binary::<i64>().clone();
                    Box::new(move |row, out| Jsonb::new(values.value(row)).print(spacing, out))
                };
                (print(Spacing::Spaced), Some(print(Spacing::Tight)), Quoting::Escaped)
            }
            Type::Array(element) => {
                let [write, write_json] = arrays(array, element);
                (write, Some(write_json), Quoting::Escaped)
            }
            _ => return Self::new(array),
        };
        Self { array: array.clone(), nulls: array.logical_nulls(), write, quoting, write_json }
    }

    /// For values that are not `jsonb` or arrays.
    pub(crate) fn new(array: &ArrayRef) -> Self {
        let (write, quoting): (WriteValue, _) = match *array.data_type() {
            DataType::Boolean => {
                let values = array.as_boolean().clone();
                (Box::new(move |row, out| in_memory(literal(values.value(row), out))), Quoting::Never)
            }
            DataType::Int16 => (each::<Int16Type>(array, literal), Quoting::Never),
            DataType::Int32 => (each::<Int32Type>(array, literal), Quoting::Never),
            DataType::Int64 => (each::<Int64Type>(array, literal), Quoting::Never),
            DataType::Float32 => (each::<Float32Type>(array, float), Quoting::Float),
            DataType::Float64 => (each::<Float64Type>(array, float), Quoting::Float),
            DataType::Decimal128(_, scale) => {
                (each::<Decimal128Type>(array, move |value, out| decimal(value, scale, out)), Quoting::Plain)
            }
            DataType::Utf8 => {
                let values = array.as_string::<i32>().clone();
                (Box::new(move |row, out| out.extend_from_slice(values.value(row).as_bytes())), Quoting::Escaped)
            }
            DataType::Binary => {
                let values = array.as_binary::<i32>().clone();
                (Box::new(move |row, out| bytea(values.value(row), out)), Quoting::Escaped)
            }
            DataType::Date32 => (each::<Date32Type>(array, |days, out| date(days.into(), out)), Quoting::Plain),
            DataType::Time64(TimeUnit::Microsecond) => (each::<Time64MicrosecondType>(array, time), Quoting::Plain),
            DataType::Timestamp(TimeUnit::Microsecond, ref zone) => {
                let zone = if zone.is_some() { "Z" } else { "" };
                (each::<TimestampMicrosecondType>(array, move |at, out| timestamp(at, zone, out)), Quoting::Plain)
            }
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                (each::<IntervalMonthDayNanoType>(array, interval::write), Quoting::Plain)
            }
            _ => {
                let values = array.clone();
                let shown = move |row| arrow::util::display::array_value_to_string(&values, row);
                let write = move |row, out: &mut Vec<u8>| {
                    out.extend_from_slice(shown(row).unwrap_or_else(|error| error.to_string()).as_bytes());
                };
                (Box::new(write), Quoting::Escaped)
            }
        };
        Self { array: array.clone(), nulls: array.logical_nulls(), write, quoting, write_json: None }
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub(crate) fn json(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return out.extend_from_slice(b"null");
        }
        if let Some(write) = &self.write_json {
            return write(row, out);
        }
        if let Some(values) = self.array.as_string_opt::<i32>() {
            return in_memory(literal(values.value(row), out));
        }
        let start = out.len();
        (self.write)(row, out);
        match self.quoting {
            Quoting::Never => {}
            // As in PostgreSQL's JSON, the year 1995 is not `1995.0`. A reader would take `-0` for 0.
            Quoting::Float if out[start..].ends_with(b".0") && out[start..] != *b"-0.0" => out.truncate(out.len() - 2),
            Quoting::Float if out.last().is_some_and(u8::is_ascii_digit) => {}
            Quoting::Float | Quoting::Plain => {
                out.insert(start, b'"');
                out.push(b'"');
            }
            Quoting::Escaped => {
                let text = out.split_off(start);
                in_memory(literal(String::from_utf8_lossy(&text), out));
            }
        }
    }

    pub(crate) fn csv(&self, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        if self.plain(row, out) && matches!(self.quoting, Quoting::Escaped) {
            crate::csv::quote_from(start, out);
        }
    }

    /// The bare text of a value, or `None` for NULL.
    pub(crate) fn text(&self, row: usize) -> Option<String> {
        let mut out = Vec::new();
        self.plain(row, &mut out).then(|| String::from_utf8_lossy(&out).into_owned())
    }

    /// Appends the bare text of a value, and says whether there was one.
    pub(crate) fn plain(&self, row: usize, out: &mut Vec<u8>) -> bool {
        (!self.is_null(row)).then(|| (self.write)(row, out)).is_some()
    }
}

/// What writes arrays as PostgreSQL's text, and what writes them as JSON.
fn arrays(array: &ArrayRef, element: &Type) -> [WriteValue; 2] {
    let (offsets, elements) = array::spanned(array.as_list());
    let span = move |row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    let elements = Arc::new(ValueWriter::typed(&elements, element));
    let (json_span, json_elements) = (span.clone(), elements.clone());
    let json = move |row, out: &mut Vec<u8>| {
        out.push(b'[');
        for (index, place) in json_span(row).enumerate() {
            out.extend((index > 0).then_some(b','));
            json_elements.json(place, out);
        }
        out.push(b']');
    };
    [Box::new(move |row, out| array::join(span(row), out, |place, out| elements.plain(place, out))), Box::new(json)]
}

fn each<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    write: impl Fn(T::Native, &mut Vec<u8>) -> io::Result<()> + Send + Sync + 'static,
) -> WriteValue {
    let values = array.as_primitive::<T>().values().clone();
    Box::new(move |row, out| in_memory(write(values[row], out)))
}

fn in_memory(written: io::Result<()>) {
    written.expect("writing to memory does not fail");
}

fn literal(value: impl Serialize, out: &mut Vec<u8>) -> io::Result<()> {
    Ok(serde_json::to_writer(out, &value)?)
}

fn float<T: Serialize + Into<f64> + Copy>(value: T, out: &mut Vec<u8>) -> io::Result<()> {
    match value.into() {
        f64::INFINITY => out.write_all(b"Infinity"),
        f64::NEG_INFINITY => out.write_all(b"-Infinity"),
        wide if wide.is_nan() => out.write_all(b"NaN"),
        _ => literal(value, out),
    }
}

fn decimal(value: i128, scale: i8, out: &mut Vec<u8>) -> io::Result<()> {
    let places = usize::from(scale.unsigned_abs());
    if scale > 0 {
        write!(out, "{}{:02$}", if value < 0 { "-" } else { "" }, value.unsigned_abs(), places + 1)?;
        out.insert(out.len() - places, b'.');
    } else {
        literal(value, out)?;
        out.extend(std::iter::repeat_n(b'0', if value == 0 { 0 } else { places }));
    }
    Ok(())
}

fn bytea(value: &[u8], out: &mut Vec<u8>) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    out.extend_from_slice(br"\x");
    out.extend(value.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

fn date(days: i64, out: &mut Vec<u8>) -> io::Result<()> {
    let (year, month, day) = date_of(days);
    if (0..=9999).contains(&year) { write!(out, "{year:04}") } else { write!(out, "{year:+05}") }?;
    write!(out, "-{month:02}-{day:02}")
}

fn time(micros: i64, out: &mut Vec<u8>) -> io::Result<()> {
    let micros = micros.rem_euclid(DAY_MICROS);
    let seconds = micros / SECOND_MICROS;
    write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    fraction((micros % SECOND_MICROS) as u32, 6, out);
    Ok(())
}

fn timestamp(micros: i64, zone: &str, out: &mut Vec<u8>) -> io::Result<()> {
    date(micros.div_euclid(DAY_MICROS), out)?;
    out.push(b'T');
    time(micros, out)?;
    out.write_all(zone.as_bytes())
}

/// Writes a point and `value` as `places` digits, less any trailing zeros.
pub(super) fn fraction(value: u32, places: usize, out: &mut Vec<u8>) {
    if value != 0 {
        in_memory(write!(out, ".{value:0places$}"));
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}
