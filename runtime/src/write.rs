//! Writing to tables.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::RecordBatch;
use serde::Serialize;
use weir_connectors::{Fitted, Given};
use weir_graph::{Catalog, Job, JobId, Kind};
use weir_snapshot::{Chunk, span_bytes};

use crate::coordinator::{Event, KeyDigest, PendingWrite};
use crate::job::find;
use crate::{Error, ErrorKind, Result, Runtime, sql_state};

const MAX_ROW_BYTES: usize = 16 << 20;

/// A column of one write must fit in one Arrow array.
const MAX_WRITE_BYTES: usize = 1 << 30;

/// Changes to tables, which are applied in order and in one epoch, or not at all.
///
/// A row is anything that serializes as a map from column names to values. A missing column is NULL.
///
/// ```
/// # use serde_json::json;
/// # use weir::{Graph, Runtime, Wait, Write};
/// let graph = Graph::builder().table("carts", "id int primary key").table("orders", "cart int, total int").build()?;
/// let weir = Runtime::in_memory(graph).wait()?;
///
/// let checkout = Write::new()
///     .delete("carts", [json!({"id": 7})])
///     .insert("orders", [json!({"cart": 7, "total": 30})])
///     .idempotency_key("checkout-7");
/// assert_eq!(weir.write(checkout.clone()).wait()?, weir.write(checkout).wait()?);
/// assert_eq!(weir.query("select * from orders").run().wait()?.len(), 1);
/// # Ok::<(), weir::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Write {
    changes: Vec<(String, Given)>,
    key: Option<KeyDigest>,
}

impl Write {
    /// A write that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Inserts rows. In a table with a key, each replaces the row that has its key.
    pub fn insert(self, table: impl Into<String>, rows: impl IntoIterator<Item = impl Serialize>) -> Self {
        self.change(table, Given::serialized(rows, 1))
    }

    /// Deletes rows by their keys, or in a table with no key one copy of each. A row that is not there is passed over.
    pub fn delete(self, table: impl Into<String>, rows: impl IntoIterator<Item = impl Serialize>) -> Self {
        self.change(table, Given::serialized(rows, -1))
    }

    /// As [`insert`](Self::insert), for the rows of an Arrow batch. Its columns are matched by name. Those that have
    /// their [type's own Arrow type](crate::Type::arrow) are not copied, and others are cast as a Parquet file's are.
    pub fn insert_batch(self, table: impl Into<String>, batch: RecordBatch) -> Self {
        self.change(table, Given::batch(batch, 1))
    }

    /// As [`delete`](Self::delete), for the rows of an Arrow batch.
    pub fn delete_batch(self, table: impl Into<String>, batch: RecordBatch) -> Self {
        self.change(table, Given::batch(batch, -1))
    }

    /// Makes it safe to repeat: of the writes with this key within a day, only the first is applied.
    pub fn idempotency_key(mut self, key: impl AsRef<str>) -> Self {
        self.key = Some(KeyDigest::of(key.as_ref()));
        self
    }

    fn change(mut self, table: impl Into<String>, rows: Given) -> Self {
        self.changes.push((table.into(), rows));
        self
    }

    /// Checks all of it, and returns each table's changes in order.
    fn decode(&self, catalog: &Catalog) -> Result<BTreeMap<JobId, Chunk>> {
        let (mut tables, mut bytes) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for (number, (name, given)) in (1..).zip(&self.changes) {
            let table = find(catalog, name)?;
            check_writable(table, given.deletes())?;
            let place = |row: usize| format!("table `{name}`, change {number}, row {}", row + 1);
            let fitted = given.fit(&table.schema, false);
            let Fitted { rows, mut bad } =
                fitted.map_err(|cause| Error::invalid(format!("table `{name}`, change {number}: {cause}")))?;
            if let Some((row, cause)) = bad.pop_first() {
                return Err(Error::invalid(format!("{}: {cause}", place(row))));
            }
            check_limits(&rows, bytes, place)?;
            bytes += rows.bytes();
            tables.entry(table.id).or_default().push(rows);
        }
        Ok(tables.into_iter().map(|(table, parts)| (table, Chunk::concat(&parts))).collect())
    }
}

