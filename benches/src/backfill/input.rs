//! The input that is backfilled, as a table and as a Parquet file, and the views on it.

use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::Serialize;
use serde_json::Value;
use weir::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use weir::{Graph, Job, Runtime, Source, Table, View};

pub const EVENTS: &str = "events";

/// The view that is there from the start, and must stay fresh.
pub const LIVE_VIEW: &str = "by_region";
const LIVE_SQL: &str = "select region, count(*) as events, sum(amount) as amount from events group by region";

/// The view that is added.
pub const NEW_VIEW: &str = "by_customer";
const NEW_SQL: &str = "select customer, count(*) as events, sum(amount) as amount from events group by customer";

const CUSTOMERS: i64 = 100_000;
const REGIONS: [&str; 6] = ["africa", "asia", "europe", "north america", "oceania", "south america"];
const BATCH_ROWS: u64 = 100_000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Shape {
    Keyed,
    AppendOnly,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Input {
    pub shape: Shape,
    pub rows: u64,
}

#[derive(Serialize)]
pub struct Event {
    id: i64,
    customer: i64,
    region: &'static str,
    amount: i64,
}

impl Event {
    pub fn random(id: u64, dice: &mut fastrand::Rng) -> Self {
        let region = REGIONS[dice.usize(..REGIONS.len())];
        Self { id: id as i64, customer: dice.i64(0..CUSTOMERS), region, amount: dice.i64(1..100_000) }
    }
}

impl Shape {
    pub fn name(self) -> &'static str {
        match self {
            Self::Keyed => "keyed",
            Self::AppendOnly => "append-only",
        }
    }

    fn columns(self) -> &'static str {
        match self {
            Self::Keyed => "id bigint primary key, customer bigint, region text, amount bigint",
            Self::AppendOnly => "id bigint, customer bigint, region text, amount bigint",
        }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} rows", self.rows, self.shape.name())
    }
}

impl Input {
    /// Opens the graph of the table and the live view.
    pub async fn open(self, store: &Path) -> Result<Runtime> {
        let table = self.shape.columns().parse::<Table>()?.append_only(self.shape == Shape::AppendOnly);
        Ok(Runtime::open(store, Graph::builder().job(EVENTS, table).view(LIVE_VIEW, LIVE_SQL).build()?).await?)
    }

    pub async fn load(self, weir: &Runtime) -> Result<()> {
        let table = weir.table(EVENTS)?;
        for ids in self.batches() {
            table.insert(events(ids)).await?;
        }
        Ok(())
    }

    /// Writes the rows that [`Self::load`] does, and returns the graph that reads them into the new view.
    pub fn as_parquet(self, folder: &Path) -> Result<Graph> {
        let file = File::create(folder.join("events.parquet"))?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut writer = ArrowWriter::try_new(&file, columnar(&[])?.schema(), Some(properties))?;
        for ids in self.batches() {
            writer.write(&columnar(&events(ids))?)?;
        }
        writer.close()?;
        file.sync_all()?;
        let source = Source::file("events.parquet").parse_columns(self.shape.columns())?;
        Ok(Graph::builder().base_dir(folder).source(EVENTS, source).view(NEW_VIEW, NEW_SQL).build()?)
    }

    fn batches(self) -> impl Iterator<Item = Range<u64>> {
        (0..self.rows).step_by(BATCH_ROWS as usize).map(move |first| first..self.rows.min(first + BATCH_ROWS))
    }
}

fn events(ids: Range<u64>) -> Vec<Event> {
    let mut dice = fastrand::Rng::with_seed(ids.start);
    ids.map(|id| Event::random(id, &mut dice)).collect()
}

fn columnar(events: &[Event]) -> Result<RecordBatch> {
    let integers = |field: fn(&Event) -> i64| Arc::new(Int64Array::from_iter_values(events.iter().map(field)));
    let columns: [(_, ArrayRef); 4] = [
        ("id", integers(|event| event.id)),
        ("customer", integers(|event| event.customer)),
        ("region", Arc::new(StringArray::from_iter_values(events.iter().map(|event| event.region)))),
        ("amount", integers(|event| event.amount)),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// Adds the new view, at `rate` rows a second or with no limit.
pub async fn add_view(weir: &Runtime, rate: Option<u64>) -> Result<Job> {
    let mut view = View::new(NEW_SQL);
    view.backfill.rate_limit = rate;
    Ok(weir.add_view(NEW_VIEW, view).await?)
}

/// Checks that the new view has the totals of the one that never backfilled, at one epoch.
pub async fn check_view(weir: &Runtime) -> Result<()> {
    let totals = |view| format!("select sum(events) as events, sum(amount) as amount from {view}");
    let rows: Vec<Value> = weir.query(format!("{} union all {}", totals(NEW_VIEW), totals(LIVE_VIEW))).rows().await?;
    ensure!(matches!(&rows[..], [new, live] if new == live), "the backfilled view is wrong: {rows:?}");
    Ok(())
}
