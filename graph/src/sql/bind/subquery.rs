//! Subqueries in expressions. Each leaves a placeholder, which stands for it until it is joined.

use sqlparser::ast;

use super::expr::Context;
use super::outer::{Level, Parameter};
use super::{Binder, Bound};
use crate::Type;
use crate::plan::Expr;
use crate::plan::expr::Comparison;
use crate::sql::relation::{ColumnId, Relation, Reusable};
use crate::sql::subquery::{Subquery, Test};
use crate::sql::{Result, SqlError, terms, typing};

/// A subquery before it is known what is asked of it.
struct Inner {
    bound: Bound,
    parameters: Vec<ColumnId>,
    /// The values of the parameters.
    arguments: Vec<Expr>,
    wording: usize,
}

impl<'a> Binder<'a> {
    pub(super) fn scalar_subquery(&mut self, query: &'a ast::Query, context: &mut Context) -> Result<Expr> {
        let mut inner = self.inner(query, context)?;
        inner.bound = self.limited(inner.bound);
        let [item] = &inner.bound.items[..] else {
            let columns = inner.bound.items.len();
            return Err(SqlError::new(format!(
                "a subquery that is used as a value must have one column, not {columns}"
            )));
        };
        let value = typing::cast(item.value.clone(), item.value.ty())?;
        let ty = value.ty().clone();
        Ok(self.register(inner, vec![value], Test::Scalar, ty))
    }

    pub(super) fn exists(&mut self, query: &'a ast::Query, context: &mut Context) -> Result<Expr> {
        let mut inner = self.inner(query, context)?;
        inner.bound.limit = inner.bound.limit.filter(|limit| *limit == 0);
        inner.bound = self.limited(inner.bound);
        Ok(self.register(inner, Vec::new(), Test::Exists, Type::Boolean))
    }

    /// Whether the comparison holds between `left` and any row of the query.
    pub(super) fn any(
        &mut self,
        left: Vec<Expr>,
        comparison: Comparison,
        query: &'a ast::Query,
        context: &mut Context,
    ) -> Result<Expr> {
        let mut inner = self.inner(query, context)?;
        inner.bound = self.limited(inner.bound);
        if left.len() != inner.bound.items.len() {
            let (wanted, given) = (left.len(), inner.bound.items.len());
            return Err(SqlError::new(format!("the subquery has {given} columns, and is compared with {wanted}")));
        }
        if left.len() > 1 && comparison != Comparison::Equal {
            return Err(SqlError::unsupported("comparing a row value with a subquery, but by `in` or `not in`,"));
        }
        let mut values = Vec::new();
        for (left, item) in left.into_iter().zip(&inner.bound.items) {
            let mut sides = typing::unify_operands(vec![left, item.value.clone()], comparison.symbol())?;
            values.extend(sides.pop());
            inner.arguments.extend(sides);
        }
        Ok(self.register(inner, values, Test::Any(comparison), Type::Boolean))
    }

    fn inner(&mut self, query: &'a ast::Query, context: &mut Context) -> Result<Inner> {
        self.outer.push(Level::new(&context.scope));
        let bound = self.query(query)?;
        let parameters = self.outer.pop().map(|level| level.parameters).unwrap_or_default();
        let read = |Parameter { id, place, location }| (id, context.read(place, location));
        let (parameters, arguments) = parameters.into_iter().map(read).unzip();
        let (text, next) = (query.to_string(), self.wordings.len());
        let wording = *self.wordings.entry(crate::sql::normalize(&text).unwrap_or(text)).or_insert(next);
        Ok(Inner { bound, parameters, arguments, wording })
    }

    fn register(&mut self, inner: Inner, values: Vec<Expr>, test: Test, ty: Type) -> Expr {
        let Inner { bound: Bound { input, .. }, parameters, arguments, wording } = inner;
        let id = self.columns.add("subquery", ty);
        self.subqueries.insert(id, Subquery { rows: Reusable::new(input), values, parameters, test, wording });
        self.columns.placeholder(id, arguments)
    }

    /// Whether two expressions of one `select` are the same, as they are if a subquery is written alike in both.
    ///
    /// Each writing has a placeholder of its own, since it is joined under the guards of its own place.
    pub(super) fn is_same(&self, a: &Expr, b: &Expr) -> bool {
        let written = |expr: &Expr| {
            let subquery = self.subqueries.get(&terms::placeholder_id(expr)?)?;
            Some((subquery.wording, subquery.test))
        };
        (a.size(), a.ty(), a.arguments().len()) == (b.size(), b.ty(), b.arguments().len())
            && (a.operation() == b.operation() || written(a).is_some_and(|first| Some(first) == written(b)))
            && a.arguments().iter().zip(b.arguments()).all(|(a, b)| self.is_same(a, b))
    }

    /// Puts in the place of `value` the first of `known` that [is the same](Self::is_same), so that one join serves both.
    pub(super) fn share<'e>(&self, value: &mut Expr, mut known: impl Iterator<Item = &'e Expr>) {
        if let Some(same) = known.find(|known| self.is_same(known, value)) {
            *value = same.clone();
        }
    }

    /// Joins to `rows` the subqueries in `conditions` that read nothing else.
    pub(super) fn join_subqueries_of(&mut self, rows: &mut Relation, conditions: &mut [Expr]) -> Result<()> {
        let has = rows.columns();
        let is_own = |(id, part): &(ColumnId, Expr)| {
            self.subqueries.contains_key(id) && part.columns().all(|column| has.contains(&column))
        };
        let parts = conditions.iter().flat_map(Expr::parts);
        let placeholders = parts.filter_map(|part| Some((terms::placeholder_id(part)?, part.clone())));
        let mut values: terms::Substitution = placeholders.filter(is_own).collect();
        self.joiner(rows).values(values.values_mut())?;
        conditions.iter_mut().for_each(|condition| *condition = terms::substitute(condition, &values));
        Ok(())
    }
}
