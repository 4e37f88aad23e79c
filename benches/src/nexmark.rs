//! Nexmark beside Flink and DuckDB. The scripts in `benches/nexmark` run it, and call back here for each run of Weir.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde_json::json;
use tokio::time::Instant;
use weir::arrow::array::UInt32Array;
use weir::arrow::compute::take_record_batch;
use weir::{Event, Graph, Runtime};

use crate::measure::{bytes_written, cpu_seconds, peak_memory_bytes};
use crate::python;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/nexmark/main.py");

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Options {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

#[derive(clap::Args)]
pub struct Child {
    graph: PathBuf,
    /// Where to write the rows of the view `result`, as Parquet, once the clock has stopped
    export: Option<PathBuf>,
}

pub fn run(options: &Options, folder: &Path) -> Result<()> {
    let mut script = Command::new(python::install(folder, &["duckdb", "apache-flink==2.3.*"])?.join("python"));
    let status =
        script.args(["-B", SCRIPT]).arg(std::env::current_exe()?).arg(folder).args(&options.arguments).status()?;
    ensure!(status.success(), "the benchmark ended with {status}");
    Ok(())
}

impl Child {
    /// Times a graph from opening a new store until all of its input is committed. It does not use `once`, which would
    /// also wait for compaction to come to rest, as no job of Flink's does.
    pub async fn run(self) -> Result<()> {
        let store = tempfile::tempdir_in(self.graph.parent().context("the graph file has no folder")?)?;
        let start = Instant::now();
        let weir = Runtime::builder(Graph::from_file(&self.graph)?).data_dir(&store).open().await?;
        let held = weir.catch_up().await?;
        ensure!(held.is_empty(), "some jobs did not finish: {held:?}");
        let figures = json!({
            "seconds": start.elapsed().as_secs_f64(),
            "cpu_seconds": cpu_seconds()?,
            "peak_bytes": peak_memory_bytes()?,
            "written_bytes": bytes_written()?,
        });
        ensure!(weir.query("select * from weir_errors").run().await?.is_empty(), "some records were set aside");
        if let Some(path) = &self.export {
            export(&weir, path).await?;
        }
        println!("{figures}");
        Ok(weir.shutdown().await?)
    }
}

async fn export(weir: &Runtime, path: &Path) -> Result<()> {
    let plain =
        WriterProperties::builder().set_dictionary_enabled(false).set_statistics_enabled(EnabledStatistics::None);
    let (mut events, mut file) = (weir.subscribe("result").follow(false).await?, None);
    while let Some(event) = events.try_next().await? {
        let Event::Rows(changes) = event else { continue };
        let copies = (0..).zip(changes.diffs()).flat_map(|(row, copies)| std::iter::repeat_n(row, *copies as usize));
        let rows = take_record_batch(&changes.batch(), &UInt32Array::from_iter_values(copies))?;
        let writer = match &mut file {
            Some(writer) => writer,
            None => file.insert(ArrowWriter::try_new(File::create(path)?, rows.schema(), Some(plain.clone().build()))?),
        };
        writer.write(&rows)?;
    }
    file.context("the view has no rows")?.close()?;
    Ok(())
}
