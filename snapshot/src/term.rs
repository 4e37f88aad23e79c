//! One term of a [`Sum`](crate::Sum), and how the rows with some marks are found in it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use crate::cache::Item;
use crate::consolidate::consolidate;
use crate::marks::{covers, overlap};
use crate::run::{non_empty, read_blocks, select_blocks, total_bytes};
use crate::{ALL, Key, Marked, Marks, Projection, Result, Rows, Run, Store};

/// Some runs' rows, added or subtracted.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub runs: Vec<Run>,
    /// With none, the rows are consolidated, and marked by the hash of the sum's key. Otherwise they are in any order,
    /// and only those with these marks count.
    pub epochs: Option<RangeInclusive<u64>>,
    pub negated: bool,
}

/// The most blocks that are read as one piece of work.
const BATCH_BLOCKS: usize = 256;

impl Term {
    pub fn sorted(runs: Vec<Run>) -> Self {
        Self { runs, epochs: None, negated: false }
    }

    pub fn unsorted(mut runs: Vec<Run>, epochs: RangeInclusive<u64>) -> Self {
        runs.retain(|run| overlap(&run.summary.marks, &epochs));
        Self { runs, epochs: Some(epochs), negated: false }
    }

    pub fn bytes(&self) -> u64 {
        total_bytes(&self.runs)
    }

    /// The rows of a sorted term that have `marks`, about `batch_bytes` at a time and `depth` batches ahead.
    pub fn read_sorted(
        &self,
        store: &Store,
        marks: &Marks,
        projection: &Projection,
        batch_bytes: u64,
        depth: usize,
    ) -> Rows {
        let runs: Vec<_> = self.runs.iter().filter(|run| marks.reaches(&run.summary.marks)).cloned().collect();
        let reader = Arc::new((store.clone(), marks.clone(), projection.clone()));
        let indexer = reader.clone();
        let batches = stream::iter(runs).then(move |run| {
            let reader = indexer.clone();
            async move {
                let (index, mut batches, mut held) = (run.index(&reader.0).await?, Vec::<Vec<_>>::new(), 0);
                for (number, bytes) in index.find(&reader.1) {
                    match batches.last_mut().filter(|batch| held < batch_bytes && batch.len() < BATCH_BLOCKS) {
                        Some(batch) => batch.push(number),
                        None => {
                            batches.push(vec![number]);
                            held = 0;
                        }
                    }
                    held += bytes;
                }
                // A merge is in the middle of a run of each of its terms, which may be hundreds.
                let index = if reader.1.is_lookup() { index } else { Arc::new(index.without_filters()) };
                Result::Ok(stream::iter(batches).map(move |numbers| Ok((run.clone(), index.clone(), numbers))))
            }
        });
        let reads = batches.try_flatten().map_ok(move |(run, index, numbers)| {
            let reader = reader.clone();
            async move { run.pick(&reader.0, index, numbers, reader.1.clone(), reader.2.clone(), |rows| rows).await }
        });
        self.signed(reads.try_buffered(depth).boxed())
    }

    /// The rows of an unsorted term whose hashes are among `marks`: a sorted and consolidated part for each block.
    pub fn read_unsorted(&self, store: &Store, key: &Key, marks: &Marks, projection: &Projection) -> Rows {
        let (key, marks, projection) = (key.clone(), marks.clone(), projection.clone());
        let (epochs, sought) = (self.epochs.clone().unwrap_or(ALL), marks.clone());
        let blocks = select_blocks(store, self.runs.clone(), epochs.clone(), move |index, block| {
            index.may_hold(block, sought.overlapping(&ALL))
        });
        if marks.is_lookup() {
            let (store, depth) = (store.clone(), store.depth());
            let found = blocks
                .map_ok(move |(run, number)| sorted_copy(store.clone(), run, number, key.clone(), epochs.clone()));
            return self.signed(
                found.try_buffered(depth).map_ok(move |rows| rows.among(&marks).projected(&projection)).boxed(),
            );
        }
        self.signed(read_blocks(store, blocks, Projection::All, move |rows| {
            let chunk = rows.within(&epochs).chunk;
            let (mut chunk, mut found) = (projection.apply(&chunk), key.hashes(&chunk));
            if marks.overlapping(&ALL) != [ALL] {
                chunk = chunk.filter(&found.iter().map(|hash| marks.contains(*hash)).collect::<Vec<_>>().into());
                found.retain(|hash| marks.contains(*hash));
            }
            consolidate(&chunk, &found)
        }))
    }

    fn signed(&self, rows: Rows) -> Rows {
        let negated = self.negated;
        let signed = move |rows: Marked| if negated { Marked { chunk: rows.chunk.negated(), ..rows } } else { rows };
        non_empty(rows).map_ok(signed).boxed()
    }
}

/// A block's rows of `epochs` in the order of `key`. Lookups come back to the same blocks, so it is kept for them.
async fn sorted_copy(store: Store, run: Run, number: usize, key: Key, epochs: RangeInclusive<u64>) -> Result<Marked> {
    let (place, marks) = (run.place(Some(number)), run.index(&store).await?.blocks[number].marks.clone());
    let is_whole = covers(&epochs, &marks);
    if let Some(Item::Sorted(rows)) = store.cache().get(place).filter(|_| is_whole) {
        return Ok(rows);
    }
    let sort = move |rows: Marked| Marked::sorted(&rows.within(&epochs).chunk, &key);
    let rows = run.decode(&store, number, Projection::All, sort).await?;
    if is_whole {
        store.cache().insert(place, Item::Sorted(rows.clone()));
    }
    Ok(rows)
}
