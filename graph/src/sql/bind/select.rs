//! One `select`: its list, `where`, `group by`, `having`, `distinct` and `order by`.

use arrow::array::AsArray;
use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind as Qualifier};

use super::expr::{Context, locate};
use super::from::relation_name;
use super::naming::default_name;
use super::scope::matching;
use super::{Binder, Bound, Item, OrderTerm, Pending, check_width};
use crate::plan::expr::Operation;
use crate::plan::{Expr, Ranking};
use crate::sql::error::refuse;
use crate::sql::{Result, SqlError, fold, terms, typing};

impl<'a> Binder<'a> {
    pub(super) fn select(&mut self, select: &'a ast::Select, order: &'a [ast::OrderByExpr]) -> Result<Bound> {
        self.clauses(select, order).map_err(|error| error.at(select.select_token.0.span.start))
    }

    fn clauses(&mut self, select: &'a ast::Select, order: &'a [ast::OrderByExpr]) -> Result<Bound> {
        // As in `exists (select from …)`.
        let can_be_empty = !self.outer.is_empty() && select.distinct.is_none();
        refuse([
            (select.projection.is_empty() && !can_be_empty, "a `select` with no columns"),
            (select.into.is_some(), "`select into`"),
            (select.top.is_some(), "`select top`"),
            (select.qualify.is_some(), "`qualify`"),
            (!select.lateral_views.is_empty(), "`lateral view`"),
            (!select.connect_by.is_empty(), "`connect by`"),
            (!select.cluster_by.is_empty(), "`cluster by`"),
            (!select.distribute_by.is_empty(), "`distribute by`"),
            (!select.sort_by.is_empty(), "`sort by`"),
        ])?;
        let group_by = match &select.group_by {
            ast::GroupByExpr::Expressions(exprs, modifiers) if modifiers.is_empty() => exprs,
            ast::GroupByExpr::Expressions(..) => return Err(SqlError::unsupported("`group by … with`")),
            ast::GroupByExpr::All(_) => return Err(SqlError::unsupported("`group by all`")),
        };
        let mut source = self.from(&select.from)?;
        let conditions = self.conditions(select.selection.as_ref(), &mut Context::new(&source.scope, "where"))?;
        self.joiner(&mut source.relation).filter(conditions)?;

        let mut context = Context { calls: Some(Vec::new()), ..Context::new(&source.scope, "having") };
        let mut having = self.conditions(select.having.as_ref(), &mut context)?;
        (context.windows, context.allows_sets) = (Some(&select.named_window[..]), true);
        let mut bound = Bound::new(Default::default(), self.items(&select.projection, &mut context)?);
        bound.order = self.order_by(order, &bound.items, &mut context)?;
        let mut distinct_on = Vec::new();
        match &select.distinct {
            Some(ast::Distinct::Distinct) => {
                for term in &mut bound.order {
                    self.share(&mut term.value, bound.items.iter().map(|item| &item.value));
                }
            }
            Some(ast::Distinct::On(terms)) => distinct_on = self.distinct_on(terms, &bound, &mut context)?,
            Some(ast::Distinct::All) | None => {}
        }

        let mut rows = source.relation;
        if !group_by.is_empty()
            || select.having.is_some()
            || context.calls.as_ref().is_some_and(|calls| !calls.is_empty())
            || context.pending.iter().any(|(id, _)| self.pending[id] == Pending::Grouping)
        {
            let groups = self.group_by(group_by, &bound.items, &mut context)?;
            let exprs = bound.values().into_iter().chain(&mut having).chain(&mut distinct_on).collect();
            rows = self.group(rows, groups, exprs, context)?;
            self.joiner(&mut rows).filter(having)?;
        }
        self.complete(&mut rows, bound.values().into_iter().chain(&mut distinct_on).collect())?;
        bound.input = rows;
        match select.distinct {
            Some(ast::Distinct::Distinct) => self.distinct(bound),
            Some(ast::Distinct::On(_)) => Ok(self.top(bound, distinct_on, Ranking::RowNumber, 0, Some(1))),
            Some(ast::Distinct::All) | None => Ok(bound),
        }
    }

    /// The terms of a condition's `and`s, in order, less those that always hold.
    pub(super) fn conditions(&mut self, expr: Option<&'a ast::Expr>, context: &mut Context<'a>) -> Result<Vec<Expr>> {
        let Some(expr) = expr else { return Ok(Vec::new()) };
        let condition = typing::condition(self.expr(expr, context)?, context.clause);
        let mut terms = terms::split(&condition.map_err(|error| error.at(locate(expr)))?, &Operation::And);
        terms.retain(|term| term.as_constant().is_none_or(|value| value.as_boolean().true_count() == 0));
        Ok(terms)
    }

