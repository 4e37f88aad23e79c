//! Set-returning functions, in `from` and in the select list.

use std::collections::BTreeMap;
use std::rc::Rc;

use sqlparser::ast::{self, Expr as Syntax};

use super::expr::Context;
use super::from::{Source, aliased};
use super::{Binder, Pending, check_width};
use crate::Type;
use crate::plan::expr::digits;
use crate::plan::{Expr, Set};
use crate::sql::relation::{ColumnId, Computed, Relation, set_columns};
use crate::sql::{Result, SqlError, fold, terms, typing};

pub(super) const FUNCTIONS: &str = "generate_series unnest jsonb_array_elements jsonb_array_elements_text \
    json_array_elements json_array_elements_text string_to_table";

/// A call. The columns of its set are places among its inputs.
type SetCall = (Set, Vec<Expr>);

pub(in crate::sql) fn returns_set(name: &str) -> bool {
    FUNCTIONS.split(' ').any(|known| known == name)
}

impl<'a> Binder<'a> {
    pub(super) fn set_function(&mut self, name: &str, arguments: Vec<Expr>, context: &mut Context<'a>) -> Result<Expr> {
        if !context.allows_sets {
            return Err(SqlError::new(format!(
                "`{name}` gives several rows, and is not allowed in `{}`",
                context.clause
            ))
            .help(format!("put it in `from`, as in `from t, {name}(…) as x`")));
        }
        let ((set, inputs), ty) = typed(name, arguments)?;
        self.defer((name, ty), Pending::Set(set), inputs, context)
    }

    /// A call in `from`, which may read what is to its left. `unnest` there takes several arrays, side by side.
    pub(super) fn set_source(
        &mut self,
        name: &str,
        arguments: Vec<&'a Syntax>,
        with_ordinality: bool,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Source> {
        check_width(arguments.len())?;
        self.budget.spend(1, 0)?;
        let arguments = self.laterally(|binder| binder.exprs(arguments, &mut Context::new(&Rc::default(), "from")))?;
        let lists = match arguments.len() {
            2.. if name == "unnest" => arguments.into_iter().map(|array| vec![array]).collect(),
            _ => vec![arguments],
        };
        let column = match alias {
            _ if name.starts_with("json") => "value".to_owned(),
            Some(alias) if lists.len() == 1 => fold(&alias.name),
            _ => name.to_owned(),
        };
        let (mut calls, mut columns) = (Vec::new(), Vec::new());
        for arguments in lists {
            let (call, ty) = typed(name, arguments)?;
            let id = self.columns.add(&column, ty);
            columns.push((column.clone(), self.columns.read(id)));
            calls.push((id, call));
        }
        let ordinality = with_ordinality.then(|| self.columns.add("ordinality", Type::Bigint));
        columns.extend(ordinality.map(|id| ("ordinality".to_owned(), self.columns.read(id))));
        let mut rows = Relation::default();
        self.expand(&mut rows, calls, ordinality)?;
        let mut scope = aliased(Some(name.to_owned()), alias, columns.into_iter())?;
        scope.entries[0].is_whole = scope.entries.len() == 1;
        Ok(Source::new(rows, scope))
    }

    /// Expands the calls in `exprs`: side by side, but that one among another's arguments goes first.
    pub(super) fn add_sets(&mut self, rows: &mut Relation, exprs: &mut [&mut Expr]) -> Result<()> {
        loop {
            let is_innermost =
                |call: &Expr| call.arguments().iter().all(|input| self.pending_in(input).next().is_none());
            let mut found = BTreeMap::new();
            for (id, placeholder, call) in exprs.iter().flat_map(|expr| self.pending_in(expr)) {
                if let Pending::Set(set) = call
                    && is_innermost(placeholder)
                {
                    found.insert(id, (*set, placeholder.arguments().to_vec()));
                }
            }
            if found.is_empty() {
                return Ok(());
            }
            let (mut calls, mut values) = (Vec::new(), terms::Substitution::new());
            for (id, call) in found {
                let output = self.columns.add_like(id);
                values.insert(id, self.columns.read(output));
                calls.push((output, call));
            }
            self.expand(rows, calls, None)?;
            terms::substitute_all(exprs, &values);
        }
    }

    pub(super) fn expand(
        &mut self,
        rows: &mut Relation,
        mut calls: Vec<(ColumnId, SetCall)>,
        ordinality: Option<ColumnId>,
    ) -> Result<()> {
        self.joiner(rows).values(calls.iter_mut().flat_map(|(_, (_, inputs))| inputs))?;
        let (mut computed, mut sets) = (Computed::new(), Vec::new());
        for (id, (mut set, inputs)) in calls {
            let inputs: Vec<_> = inputs.into_iter().map(|input| self.columns.sharing(input, &mut computed)).collect();
            set_columns(&mut set).into_iter().for_each(|place| *place = inputs[*place]);
            sets.push((id, set));
        }
        rows.update(|rows| rows.extend(computed).expand(sets, ordinality));
        Ok(())
    }
}

/// A series of its first input up to its second, by its third.
pub(super) const SERIES: Set = Set::Series { start: 0, stop: 1, step: 2 };

/// The call, and the type of its values.
fn typed(name: &str, mut arguments: Vec<Expr>) -> Result<(SetCall, Type)> {
    let array = match (name, &arguments[..]) {
        ("generate_series", [_, _] | [_, _, _]) => {
            arguments.resize(3, typing::integer(1));
            let inputs = series(arguments)?;
            let ty = inputs[0].ty().clone();
            return Ok(((SERIES, inputs), ty));
        }
        ("string_to_table", _) => typing::call("string_to_array", arguments)?,
        ("unnest", [array]) => array.clone(),
        (_, [array]) if name.starts_with("json") => typing::json_elements(array.clone(), name.ends_with("_text"))?,
        _ => return Err(SqlError::new(format!("`{name}` does not take {} arguments here", arguments.len()))),
    };
    match array.ty().element().cloned() {
        Some(ty) => Ok(((Set::Elements(0), vec![array]), ty)),
        None if *array.ty() == Type::Jsonb => {
            Err(SqlError::new("`unnest` needs an array, not jsonb").help("write jsonb_array_elements(…)"))
        }
        None => Err(SqlError::new(format!("`unnest` needs an array, not {}", array.ty()))),
    }
}

fn series(mut arguments: Vec<Expr>) -> Result<Vec<Expr>> {
    const NAME: &str = "generate_series";
    if arguments.iter().any(|value| typing::is_instant(value.ty()) || *value.ty() == Type::Interval) {
        let step = typing::cast(arguments.remove(2), &Type::Interval)?;
        // As in PostgreSQL, dates count as times in the session's zone.
        let is_local = arguments.iter().any(|value| *value.ty() == Type::Timestamp)
            && arguments.iter().all(|value| *value.ty() != Type::Timestamptz);
        let ty = if is_local { Type::Timestamp } else { Type::Timestamptz };
        return arguments.into_iter().map(|value| typing::cast(value, &ty)).chain([Ok(step)]).collect();
    }
    let numbers = typing::unify(arguments, NAME)?;
    match numbers[0].ty() {
        ty if digits(ty).is_some() => Ok(numbers),
        ty => Err(SqlError::new(format!("`{NAME}` needs integers, decimals or timestamps, not {ty}"))),
    }
}
