//! The numbers of a job's piles. They are part of the stored format.

use weir_operators::{Contents, TableId};

/// The pile that holds a job's errors, as (at, location, message, record).
pub const ERRORS: u32 = 0;

/// The pile that holds a source's offsets, as (key, value).
pub(crate) const OFFSETS: u32 = 1;

/// The pile that holds the watermarks of a source's partitions, as (key, value).
pub(crate) const PARTITIONS: u32 = 2;

/// Marks the number of a pile that holds deferred input.
const DEFERRED: u32 = 1 << 31;

/// The pile that holds a table of a fragment. The numbers below these are the job's own.
pub(crate) fn pile_number(fragment: usize, table: TableId, contents: Contents) -> u32 {
    (fragment as u32 + 1) << 16 | u32::from(table.0) | if contents == Contents::Deferred { DEFERRED } else { 0 }
}

/// Whether the pile of that number holds input that was deferred during a scan. Those further upstream come first.
pub fn is_deferred(pile: u32) -> bool {
    pile & DEFERRED != 0
}
