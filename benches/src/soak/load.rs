//! The process that is soaked: it writes, appends to a file, subscribes and changes its graph, until it is killed.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::TryStreamExt;
use serde_json::json;
use tokio::time::{interval, sleep};
use weir::{Apply, Event, Graph, Runtime, Write};

use super::model::{self, BRANCHES, PRICES};
use super::{SAMPLES_PER_ROUND, Sample};
use crate::measure::{commit_totals, resident_bytes};

const INPUTS: &str = "
[runtime]
log_retention = '30s'

[tables.accounts]
columns = 'id bigint primary key, branch bigint, balance bigint'

[tables.progress]
columns = 'id bigint primary key, writes bigint'

[sources.prices]
type = 'file'
path = 'prices*.csv'
columns = 'branch bigint primary key, price bigint'
header = false
";

const WRITE_INTERVAL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Child {
    home: PathBuf,
    first_round: u64,
    round_seconds: u64,
}

pub fn graph(home: &Path, round: u64) -> Result<Graph> {
    let views: String =
        model::views(round).map(|view| format!("[views.{}]\nsql = '{}'\n", view.name, view.sql)).collect();
    Ok(Graph::from_toml(&format!("{INPUTS}{views}"), home.join("graph.toml"))?)
}

impl Child {
    pub async fn run(self) -> Result<()> {
        let builder = Runtime::builder(graph(&self.home, self.first_round)?).data_dir(self.home.join("store"));
        let weir = &builder.allow_drop([model::PASSING]).open().await?;
        futures::try_join!(write(weir), self.append(), subscribe(weir), subscribe(weir), self.conduct(weir)).map(drop)
    }

    async fn append(&self) -> Result<()> {
        let mut file = File::options().create(true).append(true).open(self.home.join(PRICES))?;
        let mut dice = fastrand::Rng::with_seed(self.first_round);
        loop {
            file.write_all(format!("{},{}\n", dice.i64(0..BRANCHES), dice.i64(1..100)).as_bytes())?;
            sleep(WRITE_INTERVAL).await;
        }
    }

    /// Changes the graph in each round, and prints the samples.
    async fn conduct(&self, weir: &Runtime) -> Result<()> {
        let (pause, mut before) = (Duration::from_secs(self.round_seconds) / SAMPLES_PER_ROUND as u32, (0.0, 0.0));
        for round in self.first_round.. {
            weir.apply(&graph(&self.home, round)?, Apply::new().allow_drop([model::PASSING])).await?;
            for _ in 0..SAMPLES_PER_ROUND {
                sleep(pause).await;
                let files = fs::read_dir(self.home.join("store"))?;
                let sizes: Vec<_> = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).collect();
                let totals = commit_totals(weir).await?;
                let sample = Sample {
                    resident_bytes: resident_bytes()? as f64,
                    stored_bytes: sizes.iter().sum::<u64>() as f64,
                    stored_files: sizes.len() as f64,
                    open_files: fs::read_dir("/proc/self/fd")?.count() as f64,
                    commit_seconds: (totals.1 - before.1) / (totals.0 - before.0).max(1.0),
                };
                println!("{}", serde_json::to_string(&sample)?);
                before = totals;
            }
        }
        Ok(())
    }
}

/// Goes on from the last write that was committed.
async fn write(weir: &Runtime) -> Result<()> {
    let mut ticks = interval(WRITE_INTERVAL);
    for number in model::writes(weir).await?.. {
        let (gone, set) = model::write(number);
        let write = Write::new().delete("accounts", gone.iter().map(|id| json!({ "id": id }))).insert("accounts", set);
        weir.write(write.insert("progress", [json!({ "id": 0, "writes": number + 1 })])).await?;
        ticks.tick().await;
    }
    Ok(())
}

/// Each write's balances come to nothing, and so must the branches' at the end of every epoch.
async fn subscribe(weir: &Runtime) -> Result<()> {
    weir.job("branches")?.live().await?;
    let (mut events, mut net) = (weir.subscribe("branches").await?, 0);
    while let Some(event) = events.try_next().await? {
        match event {
            Event::Rows(changes) => {
                net += changes.rows::<[i64; 3]>()?.iter().map(|(row, diff)| row[2] * diff).sum::<i64>()
            }
            Event::Through(epoch) => ensure!(net == 0, "the branches come to {net} at epoch {epoch}"),
            _ => {}
        }
    }
    bail!("a subscription ended")
}
