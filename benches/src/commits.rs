//! Whether commits get slower, or manifests larger, as a store's epochs add up.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::time::Instant;
use weir::{Graph, Runtime};

use crate::measure::{BareWrite, Samples};
use crate::report::{Row, Unit, heading};

const EARLY: u64 = 1000;

/// How many commits each median is over. That spans many rounds of compaction.
const WINDOW: u64 = 1000;

/// Listing the store is slow, so the manifest is measured once in this many commits. A prime falls in with no cycle.
const MANIFEST_STRIDE: u64 = 7;

const ACCOUNTS: u64 = 1000;

#[derive(clap::Args)]
pub struct Options {
    /// After how many commits to measure for the second time
    #[arg(long, default_value = "100000", value_parser = clap::value_parser!(u64).range(EARLY + WINDOW..))]
    commits: u64,
}

#[derive(Default)]
struct Window {
    commit: Samples,
    manifest_bytes: Samples,
    bare: Samples,
}

pub async fn run(options: &Options, folder: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(folder)?;
    let store = scratch.path().join("store");
    let graph = Graph::builder()
        .table("accounts", "id bigint primary key, branch bigint, balance bigint")
        .view("branches", "select branch, sum(balance) as balance from accounts group by branch")
        .build()?;
    let weir = Runtime::open(&store, graph).await?;
    let (accounts, mut disk) = (weir.table("accounts")?, BareWrite::new(scratch.path())?);
    let (mut early, mut late) = (Window::default(), Window::default());
    let end = options.commits + WINDOW;
    // Each write waits for the one before, so each is a commit of its own.
    for number in 0..end {
        let start = Instant::now();
        accounts.insert([json!({ "id": number % ACCOUNTS, "branch": number % 10, "balance": number })]).await?;
        if number % 10_000 == 0 {
            eprintln!("{number} commits");
        }
        let window = match number {
            _ if number >= options.commits => &mut late,
            _ if (EARLY..EARLY + WINDOW).contains(&number) => &mut early,
            _ => continue,
        };
        window.commit.push_since(start);
        if number % MANIFEST_STRIDE == 0 {
            window.manifest_bytes.push(manifest_bytes(&store)? as f64);
            disk.measure(&mut window.bare)?;
        }
    }
    let rows: Vec<Value> = weir.query("select sum(balance) as total from branches").rows().await?;
    ensure!(rows == [json!({ "total": (end - ACCOUNTS..end).sum::<u64>() })], "the view is wrong: {rows:?}");

    heading(format_args!("After {} commits, median of the next {WINDOW}", options.commits), "After 1000");
    for (name, unit, late, early) in [
        ("Commit time", Unit::Time, late.commit.median(), early.commit.median()),
        ("Manifest size", Unit::Bytes, late.manifest_bytes.median(), early.manifest_bytes.median()),
    ] {
        Row::new(name, unit, late, early).target("at most 2 times", late <= 2.0 * early).print();
    }
    Row::new("Bare write and fsync, as a control", Unit::Time, late.bare.median(), early.bare.median()).print();
    Ok(weir.shutdown().await?)
}

/// The size of the newest manifest. One that compaction replaces meanwhile is deleted, and then it looks again.
fn manifest_bytes(store: &Path) -> Result<u64> {
    let newest = || {
        let paths = fs::read_dir(store).ok()?.filter_map(|entry| Some(entry.ok()?.path()));
        let newest = paths.filter(|path| path.extension().is_some_and(|extension| extension == "manifest")).max()?;
        Some(newest.metadata().ok()?.len())
    };
    (0..10).find_map(|_| newest()).with_context(|| format!("{} has no manifest", store.display()))
}
