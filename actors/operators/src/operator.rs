//! What every operator implements, and where it puts what it emits.

use weir_snapshot::Chunk;

use crate::{Output, TableId};

/// A function from changes to changes, which works in pieces of about one chunk.
///
/// After each `push` and each `flush`, `step` is called until it reports [`Progress::Idle`], and all that a call
/// emits has gone downstream before the next call is made.
pub(crate) trait Operator: Send {
    /// Loads stored rows of one of its tables, which it numbers from 0. Tables come in any order.
    fn restore(&mut self, _table: usize, _rows: &Chunk) {}

    /// Loads rows that it once emitted, if its state is its own output.
    fn restore_own(&mut self, _rows: &Chunk) {}

    /// Takes one chunk of bounded size. What cannot be done in one piece is left for `step`.
    fn push(&mut self, port: usize, rows: Chunk, outbox: &mut Outbox);

    /// Asks that the steps which follow emit all that was held back.
    fn flush(&mut self) {}

    /// Does the next piece of unfinished work.
    fn step(&mut self, _outbox: &mut Outbox) -> Progress {
        Progress::Idle
    }

    /// The bytes of its state, found without visiting rows.
    fn memory_bytes(&self) -> usize {
        0
    }
}

/// Whether a step found anything to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Worked,
    Idle,
}

/// Collects an operator's output. It drops empty chunks and splits large ones, so no operator has to.
pub(crate) struct Outbox {
    first_table: usize,
    outputs: Vec<Output>,
}

impl Outbox {
    /// For an operator whose table 0 is the fragment's `first_table`.
    pub fn new(first_table: usize) -> Self {
        Self { first_table, outputs: Vec::new() }
    }

    pub fn rows(&mut self, rows: &Chunk) {
        self.outputs.extend(rows.split().map(Output::Rows));
    }

    pub fn errors(&mut self, errors: &Chunk) {
        self.outputs.extend(errors.split().map(Output::Errors));
    }

    pub fn state(&mut self, table: usize, changes: &Chunk) {
        let id = TableId::at(self.first_table + table);
        self.outputs.extend(changes.split().map(|changes| Output::State(id, changes)));
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Output> {
        self.outputs.drain(..)
    }
}
