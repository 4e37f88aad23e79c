//! Keeps a table equal to a relation.
//!
//! Changes are staged in a table of the sink's own. Publishing applies them, empties that table and moves the sink's
//! row in `weir_sinks` on, in one transaction. So they are applied once, and readers see only whole epochs.

use anyhow::{Context, Result, bail, ensure};
use arrow::array::Array;
use weir_graph::{Column, Job, Template};

use super::connection::{Connection, Stop};
use super::table::{self, Table};
use super::{copy_text, quoted, quoted_list};
use crate::value::{ValueWriter, is_date};
use crate::{Changes, Sink};

/// With more rows than this in a stage, the planner is told how many there are.
const MANY_ROWS: usize = 10_000;

pub(crate) struct PostgresSink {
    connection: Connection,
    name: String,
    columns: Vec<Column>,
    key: Vec<usize>,
    target: String,
    /// The table of staged changes, and that of all sinks' positions.
    staging: String,
    positions: String,
    /// The statements that apply what is staged.
    apply: String,
    /// How many stages there have been.
    stages: u64,
    /// How many rows have been written since, if any have.
    written: Option<usize>,
}

impl PostgresSink {
    pub(crate) fn open(
        sink: &weir_graph::Sink,
        settings: &weir_graph::PostgresSink,
        job: &Job,
        receipt: Option<&[u8]>,
    ) -> Result<Self> {
        let (name, columns) =
            (job.remote_name.clone().context("it has no name on the server")?, job.schema.columns.clone());
        let (mut connection, key) =
            (Connection::open(&settings.url, &Stop::default())?, sink.connector.key(&job.schema)?.unwrap_or_default());
        if settings.create && receipt.is_none() && Table::look_for(&mut connection, &settings.table)?.is_none() {
            connection.execute(&create(&settings.table, &columns, &key)?)?;
        }
        let table = Table::look_for(&mut connection, &settings.table)?;
        let table = table.with_context(|| {
            format!("the database has no table `{}`; create it, or set create = true", settings.table)
        })?;
        let names = table.names_of(&columns)?;
        let is_alone = connection
            .query("select pg_try_advisory_lock('pg_class'::regclass::int, $1::oid::int)", &[&table.oid.to_string()])?;
        ensure!(is_alone.concat() == ["t"], "another sink is writing to {}", table.name);
        let (staging, positions) =
            (format!("{}.{}", table.schema, quoted(&name)), format!("{}.weir_sinks", table.schema));
        let apply = apply(&table.name, &staging, &names, &key);
        let mut this = Self {
            connection,
            name,
            columns,
            key,
            target: table.name,
            staging,
            positions,
            apply,
            stages: 0,
            written: None,
        };
        // An acknowledged stage must outlive a crash of the server.
        this.connection.execute("select set_config('synchronous_commit', 'local', false) where current_setting('synchronous_commit') = 'off'")?;
        match receipt {
            Some(receipt) => this.resume(receipt)?,
            None => this.begin(job.id.0, &names, sink.since.is_none())?,
        }
        Ok(this)
    }

    /// Registers a sink that has sent nothing. One that was reset, and `sends_contents`, first takes back all that it sent.
    fn begin(&mut self, job: u64, names: &[String], sends_contents: bool) -> Result<()> {
        let Self { connection, name, target, staging, positions, .. } = self;
        connection.execute(&format!(
            "begin; select pg_advisory_xact_lock('pg_class'::regclass::int, 0);
            create table if not exists {positions} (
                name text primary key, target text unique, job bigint, staged bigint, published bigint, epoch bigint,
                relation regclass)"
        ))?;
        let job = job.to_string();
        let before =
            connection.query(&format!("select name, job, published from {positions} where target = $1"), &[target])?;
        match before.first().map(Vec::as_slice) {
            Some([other, same, published]) if other != name || (*same == job && published != "0") => bail!(
                "{target} holds rows that this store has no record of sending\n\
                 help: to write over them, delete the table's row from {positions}"
            ),
            Some([_, _, published]) if published != "0" && sends_contents => {
                drop(connection.execute(&format!("delete from {target}"))?)
            }
            _ => {}
        }
        connection.query(&format!("delete from {positions} where name = $1"), &[name])?;
        connection.query(
            &format!("insert into {positions} values ($1, $2, $3, 0, 0, null, $4::regclass)"),
            &[name, target, &job, target],
        )?;
        connection.execute(&format!(
            "drop table if exists {staging};
            create table {staging} as select {}, 0::bigint as weir_order, true as weir_insert from {target} with no data",
            quoted_list(names)
        ))?;
        connection
            .execute(&self.apply)
            .with_context(|| format!("{target} does not fit; it needs a unique index on the sink's key"))?;
        connection.execute("commit").map(drop)
    }

    fn resume(&mut self, receipt: &[u8]) -> Result<()> {
        let (stages, _) = read_receipt(receipt)?;
        let sql =
            format!("select staged, published from {} where name = $1 and relation = $2::regclass", self.positions);
        let numbers = self
            .connection
            .query(&sql, &[&self.name, &self.target])
            .context("its position is gone; reset the sink")?
            .concat();
        match numbers.iter().map(|number| number.parse()).collect::<Result<Vec<u64>, _>>()?[..] {
            [_, published] if published == stages => {
                drop(self.connection.execute(&format!("truncate {}", self.staging))?)
            }
            [staged, published] if staged == stages && published < stages => self.publish(receipt)?,
            [_, published] if published > stages => {
                bail!("{} is ahead of the store, as after a restore; reset the sink", self.target)
            }
            _ => bail!("{} has lost changes that were sent to it; reset the sink", self.target),
        }
        self.stages = stages;
        Ok(())
    }

