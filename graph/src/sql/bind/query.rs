//! A query: its `with`, `union`, `values`, `order by` and `limit`.

use arrow::array::{Array, AsArray};
use arrow::compute::concat;
use arrow::datatypes::Int64Type;
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};
use sqlparser::tokenizer::Location;

use super::expr::{Context, locate};
use super::scope::Scope;
use super::{Binder, Bound, Cost, Cte, Item, check_width};
use crate::Type;
use crate::plan::{EvalError, Expr};
use crate::sql::error::refuse;
use crate::sql::relation::{ColumnId, Relation};
use crate::sql::{Result, SqlError, fold, typing};

impl<'a> Binder<'a> {
    pub(super) fn query(&mut self, query: &'a ast::Query) -> Result<Bound> {
        refuse([
            (query.with.as_ref().is_some_and(|with| with.recursive), "`with recursive`"),
            (!query.locks.is_empty(), "`for update` or `for share`"),
            (query.for_clause.is_some(), "`for xml` or `for json`"),
            (query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties), "`fetch … with ties`"),
            (query.fetch.as_ref().is_some_and(|fetch| fetch.percent), "`fetch … percent`"),
        ])?;
        let outer = self.ctes.len();
        for definition in query.with.iter().flat_map(|with| &with.cte_tables) {
            let name = fold(&definition.alias.name);
            if self.ctes[outer..].iter().any(|cte| cte.name == name) {
                return Err(SqlError::new(format!("`with` defines `{name}` twice")).at(definition
                    .alias
                    .name
                    .span
                    .start));
            }
            self.ctes.push(Cte { name, definition, read: false });
        }
        let mut bound = self.nested(|binder| &mut binder.query_depth, |binder| binder.ordered_body(query))?;
        // A mistake in a `with` query is reported even if nothing reads it.
        for index in (outer..self.ctes.len()).rev() {
            if !self.ctes[index].read {
                self.cte(index)?;
            }
        }
        self.ctes.truncate(outer);
        self.limit(query, &mut bound)?;
        Ok(bound)
    }

    /// Binds a `with` query, which sees only those before it.
    pub(super) fn cte(&mut self, index: usize) -> Result<Bound> {
        self.ctes[index].read = true;
        let definition = self.ctes[index].definition;
        let later = self.ctes.split_off(index);
        let mut bound = without_limit(self.query(&definition.query)?, "a `with` query")?;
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
            bound = without_limit(bound, "a subquery")?;
            let scope = Scope::new(None, bound.items.iter().map(|item| (item.name.clone(), item.value.clone())));
            bound.order = self.order_by(order, &bound.items, &mut Context::new(&scope, "order by"))?;
        }
        Ok(bound)
    }

    fn body(&mut self, body: &'a SetExpr) -> Result<Bound> {
        match body {
            SetExpr::Select(select) => self.select(select, &[]),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { .. } => self.unions(body),
            SetExpr::Values(values) => self.values(values),
            SetExpr::Table(_) => Err(SqlError::unsupported("`table`").help("write `select * from` in its place")),
            _ => Err(SqlError::new("only a `select` is accepted, not `insert`, `update`, `delete` or `merge`")),
        }
    }

    /// A chain of unions. The last that removes duplicates does so for all of the parts before it.
    fn unions(&mut self, body: &'a SetExpr) -> Result<Bound> {
        let (mut parts, mut distinct) = (Vec::new(), 0);
        for (operator, part) in union_parts(body) {
            match operator {
                None | Some((SetOperator::Union, SetQuantifier::All)) => {}
                Some((SetOperator::Union, SetQuantifier::None | SetQuantifier::Distinct)) => distinct = parts.len() + 1,
                Some((SetOperator::Union, _)) => return Err(SqlError::unsupported("`union by name`")),
                Some((other, _)) => return Err(SqlError::unsupported(format!("`{other}`").to_lowercase())),
            }
            parts.push(without_limit(self.body(part)?, "a part of a `union`")?);
        }
        let mut items = parts[0].items.clone();
        let values = |part: &Bound| part.items.iter().map(|item| item.value.clone()).collect();
        for (column, values) in unify_columns(parts.iter().map(values).collect(), "union")?.into_iter().enumerate() {
            items[column].value = values[0].clone();
            parts.iter_mut().zip(values).for_each(|(part, value)| part.items[column].value = value);
        }
        let mut inputs: Vec<_> = parts.into_iter().map(|part| part.into_relation(&mut self.columns)).collect();
        let mut union = |inputs: Vec<_>| -> (Relation, Vec<ColumnId>) {
            let columns: Vec<_> =
                items.iter().map(|item| self.columns.add(&item.name, item.value.ty().clone())).collect();
            (Relation::Union { inputs, columns: columns.clone() }, columns)
        };
        if distinct > 0 {
            let (relation, columns) = union(inputs.drain(..distinct).collect());
            inputs.insert(0, (relation.distinct(columns.clone()), columns));
        }
        let (relation, columns) = if inputs.len() == 1 { inputs.remove(0) } else { union(inputs) };
        items.iter_mut().zip(columns).for_each(|(item, id)| item.value = self.columns.read(id));
        Ok(Bound::new(relation, items))
    }

    fn values(&mut self, values: &ast::Values) -> Result<Bound> {
        self.spend(Cost { inputs: 1, terms: 0 })?;
        let scope = Scope::default();
        let mut rows = Vec::new();
        for row in &values.rows {
            check_width(row.content.len())?;
            rows.push(self.exprs(&row.content, &mut Context::new(&scope, "values"))?);
        }
        let (mut items, mut columns) = (Vec::new(), Vec::new());
        for (values, number) in unify_columns(rows, "values")?.into_iter().zip(1..) {
            let arrays = values.iter().map(Expr::evaluate_constant).collect::<std::result::Result<Vec<_>, _>>()?;
            let name = format!("column{number}");
            let id = self.columns.add(&name, values[0].ty().clone());
            columns.push((id, concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(EvalError::from)?));
            items.push(Item { name, value: self.columns.read(id), location: Location::empty() });
        }
        Ok(Bound::new(Relation::Values { columns, rows: values.rows.len() }, items))
    }

    fn limit(&mut self, query: &ast::Query, bound: &mut Bound) -> Result<()> {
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
        // A query in parentheses may have a limit of its own.
        bound.limit = bound.limit.map(|inner| inner.saturating_sub(offset)).into_iter().chain(limit).min();
        bound.offset = bound.offset.saturating_add(offset);
        Ok(())
    }

    fn row_count(&mut self, expr: Option<&ast::Expr>, clause: &'static str) -> Result<Option<usize>> {
        let Some(expr) = expr else { return Ok(None) };
        let value = self.expr(expr, &mut Context::new(&Scope::default(), clause))?;
        let count = typing::cast(value, &Type::Bigint)?.evaluate_constant()?;
        let count = count.is_valid(0).then(|| usize::try_from(count.as_primitive::<Int64Type>().value(0)));
        count.transpose().map_err(|_| SqlError::new(format!("`{clause}` must not be negative")).at(locate(expr)))
    }
}

