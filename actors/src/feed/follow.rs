//! The Log phase of a view: a cursor on each input's log, in storage while it is behind and in the tail while it is live.

use std::convert::Infallible;
use std::ops::RangeInclusive;

use futures::{StreamExt, TryStreamExt, stream};
use weir_graph::Role;
use weir_snapshot::{Epoch, Owner, Projection, Result};

use super::Feed;
use super::moments::Subject;
use crate::tail::TailCursor;
use crate::times::{Log, time_in};
use crate::{Committed, Fault, Harvest, Incarnation};

pub(super) async fn run(mut feed: Feed<'_>, mut position: Epoch) -> Result<Infallible, Fault> {
    let incarnation @ Incarnation { shared, job, handle, .. } = feed.incarnation;
    let projections = feed.projections();
    feed.moments.resume(incarnation, position).await?;
    loop {
        let (committed, next) = (shared.committed.get(), position.next());
        let is_open = |live_after: &Option<Epoch>| live_after.is_some_and(|after| after < next);
        if let Some(through) = committed.inputs_position(job).filter(|through| next <= *through) {
            let logs = open_logs(&feed, &committed, next..=through, &projections);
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

/// What a log holds.
#[derive(Clone, Copy)]
enum Track {
    /// The changes to the input of this number.
    Rows(usize),
    Times(Subject),
}

fn open_logs(
    feed: &Feed<'_>,
    committed: &Committed,
    epochs: RangeInclusive<Epoch>,
    projections: &[Projection],
) -> Vec<(Track, Log)> {
    let store = feed.incarnation.store();
    let rows = feed.incarnation.job.inputs.iter().zip(projections).enumerate().map(|(number, (input, projection))| {
        (Track::Rows(number), committed.log(&store, Owner(input.id.0), epochs.clone(), projection))
    });
    let times = feed.moments.logs(committed, &store, epochs.clone());
    rows.chain(times.into_iter().map(|(subject, log)| (Track::Times(subject), log))).collect()
}

/// Feeds committed epochs one by one, and skips those that changed nothing for the view.
async fn replay(feed: &mut Feed<'_>, mut logs: Vec<(Track, Log)>, through: Epoch) -> Result<()> {
    let mut heads = Vec::new();
    for (_, log) in &mut logs {
        heads.push(log.try_next().await?);
    }
    let mut ended = None;
    while let Some(epoch) = heads.iter().flatten().map(|(epoch, _)| *epoch).min() {
        for (head, (track, log)) in heads.iter_mut().zip(&mut logs) {
            while let Some((_, rows)) = head.take_if(|(of, _)| *of == epoch) {
                match *track {
                    Track::Rows(input) => feed.send_input(input, epoch, &rows).await,
                    Track::Times(subject) => feed.moments.note(subject, time_in(&rows)),
                }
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
    mut tails: Vec<TailCursor>,
    epoch: Epoch,
    projections: &[Projection],
) -> Result<(), Fault> {
    let (incarnation, store) = (feed.incarnation, &feed.incarnation.store());
    if tails.is_empty() {
        // A view with no input has nothing to wait for but the clock.
        incarnation.shared.issued.wait(|issued| *issued >= epoch).await;
    }
    let inputs = tails.iter_mut().zip(projections).enumerate().map(|(input, (tail, projection))| {
        let chunks = stream::try_unfold(tail, move |tail| async move {
            Result::<_>::Ok(tail.next(store, projection).await?.map(|rows| ((input, rows), tail)))
        });
        chunks.boxed_local()
    });
    let mut chunks = stream::select_all(inputs);
    while let Some((input, rows)) = chunks.try_next().await? {
        feed.send_input(input, epoch, &rows).await;
    }
    drop(chunks);
    for (input, tail) in incarnation.job.inputs.iter().zip(tails) {
        tail.watermark().into_iter().for_each(|time| feed.moments.note(Subject::Watermark(input.id), time));
    }
    feed.moments.read_clock(incarnation, epoch).await?;
    feed.end_epoch(epoch, Harvest::default()).await;
    Ok(())
}

/// The pause that a `refresh` view takes after it has caught up.
async fn rest(Incarnation { shared, job, handle, .. }: &Incarnation, position: Epoch) {
    let Some(period) = job.refresh().filter(|_| job.role == Role::Current) else { return };
    tokio::select! {
        biased;
        () = shared.catch_up_to.wait(|epoch| *epoch > Some(position)) => {}
        () = handle.is_hurried.wait(|is_hurried| *is_hurried) => {}
        () = tokio::time::sleep(period) => {}
    }
}
