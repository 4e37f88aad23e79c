//! The names that reach from a query into those around it.

use std::rc::Rc;

use sqlparser::ast::Ident;
use sqlparser::tokenizer::Location;

use super::Binder;
use super::expr::Context;
use super::scope::Scope;
use crate::plan::Expr;
use crate::sql::relation::ColumnId;
use crate::sql::{Result, terms};

/// The rows that an inner query is evaluated for.
pub(super) struct Level {
    pub scope: Rc<Scope>,
    pub parameters: Vec<Parameter>,
}

/// An entry of a level's scope that the inner query reads.
pub(super) struct Parameter {
    pub id: ColumnId,
    pub place: usize,
    pub location: Location,
}

impl Level {
    pub fn new(scope: &Rc<Scope>) -> Self {
        Self { scope: scope.clone(), parameters: Vec::new() }
    }
}

impl Binder<'_> {
    /// The column that a name means in the innermost query that has it.
    pub(super) fn column(&mut self, relation: Option<&Ident>, name: &Ident, context: &mut Context) -> Result<Expr> {
        let is_outer = !self.outer.is_empty() && !context.scope.claims(relation, name);
        let level = self.outer.iter_mut().rev().find(|level| is_outer && level.scope.claims(relation, name));
        let Some(level) = level else {
            return Ok(context.read(context.scope.resolve(relation, name)?, name.span.start));
        };
        let place = level.scope.resolve(relation, name)?;
        let known = level.parameters.iter().find(|parameter| parameter.place == place).map(|parameter| parameter.id);
        let id = known.unwrap_or_else(|| {
            let entry = &level.scope.entries[place];
            let id = self.columns.add(&entry.full_name(), entry.value.ty().clone());
            level.parameters.push(Parameter { id, place, location: name.span.start });
            id
        });
        Ok(self.columns.placeholder(id, Vec::new()))
    }

    /// Whether `values` read a query around this one, and nothing of this one.
    pub(super) fn are_all_outer(&self, values: &[Expr]) -> bool {
        let is_parameter = |id| self.outer.iter().flat_map(|level| &level.parameters).any(|known| known.id == id);
        !values.iter().any(terms::reads_columns) && values.iter().flat_map(terms::ids).any(is_parameter)
    }

    /// Runs `bind` with the parts of `from` to its left in sight.
    pub(super) fn laterally<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.outer.len();
        self.outer.append(&mut self.siblings);
        let bound = bind(self)?;
        self.siblings = self.outer.split_off(outer);
        Ok(bound)
    }
}
