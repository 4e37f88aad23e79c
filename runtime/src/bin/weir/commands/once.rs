//! What `weir run --once` waits for, and the summary that it ends with.

use tokio::time::Instant;
use tracing::{info, warn};
use weir::{Answer, Definition, Graph, JobStatus, Kind, Runtime, SinkConnector, State};

use super::quoted;
use crate::failure::{Failure, Result};
use crate::terminal::{self, counted, escape, progress, table};

const FIRST_ROWS: u64 = 10;
/// A larger view shows whichever rows come first: the summary must not cost a sort of it.
const MAX_SORTED_ROWS: u64 = 100_000;
const CELL_CHARS: usize = 40;

/// Each view's first rows, and the jobs that did not catch up.
pub struct Summary {
    views: String,
    held: Vec<JobStatus>,
    has_stdout_sink: bool,
}

/// Waits until every job has caught up or cannot.
pub async fn catch_up(runtime: &Runtime, graph: &Graph) -> Result<Summary> {
    let began = Instant::now();
    let held = tokio::select! {
        held = runtime.catch_up() => held.map_err(|error| Failure::failed(error.to_string()))?,
        never = progress::show(runtime) => never,
    };
    let status = runtime.status().await;
    let read = status.jobs.iter().filter(|job| job.kind == Kind::Source).map(|job| job.rows_out).sum();
    info!("read {} in {:.2} s, up to epoch {}", counted(read, "row"), began.elapsed().as_secs_f64(), status.epoch);
    for job in status.jobs.iter().filter(|job| job.rows_rejected > 0 && job.state != State::Failed) {
        warn!("`{}` skipped {}: see weir_errors", escape(&job.name), counted(job.rows_rejected, "record"));
    }

    let mut views = Vec::new();
    for view in status.jobs.iter().filter(|job| job.kind == Kind::View) {
        if !held.iter().any(|job| job.name == view.name) {
            views.push(describe(runtime, view).await?);
        }
    }
    Ok(Summary { views: views.join("\n"), held, has_stdout_sink: graph.jobs.values().any(is_stdout_sink) })
}

fn is_stdout_sink(job: &Definition) -> bool {
    matches!(job, Definition::Sink(sink) if matches!(sink.connector, SinkConnector::Stdout(_)))
}

async fn describe(runtime: &Runtime, view: &JobStatus) -> Result<String> {
    let title = format!("{}: {}", escape(&view.name), counted(view.rows, "row"));
    if view.rows == 0 {
        return Ok(title + "\n");
    }
    let rows = first_rows(runtime, view).await.map_err(|error| Failure::failed(error.to_string()))?;
    let more = if view.rows > FIRST_ROWS { " …\n" } else { "" };
    Ok(format!("{title}\n{}{more}", table::of_answer(&rows, CELL_CHARS)))
}

async fn first_rows(runtime: &Runtime, view: &JobStatus) -> weir::Result<Answer> {
    let select = |rest: String| runtime.query(format!("select * from {} {rest}", quoted(&view.name))).run();
    if view.rows > MAX_SORTED_ROWS {
        return select(format!("limit {FIRST_ROWS}")).await;
    }
    let columns = select("limit 0".into()).await?.columns.len();
    let positions: Vec<_> = (1..=columns).map(|position| position.to_string()).collect();
    select(format!("order by {} limit {FIRST_ROWS}", positions.join(", "))).await
}

impl Summary {
    /// Prints the views, and fails if any job did not catch up.
    pub fn print(self) -> Result {
        // A stdout sink's reader expects nothing but its records.
        let printed = if self.has_stdout_sink {
            terminal::tell(&self.views);
            Ok(())
        } else {
            terminal::print(&self.views)
        };
        let lines: Vec<_> = self.held.iter().map(why_held).collect();
        match lines.as_slice() {
            [] => printed,
            [line] => Err(Failure::failed(line)),
            _ => Err(Failure::failed(format!("{} jobs did not catch up:\n  {}", lines.len(), lines.join("\n  ")))),
        }
    }
}

fn why_held(job: &JobStatus) -> String {
    let subject = format!("{} `{}`", job.kind, job.name);
    match (&job.error, &job.replacement, &job.backfill, &job.waiting_on) {
        _ if job.state == State::Paused => format!("{subject} is paused"),
        (Some(error), ..) => format!("{subject} failed: {error}"),
        (_, Some(replacement), ..) => format!("the new {}", why_held(replacement)),
        (_, _, Some(scan), _) if scan.rate_limit == Some(0) => format!("{subject} is paused by a `rate_limit` of 0"),
        (.., Some(waiting_on)) => format!("{subject} is waiting on {waiting_on}"),
        _ => format!("{subject} is behind, at epoch {}", job.epoch),
    }
}
