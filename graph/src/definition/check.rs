//! The rules that a definition must meet, whether it came from a file, the builder or HTTP.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use chrono::format::{Item, StrftimeItems};
use encoding_rs::Encoding;

use super::columns::{MAX_COLUMNS, TOO_MANY_COLUMNS};
use super::{
    Definition, EpochUnit, FileSource, Format, KafkaSink, KafkaSource, PostgresSink, PostgresSource, Sink,
    SinkConnector, SinkMode, Source, SourceConnector, Template,
};
use crate::error::{Part, shortened};
use crate::{Column, Error, Kind, Type};

/// The relation that holds skipped records.
pub(crate) const ERRORS_RELATION: &str = "weir_errors";

const MAX_NAME_BYTES: usize = 128;

/// One actor for each vnode.
const MAX_PARALLELISM: usize = 256;

/// Short enough that adding it to any time cannot overflow.
const MAX_DURATION: Duration = Duration::from_hours(24 * 366 * 100);

/// Checks each job, and that they do not clash. Keys get their columns' own spelling, and become `not null`.
pub(crate) fn check_jobs(jobs: &mut BTreeMap<String, Definition>, base_dir: &Path) -> Result<(), Error> {
    let mut names = BTreeMap::new();
    let mut paths = BTreeMap::new();
    for (name, definition) in jobs {
        let kind = definition.kind();
        let in_job = |error: Error| error.in_job(kind, name);
        check_name(name).map_err(|error| in_job(error.on(Part::Key)))?;
        if let Some((other_kind, other)) = names.insert(name.to_ascii_lowercase(), (kind, name)) {
            let clash = format!("its name differs only in case from that of {other_kind} `{other}`");
            return Err(in_job(Error::new(clash).on(Part::Key)));
        }
        definition.check().map_err(in_job)?;
        let Some(path) = definition.path() else { continue };
        if let Some((other_kind, other)) = paths.insert(comparable(base_dir, path), (kind, name))
            && (kind == Kind::Sink || other_kind == Kind::Sink)
        {
            let clash = Error::new(format!("`{path}` is also the path of {other_kind} `{other}`"));
            return Err(in_job(clash.with_help("give each sink a path of its own").under("path")));
        }
    }
    Ok(())
}

/// The position of `name` among `names`: of an exact match, or else of one in another case.
pub(crate) fn find<'a>(name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    let exact = names.clone().position(|other| other == name);
    exact.or_else(|| names.into_iter().position(|other| other.to_lowercase() == name.to_lowercase()))
}

impl Definition {
    /// The files that it reads or writes.
    pub(crate) fn path(&self) -> Option<&Template> {
        match self {
            Self::Source(Source { connector: SourceConnector::File(file), .. }) => Some(&file.path),
            Self::Sink(Sink { connector: SinkConnector::File(file), .. }) => Some(&file.path),
            _ => None,
        }
    }

    /// The values that are stored as written and expanded when they are used, by key.
    pub(crate) fn templates(&self) -> Vec<(&'static str, &Template)> {
        let mut templates = Vec::from_iter(self.path().map(|path| ("path", path)));
        match self {
            Self::Source(Source { connector: SourceConnector::File(file), .. }) => {
                templates.extend(file.null.iter().map(|spelling| ("null", spelling)));
                templates.extend(file.date_format.iter().map(|format| ("date_format", format)));
            }
            Self::Source(Source {
                connector: SourceConnector::Kafka(KafkaSource { brokers, topic, options, .. }),
                ..
            })
            | Self::Sink(Sink { connector: SinkConnector::Kafka(KafkaSink { brokers, topic, options, .. }), .. }) => {
                templates.extend([("brokers", brokers), ("topic", topic)]);
                templates.extend(options.values().map(|value| ("options", value)));
            }
            Self::Source(Source { connector: SourceConnector::Postgres(PostgresSource { url, table }), .. })
            | Self::Sink(Sink { connector: SinkConnector::Postgres(PostgresSink { url, table, .. }), .. }) => {
                templates.extend([("url", url), ("table", table)]);
            }
            _ => {}
        }
        templates
    }

    fn check(&mut self) -> Result<(), Error> {
        check_duration("retain", self.retain(), Duration::ZERO)?;
        check_duration("log_retention", self.log_retention(), Duration::ZERO)?;
        self.watermark().map_or(Ok(()), |watermark| watermark.check().map_err(|error| error.under("watermark")))?;
        if let Some(path) = self.path()
            && let Some(path) = path.check("path")?
        {
            check_location("path", &path)?;
        }
        match self {
            Self::Source(source) => source.check(),
            Self::Table(table) if table.append_only && !table.primary_key.is_empty() => {
                Err(Error::new("an `append_only` table cannot have a primary key")
                    .with_help("with a key, an insert replaces a row; remove one of the two")
                    .under("append_only"))
            }
            Self::Table(table) => check_columns(&mut table.columns, &mut table.primary_key),
            Self::View(view) => {
                view.check_wiring()?;
                check_parallelism(view.parallelism)?;
                check_duration("refresh", view.refresh, Duration::from_millis(1))
            }
            Self::Sink(sink) => sink.check(),
        }
    }
}

