//! From SQL text to a [`Plan`].
//!
//! `sqlparser` reads the text. `bind` resolves its names into a tree of relations, with `typing` choosing PostgreSQL's
//! types and casts and `subquery` turning subqueries into joins. `optimize` places conditions and orders joins, which
//! gives a `Tree`. `lower` cuts that into fragments, or `flink` writes it as Flink's SQL.
//!
//! DataFusion's binder is not used, as it changes answers: after `z left join a using (k)` its `*` gives `a.k`,
//! which is NULL for a row with no match. It also refuses `select k, k`, and its types are not PostgreSQL's.

mod bind;
mod budget;
mod error;
pub(crate) mod flink;
mod lookup;
mod lower;
mod now;
mod optimize;
mod parameter;
mod parse;
mod prepared;
mod quote;
mod references;
mod relation;
mod request;
mod respell;
pub mod statement;
mod subquery;
mod system;
mod terms;
#[cfg(test)]
mod tests;
mod typing;

use std::collections::{BTreeMap, BTreeSet};

use sqlparser::ast;

use self::bind::{Binder, Bound, Purpose};
pub use self::error::SqlError;
pub use self::parameter::Parameter;
pub(crate) use self::parse::normalize;
pub use self::prepared::{Lookup, Sought};
pub use self::quote::{quoted, quoted_if_needed};
use self::relation::{ColumnId, Columns, Relation};
pub use self::request::{Planned, Request};
pub use self::system::mentions_system;
use crate::Schema;
use crate::logic::{Logic, Versions};
use crate::plan::Plan;

type Result<T> = std::result::Result<T, SqlError>;

/// The relations that a `select` reads, each once, in order, with unquoted names in lower case.
pub(crate) fn references(sql: &str) -> Result<Vec<String>> {
    parse::with_query(sql, references::of)
}

/// Plans a view over relations with these schemas.
pub fn plan_view(sql: &str, schemas: &BTreeMap<String, Schema>) -> Result<Plan> {
    plan_view_with(sql, schemas, &Logic::default()).map(|(plan, _)| plan)
}

/// As [`plan_view`], with a program's functions. It also gives the versions of those that are called.
pub(crate) fn plan_view_with(sql: &str, schemas: &BTreeMap<String, Schema>, logic: &Logic) -> Result<(Plan, Versions)> {
    parse::with_query(sql, |query| {
        let mut binder = Binder::new(schemas, logic, Purpose::View);
        let bound = binder.statement(query)?;
        let mut names = BTreeSet::new();
        if let Some(item) = bound.items.iter().find(|item| !names.insert(&item.name)) {
            return Err(SqlError::new(format!("the view has two columns named `{}`", item.name))
                .help("give each its own name with `as`")
                .at(item.location));
        }
        let versions = std::mem::take(&mut binder.versions);
        Ok((lower::lower(Tree::new(binder, bound)?, Purpose::View), versions))
    })
}

/// A statement with its conditions in their places and its joins in order.
struct Tree {
    relation: Relation,
    columns: Columns,
    /// The columns that it gives.
    output: Vec<ColumnId>,
    /// What it calls them.
    names: Vec<String>,
}

impl Tree {
    fn new(binder: Binder, bound: Bound) -> Result<Self> {
        let mut columns = binder.columns;
        let names = bound.items.iter().map(|item| item.name.clone()).collect();
        let (relation, output) = bound.into_relation(&mut columns);
        let relation = optimize::optimize(relation, &mut columns);
        binder.clock.map_or(Ok(()), |location| now::check(&relation, location))?;
        Ok(Self { relation, columns, output, names })
    }
}

/// An identifier's name: as written if it is quoted, and otherwise in lower case.
fn fold(identifier: &ast::Ident) -> String {
    if identifier.quote_style.is_some() { identifier.value.clone() } else { identifier.value.to_lowercase() }
}
