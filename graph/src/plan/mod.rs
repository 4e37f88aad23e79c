//! What a job runs: fragments of operators, joined by exchanges.

mod explain;
pub(crate) mod expr;
mod fingerprint;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;

pub use self::expr::{EvalError, Expr};
use crate::{Column, Schema};

/// A graph of fragments.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What the last fragment emits.
    pub schema: Schema,
    /// Each fragment comes after those it reads, and is read by exactly one edge. The last gives the result.
    pub fragments: Vec<Fragment>,
}

impl Plan {
    /// The plan of a table or a source, which turns its writes or records into its changes.
    pub fn for_changes(schema: &Schema) -> Self {
        let (route, steps) = if schema.append_only {
            (Route::Any, Vec::new())
        } else {
            let key = schema.key.clone().unwrap_or_else(|| (0..schema.columns.len()).collect());
            (Route::Hash(key), vec![Step::Upsert(schema.clone())])
        };
        let names = schema.columns.iter().map(|column| column.name.as_str().into()).collect();
        let fragment = Fragment {
            edges: vec![Edge { from: Origin::Changes, route, port: 0 }],
            names: vec![names; steps.len() + 1],
            steps,
            single: schema.append_only,
        };
        Self { schema: schema.clone(), fragments: vec![fragment] }
    }

    /// The relations that it reads, each once, in the order of their first edges.
    pub fn relations(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for edge in self.fragments.iter().flat_map(|fragment| &fragment.edges) {
            if let Origin::Relation { name, .. } = &edge.from
                && !names.contains(&name.as_str())
            {
                names.push(name.as_str());
            }
        }
        names
    }
}

/// A chain of operators between two exchanges.
#[derive(Clone, Debug)]
pub struct Fragment {
    /// Where its rows come from. Several edges into one port are a `union all`.
    pub edges: Vec<Edge>,
    /// Its operators, which may be none. Only the first can have a second port.
    pub steps: Vec<Step>,
    /// Whether one actor must see all of its rows.
    pub single: bool,
    /// The names of the columns that enter each step, and then of those that leave the last. Only for display.
    pub names: Vec<Vec<Arc<str>>>,
}

/// One input of a fragment.
#[derive(Clone, Debug)]
pub struct Edge {
    /// What sends the rows.
    pub from: Origin,
    /// Which actor gets each row.
    pub route: Route,
    /// Which input of the first step they enter: 1 for the right side of a join, and otherwise 0.
    pub port: usize,
}

/// The sending end of an edge.
#[derive(Clone, Debug)]
pub enum Origin {
    /// Some columns of a relation.
    Relation {
        /// The relation's name.
        name: String,
        /// Which of its columns, in the order in which the fragment takes them.
        columns: Vec<usize>,
    },
    /// An earlier fragment of this plan.
    Fragment(usize),
    /// Constant rows, sent once in the job's life.
    Values(RecordBatch),
    /// The writes to a table or the records of a source, in order: +1 inserts, and -1 deletes.
    Changes,
}

/// How an edge spreads rows over the receiving actors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// Any actor may take any row.
    Any,
    /// By the vnode of these columns.
    Hash(Vec<usize>),
}

/// One operator. All but `Upsert` take weights of either sign in any order.
#[derive(Clone, Debug)]
pub enum Step {
    /// Keeps the rows for which every condition is true. Each sees only the rows that those before it kept.
    Filter(Vec<Expr>),
    /// Computes new columns.
    Project(Vec<Expr>),
    /// Folds rows into partial results before an exchange. It emits the group's key first, and keeps nothing.
    Combine(Aggregate),
    /// Merges what the `Combine` of the same aggregate emits. It emits the group's key, then each call's value.
    Aggregate(Aggregate),
    /// Emits the left columns, then the right ones.
    Join(Join),
    /// Turns a table's or a source's inserts and deletes into changes. Its state is the relation itself.
    Upsert(Schema),
}

/// A `group by`, or with no calls a `distinct`.
#[derive(Clone, Debug)]
pub struct Aggregate {
    /// The types of the rows that are grouped.
    pub input: Vec<DataType>,
    /// The columns to group by. With none there is always exactly one row.
    pub key: Vec<usize>,
    /// What is computed for each group.
    pub calls: Vec<Call>,
    /// Whether no input row is ever retracted.
    pub append_only: bool,
}

/// One aggregate function of one column.
#[derive(Clone, Debug)]
pub struct Call {
    /// Which function.
    pub function: Function,
    /// The column it reads, or none for `count(*)`.
    pub argument: Option<usize>,
    /// The type of its value.
    pub output: DataType,
    /// How an error names it, such as `sum(total)`.
    pub label: String,
}

/// An aggregate function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    /// `count`
    Count,
    /// `sum`
    Sum,
    /// `avg`
    Avg,
    /// `min`
    Min,
    /// `max`
    Max,
}

impl Function {
    /// Its name in SQL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
        }
    }
}

/// An equi-join. A key with a NULL in it matches nothing.
#[derive(Clone, Debug)]
pub struct Join {
    /// What becomes of a left row with no match.
    pub kind: JoinKind,
    /// Port 0.
    pub left: JoinSide,
    /// Port 1.
    pub right: JoinSide,
    /// What else a pair must satisfy, over the left columns and then the right ones, applied as a `Filter` is.
    pub conditions: Vec<Expr>,
}

/// Which rows a join emits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// Matching pairs.
    Inner,
    /// Matching pairs, and left rows with no match beside NULLs.
    Left,
}

/// One input of a join.
#[derive(Clone, Debug)]
pub struct JoinSide {
    /// The types of its rows.
    pub input: Vec<DataType>,
    /// The columns that must equal the other side's, which are of the same types.
    pub key: Vec<usize>,
    /// Whether no row of it is ever retracted.
    pub append_only: bool,
}

/// A one-shot query: a plan that sees one barrier, and how to present what it emits.
#[derive(Clone, Debug)]
pub struct Query {
    /// Emits `columns`, then any that are only sorted by. Its `append_only` speaks of this one run.
    pub plan: Plan,
    /// The columns of the answer.
    pub columns: Vec<Column>,
    /// `order by`, over the plan's columns.
    pub order: Vec<SortKey>,
    /// `offset`
    pub offset: usize,
    /// `limit`
    pub limit: Option<usize>,
    /// The relations of which only the rows with certain keys can count, and those keys. A key is an array of one
    /// value for each of the relation's key columns, in that column's type.
    pub lookups: BTreeMap<String, Vec<Vec<ArrayRef>>>,
}

/// One term of an `order by`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    /// The column.
    pub column: usize,
    /// Whether the greatest comes first.
    pub descending: bool,
    /// Whether NULL comes first.
    pub nulls_first: bool,
}
