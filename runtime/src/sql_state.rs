//! PostgreSQL's codes for errors, the SQLSTATEs.

use crate::ErrorKind;

pub const FEATURE_NOT_SUPPORTED: &str = "0A000";
pub const INVALID_PARAMETER_VALUE: &str = "22023";
pub const NOT_NULL_VIOLATION: &str = "23502";
pub const UNIQUE_VIOLATION: &str = "23505";
pub const ACTIVE_TRANSACTION: &str = "25001";
pub const READ_ONLY_TRANSACTION: &str = "25006";
pub const NO_ACTIVE_TRANSACTION: &str = "25P01";
pub const IN_FAILED_TRANSACTION: &str = "25P02";
pub const INVALID_SAVEPOINT: &str = "3B001";
pub const SERIALIZATION_FAILURE: &str = "40001";
pub const SYNTAX_ERROR: &str = "42601";
pub const DUPLICATE_COLUMN: &str = "42701";
pub const UNDEFINED_OBJECT: &str = "42704";
pub const WRONG_OBJECT_TYPE: &str = "42809";
pub const DUPLICATE_TABLE: &str = "42P07";
pub const QUERY_CANCELED: &str = "57014";

/// A row's error is only its message, since it is stored as a row. So causes are known by their words, of which the
/// first that are found count.
const CAUSES: &[(&str, &str)] = &[
    ("syntax error", SYNTAX_ERROR),
    ("unknown relation", "42P01"),
    ("unknown column", "42703"),
    ("unknown schema", "3F000"),
    ("unknown type", UNDEFINED_OBJECT),
    ("unknown setting", UNDEFINED_OBJECT),
    ("unknown function", "42883"),
    ("there is no function", "42883"),
    ("there is no operator", "42883"),
    ("cannot match", "42804"),
    ("needs a boolean", "42804"),
    ("is ambiguous", "42702"),
    ("two columns named", DUPLICATE_COLUMN),
    ("is declared twice", DUPLICATE_COLUMN),
    ("not supported", FEATURE_NOT_SUPPORTED),
    ("by zero", "22012"),
    ("out of range", "22003"),
    ("overflow", "22003"),
    ("cannot cast \"\" to date", "22007"),
    ("cannot cast \"\" to time", "22007"),
    ("cannot cast \"\" to interval", "22007"),
    ("cannot cast \"\"", "22P02"),
    ("cannot cast", "42846"),
    ("more than one row", "21000"),
    ("aggregate", "42803"),
    ("parameter", "42P02"),
    ("the limit of", "54000"),
    ("expected", SYNTAX_ERROR),
];

/// The code of an error that was given none.
pub fn of(kind: ErrorKind, message: &str) -> &'static str {
    match kind {
        ErrorKind::Invalid => {
            let words = without_quoted(message);
            CAUSES.iter().find(|(cause, _)| words.contains(cause)).map_or("42000", |(_, state)| state)
        }
        ErrorKind::NotFound => "42P01",
        ErrorKind::Conflict if without_quoted(message).contains("is read by") => "2BP01",
        ErrorKind::Conflict => "55000",
        ErrorKind::Expired => "72000",
        ErrorKind::TooLarge => "54000",
        ErrorKind::Busy => "53000",
        ErrorKind::Full => "53100",
        ErrorKind::Unavailable => "58000",
        ErrorKind::Locked => "55006",
        ErrorKind::Corrupt => "XX001",
        ErrorKind::Internal => "XX000",
    }
}

/// A message less the names and values that it quotes, which may hold any words.
fn without_quoted(message: &str) -> String {
    let (mut open, mut is_escaped) = (None, false);
    let is_kept = |letter: &char| {
        let was_open = open.is_some();
        match open {
            None if matches!(letter, '`' | '"') => open = Some(*letter),
            Some(quote) if quote == *letter && !is_escaped => open = None,
            _ => {}
        }
        is_escaped = !is_escaped && *letter == '\\' && open == Some('"');
        !was_open || open.is_none()
    };
    message.chars().filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_words_are_no_cause() {
        assert_eq!(of(ErrorKind::Invalid, r#"cannot cast "\" syntax error" to int"#), "22P02");
        assert_eq!(of(ErrorKind::Invalid, "view `syntax error`: unknown column `by zero`"), "42703");
    }
}
