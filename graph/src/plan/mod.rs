//! What a job runs: fragments of operators, joined by exchanges.

mod aggregate;
mod explain;
pub(crate) mod expr;
mod fingerprint;
mod growth;
mod join;
mod order;
mod time;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};

pub use self::aggregate::{Aggregate, Call, Function};
pub use self::expr::{EvalError, Expr};
pub use self::join::{Bound, Join, JoinKind, JoinSide, Threshold};
pub use self::order::{Frame, FrameBound, Partitions, Ranking, Session, SortKey, Top, Window, WindowCall};
pub use self::time::{Expiry, Moment, OutputWatermark, Watermark};
use crate::{Column, Schema, logic};

/// A graph of fragments.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What the last fragment emits.
    pub schema: Schema,
    /// Each fragment comes after those it reads, and is read by exactly one edge. The last gives the result.
    pub fragments: Vec<Fragment>,
    /// Where the watermark of `schema`, if it has one, stands. A table or a source works out its own.
    pub watermark: Option<OutputWatermark>,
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
        Self { schema: schema.clone(), fragments: vec![fragment], watermark: None }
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
    /// Which input of the first step they enter: 1 for the right side of a join or for a bound, and otherwise 0.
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
    /// Turns each row into a row for each value of some sets.
    Expand(Expand),
    /// Gives each row as many times as this column, a `bigint`, says. NULL or less than one gives none.
    Repeat(usize),
    /// Folds rows into partial results before an exchange. It emits the group's key first, and keeps nothing.
    Combine(Aggregate),
    /// Merges what the `Combine` of the same aggregate emits. It emits the group's key, then each call's value.
    Aggregate(Aggregate),
    /// Joins its two ports.
    Join(Join),
    /// Keeps the rows on one side of a bound that moves.
    Threshold(Threshold),
    /// Keeps some ranks of each partition.
    Top(Top),
    /// Adds the values of window functions.
    Window(Window),
    /// Adds each row's session.
    Session(Session),
    /// Turns a table's or a source's inserts and deletes into changes. Its state is the relation itself.
    Upsert(Schema),
    /// An operator of the embedding program. It takes each key's rows in the order in which they come.
    Custom(Custom),
}

impl Step {
    /// Whether it keeps anything from one epoch to the next.
    fn keeps_state(&self) -> bool {
        !matches!(self, Self::Filter(_) | Self::Project(_) | Self::Expand(_) | Self::Repeat(_) | Self::Combine(_))
    }
}

/// An operator of the embedding program, and what it reads. It emits the key, then the operator's columns.
#[derive(Clone, Debug)]
pub struct Custom {
    /// The operator.
    pub operator: Arc<logic::Operator>,
    /// For each port, its columns and the places of the key among them.
    pub ports: Vec<(Vec<Column>, Vec<usize>)>,
}

/// Set-returning functions. Each row gives as many rows as its longest set has values, and shorter sets end in NULLs.
/// It emits the input's columns, then a value of each set.
#[derive(Clone, Debug)]
pub struct Expand {
    /// The sets.
    pub sets: Vec<Set>,
    /// Whether a last column, a `bigint`, numbers each row's values from 1.
    pub ordinality: bool,
}

/// The values that some columns of a row stand for. If one of those is NULL there are none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Set {
    /// The elements of an array.
    Elements(usize),
    /// `generate_series`: of integers or decimals of one type, or of timestamps by an interval.
    Series {
        /// The first value.
        start: usize,
        /// The value that none goes past.
        stop: usize,
        /// What is added each time. Zero is an error.
        step: usize,
    },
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

impl Query {
    /// Its one input and its steps, if those only filter and project. Such a query needs no actors.
    pub fn stateless(&self) -> Option<(&Origin, &[Step])> {
        let [Fragment { edges, steps, .. }] = &self.plan.fragments[..] else { return None };
        let [Edge { from, .. }] = &edges[..] else { return None };
        steps.iter().all(|step| matches!(step, Step::Filter(_) | Step::Project(_))).then_some((from, steps))
    }
}
