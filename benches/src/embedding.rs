//! How fast a program's batches go durably into a keyed aggregate, and how much memory an idle runtime holds.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use weir::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use weir::{Graph, Runtime, Source};

use crate::measure::{Samples, cpu_seconds, peak_memory_bytes};
use crate::python::output;
use crate::report::{Row, Unit, heading};

const COLUMNS: &str = "id bigint, customer bigint, region text, amount bigint";
const SQL: &str = "select customer, count(*) as orders, sum(amount) as amount from orders group by customer";
const REGIONS: [&str; 6] = ["africa", "asia", "europe", "north america", "oceania", "south america"];
const IDLE_LIMIT: u64 = 30 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// How many rows in all. They are made beforehand, and take about 100 bytes each
    #[arg(long, default_value = "10000000")]
    rows: usize,
    /// How many rows in each write. Each is awaited before the next
    #[arg(long, default_value = "100000")]
    batch: std::num::NonZero<usize>,
    /// How many keys the aggregate has
    #[arg(long, default_value = "10000", value_parser = clap::value_parser!(i64).range(1..))]
    keys: i64,
    /// How many times to measure each way, in turn. The median is shown
    #[arg(long, default_value = "3")]
    runs: usize,
}

#[derive(Serialize)]
struct Order {
    id: i64,
    customer: i64,
    region: &'static str,
    amount: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Parquet,
    Arrow,
    Structs,
}

pub async fn run(options: &Options, folder: &Path) -> Result<()> {
    let (scratch, mut dice) = (tempfile::tempdir_in(folder)?, fastrand::Rng::with_seed(1));
    let order = |id| {
        let region = REGIONS[dice.usize(..REGIONS.len())];
        Order { id, customer: dice.i64(0..options.keys), region, amount: dice.i64(1..100_000) }
    };
    let orders: Vec<_> = (0..options.rows as i64).map(order).collect();
    let structs: Vec<_> = orders.chunks(options.batch.get()).collect();
    let batches = structs.iter().map(|orders| columnar(orders)).collect::<Result<Vec<_>>>()?;
    write_parquet(&scratch.path().join("orders.parquet"), &batches)?;
    let totals = (orders.len() as i64, orders.iter().map(|order| order.amount).sum::<i64>());

    let (mut rates, mut cpu): ([Samples; 3], [Samples; 3]) = Default::default();
    for way in [Way::Parquet, Way::Arrow, Way::Structs].repeat(options.runs) {
        let (store, graph) = (tempfile::tempdir_in(scratch.path())?, graph(way, scratch.path())?);
        let (start, cpu_before) = (Instant::now(), cpu_seconds()?);
        let weir = Runtime::open(store.path(), graph).await?;
        for (orders, batch) in structs.iter().zip(&batches) {
            match way {
                Way::Parquet => break,
                Way::Arrow => weir.table("orders")?.insert_batch(batch.clone()).await?,
                Way::Structs => weir.table("orders")?.insert(*orders).await?,
            };
        }
        weir.catch_up().await?;
        rates[way as usize].push(options.rows as f64 / start.elapsed().as_secs_f64());
        cpu[way as usize].push(cpu_seconds()? - cpu_before);
        let found: Vec<(i64, i64)> = weir.query("select sum(orders), sum(amount) from spend").rows().await?;
        ensure!(found == [totals], "the view comes to {found:?}, and should come to {totals:?}");
        weir.shutdown().await?;
    }

    let Options { rows, batch, keys, .. } = options;
    heading(format_args!("{rows} rows in writes of {batch}, into an aggregate of {keys} keys"), "From Parquet");
    let parquet = rates[Way::Parquet as usize].median();
    for (way, name, goal) in [(Way::Arrow, "As Arrow", 2_000_000.0), (Way::Structs, "As structs", 500_000.0)] {
        let rate = rates[way as usize].median();
        let target = format!("{goal} rows/s, or half of Parquet's");
        Row::new(name, Unit::RowsPerSecond, rate, parquet).target(&target, rate >= (parquet / 2.0).min(goal)).print();
        Row::new(format!("{name}, CPU time"), Unit::Time, cpu[way as usize].median(), cpu[0].median()).print();
    }

    let mut child = Command::new(std::env::current_exe()?);
    let (before, idle): (u64, u64) =
        serde_json::from_slice(&output(child.arg("embedding-child").arg(scratch.path().join("idle")))?)?;
    heading("An idle runtime after one write and one query, in a process of its own", "Before opening");
    Row::new("The process's peak resident memory, with its code", Unit::Bytes, idle as f64, before as f64).print();
    Row::new("What the runtime added", Unit::Bytes, (idle - before) as f64, before as f64)
        .target("under 30 MiB", idle - before < IDLE_LIMIT)
        .print();
    Ok(())
}

/// Prints the process's memory before it opens a runtime, and the most that it has held once that is idle.
pub async fn idle(store: &Path) -> Result<()> {
    let before = peak_memory_bytes()?;
    let weir = Runtime::open(store, graph(Way::Structs, store)?).await?;
    weir.table("orders")?.insert([Order { id: 1, customer: 1, region: REGIONS[0], amount: 1 }]).await?;
    ensure!(weir.get("spend", 1).await? == Some((1, 1, 1)), "the write does not show in the view");
    sleep(Duration::from_secs(5)).await;
    println!("[{before}, {}]", peak_memory_bytes()?);
    Ok(weir.shutdown().await?)
}

fn graph(way: Way, folder: &Path) -> Result<Graph> {
    let graph = Graph::builder().base_dir(folder).view("spend", SQL);
    Ok(match way {
        Way::Parquet => graph.source("orders", Source::file("orders.parquet").parse_columns(COLUMNS)?).build()?,
        Way::Arrow | Way::Structs => graph.append_only_table("orders", COLUMNS).build()?,
    })
}

fn columnar(orders: &[Order]) -> Result<RecordBatch> {
    let integers = |field: fn(&Order) -> i64| Arc::new(Int64Array::from_iter_values(orders.iter().map(field)));
    let columns: [(_, ArrayRef); 4] = [
        ("id", integers(|order| order.id)),
        ("customer", integers(|order| order.customer)),
        ("region", Arc::new(StringArray::from_iter_values(orders.iter().map(|order| order.region)))),
        ("amount", integers(|order| order.amount)),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn write_parquet(path: &Path, batches: &[RecordBatch]) -> Result<()> {
    let (file, properties) = (File::create(path)?, WriterProperties::builder().set_compression(Compression::SNAPPY));
    let mut writer = ArrowWriter::try_new(&file, columnar(&[])?.schema(), Some(properties.build()))?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.close()?;
    Ok(file.sync_all()?)
}
