//! Weir's chunks, runs and manifest.

mod chunk;
mod consolidate;
mod epoch;
mod hash;

pub use chunk::{CHUNK_BYTES, CHUNK_ROWS, Chunk};
pub use consolidate::Sorted;
pub use epoch::{Epoch, Time};
pub use hash::{Key, VNODES, hash_columns, interval_nanos, owned_hashes, owner};
