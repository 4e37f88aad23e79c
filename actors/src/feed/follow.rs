//! The Log phase of a view: a cursor on each input's log, in storage while it is behind and in the tail while it is live.

use std::convert::Infallible;
use std::ops::RangeInclusive;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use weir_graph::Role;
use weir_snapshot::{Chunk, Epoch, Projection, Result};

use super::Feed;
use crate::tail::TailCursor;
use crate::{Committed, Fault, Harvest, Incarnation};

pub(super) async fn run(mut feed: Feed<'_>, mut position: Epoch) -> Result<Infallible, Fault> {
    let incarnation @ Incarnation { shared, job, handle, .. } = feed.incarnation;
    let projections = feed.projections();
    loop {
        let (committed, next) = (shared.committed.get(), position.next());
        let is_open = |live_after: &Option<Epoch>| live_after.is_some_and(|after| after < next);
        if let Some(through) = committed.inputs_position(job).filter(|through| next <= *through) {
            let logs = open_logs(incarnation, &committed, next..=through, &projections);
            drop(committed);
            replay(&mut feed, logs, through).await?;
            position = through;
            rest(incarnation, position).await;
        } else if is_open(&handle.live_after.get())
            && let Some(tails) = job.inputs.iter().map(|input| shared.handle(input.id).tail.lock().read(next)).collect()
        {
            drop(committed);
            follow_tails(&mut feed, tails, next, &projections).await?;
            position = next;
        } else {
            let (seen, flag) = (committed.manifest.number, handle.live_after.get());
            drop(committed);
            tokio::select! {
                biased;
                () = shared.committed.wait(|last| last.manifest.number > seen) => {}
                () = handle.live_after.wait(|now| *now != flag) => {}
            }
        }
    }
}

type Log = BoxStream<'static, Result<(Epoch, Chunk)>>;

fn open_logs(
    incarnation: &Incarnation,
    committed: &Committed,
    epochs: RangeInclusive<Epoch>,
    projections: &[Projection],
) -> Vec<Log> {
    let store = incarnation.store();
    let open = |(input, projection): (&weir_graph::Input, _)| {
        let history = committed.history(input.id).expect("an input that has a position has a history");
        let rows = history.read_log(&store, epochs.clone(), projection);
        rows.map_ok(|rows| stream::iter(rows.into_epochs().map(Ok))).try_flatten().boxed()
    };
    incarnation.job.inputs.iter().zip(projections).map(open).collect()
}

/// Feeds committed epochs one by one, and skips those that changed none of the inputs.
async fn replay(feed: &mut Feed<'_>, mut logs: Vec<Log>, through: Epoch) -> Result<()> {
    let mut heads = Vec::new();
    for log in &mut logs {
        heads.push(log.try_next().await?);
    }
    let mut ended = None;
    while let Some(epoch) = heads.iter().flatten().map(|(epoch, _)| *epoch).min() {
        for (input, (head, log)) in heads.iter_mut().zip(&mut logs).enumerate() {
            while let Some((_, rows)) = head.take_if(|(of, _)| *of == epoch) {
                feed.send_input(input, epoch, &rows).await;
                *head = log.try_next().await?;
            }
        }
        feed.end_epoch(epoch, Harvest::default()).await;
        ended = Some(epoch);
    }
    if ended != Some(through) {
        feed.end_epoch(through, Harvest::default()).await;
    }
    Ok(())
}

/// Feeds one uncommitted epoch, each chunk as soon as any input has it.
async fn follow_tails(
    feed: &mut Feed<'_>,
    tails: Vec<TailCursor>,
    epoch: Epoch,
    projections: &[Projection],
) -> Result<()> {
    let store = &feed.incarnation.store();
    if tails.is_empty() {
        // A view with no input has nothing to wait for but the clock.
        feed.incarnation.shared.issued.wait(|issued| *issued >= epoch).await;
    }
    let inputs = tails.into_iter().zip(projections).enumerate().map(|(input, (tail, projection))| {
        let next = move |mut tail: TailCursor| async move {
            Result::Ok(tail.next(store, projection).await?.map(|rows| ((input, rows), tail)))
        };
        stream::try_unfold(tail, next).boxed_local()
    });
    let mut chunks = stream::select_all(inputs);
    while let Some((input, rows)) = chunks.try_next().await? {
        feed.send_input(input, epoch, &rows).await;
    }
    feed.end_epoch(epoch, Harvest::default()).await;
    Ok(())
}

/// The pause that a `refresh` view takes after it has caught up.
async fn rest(Incarnation { shared, job, handle, .. }: &Incarnation, position: Epoch) {
    let Some(period) = job.refresh().filter(|_| job.role == Role::Current) else { return };
    tokio::select! {
        biased;
        () = shared.hurry_to.wait(|epoch| *epoch > Some(position)) => {}
        () = handle.is_hurried.wait(|is_hurried| *is_hurried) => {}
        () = tokio::time::sleep(period) => {}
    }
}
