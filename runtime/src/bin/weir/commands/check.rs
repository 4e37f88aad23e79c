//! `weir validate` and `weir explain`, which read a graph file and the start of its sources, and write nothing.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use weir::{Graph, Kind, Outline};

use super::column_list;
use crate::failure::{Failure, Result};
use crate::flink::{self, Engine, Shape};
use crate::terminal::{self, counted, diagram};

#[derive(Args)]
pub struct Validate {
    /// The graph file
    file: PathBuf,
    /// The engine that is to run it
    #[arg(long, default_value = "weir")]
    engine: Engine,
}

impl Validate {
    pub fn execute(self) -> Result {
        let jobs = check(&self.file)?;
        if self.engine == Engine::Flink {
            let graph = Graph::from_file(&self.file)?;
            flink::script(&graph, &Shape::DEFAULT.options(&self.file, &graph, false)?)?;
        }
        let counts = [Kind::Source, Kind::Table, Kind::View, Kind::Sink].into_iter().filter_map(|kind| {
            let count = jobs.iter().filter(|job| job.kind == kind).count();
            (count > 0).then(|| counted(count as u64, &kind.to_string()))
        });
        let counts = if jobs.is_empty() { "no jobs".into() } else { counts.collect::<Vec<_>>().join(", ") };
        terminal::print(format!("{} is valid: {counts}\n", self.file.display()))
    }
}

#[derive(Args)]
pub struct Explain {
    /// The graph file
    file: PathBuf,
    /// How the plans are written
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Mermaid,
    Dot,
}

impl Explain {
    pub fn execute(self) -> Result {
        let jobs = check(&self.file)?;
        terminal::print(match self.format {
            Format::Text => jobs.iter().map(explain).collect::<Vec<_>>().join("\n"),
            Format::Mermaid => diagram::mermaid(&jobs),
            Format::Dot => diagram::dot(&jobs),
        })
    }
}

fn check(file: &Path) -> Result<Vec<Outline>> {
    weir::check(&Graph::from_file(file)?).map_err(|error| Failure::from(error).of_applying())
}

fn explain(job: &Outline) -> String {
    let mut text = format!("{} {}\n", job.kind, job.name);
    if !job.inputs.is_empty() {
        _ = writeln!(text, "  reads: {}", job.inputs.join(", "));
    }
    if !job.columns.is_empty() {
        _ = writeln!(text, "  columns{}: {}", if job.inferred { " (inferred)" } else { "" }, column_list(&job.columns));
    }
    text.extend(job.to_string().lines().map(|line| format!("  {line}\n")));
    text
}
