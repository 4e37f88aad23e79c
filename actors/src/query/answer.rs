//! From what a query's actors send to its answer: ordered, cut to its offset and limit, and with a row for each copy.

use arrow::array::AsArray;
use arrow::compute::lexsort_to_indices;
use futures::SinkExt;
use futures::channel::mpsc;
use weir_graph::plan::Query;
use weir_snapshot::{CHUNK_ROWS, Chunk};

use super::QueryError;
use crate::dataflow::{Message, Results};
use crate::{Fault, Shared};

/// A query that has made this many errors has failed, whether or not some would cancel.
const MAX_ERRORS: usize = 1 << 20;

/// The same for a query whose rows are passed on as they come, and which has no account of its own.
const MAX_STREAMED_ERROR_BYTES: usize = 4 << 20;

/// An answer is in memory this many times over while it is joined, sorted and encoded.
const COPIES: usize = 3;

/// The whole answer, once the last of it has come.
pub(super) async fn collect(
    shared: &Shared,
    query: &Query,
    mut results: Results,
    max_bytes: usize,
) -> Result<Chunk, QueryError> {
    // If no row can be retracted, those past the limit can be let go as they come.
    let wanted = query.limit.filter(|_| query.plan.schema.append_only).map(|limit| limit.saturating_add(query.offset));
    let (mut chunks, mut rows, mut bytes) = (Vec::new(), 0, 0);
    let (mut errors, mut error_count, mut error_bytes) = (Vec::new(), 0, 0);
    let mut account = shared.memory.open(None);
    let mut hold = |bytes: usize| {
        let is_refused = account.report(bytes.saturating_mul(COPIES) as u64);
        if is_refused { Err(QueryError::from(Fault::OutOfMemory(shared.memory.for_queries()))) } else { Ok(()) }
    };
    while results.senders > 0 && !(query.order.is_empty() && wanted.is_some_and(|wanted| rows >= wanted)) {
        tokio::select! {
            biased;
            Some(error) = results.errors.recv() => {
                (error_count, error_bytes) = (error_count + error.len(), error_bytes + error.bytes());
                errors.push(error);
                if error_count > MAX_ERRORS || hold(bytes + error_bytes).is_err() {
                    break;
                }
            }
            Some((_, message)) = results.inbox.recv() => match message {
                Message::Barrier(_) => results.senders -= 1,
                Message::Rows { rows: chunk, .. } => {
                    (rows, bytes) = (rows + chunk.len(), bytes + chunk.bytes());
                    chunks.push(chunk);
                }
            },
            // An actor has failed, and says so itself.
            else => std::future::pending().await,
        }
        let is_crowded = wanted.is_some_and(|wanted| rows > wanted.saturating_mul(2).max(8 * CHUNK_ROWS));
        if is_crowded || bytes / 2 > max_bytes || hold(bytes + error_bytes).is_err() {
            let kept = first_rows(query, chunks, wanted);
            (rows, bytes, chunks) = (kept.len(), kept.bytes(), vec![kept]);
            if bytes > max_bytes {
                return Err(QueryError::TooLarge);
            }
            // With no room to spare, it would sort again for each chunk.
            hold(bytes + bytes / 8 + error_bytes)?;
        }
    }
    check_errors(errors, &mut results)?;
    let end = query.limit.map(|limit| limit.saturating_add(query.offset));
    expand(query, &first_rows(query, chunks, end), max_bytes, hold)
}

