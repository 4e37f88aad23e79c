//! Weir as a program that embeds it sees it: the public API, on real threads and real files.

mod backfill;
mod batches;
mod changing;
mod connectors;
mod dropping;
mod functions;
mod hosts;
#[cfg(feature = "kafka")]
mod kafka;
mod lifecycle;
mod lookups;
mod memory;
mod mirrors;
mod nexmark;
mod operators;
mod refresh;
mod retention;
mod ruled_out;
mod scripts;
mod since;
mod sinks;
#[cfg(feature = "kafka")]
mod stored_format;
mod subscriptions;
mod supervision;
mod support;
mod swap;
mod time;
#[cfg(feature = "postgres-server")]
mod wire;
mod writes;
