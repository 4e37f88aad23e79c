//! Filter and project.
//!
//! They keep no state. They emit each row's result with that row's weight, or an error in its place.

use weir_snapshot::Chunk;

use crate::evaluation::{Evaluation, Program};
use crate::operator::{Operator, Outbox, Progress};

pub(crate) struct Stateless {
    program: Program,
    unfinished: Option<Evaluation>,
}

impl Stateless {
    pub fn new(program: Program) -> Self {
        Self { program, unfinished: None }
    }
}

impl Operator for Stateless {
    fn push(&mut self, _port: usize, rows: Chunk, outbox: &mut Outbox) {
        self.unfinished = Some(Evaluation::new(rows));
        self.step(outbox);
    }

    fn step(&mut self, outbox: &mut Outbox) -> Progress {
        let Some(evaluation) = &mut self.unfinished else { return Progress::Idle };
        evaluation.step(&self.program, outbox);
        self.unfinished.take_if(|evaluation| evaluation.is_done());
        Progress::Worked
    }
}
