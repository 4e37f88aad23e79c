//! The keys of each type of source and sink.

use toml::Value;

use super::values::{Section, boolean, choice, count, entries, list, name, parsed, template};
use crate::{
    EpochUnit, Error, FileSink, FileSource, Format, KafkaSink, KafkaSource, KafkaStart, NexmarkSource, NexmarkTable,
    PostgresSink, PostgresSource, SinkConnector, SinkMode, SourceConnector, SourceMode, StdoutSink,
};

/// The keys that a type adds to those of all sources or of all sinks, and what reads them.
type Connector<T> = (&'static [&'static str], fn(Section) -> Result<T, Error>);

#[rustfmt::skip]
const SOURCES: [(&str, Connector<SourceConnector>); 4] = [
    ("file", (&[
        "path", "format", "null", "mode", "delimiter", "encoding", "header", "skip_rows", "decimal", "date_format",
        "epoch_unit",
    ], file_source)),
    ("kafka", (&["brokers", "topic", "format", "start", "options", "date_format", "epoch_unit"], kafka_source)),
    ("postgres", (&["url", "table"], postgres_source)),
    ("nexmark", (&["table", "events", "event_rate"], nexmark)),
];

const SINKS: [(&str, Connector<SinkConnector>); 4] = [
    ("file", (&["path", "format", "mode", "escape_formulas"], file_sink)),
    ("stdout", (&["format"], stdout)),
    ("kafka", (&["brokers", "topic", "format", "primary_key", "options"], kafka_sink)),
    ("postgres", (&["url", "table", "primary_key", "create"], postgres_sink)),
];

/// What a source reads. It refuses any key but those of its type and the `common` ones.
pub(super) fn source(keys: Section, common: &[&str]) -> Result<SourceConnector, Error> {
    read(keys, common, &SOURCES, |name| SourceConnector::Custom { name })
}

/// The same for a sink.
pub(super) fn sink(keys: Section, common: &[&str]) -> Result<SinkConnector, Error> {
    read(keys, common, &SINKS, |name| SinkConnector::Custom { name })
}

fn read<T>(
    keys: Section,
    common: &[&str],
    types: &[(&str, Connector<T>)],
    custom: fn(String) -> T,
) -> Result<T, Error> {
    if keys.0.contains_key("connector") {
        keys.allow(&[&["connector"], common].concat())?;
        return keys.required("connector", |value| name(value, &[])).map(custom);
    }
    // The type decides which keys are known, so a wrong one is reported first; a missing one may be a misspelt key.
    let (own, _) = keys.optional("type", |value| choice(value, types))?.unwrap_or(types[0].1);
    keys.allow(&[&["type"], common, own].concat())?;
    keys.required("type", |value| choice(value, types))?.1(keys)
}

fn file_source(keys: Section) -> Result<SourceConnector, Error> {
    let modes = [("append", SourceMode::Append), ("replace", SourceMode::Replace)];
    Ok(SourceConnector::File(FileSource {
        path: keys.required("path", template)?,
        format: keys.optional("format", format)?,
        mode: keys.optional("mode", |value| choice(value, &modes))?.unwrap_or_default(),
        null: keys.optional("null", |value| list(value, template))?.unwrap_or_default(),
        delimiter: keys.optional("delimiter", character)?,
        encoding: keys.optional("encoding", |value| parsed(value, |label| Ok(label.to_owned())))?,
        header: keys.optional("header", boolean)?,
        skip_rows: keys.optional("skip_rows", count)?,
        decimal: keys.optional("decimal", character)?,
        date_format: keys.optional("date_format", template)?,
        epoch_unit: keys.optional("epoch_unit", |value| entries(value, epoch_unit))?.unwrap_or_default(),
    }))
}

fn kafka_source(keys: Section) -> Result<SourceConnector, Error> {
    let start = |value: &Value| match value {
        Value::Datetime(time) => parsed(&Value::String(time.to_string()), str::parse::<KafkaStart>),
        _ => parsed(value, str::parse),
    };
    Ok(SourceConnector::Kafka(KafkaSource {
        brokers: keys.required("brokers", template)?,
        topic: keys.required("topic", template)?,
        format: keys.optional("format", format)?.unwrap_or(Format::Json),
        start: keys.optional("start", start)?.unwrap_or_default(),
        options: keys.optional("options", options)?.unwrap_or_default(),
        date_format: keys.optional("date_format", template)?,
        epoch_unit: keys.optional("epoch_unit", |value| entries(value, epoch_unit))?.unwrap_or_default(),
    }))
}

