//! A long run under every kind of work at once, with `kill -9` now and then. Nothing may grow, and all must be exact.

mod load;
mod model;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use weir::Runtime;

pub use self::load::Child;
use crate::measure::Samples;
use crate::report::{Row, Unit, heading};

/// How many samples are taken in each round. A round begins with a view being added, changed or dropped.
const SAMPLES_PER_ROUND: u64 = 6;

/// How many rounds each process lives. One is long, since a restart would hide a leak.
const LIVES: [u64; 6] = [2, 3, 5, 40, 5, 5];
const LONG_LIFE: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    /// How long each of the 60 rounds lasts
    #[arg(long, default_value = "60", value_parser = clap::value_parser!(u64).range(1..))]
    round_seconds: u64,
}

#[derive(Serialize, Deserialize)]
struct Sample {
    resident_bytes: f64,
    stored_bytes: f64,
    stored_files: f64,
    open_files: f64,
    /// The mean since the last sample.
    commit_seconds: f64,
}

pub async fn run(options: &Options, folder: &Path) -> Result<()> {
    let (home, mut round, mut lives) = (tempfile::tempdir_in(folder)?, 0, Vec::new());
    for rounds in LIVES {
        lives.push(live(home.path(), round, rounds, options.round_seconds)?);
        round += rounds;
        eprintln!("killed after round {round}");
    }
    let weir = Runtime::open(home.path().join("store"), load::graph(home.path(), round - 1)?).await?;
    let writes = model::check(&weir, home.path(), round - 1).await?;
    weir.shutdown().await?;

    // The first quarter is left out, as the caches and the logs are filling.
    let quarters: Vec<_> = lives[LONG_LIFE].chunks(lives[LONG_LIFE].len().div_ceil(4)).collect();
    let title = format_args!("Exact after {writes} writes. Medians in the last quarter of the longest life");
    heading(title, "In its second");
    let show = |name: &str, unit, figure: fn(&Sample) -> f64| {
        let [early, late] = [1, 3].map(|quarter| quarters[quarter].iter().map(figure).collect::<Samples>().median());
        Row::new(name, unit, late, early).target("at most 1.25", late <= 1.25 * early).print();
    };
    show("Resident memory", Unit::Mebibytes, |sample| sample.resident_bytes);
    show("The store's size", Unit::Mebibytes, |sample| sample.stored_bytes);
    show("Its files", Unit::Count, |sample| sample.stored_files);
    show("Open files", Unit::Count, |sample| sample.open_files);
    show("Commit time", Unit::Time, |sample| sample.commit_seconds);
    Ok(())
}

/// Runs one process for some rounds from `first`, and kills it in the middle of its work.
fn live(home: &Path, first: u64, rounds: u64, round_seconds: u64) -> Result<Vec<Sample>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("soak-child").arg(home).args([first, round_seconds].map(|number| number.to_string()));
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stdout.take().expect("it was piped")).lines();
    let sample = |_| Ok(serde_json::from_str(&lines.next().context("the child ended by itself")??)?);
    let samples = (1..rounds * SAMPLES_PER_ROUND).map(sample).collect();
    child.kill()?;
    child.wait()?;
    samples
}
