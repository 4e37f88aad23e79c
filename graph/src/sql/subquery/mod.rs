//! Turns subqueries into joins.
//!
//! The binder leaves a placeholder where a subquery stands, and another, a parameter, wherever the subquery reads a
//! value of the query around it. The first has the values of the parameters as its arguments. Inner subqueries are
//! joined first, and take the parameters of outer ones for constants, so each step deals with one level.
//!
//! `lift` moves the conditions that read parameters up into the join. Where an aggregate or a limit is in the way,
//! `carry` computes the subquery for all values of the parameters at once, which then are the join's key.

mod carry;
mod condition;
mod domain;
mod lateral;
mod lift;
mod quantified;

use std::collections::BTreeMap;

use self::lift::Lifted;
use super::Result;
use super::budget::Budget;
use super::relation::{ColumnId, Columns, Relation, Reusable};
use super::terms::{self, Substitution, is, only_if, placeholder_id};
use super::typing::{boolean, is_null};
use crate::Type;
use crate::plan::expr::{Comparison, Operation};
use crate::plan::{Expr, Function, JoinKind};

/// By the ids of their placeholders.
pub(super) type Subqueries = BTreeMap<ColumnId, Subquery>;

pub(super) struct Subquery {
    pub rows: Reusable,
    /// Its select list.
    pub values: Vec<Expr>,
    /// The placeholder's arguments are their values, and then the left side of an `any`.
    pub parameters: Vec<ColumnId>,
    pub test: Test,
    /// The same for subqueries that are written alike.
    pub wording: usize,
}

/// What is asked of a subquery's rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Test {
    Scalar,
    Exists,
    Any(Comparison),
}

/// One use of a subquery.
struct Instance {
    rows: Relation,
    values: Vec<Expr>,
    /// The values of its parameters, over the outer rows.
    bindings: Substitution,
}

/// Joins subqueries to the rows of the query around them.
pub(super) struct Joiner<'a> {
    columns: &'a mut Columns,
    budget: &'a mut Budget,
    subqueries: &'a mut Subqueries,
    outer: &'a mut Relation,
    /// What holds of the outer rows for which the expression in hand is evaluated.
    guards: Vec<Expr>,
    /// The values of the subqueries that are joined already.
    joined: Substitution,
}

pub(super) fn has_subquery(expr: &Expr, subqueries: &Subqueries) -> bool {
    !subqueries.is_empty() && terms::ids(expr).any(|id| subqueries.contains_key(&id))
}

impl<'a> Joiner<'a> {
    pub fn new(
        outer: &'a mut Relation,
        columns: &'a mut Columns,
        budget: &'a mut Budget,
        subqueries: &'a mut Subqueries,
    ) -> Self {
        Self { columns, budget, subqueries, outer, guards: Vec::new(), joined: Substitution::new() }
    }

    /// Joins the subqueries in `exprs`, which then read the joins' columns.
    pub fn values<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Result<()> {
        for expr in exprs {
            if has_subquery(expr, self.subqueries) {
                let value = self.resolve(expr, false)?;
                *expr = self.budget.admit(value)?;
            }
        }
        Ok(())
    }

    /// A joiner for other rows.
    fn on<'b>(&'b mut self, outer: &'b mut Relation) -> Joiner<'b> {
        Joiner::new(outer, self.columns, self.budget, self.subqueries)
    }

    /// `is_condition` says that NULL and false would have the same effect.
    fn resolve(&mut self, expr: &Expr, is_condition: bool) -> Result<Expr> {
        if !has_subquery(expr, self.subqueries) {
            return Ok(expr.clone());
        }
        let id = placeholder_id(expr);
        if let Some(value) = id.and_then(|id| self.joined.get(&id)) {
            return Ok(value.clone());
        }
        let arguments = self.arguments(expr, is_condition)?;
        let Some(id) = id else { return Ok(Expr::apply(expr.operation().clone(), arguments, expr.ty().clone())) };
        let value = match self.subqueries[&id].test {
            Test::Scalar => self.instance(id, &arguments).and_then(|instance| self.scalar(instance))?,
            Test::Exists => self.instance(id, &arguments).and_then(|instance| self.exists(instance, JoinKind::Mark))?,
            Test::Any(comparison) => self.any(id, &arguments, comparison, is_condition)?,
        };
        self.joined.insert(id, value.clone());
        Ok(value)
    }

    /// Resolves each argument under the guards that those before it set.
    fn arguments(&mut self, expr: &Expr, is_condition: bool) -> Result<Vec<Expr>> {
        let (operation, outer_guards) = (expr.operation(), self.guards.len());
        let mut arguments = Vec::new();
        for (place, argument) in expr.arguments().iter().enumerate() {
            let is_when = *operation == Operation::Case && place % 2 == 0 && place + 1 < expr.arguments().len();
            let is_term = is_condition && matches!(operation, Operation::And | Operation::Or);
            let value = self.resolve(argument, is_when || is_term)?;
            let guard = match operation {
                Operation::And => Some(terms::not(is(value.clone(), false))),
                Operation::Or => Some(terms::not(is(value.clone(), true))),
                Operation::Coalesce => Some(is_null(value.clone())),
                Operation::Case if is_when => Some(is(value.clone(), true)),
                Operation::Case if place % 2 == 1 => self.guards.pop().map(terms::not),
                _ => None,
            };
            self.guards.extend(guard);
            arguments.push(value);
        }
        self.guards.truncate(outer_guards);
        Ok(arguments)
    }

