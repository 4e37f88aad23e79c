//! Adding a view to a graph whose input is large, and is being written all the while.

mod crash;
mod input;
mod pace;
mod speed;
mod writer;

use std::num::NonZero;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

pub use self::crash::Child;
use self::input::{Input, Shape};

#[derive(clap::Args)]
pub struct Options {
    /// The size of the input
    #[arg(long, default_value = "10000000", value_parser = clap::value_parser!(u64).range(100_000..))]
    rows: u64,
    /// How many times to backfill at full speed, and to crash at each pace
    #[arg(long, default_value = "5")]
    rounds: NonZero<u64>,
    /// Only this kind of input [default: both]
    #[arg(long)]
    input: Option<Shape>,
    /// Only this measurement [default: all]
    #[arg(long)]
    only: Option<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Speed,
    Pace,
    Crash,
}

pub async fn run(options: &Options, folder: &Path) -> Result<()> {
    let wants = |part| options.only.is_none_or(|only| only == part);
    for &shape in Shape::value_variants().iter().filter(|shape| options.input.is_none_or(|only| only == **shape)) {
        let scratch = tempfile::tempdir_in(folder)?;
        let (input, store) = (Input { shape, rows: options.rows }, scratch.path().join("store"));
        let weir = input.open(&store).await?;
        eprintln!("writing {input}");
        input.load(&weir).await?;
        if wants(Part::Speed) {
            speed::run(&weir, input, options.rounds.get(), scratch.path()).await?;
        }
        if wants(Part::Pace) {
            pace::run(&weir, input).await?;
        }
        weir.shutdown().await?;
        if wants(Part::Crash) {
            crash::run(&store, input, options.rounds.get()).await?;
        }
    }
    Ok(())
}
