//! A backfill with no limit: how long it takes, and what it does to the freshness of another view.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use weir::{Graph, Runtime};

use super::input::{Input, NEW_VIEW, add_view, check_view};
use super::writer::Writer;
use crate::measure::Samples;
use crate::report::{Row, Unit, heading};

/// How long writes are timed with no backfill, before each one.
const QUIET: Duration = Duration::from_secs(2);

pub async fn run(weir: &Runtime, input: Input, rounds: u64, folder: &Path) -> Result<()> {
    let parquet_graph = input.as_parquet(folder)?;
    let [mut backfill, mut parquet, mut parquet_alone]: [Samples; 3] = Default::default();
    let (mut writes, mut quiet_spans, mut busy_spans) = (Vec::new(), Vec::new(), Vec::new());
    for round in 1..=rounds {
        parquet_alone.push(read_parquet(parquet_graph.clone(), input, folder).await?.as_secs_f64());
        let writer = Writer::start(weir, input);
        let reading = read_parquet(parquet_graph.clone(), input, folder).await?;
        // Removing that store keeps the disk busy for a while.
        sleep(QUIET).await;
        let quiet_start = Instant::now();
        sleep(QUIET).await;
        let start = Instant::now();
        let view = add_view(weir, None).await?;
        view.live().await?;
        let end = Instant::now();
        writes.extend(writer.stop().await?);
        check_view(weir).await?;
        view.remove().await?;

        eprintln!("round {round}: backfill {:.2?}, Parquet {reading:.2?}", end - start);
        backfill.push((end - start).as_secs_f64());
        parquet.push(reading.as_secs_f64());
        quiet_spans.push(quiet_start..start);
        busy_spans.push(start..end);
    }

    heading(format_args!("Backfill of {input}, median of {rounds} rounds"), "From Parquet");
    Row::new("Until the view is live, both under the writes", Unit::Time, backfill.median(), parquet.median())
        .target("at most 1 times", backfill.median() <= parquet.median())
        .print();
    Row::new("The same, with no writes beside Parquet", Unit::Time, backfill.median(), parquet_alone.median()).print();

    let within = |spans: &[Range<Instant>]| -> Samples {
        let writes = writes.iter().filter(|write| spans.iter().any(|span| span.contains(&write.due)));
        writes.map(|write| write.until_visible.as_secs_f64()).collect()
    };
    let (busy, quiet) = (within(&busy_spans), within(&quiet_spans));
    heading(
        format_args!("Another view, over {} writes during those and {} not", busy.len(), quiet.len()),
        "No backfill",
    );
    Row::new("Write to visible, median", Unit::Time, busy.median(), quiet.median()).print();
    let (busy, quiet) = (busy.percentile(99), quiet.percentile(99));
    Row::new("Write to visible, p99", Unit::Time, busy, quiet)
        .target("at most 2 times, or under 25 ms", busy <= 2.0 * quiet || busy < 0.025)
        .print();
    Ok(())
}

/// The time from opening a new store until the view has all the file's rows.
async fn read_parquet(graph: Graph, input: Input, folder: &Path) -> Result<Duration> {
    let (store, start) = (tempfile::tempdir_in(folder)?, Instant::now());
    let weir = Runtime::builder(graph).data_dir(&store).once(true).open().await?;
    weir.catch_up().await?;
    let elapsed = start.elapsed();
    let rows: Vec<Value> = weir.query(format!("select sum(events) as events from {NEW_VIEW}")).rows().await?;
    ensure!(rows == [json!({ "events": input.rows })], "the view of the Parquet file is wrong: {rows:?}");
    weir.shutdown().await?;
    Ok(elapsed)
}
