//! The same graph as a script for Apache Flink, for a load that has outgrown one machine.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let graph = weir::Graph::from_toml(
//!     r#"
//!     sources.clicks = { type = "kafka", brokers = "kafka:9092", topic = "clicks", columns = "page text" }
//!     views.pages.sql = "select page, count(*) as clicks from clicks group by page"
//!     "#,
//!     "site.toml",
//! )?;
//! let script = weir::flink::export(&graph, &weir::flink::Options::new("site", "s3://jobs/site"))??;
//! assert!(script.to_string().contains("GROUP BY"));
//! # Ok(())
//! # }
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

pub use weir_graph::flink::{Options, Script};

use crate::{Graph, GraphError, Result, outline};

/// All that stands in the way of running a graph on Flink, in the order of its file.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
#[non_exhaustive]
pub struct Refused(pub Vec<GraphError>);

/// Checks a graph as [`check`](crate::check) does, and then translates it. It writes nothing, and blocks while it looks
/// at the start of each source's files.
pub fn export(graph: &Graph, options: &Options) -> Result<Result<Script, Refused>> {
    let catalog = outline::new_catalog(graph, &Arc::default())?;
    let found =
        |job: &weir_graph::Job| Some((job.name.clone(), weir_connectors::find_for_flink(job, &graph.base_dir)?));
    let found: BTreeMap<_, _> = catalog.jobs.values().filter_map(|job| found(job)).collect();
    Ok(weir_graph::flink::export(graph, &catalog, &found, options).map_err(Refused))
}
