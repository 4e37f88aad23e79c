//! How many rows a backfill scans twice when its process is killed.
//!
//! A child process backfills and reports its counts as they change. It gets SIGKILL, and this process finishes the
//! scan. The rows that the two read, less the rows there were to read, were read twice.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use weir::{Event, Runtime};

use super::input::{EVENTS, Input, NEW_VIEW, add_view, check_view};
use super::writer::Writer;
use crate::report::{Row, Unit, heading};

const POLL: Duration = Duration::from_millis(1);

/// The process that is killed.
#[derive(clap::Args)]
pub struct Child {
    store: PathBuf,
    #[command(flatten)]
    input: Input,
    #[arg(long)]
    rate: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Counts {
    scanned: u64,
    committed: u64,
    total: u64,
}

impl Child {
    pub async fn run(self) -> Result<()> {
        let weir = self.input.open(&self.store).await?;
        let _writer = Writer::start(&weir, self.input);
        let (view, mut reported) = (add_view(&weir, self.rate).await?, Counts::default());
        loop {
            let status = view.status().await?;
            let Some(scan) = status.backfill else { return Ok(()) };
            let counts = Counts { scanned: status.rows_in, committed: scan.rows_done, total: scan.rows_total };
            if std::mem::replace(&mut reported, counts) != counts {
                println!("{}", serde_json::to_string(&counts)?);
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

pub async fn run(store: &Path, input: Input, rounds: u64) -> Result<()> {
    heading(format_args!("Rows scanned again after kill -9, of {input}; worst of {rounds}"), "Largest commit");
    let mut dice = fastrand::Rng::with_seed(input.rows);
    for rate in [Some(input.rows / 10), None] {
        let (mut again, mut commit) = (0, 0);
        for _ in 0..rounds {
            let reports = kill_after(store, input, rate, dice.u64(input.rows / 5..input.rows * 3 / 5))?;
            let weir = input.open(store).await?;
            let last = reports.last().copied().unwrap_or_default();
            let repeated = (last.scanned + finish_scan(&weir).await?).saturating_sub(last.total);
            weir.shutdown().await?;
            eprintln!("killed after {} rows, of which {repeated} were scanned again", last.scanned);
            again = again.max(repeated);
            commit = reports.windows(2).map(|pair| pair[1].committed - pair[0].committed).fold(commit, u64::max);
        }
        let name = rate.map_or("With no limit".into(), |rate| format!("At {rate} rows a second"));
        Row::new(name, Unit::Rows, again as f64, commit as f64).target("at most 1 times", again <= commit).print();
    }
    Ok(())
}

/// Kills a child once it has scanned `rows`, and returns all that it reported.
fn kill_after(store: &Path, input: Input, rate: Option<u64>, rows: u64) -> Result<Vec<Counts>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("backfill-child").arg(store).args([input.shape.name(), &input.rows.to_string()]);
    let mut child = command.args(rate.map(|rate| format!("--rate={rate}"))).stdout(Stdio::piped()).spawn()?;
    let mut reports = Vec::new();
    for line in BufReader::new(child.stdout.take().expect("it was piped")).lines() {
        let counts: Counts = serde_json::from_str(&line?)?;
        if counts.scanned >= rows {
            child.kill()?;
        }
        reports.push(counts);
    }
    let status = child.wait()?;
    ensure!(status.code().is_none(), "the child ended by itself, with {status}; a small input may be scanned too soon");
    Ok(reports)
}

/// Lets the view finish, checks it and drops it. It returns the rows that this process scanned.
async fn finish_scan(weir: &Runtime) -> Result<u64> {
    let view = weir.job(NEW_VIEW)?;
    view.set_rate(None).await?;
    view.live().await?;
    check_view(weir).await?;
    let status = view.status().await?;
    view.remove().await?;
    // The view's count takes in the log that it replayed after its scan.
    let (mut log, mut replayed) = (weir.subscribe(EVENTS).since(status.snapshot_epoch).follow(false).await?, 0);
    while let Some(event) = log.try_next().await? {
        if let Event::Rows(changes) = event {
            replayed += changes.diffs().len() as u64;
        }
    }
    Ok(status.rows_in.saturating_sub(replayed))
}
