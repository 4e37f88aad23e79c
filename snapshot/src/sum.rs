//! Adding runs up: how contents, net changes and differences are all read.
//!
//! The result comes consolidated and in the order of the key's hash, a range of hashes at a time. Sorted runs are
//! merged as they stream. Unsorted ones are sorted in memory, in several passes if they do not fit.

use std::ops::RangeInclusive;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::block::Block;
use crate::consolidate::consolidate;
use crate::run::{overlap, read_blocks, select_blocks};
use crate::{Chunk, Key, Marked, Projection, Result, Rows, Run, Store};

/// Every mark, whether epoch or hash.
pub const ALL: RangeInclusive<u64> = 0..=u64::MAX;

/// Some runs' rows, added or subtracted.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    runs: Vec<Run>,
    order: Order,
    negated: bool,
}

#[derive(Clone, Debug)]
enum Order {
    /// Consolidated, and marked by the hash of the sum's key.
    Sorted,
    /// In any order. Only rows with these marks count.
    Unsorted(RangeInclusive<u64>),
}

impl Term {
    pub fn sorted(runs: Vec<Run>) -> Self {
        Self { runs, order: Order::Sorted, negated: false }
    }

    pub fn unsorted(mut runs: Vec<Run>, marks: RangeInclusive<u64>) -> Self {
        runs.retain(|run| overlap(&run.summary.marks, &marks));
        Self { runs, order: Order::Unsorted(marks), negated: false }
    }

    fn marks(&self) -> RangeInclusive<u64> {
        match &self.order {
            Order::Sorted => ALL,
            Order::Unsorted(marks) => marks.clone(),
        }
    }

    fn bytes(&self) -> u64 {
        self.runs.iter().map(Run::bytes).sum()
    }

    /// This term's rows within `hashes`, each item sorted and consolidated.
    fn read(&self, store: &Store, key: &Key, hashes: &RangeInclusive<u64>, projection: &Projection) -> Rows {
        let (key, hashes, projection, negated) = (key.clone(), hashes.clone(), projection.clone(), self.negated);
        let sought = (hashes.start() == hashes.end()).then_some(*hashes.start());
        let wanted =
            move |block: &Block| sought.zip(block.filter.as_ref()).is_none_or(|(hash, keys)| keys.may_hold(hash));
        let signed = move |rows: Marked| if negated { Marked { chunk: rows.chunk.negated(), ..rows } } else { rows };
        let Order::Unsorted(marks) = self.order.clone() else {
            let blocks = select_blocks(store, self.runs.clone(), hashes.clone(), wanted);
            return read_blocks(store, blocks, projection, move |rows| signed(rows.within(&hashes)));
        };
        read_blocks(
            store,
            select_blocks(store, self.runs.clone(), marks.clone(), wanted),
            Projection::All,
            move |rows| {
                let chunk = rows.within(&marks).chunk;
                let (mut chunk, mut found) = (projection.apply(&chunk), key.hashes(&chunk));
                if hashes != ALL {
                    chunk = chunk.filter(&found.iter().map(|hash| hashes.contains(hash)).collect::<Vec<_>>().into());
                    found.retain(|hash| hashes.contains(hash));
                }
                signed(consolidate(&chunk, &found))
            },
        )
    }
}

/// A multiset of rows that has not been read yet. It holds its files, so it stays readable whatever is committed next.
#[derive(Clone, Debug)]
pub struct Sum {
    key: Key,
    terms: Vec<Term>,
}

impl Sum {
    pub(crate) fn new(key: Key, terms: impl IntoIterator<Item = Term>) -> Self {
        Self { key, terms: terms.into_iter().filter(|term| !term.runs.is_empty()).collect() }
    }

    /// These rows less those of `other`, which has the same columns.
    #[must_use]
    pub fn minus(mut self, mut other: Self) -> Self {
        for term in &mut other.terms {
            term.negated = !term.negated;
            if other.key != self.key {
                term.order = Order::Unsorted(term.marks());
            }
        }
        self.terms.append(&mut other.terms);
        self
    }

    /// The size of the runs that it adds up.
    pub(crate) fn bytes(&self) -> u64 {
        self.terms.iter().map(Term::bytes).sum()
    }

