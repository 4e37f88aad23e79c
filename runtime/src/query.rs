//! Querying the last commit.

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_actors::{Committed, Phase};
use weir_connectors::json::{RowEncoder, RowReader, to_parameter};
use weir_connectors::named;
use weir_graph::sql::Parameter;
use weir_graph::value::{jsonb, to_text};
use weir_graph::{Column, Job};
use weir_snapshot::{Chunk, Epoch};

use crate::read::{MAX_ANSWER_BYTES, Read};
use crate::{Error, Result, Runtime, error_log};

/// A query that has not run yet. It is made by [`Runtime::query`].
#[derive(Debug)]
#[must_use]
pub struct Query {
    runtime: Runtime,
    sql: String,
    params: Vec<Result<serde_json::Value, String>>,
    max_bytes: usize,
}

/// The rows that a query gave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    /// The epoch at which every relation was read.
    pub epoch: u64,
    /// The columns.
    pub columns: Vec<Column>,
    pub(crate) rows: Chunk,
}

impl Runtime {
    /// A `select` over the last commit. Several relations are all read at one epoch, or the query is refused.
    pub fn query(&self, sql: impl Into<String>) -> Query {
        Query { runtime: self.clone(), sql: sql.into(), params: Vec::new(), max_bytes: MAX_ANSWER_BYTES }
    }

    /// The epoch at which `job` can be read, or why it cannot.
    pub(crate) async fn readable_at(&self, committed: &Committed, job: &Job) -> Result<Epoch> {
        let refusal = match &committed.progress[&job.id].phase {
            Phase::Snapshot { .. } => {
                let message =
                    format!("{} `{}` is still being built: it is in its snapshot phase", job.kind(), job.name);
                return Err(Error::conflict(message).with_help(Some("its status shows how far it has come".into())));
            }
            Phase::Lost { reason } => format!("is failed: {reason}"),
            Phase::Log { position } => {
                match error_log::cause(&self.inner.shared.store, committed, job, *position).await {
                    Some(cause) => format!("is failed: {cause}"),
                    None => return Ok(*position),
                }
            }
        };
        Err(Error::conflict(format!("{} `{}` {refusal}", job.kind(), job.name)))
    }
}

impl Query {
    /// Gives the next of `$1`, `$2`, … a value. It never becomes SQL text.
    pub fn bind(mut self, value: impl Serialize) -> Self {
        self.params.push(to_parameter(&value));
        self
    }

    /// Refuses an answer larger than this. The default, and the most, is 1,000 MiB.
    pub fn max_bytes(mut self, max_bytes: usize) -> Self {
        self.max_bytes = max_bytes.min(MAX_ANSWER_BYTES);
        self
    }

    /// Runs it, and reads each row as a `T`: a struct by its columns' names, or a tuple by their order.
    pub async fn rows<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        self.run().await?.rows()
    }

    /// Runs it. Dropping the future stops it.
    pub async fn run(self) -> Result<Answer> {
        let Self { runtime, sql, params, max_bytes } = self;
        let params = (1..).zip(params).map(|(number, value)| {
            value.map(Parameter::Json).map_err(|cause| Error::invalid(format!("${number}: {cause}")))
        });
        let params: Vec<_> = params.collect::<Result<_>>()?;
        Read { parameters: &params, ..Read::new(&runtime, &sql) }.answer(max_bytes).await
    }
}

impl Answer {
    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The rows, as Arrow. A `jsonb` value is its text.
    pub fn batches(&self) -> Vec<RecordBatch> {
        self.rows.split().map(|rows| named(&self.columns, &rows)).collect()
    }

    /// One column of the rows, as Arrow. A `jsonb` value is its text.
    pub fn values(&self, column: usize) -> Option<ArrayRef> {
        self.rows.columns().get(column).map(jsonb::readable)
    }

    /// One column of the rows, spelled as PostgreSQL sends them to its clients.
    pub fn postgres_text(&self, column: usize) -> Result<StringArray> {
        let found = self.rows.columns().get(column).zip(self.columns.get(column));
        let (values, column) = found.ok_or_else(|| Error::invalid(format!("the answer has no column {column}")))?;
        to_text(values, &column.ty).map_err(|error| Error::invalid(format!("column `{}`: {error}", column.name)))
    }

    /// Each row as a `T`: a struct by its columns' names, or a tuple by their order.
    pub fn rows<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        Ok(RowReader::new(&self.columns, self.rows.columns()).rows(self.len())?)
    }

    /// The answer as `{"epoch": 7, "columns": [{"name": "id", "type": "bigint"}], "rows": [[1]]}`.
    pub fn to_json(&self) -> Vec<u8> {
        let describe = |column: &Column| serde_json::json!({ "name": column.name, "type": column.ty.to_string() });
        let columns: serde_json::Value = self.columns.iter().map(describe).collect();
        let mut out = format!(r#"{{"epoch":{},"columns":{columns},"rows":["#, self.epoch).into_bytes();
        let encoder = RowEncoder::new(&self.columns, self.rows.columns());
        for row in 0..self.len() {
            out.extend((row > 0).then_some(b','));
            encoder.array(row, &mut out);
        }
        out.extend(b"]}");
        out
    }
}
