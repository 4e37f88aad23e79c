//! Weir's sources, sinks and formats.

mod changes;
pub mod csv;
mod file_source;
mod given;
pub mod json;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "nexmark")]
mod nexmark;
mod open;
#[cfg(feature = "postgres")]
mod postgres;
mod records;
mod rows;
mod sink;
mod sinks;
mod source;
#[cfg(test)]
mod tests;
mod value;

pub use changes::{Changes, named};
pub use given::{Fitted, Given, fit_values};
pub use open::{Captures, find_for_flink, infer_schema, open_sink, open_source, release};
pub use rows::Rows;
pub use sink::Sink;
pub use source::{
    Batch, Capture, OffsetChanges, Offsets, PartitionNews, Provenance, Read, Rejected, Source, Stuck, Transaction,
    Unread,
};
pub use value::{ValueError, text};
