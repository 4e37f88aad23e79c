//! Values as text, in both directions. Every text format shares these spellings.

mod builder;
mod calendar;
mod date_format;
mod dates;
mod interval;
mod notation;
pub(crate) mod scalar;
pub(crate) mod temporal;
mod writer;

use weir_graph::value::jsonb;
use weir_graph::{Column, Type};

pub(crate) use builder::ColumnBuilder;
pub(crate) use date_format::DateFormat;
pub(crate) use dates::{Dates, Order};
pub(crate) use notation::Notation;
pub use writer::text;
pub(crate) use writer::{ValueWriter, bytea_text};

/// How many characters of a value an error shows.
const EXCERPT_CHARS: usize = 80;

/// How values are written, where there is more than one way.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    pub(crate) dates: Dates,
    pub(crate) numbers: Notation,
}

/// Why some text is not a value of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Invalid,
    OutOfRange,
    Null,
    AmbiguousDate,
    AmbiguousNumber,
    /// It has another decimal mark than the rest of its file.
    OtherNotation,
    /// It is past a limit of `jsonb`.
    Json(jsonb::Invalid),
}

impl Fault {
    /// The words for this fault, found in `value`.
    pub(crate) fn describe(self, column: &Column, value: &str) -> String {
        let (name, ty, value) = (&column.name, &column.ty, excerpt(value));
        let expected = match (self, ty) {
            (Self::Null, _) => return format!("column `{name}`: a value is required, but it is null or missing"),
            (Self::OutOfRange, _) => return format!("column `{name}`: {value:?} is out of range for {ty}"),
            (Self::AmbiguousDate, _) => {
                let help = r#"set date_format = "%d/%m/%Y" or "%m/%d/%Y""#;
                return format!(
                    "column `{name}`: {value:?} is ambiguous, since the day or the month may be first; {help}"
                );
            }
            (Self::AmbiguousNumber, _) => {
                let help = r#"set decimal = "." or ",""#;
                return format!(
                    "column `{name}`: {value:?} is ambiguous, since its mark may part thousands or a fraction; {help}"
                );
            }
            (Self::OtherNotation, _) => {
                "a number with the file's decimal mark; if that was misjudged, set `decimal`".into()
            }
            (Self::Json(cause), _) => return format!("column `{name}`: {value:?}: {cause}"),
            (_, Type::Jsonb) => "valid JSON".into(),
            (_, Type::Array(element)) => format!("an array of {element}"),
            (_, Type::Smallint | Type::Int | Type::Bigint) => "an integer".into(),
            (_, Type::Real | Type::Double | Type::Numeric) => "a number".into(),
            (_, Type::Bytea) => r"bytea, which is \x and pairs of hexadecimal digits".into(),
            (_, Type::Interval) => "an interval".into(),
            (_, Type::Text) => "text".into(),
            _ => format!("a {ty}"),
        };
        format!("column `{name}`: {value:?} is not {expected}")
    }
}

/// A row that does not fit its columns, or the type that it is read as. It names the column and the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ValueError(pub(crate) String);

/// Whether values of this type have a date in them.
pub(crate) fn is_date(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp | Type::Timestamptz)
}

/// The start of `text`, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
