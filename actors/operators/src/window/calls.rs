//! Each kind of window function, with its values for a batch of rows.

use std::mem;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, new_null_array};
use arrow::compute::interleave;
use weir_graph::plan::Ranking;

use super::concat::FrameConcats;
use super::frame::{Frame, Side};
use super::sequence::Sequence;
use crate::state::{Codec, Entries};

/// For each row of a batch, the message of its first call that failed.
pub(super) type Failures = [Option<String>];

pub(super) enum Call {
    Rank(Ranks),
    Pick(Picks),
    Concat(Box<FrameConcats>),
    /// One of the calls of one of the folds.
    Fold {
        fold: usize,
        call: usize,
    },
}

impl Call {
    /// Adds the copy of `entry` at `position`, and gives how many of `most` copies from there have its value.
    pub async fn push(&mut self, position: i128, entry: &[u8], most: i128, rows: &mut Sequence<'_, '_>) -> i128 {
        match self {
            Self::Rank(ranks) => ranks.push(position, entry, most, rows).await,
            Self::Pick(picks) => picks.push(position, entry, most, rows).await,
            Self::Concat(concats) => concats.push(position, entry, most, rows).await,
            Self::Fold { .. } => most,
        }
    }

    pub fn is_full(&self) -> bool {
        match self {
            Self::Pick(picks) => picks.entries.is_full(),
            Self::Concat(concats) => concats.is_full(),
            Self::Rank(_) | Self::Fold { .. } => false,
        }
    }
}

/// `row_number`, `rank` or `dense_rank`.
pub(super) struct Ranks {
    pub ranking: Ranking,
    /// How many ranks come before each row's.
    before: Vec<i128>,
}

impl Ranks {
    pub fn new(ranking: Ranking) -> Self {
        Self { ranking, before: Vec::new() }
    }

    async fn push(&mut self, position: i128, entry: &[u8], most: i128, rows: &mut Sequence<'_, '_>) -> i128 {
        if self.ranking == Ranking::RowNumber {
            self.before.push(position);
            return 1;
        }
        self.before.push(rows.partitions.ranks_before(self.ranking, rows.slot, entry, rows.context).await);
        most
    }

    pub fn finish(&mut self, failures: &mut Failures) -> ArrayRef {
        let rank = |(before, failure): (i128, &mut Option<String>)| {
            i64::try_from(before + 1).unwrap_or_else(|_| {
                failure.get_or_insert_with(|| "overflow: a rank is out of range for bigint".into());
                0
            })
        };
        Arc::new(Int64Array::from_iter_values(mem::take(&mut self.before).into_iter().zip(failures).map(rank)))
    }
}

/// Which row a value is picked from.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// The one this many further on.
    Shift(i128),
    /// The one at this end of the frame.
    Edge(Frame, Side),
}

/// `lag`, `lead`, `first_value` or `last_value`.
pub(super) struct Picks {
    pub source: Source,
    argument: usize,
    default: Option<usize>,
    entries: Entries,
    /// Whether each row has one of those.
    found: Vec<bool>,
}

impl Picks {
    pub fn new(source: Source, argument: usize, default: Option<usize>) -> Self {
        Self { source, argument, default, entries: Entries::default(), found: Vec::new() }
    }

    async fn push(&mut self, position: i128, entry: &[u8], most: i128, rows: &mut Sequence<'_, '_>) -> i128 {
        let (source, run) = match &self.source {
            Source::Shift(by) => (position + by, if most > 1 { most.min(rows.run(position + by).await) } else { 1 }),
            Source::Edge(frame, side) => {
                let mut seen = frame.of(position, entry, rows).await;
                let source = if *side == Side::Start { seen.next() } else { seen.next_back() };
                (source.unwrap_or(-1), frame.run(position, most, false, rows).await)
            }
        };
        let found = rows.at(source).await.map(|(entry, _)| self.entries.push(entry));
        self.found.push(found.is_some());
        run
    }

    pub fn finish(&mut self, input: &[ArrayRef], codec: &Codec) -> ArrayRef {
        let (entries, found) = (mem::take(&mut self.entries), mem::take(&mut self.found));
        let values = codec.decode(entries.iter()).swap_remove(self.argument);
        let defaults =
            self.default.map_or_else(|| new_null_array(values.data_type(), found.len()), |at| input[at].clone());
        let mut taken = 0;
        let source = |(row, is_found): (usize, bool)| {
            taken += usize::from(is_found);
            if is_found { (0, taken - 1) } else { (1, row) }
        };
        let sources: Vec<_> = found.into_iter().enumerate().map(source).collect();
        interleave(&[&values, &defaults], &sources).expect("a default has the type of the value")
    }
}
