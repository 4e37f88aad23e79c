//! Weir keeps SQL views up to date as their inputs change, exactly once, in one process.
//!
//! At every epoch it commits, a view holds exactly what its query gives on its inputs at that epoch.
//!
//! ```
//! use serde_json::{Value, json};
//! use weir::{Graph, Runtime};
//!
//! # futures::executor::block_on(async {
//! let graph = Graph::builder()
//!     .table("orders", "id bigint primary key, customer text, total bigint")
//!     .view("spend", "select customer, sum(total) as total from orders group by customer")
//!     .build()?;
//! let weir = Runtime::in_memory(graph).await?;
//!
//! weir.table("orders")?.insert([json!({"id": 1, "customer": "a", "total": 30})]).await?;
//! let rows: Vec<Value> = weir.query("select total from spend where customer = $1").bind("a").rows().await?;
//! assert_eq!(rows, [json!({"total": 30})]);
//! weir.shutdown().await
//! # }).unwrap();
//! ```
//!
//! | To | See |
//! |---|---|
//! | define tables, views, sources and sinks | [`Graph`], [`View`] |
//! | open a store, and redeploy | [`Runtime`], [`Builder`] |
//! | write, query and subscribe | [`Write`], [`Query`], [`Runtime::get`], [`Runtime::subscribe`] |
//! | add a view to a running graph | [`Runtime::add_view`], [`Job`] |
//! | run any SQL statement | [`sql::Session`] |
//! | add logic of your own | [`Builder::function`], [`Aggregate`], [`Operator`], [`connector`] |
//! | do without async | [`Wait`] |
//! | test what depends on time | [`Runtime::advance_clock`] |
//!
//! The default features are `cli` (the `weir` command), `http` (the HTTP API and the dashboard), `kafka`, `nexmark`,
//! `postgres` (its sources and sinks), `postgres-server` (its protocol), `s3` and `tls`.

#[cfg(feature = "allocator")]
mod allocator;
mod answer_text;
mod apply;
mod backup;
mod blocking;
mod builder;
mod catch_up;
mod clock;
pub mod connector;
mod coordinator;
mod custom;
mod error;
mod error_log;
pub mod flink;
#[cfg(feature = "http")]
pub mod http;
mod job;
mod location;
mod lookup;
mod memory;
mod metrics;
#[cfg(any(feature = "http", feature = "postgres-server"))]
mod net;
mod outline;
#[cfg(feature = "postgres-server")]
pub mod postgres;
mod query;
mod read;
mod runtime;
#[cfg(test)]
mod simulation;
pub mod sql;
mod sql_state;
mod status;
mod subscription;
mod system;
mod turns;
mod write;

pub use arrow;
pub use weir_connectors::{Changes, ValueError};
pub use weir_graph::{
    Action, Backfill, Column, Definition, Emit, EpochUnit, Error as GraphError, Fate, FileSink, FileSource, Format,
    Graph, GraphBuilder, KafkaSink, KafkaSource, KafkaStart, Kind, NexmarkSource, NexmarkTable, OnError, Place,
    PostgresSink, PostgresSource, Settings, Since, Sink, SinkConnector, SinkMode, Source, SourceConnector, SourceMode,
    StdoutSink, Table, Template, Type, View, Watermark,
};

#[cfg(feature = "allocator")]
pub use self::allocator::Allocator;
pub use self::apply::Apply;
pub use self::backup::{Backup, restore, verify};
pub use self::blocking::Wait;
pub use self::builder::Builder;
pub use self::custom::{Aggregate, Operator};
pub use self::error::{Error, ErrorKind, Result};
pub use self::job::Job;
pub use self::outline::{EdgeOutline, FragmentOutline, Outline, StepOutline, check};
pub use self::query::{Answer, Query};
pub use self::runtime::Runtime;
pub use self::status::{ActorStatus, BackfillStatus, FragmentStatus, JobStatus, ScanStatus, State, Status};
pub use self::subscription::{Event, Subscribe, Subscription};
pub use self::write::{TableWriter, Write};
