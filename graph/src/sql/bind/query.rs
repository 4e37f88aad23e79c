//! A query: its `with`, `values`, `order by` and `limit`.

use std::rc::Rc;

use arrow::compute::concat;
use sqlparser::ast::{self, SetExpr};
use sqlparser::tokenizer::Location;

use super::expr::{Context, locate};
use super::scope::Scope;
use super::set_operation::unify_columns;
use super::{Binder, Bound, Cte, Item, check_width};
use crate::Type;
use crate::plan::expr::Operation;
use crate::plan::{EvalError, Expr, Ranking};
use crate::sql::error::refuse;
use crate::sql::relation::{Relation, Work};
use crate::sql::{Result, SqlError, fold, terms, typing};

impl<'a> Binder<'a> {
    pub(super) fn query(&mut self, query: &'a ast::Query) -> Result<Bound> {
        refuse([
            (query.with.as_ref().is_some_and(|with| with.recursive), "`with recursive`"),
            (!query.locks.is_empty(), "`for update` or `for share`"),
            (query.for_clause.is_some(), "`for xml` or `for json`"),
            (query.fetch.as_ref().is_some_and(|fetch| fetch.percent), "`fetch … percent`"),
        ])?;
        let outer = self.ctes.len();
        for definition in query.with.iter().flat_map(|with| &with.cte_tables) {
            let name = fold(&definition.alias.name);
            if self.ctes[outer..].iter().any(|cte| cte.name == name) {
                let location = definition.alias.name.span.start;
                return Err(SqlError::new(format!("`with` defines `{name}` twice")).at(location));
            }
            self.ctes.push(Cte { name, definition, outer: self.outer.len(), read: false });
        }
        let bound = self.nested(|binder| &mut binder.query_depth, |binder| binder.ordered_body(query))?;
        // A mistake in a `with` query is reported even if nothing reads it.
        for index in (outer..self.ctes.len()).rev() {
            if !self.ctes[index].read {
                self.cte(index)?;
            }
        }
        self.ctes.truncate(outer);
        self.limit(query, bound)
    }

    /// Binds a `with` query, which sees only those before it.
    pub(super) fn cte(&mut self, index: usize) -> Result<Bound> {
        self.ctes[index].read = true;
        let definition = self.ctes[index].definition;
        let inner = self.outer.split_off(self.ctes[index].outer);
        let later = self.ctes.split_off(index);
        let mut bound = self.query(&definition.query)?;
        self.outer.extend(inner);
        self.ctes.extend(later);
        super::from::rename(bound.items.iter_mut().map(|item| &mut item.name), &definition.alias)?;
        Ok(bound)
    }

    fn ordered_body(&mut self, query: &'a ast::Query) -> Result<Bound> {
        let order = match query.order_by.as_ref().map(|order| &order.kind) {
            None => &[][..],
            Some(ast::OrderByKind::Expressions(terms)) => terms,
            Some(ast::OrderByKind::All(_)) => return Err(SqlError::unsupported("`order by all`")),
        };
        if let SetExpr::Select(select) = &*query.body {
            return self.select(select, order);
        }
        let mut bound = self.body(&query.body)?;
        if !order.is_empty() {
            bound = self.limited(bound);
            let scope = Scope::new(None, bound.items.iter().map(|item| (item.name.clone(), item.value.clone())));
            bound.order = self.order_by(order, &bound.items, &mut Context::new(&Rc::new(scope), "order by"))?;
            let mut rows = std::mem::take(&mut bound.input);
            self.complete(&mut rows, bound.values())?;
            bound.input = rows;
        }
        Ok(bound)
    }

    pub(super) fn body(&mut self, body: &'a SetExpr) -> Result<Bound> {
        match body {
            SetExpr::Select(select) => self.select(select, &[]),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { .. } => self.set_operations(body),
            SetExpr::Values(values) => self.values(values),
            SetExpr::Table(_) => Err(SqlError::unsupported("this use of `table`").help("write `select * from`")),
            _ => Err(SqlError::new("only a `select` is accepted, not `insert`, `update`, `delete` or `merge`")),
        }
    }

