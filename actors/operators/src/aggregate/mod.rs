//! `group by`, in two operators with an exchange between them.
//!
//! [`Combine`] folds rows into partial results, and [`Aggregate`] merges those. A partial result has the group's key,
//! a column for each packed accumulator, and a column for each multiset. It fills either the packed columns, with a
//! weight of one, or else one multiset's column, with the change in that value's copies. The rest are NULL.

mod accumulator;
mod accumulators;
mod combine;
mod exact;
mod extreme;
mod image;
mod merge;
mod multiset;
mod ranked;
mod sums;
mod totals;
mod varint;

pub(crate) use self::combine::Combine;
pub(crate) use self::merge::Aggregate;
