//! Samples, and what the kernel and the runtime say of this process.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use tokio::time::Instant;
use weir::Runtime;

/// The unit of CPU time in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;

/// Repeated measurements of one thing.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn push(&mut self, sample: f64) {
        self.0.push(sample);
    }

    /// Adds the seconds since `start`.
    pub fn push_since(&mut self, start: Instant) {
        self.push(start.elapsed().as_secs_f64());
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// By nearest rank. It is NaN if there are no samples, which meets no target.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or(f64::NAN)
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        Self(samples.into_iter().collect())
    }
}

/// User and system time of all the threads that this process has had.
pub fn cpu_seconds() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let (_, after_name) = stat.rsplit_once(')').context("/proc/self/stat has no name")?;
    let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    Ok(ticks / TICKS_PER_SECOND)
}

/// The most that this process has had resident.
pub fn peak_memory_bytes() -> Result<u64> {
    status_bytes("VmHWM:")
}

pub fn resident_bytes() -> Result<u64> {
    status_bytes("VmRSS:")
}

fn status_bytes(label: &str) -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(kibibytes.with_context(|| format!("/proc/self/status has no {label}"))?.parse::<u64>()? << 10)
}

/// The bytes that this process has caused to be sent to storage.
pub fn bytes_written() -> Result<u64> {
    let io = fs::read_to_string("/proc/self/io")?;
    Ok(io.lines().find_map(|line| line.strip_prefix("write_bytes: ")).context("no write_bytes")?.parse()?)
}

/// How many commits there have been, and the seconds that they took.
pub async fn commit_totals(weir: &Runtime) -> Result<(f64, f64)> {
    let metrics = weir.metrics().await;
    let series = |suffix: &str| -> Result<f64> {
        let name = format!("weir_commit_duration_seconds_{suffix} ");
        Ok(metrics.lines().find_map(|line| line.strip_prefix(&name)).context(name)?.parse()?)
    };
    Ok((series("count")?, series("sum")?))
}

/// The least that a durable write can cost: appending to an open file, and syncing it.
pub struct BareWrite(File);

impl BareWrite {
    pub fn new(folder: &Path) -> Result<Self> {
        Ok(Self(File::create(folder.join("bare"))?))
    }

    pub fn measure(&mut self, samples: &mut Samples) -> Result<()> {
        let start = Instant::now();
        self.0.write_all(&[0; 64])?;
        self.0.sync_all()?;
        samples.push_since(start);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_nearest_rank() {
        let samples: Samples = (1..=200).rev().map(f64::from).collect();
        assert_eq!([0, 50, 99, 100].map(|percent| samples.percentile(percent)), [1.0, 100.0, 198.0, 200.0]);
        assert!(Samples::default().median().is_nan());
    }
}
