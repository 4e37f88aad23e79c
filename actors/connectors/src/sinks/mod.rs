//! The built-in sinks.

mod encode;
mod file;
mod stdout;

pub(crate) use file::FileSink;
pub(crate) use stdout::StdoutSink;
