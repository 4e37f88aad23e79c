//! Resolves the names in a syntax tree, and refuses by name what Weir cannot maintain.

mod aggregate;
mod call;
mod custom;
mod expr;
mod frame;
mod from;
mod group;
mod grouping;
mod join;
mod naming;
mod outer;
mod query;
mod row;
mod scope;
mod select;
mod set;
mod set_operation;
mod subquery;
mod time;
mod value;
mod window;

use std::collections::BTreeMap;

use sqlparser::ast;
use sqlparser::tokenizer::Location;

pub(super) use self::from::relation_name;
use self::naming::UNNAMED;
use self::outer::Level;
pub(super) use self::scope::matching;
pub(super) use self::set::returns_set;
pub(super) use self::time::windowed_relation;
use super::budget::Budget;
use super::parse::{MAX_DEPTH, too_deep};
use super::relation::{ColumnId, Columns, Relation};
use super::subquery::{Joiner, Subqueries};
use super::{Result, SqlError, terms};
use crate::Schema;
use crate::logic::{Logic, Versions};
use crate::plan::{Expr, Set, SortKey};

const MAX_COLUMNS: usize = 1_600;

/// What a statement is planned for.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    View,
    Query {
        params: &'a [Expr],
        /// What `now()` gives, in microseconds since 1970.
        now: i64,
    },
}

/// A query whose output is still a list of expressions, so that a `union` can cast them and `order by` add to them.
pub(super) struct Bound {
    pub input: Relation,
    pub items: Vec<Item>,
    pub order: Vec<OrderTerm>,
    pub offset: usize,
    pub limit: Option<usize>,
}

/// An output column.
#[derive(Clone)]
pub(super) struct Item {
    pub name: String,
    pub value: Expr,
    pub location: Location,
}

#[derive(Clone, PartialEq)]
pub(super) struct OrderTerm {
    pub value: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

impl OrderTerm {
    pub fn on(&self, column: ColumnId) -> SortKey {
        SortKey { column, descending: self.descending, nulls_first: self.nulls_first }
    }
}

impl Bound {
    fn new(input: Relation, items: Vec<Item>) -> Self {
        Self { input, items, order: Vec::new(), offset: 0, limit: None }
    }

    /// The values of its items and of its order.
    fn values(&mut self) -> Vec<&mut Expr> {
        let items = self.items.iter_mut().map(|item| &mut item.value);
        items.chain(self.order.iter_mut().map(|term| &mut term.value)).collect()
    }

    /// The place of the item with this value, which is added if there is none.
    pub fn position_or_push(&mut self, value: Expr) -> usize {
        self.items.iter().position(|item| item.value == value).unwrap_or_else(|| {
            self.items.push(Item { name: UNNAMED.to_owned(), value, location: Location::empty() });
            self.items.len() - 1
        })
    }

    /// The relation that computes the items, and their columns.
    pub fn into_relation(self, columns: &mut Columns) -> (Relation, Vec<ColumnId>) {
        let mut computed = Vec::new();
        let ids = self.items.into_iter().map(|item| columns.holding(item.value, Some(&item.name), &mut computed));
        let ids = ids.collect();
        (self.input.extend(computed), ids)
    }
}

pub(super) struct Binder<'a> {
    schemas: &'a BTreeMap<String, Schema>,
    logic: &'a Logic,
    /// The program's functions that the statement calls.
    pub versions: Versions,
    purpose: Purpose<'a>,
    pub columns: Columns,
    budget: Budget,
    /// The `with` queries in scope, innermost last. Each is bound afresh wherever it is read.
    ctes: Vec<Cte<'a>>,
    /// The queries around the one in hand, innermost last.
    outer: Vec<Level>,
    /// What is left of the part of `from` in hand. Only a `lateral` part can read it.
    siblings: Vec<Level>,
    subqueries: Subqueries,
    /// A number for each way in which a subquery is written, whatever its layout and letter case.
    wordings: BTreeMap<String, usize>,
    /// What the other placeholders stand for.
    pending: BTreeMap<ColumnId, Pending>,
    /// Whether a query has read `now()`, so that its plan is good only once.
    pub is_timed: bool,
    /// Where a view first reads `now()`.
    pub clock: Option<Location>,
    query_depth: usize,
    expr_depth: usize,
    highest_parameter: usize,
}

struct Cte<'a> {
    name: String,
    definition: &'a ast::Cte,
    /// How many queries are around it.
    outer: usize,
    read: bool,
}

/// A call that is worked out once the rows are grouped. Its columns are places among its placeholder's arguments.
#[derive(Clone, PartialEq)]
enum Pending {
    Window(window::WindowUse),
    Set(Set),
    Grouping,
}

impl<'a> Binder<'a> {
    pub fn new(schemas: &'a BTreeMap<String, Schema>, logic: &'a Logic, purpose: Purpose<'a>) -> Self {
        Self {
            schemas,
            logic,
            versions: Versions::new(),
            purpose,
            columns: Columns::default(),
            budget: Budget::default(),
            ctes: Vec::new(),
            outer: Vec::new(),
            siblings: Vec::new(),
            subqueries: Subqueries::new(),
            wordings: BTreeMap::new(),
            pending: BTreeMap::new(),
            is_timed: false,
            clock: None,
            query_depth: 0,
            expr_depth: 0,
            highest_parameter: 0,
        }
    }

    pub fn statement(&mut self, query: &'a ast::Query) -> Result<Bound> {
        let bound = self.query(query)?;
        match self.purpose {
            Purpose::View => Ok(self.limited(bound)),
            Purpose::Query { params, .. } if params.len() > self.highest_parameter => Err(SqlError::new(format!(
                "the query takes {} parameters, and was given {}",
                self.highest_parameter,
                params.len()
            ))),
            Purpose::Query { .. } => Ok(bound),
        }
    }

    fn joiner<'j>(&'j mut self, rows: &'j mut Relation) -> Joiner<'j> {
        Joiner::new(rows, &mut self.columns, &mut self.budget, &mut self.subqueries)
    }

    /// Adds to `rows` what the window functions, set-returning functions and subqueries in `exprs` need, in that order.
    fn complete(&mut self, rows: &mut Relation, mut exprs: Vec<&mut Expr>) -> Result<()> {
        self.add_windows(rows, &mut exprs)?;
        self.add_sets(rows, &mut exprs)?;
        self.joiner(rows).values(exprs)
    }

    /// The calls in `expr` that have yet to be worked out, each with its placeholder.
    fn pending_in<'e>(&self, expr: &'e Expr) -> impl Iterator<Item = (ColumnId, &'e Expr, &Pending)> {
        let parts = (!self.pending.is_empty()).then(|| expr.parts()).into_iter().flatten();
        parts.filter_map(|part| {
            let id = terms::placeholder_id(part)?;
            Some((id, part, self.pending.get(&id)?))
        })
    }

    /// Runs `bind` one level further down.
    fn nested<T>(
        &mut self,
        depth: fn(&mut Self) -> &mut usize,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if *depth(self) == MAX_DEPTH {
            return Err(too_deep());
        }
        *depth(self) += 1;
        let result = bind(self);
        *depth(self) -= 1;
        result
    }
}

fn check_width(columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        return Err(SqlError::new(format!("there are more columns than the limit of {MAX_COLUMNS}")));
    }
    Ok(())
}
