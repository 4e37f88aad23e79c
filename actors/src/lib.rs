//! Weir's jobs, running.
//!
//! A job is a supervisor, one feed, and an actor for each copy of each fragment. The feed reads the job's input and
//! ends each step with a barrier; the actors align on it and hand in what they produced; the supervisor seals that
//! for the coordinator to commit. When to issue barriers, and which jobs a commit waits for, is not decided here.

mod changes;
mod committed;
mod connectors;
mod dataflow;
mod environment;
pub mod errors;
mod fault;
mod feed;
mod handle;
mod memory;
mod pace;
mod piles;
mod progress;
mod query;
mod scanner;
mod seal;
mod shared;
mod sink;
mod supervisor;
mod tail;
mod threads;
pub mod times;
mod tuning;
mod watch;

pub use changes::{Change, Start, follow};
pub use committed::Committed;
pub use connectors::{BuiltIn, Connectors};
pub use environment::{Disturbance, Environment, Lane, Relay};
pub use fault::{Fault, backoff};
pub use handle::{Activity, ActorCounters, Counter, Handle};
pub use memory::{Account, Memory};
pub use piles::{ERRORS, is_deferred};
pub use progress::{FailedSpan, Phase, Progress, Scan};
pub use query::{QueryError, QueryInput, Reader, run_query, stream_query};
pub use seal::{Harvest, Seal};
pub use shared::Shared;
pub use supervisor::{Incarnation, News, Order, Report, Supervised};
pub use threads::Threads;
pub use tuning::Tuning;
pub use watch::Watch;

/// Reads every column of `schema`, however few a row was written with.
pub fn all_columns(schema: &weir_graph::Schema) -> weir_snapshot::Projection {
    weir_snapshot::Projection::Columns(schema.columns.iter().map(|column| column.ty.arrow()).enumerate().collect())
}
