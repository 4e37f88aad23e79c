//! Weir's sources, sinks and formats.

pub mod csv;
pub mod json;
mod sink;
mod source;
#[cfg(test)]
mod tests;
mod value;

pub use sink::Sink;
pub use source::{Batch, OffsetChanges, Offsets, Read, Rejected, Source, Stuck};
pub use value::{ValueError, text};
