//! The command line, and the arguments that commands share.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use weir::{ErrorKind, Graph, Runtime};

use crate::commands::{Apply, Backup, Explain, Job, Query, Restore, Run, Status, Tail, Validate, Verify};
use crate::failure::{Failure, Result};
use crate::terminal::log::Logging;

/// Keeps SQL views up to date as their inputs change.
#[derive(Parser)]
#[command(name = "weir", version, max_term_width = 100)]
#[command(after_help = "Exit status: 0 done, 1 failed while running, 2 bad usage or graph file.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub logging: Logging,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a graph, going on from its last commit
    Run(Run),
    /// Query the last commit, whether or not the graph is running
    Query(Query),
    /// Make the running graph match its file
    Apply(Apply),
    /// Show each job's state, progress and lag
    Status(Status),
    /// Print a relation's changes as they commit
    Tail(Tail),
    /// Pause, resume, pace or reset a job of the running graph
    Job(Job),
    /// Check a graph file, and write nothing
    Validate(Validate),
    /// Show each job's columns and plan
    Explain(Explain),
    /// Copy the last commit to a folder, whether or not the graph is running
    Backup(Backup),
    /// Fill a graph's empty data folder from a backup
    Restore(Restore),
    /// Check every byte of a backup or a data folder
    Verify(Verify),
}

/// A graph file and its data.
#[derive(Args)]
pub struct Target {
    /// The graph file
    pub file: PathBuf,
    /// Where the data is kept, in place of the file's `data_dir`
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
}

impl Target {
    /// The graph, and where its data is.
    pub fn load(&self) -> Result<(Graph, DataDir)> {
        let graph = Graph::from_file(&self.file)?;
        let path = match &self.data_dir {
            Some(path) => path.clone(),
            None => graph.data_dir()?.ok_or_else(|| Failure::usage("the graph has no `data_dir`"))?,
        };
        if path.to_string_lossy().contains("://") {
            return Err(Failure::usage("`--data-dir` must be a folder on this machine, not a URL"));
        }
        Ok((graph, DataDir(path)))
    }
}

/// The folder that holds a graph's data.
pub struct DataDir(pub PathBuf);

impl DataDir {
    /// The last commit.
    pub async fn read(&self) -> Result<Runtime> {
        Runtime::read_only(&self.0).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => Failure::failed(error.message()).help("run it first, with `weir run`"),
            _ => error.into(),
        })
    }
}
