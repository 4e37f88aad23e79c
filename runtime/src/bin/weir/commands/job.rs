//! `weir job`

use clap::{Args, Subcommand};
use serde_json::json;
use ureq::http::Method;
use weir::JobStatus;

use crate::arguments::Target;
use crate::client::{Client, segment};
use crate::failure::Result;
use crate::terminal::{self, escape, jobs};

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Job {
    #[command(flatten)]
    target: Target,
    /// The job
    name: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(Clone, Subcommand)]
enum Command {
    /// Stop it where it is, until `resume`; a restart does not undo this
    Pause,
    /// Let it go on
    Resume,
    /// Pass the one record that a source is stuck on
    Skip,
    /// Rebuild a view, reread a source, or have a sink send all its rows again
    Reset {
        /// Let this view lose the rows that `retain` has trimmed from its input; can be repeated
        #[arg(long, value_name = "NAME")]
        allow_drop: Vec<String>,
    },
    /// Set the rate limit of its backfill
    Rate {
        /// Rows a second, 0 to hold the scan, or `unlimited`
        #[arg(value_parser = parse_rate)]
        rate: Rate,
    },
}

#[derive(Clone, Copy)]
struct Rate(Option<u64>);

fn parse_rate(text: &str) -> std::result::Result<Rate, &'static str> {
    match text {
        "unlimited" => Ok(Rate(None)),
        _ => text.parse().map(|rate| Rate(Some(rate))).map_err(|_| "expected a whole number or `unlimited`"),
    }
}

impl Job {
    pub fn execute(self) -> Result {
        let (graph, data_dir) = self.target.load()?;
        let client = Client::require(&self.target.file, &graph, &data_dir)?;
        let path = format!("/api/v1/jobs/{}", segment(&self.name));
        let post = |command: &str| client.call(Method::POST, &format!("{path}/{command}"), Some(&json!({})));
        let job: JobStatus = match &self.command {
            Command::Pause => post("pause"),
            Command::Resume => post("resume"),
            Command::Skip => post("skip"),
            Command::Reset { allow_drop } => post(&format!("reset?allow_drop={}", segment(&allow_drop.join(",")))),
            Command::Rate { rate } => client.call(Method::PATCH, &path, Some(&json!({ "rate_limit": rate.0 }))),
        }?;
        let new = job.replacement.as_deref();
        if matches!(self.command, Command::Rate { .. }) && new.unwrap_or(&job).backfill.is_none() {
            terminal::tell("it has no scan in progress, so the rate changes nothing\n");
        }
        let new = new.map(|new| format!("; the new one: {}", describe(new))).unwrap_or_default();
        terminal::print(format!("{} `{}`: {}{new}\n", job.kind, escape(&job.name), describe(&job)))
    }
}

fn describe(job: &JobStatus) -> String {
    let scan = job.backfill.as_ref().map(|scan| format!(", scanned {}", jobs::describe_scan(scan)));
    format!("{}{}", job.state, scan.unwrap_or_default())
}
