//! Errors and notices, as the client is told them.

use std::io;

use pgwire::error::PgWireError;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};

use crate::Error;
use crate::sql::Notice;

pub const FEATURE_NOT_SUPPORTED: &str = "0A000";
pub const PROTOCOL_VIOLATION: &str = "08P01";
pub const DATETIME_OVERFLOW: &str = "22008";
pub const BAD_ENCODING: &str = "22021";
pub const BAD_BINARY: &str = "22P03";
pub const BAD_COPY_FORMAT: &str = "22P04";
pub const INVALID_STATEMENT_NAME: &str = "26000";
pub const INVALID_AUTHORIZATION: &str = "28000";
pub const INVALID_PASSWORD: &str = "28P01";
pub const INVALID_PORTAL_NAME: &str = "34000";
pub const SYNTAX_ERROR: &str = "42601";
pub const AMBIGUOUS_COLUMN: &str = "42702";
pub const UNDEFINED_COLUMN: &str = "42703";
pub const WRONG_OBJECT_TYPE: &str = "42809";
pub const UNDEFINED_TABLE: &str = "42P01";
pub const DUPLICATE_PORTAL: &str = "42P03";
pub const DUPLICATE_STATEMENT: &str = "42P05";
pub const TOO_MANY_CONNECTIONS: &str = "53300";
pub const LIMIT_EXCEEDED: &str = "54000";
pub const NOT_IN_STATE: &str = "55000";
pub const QUERY_CANCELED: &str = "57014";
pub const SHUTTING_DOWN: &str = "57P01";

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Why a message was not carried out.
#[derive(Clone, Debug)]
pub enum Failure {
    /// The connection goes on.
    Error(Box<Told>),
    /// The connection is closed, once the client has been told.
    Fatal(Box<Told>),
    /// There is nobody to tell.
    Gone,
}

#[derive(Clone, Debug)]
pub struct Told {
    pub state: &'static str,
    message: String,
    help: Option<String>,
    /// The line and column of the cause, and once the SQL is known, the number of its character.
    position: Option<(usize, usize)>,
    character: Option<usize>,
}

impl Failure {
    pub fn error(state: &'static str, message: impl Into<String>) -> Self {
        Self::Error(Box::new(Told { state, message: message.into(), help: None, position: None, character: None }))
    }

    pub fn fatal(state: &'static str, message: impl Into<String>) -> Self {
        Self::error(state, message).made_fatal()
    }

    pub fn malformed(message: impl Into<String>) -> Self {
        Self::fatal(PROTOCOL_VIOLATION, message)
    }

    pub fn made_fatal(self) -> Self {
        if let Self::Error(told) = self { Self::Fatal(told) } else { self }
    }

    /// Says what it is about, before its message.
    pub fn about(mut self, place: impl std::fmt::Display) -> Self {
        if let Self::Error(told) = &mut self {
            told.message = format!("{place}: {}", told.message);
        }
        self
    }

    /// Places it in the text of its statement.
    pub fn within(mut self, sql: &str) -> Self {
        if let Self::Error(told) = &mut self {
            let before = |line: usize| sql.split_inclusive('\n').take(line - 1).flat_map(str::chars).count();
            told.character = told.position.map(|(line, column)| before(line) + column);
        }
        self
    }

    pub fn response(&self) -> Option<ErrorResponse> {
        let (severity, told) = match self {
            Self::Error(told) => ("ERROR", told),
            Self::Fatal(told) => ("FATAL", told),
            Self::Gone => return None,
        };
        let mut fields = fields(severity, told.state, &told.message);
        fields.extend(told.help.as_deref().map(|help| (b'H', terminable(help))));
        fields.extend(told.character.map(|character| (b'P', character.to_string())));
        Some(ErrorResponse::new(fields))
    }
}

pub fn notice(notice: &Notice) -> NoticeResponse {
    let (severity, state) = if notice.is_warning { ("WARNING", "01000") } else { ("NOTICE", "00000") };
    NoticeResponse::new(fields(severity, state, &notice.message))
}

pub fn warning(message: &str) -> NoticeResponse {
    NoticeResponse::new(fields("WARNING", "01000", message))
}

fn fields(severity: &str, state: &str, message: &str) -> Vec<(u8, String)> {
    vec![(b'S', severity.into()), (b'V', severity.into()), (b'C', state.into()), (b'M', terminable(message))]
}

/// Text that can be sent with a zero at its end: one inside it would begin the next field.
pub fn terminable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (state, message, help) = (error.sql_state(), error.message().into(), error.help().map(Into::into));
        Self::Error(Box::new(Told { state, message, help, position: error.position(), character: None }))
    }
}

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Self {
        Self::Gone
    }
}

impl From<PgWireError> for Failure {
    fn from(error: PgWireError) -> Self {
        Self::malformed(format!("a message is malformed: {error}"))
    }
}
