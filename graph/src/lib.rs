//! Weir's graph definitions and their SQL plans.

pub mod plan;
mod schema;

pub use schema::{Column, Schema, Type};
