//! A view's checked tree of relations as one Flink SQL query.
//!
//! Each node becomes a step of a `WITH`, and carries only the columns that are read further on. Subqueries are joins
//! by now and every cast is explicit, so little is left to Flink's binder, whose rules are not PostgreSQL's.

mod aggregate;
mod expr;
mod function;
mod join;
mod number;
mod series;
mod time;
mod top;
mod window;

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::ArrayRef;

use self::window::Closing;
use super::bind::{Binder, Purpose};
use super::relation::{ColumnId, Columns, Computed, Needed, Relation, with, with_reads};
use super::{Tree, parse};
use crate::flink::Refusal;
use crate::flink::spelling::{self, list};
use crate::logic::Logic;
use crate::plan::Expr;
use crate::{Emit, Schema};

type Result<T = String> = std::result::Result<T, Refusal>;

/// The query of a view that has been checked on the same `schemas`. `timed` names the sources that have a watermark.
pub(crate) fn translate(sql: &str, schemas: &BTreeMap<String, Schema>, emit: Emit, timed: &BTreeSet<&str>) -> Result {
    let translated = parse::with_query(sql, |query| {
        let logic = Logic::default();
        let mut binder = Binder::new(schemas, &logic, Purpose::View);
        let bound = binder.statement(query)?;
        let Tree { relation, columns, output, names } = Tree::new(binder, bound)?;
        let mut query = Query { columns, schemas, values: values_in(&relation), closing: None, steps: Vec::new() };
        let closing = (emit == Emit::OnClose).then(|| query.closing_of(&relation, timed)).transpose();
        Ok(closing.and_then(|closing| {
            query.closing = closing;
            query.finish(relation, &output, &names)
        }))
    });
    translated.map_err(|error| Refusal::new(format!("SQL with a fault ({error})")))?
}

/// What each computed column is.
fn values_in(relation: &Relation) -> BTreeMap<ColumnId, Expr> {
    let computed =
        |node: &Relation| if let Relation::Extend { computed, .. } = node { computed.clone() } else { Vec::new() };
    relation.nodes().flat_map(computed).collect()
}

struct Query<'a> {
    columns: Columns,
    schemas: &'a BTreeMap<String, Schema>,
    values: BTreeMap<ColumnId, Expr>,
    closing: Option<Closing>,
    steps: Vec<String>,
}

/// A step that later ones can read.
#[derive(Clone)]
struct Rows {
    name: String,
    /// In the order that Weir's own operators have them, which is the order in which they break ties.
    columns: Vec<ColumnId>,
    append_only: bool,
}