    fn values(&mut self, values: &'a ast::Values) -> Result<Bound> {
        self.budget.spend(1, 0)?;
        let (scope, mut rows) = (Rc::default(), Vec::new());
        for row in &values.rows {
            check_width(row.content.len())?;
            rows.push(self.exprs(&row.content, &mut Context::new(&scope, "values"))?);
        }
        let item = |(value, number)| Item { name: format!("column{number}"), value, location: Location::empty() };
        let is_late = |part: &Expr| matches!(part.operation(), Operation::Placeholder { .. });
        if rows.iter().flatten().flat_map(Expr::parts).any(is_late) {
            // Each row is then a `select` of its own.
            self.budget.spend(rows.len(), 0)?;
            let mut parts = Vec::new();
            for mut row in rows {
                let mut input = Relation::default();
                self.joiner(&mut input).values(&mut row)?;
                parts.push(Bound::new(input, row.into_iter().zip(1..).map(item).collect()));
            }
            return self.union(parts, "values");
        }
        let (mut reads, mut columns) = (Vec::new(), Vec::new());
        for (values, number) in unify_columns(rows, "values")?.into_iter().zip(1..) {
            let arrays = values.iter().map(Expr::evaluate_constant).collect::<std::result::Result<Vec<_>, _>>()?;
            let id = self.columns.add(&format!("column{number}"), values[0].ty().clone());
            columns.push((id, concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(EvalError::from)?));
            reads.push(self.columns.read(id));
        }
        let items = reads.into_iter().zip(1..).map(item).collect();
        Ok(Bound::new(Relation::Values { columns, rows: values.rows.len() }, items))
    }

    fn limit(&mut self, query: &'a ast::Query, mut bound: Bound) -> Result<Bound> {
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(ast::LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(ast::LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
        };
        let offset = self.row_count(offset, "offset")?.unwrap_or(0);
        let limit = match &query.fetch {
            Some(ast::Fetch { quantity: None, .. }) => Some(1),
            Some(fetch) => self.row_count(fetch.quantity.as_ref(), "fetch")?,
            None => self.row_count(limit, "limit")?,
        };
        if query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties) {
            refuse([(offset > 0, "`with ties` after an `offset`")])?;
            if bound.order.is_empty() {
                return Err(SqlError::new("`with ties` needs `order by`"));
            }
            bound = self.limited(bound);
            return Ok(self.top(bound, Vec::new(), Ranking::Rank, 0, limit));
        }
        // A query in parentheses may have a limit of its own.
        bound.limit = bound.limit.map(|inner| inner.saturating_sub(offset)).into_iter().chain(limit).min();
        bound.offset = bound.offset.saturating_add(offset);
        Ok(bound)
    }

    /// A constant that counts rows, unless it is NULL or absent.
    pub(super) fn row_count(&mut self, syntax: Option<&'a ast::Expr>, clause: &'static str) -> Result<Option<usize>> {
        let Some(syntax) = syntax else { return Ok(None) };
        let count = terms::as_bigint(&self.constant(syntax, clause, Some(&Type::Bigint))?).map(usize::try_from);
        count.transpose().map_err(|_| SqlError::new(format!("`{clause}` must not be negative")).at(locate(syntax)))
    }

    /// A value that must be the same for all rows, and is cast to `ty` if one is given.
    pub(super) fn constant(&mut self, syntax: &'a ast::Expr, clause: &'static str, ty: Option<&Type>) -> Result<Expr> {
        let varies = || SqlError::new(format!("`{clause}` needs a constant here")).at(locate(syntax));
        let value = self.expr(syntax, &mut Context::new(&Rc::default(), clause));
        let value =
            value.map_err(|error| if error.message.starts_with("unknown column") { varies() } else { error })?;
        if terms::ids(&value).next().is_some() {
            return Err(varies());
        }
        let value = ty.map_or_else(|| Ok(value.clone()), |ty| typing::cast(value.clone(), ty))?;
        value.evaluate_constant()?;
        Ok(value)
    }

    /// The same rows, with their `offset` and `limit` as part of the relation.
    pub(super) fn limited(&mut self, mut bound: Bound) -> Bound {
        match (std::mem::take(&mut bound.offset), bound.limit.take()) {
            (0, None) => bound,
            (offset, limit) => self.top(bound, Vec::new(), Ranking::RowNumber, offset, limit),
        }
    }

    /// Keeps some ranks, in the order of `bound`, of the rows that agree on `key`.
    pub(super) fn top(
        &mut self,
        mut bound: Bound,
        key: Vec<Expr>,
        ranking: Ranking,
        offset: usize,
        limit: Option<usize>,
    ) -> Bound {
        if limit == Some(0) {
            bound.input.update(|rows| rows.filter(vec![typing::boolean(false)]));
            return bound;
        }
        let mut computed = Vec::new();
        let key: Vec<_> = key.into_iter().map(|value| self.columns.sharing(value, &mut computed)).collect();
        let mut order = Vec::new();
        for term in &bound.order {
            let column = self.columns.sharing(term.value.clone(), &mut computed);
            order.extend((!key.contains(&column)).then(|| term.on(column)));
        }
        // The other values are computed later, and only for the rows that are kept.
        for value in bound.values() {
            if let Some((id, _)) = computed.iter().find(|(_, known)| known == value) {
                *value = self.columns.read(*id);
            }
        }
        let work = Work::Top { ranking, offset: offset as u64, limit: limit.map(|limit| limit as u64) };
        bound.input.update(|rows| rows.extend(computed).ordered(key, order, work));
        bound
    }
}
