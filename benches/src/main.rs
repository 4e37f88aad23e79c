//! Weir's benchmarks. Each goes through the public API, commits to a real disk, and measures a peer or a baseline in
//! the same run. A wrong answer is an error; a missed target is only reported. They need Linux, for `/proc`.

mod backfill;
mod capture;
mod commits;
mod embedding;
mod flights;
mod freshness;
mod measure;
mod nexmark;
mod nexmark_events;
mod operate;
mod pgbench;
mod postgres;
mod python;
mod report;
mod serving;
mod shapes;
mod soak;
mod state;
mod tpch;
mod windows;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

/// The same as the `weir` binary's.
#[global_allocator]
static ALLOCATOR: weir::Allocator = weir::Allocator;

#[derive(Parser)]
#[command(about)]
struct Arguments {
    /// Where data and stores go. It should be on a real disk [default: benches, in the target folder]
    #[arg(long, global = true)]
    folder: Option<PathBuf>,
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// The flights example on ten years' worth of rows, beside DuckDB
    Flights(flights::Options),
    /// From a write to its showing in a view, beside a bare fsync; and what an idle graph costs
    Freshness(freshness::Options),
    /// A backfill under steady writes: its speed, its effect on other views, its pace, and what a crash costs
    Backfill(backfill::Options),
    /// Commit time and manifest size late in a store's life, beside early
    Commits(commits::Options),
    /// What scraping and the dashboard cost in throughput; and a backup, beside `cp -r`
    Operate(operate::Options),
    /// One changed row of TPC-H, beside DuckDB running each query again
    Tpch(tpch::Options),
    /// The memory of a windowed aggregate and of a time-bounded join, late in a stream beside early
    Windows(windows::Options),
    /// Change capture from PostgreSQL: the first copy beside `COPY`, and the lag behind pgbench
    Capture(capture::Options),
    /// Nexmark, beside Flink and DuckDB
    Nexmark(nexmark::Options),
    /// Starting, lookups by key, many writers, and a write under load
    Serving(serving::Options),
    /// pgbench's prepared lookups by key in a view, beside PostgreSQL on an indexed table
    Pgbench(pgbench::Options),
    #[command(hide = true)]
    NexmarkChild(nexmark::Child),
    /// Batches written by a program into a keyed aggregate, beside a Parquet source; and an idle runtime's memory
    Embedding(embedding::Options),
    #[command(hide = true)]
    EmbeddingChild { store: PathBuf },
    /// Writes Nexmark's events in the folder, as three files of JSON lines
    NexmarkEvents(nexmark_events::Options),
    #[command(hide = true)]
    WindowsChild(windows::Child),
    /// State many times `memory_limit`: peak memory, throughput, backfill locality, and recovery from `kill -9`
    State(state::Options),
    #[command(hide = true, subcommand)]
    StateChild(state::Child),
    /// An hour of writes, subscribers, changes of the graph and `kill -9`, in which nothing may grow
    Soak(soak::Options),
    #[command(hide = true)]
    SoakChild(soak::Child),
    /// 500 views, a chain of 50, and 1,000 columns, beside one small view
    Shapes,
    #[command(hide = true)]
    FlightsChild { graph: PathBuf },
    #[command(hide = true)]
    BackfillChild(backfill::Child),
}

#[tokio::main(worker_threads = 1)]
async fn main() -> Result<()> {
    let Arguments { folder, benchmark } = Arguments::parse();
    let folder = match folder {
        Some(folder) => folder,
        None => std::env::current_exe()?.ancestors().nth(2).context("no target folder; give --folder")?.join("benches"),
    };
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    match benchmark {
        Benchmark::Flights(options) => flights::run(&options, &folder),
        Benchmark::Freshness(options) => freshness::run(&options, &folder).await,
        Benchmark::Backfill(options) => backfill::run(&options, &folder).await,
        Benchmark::Embedding(options) => embedding::run(&options, &folder).await,
        Benchmark::EmbeddingChild { store } => embedding::idle(&store).await,
        Benchmark::Capture(options) => capture::run(&options, &folder).await,
        Benchmark::Commits(options) => commits::run(&options, &folder).await,
        Benchmark::Operate(options) => operate::run(&options, &folder).await,
        Benchmark::Tpch(options) => tpch::run(&options, &folder).await,
        Benchmark::Windows(options) => windows::run(&options, &folder),
        Benchmark::Nexmark(options) => nexmark::run(&options, &folder),
        Benchmark::Pgbench(options) => pgbench::run(&options, &folder).await,
        Benchmark::Serving(options) => serving::run(&options, &folder).await,
        Benchmark::NexmarkChild(child) => child.run().await,
        Benchmark::NexmarkEvents(options) => nexmark_events::run(&options, &folder),
        Benchmark::WindowsChild(child) => child.run().await,
        Benchmark::State(options) => state::run(&options, &folder).await,
        Benchmark::StateChild(child) => child.run().await,
        Benchmark::Soak(options) => soak::run(&options, &folder).await,
        Benchmark::SoakChild(child) => child.run().await,
        Benchmark::Shapes => shapes::run(&folder).await,
        Benchmark::FlightsChild { graph } => flights::run_weir(&graph).await,
        Benchmark::BackfillChild(child) => child.run().await,
    }
}
