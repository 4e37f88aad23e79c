//! Why a command did not finish, and the exit status that says so.

use std::process::ExitCode;

use weir::{ErrorKind, GraphError, Place};

use crate::terminal::diagnostic::{self, Excerpt};

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// What the user is told on the way out.
#[derive(Debug)]
pub struct Failure {
    cause: Cause,
    message: String,
    help: Option<String>,
    excerpt: Option<Box<Excerpt>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    /// The command or the graph file is wrong.
    Usage,
    /// The graph's state stands in the way.
    Conflict,
    Failed,
    /// Whoever read the output has seen enough, as `head` does.
    OutputClosed,
}

impl Failure {
    fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), help: None, excerpt: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Cause::Usage, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(Cause::Conflict, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Cause::Failed, message)
    }

    pub fn output_closed() -> Self {
        Self::new(Cause::OutputClosed, "")
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Sets the help and the place, where there are any.
    pub fn detailed(self, help: Option<&str>, excerpt: Option<Excerpt>) -> Self {
        Self { help: help.map(str::to_owned), excerpt: excerpt.map(Box::new), ..self }
    }

    /// The failure of applying a graph file. There a conflict, such as rows that would be lost, is the file's fault.
    pub fn of_applying(self) -> Self {
        Self { cause: if self.cause == Cause::Conflict { Cause::Usage } else { self.cause }, ..self }
    }

    /// Tells the user, and gives the exit status.
    pub fn report(self) -> ExitCode {
        let status = match self.cause {
            Cause::OutputClosed => return ExitCode::SUCCESS,
            Cause::Failed | Cause::Conflict => 1,
            Cause::Usage => 2,
        };
        diagnostic::print(&self.message, self.help.as_deref(), self.excerpt.as_deref());
        ExitCode::from(status)
    }
}

impl From<weir::Error> for Failure {
    fn from(error: weir::Error) -> Self {
        let cause = match error.kind() {
            ErrorKind::Invalid | ErrorKind::NotFound => Cause::Usage,
            ErrorKind::Conflict => Cause::Conflict,
            _ => Cause::Failed,
        };
        let excerpt = |place: &Place| Excerpt::new(place.file(), place.text(), place.span());
        Self::new(cause, error.message()).detailed(error.help(), error.place().map(excerpt))
    }
}

impl From<GraphError> for Failure {
    fn from(error: GraphError) -> Self {
        weir::Error::from(error).into()
    }
}
