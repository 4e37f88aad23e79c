//! The steps that keep one input by key: aggregates, top-N, window functions and sessions.

use super::stream::{Stream, place, places};
use super::{Lowering, Needed};
use crate::plan::{Aggregate, Call, Partitions, Ranking, Session, SortKey, Step, Top, Window, WindowCall};
use crate::sql::relation::{ColumnId, OrderedNode, Relation, Work, call_columns, deduplicate, window_columns};

/// A top-N of no more rows than this numbers them itself, by reading all of a partition that has changed.
const MAX_NUMBERED: u64 = 64;

impl Lowering {
    pub(super) fn aggregate(&mut self, input: Relation, key: Vec<ColumnId>, calls: Vec<(ColumnId, Call)>) -> Stream {
        let (outputs, mut calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
        let mut read: Vec<_> =
            key.iter().copied().chain(calls.iter_mut().flat_map(call_columns).map(|id| *id)).collect();
        deduplicate(&mut read);
        let mut stream = self.exactly(input, &read);
        calls.iter_mut().flat_map(call_columns).for_each(|id| *id = place(*id, &read));
        let append_only = self.one_shot || stream.append_only && calls.is_empty();
        let aggregate = Aggregate {
            input: self.types(&read),
            key: (0..key.len()).collect(),
            calls,
            append_only: stream.append_only,
            expiry: None,
        };
        self.push(&mut stream, &Step::Combine(aggregate.clone()), key.clone());
        let edges = self.close(stream.open, &aggregate.key, 0);
        let mut stream = Stream::new(self.start(edges, key.is_empty(), &key), Vec::new(), append_only);
        self.push(&mut stream, &Step::Aggregate(aggregate), key.iter().copied().chain(outputs).collect());
        stream.placed_by.push(key);
        stream
    }

    pub(super) fn ordered(&mut self, mut node: OrderedNode, needed: &Needed) -> Stream {
        if let Work::Window(calls) = &mut node.work {
            calls.retain(|(id, _)| needed.contains(id));
            if calls.is_empty() {
                return self.lower(node.input, needed);
            }
        }
        match (number_of_top(&node), node) {
            (Some(number), OrderedNode { input: Relation::Ordered(top), .. }) => {
                self.sorted(*top, Some(number), needed)
            }
            (_, node) => self.sorted(node, None, needed),
        }
    }

    /// A top-N gives its rows' numbers in the column `number`.
    fn sorted(&mut self, node: OrderedNode, number: Option<ColumnId>, needed: &Needed) -> Stream {
        let OrderedNode { input, key, order, mut work, is_copied } = node;
        let mut read: Vec<_> = key.iter().copied().chain(order.iter().map(|term| term.column)).collect();
        // Ties break on the whole row, so copies must keep the same columns in the same order.
        let has_ties = || input.key().is_none_or(|unique| unique.iter().any(|id| !read.contains(id)));
        let keeps_all = is_copied.get() && !matches!(work, Work::Session { .. }) && has_ties();
        if let Work::Window(calls) = &mut work {
            read.extend(calls.iter_mut().flat_map(|(_, call)| window_columns(call)).map(|id| *id));
        }
        let stream = if keeps_all {
            let columns: Vec<_> = input.columns().into_iter().collect();
            self.exactly(input, &columns)
        } else {
            self.narrowly(input, needed, read)
        };
        let mut stream = self.gather(stream, &key);
        let mut columns = stream.columns.clone();
        let rows = Partitions {
            input: self.types(&columns),
            key: places(&key, &columns),
            order: order.into_iter().map(|term| SortKey { column: place(term.column, &columns), ..term }).collect(),
            append_only: std::mem::take(&mut stream.append_only),
            expiry: None,
        };
        let step = match work {
            Work::Top { ranking, offset, limit } => {
                columns.extend(number);
                Step::Top(Top { rows, ranking, offset, limit, is_numbered: number.is_some() })
            }
            Work::Window(calls) => {
                let (outputs, mut calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
                calls.iter_mut().flat_map(window_columns).for_each(|id| *id = place(*id, &columns));
                columns.extend(outputs);
                Step::Window(Window { rows, calls })
            }
            Work::Session { gap, start, end } => {
                columns.extend([start, end]);
                Step::Session(Session { rows, gap, watermark: None })
            }
        };
        self.push(&mut stream, &step, columns);
        stream
    }
}

/// The column of `node`, if all that it does is to number the rows of a short top-N in the same order.
fn number_of_top(node: &OrderedNode) -> Option<ColumnId> {
    let (Work::Window(calls), Relation::Ordered(top)) = (&node.work, &node.input) else { return None };
    let [(number, WindowCall::Rank(Ranking::RowNumber))] = calls[..] else { return None };
    let is_short =
        matches!(top.work, Work::Top { ranking: Ranking::RowNumber, offset: 0, limit: Some(..=MAX_NUMBERED) });
    (is_short && top.key == node.key && top.order == node.order).then_some(number)
}