impl Source {
    fn check(&mut self) -> Result<(), Error> {
        if self.rate_limit == Some(0) {
            return Err(Error::new("`rate_limit` must be more than zero")
                .with_help("leave it out for no limit, or pause the source with `weir job`")
                .under("rate_limit"));
        }
        if let Some(columns) = &mut self.columns {
            check_columns(columns, &mut self.primary_key)?;
        }
        match &self.connector {
            SourceConnector::File(file) => {
                file.check().and(check_epoch_units(&file.epoch_unit, self.columns.as_deref()))
            }
            SourceConnector::Kafka(_) if self.columns.is_none() => {
                Err(Error::new("a Kafka source must declare its `columns`").under("type"))
            }
            SourceConnector::Kafka(kafka) => {
                kafka.check().and(check_epoch_units(&kafka.epoch_unit, self.columns.as_deref()))
            }
            SourceConnector::Postgres(postgres) => postgres.check(),
            SourceConnector::Nexmark(nexmark) => nexmark.check(self.columns.as_deref().unwrap_or_default()),
            SourceConnector::Custom { .. } if self.columns.is_none() => {
                Err(Error::new("a source with a `connector` must declare its `columns`").under("connector"))
            }
            SourceConnector::Custom { .. } => Ok(()),
        }
    }
}

