//! From records, as text or as Arrow arrays, to a batch of rows, wherever the records came from.

mod bad_rows;
mod builder;
pub(crate) mod cast;
mod debezium;
pub(crate) mod json;
mod nested;
mod rules;
pub(crate) mod spool;

pub(crate) use self::bad_rows::{BadRows, Origin};
pub(crate) use self::builder::ChunkBuilder;
pub(crate) use self::debezium::Event;
pub(crate) use self::rules::{Nulls, Rules};

/// How many cells are found before they are parsed a column at a time: few enough to still be in cache.
pub(crate) const STRIP_CELLS: usize = 2048;

/// How much of a bad record's text is kept.
const KEPT_RECORD_BYTES: usize = 64 << 10;

pub(crate) const MAX_RECORD_MIB: usize = 16;
pub(crate) const MAX_RECORD_BYTES: usize = MAX_RECORD_MIB << 20;

/// A bad record, as `weir_errors` shows it.
pub(crate) fn shown(record: &[u8]) -> String {
    String::from_utf8_lossy(&record[..record.len().min(KEPT_RECORD_BYTES)]).trim_end_matches(['\r', '\n']).to_owned()
}
