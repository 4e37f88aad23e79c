//! Progress bars, on stderr and only if that is a terminal.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use weir::{JobStatus, Runtime};

use super::{clip, counted, escape, jobs};

const REFRESH: Duration = Duration::from_millis(100);
const STEPS: u64 = 1_000;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Takes the bars off the screen while `write` runs.
pub fn suspended(write: impl FnOnce()) {
    if BARS.is_hidden() { write() } else { BARS.suspend(write) }
}

/// Shows a bar for each source that is reading and each job that is scanning, until it is dropped.
pub async fn show(runtime: &Runtime) -> ! {
    let mut bars = BTreeMap::new();
    while !BARS.is_hidden() {
        tokio::time::sleep(REFRESH).await;
        let status = runtime.status().await;
        let mut earlier = std::mem::take(&mut bars);
        for job in status.jobs.iter().map(|job| job.replacement.as_deref().unwrap_or(job)) {
            let Some((ratio, text)) = progress(job) else { continue };
            let bar = earlier.remove(&job.name).unwrap_or_else(|| new_bar(&job.name));
            bar.set_position((ratio * STEPS as f64) as u64);
            bar.set_message(text);
            bars.insert(job.name.clone(), bar);
        }
    }
    std::future::pending().await
}

fn progress(job: &JobStatus) -> Option<(f64, String)> {
    match &job.backfill {
        Some(scan) => Some((jobs::ratio(scan.rows_done, scan.rows_total), jobs::describe_scan(scan))),
        None => Some((job.read_ratio?, counted(job.rows_out, "row"))),
    }
}

fn new_bar(name: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>20} {bar:30} {percent:>3}% {wide_msg}");
    let bar = BARS.add(ProgressBar::new(STEPS)).with_style(style.expect("the template is valid"));
    bar.with_prefix(clip(&escape(name), 20).into_owned()).with_finish(ProgressFinish::AndClear)
}
