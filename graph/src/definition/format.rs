//! The formats of files.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How rows are written down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// Delimited text.
    Csv,
    /// One JSON object a line.
    Json,
    /// Apache Parquet.
    Parquet,
    /// Debezium's change events, one a line.
    DebeziumJson,
}

impl Format {
    /// The format that a path's extension stands for, looking past `.gz` and `.zst`.
    pub fn from_path(path: impl AsRef<Path>) -> Option<Self> {
        let name = path.as_ref().file_name()?.to_string_lossy().to_lowercase();
        let name = name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(&name);
        match name.rsplit_once('.')?.1 {
            "csv" | "tsv" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "parquet" => Some(Self::Parquet),
            _ => None,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Parquet => "parquet",
            Self::DebeziumJson => "debezium-json",
        })
    }
}

/// What a time that is written as a number counts, since 1970 began in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EpochUnit {
    /// `"d"`
    Days,
    /// `"s"`
    Seconds,
    /// `"ms"`
    Milliseconds,
    /// `"us"`
    Microseconds,
    /// `"ns"`
    Nanoseconds,
}

impl EpochUnit {
    /// How long one is.
    #[doc(hidden)]
    pub fn duration(self) -> Duration {
        match self {
            Self::Days => Duration::from_hours(24),
            Self::Seconds => Duration::from_secs(1),
            Self::Milliseconds => Duration::from_millis(1),
            Self::Microseconds => Duration::from_micros(1),
            Self::Nanoseconds => Duration::from_nanos(1),
        }
    }
}
