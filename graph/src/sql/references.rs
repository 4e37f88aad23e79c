//! Finds the relations that a query reads, before any schema is known.

use sqlparser::ast::{Query, SetExpr, TableFactor, TableWithJoins};

use super::bind::{relation_name, union_parts};
use super::fold;

pub(super) fn of(query: &Query) -> Vec<String> {
    let mut walk = Walk::default();
    walk.query(query);
    walk.found
}

#[derive(Default)]
struct Walk {
    /// The names that `with` clauses define here.
    hidden: Vec<String>,
    found: Vec<String>,
}

impl Walk {
    fn query(&mut self, query: &Query) {
        let outer = self.hidden.len();
        if let Some(with) = &query.with {
            if with.recursive {
                self.hidden.extend(with.cte_tables.iter().map(|cte| fold(&cte.alias.name)));
            }
            for cte in &with.cte_tables {
                self.query(&cte.query);
                self.hidden.push(fold(&cte.alias.name));
            }
        }
        self.body(&query.body);
        self.hidden.truncate(outer);
    }

    fn body(&mut self, body: &SetExpr) {
        match body {
            SetExpr::Select(select) => select.from.iter().for_each(|table| self.joined(table)),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { .. } => union_parts(body).into_iter().for_each(|(_, part)| self.body(part)),
            _ => {}
        }
    }

    fn joined(&mut self, table: &TableWithJoins) {
        for factor in [&table.relation].into_iter().chain(table.joins.iter().map(|join| &join.relation)) {
            match factor {
                TableFactor::Table { name, args: None, .. } => {
                    if let Ok(identifier) = relation_name(name)
                        && let folded = fold(identifier)
                        && (name.0.len() > 1 || !self.hidden.contains(&folded))
                        && !self.found.contains(&folded)
                    {
                        self.found.push(folded);
                    }
                }
                TableFactor::Derived { subquery, .. } => self.query(subquery),
                TableFactor::NestedJoin { table_with_joins, .. } => self.joined(table_with_joins),
                _ => {}
            }
        }
    }
}
