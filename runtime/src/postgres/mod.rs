//! PostgreSQL's protocol, so that `psql`, drivers and dashboards can connect. Each connection is a
//! [`Session`](crate::sql::Session).
//!
//! ```no_run
//! # async fn example(weir: weir::Runtime, mut graph: weir::Graph) -> weir::Result<()> {
//! graph.runtime.postgres_listen = Some("127.0.0.1:5433".into());
//! if let Some(port) = weir::postgres::Port::bind(&graph).await? {
//!     let server = port.serve(&weir);
//!     // ...
//!     server.stop().await;
//! }
//! # Ok(())
//! # }
//! ```
//!
//! `pgwire` supplies the messages and SCRAM. The loop over them is Weir's own, for the sake of its limits, and because
//! the statements between two `Sync`s are one transaction.

mod binary;
mod connection;
mod copy_in;
mod copy_out;
mod extended;
mod failure;
mod greeting;
mod parameters;
mod rows;
mod server;
mod wire;

pub use self::server::{Port, Server};
