//! CSV as PostgreSQL writes it: NULL is the unquoted empty field, and empty text is `""`.

mod encode;
pub(crate) mod fields;
pub(crate) mod split;

pub use encode::{Formulas, write_header, write_rows};
pub(crate) use encode::{RowEncoder, quote_from};