    fn start_stage(&mut self) -> Result<&mut usize> {
        if self.written.is_none() {
            self.connection.execute("begin")?;
            self.connection.start_copy(&format!("copy {} from stdin", self.staging))?;
        }
        Ok(self.written.get_or_insert(0))
    }
}

impl Sink for PostgresSink {
    fn write(&mut self, changes: &Changes) -> Result<()> {
        let (rows, first) = (&changes.rows, *self.start_stage()?);
        if let Some(column) = self.key.iter().find(|column| rows.columns()[**column].null_count() > 0) {
            bail!(
                "a row has NULL in `{}`, which is part of the sink's key; replace it in a view, with coalesce",
                self.columns[*column].name
            );
        }
        let writers: Vec<_> = rows
            .columns()
            .iter()
            .zip(&self.columns)
            .map(|(array, column)| ValueWriter::typed(array, &column.ty))
            .collect();
        let (mut text, mut value, mut order) = (Vec::new(), Vec::new(), first);
        for (row, weight) in rows.weights().iter().enumerate() {
            for _ in 0..weight.unsigned_abs() {
                for (writer, column) in writers.iter().zip(&self.columns) {
                    value.clear();
                    let is_valid = writer.plain(row, &mut value);
                    // ISO 8601 puts a sign before a year of five digits, and PostgreSQL does not.
                    let value = value.strip_prefix(b"+").filter(|_| is_date(&column.ty)).unwrap_or(&value);
                    copy_text::write_value(is_valid.then_some(value), &mut text);
                }
                order += 1;
                text.extend(format!("{order}\t{}\n", *weight > 0).bytes());
            }
        }
        self.written = Some(order);
        self.connection.send_copied(&text)
    }

    fn stage(&mut self, through: u64) -> Result<Vec<u8>> {
        let analyze =
            if *self.start_stage()? > MANY_ROWS { format!("analyze {};", self.staging) } else { String::new() };
        self.connection.finish_copy().with_context(|| format!("{} cannot take a row", self.target))?;
        (self.stages, self.written) = (self.stages + 1, None);
        let sql = format!("update {} set staged = $2 where name = $1 returning name", self.positions);
        ensure!(
            !self.connection.query(&sql, &[&self.name, &self.stages.to_string()])?.is_empty(),
            "its position is gone; reset the sink"
        );
        self.connection.execute(&format!("{analyze} commit"))?;
        Ok([self.stages, through].map(u64::to_le_bytes).concat())
    }

    fn publish(&mut self, receipt: &[u8]) -> Result<()> {
        let (stages, epoch) = read_receipt(receipt)?;
        let applied = self.connection.execute(&format!("begin; {}; truncate {}", self.apply, self.staging));
        applied.with_context(|| format!("{} cannot take the changes through epoch {epoch}", self.target))?;
        let sql = format!("update {} set published = $2, epoch = $3 where name = $1", self.positions);
        self.connection.query(&sql, &[&self.name, &stages.to_string(), &epoch.to_string()])?;
        self.connection.execute("commit").map(drop)
    }
}

/// The number of a stage, and the epoch that it reaches.
fn read_receipt(receipt: &[u8]) -> Result<(u64, u64)> {
    let ([stages, epoch], []) = receipt.as_chunks() else { bail!("its stored receipt is damaged") };
    Ok((u64::from_le_bytes(*stages), u64::from_le_bytes(*epoch)))
}

fn create(name: &Template, columns: &[Column], key: &[usize]) -> Result<String> {
    let parts = table::split(&name.expand()?).into_iter().map(|(_, folded)| folded).filter(|part| !part.is_empty());
    let mut lines: Vec<_> = columns.iter().map(|column| format!("{} {}", quoted(&column.name), column.ty)).collect();
    lines.extend(
        (!key.is_empty())
            .then(|| format!("primary key ({})", quoted_list(key.iter().map(|column| &columns[*column].name)))),
    );
    Ok(format!("create table {} ({})", parts.map(|part| quoted(&part)).collect::<Vec<_>>().join("."), lines.join(", ")))
}

/// Of each key's changes only the last counts.
fn apply(target: &str, staging: &str, names: &[String], key: &[usize]) -> String {
    let (all, keys) = (quoted_list(names), quoted_list(key.iter().map(|column| &names[*column])));
    let insert = format!("insert into {target} ({all}) overriding system value select {all} from");
    if key.is_empty() {
        return format!("{insert} {staging}");
    }
    let last = format!("(select distinct on ({keys}) * from {staging} order by {keys}, weir_order desc) staged");
    let same_key = key
        .iter()
        .map(|column| format!(" and target.{0} = staged.{0}", quoted(&names[*column])))
        .collect::<Vec<_>>()
        .concat();
    let others = (0..names.len())
        .filter(|column| !key.contains(column))
        .map(|column| format!("{0} = excluded.{0}", quoted(&names[column])));
    let update = Some(others.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty());
    format!(
        "delete from {target} as target using {last} where not weir_insert{same_key};
        {insert} {last} where weir_insert on conflict ({keys}) do {}",
        update.map_or("nothing".into(), |list| format!("update set {list}"))
    )
}

/// Removes a sink's own table and its position. The table that it wrote stays.
pub(crate) fn release(settings: &weir_graph::PostgresSink, name: &str) -> Result<()> {
    let released = Connection::open(&settings.url, &Stop::default()).and_then(|mut connection| {
        let Some(Table { schema, .. }) = Table::look_for(&mut connection, &settings.table)? else { return Ok(()) };
        connection.execute(&format!("set lock_timeout = '5s'; drop table if exists {schema}.{}", quoted(name)))?;
        connection.query(&format!("delete from {schema}.weir_sinks where name = $1"), &[name]).map(drop)
    });
    released.with_context(|| format!("the table {name} and its row in weir_sinks may be left on the server"))
}