/// Refuses all but a table, and a write that `deletes` from one that is append-only.
pub(crate) fn check_writable(table: &Job, deletes: bool) -> Result<()> {
    let (name, kind) = (&table.name, table.kind());
    let message = match kind {
        Kind::Table if deletes && table.schema.append_only => {
            format!("table `{name}` is append-only, so nothing can be deleted from it")
        }
        Kind::Table => return Ok(()),
        _ => format!("`{name}` is a {kind}, and only a table can be written to"),
    };
    Err(Error::invalid(message).with_state(sql_state::WRONG_OBJECT_TYPE))
}

/// Refuses `rows` if one is too large, or makes a write so which had `before` bytes. `place` names a row.
pub(crate) fn check_limits(rows: &Chunk, before: usize, place: impl FnOnce(usize) -> String) -> Result<()> {
    let Some(row) = first_past_limits(rows, before) else { return Ok(()) };
    let limits = format!("a row may be {} MiB, and a write {} MiB", MAX_ROW_BYTES >> 20, MAX_WRITE_BYTES >> 20);
    Err(Error::new(ErrorKind::TooLarge, format!("{}: {limits}", place(row))))
}

/// The first row that is too large, or that makes a write so which had `before` bytes.
fn first_past_limits(rows: &Chunk, before: usize) -> Option<usize> {
    if rows.bytes() <= MAX_ROW_BYTES && before + rows.bytes() <= MAX_WRITE_BYTES {
        return None;
    }
    let bytes =
        |span: Range<usize>| rows.columns().iter().map(|column| span_bytes(column, span.clone())).sum::<usize>();
    (0..rows.len()).find(|&row| bytes(row..row + 1) > MAX_ROW_BYTES || before + bytes(0..row + 1) > MAX_WRITE_BYTES)
}

/// A handle for writing to one table.
#[derive(Clone, Debug)]
pub struct TableWriter {
    runtime: Runtime,
    name: String,
}

impl TableWriter {
    /// Inserts rows as one [`Write`], and returns its epoch.
    pub async fn insert(&self, rows: impl IntoIterator<Item = impl Serialize>) -> Result<u64> {
        self.runtime.write(Write::new().insert(&self.name, rows)).await
    }

    /// Deletes rows as one [`Write`], and returns its epoch.
    pub async fn delete(&self, rows: impl IntoIterator<Item = impl Serialize>) -> Result<u64> {
        self.runtime.write(Write::new().delete(&self.name, rows)).await
    }

    /// Inserts the rows of an Arrow batch as one [`Write`], and returns its epoch.
    pub async fn insert_batch(&self, batch: RecordBatch) -> Result<u64> {
        self.runtime.write(Write::new().insert_batch(&self.name, batch)).await
    }

    /// Deletes the rows of an Arrow batch as one [`Write`], and returns its epoch.
    pub async fn delete_batch(&self, batch: RecordBatch) -> Result<u64> {
        self.runtime.write(Write::new().delete_batch(&self.name, batch)).await
    }
}

impl Runtime {
    /// Applies a write, and returns its epoch once that is durable and shows in every live view.
    /// If the future is dropped, all of the write is applied or none.
    pub async fn write(&self, write: Write) -> Result<u64> {
        let rows = write.decode(&self.committed().catalog)?;
        let key = write.key;
        drop(write);
        let mut turns = Vec::new();
        for table in rows.keys() {
            turns.push(self.turn_at(*table, false).await?);
        }
        let epoch = self.ask(|reply| Event::Write(PendingWrite::new(rows, key, reply).holding(turns))).await?;
        Ok(epoch.0)
    }

    /// The table of that name.
    pub fn table(&self, name: &str) -> Result<TableWriter> {
        Write::new().insert(name, [(); 0]).decode(&self.committed().catalog)?;
        Ok(TableWriter { runtime: self.clone(), name: name.into() })
    }
}
