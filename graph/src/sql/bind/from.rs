//! The `from` clause: relations, subqueries and joins.

use sqlparser::ast::{self, Ident, JoinConstraint, JoinOperator, TableFactor};

use super::expr::Context;
use super::query::without_limit;
use super::scope::{Entry, Scope, matching};
use super::{Binder, Bound, Cost, Purpose};
use crate::Column;
use crate::plan::expr::Comparison;
use crate::plan::{Expr, JoinKind};
use crate::sql::error::refuse;
use crate::sql::parse::MAX_DEPTH;
use crate::sql::relation::Relation;
use crate::sql::{Result, SqlError, fold, typing};

/// What a part of `from` gives.
pub(super) struct Source {
    pub relation: Relation,
    pub scope: Scope,
    /// How many relations and subqueries it joins.
    width: usize,
}

impl<'a> Binder<'a> {
    pub(super) fn from(&mut self, tables: &'a [ast::TableWithJoins]) -> Result<Source> {
        let Some((first, rest)) = tables.split_first() else {
            self.spend(Cost { inputs: 1, terms: 0 })?;
            let relation = Relation::Values { columns: Vec::new(), rows: 1 };
            return Ok(Source { relation, scope: Scope::default(), width: 1 });
        };
        let mut source = self.joined(first, !rest.is_empty())?;
        for table in rest {
            let right = self.joined(table, true)?;
            source = self.join(source, right, &JoinOperator::CrossJoin(JoinConstraint::None))?;
        }
        Ok(source)
    }

    /// `qualify` is whether a plan's text should give these columns with their relation's name.
    fn joined(&mut self, table: &'a ast::TableWithJoins, qualify: bool) -> Result<Source> {
        let mut source = self.factor(&table.relation, qualify || !table.joins.is_empty())?;
        for join in &table.joins {
            let right = self.factor(&join.relation, true)?;
            source = self.join(source, right, &join.join_operator)?;
        }
        Ok(source)
    }

    fn factor(&mut self, factor: &'a TableFactor, qualify: bool) -> Result<Source> {
        match factor {
            TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } => {
                let name = relation_name(name)?;
                Err(SqlError::unsupported(format_args!("the table function `{}`", fold(name))).at(name.span.start))
            }
            TableFactor::Table { name, alias, sample, with_ordinality, with_hints, .. } => {
                refuse([
                    (sample.is_some(), "`tablesample`"),
                    (*with_ordinality, "`with ordinality`"),
                    (!with_hints.is_empty(), "a table hint"),
                ])?;
                let identifier = relation_name(name)?;
                let folded = fold(identifier);
                match self.ctes.iter().rposition(|cte| name.0.len() == 1 && cte.name == folded) {
                    Some(index) => self.cte(index).and_then(|bound| self.derived(bound, Some(folded), alias.as_ref())),
                    None => self.scan(identifier, alias.as_ref(), qualify),
                }
                .map_err(|error| error.at(identifier.span.start))
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse([(*lateral, "`lateral`"), (sample.is_some(), "`tablesample`")])?;
                let bound = without_limit(self.query(subquery)?, "a subquery")?;
                self.derived(bound, None, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut source = self.joined(table_with_joins, true)?;
                if alias.is_some() {
                    let columns = source.scope.entries.into_iter().filter(|entry| !entry.merged);
                    source.scope = aliased(None, alias.as_ref(), columns.map(|entry| (entry.name, entry.value)))?;
                }
                Ok(source)
            }
            TableFactor::UNNEST { .. } => Err(SqlError::unsupported("`unnest`")),
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
                Err(SqlError::unsupported("`pivot` or `unpivot`"))
            }
            _ => Err(SqlError::unsupported("a table function")),
        }
    }

    fn scan(&mut self, identifier: &Ident, alias: Option<&ast::TableAlias>, qualify: bool) -> Result<Source> {
        if matches!(self.purpose, Purpose::View) && fold(identifier) == "weir_errors" {
            return Err(SqlError::new("only queries can read `weir_errors`, not views"));
        }
        let named = self.schemas.iter().map(|(name, schema)| (name.as_str(), (name, schema)));
        let [(name, schema)] = matching(identifier, named)[..] else {
            let ctes = self.ctes.iter().map(|cte| cte.name.as_str());
            return Err(SqlError::unknown(
                "relation",
                &fold(identifier),
                self.schemas.keys().map(|name| &**name).chain(ctes),
            ));
        };
        self.spend(Cost { inputs: 1, terms: schema.columns.len() })?;
        let prefix = alias.map_or_else(|| name.clone(), |alias| fold(&alias.name));
        let add = |column: &Column| {
            let shown = if qualify { &format!("{prefix}.{}", column.name) } else { &column.name };
            self.columns.add(shown, column.ty.clone())
        };
        let columns: Vec<_> = schema.columns.iter().map(add).collect();
        let named =
            schema.columns.iter().zip(&columns).map(|(column, &id)| (column.name.clone(), self.columns.read(id)));
        let mut scope = aliased(Some(name.clone()), alias, named)?;
        let key: Option<Vec<_>> = schema.key.as_ref().map(|key| key.iter().map(|&index| columns[index]).collect());
        if schema.key.iter().flatten().all(|&index| !schema.columns[index].nullable) {
            scope.keys.extend(key.clone().map(|key| (key, columns.clone())));
        }
        let relation = Relation::Scan { name: name.clone(), columns, key, append_only: schema.append_only };
        Ok(Source { relation, scope, width: 1 })
    }

    fn derived(&mut self, bound: Bound, name: Option<String>, alias: Option<&ast::TableAlias>) -> Result<Source> {
        let names: Vec<_> = bound.items.iter().map(|item| item.name.clone()).collect();
        let (relation, ids) = bound.into_relation(&mut self.columns);
        let scope = aliased(name, alias, names.into_iter().zip(ids.into_iter().map(|id| self.columns.read(id))))?;
        Ok(Source { relation, scope, width: 1 })
    }

    fn join(&mut self, mut left: Source, mut right: Source, operator: &JoinOperator) -> Result<Source> {
        let (kind, swapped, constraint) = match operator {
            JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => {
                (JoinKind::Inner, false, on)
            }
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinKind::Left, false, on),
            JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinKind::Left, true, on),
            JoinOperator::FullOuter(_) => return Err(SqlError::unsupported("`full join`")),
            JoinOperator::AsOf { .. } => return Err(SqlError::unsupported("`asof join`")),
            JoinOperator::CrossApply | JoinOperator::OuterApply => return Err(SqlError::unsupported("`apply`")),
            _ => return Err(SqlError::unsupported("a `semi`, `anti` or other such join")),
        };
        let width = left.width + right.width;
        if width > MAX_DEPTH {
            return Err(SqlError::new(format!("`from` joins more relations than the limit of {MAX_DEPTH}")));
        }
        let shared = match constraint {
            JoinConstraint::Using(names) => {
                names.iter().map(|name| relation_name(name).cloned()).collect::<Result<_>>()?
            }
            JoinConstraint::Natural => shared_names(&left.scope, &right.scope),
            JoinConstraint::None if !matches!(operator, JoinOperator::CrossJoin(_)) => {
                return Err(
                    SqlError::new("`join` needs `on` or `using`").help("for every pair of rows, write `cross join`")
                );
            }
            JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
        };
        let (mut scope, mut conditions) = (Scope::default(), Vec::new());
        for name in &shared {
            let (entry, equal) = merge(name, &mut left.scope, &mut right.scope, swapped)?;
            scope.entries.push(entry);
            conditions.push(equal);
        }
        scope.append(left.scope)?;
        scope.append(right.scope)?;
        if let JoinConstraint::On(on) = constraint {
            conditions = self.conditions(Some(on), &mut Context::new(&scope, "on"))?;
        }
        let (left, right) = if swapped { (right.relation, left.relation) } else { (left.relation, right.relation) };
        Ok(Source { relation: left.join(kind, right, conditions), scope, width })
    }
}

