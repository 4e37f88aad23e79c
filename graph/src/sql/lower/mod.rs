//! Cuts a tree of relations into fragments, carrying only the columns that are read further on.

mod join;
mod keyed;
mod stream;
mod threshold;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};

use self::stream::{Stream, locate, place};
use super::bind::Purpose;
use super::relation::{ColumnId, Columns, Computed, Needed, Relation, set_columns, with, with_reads};
use super::{Tree, now};
use crate::plan::{Edge, Expand, Fragment, Origin, Plan, Route, Set, Step};
use crate::{Column, Schema};

pub(super) fn lower(Tree { relation, columns, output, names }: Tree, purpose: Purpose) -> Plan {
    let position = |id: &ColumnId| output.iter().position(|column| column == id);
    let key = relation.key().filter(|key| !key.is_empty()).and_then(|key| key.iter().map(position).collect());
    let one_shot = matches!(purpose, Purpose::Query { .. });
    let mut lowering = Lowering { columns, one_shot, fragments: Vec::new() };
    let stream = lowering.exactly(relation, &output);
    let column = |(name, &id): (&String, &ColumnId)| Column::new(name, lowering.columns.ty(id).clone());
    let columns = names.iter().zip(&output).map(column).collect();
    let schema = Schema { columns, key, append_only: stream.append_only, watermark: None };
    let mut last = match <[_; 1]>::try_from(stream.open) {
        Ok([only]) => only,
        Err(branches) => {
            let edges = lowering.close(branches, &[], 0);
            lowering.start(edges, false, &output)
        }
    };
    last.names.pop();
    last.names.push(names.into_iter().map(Arc::from).collect());
    lowering.fragments.push(last);
    Plan { schema, fragments: lowering.fragments, watermark: None }
}

struct Lowering {
    columns: Columns,
    /// A query reads contents and sees one barrier, so neither its inputs nor its aggregates retract.
    one_shot: bool,
    fragments: Vec<Fragment>,
}

impl Lowering {
    /// A stream with at least those of the relation's columns that are `needed`.
    fn lower(&mut self, relation: Relation, needed: &Needed) -> Stream {
        match relation {
            Relation::Scan { name, columns, append_only, .. } => {
                let (read, columns): (_, Vec<_>) =
                    columns.into_iter().enumerate().filter(|(_, id)| needed.contains(id)).unzip();
                let edge = Edge { from: Origin::Relation { name, columns: read }, route: Route::Any, port: 0 };
                Stream::new(self.start(vec![edge], false, &columns), columns, append_only || self.one_shot)
            }
            Relation::Values { columns, rows } => self.values(columns, rows, needed),
            Relation::Filter { input, conditions } if conditions.iter().any(now::is_read_by) => {
                self.timed_filter(*input, conditions, needed)
            }
            Relation::Filter { input, conditions } => {
                let mut stream = self.lower(*input, &with_reads(needed, &conditions));
                let (step, columns) = (Step::Filter(locate(&conditions, &stream.columns)), stream.columns.clone());
                self.push(&mut stream, &step, columns);
                stream
            }
            Relation::Extend { input, computed } => self.extend(*input, computed, needed),
            Relation::Expand { input, sets, ordinality } => self.expand(*input, sets, ordinality, needed),
            Relation::Repeat { input, count } => {
                let mut stream = self.narrowly(*input, needed, [count]);
                let (step, columns) = (Step::Repeat(place(count, &stream.columns)), stream.columns.clone());
                self.push(&mut stream, &step, columns);
                stream
            }
            Relation::Aggregate { input, key, mut calls } => {
                if !key.is_empty() || calls.iter().any(|(id, _)| needed.contains(id)) {
                    calls.retain(|(id, _)| needed.contains(id));
                }
                self.aggregate(*input, key, calls)
            }
            Relation::Ordered(node) => self.ordered(*node, needed),
            Relation::Join(join) => self.join(*join, needed),
            Relation::Union { inputs, columns } => self.union(inputs, &columns, needed),
        }
    }

    fn exactly(&mut self, relation: Relation, columns: &[ColumnId]) -> Stream {
        let mut stream = self.lower(relation, &columns.iter().copied().collect());
        self.select(&mut stream, columns);
        stream
    }

    /// A stream with no columns but those that are `needed` or `read`, for a step that keeps or multiplies its rows.
    fn narrowly(&mut self, relation: Relation, needed: &Needed, read: impl IntoIterator<Item = ColumnId>) -> Stream {
        let needed = with(needed, read);
        let mut stream = self.lower(relation, &needed);
        let kept: Vec<_> = stream.columns.iter().copied().filter(|id| needed.contains(id)).collect();
        self.select(&mut stream, &kept);
        stream
    }

    fn values(&self, mut columns: Vec<(ColumnId, ArrayRef)>, rows: usize, needed: &Needed) -> Stream {
        columns.retain(|(id, _)| needed.contains(id));
        let (ids, arrays): (Vec<_>, _) = columns.into_iter().unzip();
        let columns =
            ids.iter().map(|&id| Column::new(&**self.columns.name(id), self.columns.ty(id).clone())).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch =
            RecordBatch::try_new_with_options(Schema { columns, ..Schema::default() }.arrow(), arrays, &options)
                .expect("the binder casts each value to its column's type");
        let edge = Edge { from: Origin::Values(batch), route: Route::Any, port: 0 };
        Stream::new(self.start(vec![edge], true, &ids), ids, true)
    }

    fn extend(&mut self, input: Relation, mut computed: Computed, needed: &Needed) -> Stream {
        computed.retain(|(id, _)| needed.contains(id));
        let mut stream = self.lower(input, &with_reads(needed, computed.iter().map(|(_, expr)| expr)));
        if !computed.is_empty() {
            let kept = stream.columns.iter().filter(|id| needed.contains(id));
            let (ids, exprs): (_, Vec<_>) = kept.map(|&id| (id, self.columns.read(id))).chain(computed).unzip();
            let step = Step::Project(locate(&exprs, &stream.columns));
            self.push(&mut stream, &step, ids);
        }
        stream
    }

    fn expand(
        &mut self,
        input: Relation,
        sets: Vec<(ColumnId, Set)>,
        ordinality: Option<ColumnId>,
        needed: &Needed,
    ) -> Stream {
        let (outputs, mut sets): (Vec<_>, Vec<_>) = sets.into_iter().unzip();
        let mut stream = self.narrowly(input, needed, sets.iter_mut().flat_map(set_columns).map(|id| *id));
        sets.iter_mut().flat_map(set_columns).for_each(|id| *id = place(*id, &stream.columns));
        let ordinality = ordinality.filter(|id| needed.contains(id));
        let columns = stream.columns.iter().copied().chain(outputs).chain(ordinality).collect();
        self.push(&mut stream, &Step::Expand(Expand { sets, ordinality: ordinality.is_some() }), columns);
        stream
    }

    fn union(&mut self, inputs: Vec<(Relation, Vec<ColumnId>)>, columns: &[ColumnId], needed: &Needed) -> Stream {
        let wanted = |ids: &[ColumnId]| -> Vec<_> {
            ids.iter().zip(columns).filter(|(_, column)| needed.contains(column)).map(|(&id, _)| id).collect()
        };
        let mut union = Stream { open: Vec::new(), columns: wanted(columns), append_only: true, placed_by: Vec::new() };
        for (input, ids) in inputs {
            let mut branch = self.exactly(input, &wanted(&ids));
            union.open.append(&mut branch.open);
            union.append_only &= branch.append_only;
        }
        union
    }
}
