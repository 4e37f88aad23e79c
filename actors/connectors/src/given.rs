//! Rows as a program gives them, before the columns that they must fit are known.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use serde::Serialize;
use weir_graph::{Column, Schema, nearest};
use weir_snapshot::Chunk;

use crate::json::{RowDecoder, write_json};
use crate::records::BadRows;
use crate::records::cast::fit_column;
use crate::value::excerpt;

/// Inserts or deletes, in order.
#[derive(Clone, Debug)]
pub struct Given {
    weight: i64,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    /// Objects end to end, and where each ends.
    Json(String, Vec<usize>),
    Arrow(RecordBatch),
    /// Why they could not be serialized.
    Broken(String),
}

/// What [`Given::fit`] makes of rows.
#[derive(Debug)]
pub struct Fitted {
    /// The good ones.
    pub rows: Chunk,
    /// What is wrong with each of the others, by its place.
    pub bad: BTreeMap<usize, String>,
}

impl Given {
    /// Rows that serialize as maps from column names to values.
    pub fn serialized(rows: impl IntoIterator<Item = impl Serialize>, weight: i64) -> Self {
        let mut text = Vec::new();
        let ends = rows.into_iter().map(|row| write_json(&row, &mut text).map(|()| text.len()));
        let form = ends.collect::<Result<Vec<_>, _>>().and_then(|ends| {
            String::from_utf8(text).map(|text| Form::Json(text, ends)).map_err(|error| error.to_string())
        });
        Self { weight, form: form.unwrap_or_else(Form::Broken) }
    }

    /// The rows of a batch, whose columns are known by their names.
    pub fn batch(batch: RecordBatch, weight: i64) -> Self {
        Self { weight, form: Form::Arrow(batch) }
    }

    /// Whether they are deletes.
    pub fn deletes(&self) -> bool {
        self.weight < 0
    }

    /// How many rows there are. Those that could not be serialized count as one.
    pub fn count(&self) -> usize {
        match &self.form {
            Form::Json(_, ends) => ends.len(),
            Form::Arrow(batch) => batch.num_rows(),
            Form::Broken(_) => 1,
        }
    }

    /// A row as text.
    pub(crate) fn record(&self, row: usize) -> String {
        match &self.form {
            Form::Json(text, ends) => text[start(ends, row)..ends[row]].to_owned(),
            Form::Arrow(batch) => {
                let value = |column: &ArrayRef| array_value_to_string(column, row).unwrap_or_else(|_| "?".into());
                batch.columns().iter().map(value).collect::<Vec<_>>().join(", ")
            }
            Form::Broken(_) => String::new(),
        }
    }

    /// Makes them rows of `schema`, or says why none can be. Unless it `goes_on`, it may stop at the first bad one.
    ///
    /// A missing column is NULL, and an unknown one is an error. A delete by a key needs only the key.
    pub fn fit(&self, schema: &Schema, goes_on: bool) -> Result<Fitted, String> {
        match &self.form {
            Form::Json(text, ends) => {
                let (mut decoder, mut bad) = (RowDecoder::new(schema), BTreeMap::new());
                for (row, end) in ends.iter().enumerate() {
                    if let Err(cause) = decoder.push(&text[start(ends, row)..*end], self.weight) {
                        bad.insert(row, cause.0);
                        if !goes_on {
                            break;
                        }
                    }
                }
                Ok(Fitted { rows: decoder.finish(), bad })
            }
            Form::Arrow(batch) => self.fit_batch(batch, schema),
            Form::Broken(cause) => Err(cause.clone()),
        }
    }

    fn fit_batch(&self, batch: &RecordBatch, schema: &Schema) -> Result<Fitted, String> {
        let (names, mut given) = (schema.columns.iter().map(|column| column.name.as_str()), BTreeMap::new());
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let (name, folded) = (field.name(), field.name().trim().to_lowercase());
            let exact = names.clone().position(|other| other == name);
            let Some(place) = exact.or_else(|| names.clone().position(|other| other.trim().to_lowercase() == folded))
            else {
                let hint = nearest(name, names).map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
                return Err(format!("unknown column `{}`{hint}", excerpt(name)));
            };
            if given.insert(place, array.clone()).is_some() {
                return Err(format!("column `{name}` is given twice"));
            }
        }
        let (key, len, mut bad) = (schema.key.as_deref(), batch.num_rows(), BadRows::default());
        let fit = |(place, column): (usize, &Column)| {
            let nullable = match key {
                Some(key) => !key.contains(&place) && (column.nullable || self.deletes()),
                None => column.nullable,
            };
            let mut column = column.clone();
            column.nullable = nullable;
            match given.remove(&place) {
                None if nullable => Ok(new_null_array(&column.ty.arrow(), len)),
                array => {
                    let array = array.unwrap_or_else(|| new_null_array(&DataType::Utf8, len));
                    fit_column(&array, &column, &mut bad)
                }
            }
        };
        let columns = schema.columns.iter().enumerate().map(fit).collect::<Result<_, _>>()?;
        let (mut rows, BadRows(bad)) = (Chunk::from_columns(columns, vec![self.weight; len]), bad);
        if !bad.is_empty() {
            rows = rows.filter(&(0..len).map(|row| Some(!bad.contains_key(&row))).collect::<BooleanArray>());
        }
        Ok(Fitted { rows, bad })
    }
}

fn start(ends: &[usize], row: usize) -> usize {
    row.checked_sub(1).map_or(0, |before| ends[before])
}

/// The values that a function gave, as those of `column`.
pub fn fit_values(values: &ArrayRef, column: &Column) -> Result<ArrayRef, String> {
    let mut bad = BadRows::default();
    let values = fit_column(values, column, &mut bad)?;
    bad.0.pop_first().map_or(Ok(values), |(_, cause)| Err(cause))
}