impl FileSource {
    fn check(&self) -> Result<(), Error> {
        if self.decimal.is_some_and(|decimal| !".,".contains(decimal)) {
            return Err(Error::new(r#"`decimal` must be "." or ",""#).under("decimal"));
        }
        if self.encoding.as_ref().is_some_and(|label| Encoding::for_label_no_replacement(label.as_bytes()).is_none()) {
            return Err(Error::new("`encoding` is not the name of one")
                .with_help(r#"write one as "utf-8", "utf-16", "windows-1252", "iso-8859-2" or "shift_jis""#)
                .under("encoding"));
        }
        for (key, is_set) in [("delimiter", self.delimiter.is_some()), ("header", self.header.is_some())] {
            if let Some(format) = self.format.filter(|&format| is_set && format != Format::Csv) {
                return Err(Error::new(format!("`{key}` is for csv, and the format is {format}")).under(key));
            }
        }
        if self.delimiter.is_some_and(|delimiter| !delimiter.is_ascii() || "\"\r\n".contains(delimiter)) {
            return Err(Error::new("`delimiter` must be an ASCII character other than a quote or a line ending")
                .under("delimiter"));
        }
        self.null.iter().try_for_each(|spelling| spelling.check_form("null"))?;
        check_date_format(self.date_format.as_ref())
    }
}

pub(super) fn check_date_format(format: Option<&Template>) -> Result<(), Error> {
    if let Some(format) = format
        && let Some(format) = format.check("date_format")?
        && (!format.contains('%') || StrftimeItems::new(&format).any(|item| item == Item::Error))
    {
        return Err(Error::new("`date_format` is not in strftime's notation")
            .with_help(r#"write one as "%d/%m/%Y""#)
            .under("date_format"));
    }
    Ok(())
}

/// Refuses a unit for anything but a column of times.
fn check_epoch_units(units: &BTreeMap<String, EpochUnit>, columns: Option<&[Column]>) -> Result<(), Error> {
    let Some(columns) = columns else { return Ok(()) };
    let names = columns.iter().map(|column| column.name.as_str());
    for name in units.keys() {
        let error = match find(name, names.clone()).map(|place| &columns[place].ty) {
            Some(Type::Date | Type::Timestamp | Type::Timestamptz) => continue,
            Some(ty) => Error::new(format!("`epoch_unit` is for dates and timestamps, and `{name}` is {ty}")),
            None => {
                Error::new(format!("`epoch_unit` names an unknown column, `{}`", shortened(name))).suggest(name, names)
            }
        };
        return Err(error.on(Part::Key).under(name).under("epoch_unit"));
    }
    Ok(())
}

impl Sink {
    fn check(&self) -> Result<(), Error> {
        check_duration("roll", Some(self.roll), Duration::ZERO)?;
        match &self.connector {
            SinkConnector::Stdout(stdout) if stdout.format == Format::Parquet => {
                Err(Error::new("parquet cannot be written to stdout").under("format"))
            }
            SinkConnector::File(file) if file.mode == SinkMode::Snapshot && file.format == Format::DebeziumJson => {
                Err(Error::new("`debezium-json` holds changes, and a snapshot has none").under("format"))
            }
            SinkConnector::File(file) if file.mode == SinkMode::Snapshot && self.since.is_some() => {
                Err(Error::new("a snapshot holds all of the contents, so it cannot have a `since`").under("since"))
            }
            SinkConnector::File(file) if file.escape_formulas && file.format != Format::Csv => {
                Err(Error::new(format!("`escape_formulas` is for csv, and the format is {}", file.format))
                    .under("escape_formulas"))
            }
            SinkConnector::Kafka(kafka) => kafka.check(),
            SinkConnector::Postgres(postgres) => postgres.check(),
            _ => Ok(()),
        }
    }
}

fn check_name(name: &str) -> Result<(), Error> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
    if name.is_empty() || name.starts_with('-') || !is_plain {
        Err(Error::new("a name is made of ASCII letters, digits, `_` and `-`, and does not start with `-`"))
    } else if name.len() > MAX_NAME_BYTES {
        Err(Error::new(format!("a name may have at most {MAX_NAME_BYTES} characters")))
    } else if name.eq_ignore_ascii_case(ERRORS_RELATION) {
        Err(Error::new("this name is reserved for the records that were skipped"))
    } else {
        Ok(())
    }
}

/// Checks columns, declared or inferred. The key gets their spelling, and they become `not null`.
pub(crate) fn check_columns(columns: &mut [Column], key: &mut [String]) -> Result<(), Error> {
    let invalid = |message: String| Err(Error::new(message).under("columns"));
    if columns.is_empty() {
        return invalid("there must be at least one column".into());
    }
    if columns.len() > MAX_COLUMNS {
        return invalid(TOO_MANY_COLUMNS.into());
    }
    for (index, Column { name, ty, .. }) in columns.iter().enumerate() {
        if name.is_empty() {
            return invalid(format!("column {} has no name", index + 1));
        }
        if columns[..index].iter().any(|earlier| earlier.name == *name) {
            return invalid(format!("column `{name}` is declared twice"));
        }
        if let &Type::Decimal { precision, scale } = ty
            && (!(1..=38).contains(&precision) || i16::from(scale) > i16::from(precision))
        {
            return invalid(format!(
                "column `{name}`: a decimal's precision is from 1 to 38, and its scale at most that"
            ));
        }
    }
    for index in 0..key.len() {
        let in_key = |error: Error| error.under(index).under("primary_key");
        let names = columns.iter().map(|column| column.name.as_str());
        let Some(position) = find(&key[index], names.clone()) else {
            let error = Error::new(format!("the primary key names an unknown column, `{}`", shortened(&key[index])));
            return Err(in_key(error.suggest(&key[index], names)));
        };
        let column = &mut columns[position];
        if key[..index].contains(&column.name) {
            return Err(in_key(Error::new(format!("the primary key names `{}` twice", column.name))));
        }
        column.nullable = false;
        key[index].clone_from(&column.name);
    }
    Ok(())
}

pub(super) fn check_duration(key: &str, duration: Option<Duration>, least: Duration) -> Result<(), Error> {
    let bound = match duration {
        Some(duration) if duration < least => format!("at least {}", humantime::format_duration(least)),
        Some(duration) if duration > MAX_DURATION => "at most 100 years".into(),
        _ => return Ok(()),
    };
    Err(Error::new(format!("`{key}` must be {bound}")).under(key))
}

pub(super) fn check_parallelism(parallelism: Option<usize>) -> Result<(), Error> {
    match parallelism {
        None | Some(1..=MAX_PARALLELISM) => Ok(()),
        Some(_) => Err(Error::new(format!("`parallelism` must be from 1 to {MAX_PARALLELISM}")).under("parallelism")),
    }
}

/// Refuses a URL that is not of a bucket on S3, which would otherwise be taken for a folder.
pub(crate) fn check_location(key: &str, path: &str) -> Result<(), Error> {
    match path.split_once("://") {
        Some(("s3", rest)) if rest.starts_with(|first: char| first.is_ascii_alphanumeric()) => Ok(()),
        Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            Err(Error::new(format!("`{key}` is a URL that names no bucket on S3"))
                .with_help("give a path on a local disk, or s3://bucket/prefix")
                .under(key))
        }
        _ => Ok(()),
    }
}

/// One spelling for all the ways to write a path, as far as can be told without asking the file system.
fn comparable(base_dir: &Path, path: &Template) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in base_dir.join(path.expand().unwrap_or_else(|_| path.to_string())).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}
