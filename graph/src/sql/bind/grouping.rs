//! The `group by` clause, with `rollup`, `cube` and grouping sets written out.

use std::collections::BTreeSet;

use sqlparser::ast::Expr as Syntax;

use super::call::CallSyntax;
use super::expr::{Context, locate};
use super::select::output;
use super::{Binder, Item, Pending, check_width};
use crate::plan::Expr;
use crate::sql::{Result, SqlError};

/// As in PostgreSQL.
const MAX_SETS: usize = 4_096;

/// Some places among the terms of a `group by`.
type Places = BTreeSet<usize>;

pub(super) struct Groups {
    /// Each once.
    pub terms: Vec<Expr>,
    /// A plain `group by` has one.
    pub sets: Vec<Places>,
}

impl<'a> Binder<'a> {
    pub(super) fn group_by(&mut self, list: &'a [Syntax], items: &[Item], context: &mut Context<'a>) -> Result<Groups> {
        check_width(list.len())?;
        let mut groups = Groups { terms: Vec::new(), sets: vec![Places::new()] };
        for syntax in list {
            let mut places = |part: &'a [Syntax]| self.places(part, &mut groups.terms, items, context);
            let mut each = |parts: &'a [Vec<Syntax>]| parts.iter().map(|part| places(part)).collect::<Result<Vec<_>>>();
            let choices = match syntax {
                Syntax::GroupingSets(parts) => {
                    let mut sets = Vec::new();
                    for part in parts {
                        sets.extend(inner_sets(part, &mut places)?);
                        check_count(sets.len())?;
                    }
                    sets
                }
                Syntax::Rollup(parts) => rollup(each(parts)?)?,
                Syntax::Cube(parts) => cube(each(parts)?)?,
                _ => vec![places(terms(syntax))?],
            };
            groups.sets = product(&groups.sets, &choices)?;
            self.budget.spend(0, groups.sets.iter().map(|set| set.len() / 16).sum())?;
        }
        Ok(groups)
    }

    /// Adds the terms to those `known`. A bare name is an input column before it is an output's, as in PostgreSQL.
    fn places(
        &mut self,
        list: &'a [Syntax],
        known: &mut Vec<Expr>,
        items: &[Item],
        context: &mut Context<'a>,
    ) -> Result<Places> {
        let mut places = Places::new();
        for syntax in list {
            let is_input = matches!(syntax, Syntax::Identifier(name) if context.scope.claims(None, name));
            let value = match if is_input { None } else { output(syntax, items, "group by")? } {
                Some(value) => value,
                None => self.expr(syntax, context)?,
            };
            let is_call = |id| context.calls.iter().flatten().any(|(output, _)| *output == id);
            if value.columns().any(is_call)
                || self.pending_in(&value).any(|(.., call)| !matches!(call, Pending::Set(_)))
            {
                let message = "an aggregate or window function is not allowed in `group by`";
                return Err(SqlError::new(message).at(locate(syntax)));
            }
            places.insert(known.iter().position(|term| self.is_same(term, &value)).unwrap_or_else(|| {
                known.push(value);
                known.len() - 1
            }));
            check_width(known.len())?;
        }
        Ok(places)
    }
}

fn terms(syntax: &Syntax) -> &[Syntax] {
    if let Syntax::Tuple(parts) = syntax { parts } else { std::slice::from_ref(syntax) }
}

/// One item of `grouping sets`, where the parser takes a `rollup` or a `cube` for a function.
fn inner_sets<'a>(item: &'a [Syntax], mut places: impl FnMut(&'a [Syntax]) -> Result<Places>) -> Result<Vec<Places>> {
    if let [Syntax::Function(function)] = item
        && let Ok(call) = CallSyntax::new(function)
        && matches!(&*call.name, "rollup" | "cube")
    {
        call.check_plain()?;
        let parts = call.arguments.iter().map(|part| places(terms(part))).collect::<Result<_>>()?;
        return if call.name == "rollup" { rollup(parts) } else { cube(parts) };
    }
    Ok(vec![places(item)?])
}

fn rollup(parts: Vec<Places>) -> Result<Vec<Places>> {
    check_width(parts.len())?;
    Ok((0..=parts.len()).rev().map(|end| parts[..end].iter().flatten().copied().collect()).collect())
}

fn cube(parts: Vec<Places>) -> Result<Vec<Places>> {
    parts.into_iter().try_fold(vec![Places::new()], |sets, part| product(&sets, &[part, Places::new()]))
}

fn product(sets: &[Places], choices: &[Places]) -> Result<Vec<Places>> {
    check_count(sets.len() * choices.len())?;
    Ok(sets.iter().flat_map(|set| choices.iter().map(move |choice| set | choice)).collect())
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_SETS {
        return Err(SqlError::new(format!("`group by` has more grouping sets than the limit of {MAX_SETS}")));
    }
    Ok(())
}
