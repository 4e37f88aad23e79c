//! Writes a stream of changes, or of plain rows, in any of a sink's formats.

use std::io::Write;
use std::iter::repeat_n;
use std::sync::Arc;

use anyhow::{bail, ensure};
use arrow::array::{ArrayRef, AsArray, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::datatypes::{Field, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use weir_graph::value::array::spanned;
use weir_graph::value::jsonb::readable;
use weir_graph::{Column, Format, Schema, Type};
use weir_snapshot::{CHUNK_ROWS, Chunk, Epoch};

use crate::value::ValueWriter;
use crate::{csv, json};

/// How much text is gathered before it is written.
const BUFFER_BYTES: usize = 256 << 10;

/// A row group is held in memory until it is written.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// What a sink writes.
#[derive(Clone)]
pub(super) struct Shape {
    format: Format,
    columns: Vec<Column>,
    /// Whether records say their epoch and their sign.
    changes: bool,
    formulas: csv::Formulas,
}

impl Shape {
    pub(super) fn new(format: Format, columns: &[Column], changes: bool) -> anyhow::Result<Self> {
        let shape = Self { format, columns: columns.to_vec(), changes, formulas: csv::Formulas::Kept };
        if let Some(added) =
            shape.added_columns().iter().find(|added| columns.iter().any(|column| column.name == added.name))
        {
            bail!(
                "a {format} sink adds the column `{}`, which the relation already has; rename it in a view",
                added.name
            );
        }
        ensure!(changes || format != Format::DebeziumJson, "a snapshot has no changes to write as {format}");
        Ok(shape)
    }

    pub(super) fn escaping(self, escapes_formulas: bool) -> Self {
        Self { formulas: if escapes_formulas { csv::Formulas::Escaped } else { csv::Formulas::Kept }, ..self }
    }

    pub(super) fn extension(&self) -> &'static str {
        match self.format {
            Format::Csv => "csv",
            Format::Parquet => "parquet",
            _ => "jsonl",
        }
    }

    fn added_columns(&self) -> Vec<Column> {
        let is_flat = self.changes && matches!(self.format, Format::Csv | Format::Parquet);
        ["_epoch", "_diff"].into_iter().filter(|_| is_flat).map(|name| Column::new(name, Type::Bigint)).collect()
    }

    fn all_columns(&self) -> Vec<Column> {
        [self.columns.clone(), self.added_columns()].concat()
    }

    /// An array for each of [`Self::all_columns`].
    fn arrays(&self, epoch: Epoch, rows: &Chunk) -> Vec<ArrayRef> {
        let types: Vec<_> = self.columns.iter().map(|column| column.ty.arrow()).collect();
        let mut arrays = rows.widened(&types).columns()[..types.len()].to_vec();
        if !self.added_columns().is_empty() {
            arrays.push(Arc::new(Int64Array::from_value(epoch.0 as i64, rows.len())));
            arrays.push(Arc::new(Int64Array::from_iter_values(rows.weights().iter().map(|weight| weight.signum()))));
        }
        arrays
    }
}

/// One file or stream in the making. A weight of ±n is n records in every format.
pub(super) struct Encoder<W: Write + Send> {
    shape: Shape,
    output: Output<W>,
}

enum Output<W: Write + Send> {
    Text(W),
    Parquet(Box<ArrowWriter<W>>, SchemaRef),
}

impl<W: Write + Send> Encoder<W> {
    pub(super) fn new(shape: &Shape, mut out: W) -> anyhow::Result<Self> {
        let output = match shape.format {
            Format::Parquet => {
                let stored = |Column { name, ty, .. }| Column::new(name, stored_type(&ty));
                let schema =
                    Schema { columns: shape.all_columns().into_iter().map(stored).collect(), ..Schema::default() }
                        .arrow();
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
                Output::Parquet(Box::new(ArrowWriter::try_new(out, schema.clone(), Some(properties.build()))?), schema)
            }
            Format::Csv => {
                let mut header = Vec::new();
                csv::write_header(&shape.all_columns(), shape.formulas, &mut header);
                out.write_all(&header)?;
                Output::Text(out)
            }
            _ => Output::Text(out),
        };
        Ok(Self { shape: shape.clone(), output })
    }

    pub(super) fn write(&mut self, epoch: Epoch, rows: &Chunk) -> anyhow::Result<()> {
        let shape = &self.shape;
        ensure!(
            shape.changes || rows.weights().iter().all(|weight| *weight >= 0),
            "a snapshot cannot hold a retraction"
        );
        match &mut self.output {
            Output::Text(out) => write_text(shape, epoch, rows, out),
            Output::Parquet(writer, schema) => {
                let rows = Chunk::from_columns(
                    shape.arrays(epoch, rows).iter().map(storable).collect(),
                    rows.weights().clone(),
                );
                let mut write =
                    |rows: &Chunk| Ok(writer.write(&RecordBatch::try_new(schema.clone(), rows.columns().to_vec())?)?);
                if rows.weights().iter().all(|weight| weight.unsigned_abs() == 1) {
                    return write(&rows);
                }
                let mut copies = copies(&rows).map(|row| row as u32).peekable();
                while copies.peek().is_some() {
                    write(&rows.take(&copies.by_ref().take(CHUNK_ROWS).collect::<Vec<_>>()))?;
                }
                Ok(())
            }
        }
    }

    pub(super) fn finish(self) -> anyhow::Result<W> {
        match self.output {
            Output::Text(out) => Ok(out),
            Output::Parquet(writer, _) => Ok(writer.into_inner()?),
        }
    }
}

/// Each row's index, once for each of its copies.
fn copies(rows: &Chunk) -> impl Iterator<Item = usize> {
    rows.weights().iter().enumerate().flat_map(|(row, weight)| repeat_n(row, weight.unsigned_abs() as usize))
}

/// Parquet's own intervals stop at milliseconds and have no sign, so they are written as text, as is `jsonb`.
fn stored_type(ty: &Type) -> Type {
    match ty {
        Type::Interval | Type::Jsonb => Type::Text,
        Type::Array(element) => Type::Array(Box::new(stored_type(element))),
        _ => ty.clone(),
    }
}

/// `array` in its [`stored_type`].
fn storable(array: &ArrayRef) -> ArrayRef {
    if let Some(arrays) = array.as_list_opt::<i32>() {
        let (offsets, elements) = spanned(arrays);
        let elements = storable(&elements);
        let field = Field::new_list_field(elements.data_type().clone(), true);
        return Arc::new(ListArray::new(field.into(), offsets, elements, array.nulls().cloned()));
    }
    if *array.data_type() != Type::Interval.arrow() {
        return readable(array);
    }
    let writer = ValueWriter::new(array);
    Arc::new((0..array.len()).map(|row| writer.text(row)).collect::<StringArray>())
}

fn write_text(shape: &Shape, epoch: Epoch, rows: &Chunk, out: &mut impl Write) -> anyhow::Result<()> {
    let arrays = shape.arrays(epoch, rows);
    let (as_csv, as_json) = (
        csv::RowEncoder::new(&shape.all_columns(), &arrays, shape.formulas),
        json::RowEncoder::new(&shape.columns, &arrays),
    );
    let mut buffer = Vec::new();
    for row in copies(rows) {
        let inserted = rows.weights()[row] > 0;
        match shape.format {
            Format::Csv => as_csv.line(row, &mut buffer),
            Format::DebeziumJson => as_json.event(epoch, row, inserted, &mut buffer),
            _ if shape.changes => as_json.change(epoch, row, inserted, &mut buffer),
            _ => {
                as_json.object(row, &mut buffer);
                buffer.push(b'\n');
            }
        }
        if buffer.len() >= BUFFER_BYTES {
            out.write_all(&buffer)?;
            buffer.clear();
        }
    }
    out.write_all(&buffer)?;
    Ok(out.flush()?)
}
