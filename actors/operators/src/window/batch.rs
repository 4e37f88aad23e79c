//! Works out the result for stretches of rows, and emits it a chunk at a time.
//!
//! It copies what it needs as it goes, so one batch holds rows of many partitions, from before and after their changes.

use std::mem;
use std::ops::Range;

use weir_graph::plan::{self, Function, WindowCall};
use weir_snapshot::Chunk;

use super::calls::{Call, Picks, Ranks, Source};
use super::concat::FrameConcats;
use super::fold::{Fold, Folded};
use super::frame::{Frame, Side};
use super::sequence::Sequence;
use crate::aggregate::failure;
use crate::context::Context;
use crate::errors::errors;
use crate::state::{Entries, Ordered};

pub(super) struct Batch {
    pub calls: Vec<Call>,
    pub folds: Vec<Folded>,
    entries: Entries,
    weights: Vec<i64>,
}

impl Batch {
    pub fn new(calls: &[WindowCall], rows: &plan::Partitions) -> Self {
        let mut folds: Vec<Fold> = Vec::new();
        let edge =
            |argument, frame, side| Call::Pick(Picks::new(Source::Edge(Frame::new(frame, rows), side), argument, None));
        let call = |call: &WindowCall| match *call {
            WindowCall::Rank(ranking) => Call::Rank(Ranks::new(ranking)),
            WindowCall::Shift { argument, by, default } => {
                Call::Pick(Picks::new(Source::Shift(by.into()), argument, default))
            }
            WindowCall::First(argument, frame) => edge(argument, frame, Side::Start),
            WindowCall::Last(argument, frame) => edge(argument, frame, Side::End),
            WindowCall::Aggregate(ref call, frame) => {
                let frame = Frame::new(frame, rows);
                if matches!(call.function, Function::StringAgg { .. } | Function::ArrayAgg { .. }) {
                    return Call::Concat(Box::new(FrameConcats::new(call, frame)));
                }
                let fold = folds.iter().position(|fold| fold.frame == frame).unwrap_or_else(|| {
                    folds.push(Fold { frame, input: rows.input.clone(), calls: Vec::new(), summary: 0..0 });
                    folds.len() - 1
                });
                folds[fold].calls.push(call.clone());
                Call::Fold { fold, call: folds[fold].calls.len() - 1 }
            }
        };
        let calls = calls.iter().map(call).collect();
        let mut columns = 0;
        for fold in &mut folds {
            fold.summary = columns..columns + fold.accumulators().packed_columns();
            columns = fold.summary.end;
        }
        Self {
            calls,
            folds: folds.into_iter().map(Folded::new).collect(),
            entries: Entries::default(),
            weights: Vec::new(),
        }
    }

    /// Adds the result for the rows at `positions`, as they are now, or with a `sign` of -1 takes it back.
    pub async fn add(&mut self, mut positions: Range<i128>, sign: i64, rows: &mut Sequence<'_, '_>) {
        while !positions.is_empty()
            && let Some((entry, copies)) = rows.at(positions.start).await
        {
            self.entries.push(entry);
            let entry = self.entries.get(self.entries.len() - 1);
            let mut run = copies.end.min(positions.end) - positions.start;
            for call in &mut self.calls {
                run = call.push(positions.start, entry, run, rows).await;
            }
            for fold in &mut self.folds {
                run = fold.push(positions.start, entry, run, rows).await;
            }
            self.weights.push(sign * run as i64);
            positions.start += run;
            if self.is_full() {
                self.read_frames(rows).await;
                self.emit(&rows.partitions.rows, rows.context);
                Box::pin(rows.context.pass()).await;
            }
        }
        self.read_frames(rows).await;
    }

    /// Emits what has been added. A row for which a call fails is an error instead.
    pub fn emit(&mut self, rows: &Ordered, context: &mut Context) {
        if self.entries.is_empty() {
            return;
        }
        let (codec, weights) = (rows.codec(), mem::take(&mut self.weights));
        let is_mixed = weights.iter().any(|weight| weight.signum() != weights[0].signum());
        let input = Chunk::from_columns(codec.decode(mem::take(&mut self.entries).iter()), weights);
        let folded: Vec<_> = self.folds.iter_mut().map(|fold| fold.finish(rows)).collect();
        let (mut columns, mut failures) = (input.columns().to_vec(), vec![None; input.len()]);
        for call in &mut self.calls {
            columns.push(match call {
                Call::Rank(ranks) => ranks.finish(&mut failures),
                Call::Pick(picks) => picks.finish(input.columns(), codec),
                Call::Concat(concats) => concats.finish(codec, &mut failures),
                Call::Fold { fold, call } => {
                    let (values, failed) = &folded[*fold];
                    for (message, _) in failures.iter_mut().zip(failed).filter(|row| *row.1 == Some(*call as i32)) {
                        message.get_or_insert_with(|| failure(&self.folds[*fold].fold.calls[*call]));
                    }
                    values[*call].clone()
                }
            });
        }
        let mut result = Chunk::from_columns(columns, input.weights().clone());
        if failures.iter().any(Option::is_some) {
            let those = |has_failed| failures.iter().map(|failure| failure.is_some() == has_failed).collect::<Vec<_>>();
            result = result.filter(&those(false).into());
            context.errors(&errors(&input.filter(&those(true).into()), failures.into_iter().flatten()));
        }
        context.rows(&if is_mixed { result.consolidated() } else { result });
    }

    fn is_full(&self) -> bool {
        self.entries.is_full() || self.calls.iter().any(Call::is_full) || self.folds.iter().any(Folded::is_full)
    }

    async fn read_frames(&mut self, rows: &mut Sequence<'_, '_>) {
        for fold in &mut self.folds {
            fold.read(rows).await;
        }
    }
}
