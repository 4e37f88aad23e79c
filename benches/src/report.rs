//! Prints figures as a Markdown table, a row at a time.

use std::fmt;

/// How a figure is shown.
#[derive(Clone, Copy)]
pub enum Unit {
    /// Given in seconds.
    Time,
    Bytes,
    /// Given in bytes.
    Mebibytes,
    Count,
    Rows,
    RowsPerSecond,
}

/// A figure beside the one that it is judged by.
pub struct Row {
    text: String,
    target: Option<(String, bool)>,
}

/// Begins a table. The load average tells whether the machine had other work.
pub fn heading(title: impl fmt::Display, baseline: &str) {
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    println!("\n{title} (load average {})\n", load.split(' ').next().unwrap_or_default());
    println!("| | Weir | {baseline} | Ratio | Target |\n|---|--:|--:|--:|---|");
}

impl Row {
    pub fn new(name: impl fmt::Display, unit: Unit, weir: f64, baseline: f64) -> Self {
        let ratio = weir / baseline;
        Self { text: format!("| {name} | {} | {} | {ratio:.3} |", unit.show(weir), unit.show(baseline)), target: None }
    }

    pub fn target(self, target: &str, is_met: bool) -> Self {
        Self { target: Some((target.into(), is_met)), ..self }
    }

    pub fn print(self) {
        match self.target {
            Some((target, is_met)) => println!("{} {target}: {} |", self.text, if is_met { "met" } else { "MISSED" }),
            None => println!("{} |", self.text),
        }
    }
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Time if value < 0.1 => format!("{:.2} ms", value * 1000.0),
            Self::Time => format!("{value:.2} s"),
            Self::Bytes => format!("{value:.0} B"),
            Self::Mebibytes => format!("{:.0} MiB", value / f64::from(1 << 20)),
            Self::Count => format!("{value:.0}"),
            Self::Rows => format!("{value:.0} rows"),
            Self::RowsPerSecond => format!("{value:.0} rows/s"),
        }
    }
}
