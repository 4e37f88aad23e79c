//! The command line, and the arguments that commands share.

use std::fmt;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use weir::{ErrorKind, Graph, Runtime};
use xxhash_rust::xxh3::xxh3_64;

use crate::commands::{
    Apply, Backup, Completions, Explain, Export, Init, Job, Query, Restore, Run, Status, Tail, Validate, Verify,
};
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
    /// Print a graph file for some data files, with their inferred columns
    Init(Init),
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
    /// Pause, resume or reset a job of the running graph, skip a record, or set a rate limit
    Job(Job),
    /// Check a graph file, and write nothing
    Validate(Validate),
    /// Show each job's columns and plan
    Explain(Explain),
    /// Print the graph as a script for another engine
    Export(Export),
    /// Copy the last commit to a folder or to S3, whether or not the graph is running
    Backup(Backup),
    /// Fill a graph's empty data folder from a backup
    Restore(Restore),
    /// Check every byte of a backup or a data folder
    Verify(Verify),
    /// Print a script that completes this command in a shell
    Completions(Completions),
}

/// A graph file and its data.
#[derive(Args)]
pub struct Target {
    /// The graph file
    pub file: PathBuf,
    /// Where the data is kept, in place of the file's `data_dir`: a folder, or s3://bucket/prefix
    #[arg(long, value_name = "FOLDER")]
    pub data_dir: Option<PathBuf>,
}

impl Target {
    /// The graph, and where its data is.
    pub fn load(&self) -> Result<(Graph, DataDir)> {
        let graph = Graph::from_file(&self.file)?;
        let path = match &self.data_dir {
            Some(path) => path.clone(),
            None => graph.data_dir()?.ok_or_else(|| Failure::usage("the graph has no `data_dir`"))?,
        };
        let url = path.to_str().and_then(|url| url.strip_prefix("s3://")).map(|url| url.trim_end_matches('/'));
        let running_file = match url.zip(graph.cache_dir().transpose()) {
            // Several stores may share a cache's folder.
            Some((url, cache_dir)) => cache_dir?.join(format!("running-{:016x}.json", xxh3_64(url.as_bytes()))),
            None if path.to_string_lossy().contains("://") => {
                return Err(Failure::usage("`--data-dir` must be a folder on this machine, or s3://bucket/prefix"));
            }
            None => path.join("running.json"),
        };
        let is_remote = url.is_some();
        let memory_limit = graph.runtime.memory_limit;
        Ok((graph, DataDir { path, is_remote, running_file, memory_limit }))
    }
}

/// Where a graph's data is.
pub struct DataDir {
    /// A folder or a URL.
    pub path: PathBuf,
    /// Whether it is on S3, where a process on another machine may be running the graph.
    pub is_remote: bool,
    /// The local file by which a running process is found.
    pub running_file: PathBuf,
    memory_limit: Option<u64>,
}

impl fmt::Display for DataDir {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

impl DataDir {
    /// The last commit.
    pub async fn read(&self) -> Result<Runtime> {
        Runtime::read_only_within(&self.path, self.memory_limit).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => Failure::failed(error.message()).help("run it first, with `weir run`"),
            _ => error.into(),
        })
    }
}
