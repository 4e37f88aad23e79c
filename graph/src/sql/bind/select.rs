//! One `select`: its list, `where`, `group by`, `having`, `distinct` and `order by`.

use arrow::array::AsArray;
use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind as Qualifier};

use super::expr::{Context, locate};
use super::from::relation_name;
use super::scope::matching;
use super::{Binder, Bound, Cost, Item, OrderTerm, UNNAMED, check_width};
use crate::plan::Expr;
use crate::plan::expr::Operation;
use crate::sql::error::refuse;
use crate::sql::{Result, SqlError, fold, typing};

impl<'a> Binder<'a> {
    pub(super) fn select(&mut self, select: &'a ast::Select, order: &[ast::OrderByExpr]) -> Result<Bound> {
        self.clauses(select, order).map_err(|error| error.at(select.select_token.0.span.start))
    }

    fn clauses(&mut self, select: &'a ast::Select, order: &[ast::OrderByExpr]) -> Result<Bound> {
        refuse([
            (matches!(select.distinct, Some(ast::Distinct::On(_))), "`distinct on`"),
            (select.projection.is_empty(), "a `select` with no columns"),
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
        let before = self.spent;
        let source = self.from(&select.from)?;
        let conditions = self.conditions(select.selection.as_ref(), &mut Context::new(&source.scope, "where"))?;
        let input_cost = Cost { inputs: self.spent.inputs - before.inputs, terms: self.spent.terms - before.terms };

        let mut context = Context::with_aggregates(&source.scope, "having");
        let mut bound = Bound::new(source.relation.filter(conditions), self.items(&select.projection, &mut context)?);
        let having = self.conditions(select.having.as_ref(), &mut context)?;
        bound.order = self.order_by(order, &bound.items, &mut context)?;
        if !group_by.is_empty()
            || select.having.is_some()
            || context.calls.as_ref().is_some_and(|calls| !calls.is_empty())
        {
            let key = self.group_by(group_by, &bound.items, &context)?;
            bound = self.group(bound, key, having, context, input_cost)?;
        }
        if matches!(select.distinct, Some(ast::Distinct::Distinct)) { self.distinct(bound) } else { Ok(bound) }
    }

    /// The terms of a condition's `and`s, in order, less those that always hold.
    pub(super) fn conditions(&mut self, expr: Option<&ast::Expr>, context: &mut Context) -> Result<Vec<Expr>> {
        let Some(expr) = expr else { return Ok(Vec::new()) };
        let condition = typing::condition(self.expr(expr, context)?, context.clause);
        let (mut terms, mut pending) = (Vec::new(), vec![condition.map_err(|error| error.at(locate(expr)))?]);
        while let Some(term) = pending.pop() {
            if *term.operation() == Operation::And {
                pending.extend(term.arguments().iter().rev().cloned());
            } else if term.as_constant().is_none_or(|value| value.as_boolean().true_count() == 0) {
                terms.push(term);
            }
        }
        Ok(terms)
    }

    fn items(&mut self, list: &[SelectItem], context: &mut Context) -> Result<Vec<Item>> {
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
        self.spend(Cost { inputs: 0, terms: places.len() })?;
        let item = |place: usize| Item {
            name: context.scope.entries[place].name.clone(),
            value: context.read(place, location),
            location,
        };
        Ok(places.into_iter().map(item).collect())
    }

    /// A bare name is an input column before it is an output's, as in PostgreSQL.
    fn group_by(&mut self, exprs: &[ast::Expr], items: &[Item], context: &Context) -> Result<Vec<Expr>> {
        check_width(exprs.len())?;
        let mut key = Vec::new();
        for expr in exprs
            .iter()
            .flat_map(|expr| if let ast::Expr::Tuple(parts) = expr { parts } else { std::slice::from_ref(expr) })
        {
            let is_input =
                matches!(expr, ast::Expr::Identifier(name) if !context.scope.candidates(None, name)?.is_empty());
            let value = match if is_input { None } else { output(expr, items, "group by")? } {
                Some(value) => value,
                None => self.expr(expr, &mut Context::new(context.scope, "group by"))?,
            };
            if value.columns().any(|id| context.calls.iter().flatten().any(|call| call.output == id)) {
                return Err(SqlError::new("an aggregate function is not allowed in `group by`").at(locate(expr)));
            }
            key.push(value);
        }
        Ok(key)
    }

    /// A bare name is an output column before it is an input's.
    pub(super) fn order_by(
        &mut self,
        terms: &[ast::OrderByExpr],
        items: &[Item],
        context: &mut Context,
    ) -> Result<Vec<OrderTerm>> {
        check_width(terms.len())?;
        let term = |ast::OrderByExpr { expr, options, .. }: &ast::OrderByExpr| {
            refuse([(matches!(options.sort, Some(ast::OrderBySort::Using(_))), "`order by … using`")])?;
            let value = output(expr, items, "order by")?.map_or_else(|| self.expr(expr, context), Ok)?;
            let descending = matches!(options.sort, Some(ast::OrderBySort::Desc));
            Ok(OrderTerm { value, descending, nulls_first: options.nulls_first.unwrap_or(descending) })
        };
        terms.iter().map(term).collect()
    }

    fn distinct(&mut self, mut bound: Bound) -> Result<Bound> {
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
fn output(expr: &ast::Expr, items: &[Item], clause: &str) -> Result<Option<Expr>> {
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

/// The name that PostgreSQL gives a column with no `as`.
fn default_name(expr: &ast::Expr, context: &Context) -> String {
    let column = |relation, name| {
        context
            .scope
            .resolve(relation, name)
            .map_or_else(|_| fold(name), |place| context.scope.entries[place].name.clone())
    };
    let word = match expr {
        ast::Expr::Identifier(name) => return column(None, name),
        ast::Expr::CompoundIdentifier(parts) => return column(parts.iter().nth_back(1), &parts[parts.len() - 1]),
        ast::Expr::Function(function) => return relation_name(&function.name).map(fold).unwrap_or_default(),
        ast::Expr::Nested(inner) => return default_name(inner, context),
        ast::Expr::Cast { expr, data_type, .. } => match default_name(expr, context) {
            name if name == UNNAMED || name == "case" => return type_name(data_type),
            name => return name,
        },
        ast::Expr::TypedString(literal) => return type_name(&literal.data_type),
        ast::Expr::Case { .. } => "case",
        ast::Expr::Interval(_) => "interval",
        ast::Expr::Extract { .. } => "extract",
        ast::Expr::Ceil { .. } => "ceil",
        ast::Expr::Floor { .. } => "floor",
        ast::Expr::Position { .. } => "position",
        ast::Expr::Overlay { .. } => "overlay",
        ast::Expr::Substring { shorthand: true, .. } => "substr",
        ast::Expr::Substring { .. } => "substring",
        ast::Expr::Trim { trim_where, .. } => super::call::trim_function(trim_where.as_ref()),
        _ => UNNAMED,
    };
    word.to_owned()
}

fn type_name(written: &ast::DataType) -> String {
    let written = written.to_string().to_lowercase();
    match written.split('(').next().unwrap_or_default() {
        "boolean" => "bool",
        "smallint" => "int2",
        "int" | "integer" => "int4",
        "bigint" => "int8",
        "real" => "float4",
        "float" | "double precision" => "float8",
        "decimal" => "numeric",
        "timestamp with time zone" => "timestamptz",
        other => other,
    }
    .to_owned()
}