impl Query<'_> {
    fn finish(mut self, relation: Relation, output: &[ColumnId], names: &[String]) -> Result {
        let rows = self.rows(relation, &output.iter().copied().collect())?;
        let item = |(id, name): (&ColumnId, &String)| {
            Ok(format!("{} AS {}", spelling::cast(&self.name(*id), self.columns.ty(*id))?, spelling::name(name)))
        };
        let items = output.iter().zip(names).map(item).collect::<Result<Vec<_>>>()?;
        Ok(format!("WITH\n{}\nSELECT {}\nFROM {}", self.steps.join(",\n"), items.join(", "), rows.name))
    }

    /// A step with at least those of the relation's columns that are `needed`.
    fn rows(&mut self, relation: Relation, needed: &Needed) -> Result<Rows> {
        match relation {
            Relation::Scan { name, columns, append_only, .. } => {
                let own = self.schemas[&name].columns.iter().zip(columns).filter(|(_, id)| needed.contains(id));
                let mut items: Vec<_> = own.map(|(column, id)| (id, spelling::name(&column.name))).collect();
                let from = match &self.closing {
                    Some(closing) => closing.scan(&name, &mut items),
                    None => spelling::name(&name),
                };
                Ok(self.select(items, &from, append_only))
            }
            Relation::Values { columns, rows } => self.constants(columns, rows, needed),
            Relation::Filter { input, conditions } => {
                let rows = self.rows(*input, &with_reads(needed, &conditions))?;
                let from = format!("{} WHERE {}", rows.name, self.all_of(&conditions)?);
                Ok(self.select(self.kept(&rows, needed), &from, rows.append_only))
            }
            Relation::Extend { input, computed } => self.extend(*input, computed, needed),
            Relation::Expand { input, sets, ordinality } => self.expand(*input, &sets, ordinality, needed),
            Relation::Repeat { input, count } => {
                let rows = self.rows(*input, &with(needed, [count]))?;
                let (name, count) = (&rows.name, self.name(count));
                let copies = format!("UNNEST(SPLIT(REPEAT('x', CAST({count} AS INT)), '')) AS copies (`one`)");
                let from = format!("{name} CROSS JOIN {copies} WHERE {count} > 0");
                Ok(self.select(self.kept(&rows, needed), &from, rows.append_only))
            }
            Relation::Aggregate { input, key, calls } => self.aggregate(*input, key, calls, needed),
            Relation::Ordered(node) => self.ordered(*node, needed),
            Relation::Join(join) => self.join(*join, needed),
            Relation::Union { inputs, columns } => self.union(inputs, &columns, needed),
        }
    }

    fn extend(&mut self, input: Relation, mut computed: Computed, needed: &Needed) -> Result<Rows> {
        computed.retain(|(id, _)| needed.contains(id) && !self.is_given_by_flink(*id));
        let rows = self.rows(input, &with_reads(needed, computed.iter().map(|(_, value)| value)))?;
        if computed.is_empty() {
            return Ok(rows);
        }
        let mut items = self.kept(&rows, needed);
        for (id, value) in &computed {
            items.push((*id, self.typed(value)?));
        }
        Ok(self.select(items, &rows.name, rows.append_only))
    }

    fn constants(&mut self, mut columns: Vec<(ColumnId, ArrayRef)>, count: usize, needed: &Needed) -> Result<Rows> {
        columns.retain(|(id, _)| needed.contains(id));
        let row = |row: usize| {
            let value = |(id, array): &(ColumnId, ArrayRef)| {
                let ty = self.columns.ty(*id).clone();
                self.typed(&if row < count { Expr::constant(array.slice(row, 1), ty) } else { Expr::null(ty) })
            };
            let values = [Ok((row < count).to_string().to_uppercase())].into_iter().chain(columns.iter().map(value));
            Ok(format!("({})", values.collect::<Result<Vec<_>>>()?.join(", ")))
        };
        let rows = (0..count.max(1)).map(row).collect::<Result<Vec<_>>>()?.join(", ");
        let items = self.same(columns.iter().map(|(id, _)| *id));
        let names = list(["is_row".to_owned()].into_iter().chain(items.iter().map(|(_, name)| name.clone())), ", ");
        Ok(self.select(items, &format!("(VALUES {rows}) AS constants ({names}) WHERE is_row"), true))
    }

    fn union(&mut self, inputs: Vec<(Relation, Vec<ColumnId>)>, columns: &[ColumnId], needed: &Needed) -> Result<Rows> {
        let (mut branches, mut append_only) = (Vec::new(), true);
        for (input, ids) in inputs {
            let wanted: Vec<_> = columns.iter().copied().zip(ids).filter(|(id, _)| needed.contains(id)).collect();
            let rows = self.rows(input, &wanted.iter().map(|(_, own)| *own).collect())?;
            let items: Vec<_> = wanted.iter().map(|(id, own)| (*id, self.name(*own))).collect();
            branches.push(format!("SELECT {} FROM {}", self.items(&items), rows.name));
            append_only &= rows.append_only;
        }
        let columns = columns.iter().copied().filter(|id| needed.contains(id)).collect();
        Ok(self.step(branches.join(" UNION ALL "), columns, append_only))
    }

    fn select(&mut self, items: Vec<(ColumnId, String)>, from: &str, append_only: bool) -> Rows {
        let query = format!("SELECT {} FROM {from}", self.items(&items));
        self.step(query, items.into_iter().map(|(id, _)| id).collect(), append_only)
    }

    /// No relation's name has a space, so a step hides none.
    fn step(&mut self, query: String, columns: Vec<ColumnId>, append_only: bool) -> Rows {
        let name = format!("`step {}`", self.steps.len() + 1);
        self.steps.push(format!("  {name} AS ({query})"));
        Rows { name, columns, append_only }
    }

    /// A select list. Flink has no rows of no columns.
    fn items(&self, items: &[(ColumnId, String)]) -> String {
        let item = |(id, value): &(ColumnId, String)| match self.name(*id) {
            name if name == *value => name,
            name => format!("{value} AS {name}"),
        };
        if items.is_empty() { format!("TRUE AS unit_{}", self.steps.len()) } else { list(items.iter().map(item), ", ") }
    }

    fn same(&self, ids: impl IntoIterator<Item = ColumnId>) -> Vec<(ColumnId, String)> {
        ids.into_iter().map(|id| (id, self.name(id))).collect()
    }

    fn kept(&self, rows: &Rows, needed: &Needed) -> Vec<(ColumnId, String)> {
        self.same(rows.columns.iter().copied().filter(|id| needed.contains(id)))
    }

    /// A word of the column's own name, then its id. That is unique, and never a keyword.
    fn name(&self, id: ColumnId) -> String {
        let in_word = |character: &char| character.is_ascii_alphabetic() || *character == '_';
        let word: String = self.columns.name(id).chars().take_while(in_word).take(24).collect();
        format!("{}_c{id}", if word.is_empty() { "value" } else { &word })
    }
}
