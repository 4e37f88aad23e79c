//! A query as a tree of relations, between binding and lowering.
//!
//! Every column of a statement has an id, which is what its expressions hold until they are lowered. So a condition
//! can move, and joins can change places, with nothing to renumber.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::ArrayRef;

use crate::Type;
use crate::plan::{Expr, Function, JoinKind};

pub(super) type ColumnId = usize;

/// The name and type of each column id.
#[derive(Default)]
pub(super) struct Columns(Vec<(Arc<str>, Type)>);

impl Columns {
    pub fn add(&mut self, name: &str, ty: Type) -> ColumnId {
        const LONGEST_NAME: usize = 100;
        let cut = name.floor_char_boundary(LONGEST_NAME);
        self.0.push((if cut < name.len() { format!("{}…", &name[..cut]).into() } else { name.into() }, ty));
        self.0.len() - 1
    }

    pub fn name(&self, id: ColumnId) -> &Arc<str> {
        &self.0[id].0
    }

    pub fn ty(&self, id: ColumnId) -> &Type {
        &self.0[id].1
    }

    pub fn read(&self, id: ColumnId) -> Expr {
        Expr::column(id, self.name(id).clone(), self.ty(id).clone())
    }

    /// The column that holds `value`: the one that it is, or a new one, which is added to `computed`.
    pub fn holding(&mut self, value: Expr, name: Option<&str>, computed: &mut Vec<(ColumnId, Expr)>) -> ColumnId {
        value.as_column().unwrap_or_else(|| {
            let id = self.add(&name.map_or_else(|| value.to_string(), str::to_owned), value.ty().clone());
            computed.push((id, value));
            id
        })
    }
}

#[derive(Clone)]
pub(super) enum Relation {
    Scan {
        name: String,
        columns: Vec<ColumnId>,
        key: Option<Vec<ColumnId>>,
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
        computed: Vec<(ColumnId, Expr)>,
    },
    /// The key's columns, under the same ids, and the calls'.
    Aggregate {
        input: Box<Relation>,
        key: Vec<ColumnId>,
        calls: Vec<AggregateCall>,
    },
    Join(Box<JoinNode>),
    /// Each input comes with its columns that give `columns`.
    Union {
        inputs: Vec<(Relation, Vec<ColumnId>)>,
        columns: Vec<ColumnId>,
    },
}

#[derive(Clone)]
pub(super) struct AggregateCall {
    pub output: ColumnId,
    pub function: Function,
    pub argument: Option<ColumnId>,
}

#[derive(Clone)]
pub(super) struct JoinNode {
    pub kind: JoinKind,
    pub left: Relation,
    pub right: Relation,
    /// Empty until the optimizer takes them from the conditions.
    pub keys: Vec<(ColumnId, ColumnId)>,
    pub conditions: Vec<Expr>,
}

impl Relation {
    pub fn filter(self, conditions: Vec<Expr>) -> Self {
        if conditions.is_empty() { self } else { Self::Filter { input: Box::new(self), conditions } }
    }

    pub fn extend(self, computed: Vec<(ColumnId, Expr)>) -> Self {
        if computed.is_empty() { self } else { Self::Extend { input: Box::new(self), computed } }
    }

    pub fn distinct(self, mut key: Vec<ColumnId>) -> Self {
        deduplicate(&mut key);
        Self::Aggregate { input: Box::new(self), key, calls: Vec::new() }
    }

    pub fn join(self, kind: JoinKind, right: Self, conditions: Vec<Expr>) -> Self {
        Self::Join(Box::new(JoinNode { kind, left: self, right, keys: Vec::new(), conditions }))
    }

    /// The columns that it has.
    pub fn columns(&self) -> BTreeSet<ColumnId> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![self]);
        while let Some(relation) = pending.pop() {
            match relation {
                Self::Scan { columns, .. } | Self::Union { columns, .. } => found.extend(columns),
                Self::Values { columns, .. } => found.extend(columns.iter().map(|(id, _)| id)),
                Self::Filter { input, .. } => pending.push(input),
                Self::Extend { input, computed } => {
                    found.extend(computed.iter().map(|(id, _)| id));
                    pending.push(input);
                }
                Self::Aggregate { key, calls, .. } => {
                    found.extend(key.iter().chain(calls.iter().map(|call| &call.output)));
                }
                Self::Join(join) => pending.extend([&join.left, &join.right]),
            }
        }
        found
    }
}

/// Keeps the first of each id.
pub(super) fn deduplicate(ids: &mut Vec<ColumnId>) {
    let mut seen = BTreeSet::new();
    ids.retain(|&id| seen.insert(id));
}
