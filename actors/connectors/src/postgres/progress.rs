//! How far one table has been read, as its source's offsets hold that.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};

use xxhash_rust::xxh3::xxh3_64;

use super::Lsn;
use super::partitions::Partitions;
use crate::{OffsetChanges, Offsets};

const POSITION: &str = "position";
const SNAPSHOT: &str = "snapshot";
const COLUMNS: &str = "columns";
const SHAPE: &str = "shape";
const RANGE: &str = "range ";
const PARTITION: &str = "partition ";
const PASSED: &str = "passed ";

/// A source has this once its copy has begun.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    /// It has taken every transaction before this.
    pub position: Lsn,
    /// Where in the stream the copy's rows are from. Until the copy is done, the position goes no further.
    pub snapshot: Lsn,
    /// How many columns the copy has. With more, the table is copied again.
    pub columns: usize,
    /// The table's [shape](super::table::Table::shape) in those columns.
    pub shape: u64,
    pub is_copying: bool,
}

impl Progress {
    pub fn read(offsets: &Offsets) -> Option<Self> {
        let number = |key| Some(u64::from_le_bytes(offsets.get(key)?[..].try_into().ok()?));
        let is_copying = under(RANGE, offsets).next().is_some();
        Some(Self {
            position: number(POSITION)?,
            snapshot: number(SNAPSHOT)?,
            columns: number(COLUMNS)? as usize,
            shape: number(SHAPE)?,
            is_copying,
        })
    }
}

/// The conditions that pick the rows which are still to be copied, by the keys of their offsets.
pub(super) type Ranges = BTreeMap<String, String>;

pub(super) fn ranges(offsets: &Offsets) -> Ranges {
    under(RANGE, offsets)
        .map(|(key, condition)| (key.clone(), String::from_utf8_lossy(condition).into_owned()))
        .collect()
}

pub(super) fn named_ranges(conditions: Vec<String>) -> Ranges {
    conditions.into_iter().enumerate().map(|(number, condition)| (format!("{RANGE}{number:05}"), condition)).collect()
}

pub(super) fn moved_to(position: Lsn) -> OffsetChanges {
    vec![number(POSITION, position)]
}

/// The change by which a copy of `ranges` begins, in place of one of `before`.
pub(super) fn copying(snapshot: Lsn, columns: usize, shape: u64, before: &Ranges, ranges: &Ranges) -> OffsetChanges {
    let ranges = ranges.iter().map(|(key, condition)| (key.clone(), Some(condition.clone().into_bytes())));
    let changes: BTreeMap<_, _> = before.keys().map(|key| (key.clone(), None)).chain(ranges).collect();
    changes
        .into_iter()
        .chain([number(SNAPSHOT, snapshot), number(COLUMNS, columns as u64), number(SHAPE, shape)])
        .collect()
}

/// The change by which a bad row is left out from now on. It has no number to be known by, so it is known by its text.
pub(super) fn passing(line: &[u8]) -> OffsetChanges {
    vec![(format!("{PASSED}{:016x}", xxh3_64(line)), Some(Vec::new()))]
}

pub(super) fn passed(offsets: &Offsets) -> BTreeSet<String> {
    under(PASSED, offsets).map(|(key, _)| key.clone()).collect()
}

/// The change by which the table is known to have these partitions.
pub(super) fn with_partitions<'a>(partitions: impl IntoIterator<Item = &'a (u32, u32)>) -> OffsetChanges {
    partitions.into_iter().map(|(oid, attached)| (format!("{PARTITION}{oid} {attached}"), Some(Vec::new()))).collect()
}

pub(super) fn partitions(offsets: &Offsets) -> Partitions {
    let named = under(PARTITION, offsets).filter_map(|(key, _)| key[PARTITION.len()..].split_once(' '));
    named.filter_map(|(oid, attached)| oid.parse().ok().zip(attached.parse().ok())).collect()
}

/// The offsets whose keys start with `prefix`.
fn under<'a>(prefix: &'a str, offsets: &'a Offsets) -> impl Iterator<Item = (&'a String, &'a Vec<u8>)> {
    offsets.range::<str, _>((Included(prefix), Unbounded)).take_while(move |(key, _)| key.starts_with(prefix))
}

fn number(key: &str, value: u64) -> (String, Option<Vec<u8>>) {
    (key.into(), Some(value.to_le_bytes().into()))
}
