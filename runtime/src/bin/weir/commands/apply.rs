//! `weir apply`

use std::path::Path;

use clap::Args;
use serde::Deserialize;
use serde_json::json;
use ureq::http::Method;
use weir::Fate;

use crate::arguments::Target;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::terminal::{self, escape};

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    target: Target,
    /// Print each job's fate, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Let this relation lose its rows; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_drop: Vec<String>,
}

#[derive(Deserialize)]
struct Reply {
    fates: Vec<Fate>,
}

impl Apply {
    pub fn execute(self) -> Result {
        let file = &self.target.file;
        let (graph, data_dir) = self.target.load()?;
        let client = Client::require(file, &graph, &data_dir)?;

        // The text is sent, not the graph, so that a refusal can point into it.
        let text = std::fs::read_to_string(file)
            .map_err(|error| Failure::usage(format!("cannot read {}: {error}", file.display())))?;
        let path = graph.base_dir.join(file.file_name().map_or(file.as_path(), Path::new));
        let path = path.to_str().ok_or_else(|| Failure::usage(format!("{} is not a UTF-8 path", path.display())))?;
        let request = json!({ "text": text, "path": path, "allow_drop": self.allow_drop, "dry_run": self.dry_run });
        let Reply { fates } =
            client.call(Method::POST, "/api/v1/apply", Some(&request)).map_err(Failure::of_applying)?;

        terminal::print(fates.iter().map(|fate| format!("{}\n", escape(&fate.to_string()))).collect::<String>())?;
        client.running.warn_of_changes(&graph.runtime);
        if self.dry_run {
            terminal::tell("this was a dry run: nothing has changed\n");
        }
        Ok(())
    }
}
