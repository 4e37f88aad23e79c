//! `weir tail`

use std::io::BufRead;

use clap::Args;
use futures::TryStreamExt;
use serde::Deserialize;

use crate::arguments::{DataDir, Target};
use crate::client::{Client, segment};
use crate::failure::{Failure, Result};
use crate::terminal;

#[derive(Args)]
pub struct Tail {
    #[command(flatten)]
    target: Target,
    /// The source, table or view
    name: String,
    /// Print only the changes after this epoch, and not the contents first
    #[arg(long, value_name = "EPOCH")]
    since: Option<u64>,
    /// Stop at the last commit, even if the graph is running
    #[arg(long)]
    no_follow: bool,
}

/// A line that is not a change.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mark {
    Epoch(u64),
    Error(String),
}

impl Tail {
    pub async fn execute(self) -> Result {
        let (graph, data_dir) = self.target.load()?;
        match Client::find(&self.target.file, &graph, &data_dir)? {
            Some(client) => self.through_process(&client),
            None => self.through_store(&data_dir).await,
        }
    }

    fn through_process(&self, client: &Client) -> Result {
        let mut path = format!("/api/v1/relations/{}/changes?follow={}", segment(&self.name), !self.no_follow);
        path.extend(self.since.map(|epoch| format!("&since={epoch}")));
        let mut reply = client.stream(&path)?;

        // Lines are printed many at a time, but never held past the end of their epoch.
        const BATCH_BYTES: usize = 64 << 10;
        let (mut lines, mut through) = (Vec::new(), self.since);
        let failure = loop {
            let start = lines.len();
            let mark = match reply.read_until(b'\n', &mut lines) {
                Ok(0) => return terminal::print(&lines),
                Ok(_) => serde_json::from_slice(&lines[start..]).ok(),
                Err(error) => break client.lost(error),
            };
            match mark {
                Some(Mark::Error(message)) => break Failure::failed(message),
                Some(Mark::Epoch(epoch)) => through = Some(epoch),
                None if lines.len() < BATCH_BYTES => continue,
                None => {}
            }
            terminal::print(&lines)?;
            lines.clear();
        };
        Err(match through {
            Some(epoch) => {
                failure.help(format!("every change through epoch {epoch} was printed; `--since {epoch}` goes on"))
            }
            None => failure,
        })
    }

    async fn through_store(&self, data_dir: &DataDir) -> Result {
        let runtime = data_dir.read().await?;
        let mut changes = runtime.subscribe(&self.name).since(self.since).follow(false).await?;
        while let Some(event) = changes.try_next().await? {
            terminal::print(event.to_json_lines())?;
        }
        if !self.no_follow {
            terminal::tell("the graph is not running, or does not listen: that was its last commit\n");
        }
        Ok(())
    }
}
