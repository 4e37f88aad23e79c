//! Runs a fragment's operators. Each hands its output straight to the next, so nothing waits between them.

use futures::future::BoxFuture;
use weir_graph::plan::{Moment, Step};
use weir_snapshot::Chunk;

use crate::context::Context;
use crate::evaluation::Program;
use crate::operator::Operator;
use crate::state::Resident;
use crate::{
    Contents, Host, Output, StateTable, TableId, aggregate, custom, expand, join, session, threshold, top, upsert,
    window,
};

/// A fragment's steps, for one actor. A new one goes on from whatever its host has stored.
pub struct Chain {
    stages: Vec<Stage>,
    tables: Vec<StateTable>,
}

pub(crate) struct Stage {
    operator: Box<dyn Operator>,
    step: usize,
    tables: std::ops::Range<usize>,
}

fn operator(step: &Step, later: &[Step]) -> Box<dyn Operator> {
    match step {
        Step::Filter(conditions) => Box::new(Program::Filter(conditions.clone())),
        Step::Project(columns) => Box::new(Program::Project(columns.clone())),
        Step::Expand(plan) => Box::new(expand::Expansion::new(plan, later)),
        Step::Repeat(column) => Box::new(expand::Repeat(*column)),
        Step::Combine(plan) => Box::new(aggregate::Combine::new(plan)),
        Step::Aggregate(plan) => Resident::boxed(aggregate::Aggregate::new(plan)),
        Step::Top(plan) => Resident::boxed(top::Top::new(plan)),
        Step::Window(plan) => Resident::boxed(window::Window::new(plan)),
        Step::Join(plan) => Resident::boxed(join::Join::new(plan)),
        Step::Upsert(schema) => upsert::operator(schema),
        Step::Threshold(plan) => Resident::boxed(threshold::Threshold::new(plan)),
        Step::Custom(plan) => Resident::boxed(custom::Custom::new(plan)),
        Step::Session(plan) => Resident::boxed(session::Session::new(plan)),
    }
}

impl Chain {
    /// A chain with nothing in memory.
    pub fn new(steps: &[Step]) -> Self {
        let mut tables = Vec::new();
        let stage = |(step, plan)| {
            let (operator, first) = (operator(plan, &steps[step + 1..]), tables.len());
            tables.extend(operator.tables());
            Stage { operator, step, tables: first..tables.len() }
        };
        Self { stages: steps.iter().enumerate().map(stage).collect(), tables }
    }

    /// What it stores.
    pub fn tables(&self) -> impl Iterator<Item = (TableId, &StateTable)> {
        self.tables.iter().enumerate().map(|(position, table)| (TableId::at(position), table))
    }

    /// Gives rows to the first step.
    pub async fn push(&mut self, port: usize, rows: Chunk, host: &mut dyn Host) {
        for rows in rows.split() {
            push(&mut self.stages, port, rows, host).await;
        }
    }

    /// Takes about `bytes` of the input that was deferred in `table`.
    pub async fn resume(&mut self, table: TableId, bytes: usize, host: &mut dyn Host) {
        let table = usize::from(table.0);
        let step = self.stages.partition_point(|stage| stage.tables.end <= table);
        let table = table - self.stages[step].tables.start;
        let (operator, mut context) = enter(&mut self.stages[step..], host);
        operator.resume(table, bytes, &mut context).await;
        leave(operator, context).await;
    }

    /// Emits all rows and state that were held back, at a barrier or a scan marker.
    /// At the barrier that `ends_scan`, that includes any input that is still deferred.
    pub async fn flush(&mut self, moment: &Moment, ends_scan: bool, host: &mut dyn Host) {
        for step in 0..self.stages.len() {
            for table in self.stages[step].tables.clone().filter(|_| ends_scan) {
                if self.tables[table].contents == Contents::Deferred && host.stored_bytes(TableId::at(table)) > 0 {
                    self.resume(TableId::at(table), usize::MAX, host).await;
                }
            }
            let (operator, mut context) = enter(&mut self.stages[step..], host);
            operator.flush(moment, &mut context).await;
            if ends_scan || !context.host().is_scanning() {
                operator.complete(&mut context).await;
            }
            leave(operator, context).await;
        }
        for (id, table) in self.tables() {
            if let Some(floor) = table.expiry.as_ref().and_then(|expiry| expiry.watermark.at(moment)) {
                host.emit(Output::Expired(id, floor)).await;
            }
        }
    }

    /// Has each step shed its memory, if the host wants that.
    pub async fn shed(&mut self, host: &mut dyn Host) {
        for step in 0..self.stages.len() {
            let (operator, context) = enter(&mut self.stages[step..], host);
            leave(operator, context).await;
        }
    }

    /// The bytes that the operators hold.
    pub fn memory_bytes(&self) -> usize {
        self.stages.iter().map(|stage| stage.operator.memory_bytes()).sum()
    }
}

/// Gives rows to the first of `stages`, or if there is none to the host.
pub(crate) fn push<'a>(stages: &'a mut [Stage], port: usize, rows: Chunk, host: &'a mut dyn Host) -> BoxFuture<'a, ()> {
    if stages.is_empty() {
        return host.emit(Output::Rows(rows));
    }
    Box::pin(async move {
        let (operator, mut context) = enter(stages, host);
        operator.push(port, rows, &mut context).await;
        leave(operator, context).await;
    })
}

/// The first of `stages`, and its context.
fn enter<'a>(stages: &'a mut [Stage], host: &'a mut dyn Host) -> (&'a mut dyn Operator, Context<'a>) {
    let (stage, downstream) = stages.split_first_mut().expect("there is such a step");
    (stage.operator.as_mut(), Context::new(stage.step, stage.tables.start, downstream, host))
}

/// What follows each call of an operator.
async fn leave(operator: &mut dyn Operator, mut context: Context<'_>) {
    context.deliver().await;
    if context.must_shed(operator.memory_bytes()) {
        operator.shed(&mut context).await;
        context.deliver().await;
        context.must_shed(operator.memory_bytes());
    }
}