/// For a column of `using`: the one entry that stands for both sides', and the condition that they are equal.
fn merge(name: &Ident, left: &mut Scope, right: &mut Scope, from_right: bool) -> Result<(Entry, Expr)> {
    let places = (left.resolve(None, name)?, right.resolve(None, name)?);
    let (left, right) = (&mut left.entries[places.0], &mut right.entries[places.1]);
    (left.merged, right.merged) = (true, true);
    let here = |error: SqlError| error.at(name.span.start);
    let mut values = typing::unify(vec![left.value.clone(), right.value.clone()], "using").map_err(here)?;
    let equal = typing::compare(Comparison::Equal, left.value.clone(), right.value.clone())?;
    Ok((
        Entry { relation: None, name: left.name.clone(), value: values.remove(from_right.into()), merged: false },
        equal,
    ))
}

fn shared_names(left: &Scope, right: &Scope) -> Vec<Ident> {
    let in_right = |name: &str| right.entries.iter().any(|entry| !entry.merged && entry.name == name);
    let shared = left.entries.iter().filter(|entry| !entry.merged && in_right(&entry.name));
    shared.map(|entry| Ident::with_quote('"', &entry.name)).collect()
}

fn aliased(
    name: Option<String>,
    alias: Option<&ast::TableAlias>,
    columns: impl Iterator<Item = (String, Expr)>,
) -> Result<Scope> {
    let mut scope = Scope::new(alias.map(|alias| fold(&alias.name)).or(name), columns);
    if let Some(alias) = alias {
        rename(scope.entries.iter_mut().map(|entry| &mut entry.name), alias)?;
    }
    Ok(scope)
}

/// Applies the column list of an alias such as `t (a, b)`.
pub(super) fn rename<'a>(names: impl ExactSizeIterator<Item = &'a mut String>, alias: &ast::TableAlias) -> Result<()> {
    if alias.columns.len() > names.len() {
        let (name, given) = (fold(&alias.name), alias.columns.len());
        let message = format!("`{name}` is given {given} column names, but has only {}", names.len());
        return Err(SqlError::new(message).at(alias.name.span.start));
    }
    names.zip(&alias.columns).for_each(|(name, column)| *name = fold(&column.name));
    Ok(())
}

/// The last part of a name. Weir has no schemas, but tools write PostgreSQL's default ones.
pub(in crate::sql) fn relation_name(name: &ast::ObjectName) -> Result<&Ident> {
    match name.0.iter().filter_map(|part| part.as_ident()).collect::<Vec<_>>()[..] {
        [name] => Ok(name),
        [schema, name] if matches!(&*fold(schema), "public" | "pg_catalog") => Ok(name),
        [schema, ..] => Err(SqlError::new(format!("unknown schema `{}`", fold(schema))).at(schema.span.start)),
        [] => Err(SqlError::unsupported("a computed name")),
    }
}
