//! Writes rows as CSV.

use arrow::array::ArrayRef;
use weir_graph::{Column, Type};

use crate::value::ValueWriter;

/// What becomes of text that a spreadsheet would run as a formula.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Formulas {
    /// It is written as it is.
    Kept,
    /// It gets a `'` before it.
    Escaped,
}

impl Formulas {
    /// For the field that is all of `out` from `start` on, quoted or not.
    fn escape_from(self, start: usize, out: &mut Vec<u8>) {
        if self == Self::Escaped {
            let first = start + usize::from(out.get(start) == Some(&b'"'));
            let starts = |text: &[u8], any_of: &[u8]| text.first().is_some_and(|byte| any_of.contains(byte));
            if starts(&out[first..], b"\t\r\n") || starts(out[first..].trim_ascii_start(), b"=+-@") {
                out.insert(first, b'\'');
            }
        }
    }
}

/// Appends the line that names `columns`.
pub fn write_header(columns: &[Column], formulas: Formulas, out: &mut Vec<u8>) {
    for (index, column) in columns.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        let start = out.len();
        out.extend_from_slice(column.name.as_bytes());
        quote_from(start, out);
        formulas.escape_from(start, out);
    }
    out.push(b'\n');
}

/// Appends a line for each row of `arrays`.
pub fn write_rows(columns: &[Column], arrays: &[ArrayRef], formulas: Formulas, out: &mut Vec<u8>) {
    let encoder = RowEncoder::new(columns, arrays, formulas);
    (0..arrays.first().map_or(0, |array| array.len())).for_each(|row| encoder.line(row, out));
}

/// Writes the rows of some arrays, in any order.
pub(crate) struct RowEncoder {
    writers: Vec<(ValueWriter, Formulas)>,
}

impl RowEncoder {
    /// An encoder of the rows of `arrays`.
    pub(crate) fn new(columns: &[Column], arrays: &[ArrayRef], formulas: Formulas) -> Self {
        let writer = |(array, column): (&ArrayRef, &Column)| {
            (ValueWriter::typed(array, &column.ty), if column.ty == Type::Text { formulas } else { Formulas::Kept })
        };
        Self { writers: arrays.iter().zip(columns).map(writer).collect() }
    }

    /// Appends a row and its newline.
    pub(crate) fn line(&self, row: usize, out: &mut Vec<u8>) {
        for (index, (writer, formulas)) in self.writers.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            let start = out.len();
            writer.csv(row, out);
            formulas.escape_from(start, out);
        }
        out.push(b'\n');
    }
}

/// Quotes the field that is all of `out` from `start` on, if a reader could take it for anything else.
pub(crate) fn quote_from(start: usize, out: &mut Vec<u8>) {
    let field = &out[start..];
    let padded = field.trim_ascii().len() < field.len();
    if field.is_empty() || padded || field.iter().any(|byte| b",\"\n\r;\t|".contains(byte)) {
        let field = out.split_off(start);
        out.push(b'"');
        for byte in field {
            out.extend(std::iter::repeat_n(byte, if byte == b'"' { 2 } else { 1 }));
        }
        out.push(b'"');
    }
}
