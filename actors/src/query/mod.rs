//! A one-shot query: the Snapshot phase alone, on the same actors and operators as a view, storing nothing.

mod answer;

use std::sync::Arc;

use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use weir_graph::plan::Query;
use weir_graph::{JobId, Schema};
use weir_snapshot::{Chunk, Epoch, Projection, Store};

use self::answer::{collect, pass_on};
use crate::dataflow::{Dataflow, Inlets, Layout, Results};
use crate::{Fault, Handle, Shared};

/// A query over fewer bytes than this runs on one actor, beside live work. A larger one gives way to it.
const SMALL_QUERY_BYTES: u64 = 16 << 20;

/// Reads some columns of a relation.
pub type Reader = Box<dyn FnOnce(&Store, &Projection) -> BoxStream<'static, weir_snapshot::Result<Chunk>> + Send>;

/// A relation that a query reads.
pub struct QueryInput {
    /// Its name in the plan.
    pub name: String,
    /// Its columns.
    pub schema: Schema,
    /// About how much there is to read.
    pub bytes: u64,
    /// Reads it.
    pub read: Reader,
}

/// Why a query has no answer.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// Some row has no value, for this reason.
    #[error("{0}")]
    Row(String),
    /// The answer is larger than was allowed.
    #[error("the answer is too large")]
    TooLarge,
    /// It could not run.
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// The rows of the answer, in order, each with the weight 1. Dropping the future stops the query.
pub async fn run_query(
    shared: &Arc<Shared>,
    query: &Query,
    inputs: Vec<QueryInput>,
    max_bytes: usize,
) -> Result<Chunk, QueryError> {
    drive(shared, query, inputs, |results| collect(shared, query, results, max_bytes.min(i32::MAX as usize / 2))).await
}

/// The rows of the answer as they come, each with the weight 1. The query must have no order and retract nothing.
/// It gets only a little ahead of its reader, and an error may follow rows.
pub fn stream_query(
    shared: Arc<Shared>,
    query: Query,
    inputs: Vec<QueryInput>,
) -> BoxStream<'static, Result<Chunk, QueryError>> {
    assert!(query.order.is_empty() && query.plan.schema.append_only, "each row is final as it comes");
    let (sender, parts) = mpsc::channel(0);
    let running = async move { drive(&shared, &query, inputs, |results| pass_on(&query, results, sender)).await };
    let failure = running.into_stream().filter_map(|outcome| std::future::ready(outcome.err().map(Err)));
    futures::stream::select(parts.map(Ok), failure).boxed()
}

/// Runs the query's actors for as long as `take` reads their results.
async fn drive<T, F: Future<Output = Result<T, QueryError>>>(
    shared: &Arc<Shared>,
    query: &Query,
    mut inputs: Vec<QueryInput>,
    take: impl FnOnce(Results) -> F,
) -> Result<T, QueryError> {
    let is_small = inputs.iter().map(|input| input.bytes).sum::<u64>() < SMALL_QUERY_BYTES;
    let handle = Arc::new(Handle::default());
    handle.live_after.update(|live| *live = is_small.then_some(Epoch(0)));
    let lane = shared.environment.lane(is_small);
    let parallelism = if is_small { 1 } else { lane.arbiters.len().min(weir_snapshot::VNODES) };
    let layout = Layout { shared, job: JobId(0), handle: &handle, plan: &query.plan, parallelism, reorders: false };
    let (mut dataflow, inlets, results) = Dataflow::for_query(&layout);
    inputs.sort_by_key(|input| input.bytes);
    tokio::select! {
        biased;
        fault = dataflow.fault() => Err(fault.into()),
        Err(fault) = Fault::catch(feed(shared.store.on(&lane.pool), inlets, inputs)) => Err(fault.into()),
        taken = take(results) => taken,
    }
}

async fn feed(store: Store, mut inlets: Inlets, inputs: Vec<QueryInput>) -> Result<(), Fault> {
    for QueryInput { name, schema, read, .. } in inputs {
        let mut parts = read(&store, &inlets.projection(&name, &schema));
        while let Some(rows) = parts.try_next().await? {
            inlets.send_relation(&name, Epoch(0), &rows).await;
        }
    }
    inlets.send_values(Epoch(0)).await;
    inlets.send_barrier(Epoch(0), Arc::default());
    Ok(())
}
