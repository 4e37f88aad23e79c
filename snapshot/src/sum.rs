//! Adding runs up: how contents, net changes, differences and evicted state are all read.
//!
//! The result comes consolidated and in the order of the key's hash. Sorted runs are merged as they stream. Unsorted
//! ones are sorted in memory. If they do not fit, they are sorted into runs first, or read in several passes.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use arrow::array::AsArray;
use arrow::datatypes::TimestampMicrosecondType;
use futures::{StreamExt, TryStreamExt, stream};

use crate::encoder::Layout;
use crate::marks::{covers, overlap};
use crate::merge::{Lane, merge};
use crate::pack::Packer;
use crate::pile::Lapsed;
use crate::run::{non_empty, read_runs};
use crate::term::Term;
use crate::{ALL, Chunk, Key, Marked, Marks, Projection, Result, Rows, Sizes, Store};

/// Sorting rows into runs costs about as much as this many passes over them.
const MOST_PASSES: u64 = 4;

/// A multiset of rows that has not been read yet. It holds its files, so it stays readable whatever is committed next.
#[derive(Clone, Debug)]
pub struct Sum {
    key: Key,
    terms: Vec<Term>,
    in_memory: Vec<Marked>,
    /// Which rows are left out.
    pub(crate) lapsed: Lapsed,
}

impl Sum {
    pub(crate) fn new(key: Key, terms: impl IntoIterator<Item = Term>) -> Self {
        let terms = terms.into_iter().filter(|term| !term.runs.is_empty()).collect();
        Self { key, terms, in_memory: Vec::new(), lapsed: Lapsed::default() }
    }

    /// These rows less those of a relation that has the same columns.
    #[must_use]
    pub fn minus(mut self, mut other: Self) -> Self {
        for term in &mut other.terms {
            term.negated = !term.negated;
            if other.key != self.key {
                term.epochs.get_or_insert(ALL);
            }
        }
        self.terms.append(&mut other.terms);
        self
    }

    /// These rows and later changes to them: those of `stored`, and `sorted` ones that are in memory.
    #[must_use]
    pub fn plus(mut self, mut stored: Self, sorted: &[Marked]) -> Self {
        self.terms.append(&mut stored.terms);
        self.in_memory.extend_from_slice(sorted);
        self.lapsed.add(&stored.lapsed);
        self
    }

    /// The size of the runs that it adds up.
    pub fn bytes(&self) -> u64 {
        self.terms.iter().map(Term::bytes).sum()
    }

