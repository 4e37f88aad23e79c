//! A session's settings. A value is taken only if Weir does what it says.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::{Error, Result, sql_state};

/// The release of PostgreSQL whose catalogs are shown.
const SERVER_VERSION: &str = concat!("15.0 (Weir ", env!("CARGO_PKG_VERSION"), ")");

const MAX_VALUE_BYTES: usize = 256;

/// The values that a setting takes.
enum Takes {
    /// Only the one that it has, which may also be spelled in these ways.
    Only(&'static [&'static str]),
    OneOf(&'static [&'static str]),
    Boolean,
    Text,
    Count,
    Duration,
    /// A list of schemas, with `public` among them.
    Path,
}

use Takes::{Boolean, Count, OneOf, Only};

const UTC: &[&str] = &["etc/utc", "gmt", "etc/gmt", "z", "zulu", "0", "+00", "+00:00", "utc+0", "gmt+00:00", "local"];
const ISOLATION: Takes = OneOf(&["read committed", "read uncommitted"]);

/// Each setting, with its default.
const SETTINGS: &[(&str, &str, Takes)] = &[
    ("application_name", "", Takes::Text),
    ("backfill_rate_limit", "-1", Count),
    ("background_ddl", "off", Boolean),
    ("bytea_output", "hex", Only(&[])),
    // With `SQL_ASCII` a client asks for the server's own bytes.
    ("client_encoding", "UTF8", Only(&["utf-8", "'utf-8'", "unicode", "sql_ascii"])),
    ("client_min_messages", "notice", OneOf(&["debug", "debug1", "log", "info", "notice", "warning", "error"])),
    ("DateStyle", "ISO, MDY", OneOf(&["iso", "iso, mdy", "iso, dmy", "iso, ymd"])),
    ("default_table_access_method", "weir", Only(&[])),
    ("default_transaction_isolation", "read committed", ISOLATION),
    ("default_transaction_read_only", "off", Boolean),
    // From 1 up, floats are given in the fewest digits that read back equal.
    ("extra_float_digits", "1", OneOf(&["1", "2", "3"])),
    ("idle_in_transaction_session_timeout", "0", Only(&[])),
    ("in_hot_standby", "off", Only(&[])),
    ("integer_datetimes", "on", Only(&[])),
    ("IntervalStyle", "postgres", Only(&[])),
    ("is_superuser", "on", Only(&[])),
    ("jit", "off", Only(&["false", "0"])),
    ("lock_timeout", "0", Only(&[])),
    ("max_identifier_length", "128", Only(&[])),
    ("max_index_keys", "1600", Only(&[])),
    ("row_security", "on", Boolean),
    // This and `synchronous_commit` only allow a write to return early, which none does.
    ("rw_implicit_flush", "on", Boolean),
    ("search_path", "\"$user\", public", Takes::Path),
    ("server_encoding", "UTF8", Only(&[])),
    ("server_version", SERVER_VERSION, Only(&[])),
    ("server_version_num", "150000", Only(&[])),
    ("standard_conforming_strings", "on", Only(&["true"])),
    ("statement_timeout", "0", Takes::Duration),
    ("streaming_parallelism", "0", Count),
    ("synchronous_commit", "on", OneOf(&["on", "off", "local"])),
    ("TimeZone", "UTC", Only(UTC)),
    ("transaction_isolation", "read committed", ISOLATION),
    ("transaction_read_only", "off", Boolean),
];

/// Those that a client is told of when it connects, and whenever they change.
const REPORTED: &str = "application_name client_encoding DateStyle default_transaction_read_only in_hot_standby \
    integer_datetimes IntervalStyle is_superuser server_encoding server_version standard_conforming_strings TimeZone";

type Values = Arc<BTreeMap<&'static str, String>>;

/// The settings that differ from their defaults, and who has them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variables {
    current: Values,
    /// The same without those of `set local`.
    lasting: Values,
    /// What `reset` goes back to.
    first: Values,
    /// The names of the user and the database, as the client gave them.
    pub login: Option<Arc<(String, String)>>,
}

impl Variables {
    pub fn user(&self) -> &str {
        self.login.as_ref().map_or("weir", |login| &login.0)
    }

    pub fn database(&self) -> &str {
        self.login.as_ref().map_or("weir", |login| &login.1)
    }

    /// Each setting's name and value.
    pub fn all(&self) -> impl Iterator<Item = (&'static str, &str)> {
        SETTINGS.iter().map(|(name, default, _)| (*name, self.current.get(name).map_or(*default, String::as_str)))
    }

    /// A setting's own spelling of its name, and its value.
    pub fn get(&self, name: &str) -> Result<(&'static str, &str)> {
        let (name, default, _) = find(name)?;
        let inherited = self.current.get("default_transaction_read_only").filter(|_| *name == "transaction_read_only");
        Ok((name, self.current.get(name).or(inherited).map_or(default, String::as_str)))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.current.contains_key(name)
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.current.get(name).is_some_and(|value| value == "on")
    }

