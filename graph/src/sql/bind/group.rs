//! Puts an aggregate between a `select`'s input and its expressions.

use super::expr::Context;
use super::{Binder, Bound, Cost};
use crate::Type;
use crate::plan::{Expr, Function};
use crate::sql::relation::{AggregateCall, ColumnId, Relation, deduplicate};
use crate::sql::{Result, SqlError, typing};

/// An aggregate function as it is written, and the column that stands for its value.
pub(super) struct WrittenCall {
    pub output: ColumnId,
    pub function: Function,
    pub argument: Option<Expr>,
    pub distinct: bool,
}

impl Binder<'_> {
    /// `bound` and `having` read the input's columns and the calls'. They come back reading the key's and the calls'.
    pub(super) fn group(
        &mut self,
        mut bound: Bound,
        key_values: Vec<Expr>,
        mut having: Vec<Expr>,
        context: Context,
        input_cost: Cost,
    ) -> Result<Bound> {
        let mut computed: Vec<(ColumnId, Expr)> = Vec::new();
        let mut column_of = |binder: &mut Self, value: Expr| match computed.iter().find(|(_, known)| *known == value) {
            Some((id, _)) => *id,
            None => binder.columns.holding(value, None, &mut computed),
        };
        let mut key: Vec<_> = key_values.iter().map(|value| column_of(self, value.clone())).collect();
        let mut by_key = |part: &Expr| {
            let place = key_values.iter().position(|value| value == part && value.as_constant().is_none())?;
            Some(self.columns.read(key[place]))
        };
        let mut read = Vec::new();
        let items = bound.items.iter_mut().map(|item| &mut item.value);
        for value in items.chain(bound.order.iter_mut().map(|term| &mut term.value)).chain(&mut having) {
            *value = value.replace(&mut by_key);
            read.extend(value.columns());
        }
        deduplicate(&mut read);
        read.retain(|id| !key.contains(id) && context.calls.iter().flatten().all(|call| call.output != *id));
        for id in read {
            let fixes =
                |(primary, all): &(Vec<_>, Vec<_>)| all.contains(&id) && primary.iter().all(|id| key.contains(id));
            if !context.scope.keys.iter().any(fixes) {
                return Err(ungrouped(id, &context));
            }
            key.push(id);
        }
        deduplicate(&mut key);

        let mut calls = Vec::new();
        for WrittenCall { output, function, argument, distinct } in context.calls.unwrap_or_default() {
            let argument = argument.map(|argument| column_of(self, argument));
            calls.push((AggregateCall { output, function, argument }, distinct));
        }
        let aggregate = self.aggregate(bound.input.extend(computed), key, calls, input_cost)?;
        Ok(Bound { input: aggregate.filter(having), ..bound })
    }

    /// Each call comes with whether it is `distinct`.
    ///
    /// Such a call reads the input with duplicates of its key and argument removed. Where calls need different rows,
    /// each kind is a branch of a union, in which the arguments of the other kinds are NULL and so are skipped.
    fn aggregate(
        &mut self,
        input: Relation,
        key: Vec<ColumnId>,
        mut calls: Vec<(AggregateCall, bool)>,
        input_cost: Cost,
    ) -> Result<Relation> {
        let kind = |(call, distinct): &(AggregateCall, bool)| call.argument.filter(|_| *distinct);
        let mut kinds: Vec<_> = calls.iter().map(kind).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let rows = |input: Relation, kind: Option<ColumnId>| match kind {
            Some(argument) => input.distinct(key.iter().copied().chain([argument]).collect()),
            None => input,
        };
        if kinds.len() <= 1 {
            let input = Box::new(rows(input, kinds.pop().flatten()));
            return Ok(Relation::Aggregate { input, key, calls: calls.into_iter().map(|(call, _)| call).collect() });
        }
        let mut inputs = Vec::new();
        for &branch in &kinds {
            self.spend(Cost { terms: input_cost.terms + calls.len(), ..input_cost })?;
            let (mut computed, mut ids) = (Vec::new(), key.clone());
            for call in &calls {
                let value = call.0.argument.map_or_else(|| typing::boolean(true), |id| self.columns.read(id));
                let value = if kind(call) == branch { value } else { Expr::null(value.ty().clone()) };
                ids.push(self.columns.holding(value, None, &mut computed));
            }
            inputs.push((rows(input.clone(), branch).extend(computed), ids));
        }
        let mut columns = key.clone();
        for (call, _) in &mut calls {
            let ty = call.argument.map_or(Type::Boolean, |id| self.columns.ty(id).clone());
            call.argument = Some(self.columns.add(&format!("input of {}", self.columns.name(call.output)), ty));
            columns.extend(call.argument);
        }
        let input = Box::new(Relation::Union { inputs, columns });
        Ok(Relation::Aggregate { input, key, calls: calls.into_iter().map(|(call, _)| call).collect() })
    }
}

fn ungrouped(id: ColumnId, context: &Context) -> SqlError {
    let entries = &context.scope.entries;
    let named = context.reads.iter().find(|(place, _)| entries[*place].value.columns().any(|read| read == id));
    let name = named.map_or("", |(place, _)| &entries[*place].name);
    let error = SqlError::new(format!("column `{name}` must be in `group by`, or inside an aggregate function"));
    named.into_iter().fold(error, |error, (_, location)| error.at(*location))
}
