//! A query as a tree of relations, between binding and lowering.
//!
//! Every column of a statement has an id, which is what its expressions, calls and sort keys hold until they are
//! lowered. So a condition can move, and joins can change places, with nothing to renumber.

mod columns;
mod copy;
mod properties;
mod walk;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use arrow::array::ArrayRef;

pub(super) use self::columns::{ColumnId, Columns, Computed, Needed, with, with_reads};
pub(super) use self::copy::Reusable;
pub(super) use self::walk::{call_columns, set_columns, window_columns};
use crate::plan::{Call, Expr, JoinKind, Ranking, Set, SortKey, WindowCall};

#[derive(Clone)]
pub(super) enum Relation {
    Scan {
        name: String,
        columns: Vec<ColumnId>,
        key: Option<Vec<ColumnId>>,
        not_null: Vec<ColumnId>,
        append_only: bool,
    },
    Values {
        columns: Vec<(ColumnId, ArrayRef)>,
        rows: usize,
    },
    /// Each condition sees only the rows that those before it kept.
    Filter {
        input: Box<Relation>,
        conditions: Vec<Expr>,
    },
    /// The input's columns and some more. Lowering drops those that nothing reads.
    Extend {
        input: Box<Relation>,
        computed: Computed,
    },
    /// The input's columns and a value of each set.
    Expand {
        input: Box<Relation>,
        sets: Vec<(ColumnId, Set)>,
        ordinality: Option<ColumnId>,
    },
    Repeat {
        input: Box<Relation>,
        count: ColumnId,
    },
    /// The key's columns, under the same ids, and the calls'.
    Aggregate {
        input: Box<Relation>,
        key: Vec<ColumnId>,
        calls: Vec<(ColumnId, Call)>,
    },
    Ordered(Box<OrderedNode>),
    Join(Box<JoinNode>),
    /// Each input comes with its columns that give `columns`.
    Union {
        inputs: Vec<(Relation, Vec<ColumnId>)>,
        columns: Vec<ColumnId>,
    },
}

/// Work on the rows of each partition, in order.
#[derive(Clone)]
pub(super) struct OrderedNode {
    pub input: Relation,
    pub key: Vec<ColumnId>,
    pub order: Vec<SortKey>,
    pub work: Work,
    /// Whether the node has copies, all of which must break ties alike. They share this cell.
    pub is_copied: Rc<Cell<bool>>,
}

#[derive(Clone)]
pub(super) enum Work {
    Top { ranking: Ranking, offset: u64, limit: Option<u64> },
    Window(Vec<(ColumnId, WindowCall)>),
    Session { gap: i64, start: ColumnId, end: ColumnId },
}

#[derive(Clone)]
pub(super) struct JoinNode {
    pub kind: JoinKind,
    pub left: Relation,
    pub right: Relation,
    /// Empty until the optimizer takes them from the conditions.
    pub keys: Vec<JoinKey>,
    pub conditions: Vec<Expr>,
    /// The column that a mark join adds.
    pub mark: Option<ColumnId>,
}

#[derive(Clone, Copy)]
pub(super) struct JoinKey {
    pub left: ColumnId,
    pub right: ColumnId,
    pub null_safe: bool,
}

/// One row of no columns.
impl Default for Relation {
    fn default() -> Self {
        Self::Values { columns: Vec::new(), rows: 1 }
    }
}

impl Relation {
    pub fn is_unit(&self) -> bool {
        matches!(self, Self::Values { columns, rows: 1 } if columns.is_empty())
    }

    /// Puts a relation that is built on this one in its place.
    pub fn update(&mut self, build: impl FnOnce(Self) -> Self) {
        *self = build(std::mem::take(self));
    }

    pub fn filter(self, conditions: Vec<Expr>) -> Self {
        if conditions.is_empty() { self } else { Self::Filter { input: Box::new(self), conditions } }
    }

    pub fn extend(self, computed: Computed) -> Self {
        if computed.is_empty() { self } else { Self::Extend { input: Box::new(self), computed } }
    }

    pub fn expand(self, sets: Vec<(ColumnId, Set)>, ordinality: Option<ColumnId>) -> Self {
        Self::Expand { input: Box::new(self), sets, ordinality }
    }

    pub fn aggregate(self, mut key: Vec<ColumnId>, calls: Vec<(ColumnId, Call)>) -> Self {
        deduplicate(&mut key);
        Self::Aggregate { input: Box::new(self), key, calls }
    }

    pub fn distinct(self, key: Vec<ColumnId>) -> Self {
        self.aggregate(key, Vec::new())
    }

    pub fn ordered(self, mut key: Vec<ColumnId>, order: Vec<SortKey>, work: Work) -> Self {
        deduplicate(&mut key);
        Self::Ordered(Box::new(OrderedNode { input: self, key, order, work, is_copied: Rc::default() }))
    }

    pub fn join(self, kind: JoinKind, right: Self, conditions: Vec<Expr>) -> Self {
        match kind {
            JoinKind::Inner if right.is_unit() => self.filter(conditions),
            JoinKind::Inner if self.is_unit() => right.filter(conditions),
            _ => Self::Join(Box::new(JoinNode { kind, left: self, right, keys: Vec::new(), conditions, mark: None })),
        }
    }

    pub fn mark(self, mark: ColumnId, right: Self, conditions: Vec<Expr>) -> Self {
        let (kind, mark) = (JoinKind::Mark, Some(mark));
        Self::Join(Box::new(JoinNode { kind, left: self, right, keys: Vec::new(), conditions, mark }))
    }
}

impl JoinNode {
    /// Whether it emits the columns of its right side.
    pub fn emits_right(&self) -> bool {
        matches!(self.kind, JoinKind::Inner | JoinKind::Left | JoinKind::Full)
    }
}

/// Keeps the first of each id.
pub(super) fn deduplicate(ids: &mut Vec<ColumnId>) {
    let mut seen = BTreeSet::new();
    ids.retain(|&id| seen.insert(id));
}