    fn instance(&mut self, id: ColumnId, arguments: &[Expr]) -> Result<Instance> {
        let subquery = self.subqueries.get_mut(&id).expect("each placeholder with arguments is a subquery");
        let (rows, renaming) = subquery.rows.read(self.columns, self.budget)?;
        Ok(Instance {
            rows,
            values: subquery.values.iter().map(|value| renaming.expr(value)).collect(),
            bindings: subquery.parameters.iter().copied().zip(arguments.iter().cloned()).collect(),
        })
    }

    /// The error for a second row is part of the value, so it arises only where the value is evaluated.
    fn scalar(&mut self, mut instance: Instance) -> Result<Expr> {
        if !instance.rows.has_at_most_one_row() {
            let mut computed = Vec::new();
            let value = self.columns.holding(instance.values.remove(0), None, &mut computed);
            let calls = vec![self.columns.call(Function::Count, None), self.columns.call(Function::Min, Some(value))];
            let [count, only] = [0, 1].map(|place| self.columns.read(calls[place].0));
            let failure = Operation::Fail("a subquery that is used as a value gave more than one row");
            let failure = Expr::apply(failure, Vec::new(), only.ty().clone());
            let several = terms::compare(Comparison::Greater, count, terms::bigint(1));
            instance.values = vec![terms::case([(several, failure)], only)];
            instance.rows.update(|rows| rows.extend(computed).aggregate(Vec::new(), calls));
        }
        Ok(self.left_join(instance)?.remove(0))
    }

    /// Gives the instance's values, which are NULL beside an outer row for which it has no rows.
    fn left_join(&mut self, Instance { rows, values, bindings }: Instance) -> Result<Vec<Expr>> {
        let mut lifted = Lifted::new(bindings);
        if lift::is_one_row(&rows) {
            self.join_one_row(rows, &mut lifted)?;
            let value = |value| Ok(only_if(&lifted.conditions, lifted.inline(value, self.budget)?));
            return values.iter().map(value).collect();
        }
        let rows = self.lift(rows, &mut lifted)?;
        let values = values.iter().map(|value| lifted.inline(value, self.budget)).collect::<Result<Vec<_>>>()?;
        let (own, found) = (rows.columns(), self.columns.add("found", Type::Boolean));
        let conditions = self.guarded(lifted.conditions)?;
        self.outer.update(|outer| outer.join(JoinKind::Left, rows.extend(vec![(found, boolean(true))]), conditions));
        let padded = |value: Expr| match value.as_column() {
            Some(id) if own.contains(&id) => value,
            _ => only_if(&[self.columns.read(found)], value),
        };
        Ok(values.into_iter().map(padded).collect())
    }

    /// Whether the instance has rows. A semi or an anti join keeps only the outer rows for which it has, or has not.
    fn exists(&mut self, instance: Instance, kind: JoinKind) -> Result<Expr> {
        self.matches(instance, Vec::new(), kind)
    }

    /// The same for its rows that meet `conditions`, which may read the outer rows too.
    fn matches(&mut self, instance: Instance, conditions: Vec<Expr>, kind: JoinKind) -> Result<Expr> {
        let mut lifted = Lifted::new(instance.bindings);
        let rows = if lift::is_one_row(&instance.rows) {
            self.join_one_row(instance.rows, &mut lifted).map(|()| None)?
        } else {
            Some(self.lift(instance.rows, &mut lifted)?)
        };
        for condition in &conditions {
            lifted.conditions.push(lifted.inline(condition, self.budget)?);
        }
        let Some(rows) = rows else {
            let found = is(terms::all_hold(&lifted.conditions), true);
            let kept = match kind {
                JoinKind::Semi => lifted.conditions,
                JoinKind::Anti => vec![terms::not(found.clone())],
                _ => Vec::new(),
            };
            self.outer.update(|outer| outer.filter(kept));
            return Ok(found);
        };
        let conditions = self.guarded(lifted.conditions)?;
        if kind != JoinKind::Mark {
            self.outer.update(|outer| outer.join(kind, rows, conditions));
            return Ok(boolean(kind == JoinKind::Semi));
        }
        let found = self.columns.add("found", Type::Boolean);
        self.outer.update(|outer| outer.mark(found, rows, conditions));
        Ok(self.columns.read(found))
    }

    /// The conditions of a join, behind the guards if they need any.
    fn guarded(&mut self, conditions: Vec<Expr>) -> Result<Vec<Expr>> {
        if !conditions.iter().any(terms::is_risky) {
            return Ok(conditions);
        }
        self.guards
            .iter()
            .cloned()
            .map(|guard| self.budget.admit(guard))
            .chain(conditions.into_iter().map(Ok))
            .collect()
    }
}