    /// The sum of the weights.
    pub async fn count(&self, store: &Store) -> Result<i64> {
        let no_columns = Projection::Columns([].into());
        let mut total = self.in_memory.iter().fold(0_i64, |sum, rows| sum.wrapping_add(rows.chunk.net_rows()));
        for term in &self.terms {
            let (marks, sign) = (term.epochs.clone().unwrap_or(ALL), if term.negated { -1 } else { 1 });
            let mut add = |rows: i64| total = total.wrapping_add(rows.wrapping_mul(sign));
            for run in &term.runs {
                if covers(&marks, &run.summary.marks) {
                    add(run.summary.net_rows);
                    continue;
                }
                for (number, block) in run.index(store).await?.blocks.iter().enumerate() {
                    if covers(&marks, &block.marks) {
                        add(block.net_rows);
                    } else if overlap(&block.marks, &marks) {
                        let rows = run.decode(store, number, no_columns.clone(), |rows| rows).await?;
                        add(rows.within(&marks).chunk.net_rows());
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

    /// The rows whose key's hash is among `marks`. No two items share a hash.
    pub fn read(&self, store: &Store, marks: impl Into<Marks>, projection: &Projection) -> Rows {
        let (mut sum, store, projection) = (self.clone(), store.clone(), projection.clone());
        let marks = marks.into().without(&self.lapsed.marks);
        // A process that only reads cannot sort into runs, but has the memory that a writer gives to its jobs.
        let sort_bytes = store.sizes().sort_bytes.saturating_mul(if store.has_committed() { 1 } else { 4 });
        if marks.is_lookup() && (self.terms.len() > 2 * store.sizes().small_runs || self.unsorted_bytes() > sort_bytes)
        {
            store.note_strain();
        }
        let passes = async move {
            let to_sort = (sum.unsorted_bytes() as f64 * marks.fraction()) as u64;
            if !marks.is_lookup() && to_sort > MOST_PASSES * sort_bytes && store.has_committed() {
                match sum.sorted(&store).await {
                    Err(error) if error.is_passing() => {}
                    sorted => sum = sorted?,
                }
            }
            let passes = divide_hashes(if marks.is_lookup() { 0 } else { sum.unsorted_bytes() }, sort_bytes);
            let passes = passes.map(move |span| marks.within(&span)).filter(|marks| marks.reaches(&ALL));
            Result::Ok(stream::iter(passes).flat_map(move |marks| sum.pass(&store, &marks, &projection)))
        };
        let rows = stream::once(passes).try_flatten();
        let Some((column, floor)) = self.lapsed.floor else { return rows.boxed() };
        let unexpired = move |rows: Marked| {
            let times = rows.chunk.columns()[column].as_primitive::<TimestampMicrosecondType>();
            let kept = (0..).zip(times).filter(|(_, time)| time.is_none_or(|time| time >= floor));
            rows.take(&kept.map(|(row, _)| row).collect::<Vec<_>>())
        };
        non_empty(rows.map_ok(unexpired))
    }

    fn unsorted_bytes(&self) -> u64 {
        self.terms.iter().filter(|term| term.epochs.is_some()).map(Term::bytes).sum()
    }

    /// The same sum with its unsorted rows written out again, in sorted runs that last as long as it does.
    async fn sorted(&self, store: &Store) -> Result<Self> {
        let (sizes, mut terms) = (store.sizes(), Vec::new());
        for term in &self.terms {
            let Some(epochs) = term.epochs.clone() else {
                terms.push(term.clone());
                continue;
            };
            let mut rows = read_runs(store, term.runs.clone(), epochs, Projection::All).fuse();
            let (mut packer, mut layers) = (Packer::new(store.clone(), sizes.file_bytes), Vec::new());
            while !rows.is_done() {
                let (mut in_memory, mut bytes) = (Vec::new(), 0);
                while bytes < sizes.sort_bytes
                    && let Some(Marked { chunk, .. }) = rows.try_next().await?
                {
                    let key = self.key.clone();
                    bytes += chunk.bytes() as u64;
                    in_memory.push(store.pool().run(move || Marked::sorted(&chunk, &key)).await);
                }
                let part = Self { in_memory, ..Self::new(self.key.clone(), []) };
                layers.push(packer.add_rows(part.pass(store, &ALL.into(), &Projection::All), Layout::Sorted).await?);
            }
            let runs = packer.finish().await?;
            terms.extend(
                layers.into_iter().map(|layer| Term { negated: term.negated, ..Term::sorted(runs[layer].to_vec()) }),
            );
        }
        // A merge holds a few blocks and an index for each term, so a great many are merged in stages.
        let most = (sizes.merge_bytes as usize / sizes.block_bytes / 4).max(4);
        while terms.len() > most {
            terms.sort_by_key(|term| Reverse(term.bytes()));
            let smallest = Self::new(self.key.clone(), terms.split_off((terms.len() - most).max(most - 1)));
            let mut packer = Packer::new(store.clone(), sizes.file_bytes);
            packer.add_rows(smallest.pass(store, &ALL.into(), &Projection::All), Layout::Sorted).await?;
            terms.push(Term::sorted(packer.finish().await?));
        }
        Ok(Self { terms, ..self.clone() })
    }

    fn pass(&self, store: &Store, marks: &Marks, projection: &Projection) -> Rows {
        let in_memory = self.in_memory.iter().map(|rows| rows.among(marks).projected(projection));
        let mut in_memory: Vec<_> = in_memory.filter(|rows| !rows.is_empty()).collect();
        let (sorted, unsorted): (Vec<_>, Vec<_>) = self.terms.iter().partition(|term| term.epochs.is_none());
        let unsorted: Vec<_> =
            unsorted.iter().map(|term| term.read_unsorted(store, &self.key, marks, projection)).collect();
        let is_reached = |term: &&Term| term.runs.iter().any(|run| marks.reaches(&run.summary.marks));
        let sorted: Vec<_> = sorted.into_iter().filter(is_reached).cloned().collect();
        let stored: u64 = sorted.iter().map(Term::bytes).sum();
        let (store, marks, projection) = (store.clone(), marks.clone(), projection.clone());
        let merged = async move {
            in_memory.extend(stream::iter(unsorted).flatten().try_collect::<Vec<_>>().await?);
            let held: u64 = in_memory.iter().map(|rows| rows.chunk.bytes() as u64).sum();
            let (Sizes { merge_bytes, .. }, count) = (store.sizes(), (sorted.len() + in_memory.len()) as u64);
            // What is in memory is all that there is of it with these marks. A lookup finds about as much in each term.
            let fraction = marks.fraction();
            let all = (stored as f64 * fraction + held as f64).max(1.0);
            let share = |bytes: f64| ((merge_bytes as f64 * bytes / all) as u64).max(merge_bytes / count);
            let mut lanes: Vec<_> = in_memory
                .into_iter()
                .map(|rows| Lane::of(rows.clone(), share(rows.chunk.bytes() as f64) as usize))
                .collect();
            let depth = if count > 1 { store.depth().div_ceil(2) } else { store.depth() };
            for term in &sorted {
                let share = share(term.bytes() as f64 * fraction);
                lanes.push(Lane::new(term.read_sorted(&store, &marks, &projection, share / 2, depth), share as usize));
            }
            Result::Ok(merge(lanes, &store))
        };
        stream::once(merged).try_flatten().boxed()
    }
}

/// Cuts all hashes into equal ranges that each hold about `part_bytes`, of `bytes` spread evenly over them.
fn divide_hashes(bytes: u64, part_bytes: u64) -> impl Iterator<Item = RangeInclusive<u64>> {
    let step = u64::MAX / bytes.div_ceil(part_bytes).max(1);
    let starts = std::iter::successors(Some(0_u64), move |start| start.checked_add(step)?.checked_add(1));
    starts.map(move |start| start..=start.saturating_add(step))
}
