//! What one changed row of TPC-H costs each of the 22 views, beside DuckDB running the query again.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::num::NonZero;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use tokio::time::Instant;
use weir::{Column, Graph, Runtime, View};

use crate::measure::{Samples, commit_totals};
use crate::python::{install, output};
use crate::report::{Row, Unit, heading};

const QUERIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/queries/tpch");
const DUCKDB_SCRIPT: &str = include_str!("../tpch_duckdb.py");
const BATCH_ROWS: usize = 100_000;

#[derive(clap::Args)]
pub struct Options {
    /// TPC-H's scale factor. Far below 1, some queries have no row to change
    #[arg(long, default_value = "1")]
    scale: f64,
    /// How many rows to change for each query, one at a time
    #[arg(long, default_value = "15")]
    changes: NonZero<usize>,
}

/// What the script prints.
#[derive(Deserialize)]
struct Peer {
    engine: String,
    queries: Vec<Rerun>,
}

#[derive(Deserialize)]
struct Rerun {
    name: String,
    table: String,
    /// Each changed row, as it now is.
    rows: Vec<Vec<String>>,
    /// The median, if there was a row to change.
    seconds: Option<f64>,
    /// After the last change.
    answer: Vec<Vec<Value>>,
}

/// A row as text, which a write takes for any type.
struct Fields<'a>(&'a [Column], Vec<&'a str>);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|column| &column.name).zip(&self.1))
    }
}

#[derive(Default)]
struct Costs {
    whole: Samples,
    without_commit: Samples,
    /// How many of the changes changed the view.
    felt: usize,
}

pub async fn run(options: &Options, folder: &Path) -> Result<()> {
    let (programs, scratch) = (install(folder, &["duckdb", "tpchgen-cli"])?, tempfile::tempdir_in(folder)?);
    let (data, scale) = (scratch.path(), options.scale.to_string());
    output(Command::new(programs.join("tpchgen-cli")).args(["--quiet", "-s", &scale, "--output-dir"]).arg(data))?;
    let mut python = Command::new(programs.join("python"));
    python.args(["-c", DUCKDB_SCRIPT, QUERIES]).arg(data).arg(options.changes.to_string());
    let peer: Peer = serde_json::from_slice(&output(&mut python)?)?;

    let weir = Runtime::open(data.join("store"), Graph::from_file(format!("{QUERIES}/tables.toml"))?).await?;
    for table in weir.status().await.jobs {
        load(&weir, &table.name, data).await?;
    }
    let title = format_args!("TPC-H at scale {scale}: one changed row less its commit, median of {}", options.changes);
    heading(title, &format!("{}, rerun", peer.engine));
    let mut medians = Vec::new();
    for rerun in &peer.queries {
        let costs = measure(&weir, rerun).await.with_context(|| rerun.name.clone())?;
        let Some(theirs) = rerun.seconds else { continue };
        let name = format!("{} ({} of {} changed the view)", rerun.name, costs.felt, rerun.rows.len());
        Row::new(name, Unit::Time, costs.without_commit.median(), theirs).print();
        medians.push(([costs.without_commit.median(), costs.whole.median()], theirs));
    }
    for (place, name) in ["The query with the median ratio", "The same, with the commit"].into_iter().enumerate() {
        medians.sort_by(|a, b| (a.0[place] / a.1).total_cmp(&(b.0[place] / b.1)));
        let (ours, theirs) = medians.get(medians.len() / 2).context("no query had a row to change")?;
        let row = Row::new(name, Unit::Time, ours[place], *theirs);
        if place == 0 { row.target("under 0.05", ours[place] < theirs / 20.0) } else { row }.print();
    }
    Ok(weir.shutdown().await?)
}

async fn columns(weir: &Runtime, table: &str) -> Result<Vec<Column>> {
    Ok(weir.query(format!("select * from {table} limit 0")).run().await?.columns)
}

async fn load(weir: &Runtime, table: &str, data: &Path) -> Result<()> {
    let (columns, path) = (columns(weir, table).await?, data.join(format!("{table}.tbl")));
    let mut lines = BufReader::new(File::open(&path)?).lines().peekable();
    while lines.peek().is_some() {
        let batch: Vec<_> = lines.by_ref().take(BATCH_ROWS).collect::<Result<_, _>>()?;
        weir.table(table)?.insert(batch.iter().map(|line| Fields(&columns, line.split('|').collect()))).await?;
    }
    Ok(fs::remove_file(path)?)
}

/// Builds the view, makes DuckDB's changes, checks that the answer is DuckDB's, and drops the view.
async fn measure(weir: &Runtime, rerun: &Rerun) -> Result<Costs> {
    let (name, start) = (&rerun.name, Instant::now());
    let view = weir.add_view(name, View::new(fs::read_to_string(format!("{QUERIES}/{name}.sql"))?)).await?;
    view.live().await?;
    eprintln!(
        "{name} was built in {:.1?}, with {} MiB of state",
        start.elapsed(),
        view.status().await?.memory_bytes >> 20
    );

    let (table, columns, mut costs) = (weir.table(&rerun.table)?, columns(weir, &rerun.table).await?, Costs::default());
    for row in &rerun.rows {
        let (emitted, before, start) = (view.status().await?.rows_out, commit_totals(weir).await?, Instant::now());
        let epoch = table.insert([Fields(&columns, row.iter().map(String::as_str).collect())]).await?;
        let (seconds, after, status) =
            (start.elapsed().as_secs_f64(), commit_totals(weir).await?, view.status().await?);
        ensure!(status.epoch >= epoch, "the write did not wait for the view");
        costs.whole.push(seconds);
        costs.felt += usize::from(status.rows_out > emitted);
        // If compaction committed too, which of the times was the write's is not known, and none is taken off.
        costs.without_commit.push(if after.0 - before.0 == 1.0 { seconds - (after.1 - before.1) } else { seconds });
    }

    let mut answer: Value =
        serde_json::from_slice(&weir.query(format!("select * from {name}")).run().await?.to_json())?;
    let answer: Vec<Vec<Value>> = serde_json::from_value(answer["rows"].take())?;
    let (ours, theirs) = (comparable(&answer), comparable(&rerun.answer));
    ensure!(ours == theirs, "the answers differ:\nWeir: {ours:?}\nDuckDB: {theirs:?}");
    view.remove().await?;
    Ok(costs)
}

/// In order, and with numbers cut to twelve digits, since DuckDB's quotients are floats.
fn comparable(rows: &[Vec<Value>]) -> Vec<Vec<String>> {
    let show = |value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        text.parse::<f64>().map_or(text, |number| format!("{number:.11e}"))
    };
    let mut rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(show).collect()).collect();
    rows.sort();
    rows
}
