//! What is stored of time: the wall time of each epoch, and each move of a relation's watermark.
//!
//! Each is an append-only log of its own. A move is kept as (from, to), so where a watermark stood at an epoch can be
//! read off the first move after it. Only moves that some view has yet to take in need be kept.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use weir_graph::JobId;
use weir_snapshot::{Chunk, Epoch, Owner, Projection, Result, Store};

use crate::Committed;

/// Owns the times of epochs, and all else that the coordinator stores for itself. No job has this id.
pub const COORDINATOR: Owner = Owner(0);

/// Set in the owner of a relation's log of watermarks. No job's id has it.
const WATERMARKS: u64 = 1 << 63;

/// The owner of a relation's log of watermarks.
pub fn watermark_log(relation: JobId) -> Owner {
    Owner(relation.0 | WATERMARKS)
}

/// The job to which a log belongs.
pub fn job_of(owner: Owner) -> JobId {
    JobId(owner.0 & !WATERMARKS)
}

/// A row of a log of watermarks.
pub fn watermark_move(from: Option<i64>, to: i64) -> Chunk {
    let column = |time: Option<i64>| Arc::new(Int64Array::from(vec![time])) as ArrayRef;
    Chunk::from_columns(vec![column(from), column(Some(to))], vec![1])
}

/// The time in a row of either log: that of the epoch, or where the watermark went.
pub(crate) fn time_in(row: &Chunk) -> i64 {
    row.columns()[row.columns().len() - 1].as_primitive::<Int64Type>().value(0)
}

/// The rows of a log, each with its epoch.
pub(crate) type Log = BoxStream<'static, Result<(Epoch, Chunk)>>;

impl Committed {
    pub(crate) fn log(&self, store: &Store, of: Owner, epochs: RangeInclusive<Epoch>, columns: &Projection) -> Log {
        let Some(history) = self.manifest.histories.get(&of) else { return stream::empty().boxed() };
        let rows = history.read_log(store, epochs, columns);
        rows.map_ok(|rows| stream::iter(rows.into_epochs().map(Ok))).try_flatten().boxed()
    }

    /// Where the watermark of `relation` stood at `epoch`, after which some view must be pinning its log.
    pub(crate) async fn watermark_at(&self, store: &Store, relation: JobId, epoch: Epoch) -> Result<Option<i64>> {
        let mut later = self.log(store, watermark_log(relation), epoch.next()..=self.epoch(), &Projection::All);
        Ok(match later.try_next().await? {
            Some((_, first)) => first.columns()[0].as_primitive::<Int64Type>().iter().next().flatten(),
            None => self.progress.get(&relation).and_then(|progress| progress.watermark),
        })
    }
}
