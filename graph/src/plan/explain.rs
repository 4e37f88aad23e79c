//! Plans as text.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Aggregate, Bound, Edge, Fragment, JoinKind, Origin, Partitions, Plan, Ranking, Route, Set, SortKey, Step};
use super::{Threshold, Top};

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, fragment) in self.fragments.iter().enumerate() {
            writeln!(f, "fragment {index}{}", if fragment.single { " (one actor)" } else { "" })?;
            for edge in &fragment.edges {
                writeln!(f, "  {}", fragment.describe_edge(edge))?;
            }
            for (step, line) in fragment.steps.iter().zip(fragment.describe()) {
                match step.unbounded_state() {
                    Some(state) => writeln!(f, "  {line}  [state grows without bound: {state}]")?,
                    None => writeln!(f, "  {line}")?,
                }
            }
        }
        Ok(())
    }
}

impl Fragment {
    /// One line for each step.
    pub fn describe(&self) -> Vec<String> {
        (0..self.steps.len()).map(|index| self.describe_step(index)).collect()
    }

    fn describe_step(&self, index: usize) -> String {
        let name = |column| self.name(index, column);
        match &self.steps[index] {
            Step::Filter(conditions) => format!("filter {}", list(conditions, ", then ")),
            Step::Project(exprs) => {
                let items = exprs.iter().enumerate().map(|(column, expr)| {
                    let (name, text) = (self.name(index + 1, column), expr.to_string());
                    if *name == text { text } else { format!("{text} as {name}") }
                });
                format!("project {}", columns(items))
            }
            Step::Combine(aggregate) => format!("combine {}", self.describe_groups(index, aggregate)),
            Step::Aggregate(aggregate) => format!("aggregate {}", self.describe_groups(index, aggregate)),
            Step::Join(join) => {
                let is_cross = join.kind == JoinKind::Inner && join.left.key.is_empty();
                let kind = if is_cross { "cross join" } else { join.kind.name() };
                let keys = (join.left.key.iter().zip(&join.right.key).zip(&join.null_safe)).map(
                    |((&left, &right), &null_safe)| {
                        let equals = if null_safe { "is not distinct from" } else { "=" };
                        format!("{} {equals} {}", name(left), name(join.left.input.len() + right))
                    },
                );
                let terms = list(keys.chain(join.conditions.iter().map(ToString::to_string)), ", ");
                if terms.is_empty() { kind.to_owned() } else { format!("{kind} on {terms}") }
            }
            Step::Expand(expand) => {
                let sets = expand.sets.iter().map(|set| match *set {
                    Set::Elements(array) => format!("the elements of {}", name(array)),
                    Set::Series { start, stop, step } => format!("{} to {} by {}", name(start), name(stop), name(step)),
                });
                format!("expand {}", list(sets, ", beside "))
            }
            Step::Repeat(column) => format!("repeat by {}", name(*column)),
            Step::Threshold(Threshold { input, column, keeps_above, keeps_equal, bound }) => {
                let bound = match bound {
                    Bound::Input => name(input.len()).to_string(),
                    Bound::Now(bound) => bound.to_string(),
                    Bound::Watermark(_) => "the watermark".to_owned(),
                };
                let (side, equal) = (if *keeps_above { ">" } else { "<" }, if *keeps_equal { "=" } else { "" });
                format!("keep while {} {side}{equal} {bound}", name(*column))
            }
            Step::Top(Top { rows, ranking, offset, limit, is_numbered }) => {
                let limit = limit.map_or_else(|| "all".to_owned(), |limit| limit.to_string());
                let after = if *offset > 0 { format!(" after {offset}") } else { String::new() };
                let ties = match ranking {
                    Ranking::RowNumber if *is_numbered => " numbered",
                    Ranking::RowNumber => "",
                    Ranking::Rank => " with ties",
                    Ranking::DenseRank => " dense ranks",
                };
                format!("top {limit}{ties}{after}{}", self.describe_partitions(index, rows))
            }
            Step::Window(window) => {
                let calls = (0..window.calls.len()).map(|call| self.name(index + 1, window.rows.input.len() + call));
                format!("window {}{}", list(calls, ", "), self.describe_partitions(index, &window.rows))
            }
            Step::Session(session) => {
                let gap = humantime::format_duration(Duration::from_micros(session.gap.unsigned_abs()));
                format!("sessions with a gap of {gap}{}", self.describe_partitions(index, &session.rows))
            }
            Step::Custom(custom) => format!("operator {:?}", custom.operator),
            Step::Upsert(schema) => match &schema.key {
                Some(key) => format!("upsert by {}", columns(key.iter().copied().map(name))),
                None => "upsert by the whole row".to_owned(),
            },
        }
    }

    fn describe_partitions(&self, index: usize, rows: &Partitions) -> String {
        let term =
            |term: &SortKey| format!("{}{}", self.name(index, term.column), if term.descending { " desc" } else { "" });
        let order = list(rows.order.iter().map(term), ", ");
        let key = list(rows.key.iter().map(|column| self.name(index, *column)), ", ");
        let clauses = [(" ordered by ", order), (" for each ", key)].into_iter();
        clauses.filter(|(_, terms)| !terms.is_empty()).map(|(words, terms)| format!("{words}{terms}")).collect()
    }

    fn describe_groups(&self, index: usize, aggregate: &Aggregate) -> String {
        let calls = list(aggregate.calls.iter().map(|call| &call.label), ", ");
        let key = list((0..aggregate.key.len()).map(|column| self.name(index + 1, column)), ", ");
        match (calls.is_empty(), key.is_empty()) {
            (true, true) => "into one row".to_owned(),
            (true, false) => format!("distinct {key}"),
            (false, true) => calls,
            (false, false) => format!("{calls} by {key}"),
        }
    }

    /// Where one of its edges comes from, and how the rows are spread.
    pub fn describe_edge(&self, edge: &Edge) -> String {
        let (side, offset) = match self.steps.first() {
            Some(Step::Join(_)) if edge.port == 0 => ("left ", 0),
            Some(Step::Join(join)) => ("right ", join.left.input.len()),
            Some(Step::Threshold(threshold)) if edge.port == 1 => ("bound ", threshold.input.len()),
            Some(Step::Custom(custom)) => {
                ("", custom.ports[..edge.port].iter().map(|(columns, _)| columns.len()).sum())
            }
            _ => ("", 0),
        };
        let name = |column| self.name(0, offset + column);
        let origin = match &edge.from {
            Origin::Relation { name: relation, columns: read } => {
                format!("{relation} ({})", columns((0..read.len()).map(name)))
            }
            Origin::Fragment(index) => format!("fragment {index}"),
            Origin::Values(batch) if batch.num_rows() == 1 => "1 constant row".to_owned(),
            Origin::Values(batch) => format!("{} constant rows", batch.num_rows()),
            Origin::Changes => "its inserts and deletes".to_owned(),
        };
        match &edge.route {
            Route::Any => format!("{side}from {origin}"),
            Route::Hash(key) => format!("{side}from {origin}, hashed by {}", columns(key.iter().copied().map(name))),
        }
    }

    /// The name of a column that enters a step.
    fn name(&self, step: usize, column: usize) -> Arc<str> {
        let name = self.names.get(step).and_then(|names| names.get(column));
        name.cloned().unwrap_or_else(|| format!("#{column}").into())
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn columns(items: impl IntoIterator<Item = impl ToString>) -> String {
    Some(list(items, ", ")).filter(|text| !text.is_empty()).unwrap_or_else(|| "no columns".to_owned())
}
