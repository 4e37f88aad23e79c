//! From a definition to the connector that it names. Relative paths start at `base_dir`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use weir_graph::flink::Found;
use weir_graph::{Definition, Job, Schema, SinkConnector, SourceConnector, SourceMode};

use crate::file_source::{self, FileSource, Mirror};
use crate::sinks::{FileSink, StdoutSink};
use crate::{Capture, Offsets, Sink, Source};

/// Why a path on S3 is refused, in a build without it.
#[cfg(not(feature = "s3"))]
pub(crate) const NO_S3: &str =
    "it is on S3, which this build of Weir cannot reach; build it with the cargo feature `s3`";

fn not_built() -> anyhow::Error {
    anyhow!("this build of Weir lacks that type of connector; build it with the cargo feature of the same name")
}

/// The columns that the source's input has, and its key if it states one.
pub fn infer_schema(source: &weir_graph::Source, base_dir: &Path) -> Result<Schema> {
    let columns = match &source.connector {
        SourceConnector::File(files) => file_source::infer_columns(source, files, base_dir)?,
        SourceConnector::Nexmark(nexmark) => nexmark.table.columns(),
        #[cfg(feature = "postgres")]
        SourceConnector::Postgres(postgres) => return crate::postgres::infer_schema(postgres),
        _ => return Err(not_built()),
    };
    Ok(Schema { columns, ..Schema::default() })
}

/// Opens a source at `offsets`. With `once` it takes its input to be complete, and goes idle for good at its end.
pub fn open_source(
    source: &weir_graph::Source,
    schema: &Schema,
    base_dir: &Path,
    offsets: &Offsets,
    once: bool,
) -> Result<Box<dyn Source>> {
    Ok(match &source.connector {
        SourceConnector::File(files) if files.mode == SourceMode::Replace => {
            Box::new(Mirror::open(source, files, schema, base_dir, offsets, once)?)
        }
        SourceConnector::File(files) => Box::new(FileSource::open(source, files, schema, base_dir, offsets, once)?),
        #[cfg(feature = "kafka")]
        SourceConnector::Kafka(kafka) => {
            Box::new(crate::kafka::KafkaSource::open(source, kafka, schema, offsets, once)?)
        }
        #[cfg(feature = "nexmark")]
        SourceConnector::Nexmark(nexmark) => {
            Box::new(crate::nexmark::Nexmark::open(nexmark, &schema.columns, offsets, once)?)
        }
        _ => return Err(not_built()),
    })
}

/// Opens the sink of `job` at its last committed `receipt`.
pub fn open_sink(sink: &weir_graph::Sink, job: &Job, base_dir: &Path, receipt: Option<&[u8]>) -> Result<Box<dyn Sink>> {
    let columns = &job.schema.columns;
    Ok(match &sink.connector {
        SinkConnector::File(file) => Box::new(FileSink::open(file, columns, base_dir, job.id.0, receipt)?),
        SinkConnector::Stdout(stdout) => Box::new(StdoutSink::open(stdout.format, columns)?),
        #[cfg(feature = "kafka")]
        SinkConnector::Kafka(kafka) => Box::new(crate::kafka::KafkaSink::open(sink, kafka, &job.schema)?),
        #[cfg(feature = "postgres")]
        SinkConnector::Postgres(postgres) => {
            Box::new(crate::postgres::PostgresSink::open(sink, postgres, job, receipt)?)
        }
        _ => return Err(not_built()),
    })
}

/// What the sources of one runtime share.
#[derive(Default)]
pub struct Captures(#[cfg(feature = "postgres")] crate::postgres::Hubs);

impl Captures {
    /// The [`Capture`] of `job`, which is one of `partners`. They are all started with one `incarnation`.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables, reason = "no other source has one"))]
    pub fn join(
        &self,
        job: &Job,
        partners: &[Arc<Job>],
        incarnation: u64,
        offsets: &Offsets,
        once: bool,
    ) -> Result<Arc<dyn Capture>> {
        #[cfg(feature = "postgres")]
        return self.0.join(job, partners, incarnation, offsets, once);
        #[cfg(not(feature = "postgres"))]
        Err(not_built())
    }
}

/// Removes what `job` kept on a server under its remote name, which no job has any longer.
pub fn release(job: &Job) -> Result<()> {
    match (&job.definition, &job.remote_name) {
        #[cfg(feature = "postgres")]
        (Definition::Source(weir_graph::Source { connector: SourceConnector::Postgres(postgres), .. }), Some(slot)) => {
            crate::postgres::release_slot(&postgres.url, slot)
        }
        #[cfg(feature = "postgres")]
        (Definition::Sink(weir_graph::Sink { connector: SinkConnector::Postgres(postgres), .. }), Some(name)) => {
            crate::postgres::release_sink(postgres, name)
        }
        (Definition::Source(_) | Definition::Sink(_), Some(_)) => Err(not_built()),
        _ => Ok(()),
    }
}

/// What a script for Flink must know of a source's files, or of a job's server.
pub fn find_for_flink(job: &Job, base_dir: &Path) -> Option<Found> {
    let found = match &job.definition {
        Definition::Source(source @ weir_graph::Source { connector: SourceConnector::File(files), .. }) => {
            file_source::survey(source, files, &job.schema, base_dir).map(Found::Files)
        }
        #[cfg(feature = "postgres")]
        Definition::Source(weir_graph::Source { connector: SourceConnector::Postgres(source), .. }) => {
            crate::postgres::server(&source.url).map(Found::Server)
        }
        #[cfg(feature = "postgres")]
        Definition::Sink(weir_graph::Sink { connector: SinkConnector::Postgres(sink), .. }) => {
            crate::postgres::server(&sink.url).map(Found::Server)
        }
        _ => return None,
    };
    Some(found.unwrap_or_else(|error| Found::Unfit(format!("{error:#}"))))
}
