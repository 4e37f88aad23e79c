//! PostgreSQL as a source and as a sink.
//!
//! The sources of one slot share a `hub`. Its `stream` reads the slot and decodes `pgoutput`, and at each barrier every
//! source takes its part of the same transactions. Each `source` first makes a `copy` of its table, at a snapshot
//! whose place in the stream is known.

#![expect(clippy::disallowed_methods, reason = "a connector is the world, and no simulation runs it")]

mod address;
mod changes;
mod connection;
mod copy;
mod copy_text;
mod flink;
mod hub;
mod partitions;
mod pgoutput;
mod progress;
mod sink;
mod slot;
mod source;
mod stream;
mod table;
mod tls;

use anyhow::Result;
use weir_graph::sql::quoted;
use weir_graph::{PostgresSource, Schema};

use self::connection::{Connection, Stop};
pub(crate) use self::flink::server;
pub(crate) use self::hub::Hubs;
pub(crate) use self::sink::{PostgresSink, release as release_sink};
pub(crate) use self::slot::release as release_slot;
use self::table::Table;

/// A place in the server's write-ahead log. A transaction's is that of its commit.
type Lsn = u64;

pub(crate) fn infer_schema(source: &PostgresSource) -> Result<Schema> {
    let table = Table::find(&mut Connection::open(&source.url, &Stop::default())?, &source.table)?;
    Ok(Schema { key: table.identity()?, columns: table.columns, ..Schema::default() })
}

fn quoted_list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
}