    fn items(&mut self, list: &'a [SelectItem], context: &mut Context<'a>) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for item in list {
            match item {
                SelectItem::UnnamedExpr(expr) => {
                    let value = self.expr(expr, context)?;
                    items.push(Item { name: default_name(expr, context), value, location: locate(expr) });
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    items.push(Item {
                        name: fold(alias),
                        value: self.expr(expr, context)?,
                        location: alias.span.start,
                    });
                }
                SelectItem::Wildcard(options) => items.extend(self.wildcard(None, options, context)?),
                SelectItem::QualifiedWildcard(Qualifier::ObjectName(name), options) => {
                    items.extend(self.wildcard(Some(relation_name(name)?), options, context)?);
                }
                _ => return Err(SqlError::unsupported("expanding a value into several columns")),
            }
            check_width(items.len())?;
        }
        Ok(items)
    }

    fn wildcard(
        &mut self,
        relation: Option<&ast::Ident>,
        options: &ast::WildcardAdditionalOptions,
        context: &mut Context,
    ) -> Result<Vec<Item>> {
        let location = options.wildcard_token.0.span.start;
        let places = context.scope.visible(relation)?;
        if places.is_empty() {
            return Err(SqlError::new("`select *` needs a `from`").at(location));
        }
        self.budget.spend(0, places.len())?;
        let item = |place: usize| Item {
            name: context.scope.entries[place].name.clone(),
            value: context.read(place, location),
            location,
        };
        Ok(places.into_iter().map(item).collect())
    }

    /// A bare name is an output column before it is an input's.
    pub(super) fn order_by(
        &mut self,
        terms: &'a [ast::OrderByExpr],
        items: &[Item],
        context: &mut Context<'a>,
    ) -> Result<Vec<OrderTerm>> {
        self.sorted_by(terms, |binder, expr| {
            output(expr, items, "order by")?.map_or_else(|| binder.expr(expr, context), Ok)
        })
    }

    /// The terms of any `order by`, whose values `bind` gives.
    pub(super) fn sorted_by(
        &mut self,
        terms: &'a [ast::OrderByExpr],
        mut bind: impl FnMut(&mut Self, &'a ast::Expr) -> Result<Expr>,
    ) -> Result<Vec<OrderTerm>> {
        check_width(terms.len())?;
        let term = |ast::OrderByExpr { expr, options, .. }: &'a ast::OrderByExpr| {
            refuse([(matches!(options.sort, Some(ast::OrderBySort::Using(_))), "`order by … using`")])?;
            let descending = matches!(options.sort, Some(ast::OrderBySort::Desc));
            Ok(OrderTerm {
                value: bind(self, expr)?,
                descending,
                nulls_first: options.nulls_first.unwrap_or(descending),
            })
        };
        terms.iter().map(term).collect()
    }

    fn distinct_on(&mut self, terms: &'a [ast::Expr], bound: &Bound, context: &mut Context<'a>) -> Result<Vec<Expr>> {
        check_width(terms.len())?;
        let value = |term| output(term, &bound.items, "distinct on")?.map_or_else(|| self.expr(term, context), Ok);
        let mut key = terms.iter().map(value).collect::<Result<Vec<_>>>()?;
        key.iter_mut().for_each(|value| self.share(value, bound.order.iter().map(|term| &term.value)));
        let (first, rest) =
            bound.order.split_at(bound.order.iter().take_while(|term| key.contains(&term.value)).count());
        if !rest.is_empty() && !key.iter().all(|value| first.iter().any(|term| term.value == *value)) {
            return Err(SqlError::new("`order by` must begin with the terms of `distinct on`").at(locate(&terms[0])));
        }
        Ok(key)
    }

    pub(super) fn distinct(&mut self, mut bound: Bound) -> Result<Bound> {
        let (mut items, mut order) = (bound.items.clone(), std::mem::take(&mut bound.order));
        let (relation, ids) = bound.into_relation(&mut self.columns);
        for term in &mut order {
            let place = items.iter().position(|item| item.value == term.value).ok_or_else(|| {
                SqlError::new(format!("with `select distinct`, `order by {}` must be in the select list", term.value))
            })?;
            term.value = self.columns.read(ids[place]);
        }
        items.iter_mut().zip(&ids).for_each(|(item, &id)| item.value = self.columns.read(id));
        Ok(Bound { order, ..Bound::new(relation.distinct(ids), items) })
    }
}

/// The output column that a number or a bare name stands for.
pub(super) fn output(expr: &ast::Expr, items: &[Item], clause: &str) -> Result<Option<Expr>> {
    let error = match expr {
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(number, _), .. }) => {
            match number.parse::<usize>().ok().and_then(|number| items.get(number.checked_sub(1)?)) {
                Some(item) => return Ok(Some(item.value.clone())),
                None => format!("`{clause} {number}` is not a position in the select list"),
            }
        }
        ast::Expr::Identifier(name) => {
            let values = matching(name, items.iter().map(|item| (&*item.name, &item.value)));
            if values.iter().all(|value| *value == values[0]) {
                return Ok(values.first().copied().cloned());
            }
            format!("`{clause} {}` is ambiguous", fold(name))
        }
        _ => return Ok(None),
    };
    Err(SqlError::new(error).at(locate(expr)))
}
