//! The one error type, with a few kinds that say what the caller can do.

use std::fmt;

use weir_actors::Fault;
use weir_graph::sql::SqlError;
use weir_graph::{Place, Reason};

/// The result of a call to Weir.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    place: Option<Box<Place>>,
    state: Option<&'static str>,
    position: Option<(u32, u32)>,
}

/// What the caller can do about an [`Error`]. Only after `Unavailable` may the call have had an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The graph, the write or the query is wrong. Mend it.
    Invalid,
    /// Nothing has that name.
    NotFound,
    /// It cannot be done as things stand: a view is still being built or is failed, say.
    Conflict,
    /// The log no longer goes back that far. Start again from the contents.
    Expired,
    /// The request or its answer is past a limit. Ask for less.
    TooLarge,
    /// Too much is waiting already. Try again shortly.
    Busy,
    /// The disk is full. Try again when there is room.
    Full,
    /// The runtime or its storage is not answering. A write's outcome is unknown: repeat it with its idempotency key.
    Unavailable,
    /// Another process has the store open, or on S3 has taken it over.
    Locked,
    /// A stored file is damaged. Restore a backup.
    Corrupt,
    /// There is a bug in Weir.
    Internal,
}

impl Error {
    /// An error with this message.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None, place: None, state: None, position: None }
    }

    /// What the caller can do.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// How it might be mended.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// Where in a graph file the cause is.
    pub fn place(&self) -> Option<&Place> {
        self.place.as_deref()
    }

    /// PostgreSQL's five-character code for it, the SQLSTATE.
    pub fn sql_state(&self) -> &'static str {
        self.state.unwrap_or_else(|| crate::sql_state::of(self.kind, &self.message))
    }

    /// The line and column of the SQL at which the cause is, both counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.position.map(|(line, column)| (line as usize, column as usize))
    }

    pub(crate) fn with_state(self, state: &'static str) -> Self {
        Self { state: Some(state), ..self }
    }

    /// The error of a piece of SQL, which if it is as the user wrote it has a `start` in the whole.
    pub(crate) fn from_sql(error: SqlError, start: Option<(usize, usize)>) -> Self {
        let position = error.position.zip(start).map(|((line, column), (first_line, first_column))| {
            ((first_line + line - 1) as u32, (if line == 1 { first_column + column - 1 } else { column }) as u32)
        });
        Self { position, help: error.help, ..Self::invalid(error.message) }
    }

    pub(crate) fn with_help(self, help: Option<String>) -> Self {
        Self { help, ..self }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Unavailable, "the runtime has shut down")
    }

    /// This failure of storage, as told to a caller whose change may yet be committed.
    pub(crate) fn in_doubt(&self) -> Self {
        Self::new(ErrorKind::Unavailable, format!("{}; the change may or may not be committed", self.message))
    }

    pub(crate) fn from_storage(error: weir_snapshot::Error) -> Self {
        use weir_snapshot::Error as Storage;
        let kind = match error {
            Storage::Damaged { .. } => ErrorKind::Corrupt,
            Storage::Locked { .. } | Storage::Fenced { .. } | Storage::Exists { .. } => ErrorKind::Locked,
            Storage::Full { .. } => ErrorKind::Full,
            Storage::Unavailable { .. } | Storage::NotDurable { .. } => ErrorKind::Unavailable,
        };
        let help = match &error {
            Storage::Fenced { .. } => Some("the last process to open a store on S3 is its only writer"),
            Storage::Damaged { file, .. } if error.is_missing() && file.starts_with("s3://") => {
                Some("if another process runs the graph, this read may have taken longer than its `grace_period`")
            }
            _ => None,
        };
        Self::new(kind, error.to_string()).with_help(help.map(Into::into))
    }

    pub(crate) fn from_fault(fault: Fault) -> Self {
        match fault {
            Fault::Storage(error) => Self::from_storage(error),
            Fault::Job(_) => Self::conflict(fault.to_string()),
            Fault::Expired(_) => Self::new(ErrorKind::Expired, fault.to_string()),
            Fault::OutOfMemory(limit) => {
                let message = format!(
                    "the query needs more memory than the {} that memory_limit leaves for all queries; a view has no such bound",
                    bytesize::ByteSize(limit)
                );
                Self::new(ErrorKind::TooLarge, message)
            }
            Fault::Panic(_) => Self::new(ErrorKind::Internal, fault.to_string()),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{}:{}:{}: ", place.file(), place.line(), place.column())?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl From<crate::ValueError> for Error {
    fn from(error: crate::ValueError) -> Self {
        Self::invalid(error.to_string())
    }
}

impl From<weir_graph::Error> for Error {
    fn from(error: weir_graph::Error) -> Self {
        let kind = match error.reason() {
            Reason::NotFound => ErrorKind::NotFound,
            Reason::Conflict => ErrorKind::Conflict,
            _ => ErrorKind::Invalid,
        };
        Self { place: error.place().cloned().map(Box::new), help: error.help, ..Self::new(kind, error.message) }
    }
}
