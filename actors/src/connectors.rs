//! How a job's definition becomes an open source or sink.

use std::path::PathBuf;
use std::sync::Arc;

use weir_connectors::{Capture, Captures, Offsets, Sink, Source};
use weir_graph::{Definition, Job, Schema};

/// Opens the sources and sinks that jobs define. Every call may block.
pub trait Connectors: Send + Sync {
    /// The columns, and any key, that a source's input has.
    fn infer(&self, source: &weir_graph::Source) -> anyhow::Result<Schema>;

    /// Opens the source of `job` at `offsets`.
    fn source(&self, job: &Job, offsets: &Offsets) -> anyhow::Result<Box<dyn Source>>;

    /// In place of that, for a source that is one of the `partners` on a slot. This does not block.
    fn capture(
        &self,
        job: &Job,
        partners: &[Arc<Job>],
        incarnation: u64,
        offsets: &Offsets,
    ) -> anyhow::Result<Arc<dyn Capture>>;

    /// Opens the sink of `job` with its last committed receipt.
    fn sink(&self, job: &Job, receipt: Option<&[u8]>) -> anyhow::Result<Box<dyn Sink>>;
}

/// The connectors that come with Weir.
pub struct BuiltIn {
    /// What paths are relative to.
    base_dir: PathBuf,
    /// Whether sources read only what they hold now.
    once: bool,
    captures: Captures,
}

impl BuiltIn {
    /// Connectors with these settings.
    pub fn new(base_dir: PathBuf, once: bool) -> Self {
        Self { base_dir, once, captures: Captures::default() }
    }
}

impl Connectors for BuiltIn {
    fn infer(&self, source: &weir_graph::Source) -> anyhow::Result<Schema> {
        weir_connectors::infer_schema(source, &self.base_dir)
    }

    fn capture(
        &self,
        job: &Job,
        partners: &[Arc<Job>],
        incarnation: u64,
        offsets: &Offsets,
    ) -> anyhow::Result<Arc<dyn Capture>> {
        self.captures.join(job, partners, incarnation, offsets, self.once)
    }

    fn source(&self, job: &Job, offsets: &Offsets) -> anyhow::Result<Box<dyn Source>> {
        let Definition::Source(source) = &job.definition else { anyhow::bail!("`{}` is not a source", job.name) };
        weir_connectors::open_source(source, &job.schema, &self.base_dir, offsets, self.once)
    }

    fn sink(&self, job: &Job, receipt: Option<&[u8]>) -> anyhow::Result<Box<dyn Sink>> {
        let Definition::Sink(sink) = &job.definition else { anyhow::bail!("`{}` is not a sink", job.name) };
        weir_connectors::open_sink(sink, job, &self.base_dir, receipt)
    }
}
