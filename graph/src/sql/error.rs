//! Why SQL is refused.

use std::fmt::Display;

use sqlparser::tokenizer::Location;

use crate::nearest;
use crate::plan::EvalError;

/// Why a statement cannot be planned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SqlError {
    /// The cause.
    pub message: String,
    /// What to do about it.
    pub help: Option<String>,
    /// The line and column in the SQL, both counted from 1.
    pub position: Option<(usize, usize)>,
}

impl SqlError {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, position: None }
    }

    pub(super) fn unsupported(construct: impl Display) -> Self {
        Self::new(format!("{construct} is not supported"))
    }

    /// Names the nearest valid word, or failing that lists a few.
    pub(super) fn unknown<'a>(kind: &str, name: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        let error = Self::new(format!("unknown {kind} `{name}`"));
        let valid: Vec<_> = valid.into_iter().collect();
        match nearest(name, valid.iter().copied()) {
            Some(word) => error.help(format!("did you mean `{}`?", super::quoted_if_needed(word))),
            None if (1..=20).contains(&valid.len()) => error.help(format!("the {kind}s are `{}`", valid.join("`, `"))),
            None => error,
        }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Gives it a position unless it has one, so the innermost wins. The parser's line 0 means that it knows none.
    pub(super) fn at(self, location: Location) -> Self {
        let position = (location.line > 0).then_some((location.line as usize, location.column as usize));
        Self { position: self.position.or(position), ..self }
    }
}

impl From<EvalError> for SqlError {
    fn from(error: EvalError) -> Self {
        Self::new(error.0)
    }
}

/// Refuses the first construct that is present.
pub(super) fn refuse<const N: usize>(constructs: [(bool, &str); N]) -> Result<(), SqlError> {
    constructs.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, name)| Err(SqlError::unsupported(name)))
}