    /// The sum of the weights.
    pub async fn count(&self, store: &Store) -> Result<i64> {
        let no_columns = Projection::Columns([].into());
        let mut total = 0_i64;
        for term in &self.terms {
            let (marks, sign) = (term.marks(), if term.negated { -1 } else { 1 });
            let covers = |part: &RangeInclusive<u64>| marks.contains(part.start()) && marks.contains(part.end());
            let mut add = |rows: i64| total = total.wrapping_add(rows.wrapping_mul(sign));
            for run in &term.runs {
                if covers(&run.summary.marks) {
                    add(run.summary.net_rows);
                    continue;
                }
                for (number, block) in run.blocks(store).await?.iter().enumerate() {
                    if covers(&block.marks) {
                        add(block.net_rows);
                    } else if overlap(&block.marks, &marks) {
                        add(run
                            .decode(store, number, no_columns.clone(), |rows| rows)
                            .await?
                            .within(&marks)
                            .chunk
                            .net_rows());
                    }
                }
            }
        }
        Ok(total)
    }

    /// All the rows in one chunk, for a sum that is known to be small.
    pub async fn collect(&self, store: &Store) -> Result<Chunk> {
        let chunks: Vec<_> = self.read(store, ALL, &Projection::All).map_ok(|rows| rows.chunk).try_collect().await?;
        Ok(Chunk::concat(&chunks))
    }

    /// The rows whose key's hash is in `hashes`. No two items share a hash.
    pub fn read(&self, store: &Store, hashes: RangeInclusive<u64>, projection: &Projection) -> Rows {
        let (sum, store, projection) = (self.clone(), store.clone(), projection.clone());
        let unsorted = self.terms.iter().filter(|term| matches!(term.order, Order::Unsorted(_))).map(Term::bytes).sum();
        let passes = stream::iter(divide(hashes, unsorted, store.sizes().sort_bytes));
        passes.flat_map(move |hashes| sum.pass(&store, hashes, &projection)).boxed()
    }

    fn pass(&self, store: &Store, hashes: RangeInclusive<u64>, projection: &Projection) -> Rows {
        let (mut lanes, mut unsorted) = (Vec::new(), Vec::new());
        for term in &self.terms {
            let rows = term.read(store, &self.key, &hashes, projection);
            match term.order {
                Order::Sorted => lanes.push(Lane { head: None, rest: Some(rows) }),
                Order::Unsorted(_) => unsorted.push(rows),
            }
        }
        let parts = divide(hashes, self.bytes(), store.sizes().merge_bytes);
        let loaded = async move {
            let sorted: Vec<_> = stream::iter(unsorted).flatten().try_collect().await?;
            lanes.extend(sorted.into_iter().map(|rows| Lane { head: Some(rows), rest: None }));
            Ok(gather(lanes, parts))
        };
        let pool = store.pool().clone();
        let merges = stream::once(loaded).try_flatten().map_ok(move |mut slices: Vec<Marked>| {
            let pool = pool.clone();
            async move {
                if slices.len() == 1 {
                    return Ok(slices.remove(0));
                }
                let merge = move || {
                    let (chunk, hashes) = Marked::unordered(&slices);
                    consolidate(&chunk, &hashes)
                };
                Ok(pool.run(merge).await)
            }
        });
        merges.try_buffered(store.pool().depth()).try_filter(|rows| std::future::ready(!rows.is_empty())).boxed()
    }
}

/// Rows that ascend by hash.
struct Lane {
    head: Option<Marked>,
    rest: Option<Rows>,
}

/// For each of `parts`, the slices of `lanes` that fall in it.
fn gather(
    lanes: Vec<Lane>,
    parts: impl Iterator<Item = RangeInclusive<u64>> + Send + 'static,
) -> BoxStream<'static, Result<Vec<Marked>>> {
    let gathered = stream::try_unfold((lanes, parts), |(mut lanes, mut parts)| async move {
        let Some(part) = parts.next() else { return Ok(None) };
        let mut slices = Vec::new();
        for lane in &mut lanes {
            loop {
                if let Some(head) = &mut lane.head {
                    slices.extend(Some(head.split_to(head.count_through(*part.end()))).filter(|rows| !rows.is_empty()));
                    if !head.is_empty() {
                        break;
                    }
                }
                let Some(rest) = &mut lane.rest else { break };
                lane.head = rest.try_next().await?;
                lane.rest.take_if(|_| lane.head.is_none());
            }
        }
        Ok(Some((slices, (lanes, parts))))
    });
    gathered.try_filter(|slices| std::future::ready(!slices.is_empty())).boxed()
}

/// Cuts `hashes` into equal ranges that each hold about `part_bytes`, of `bytes` spread evenly over all hashes.
fn divide(hashes: RangeInclusive<u64>, bytes: u64, part_bytes: u64) -> impl Iterator<Item = RangeInclusive<u64>> {
    let step = u64::MAX / bytes.div_ceil(part_bytes).max(1);
    let (start, end) = hashes.into_inner();
    let starts = std::iter::successors(Some(start), move |start| start.checked_add(step)?.checked_add(1));
    starts.take_while(move |start| *start <= end).map(move |start| start..=start.saturating_add(step).min(end))
}
