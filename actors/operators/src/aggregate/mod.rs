//! `group by`, in two operators with an exchange between them.
//!
//! [`Combine`] folds rows into partial results, and [`Aggregate`] merges those. Most calls need only a small value for
//! each group, which is packed in a column. The others need a multiset of the group's values.
//!
//! A partial result has the group's key, a column for each accumulator, and for each multiset a flag and its columns.
//! It stands for as many copies as its weight of the packed columns that are not NULL, and of the values whose flags
//! are set. So equal partial results can be consolidated like any other rows.

mod accumulator;
mod accumulators;
mod combine;
mod concat;
mod custom;
mod exact;
mod extreme;
mod image;
mod layout;
mod merge;
mod multiset;
mod picks;
mod ranked;
mod sums;
mod totals;
mod variance;
mod varint;

pub(crate) use self::accumulators::{Accumulators, failure};
pub(crate) use self::combine::Combine;
pub(crate) use self::concat::Concats;
pub(crate) use self::merge::Aggregate;
