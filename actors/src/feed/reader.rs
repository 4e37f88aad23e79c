//! Reads a source's connector on a thread that may block, and decodes what it gives.

use std::future::ready;
use std::rc::Rc;
use std::sync::Arc;

use futures::stream::{self, LocalBoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::time::{Instant, sleep, sleep_until};
use weir_connectors::{Batch, Capture, Offsets, PartitionNews, Read, Source};
use weir_graph::Definition;
use weir_snapshot::Time;

use super::read_ahead::ReadAhead;
use crate::pace::{Grant, TokenBucket};
use crate::{Fault, Incarnation, backoff};

/// What reading gives, in the order of the records.
pub(super) enum Input {
    Batch(Box<Batch>),
    /// Anything but records.
    Other(Read),
}

/// What became of the source's partitions before a read, and when that read began.
pub(super) type Heard = (Vec<PartitionNews>, Time);

pub(super) type Inputs<'a> = LocalBoxStream<'a, Result<(Heard, Input), Fault>>;

/// Opens the connector at `offsets`, and reads it at the source's pace, decoding on all cores.
pub(super) fn read(
    incarnation: &Incarnation,
    capture: Option<Arc<dyn Capture>>,
    offsets: Offsets,
    failures: u32,
) -> Inputs<'_> {
    let environment = &incarnation.shared.environment;
    let rate = if let Definition::Source(source) = &incarnation.job.definition { source.rate_limit } else { None };
    let opened = async move {
        if failures > 0 {
            sleep(backoff(failures)).await;
        }
        let (connectors, job) = (Arc::clone(&environment.connectors), incarnation.job.clone());
        let source = match capture {
            Some(capture) => capture.open(&offsets),
            None => environment.io.run(move || connectors.source(&job, &offsets)).await?,
        };
        Ok(Reader { incarnation, source, bucket: TokenBucket::new(rate, Instant::now()), was_idle: false })
    };
    let reads = |reader| stream::try_unfold(reader, |reader: Reader<'_>| Fault::catch(reader.read()));
    let decode = move |read| match read {
        Ok((heard, Read::Records { decode, .. })) => {
            let decoded = environment.foreground.pool.run(decode);
            Fault::catch(async { Ok((heard, Input::Batch(Box::new(decoded.await?)))) }).boxed_local()
        }
        Ok((heard, other)) => ready(Ok((heard, Input::Other(other)))).boxed_local(),
        Err(fault) => ready(Err(fault)).boxed_local(),
    };
    let reads = stream::once(Fault::catch(opened)).map_ok(reads).try_flatten();
    let ahead = Rc::new(ReadAhead::new(incarnation.shared.source_bytes()));
    #[expect(clippy::async_yields_async, reason = "admission is in turn, and decoding is side by side")]
    let admitted = reads.then(move |read| {
        let ahead = ahead.clone();
        async move {
            let count = if let Ok((_, Read::Records { count, .. })) = read { count } else { 0 };
            let room = ahead.admit(count).await;
            decode(read).map(move |input| {
                if let Ok((_, Input::Batch(batch))) = &input {
                    ahead.note(&batch.rows);
                }
                (input, room)
            })
        }
    });
    admitted.buffered(2 * environment.foreground.pool.depth()).map(|(input, _)| input).boxed_local()
}

struct Reader<'a> {
    incarnation: &'a Incarnation,
    source: Box<dyn Source>,
    bucket: TokenBucket,
    was_idle: bool,
}

impl Reader<'_> {
    async fn read(mut self) -> Result<Option<((Heard, Read), Self)>, Fault> {
        let environment = &self.incarnation.shared.environment;
        if self.was_idle {
            sleep(environment.tuning.poll_interval).await;
        }
        let max_rows = loop {
            match self.bucket.grant(Instant::now()) {
                Grant::Rows(rows) => break rows.min(environment.tuning.step_rows),
                Grant::At(then) => sleep_until(then).await,
                Grant::Paused => std::future::pending().await,
            }
        };
        let (mut source, began) = (self.source, (environment.clock)());
        let (read, mut source) = environment.io.run(move || (source.read(max_rows), source)).await;
        let read = read?;
        if let Read::Records { count, .. } = read {
            self.bucket.spend(count as u64);
        }
        let ratio = source.progress().map(|(done, total)| if total == 0 { 1.0 } else { done as f64 / total as f64 });
        self.incarnation.note(|activity| activity.read_ratio = ratio);
        let was_idle = matches!(read, Read::Idle { .. } | Read::Later { .. } | Read::Pending { .. });
        Ok(Some((((source.partitions(), began), read), Self { source, was_idle, ..self })))
    }
}