    pub(super) fn count(&self, name: &str) -> Option<u64> {
        self.current.get(name)?.parse().ok()
    }

    pub(super) fn statement_timeout(&self) -> Option<Duration> {
        duration(self.current.get("statement_timeout")?).filter(|timeout| !timeout.is_zero())
    }

    /// Sets it, or with no value resets it.
    pub(super) fn set(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result<()> {
        let (name, default, takes) = find(name)?;
        let value = match value {
            Some(value) => Some(takes.read(value, default).ok_or_else(|| takes.refusal(name, value, default))?),
            None => self.first.get(name).cloned(),
        };
        // These two are of the transaction in hand, however they are set.
        let is_local = is_local || name.starts_with("transaction_");
        for values in [&mut self.current].into_iter().chain((!is_local).then_some(&mut self.lasting)) {
            match value.clone() {
                Some(value) => Arc::make_mut(values).insert(name, value),
                None => Arc::make_mut(values).remove(name),
            };
        }
        Ok(())
    }

    pub(super) fn keep_as_first(&mut self) {
        self.first = self.current.clone();
    }

    pub(super) fn reset(&mut self) {
        let of_transaction = self.current.iter().filter(|(name, _)| name.starts_with("transaction_"));
        let kept: Vec<_> = of_transaction.map(|(name, value)| (*name, value.clone())).collect();
        (self.current, self.lasting) = (self.first.clone(), self.first.clone());
        Arc::make_mut(&mut self.current).extend(kept);
    }

    pub(super) fn end_transaction(&mut self) {
        self.current = self.lasting.clone();
    }

    /// The settings that a client is told of, and that are not as they were `before`.
    pub(super) fn news(&self, before: Option<&Self>) -> Vec<(&'static str, String)> {
        let is_new = |(name, value): &(&str, &str)| {
            REPORTED.split(' ').any(|reported| reported == *name)
                && before.is_none_or(|before| before.get(name).is_ok_and(|(_, old)| old != *value))
        };
        self.all().filter(is_new).map(|(name, value)| (name, value.to_owned())).collect()
    }

    pub(super) fn is_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.current, &other.current)
    }
}

fn find(name: &str) -> Result<&'static (&'static str, &'static str, Takes)> {
    let name = if name.eq_ignore_ascii_case("implicit_flush") { "rw_implicit_flush" } else { name };
    SETTINGS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let error = Error::invalid(format!("unknown setting `{}`", &name[..name.floor_char_boundary(100)]));
        error.with_help(Some("`show all` lists the settings".into())).with_state(sql_state::UNDEFINED_OBJECT)
    })
}

impl Takes {
    /// The value as it is shown, if it is one of these.
    fn read(&self, value: &str, default: &str) -> Option<String> {
        let folded = value.trim().to_lowercase().replace(", ", ",").replace(',', ", ");
        let is_among = |values: &[&str]| values.contains(&&*folded);
        match self {
            _ if value.len() > MAX_VALUE_BYTES => None,
            Only(others) => (default.eq_ignore_ascii_case(&folded) || is_among(others)).then(|| default.into()),
            // Dates are read year first, so the order of their other parts never matters.
            OneOf(values) if default.starts_with("ISO") => is_among(values).then(|| default.into()),
            OneOf(values) => is_among(values).then(|| folded.clone()),
            Boolean if is_among(&["on", "true", "yes", "t", "1"]) => Some("on".into()),
            Boolean => is_among(&["off", "false", "no", "f", "0"]).then(|| "off".into()),
            Self::Text => Some(value.into()),
            Count => folded.parse::<i64>().ok().filter(|count| *count >= -1).map(|count| count.to_string()),
            Self::Duration => duration(&folded).map(|_| folded.clone()),
            Self::Path => folded.split(", ").any(|schema| schema.trim_matches('"') == "public").then(|| value.into()),
        }
    }

    fn refusal(&self, name: &str, value: &str, default: &str) -> Error {
        let allowed = match self {
            Only(_) => format!("in Weir it is always `{default}`"),
            OneOf(values) => format!("it can be `{}`", values.join("`, `")),
            Boolean => "it is `on` or `off`".into(),
            Self::Text => format!("it can have {MAX_VALUE_BYTES} bytes"),
            Count => "it is a whole number".into(),
            Self::Duration => "it is a number of milliseconds, or one with `s`, `min` or `h`".into(),
            Self::Path => "it must have `public`, which is where all relations are".into(),
        };
        let message = format!("`{name}` cannot be {:?}: {allowed}", &value[..value.floor_char_boundary(100)]);
        Error::invalid(message).with_state(sql_state::INVALID_PARAMETER_VALUE)
    }
}

fn duration(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let units = [("", 1), ("ms", 1), ("s", 1_000), ("min", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let (_, milliseconds) = units.into_iter().find(|(known, _)| *known == unit.trim())?;
    Some(Duration::from_millis(count.parse::<u32>().ok()?.checked_mul(milliseconds)?.into()))
}
