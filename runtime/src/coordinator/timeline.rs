//! The wall time of each epoch, kept as an append-only relation with one row an epoch.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use weir_actors::Committed;
use weir_snapshot::{Chunk, Draft, Epoch, Projection, Result, Store, Time};

use super::COORDINATOR;

pub(super) fn draft(times: &[(Epoch, Time)]) -> Draft {
    let mut draft = Draft::default();
    for (epoch, time) in times {
        draft.push(*epoch, Chunk::from_columns(vec![Arc::new(Int64Array::from(vec![time.0]))], vec![1]));
    }
    draft
}

/// The first of `epochs` whose time is still kept, and that time.
pub(crate) async fn first_of(
    store: &Store,
    committed: &Committed,
    epochs: RangeInclusive<Epoch>,
) -> Result<Option<(Epoch, Time)>> {
    let Some(history) = committed.manifest.histories.get(&COORDINATOR) else { return Ok(None) };
    let first = history.read_log(store, epochs, &Projection::All).try_next().await?;
    let first = first.and_then(|rows| rows.into_epochs().next());
    Ok(first.map(|(epoch, row)| (epoch, Time(row.columns()[0].as_primitive::<Int64Type>().value(0)))))
}

/// The last epoch before `time`, unless `time` is before all that are kept.
pub(crate) async fn last_before(store: &Store, committed: &Committed, time: Time) -> Result<Option<Epoch>> {
    let (mut found, mut low, mut high) = (None, Epoch(0), committed.epoch());
    while low <= high {
        let middle = Epoch(low.0.midpoint(high.0));
        match first_of(store, committed, middle..=high).await? {
            Some((epoch, then)) if then < time => (found, low) = (Some(epoch), epoch.next()),
            _ if middle == Epoch(0) => break,
            _ => high = middle.previous(),
        }
    }
    Ok(found)
}
