//! Weir's incremental operators: changes go in, changes come out, and nothing here does I/O or waits.
//!
//! A [`Chain`] runs the steps of one fragment for one actor, a bounded piece of work at a time.

mod aggregate;
mod canonical;
mod chain;
mod errors;
mod evaluation;
mod join;
mod operator;
mod state;
mod stateless;
mod upsert;

pub use canonical::column as comparable;
pub use chain::{Chain, Output, StateTable, TableId};