/// Gives `reader` the answer as it comes.
pub(super) async fn pass_on(
    query: &Query,
    mut results: Results,
    mut reader: mpsc::Sender<Chunk>,
) -> Result<(), QueryError> {
    let (mut skip, mut left) = (query.offset, query.limit.unwrap_or(usize::MAX));
    let (mut errors, mut error_bytes) = (Vec::new(), 0);
    while results.senders > 0 && left > 0 && error_bytes < MAX_STREAMED_ERROR_BYTES {
        tokio::select! {
            biased;
            Some(error) = results.errors.recv() => {
                error_bytes += error.bytes();
                errors.push(error);
            }
            Some((_, message)) = results.inbox.recv() => match message {
                Message::Barrier(_) => results.senders -= 1,
                // The credit is kept until the reader has the rows.
                Message::Rows { rows, credit: _credit, .. } => {
                    for rows in rows.split_copies() {
                        let copies = (0..).zip(rows.weights()).flat_map(|(row, weight)| (0..*weight).map(move |_| row));
                        let taken: Vec<u32> = copies.skip(skip).take(left).collect();
                        (skip, left) = (skip.saturating_sub(rows.net_rows() as usize), left - taken.len());
                        let is_whole = taken.len() == rows.len() && rows.net_rows() as usize == rows.len();
                        let rows = if is_whole { rows } else { rows.take_weighted(&taken, vec![1; taken.len()]) };
                        if !rows.is_empty() && reader.send(rows).await.is_err() || left == 0 {
                            break;
                        }
                    }
                }
            },
            else => std::future::pending().await,
        }
    }
    check_errors(errors, &mut results)?;
    if results.senders > 0 && left > 0 { Err(QueryError::TooLarge) } else { Ok(()) }
}

/// Fails with one of the errors that are left when all have been added up.
fn check_errors(mut errors: Vec<Chunk>, results: &mut Results) -> Result<(), QueryError> {
    errors.extend(std::iter::from_fn(|| results.errors.try_recv().ok()));
    if let [messages, records] = Chunk::concat(&errors).consolidated().columns()
        && !messages.is_empty()
    {
        let (message, record) = (messages.as_string::<i32>().value(0), records.as_string::<i32>().value(0));
        return Err(QueryError::Row(crate::errors::describe(message, record)));
    }
    Ok(())
}

/// The first `limit` weighted rows of `chunks`, in the query's order.
fn first_rows(query: &Query, chunks: Vec<Chunk>, limit: Option<usize>) -> Chunk {
    let mut rows = Chunk::concat(&chunks);
    drop(chunks);
    if rows.weights().iter().any(|weight| *weight < 0) {
        rows = rows.consolidated();
    }
    if query.order.is_empty() || rows.is_empty() {
        return rows.slice(0, rows.len().min(limit.unwrap_or(usize::MAX)));
    }
    let columns = query.order.iter().flat_map(|key| weir_operators::sort_columns(&rows.columns()[key.column], *key));
    let order = lexsort_to_indices(&columns.collect::<Vec<_>>(), limit);
    rows.take(order.expect("every type that a plan uses has an order").values())
}

/// The answer: a row for each copy, within the offset and the limit.
fn expand(
    query: &Query,
    rows: &Chunk,
    max_bytes: usize,
    mut hold: impl FnMut(usize) -> Result<(), QueryError>,
) -> Result<Chunk, QueryError> {
    if rows.is_empty() {
        let columns = query.columns.iter().map(|column| arrow::array::new_empty_array(&column.ty.arrow()));
        return Ok(Chunk::from_columns(columns.collect(), Vec::new()));
    }
    let rows = rows.project(&(0..query.columns.len()).collect::<Vec<_>>());
    let (mut skip, mut left) = (query.offset, query.limit.unwrap_or(usize::MAX));
    let (mut indices, mut bytes) = (Vec::new(), rows.bytes());
    for (row, weight) in (0..).zip(rows.weights()) {
        let copies = usize::try_from(*weight).unwrap_or(0);
        let taken = copies.saturating_sub(skip).min(left);
        (skip, left) = (skip.saturating_sub(copies), left - taken);
        if taken > 1 {
            bytes = bytes.saturating_add(rows.slice(row as usize, 1).bytes().saturating_mul(taken - 1));
        }
        if bytes > max_bytes {
            return Err(QueryError::TooLarge);
        }
        if taken > 1 {
            hold(bytes)?;
        }
        indices.extend(std::iter::repeat_n(row, taken));
    }
    Ok(rows.take_weighted(&indices, vec![1; indices.len()]))
}
