//! The `[runtime]` section.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Template, units};

/// What holds for the whole graph.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Where the data is kept. See [`Graph::data_dir`](crate::Graph::data_dir).
    pub data_dir: Option<Template>,
    /// The `host:port` of the HTTP API.
    pub listen: Option<Template>,
    /// The `host:port` of a second server, with metrics and health alone.
    pub metrics_listen: Option<Template>,
    /// The bearer token that the HTTP API asks for. Required to listen off loopback.
    pub token: Option<Template>,
    /// The longest that a change waits for a barrier.
    #[serde(with = "units::duration")]
    pub barrier_interval: Duration,
    /// How long a relation's changes are kept, unless it says otherwise.
    #[serde(with = "units::duration")]
    pub log_retention: Duration,
    /// How much log one job that is behind may pin.
    pub max_log_bytes: u64,
    /// Actors for each fragment, from 1 to 256. By default, one for each core.
    pub parallelism: Option<usize>,
    /// Bytes of memory to stay within. By default, half of the machine's.
    pub memory_limit: Option<u64>,
}

impl Settings {
    setters! {
        data_dir: some into (Template);
        listen: some into (Template);
        metrics_listen: some into (Template);
        token: some into (Template);
        barrier_interval: plain (Duration);
        log_retention: plain (Duration);
        max_log_bytes: plain (u64);
        parallelism: some (usize);
        memory_limit: some (u64);
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data_dir: None,
            listen: None,
            metrics_listen: None,
            token: None,
            barrier_interval: Duration::from_millis(250),
            log_retention: Duration::from_hours(1),
            max_log_bytes: 10 << 30,
            parallelism: None,
            memory_limit: None,
        }
    }
}

// By hand, to keep a token that was written out in full from reaching a log.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("data_dir", &self.data_dir)
            .field("listen", &self.listen)
            .field("metrics_listen", &self.metrics_listen)
            .field("barrier_interval", &self.barrier_interval)
            .field("log_retention", &self.log_retention)
            .field("max_log_bytes", &self.max_log_bytes)
            .field("parallelism", &self.parallelism)
            .field("memory_limit", &self.memory_limit)
            .finish_non_exhaustive()
    }
}