fn postgres_source(keys: Section) -> Result<SourceConnector, Error> {
    Ok(PostgresSource::new(keys.required("url", template)?, keys.required("table", template)?).into())
}

fn nexmark(keys: Section) -> Result<SourceConnector, Error> {
    let tables = [("person", NexmarkTable::Person), ("auction", NexmarkTable::Auction), ("bid", NexmarkTable::Bid)];
    let usual = NexmarkSource::new(keys.required("table", |value| choice(value, &tables))?);
    let event_rate = keys.optional("event_rate", count)?.unwrap_or(usual.event_rate);
    Ok(NexmarkSource { events: keys.optional("events", count)?, event_rate, ..usual }.into())
}

fn file_sink(keys: Section) -> Result<SinkConnector, Error> {
    let file = FileSink::new(keys.required("path", template)?);
    let modes = [("changes", SinkMode::Changes), ("snapshot", SinkMode::Snapshot)];
    Ok(SinkConnector::File(FileSink {
        format: keys.optional("format", format)?.unwrap_or(file.format),
        mode: keys.optional("mode", |value| choice(value, &modes))?.unwrap_or_default(),
        escape_formulas: keys.optional("escape_formulas", boolean)?.unwrap_or_default(),
        ..file
    }))
}

fn stdout(keys: Section) -> Result<SinkConnector, Error> {
    Ok(StdoutSink::new(keys.optional("format", format)?.unwrap_or(Format::Json)).into())
}

fn kafka_sink(keys: Section) -> Result<SinkConnector, Error> {
    Ok(SinkConnector::Kafka(KafkaSink {
        brokers: keys.required("brokers", template)?,
        topic: keys.required("topic", template)?,
        format: keys.optional("format", format)?.unwrap_or(Format::Json),
        primary_key: sink_key(keys)?,
        options: keys.optional("options", options)?.unwrap_or_default(),
    }))
}

fn postgres_sink(keys: Section) -> Result<SinkConnector, Error> {
    Ok(SinkConnector::Postgres(PostgresSink {
        url: keys.required("url", template)?,
        table: keys.required("table", template)?,
        primary_key: sink_key(keys)?,
        create: keys.optional("create", boolean)?.unwrap_or_default(),
    }))
}

fn sink_key(keys: Section) -> Result<Vec<String>, Error> {
    Ok(keys.optional("primary_key", |value| list(value, |item| name(item, &[])))?.unwrap_or_default())
}

/// librdkafka's settings. Their names have dots, which TOML takes for nested tables unless they are quoted.
fn options(value: &Value) -> Result<std::collections::BTreeMap<String, crate::Template>, Error> {
    let nested = entries(value, |value| match value {
        Value::Table(_) => Ok(options(value)?.into_iter().map(|(name, value)| (format!(".{name}"), value)).collect()),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok(vec![(String::new(), value.to_string().into())]),
        _ => Ok(vec![(String::new(), template(value)?)]),
    })?;
    let joined =
        |(first, rest): (String, Vec<_>)| rest.into_iter().map(move |(rest, value)| (format!("{first}{rest}"), value));
    Ok(nested.into_iter().flat_map(joined).collect())
}

fn format(value: &Value) -> Result<Format, Error> {
    use Format::{Csv, DebeziumJson, Json, Parquet};
    choice(value, &[("csv", Csv), ("json", Json), ("parquet", Parquet), ("debezium-json", DebeziumJson)])
}

fn epoch_unit(value: &Value) -> Result<EpochUnit, Error> {
    use EpochUnit::{Days, Microseconds, Milliseconds, Nanoseconds, Seconds};
    choice(value, &[("d", Days), ("s", Seconds), ("ms", Milliseconds), ("us", Microseconds), ("ns", Nanoseconds)])
}

fn character(value: &Value) -> Result<char, Error> {
    parsed(value, |text| match text {
        // What '\t' is in single quotes.
        "\\t" => Ok('\t'),
        _ => text.parse().map_err(|_| Error::new("is not one character")),
    })
}