/// The parts of a chain of set operations, each with the operator before it. A loop, as the chain may be long.
pub(in crate::sql) fn union_parts(mut body: &SetExpr) -> Vec<(Option<(&SetOperator, &SetQuantifier)>, &SetExpr)> {
    let mut parts = Vec::new();
    while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
        parts.push((Some((op, set_quantifier)), &**right));
        body = left;
    }
    parts.push((None, body));
    parts.reverse();
    parts
}

/// Where rows have no order, `order by` means nothing and a limit would need a top-N operator.
pub(super) fn without_limit(bound: Bound, place: &str) -> Result<Bound> {
    if bound.limit.is_some() || bound.offset > 0 {
        return Err(SqlError::unsupported(format_args!("`limit` or `offset` in {place}"))
            .help("put `order by` and `limit` at the end of the query that reads the result"));
    }
    Ok(bound)
}

/// Turns rows into columns, each of one type.
fn unify_columns(rows: Vec<Vec<Expr>>, construct: &str) -> Result<Vec<Vec<Expr>>> {
    let mut columns = vec![Vec::new(); rows.first().map_or(0, Vec::len)];
    for row in rows {
        if row.len() != columns.len() || row.is_empty() {
            return Err(SqlError::new(format!(
                "the parts of `{construct}` must have the same number of columns, and have {} and {}",
                columns.len(),
                row.len()
            )));
        }
        columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
    }
    columns.into_iter().map(|column| typing::unify(column, construct)).collect()
}
