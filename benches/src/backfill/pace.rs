//! How closely a backfill keeps to its rate limit.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};
use weir::{Job, Runtime};

use super::input::{Input, add_view};
use super::writer::Writer;
use crate::report::{Row, Unit, heading};

const LIMITS: [u64; 5] = [100, 1000, 10_000, 100_000, 1_000_000];
const DURATION: Duration = Duration::from_secs(8);
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(10);

pub async fn run(weir: &Runtime, input: Input) -> Result<()> {
    heading(format_args!("Pace of a backfill of {input}"), "Limit");
    let writer = Writer::start(weir, input);
    // A scan of less than a second commits too seldom to be measured.
    for limit in LIMITS.into_iter().filter(|limit| *limit <= input.rows) {
        let view = add_view(weir, Some(limit)).await?;
        let pace = measure(&view).await?;
        view.remove().await?;
        Row::new("Committed progress", Unit::RowsPerSecond, pace, limit as f64)
            .target("within 5%", (pace / limit as f64 - 1.0).abs() <= 0.05)
            .print();
    }
    writer.stop().await.map(drop)
}

/// Rows a second between the first commit of progress that is seen and the last.
async fn measure(view: &Job) -> Result<f64> {
    let (start, mut steps) = (Instant::now(), Vec::<(Instant, u64)>::new());
    // A keyed scan may sort some log before its first row, so the clock starts with that row.
    while steps.first().map_or(start.elapsed() < PATIENCE, |(first, _)| first.elapsed() < DURATION)
        && let Some(scan) = view.status().await?.backfill
    {
        if scan.rows_done > steps.last().map_or(0, |(_, rows)| *rows) {
            steps.push((Instant::now(), scan.rows_done));
        }
        sleep(POLL).await;
    }
    let [(first_time, first_rows), .., (last_time, last_rows)] = steps[..] else {
        bail!("the scan committed its progress {} times in {:.1?}", steps.len(), start.elapsed());
    };
    Ok((last_rows - first_rows) as f64 / (last_time - first_time).as_secs_f64())
}
