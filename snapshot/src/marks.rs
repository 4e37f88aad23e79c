//! Which marks a read is after.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::filter::is_one_bucket;

/// Every mark, whether epoch or hash.
pub const ALL: RangeInclusive<u64> = 0..=u64::MAX;

pub(crate) fn overlap(a: &RangeInclusive<u64>, b: &RangeInclusive<u64>) -> bool {
    a.start().max(b.start()) <= a.end().min(b.end())
}

pub(crate) fn covers(whole: &RangeInclusive<u64>, part: &RangeInclusive<u64>) -> bool {
    whole.contains(part.start()) && whole.contains(part.end())
}

/// Some ranges of marks, in ascending order and with no two overlapping.
#[derive(Clone, Debug)]
pub struct Marks(Arc<[RangeInclusive<u64>]>);

impl Marks {
    /// Those of the ranges that reach into `span`.
    pub(crate) fn overlapping(&self, span: &RangeInclusive<u64>) -> &[RangeInclusive<u64>] {
        let later = &self.0[self.0.partition_point(|range| range.end() < span.start())..];
        &later[..later.partition_point(|range| range.start() <= span.end())]
    }

    /// Whether any of them is in `span`.
    pub(crate) fn reaches(&self, span: &RangeInclusive<u64>) -> bool {
        !self.overlapping(span).is_empty()
    }

    /// Whether they are those of some keys, rather than a stretch of all.
    pub(crate) fn is_lookup(&self) -> bool {
        self.0.iter().all(is_one_bucket)
    }

    /// What part of all marks they are.
    pub(crate) fn fraction(&self) -> f64 {
        self.0.iter().map(|range| (range.end() - range.start()) as f64 + 1.0).sum::<f64>() / u64::MAX as f64
    }

    pub(crate) fn within(&self, span: &RangeInclusive<u64>) -> Self {
        let cut = |range: &RangeInclusive<u64>| *range.start().max(span.start())..=*range.end().min(span.end());
        self.overlapping(span).iter().map(cut).collect()
    }

    pub(crate) fn without(self, holes: &[RangeInclusive<u64>]) -> Self {
        holes.iter().fold(self, |marks, hole| {
            let before = hole.start().checked_sub(1).map(|last| marks.within(&(0..=last)));
            let after = hole.end().checked_add(1).map(|first| marks.within(&(first..=u64::MAX)));
            before.iter().chain(&after).flat_map(|marks| marks.0.iter().cloned()).collect()
        })
    }

    /// Whether `mark` is among them.
    pub fn contains(&self, mark: u64) -> bool {
        self.reaches(&(mark..=mark))
    }
}

impl FromIterator<RangeInclusive<u64>> for Marks {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u64>>>(ranges: I) -> Self {
        let ranges: Arc<[_]> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        debug_assert!(ranges.is_sorted_by(|a, b| a.end() < b.start()));
        Self(ranges)
    }
}

impl From<RangeInclusive<u64>> for Marks {
    fn from(range: RangeInclusive<u64>) -> Self {
        [range].into_iter().collect()
    }
}
