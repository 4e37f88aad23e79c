//! The `[sinks.NAME]` section.

use std::str::FromStr;
use std::time::Duration;

use chrono::DateTime;
use serde::{Deserialize, Serialize};

use super::{Backfill, Format, KafkaSink, PostgresSink, Template, units};
use crate::error::shortened;
use crate::{Error, Schema};

/// Sends a relation's changes outside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Sink {
    /// The relation to send.
    pub from: String,
    /// Where it goes.
    pub connector: SinkConnector,
    /// Send only the changes after this. By default, the relation's contents come first.
    pub since: Option<Since>,
    /// Publish at most once in this long.
    #[serde(with = "units::duration")]
    pub roll: Duration,
    /// How it scans what the relation already holds.
    #[serde(default)]
    pub backfill: Backfill,
}

impl Sink {
    /// A sink that sends the relation `from` to `connector`.
    pub fn new(from: impl Into<String>, connector: impl Into<SinkConnector>) -> Self {
        let connector = connector.into();
        let roll = match connector {
            SinkConnector::File(_) => Duration::from_mins(1),
            _ => Duration::ZERO,
        };
        Self { from: from.into(), connector, since: None, roll, backfill: Backfill::default() }
    }

    /// A sink that writes files of changes in the folder `path`.
    pub fn file(from: impl Into<String>, path: impl Into<Template>) -> Self {
        Self::new(from, FileSink::new(path))
    }

    /// A sink that prints change records as JSON.
    pub fn stdout(from: impl Into<String>) -> Self {
        Self::new(from, StdoutSink::new(Format::Json))
    }

    /// A sink that sends the relation `from` to the connector which the program registered under that name.
    pub fn custom(from: impl Into<String>, connector: impl Into<String>) -> Self {
        Self::new(from, SinkConnector::Custom { name: connector.into() })
    }

    setters! {
        since: some (Since);
        roll: plain (Duration);
        backfill: plain (Backfill);
    }
}

/// What a sink writes to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
#[non_exhaustive]
pub enum SinkConnector {
    /// Files.
    File(FileSink),
    /// The process's standard output.
    Stdout(StdoutSink),
    /// A Kafka topic.
    Kafka(KafkaSink),
    /// A table in PostgreSQL.
    Postgres(PostgresSink),
    /// A connector that the embedding program registered.
    #[non_exhaustive]
    Custom {
        /// The name that it was registered under.
        name: String,
    },
}

impl SinkConnector {
    /// The columns of `schema` by which it replaces and deletes rows, if it does.
    #[doc(hidden)]
    pub fn key(&self, schema: &Schema) -> Result<Option<Vec<usize>>, Error> {
        let declared = match self {
            Self::Postgres(postgres) if postgres.primary_key.is_empty() && !schema.append_only => {
                let error =
                    Error::new("it needs a `primary_key`, since rows of its input change and have no known key");
                return schema.key.clone().map(Some).ok_or_else(|| error.under("from"));
            }
            Self::Kafka(KafkaSink { primary_key, .. }) | Self::Postgres(PostgresSink { primary_key, .. }) => {
                primary_key
            }
            _ => return Ok(None),
        };
        let names = schema.columns.iter().map(|column| column.name.as_str());
        let place = |(index, name): (usize, &String)| {
            super::find(name, names.clone()).ok_or_else(|| {
                let error = Error::new(format!("the primary key names an unknown column, `{}`", shortened(name)));
                error.suggest(name, names.clone()).under(index).under("primary_key")
            })
        };
        (!declared.is_empty()).then(|| declared.iter().enumerate().map(place).collect()).transpose()
    }

    /// Whether this sends the same to the same place as `old`, though it may get there another way.
    pub(crate) fn continues(&self, old: &Self) -> bool {
        match (old, self) {
            (Self::Kafka(old), Self::Kafka(new)) => {
                (&old.topic, old.format, &old.primary_key) == (&new.topic, new.format, &new.primary_key)
            }
            (Self::Postgres(old), Self::Postgres(new)) => {
                (&old.table, &old.primary_key) == (&new.table, &new.primary_key)
            }
            _ => old == self,
        }
    }
}

impl From<FileSink> for SinkConnector {
    fn from(file: FileSink) -> Self {
        Self::File(file)
    }
}

impl From<StdoutSink> for SinkConnector {
    fn from(stdout: StdoutSink) -> Self {
        Self::Stdout(stdout)
    }
}

/// How changes are printed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StdoutSink {
    /// Any format that is text.
    pub format: Format,
}

impl StdoutSink {
    /// Prints changes in this format.
    pub fn new(format: Format) -> Self {
        Self { format }
    }
}

/// Files to write, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FileSink {
    /// A folder, or in snapshot mode a file, relative to the graph file.
    pub path: Template,
    /// The files' format.
    pub format: Format,
    /// Whether they hold changes or contents.
    #[serde(default)]
    pub mode: SinkMode,
    /// Whether CSV has a `'` before text that a spreadsheet would run as a formula.
    #[serde(default)]
    pub escape_formulas: bool,
}

impl FileSink {
    /// Writes changes to `path`, in the format of its extension, or else as JSON.
    pub fn new(path: impl Into<Template>) -> Self {
        let path = path.into();
        let format = Format::from_path(path.as_str()).unwrap_or(Format::Json);
        Self { format, path, mode: SinkMode::Changes, escape_formulas: false }
    }

    setters! {
        format: plain (Format);
        mode: plain (SinkMode);
        escape_formulas: plain (bool);
    }
}

/// What a file sink's files hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SinkMode {
    /// The path is a folder of whole files of changes, whose names sort in epoch order.
    #[default]
    Changes,
    /// The path is one file, replaced whole with the current contents.
    Snapshot,
}

/// A point in a relation's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Since {
    /// An epoch.
    Epoch(u64),
    /// A wall time, in microseconds since 1970 UTC.
    Time(i64),
    /// The last commit, when the reader is created.
    Now,
}

/// Reads an epoch, an RFC 3339 time or `now`.
impl FromStr for Since {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.eq_ignore_ascii_case("now") {
            Ok(Self::Now)
        } else if let Ok(epoch) = text.parse() {
            Ok(Self::Epoch(epoch))
        } else if let Ok(time) = DateTime::parse_from_rfc3339(text) {
            Ok(Self::Time(time.timestamp_micros()))
        } else {
            Err(Error::new(r#"is not an epoch, an RFC 3339 time or "now""#)
                .with_help(r#"a time needs its offset, as in "2025-03-01T09:00:00Z""#))
        }
    }
}
