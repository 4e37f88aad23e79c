//! Writes rows and change records as JSON.

use arrow::array::ArrayRef;
use weir_graph::Column;
use weir_snapshot::{Chunk, Epoch};

use crate::value::ValueWriter;

/// Writes the rows of some arrays, in any order.
pub struct RowEncoder {
    /// Each column's quoted name and colon, and its values.
    columns: Vec<(String, Option<ValueWriter>)>,
}

impl RowEncoder {
    /// An encoder of the rows of `arrays`. Columns past the last array were added later, and are NULL.
    pub fn new(columns: &[Column], arrays: &[ArrayRef]) -> Self {
        let column = |(index, column): (usize, &Column)| {
            let writer = arrays.get(index).map(|array| ValueWriter::typed(array, &column.ty));
            (format!("{}:", serde_json::Value::from(column.name.as_str())), writer)
        };
        Self { columns: columns.iter().enumerate().map(column).collect() }
    }

    /// Appends a row as `[1,"a"]`.
    pub fn array(&self, row: usize, out: &mut Vec<u8>) {
        out.push(b'[');
        self.members(row, false, out);
        out.push(b']');
    }

    /// Appends a row as `{"id":1,"name":"a"}`.
    pub fn object(&self, row: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        self.members(row, true, out);
        out.push(b'}');
    }

    /// Appends the record, and its newline, of one copy of a row coming or going.
    pub(crate) fn change(&self, epoch: Epoch, row: usize, inserted: bool, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"epoch":"#);
        serde_json::to_writer(&mut *out, &epoch).expect("writing to memory does not fail");
        out.extend_from_slice(if inserted { br#","diff":1,"row":"# } else { br#","diff":-1,"row":"# });
        self.object(row, out);
        out.extend_from_slice(b"}\n");
    }

    /// The same as a Debezium event.
    pub(crate) fn event(&self, epoch: Epoch, row: usize, inserted: bool, out: &mut Vec<u8>) {
        out.extend_from_slice(if inserted { br#"{"before":null,"after":"# } else { br#"{"before":"# });
        self.object(row, out);
        let rest = if inserted { r#""op":"c""# } else { r#""after":null,"op":"d""# };
        out.extend_from_slice(format!(",{rest},\"source\":{{\"epoch\":{epoch}}}}}\n").as_bytes());
    }

    fn members(&self, row: usize, named: bool, out: &mut Vec<u8>) {
        for (index, (name, writer)) in self.columns.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            if named {
                out.extend_from_slice(name.as_bytes());
            }
            match writer {
                Some(writer) => writer.json(row, out),
                None => out.extend_from_slice(b"null"),
            }
        }
    }
}

/// Appends change records, one a line. A weight of ±n is n records with a `diff` of ±1.
pub(crate) fn write_changes(epoch: Epoch, rows: &Chunk, columns: &[Column], out: &mut Vec<u8>) {
    let encoder = RowEncoder::new(columns, rows.columns());
    for (row, weight) in rows.weights().iter().enumerate() {
        (0..weight.unsigned_abs()).for_each(|_| encoder.change(epoch, row, *weight > 0, out));
    }
}
