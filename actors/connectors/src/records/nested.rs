//! Writes Arrow's lists, structs and maps as JSON, from which a column of any type can read them.

use std::sync::Arc;

use anyhow::Context;
use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;

use super::cast::natural_type;
use crate::value::ValueWriter;

/// The type of its elements, if it is any kind of list.
pub(super) fn element(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(field) | DataType::LargeList(field) | DataType::FixedSizeList(field, _) => {
            Some(field.data_type())
        }
        _ => None,
    }
}

/// Each value as JSON text.
pub(super) fn to_json(array: &ArrayRef) -> anyhow::Result<ArrayRef> {
    let (writer, mut out) = (Writer::new(array)?, Vec::new());
    let text = |row| {
        out.clear();
        writer.write(row, &mut out);
        array.is_valid(row).then(|| String::from_utf8_lossy(&out).into_owned())
    };
    Ok(Arc::new((0..array.len()).map(text).collect::<StringArray>()))
}

struct Writer {
    nulls: Option<NullBuffer>,
    shape: Shape,
}

enum Shape {
    Scalar(ValueWriter),
    /// In a row a decimal is a string, but in a document it can be an exact number.
    Decimal(ValueWriter),
    List(OffsetBuffer<i32>, Box<Writer>),
    Map(OffsetBuffer<i32>, ValueWriter, Box<Writer>),
    /// With each name in quotes.
    Struct(Vec<(String, Writer)>),
}

impl Writer {
    fn new(array: &ArrayRef) -> anyhow::Result<Self> {
        let shape = if let Some(element) = element(array.data_type()) {
            let lists = convert(array, &DataType::new_list(element.clone(), true))?;
            let lists = lists.as_list::<i32>();
            Shape::List(lists.offsets().clone(), Box::new(Self::new(lists.values())?))
        } else if let Some(maps) = array.as_map_opt() {
            let keys = ValueWriter::new(&convert(maps.keys(), &DataType::Utf8)?);
            Shape::Map(maps.offsets().clone(), keys, Box::new(Self::new(maps.values())?))
        } else if let Some(structs) = array.as_struct_opt() {
            let members = structs.column_names().into_iter().zip(structs.columns());
            let members = members.map(|(name, values)| Ok((serde_json::to_string(name)?, Self::new(values)?)));
            Shape::Struct(members.collect::<anyhow::Result<_>>()?)
        } else {
            let held = match array.data_type() {
                DataType::UInt64 => DataType::Decimal128(20, 0),
                other => {
                    natural_type(other).with_context(|| format!("a value of type {other} cannot be read"))?.arrow()
                }
            };
            let writer = ValueWriter::new(&convert(array, &held)?);
            if matches!(held, DataType::Decimal128(..)) { Shape::Decimal(writer) } else { Shape::Scalar(writer) }
        };
        Ok(Self { nulls: array.logical_nulls(), shape })
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) {
        let span = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.shape {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => out.extend_from_slice(b"null"),
            Shape::Scalar(values) => values.json(row, out),
            Shape::Decimal(values) => _ = values.plain(row, out),
            Shape::List(offsets, values) => list(*b"[]", span(offsets), out, |place, out| values.write(place, out)),
            Shape::Map(offsets, keys, values) => list(*b"{}", span(offsets), out, |place, out| {
                keys.json(place, out);
                out.push(b':');
                values.write(place, out);
            }),
            Shape::Struct(members) => list(*b"{}", members.iter(), out, |(name, values), out| {
                out.extend(name.bytes().chain([b':']));
                values.write(row, out);
            }),
        }
    }
}

fn convert(array: &ArrayRef, to: &DataType) -> anyhow::Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn list<T>([open, close]: [u8; 2], items: impl Iterator<Item = T>, out: &mut Vec<u8>, write: impl Fn(T, &mut Vec<u8>)) {
    out.push(open);
    for (index, item) in items.enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out);
    }
    out.push(close);
}
