//! Weir's graph definitions and their SQL plans.

mod builder;
mod catalog;
mod definition;
mod error;
mod file;
pub mod flink;
mod graph;
pub mod logic;
pub mod plan;
mod schema;
pub mod sql;
pub mod value;

pub use builder::GraphBuilder;
pub use catalog::{Action, Catalog, Change, Facts, Fate, Input, Job, JobId, Owner, Role};
pub use definition::{
    Backfill, Definition, Emit, EpochUnit, FileSink, FileSource, Format, KafkaSink, KafkaSource, KafkaStart, Kind,
    NexmarkSource, NexmarkTable, OnError, PostgresSink, PostgresSource, Settings, Since, Sink, SinkConnector, SinkMode,
    Source, SourceConnector, SourceMode, StdoutSink, Table, Template, View, Watermark,
};
pub use error::{Error, Place, Reason, nearest};
pub use graph::Graph;
pub use schema::{Column, Schema, Type};
