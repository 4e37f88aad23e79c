//! All that the actors take from the world: threads, the time, randomness and connectors.
//!
//! It is passed in, so the same actors run on many threads in a program, and on one in a simulation.

use std::sync::Arc;

use actix::{ArbiterHandle, Recipient};
use futures::future::BoxFuture;
use weir_graph::JobId;
use weir_graph::logic::Logic;
use weir_snapshot::{Pool, Time};

use crate::{Connectors, Report, Tuning};

/// The world as one runtime sees it. Durations are measured by tokio's clock, which can be paused.
pub struct Environment {
    /// The wall time.
    pub clock: Box<dyn Fn() -> Time + Send + Sync>,
    /// Where all randomness comes from.
    pub seed: u64,
    /// Where live jobs work.
    pub foreground: Lane,
    /// Where jobs that are behind and compaction work, at a lower priority.
    pub background: Lane,
    /// Where commits are encoded, so that they queue behind nothing.
    pub commits: Pool,
    /// Where connectors may block for as long as they like.
    pub io: Pool,
    /// Opens sources and sinks.
    pub connectors: Arc<dyn Connectors>,
    /// The embedding program's functions and operators.
    pub logic: Arc<Logic>,
    /// Sizes and times.
    pub tuning: Tuning,
    /// Awaited before each step of a fragment's actor. A simulation delays there, or panics.
    pub disturb: Option<Disturbance>,
    /// Stands between each supervisor and the coordinator. A simulation delays reports there.
    pub relay: Option<Relay>,
}

impl Environment {
    /// Where a job works, depending on whether it is live.
    pub(crate) fn lane(&self, live: bool) -> &Lane {
        if live { &self.foreground } else { &self.background }
    }
}

/// See [`Environment::disturb`].
pub type Disturbance = Box<dyn Fn(JobId) -> BoxFuture<'static, ()> + Send + Sync>;

/// See [`Environment::relay`].
pub type Relay = Box<dyn Fn(Recipient<Report>) -> Recipient<Report> + Send + Sync>;

/// Threads of one priority.
#[derive(Clone)]
pub struct Lane {
    /// For actors.
    pub arbiters: Vec<ArbiterHandle>,
    /// For decoding and sorting.
    pub pool: Pool,
}
