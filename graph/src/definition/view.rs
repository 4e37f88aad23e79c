//! The `[views.NAME]` section.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{OnError, units};
use crate::Error;

/// A query that is kept up to date, or the output of an operator that the embedding program registered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct View {
    /// The query. It is empty if there is an `operator`.
    pub sql: String,
    /// The name of the operator that gives its rows, in place of a query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    /// The relations that the operator reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<String>,
    /// The columns by which the operator's state is kept. Every input has them, and so does the view.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// How it scans what its inputs already hold.
    #[serde(default)]
    pub backfill: Backfill,
    /// Actors for each of its fragments, in place of the graph's setting.
    pub parallelism: Option<usize>,
    /// Catch up this often, and no more. By default the view is live.
    #[serde(default, with = "units::optional_duration")]
    pub refresh: Option<Duration>,
    /// What a row does on which the query fails.
    #[serde(default)]
    pub on_error: OnError,
    /// When a window's row appears.
    #[serde(default)]
    pub emit: Emit,
    /// How long an append-only view's rows stay for queries and new views. By default, for ever.
    #[serde(default, with = "units::optional_duration")]
    pub retain: Option<Duration>,
    /// How long changes are kept, in place of the graph's setting.
    #[serde(default, with = "units::optional_duration")]
    pub log_retention: Option<Duration>,
}

impl View {
    /// A live view of this query.
    pub fn new(sql: impl Into<String>) -> Self {
        Self {
            sql: sql.into(),
            operator: None,
            from: Vec::new(),
            key: Vec::new(),
            backfill: Backfill::default(),
            parallelism: None,
            refresh: None,
            on_error: OnError::Fail,
            emit: Emit::OnUpdate,
            retain: None,
            log_retention: None,
        }
    }

    /// A live view of what the operator of that name gives. It needs [`from`](Self::from()), and mostly a
    /// [`key`](Self::key()).
    pub fn operator(name: impl Into<String>) -> Self {
        Self { operator: Some(name.into()), ..Self::new("") }
    }

    /// These settings, with the rows that `other` has.
    pub(crate) fn with_rows_of(self, other: &Self) -> Self {
        let Self { sql, operator, from, key, emit, .. } = other.clone();
        Self { sql, operator, from, key, emit, ..self }
    }

    /// Checks that it is a query or an operator, and not something of both.
    pub(super) fn check_wiring(&self) -> Result<(), Error> {
        let repeats =
            |(place, name): &(usize, &String)| self.from[..*place].iter().any(|other| other.eq_ignore_ascii_case(name));
        let (key, message) = match (&self.operator, self.from.iter().enumerate().find(repeats)) {
            (None, _) if !self.from.is_empty() => ("from", "`from` is for an `operator`".into()),
            (None, _) if !self.key.is_empty() => ("key", "`key` is for an `operator`".into()),
            (Some(_), _) if !self.sql.is_empty() => ("operator", "a view has `sql` or an `operator`, not both".into()),
            (Some(_), _) if self.from.is_empty() => ("operator", "an `operator` needs `from`, its inputs".into()),
            (Some(_), _) if self.emit != Emit::OnUpdate => ("emit", "`emit` is for a query".into()),
            (Some(_), Some((_, name))) => ("from", format!("`from` names `{name}` twice")),
            _ => return Ok(()),
        };
        Err(Error::new(message).under(key))
    }

    /// Scans at most this many rows a second; 0 holds the scan.
    #[must_use]
    pub fn backfill_rate(mut self, rows_per_second: u64) -> Self {
        self.backfill.rate_limit = Some(rows_per_second);
        self
    }

    setters! {
        from: each (String);
        key: each (String);
        backfill: plain (Backfill);
        parallelism: some (usize);
        refresh: some (Duration);
        on_error: plain (OnError);
        emit: plain (Emit);
        retain: some (Duration);
        log_retention: some (Duration);
    }
}

/// When a window's row appears in a view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Emit {
    /// With the window's first row, and it changes as others come.
    #[default]
    OnUpdate,
    /// Once, when the watermark reaches the window's end. The view is append-only.
    OnClose,
}

/// How a new view or sink scans what its inputs already hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Backfill {
    /// Rows a second for the whole job, counted before filters. 0 holds the scan; by default there is no limit.
    pub rate_limit: Option<u64>,
    /// Inputs to scan one after another. By default, the smallest goes first.
    pub order: Vec<String>,
    /// Whether rows are sorted by the key of a view's state, once that does not fit in memory. By default they are,
    /// which is faster, and takes room on disk for a copy of them.
    pub locality: bool,
}

impl Default for Backfill {
    fn default() -> Self {
        Self { rate_limit: None, order: Vec::new(), locality: true }
    }
}

impl Backfill {
    setters! {
        rate_limit: some (u64);
        order: each (String);
        locality: plain (bool);
    }
}
