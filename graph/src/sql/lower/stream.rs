//! Fragments while they are built.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::Lowering;
use crate::plan::{Edge, Expr, Fragment, Origin, Route, Step};
use crate::sql::relation::ColumnId;

/// Rows on their way: the fragments that emit them, to which steps can still be added.
pub(super) struct Stream {
    /// Several after a `union all`, whose branches meet only at the next exchange.
    pub open: Vec<Fragment>,
    pub columns: Vec<ColumnId>,
    pub append_only: bool,
    /// Keys by whose hash each row is already on the right actor.
    pub placed_by: Vec<Vec<ColumnId>>,
}

impl Stream {
    pub fn new(fragment: Fragment, columns: Vec<ColumnId>, append_only: bool) -> Self {
        Self { open: vec![fragment], columns, append_only, placed_by: Vec::new() }
    }
}

impl Lowering {
    /// Narrows and reorders a stream's columns, with no new step where the last one or the scan can do it.
    pub(super) fn select(&self, stream: &mut Stream, columns: &[ColumnId]) {
        if stream.columns == columns {
            return;
        }
        let reads: Vec<_> = columns.iter().map(|&id| self.columns.read(id)).collect();
        let reads = locate(&reads, &stream.columns);
        let places: Vec<_> = reads.iter().filter_map(Expr::as_column).collect();
        let repeats = places.iter().collect::<BTreeSet<_>>().len() < places.len();
        for fragment in &mut stream.open {
            match (fragment.steps.last_mut(), &mut fragment.edges[0].from) {
                (Some(Step::Project(exprs)), _) => *exprs = places.iter().map(|&place| exprs[place].clone()).collect(),
                (None, Origin::Relation { columns: read, .. }) if !repeats => {
                    *read = places.iter().map(|&place| read[place]).collect();
                }
                _ => fragment.steps.push(Step::Project(reads.clone())),
            }
            fragment.names.truncate(fragment.steps.len());
            fragment.names.push(self.names(columns));
        }
        stream.columns = columns.to_vec();
    }

    pub(super) fn push(&self, stream: &mut Stream, step: &Step, output: Vec<ColumnId>) {
        for fragment in &mut stream.open {
            fragment.steps.push(step.clone());
            fragment.names.push(self.names(&output));
        }
        stream.columns = output;
    }

    /// Brings the rows that agree on `key` to one actor, by an exchange unless they are there.
    pub(super) fn gather(&mut self, stream: Stream, key: &[ColumnId]) -> Stream {
        let is_single = matches!(&stream.open[..], [only] if only.single);
        if key.is_empty() && is_single || stream.placed_by.iter().any(|placed| placed == key) {
            return stream;
        }
        let edges = self.close(stream.open, &places(key, &stream.columns), 0);
        let open = vec![self.start(edges, key.is_empty(), &stream.columns)];
        Stream { open, placed_by: vec![key.to_vec()], ..stream }
    }

    pub(super) fn start(&self, edges: Vec<Edge>, single: bool, input: &[ColumnId]) -> Fragment {
        Fragment { edges, steps: Vec::new(), single, names: vec![self.names(input)] }
    }

    /// Finishes these fragments, and gives the edges that read them, hashed by `key` if that has columns.
    pub(super) fn close(&mut self, open: Vec<Fragment>, key: &[usize], port: usize) -> Vec<Edge> {
        let route = if key.is_empty() { Route::Any } else { Route::Hash(key.to_vec()) };
        let first = self.fragments.len();
        self.fragments.extend(open);
        let edge = |index| Edge { from: Origin::Fragment(index), route: route.clone(), port };
        (first..self.fragments.len()).map(edge).collect()
    }

    fn names(&self, ids: &[ColumnId]) -> Vec<Arc<str>> {
        ids.iter().map(|&id| self.columns.name(id).clone()).collect()
    }

    pub(super) fn types(&self, ids: &[ColumnId]) -> Vec<DataType> {
        ids.iter().map(|&id| self.columns.ty(id).arrow()).collect()
    }
}

pub(super) fn place(id: ColumnId, columns: &[ColumnId]) -> usize {
    columns.iter().position(|column| *column == id).expect("a stream has the columns that were needed of it")
}

pub(super) fn places(ids: &[ColumnId], columns: &[ColumnId]) -> Vec<usize> {
    ids.iter().map(|id| place(*id, columns)).collect()
}

/// Turns the column ids in expressions into places among `columns`.
pub(super) fn locate(exprs: &[Expr], columns: &[ColumnId]) -> Vec<Expr> {
    let places: BTreeMap<_, _> = columns.iter().copied().zip(0..).collect();
    let mut place = |expr: &Expr| {
        let id = expr.as_column()?;
        Some(Expr::column(places[&id], expr.to_string().into(), expr.ty().clone()))
    };
    exprs.iter().map(|expr| expr.replace(&mut place)).collect()
}
