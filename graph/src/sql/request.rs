//! Planning a one-shot query.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use sqlparser::ast::{self, SetExpr};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;

use super::bind::{Binder, Purpose};
use super::{Parameter, Result, SqlError, Tree, lookup, lower, parse, references, system, typing};
use crate::logic::Logic;
use crate::plan::Query;
use crate::{Schema, Type};

/// A one-shot query, and all that its meaning depends on.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// One `select`.
    pub sql: &'a str,
    /// The relations that it can name.
    pub schemas: &'a BTreeMap<String, Schema>,
    /// The program's functions.
    pub logic: &'a Logic,
    /// `$1`, `$2`, …
    pub parameters: &'a [Parameter],
    /// What `now()` gives, in microseconds since 1970.
    pub now: i64,
    /// If its rows are to be stored, the types that its first columns are cast to.
    pub targets: &'a [Type],
    /// Whether to take the syntax with which PostgreSQL's tools read its catalogs.
    pub is_of_system: bool,
}

/// What planning a [`Request`] finds.
#[derive(Clone, Debug)]
pub struct Planned {
    /// What to run.
    pub query: Query,
    /// The relations that the text names, whether or not the plan still reads them.
    pub references: Vec<String>,
    /// The type of each parameter.
    pub parameters: Vec<Type>,
    /// Whether it read `now()`.
    pub(super) is_timed: bool,
}

impl<'a> Request<'a> {
    /// A query with no parameters.
    pub fn new(sql: &'a str, schemas: &'a BTreeMap<String, Schema>, logic: &'a Logic) -> Self {
        Self { sql, schemas, logic, parameters: &[], now: 0, targets: &[], is_of_system: false }
    }

    /// Plans it.
    pub fn plan(&self) -> Result<Planned> {
        parse::with_query_mut(self.sql, |query| {
            if self.is_of_system {
                system::translate(query)?;
            }
            cast_values(query, self.targets)?;
            self.plan_tree(query)
        })
    }

    pub(super) fn plan_tree(&self, query: &ast::Query) -> Result<Planned> {
        let sought: Vec<Arc<OnceLock<Type>>> = self.parameters.iter().map(|_| Arc::default()).collect();
        let params = self.parameters.iter().zip(&sought).map(|(value, sought)| value.constant(|| sought.clone()));
        let params = params.collect::<Result<Vec<_>>>()?;
        let purpose = Purpose::Query { params: &params, now: self.now };
        let mut binder = Binder::new(self.schemas, self.logic, purpose);
        let mut bound = binder.statement(query)?;
        for (item, ty) in bound.items.iter_mut().zip(self.targets) {
            item.value = typing::cast(item.value.clone(), ty).map_err(|error| error.at(item.location))?;
        }
        let (shown, offset, limit, is_timed) = (bound.items.len(), bound.offset, bound.limit, binder.is_timed);
        let mut order = Vec::new();
        for term in std::mem::take(&mut bound.order) {
            order.push(term.on(bound.position_or_push(term.value.clone())));
        }
        let tree = Tree::new(binder, bound)?;
        let lookups = lookup::lookups(&tree.relation);
        let plan = lower::lower(tree, purpose);
        Ok(Planned {
            query: Query { columns: plan.schema.columns[..shown].to_vec(), plan, order, offset, limit, lookups },
            references: references::of(query)?,
            parameters: self.parameters.iter().zip(&sought).map(|(value, sought)| value.ty(sought.get())).collect(),
            is_timed,
        })
    }
}

/// Casts each value of a bare `values` to its target, as those of one column need have nothing else in common.
/// No column has a default, so `default` is NULL.
fn cast_values(query: &mut ast::Query, targets: &[Type]) -> Result<()> {
    let SetExpr::Values(values) = &mut *query.body else { return Ok(()) };
    for (place, ty) in targets.iter().enumerate() {
        let written = Parser::new(&PostgreSqlDialect {}).try_with_sql(&ty.to_string());
        let written = written.and_then(|mut parser| parser.parse_data_type()).map_err(|_| SqlError::unsupported(ty))?;
        for value in values.rows.iter_mut().filter_map(|row| row.content.get_mut(place)) {
            let given = std::mem::replace(value, ast::Expr::value(ast::Value::Null));
            let is_default = matches!(&given, ast::Expr::Identifier(word)
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"));
            let expr = Box::new(if is_default { value.clone() } else { given });
            *value = ast::Expr::Cast { kind: ast::CastKind::Cast, expr, data_type: written.clone(), format: None };
        }
    }
    Ok(())
}
