//! Sinks, and the files that hold a view which has none.

use super::sources::PARQUET_JAR;
use super::spelling::{list, name, type_name};
use super::table::Table;
use super::values::written;
use super::{Export, Refusal, Result, milliseconds, refuse};
use crate::{Column, FileSink, Format, Job, Sink, SinkConnector, SinkMode};

const DIFF: &str = "CASE WHEN `weir change` IN ('INSERT', 'UPDATE_AFTER') THEN 1 ELSE -1 END";

/// A record has no epoch, since Flink has none.
const EPOCH: &str = "CAST(NULL AS BIGINT)";

/// A sink's table, and the query that fills it.
pub(super) struct Output<'a> {
    pub table: Table,
    relation: String,
    columns: &'a [Column],
    items: Vec<String>,
}

impl<'a> Output<'a> {
    fn new(job: &'a Job, relation: &str) -> Self {
        Self {
            table: Table::new(&job.name, "output"),
            relation: name(relation),
            columns: &job.schema.columns,
            items: Vec::new(),
        }
    }

    /// Each column's value and type. `as_text` is for CSV and JSON.
    fn fields(&self, as_text: bool) -> Result<Vec<(&'a str, String, String)>> {
        let field = |column: &'a Column| {
            let value = name(&column.name);
            let (value, ty) = if as_text { written(&value, &column.ty)? } else { (value, column.ty.clone()) };
            Ok((column.name.as_str(), value, type_name(&ty)?))
        };
        self.columns.iter().map(field).collect()
    }

    fn add(&mut self, column: &str, value: &str, ty: &str) {
        self.table.column(column, ty);
        self.items.push(value.into());
    }

    /// The relation's own rows, for a connector that takes changes.
    pub fn rows(&mut self, as_text: bool) -> Result {
        self.fields(as_text)?.iter().for_each(|(column, value, ty)| self.add(column, value, ty));
        Ok(())
    }

    /// Records in `format`, as Weir writes them.
    pub fn records(&mut self, format: Format) -> Result {
        match format {
            Format::DebeziumJson => return self.rows(true),
            Format::Json => {
                let fields = self.fields(true)?;
                let ty = format!(
                    "ROW<{}>",
                    list(fields.iter().map(|(column, _, ty)| format!("{} {ty}", name(column))), ", ")
                );
                let row = list(fields.into_iter().map(|(_, value, _)| value), ", ");
                self.add("epoch", EPOCH, "BIGINT");
                self.add("diff", DIFF, "INT");
                self.add("row", &format!("ROW({row})"), &ty);
            }
            _ => {
                self.rows(format == Format::Csv)?;
                self.add("_epoch", EPOCH, "BIGINT");
                self.add("_diff", DIFF, "INT");
            }
        }
        self.relation = format!("TO_CHANGELOG(input => TABLE {}, op => DESCRIPTOR(`weir change`))", self.relation);
        Ok(())
    }

    pub fn key_names(&self, key: &[usize]) -> Vec<&'a str> {
        key.iter().map(|place| self.columns[*place].name.as_str()).collect()
    }
}

impl Export<'_> {
    pub(super) fn sink(&mut self, job: &Job, sink: &Sink) -> Result {
        refuse([(sink.since.is_some(), "since", "`since`")])?;
        let mut output = Output::new(job, &job.inputs[0].name);
        let key = sink.connector.key(&job.schema).map_err(|error| Refusal::new(error.message))?;
        match &sink.connector {
            SinkConnector::File(files) => {
                let FileSink { path, format, mode, escape_formulas } = files;
                refuse([
                    (*mode == SinkMode::Snapshot, "mode", r#"mode = "snapshot""#),
                    (*escape_formulas, "escape_formulas", "`escape_formulas`"),
                ])?;
                self.files(&mut output, &self.url(path)?, *format, milliseconds(sink.roll))?;
            }
            SinkConnector::Kafka(kafka) => self.kafka_output(&mut output, kafka, key.as_deref())?,
            SinkConnector::Postgres(postgres) => self.postgres_output(job, &mut output, postgres, key.as_deref())?,
            SinkConnector::Stdout(_) => return Err(Refusal::new("a sink to stdout").under("type")),
            SinkConnector::Custom { .. } => return Err(Refusal::new("a sink written in Rust").under("type")),
        }
        self.insert(&output);
        Ok(())
    }

    /// Flink answers no queries, so a view that has no sink is written out.
    pub(super) fn keep(&mut self, view: &Job) -> Result {
        let folder = format!("{}/views/{}", self.options.state_dir.trim_end_matches('/'), view.name);
        let mut output = Output::new(view, &view.name);
        self.files(&mut output, &folder, Format::DebeziumJson, 10_000)?;
        self.insert(&output);
        Ok(())
    }

    fn files(&mut self, output: &mut Output, url: &str, format: Format, roll_milliseconds: i64) -> Result {
        let roll = format!("{}ms", roll_milliseconds.max(1));
        let table = output.table.set("connector", "filesystem").set("path", url).set("format", format.to_string());
        table.set("sink.rolling-policy.rollover-interval", &roll).set("sink.rolling-policy.check-interval", "1s");
        if format == Format::Parquet {
            self.script.jars.insert(PARQUET_JAR);
            table.set("parquet.utc-timezone", "true").set("parquet.write.int64.timestamp", "true");
        }
        self.note_storage(url);
        output.records(format)
    }

    fn insert(&mut self, Output { table, relation, items, .. }: &Output) {
        self.script.definitions.push(table.statement());
        self.script.inserts.push(format!("INSERT INTO {} SELECT {} FROM {relation}", table.name, items.join(", ")));
    }
}
