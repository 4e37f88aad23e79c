//! A subscription as the rows of a statement.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, new_null_array};
use futures::{StreamExt, TryStreamExt};
use weir_graph::sql::statement::Name;
use weir_snapshot::Chunk;

use super::outcome::Source;
use super::{Rows, Session};
use crate::{Answer, Column, Error, Event, Result, Type};

impl Session {
    /// Each change, after its epoch and its diff. The end of an epoch is a row whose diff is 0.
    pub(super) async fn subscribe(&self, name: &Name, since: Option<u64>, with_progress: bool) -> Result<Rows> {
        let job = self.find(name)?;
        let events = self.runtime.subscribe(&job.name).since(since).await?;
        let marks = ["_epoch", "_diff"].map(|name| Column::new(name, Type::Bigint));
        let columns: Vec<_> = marks.into_iter().chain(job.schema.columns.iter().cloned()).collect();
        let (shown, types): (_, Vec<_>) =
            (columns.clone(), job.schema.columns.iter().map(|column| column.ty.arrow()).collect());
        let part = move |event: Event| {
            let (epoch, diffs, values) = match &event {
                Event::Rows(changes) => (changes.epoch(), changes.diffs(), changes.chunk().columns().to_vec()),
                Event::Through(epoch) => (*epoch, &[0][..], types.iter().map(|ty| new_null_array(ty, 1)).collect()),
            };
            let marks = [Int64Array::from_value(epoch as i64, diffs.len()), Int64Array::from(diffs.to_vec())];
            let values = marks.into_iter().map(|marks| Arc::new(marks) as ArrayRef).chain(values).take(columns.len());
            Answer {
                epoch,
                columns: columns.clone(),
                rows: Chunk::from_columns(values.collect(), vec![1; diffs.len()]),
            }
        };
        let events =
            events.try_filter(move |event| std::future::ready(with_progress || matches!(event, Event::Rows(_))));
        // A subscription ends by itself only when the runtime does, which is no success.
        let parts = events.map_ok(part).chain(futures::stream::iter([Err(Error::closed())]));
        Ok(Rows { columns: shown, source: Source::Parts(parts.boxed()) })
    }
}
