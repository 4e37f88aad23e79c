//! Weir's sources, sinks and formats.

mod sink;
mod source;

pub use sink::Sink;
pub use source::{Batch, OffsetChanges, Offsets, Read, Rejected, Source, Stuck};
