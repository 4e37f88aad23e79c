//! Tests of whole scenarios, through the public interface.

mod random_rows;
mod values;
