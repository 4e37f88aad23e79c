//! Every SQL statement that Weir takes: queries, writes, changes to the graph, settings and transactions.
//!
//! A [`Session`] is what a connection has, and [`Session::run`] is all that most programs need. The rest is what both
//! servers are built on: statements that are described, streamed, cancelled and copied into, one at a time.
//!
//! ```
//! # use weir::{Graph, Runtime, Wait};
//! let weir = Runtime::in_memory(Graph::builder().build()?).wait()?;
//! let mut session = weir.session();
//! let mut run = |sql| session.run(sql, &[]).wait();
//!
//! run("create table orders (id int primary key, total int)")?;
//! run("create materialized view takings as select sum(total) as total from orders")?;
//! run("insert into orders values (1, 30), (2, 12)")?;
//! assert_eq!(run("update orders set total = total + 1")?.count, Some(2));
//! assert_eq!(run("select * from takings")?.answer.rows::<(i64,)>()?, [(44,)]);
//! # Ok::<(), weir::Error>(())
//! ```

mod change;
mod copy;
mod define;
mod interrupt;
mod outcome;
mod script;
mod session;
mod show;
mod statement;
mod subscribe;
mod transaction;
mod variables;
mod writes;

pub use weir_graph::sql::Parameter;
pub use weir_graph::sql::statement::{CopyFormat, CopyOptions};

pub use self::copy::Loader;
pub use self::interrupt::Canceller;
pub use self::outcome::{Description, Duty, Notice, Outcome, Rows};
pub use self::script::{Reply, parameter};
pub use self::session::{Session, Then};
pub use self::statement::{Effect, Statement};
pub use self::transaction::TransactionState;
pub(crate) use self::variables::Variables;
pub(crate) use self::writes::Writes;
pub use crate::system::TypeId;
