//! What Weir stores, and how: chunks of weighted rows, immutable runs of them, and the manifest that names the runs.
//!
//! This crate knows nothing of SQL, jobs or actors. From the bottom up: a [`Chunk`] is written as a block of a [`Run`];
//! runs make up a relation's [`History`] or a [`Pile`] of state; a [`Manifest`] names those; and a [`Store`] commits
//! manifests to [`Storage`].

mod block;
mod cache;
mod chunk;
mod column;
mod compaction;
mod consolidate;
mod container;
mod draft;
mod encoder;
mod epoch;
mod error;
mod fence;
mod file;
mod filter;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;
mod hash;
mod history;
mod index;
mod layer;
mod local;
mod manifest;
mod marked;
mod marks;
mod merge;
mod objects;
mod pack;
mod pile;
mod pool;
mod run;
#[cfg(feature = "s3")]
pub mod s3;
mod sizes;
mod storage;
mod store;
mod sum;
mod term;
mod uncached;

pub use block::Projection;
pub use chunk::{CHUNK_BYTES, CHUNK_ROWS, Chunk, span_bytes};
pub use compaction::{Compaction, Edits, Effort, Subject};
pub use container::Tag;
pub use draft::Draft;
pub use epoch::{Epoch, Time};
pub use error::{Damage, Error, Result};
pub use fence::Writer;
pub use file::{FileInfo, Name};
pub use hash::{Key, PAGES, VNODES, bucket, hash_columns, interval_nanos, owned_hashes, owner, page, unpadded};
pub use history::{Cursor, History, Keep};
pub use manifest::{Manifest, Owner, PileId};
pub use marked::Marked;
pub use marks::{ALL, Marks};
pub use objects::Objects;
pub use pile::{Lapsed, Pile};
pub use pool::{Pool, Work};
pub use run::{Rows, Run};
pub use sizes::Sizes;
pub use storage::{Note, Notes, Storage};
pub use store::{Copied, Store};
pub use sum::Sum;
