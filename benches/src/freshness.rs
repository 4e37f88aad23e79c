//! How soon a single-row write shows in a view of an idle graph, and what that graph costs between writes.

use std::fs;
use std::num::NonZero;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use weir::{Graph, Runtime, Source};

use crate::measure::{BareWrite, Samples, bytes_written, cpu_seconds};
use crate::report::{Row, Unit, heading};

const CUSTOMERS: usize = 100;

/// Long enough for every thread to have gone to sleep.
const BETWEEN_WRITES: Duration = Duration::from_millis(10);

/// Long enough for the compaction that the writes called for, and then for the files it replaced to be deleted.
const SETTLING: Duration = Duration::from_secs(40);

#[derive(clap::Args)]
pub struct Options {
    /// How many writes to time
    #[arg(long, default_value = "1000")]
    writes: NonZero<usize>,
    /// How long to watch the idle graph; 0 leaves that out
    #[arg(long, default_value = "20")]
    idle_seconds: u64,
}

pub async fn run(options: &Options, folder: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(folder)?;
    let customers: String = (0..CUSTOMERS).map(|id| format!("{id},customer {id}\n")).collect();
    fs::write(scratch.path().join("customers.csv"), format!("id,name\n{customers}"))?;
    let graph = Graph::builder()
        .base_dir(scratch.path())
        .source("customers", Source::file("customers.csv").parse_columns("id bigint primary key, name text")?)
        .table("orders", "id bigint primary key, customer bigint, total bigint")
        .view("spend", "select name, sum(total) as total from orders join customers c on c.id = customer group by name")
        .build()?;
    let weir = Runtime::open(scratch.path().join("store"), graph).await?;
    weir.catch_up().await?;
    time_writes(&weir, options.writes.get(), BareWrite::new(scratch.path())?).await?;
    if options.idle_seconds > 0 {
        watch_idle(&weir, Duration::from_secs(options.idle_seconds)).await?;
    }
    Ok(weir.shutdown().await?)
}

async fn time_writes(weir: &Runtime, writes: usize, mut disk: BareWrite) -> Result<()> {
    let orders = weir.table("orders")?;
    let [mut acknowledged, mut visible, mut bare]: [Samples; 3] = Default::default();
    for id in 0..writes {
        sleep(BETWEEN_WRITES).await;
        disk.measure(&mut bare)?;
        sleep(BETWEEN_WRITES).await;
        let (customer, start) = (id % CUSTOMERS, Instant::now());
        orders.insert([json!({ "id": id, "customer": customer, "total": 1 })]).await?;
        acknowledged.push_since(start);
        let query = weir.query("select total from spend where name = $1").bind(format!("customer {customer}"));
        let rows: Vec<Value> = query.rows().await?;
        visible.push_since(start);
        ensure!(rows == [json!({ "total": id / CUSTOMERS + 1 })], "write {id} does not show in the view: {rows:?}");
    }
    heading(format_args!("{writes} single-row writes"), "Bare write and fsync");
    Row::new("Acknowledged, median", Unit::Time, acknowledged.median(), bare.median()).print();
    Row::new("Read back from the view, median", Unit::Time, visible.median(), bare.median())
        .target("under 10 ms", visible.median() < 0.010)
        .print();
    Row::new("Read back from the view, p99", Unit::Time, visible.percentile(99), bare.percentile(99)).print();
    Ok(())
}

async fn watch_idle(weir: &Runtime, duration: Duration) -> Result<()> {
    let written_while_busy = bytes_written()?;
    sleep(SETTLING).await;
    let (epoch, cpu, written) = (weir.status().await.epoch, cpu_seconds()?, bytes_written()?);
    sleep(duration).await;
    let (cpu, written) = (cpu_seconds()? - cpu, bytes_written()? - written);
    let has_committed = weir.status().await.epoch != epoch;
    heading(format_args!("Idle for {duration:?}, following a file"), "Baseline");
    Row::new("CPU time, beside the time passed", Unit::Time, cpu, duration.as_secs_f64())
        .target("under 1%", cpu < 0.01 * duration.as_secs_f64())
        .print();
    Row::new("Written, beside during the writes", Unit::Bytes, written as f64, written_while_busy as f64)
        .target("nothing", written == 0 && !has_committed)
        .print();
    Ok(())
}
