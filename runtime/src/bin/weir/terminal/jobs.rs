//! Jobs as a table, with what is wrong with them beneath it.

use std::fmt::Write;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, HumanDuration};
use weir::{BackfillStatus, JobStatus, Status};

use super::table::{self, Heading};
use super::{clip, escape};

const TITLES: [&str; 12] =
    ["job", "kind", "state", "epoch", "lag", "rows", "rows/s", "blocked", "memory", "stored", "pinned", "progress"];
const NUMBERS: std::ops::Range<usize> = 3..11;
const BAR_CHARS: usize = 12;
const CELL_CHARS: usize = 100;
const NOTE_CHARS: usize = 1_000;

/// `earlier` is the status that was shown last and how long ago, from which rates are worked out.
pub fn draw(status: &Status, earlier: Option<(&Status, Duration)>) -> String {
    let (mut rows, mut notes) = (Vec::new(), String::new());
    if let Some(error) = &status.error {
        _ = writeln!(notes, "writes are not taken: {}", clip(&escape(error), NOTE_CHARS));
    }
    for job in &status.jobs {
        let before = earlier.and_then(|(earlier, _)| earlier.jobs.iter().find(|other| other.name == job.name));
        let new_before = before.and_then(|before| before.replacement.as_deref());
        let replacement = job.replacement.as_deref().map(|new| (format!("{} (new)", job.name), new, new_before));
        for (name, job, before) in [(job.name.clone(), job, before)].into_iter().chain(replacement) {
            let (error, help) = match job.error.as_deref().and_then(|error| error.rsplit_once("\nhelp: ")) {
                Some((error, help)) => (Some(error), Some(help)),
                None => (job.error.as_deref(), None),
            };
            for (label, note) in [("error", error), ("help", help), ("waiting on", job.waiting_on.as_deref())] {
                if let Some(note) = note {
                    _ = writeln!(notes, "{}: {label}: {}", escape(&name), clip(&escape(note), NOTE_CHARS));
                }
            }
            rows.push(job_row(
                name,
                job,
                before.zip(earlier).map(|(before, (_, ago))| rates(job, before, ago)).unwrap_or_default(),
            ));
            rows.extend(job.backfill.iter().flat_map(input_rows));
        }
    }
    let headings =
        TITLES.iter().enumerate().map(|(index, title)| Heading { title, is_number: NUMBERS.contains(&index) });
    let table = table::draw(&headings.collect::<Vec<_>>(), rows, CELL_CHARS);
    format!("epoch {}\n\n{table}{}{notes}", status.epoch, if notes.is_empty() { "" } else { "\n" })
}

/// Rows read in a second, and the share of the time for which the most blocked actor waited for credit.
fn rates(job: &JobStatus, before: &JobStatus, ago: Duration) -> [String; 2] {
    let rows = (job.rows_in.saturating_sub(before.rows_in) as f64 / ago.as_secs_f64()) as u64;
    let waits = backpressure(job).zip(backpressure(before)).map(|(now, before)| now - before);
    let percent = (100.0 * waits.fold(0.0, f64::max) / ago.as_secs_f64()).min(100.0) as u64;
    [(rows, ""), (percent, "%")]
        .map(|(count, unit)| if count == 0 { String::new() } else { format!("{}{unit}", HumanCount(count)) })
}

fn backpressure(job: &JobStatus) -> impl Iterator<Item = f64> {
    job.fragments.iter().flat_map(|fragment| &fragment.actors).map(|actor| actor.backpressure_seconds)
}

fn job_row(name: String, job: &JobStatus, [rate, blocked]: [String; 2]) -> Vec<String> {
    let bytes = |bytes| if bytes == 0 { String::new() } else { HumanBytes(bytes).to_string() };
    let progress = match (&job.backfill, job.read_ratio) {
        (Some(scan), _) => format!("{} {}", bar(ratio(scan.rows_done, scan.rows_total)), describe_scan(scan)),
        (None, Some(ratio)) if ratio < 1.0 => bar(ratio),
        _ => String::new(),
    };
    let lag = match job.lag_seconds {
        ..0.05 => String::new(),
        ..100.0 => format!("{:.1}s", job.lag_seconds),
        _ => duration(job.lag_seconds),
    };
    vec![
        name,
        job.kind.to_string(),
        job.state.to_string(),
        job.epoch.to_string(),
        lag,
        HumanCount(job.rows).to_string(),
        rate,
        blocked,
        bytes(job.memory_bytes),
        bytes(job.storage_bytes),
        bytes(job.pinned_bytes),
        progress,
    ]
}

/// A line for each input of a scan that has several.
fn input_rows(scan: &BackfillStatus) -> impl Iterator<Item = Vec<String>> {
    scan.inputs.iter().filter(|_| scan.inputs.len() > 1).map(|input| {
        let (done, total) = (input.rows_done, input.rows_total);
        let mut row = vec![format!("  from {}", input.name)];
        row.resize(TITLES.len() - 1, String::new());
        row.push(format!("{} {} of {}", bar(ratio(done, total)), HumanCount(done), HumanCount(total)));
        row
    })
}

/// `4,000 of 60,000 at 500/s, 2m left`
pub fn describe_scan(scan: &BackfillStatus) -> String {
    let mut text = format!("{} of {}", HumanCount(scan.rows_done), HumanCount(scan.rows_total));
    match scan.rate_limit {
        Some(0) => return text + ", held at rate 0",
        Some(rate) => text += &format!(" at {}/s", HumanCount(rate)),
        None => {}
    }
    text.extend(scan.seconds_left.map(|seconds| format!(", {} left", duration(seconds))));
    text
}

pub fn ratio(done: u64, total: u64) -> f64 {
    if done >= total { 1.0 } else { done as f64 / total as f64 }
}

fn bar(ratio: f64) -> String {
    let filled = ((ratio * BAR_CHARS as f64) as usize).min(BAR_CHARS);
    format!("{}{} {:>3}%", "█".repeat(filled), "░".repeat(BAR_CHARS - filled), (ratio * 100.0) as u64)
}

fn duration(seconds: f64) -> String {
    format!("{:#}", HumanDuration(Duration::from_secs(seconds.ceil() as u32 as u64)))
}
