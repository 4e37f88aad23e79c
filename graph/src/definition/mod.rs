//! What a user says of each job: one type for each kind of section in the graph file.

/// Chainable setters, each named for its field. `some` wraps the value, `into` converts it, `each` converts a list, and
/// `entry` adds one to a map.
macro_rules! setters {
    ($($field:ident: $($how:ident)+ ($ty:ty);)*) => {$(setters!(@ $field $($how)+ ($ty));)*};
    (@ $field:ident plain ($ty:ty)) => { setters!(@fn $field, $ty, $field); };
    (@ $field:ident some ($ty:ty)) => { setters!(@fn $field, $ty, Some($field)); };
    (@ $field:ident some into ($ty:ty)) => {
        setters!(@fn $field, impl Into<$ty>, Some($field.into()));
    };
    (@ $field:ident each ($ty:ty)) => {
        setters!(@fn $field, impl IntoIterator<Item: Into<$ty>>, $field.into_iter().map(Into::into).collect());
    };
    (@ $field:ident entry ($ty:ty)) => {
        #[doc = concat!("Adds an entry to [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, name: impl Into<String>, value: impl Into<$ty>) -> Self {
            self.$field.insert(name.into(), value.into());
            self
        }
    };
    (@fn $field:ident, $ty:ty, $value:expr) => {
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, $field: $ty) -> Self {
            self.$field = $value;
            self
        }
    };
}

mod check;
pub(crate) mod columns;
mod format;
mod kafka;
mod nexmark;
mod postgres;
mod settings;
mod sink;
mod source;
mod table;
mod template;
pub(crate) mod units;
mod view;
mod watermark;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use check::{ERRORS_RELATION, check_columns, check_jobs, check_location, find};
pub use format::{EpochUnit, Format};
pub use kafka::{KafkaSink, KafkaSource, KafkaStart};
pub use nexmark::{NexmarkSource, NexmarkTable};
pub use postgres::{PostgresSink, PostgresSource};
pub use settings::Settings;
pub use sink::{FileSink, Since, Sink, SinkConnector, SinkMode, StdoutSink};
pub use source::{FileSource, Source, SourceConnector, SourceMode};
pub use table::Table;
pub use template::Template;
pub use view::{Backfill, Emit, View};
pub use watermark::Watermark;

/// One job, as its user defined it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Definition {
    /// Rows read from outside.
    Source(Source),
    /// Rows written by the program, or over HTTP.
    Table(Table),
    /// A query that is kept up to date.
    View(View),
    /// A relation's changes, sent outside.
    Sink(Sink),
}

impl Definition {
    /// Which of the four it is.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Source(_) => Kind::Source,
            Self::Table(_) => Kind::Table,
            Self::View(_) => Kind::View,
            Self::Sink(_) => Kind::Sink,
        }
    }

    /// How a view or a sink scans its inputs.
    #[doc(hidden)]
    pub fn backfill(&self) -> Option<&Backfill> {
        match self {
            Self::View(View { backfill, .. }) | Self::Sink(Sink { backfill, .. }) => Some(backfill),
            Self::Source(_) | Self::Table(_) => None,
        }
    }

    pub(crate) fn backfill_mut(&mut self) -> Option<&mut Backfill> {
        match self {
            Self::View(View { backfill, .. }) | Self::Sink(Sink { backfill, .. }) => Some(backfill),
            Self::Source(_) | Self::Table(_) => None,
        }
    }

    /// The watermark of a source or a table, if it has one.
    #[doc(hidden)]
    pub fn watermark(&self) -> Option<&Watermark> {
        match self {
            Self::Source(Source { watermark, .. }) | Self::Table(Table { watermark, .. }) => watermark.as_ref(),
            Self::View(_) | Self::Sink(_) => None,
        }
    }

    /// The name of the program's connector that a source or a sink uses, if it uses one.
    #[doc(hidden)]
    pub fn custom_connector(&self) -> Option<&str> {
        match self {
            Self::Source(Source { connector: SourceConnector::Custom { name }, .. })
            | Self::Sink(Sink { connector: SinkConnector::Custom { name }, .. }) => Some(name),
            _ => None,
        }
    }

    pub(crate) fn retain(&self) -> Option<Duration> {
        match self {
            Self::Source(Source { retain, .. })
            | Self::Table(Table { retain, .. })
            | Self::View(View { retain, .. }) => *retain,
            Self::Sink(_) => None,
        }
    }

    pub(crate) fn log_retention(&self) -> Option<Duration> {
        match self {
            Self::Source(Source { log_retention, .. })
            | Self::Table(Table { log_retention, .. })
            | Self::View(View { log_retention, .. }) => *log_retention,
            Self::Sink(_) => None,
        }
    }
}

impl From<Source> for Definition {
    fn from(source: Source) -> Self {
        Self::Source(source)
    }
}

impl From<Table> for Definition {
    fn from(table: Table) -> Self {
        Self::Table(table)
    }
}

impl From<View> for Definition {
    fn from(view: View) -> Self {
        Self::View(view)
    }
}

impl From<Sink> for Definition {
    fn from(sink: Sink) -> Self {
        Self::Sink(sink)
    }
}

/// The kinds of job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// See [`Source`].
    Source,
    /// See [`Table`].
    Table,
    /// See [`View`].
    View,
    /// See [`Sink`].
    Sink,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Source => "source",
            Self::Table => "table",
            Self::View => "view",
            Self::Sink => "sink",
        })
    }
}

/// What a bad record does to a source, or a bad row to a view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnError {
    /// The job fails.
    #[default]
    Fail,
    /// It is left out, and reported in `weir_errors`.
    Skip,
}
