//! Rows as JSON. Integers, floats, booleans, arrays and `jsonb` are JSON's own, and every other value is a string.

mod decode;
mod deserialize;
mod encode;
pub(crate) mod object;
mod serialize;
pub(crate) mod shape;
pub(crate) mod split;

pub use decode::RowDecoder;
pub use deserialize::RowReader;
pub use encode::RowEncoder;
pub(crate) use encode::write_changes;
pub(crate) use serialize::write_json;
pub use serialize::{to_json, to_parameter};
