//! The rows of a job's pile of errors: (at, location, message, record).

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray, TimestampMicrosecondArray, new_null_array};
use weir_connectors::Rejected;
use weir_graph::Type;
use weir_snapshot::{Chunk, Time};

/// The column that holds the message.
pub const ERROR_MESSAGE: usize = 2;

/// The column that holds the record.
pub const ERROR_RECORD: usize = 3;

/// An operator's (message, record) rows. They carry no time, since a retraction at another must cancel them.
pub(crate) fn of_view(errors: &Chunk) -> Chunk {
    let unknown = [Type::Timestamptz, Type::Text].map(|ty| new_null_array(&ty.arrow(), errors.len()));
    Chunk::from_columns([&unknown, errors.columns()].concat(), errors.weights().clone())
}

/// The records that a source set aside at the time `at`.
pub(crate) fn of_source(records: &[Rejected], at: Time) -> Chunk {
    let text =
        |part: fn(&Rejected) -> &str| Arc::new(StringArray::from_iter_values(records.iter().map(part))) as ArrayRef;
    let at = TimestampMicrosecondArray::from_value(at.0, records.len()).with_data_type(Type::Timestamptz.arrow());
    let columns = vec![Arc::new(at), text(|one| &one.location), text(|one| &one.message), text(|one| &one.record)];
    Chunk::from_columns(columns, vec![1; records.len()])
}

/// One error in words.
pub fn describe(message: &str, record: &str) -> String {
    if record == "()" { message.into() } else { format!("{message}, in the row {record}") }
}
