//! Puts an aggregate between a `select`'s input and its expressions.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::Int64Array;

use super::aggregate::BoundCall;
use super::expr::Context;
use super::grouping::Groups;
use super::{Binder, Pending};
use crate::Type;
use crate::plan::{Call, Expr, Function};
use crate::sql::relation::{ColumnId, Computed, Relation, Reusable, call_columns, deduplicate};
use crate::sql::{Result, SqlError, terms, typing};

/// A call whose inputs are columns.
struct PlacedCall {
    output: ColumnId,
    call: Call,
    /// If it is `distinct`, the columns that it reads.
    distinct: Option<BTreeSet<ColumnId>>,
}

/// Several grouping sets are one aggregate: each row is repeated for each set, with NULL for the terms that are not in it.
struct Sets {
    /// The column that numbers them from 1.
    number: ColumnId,
    /// The numbers of those with no terms, which have a row even if the input has none.
    empty: Vec<i64>,
}

impl Binder<'_> {
    /// `exprs` read the input's columns and the calls'. They come back reading the key's and the calls'.
    pub(super) fn group(
        &mut self,
        mut rows: Relation,
        groups: Groups,
        exprs: Vec<&mut Expr>,
        mut context: Context,
    ) -> Result<Relation> {
        let mut computed = Computed::new();
        let mut key: Vec<_> =
            groups.terms.iter().map(|term| self.columns.sharing(term.clone(), &mut computed)).collect();
        let mut calls = Vec::new();
        for (output, BoundCall { mut call, inputs, distinct, .. }) in context.calls.take().unwrap_or_default() {
            let inputs: Vec<_> = inputs.into_iter().map(|input| self.columns.sharing(input, &mut computed)).collect();
            call_columns(&mut call).into_iter().for_each(|place| *place = inputs[*place]);
            calls.push(PlacedCall { output, call, distinct: distinct.then(|| inputs.into_iter().collect()) });
        }
        self.complete(&mut rows, computed.iter_mut().map(|(_, value)| value).collect())?;
        rows = rows.extend(computed);
        let sets = (groups.sets.len() > 1).then(|| self.repeat_for_sets(&mut rows, &groups, &mut key)).transpose()?;

        let mut read = Vec::new();
        for value in exprs {
            *value = self.by_key(value, &groups, &key, sets.as_ref())?;
            read.extend(value.columns());
        }
        key.extend(sets.as_ref().map(|sets| sets.number));
        deduplicate(&mut read);
        read.retain(|id| !key.contains(id) && calls.iter().all(|call| call.output != *id));
        for id in read {
            let fixes =
                |(primary, all): &(Vec<_>, Vec<_>)| all.contains(&id) && primary.iter().all(|id| key.contains(id));
            if !context.scope.keys.iter().any(fixes) {
                return Err(ungrouped(id, &context));
            }
            key.push(id);
        }
        deduplicate(&mut key);
        self.aggregate(rows, key, calls, sets.filter(|sets| !sets.empty.is_empty()))
    }

    /// Repeats the rows, and points `key` at the columns that are NULL where a set lacks them.
    fn repeat_for_sets(&mut self, rows: &mut Relation, groups: &Groups, key: &mut [ColumnId]) -> Result<Sets> {
        self.budget.spend(0, groups.sets.len() * key.len())?;
        let (mut bounds, mut masked) = (Computed::new(), Computed::new());
        let (number, series) =
            self.columns.counting("grouping set", terms::bigint(groups.sets.len() as i64), &mut bounds);
        for (place, id) in key.iter_mut().enumerate() {
            if !groups.sets.iter().all(|set| set.contains(&place)) {
                let is_in = self.by_set(groups.sets.iter().map(|set| typing::boolean(set.contains(&place))), number)?;
                let value = terms::only_if(&[is_in], self.columns.read(*id));
                *id = self.columns.add_like(*id);
                masked.push((*id, value));
            }
        }
        rows.update(|rows| rows.extend(bounds).expand(vec![(number, series)], None).extend(masked));
        let empty = (1..).zip(&groups.sets).filter(|(_, set)| set.is_empty()).map(|(number, _)| number).collect();
        Ok(Sets { number, empty })
    }

    /// The one of `values` that belongs to a row's grouping set.
    fn by_set(&self, values: impl Iterator<Item = Expr>, number: ColumnId) -> Result<Expr> {
        typing::subscript(typing::array(values.collect())?, self.columns.read(number))
    }

    /// `value`, reading the key wherever it has a term of `group by`, and with each `grouping(…)` worked out.
    fn by_key(&self, value: &Expr, groups: &Groups, key: &[ColumnId], sets: Option<&Sets>) -> Result<Expr> {
        let place = |part: &Expr| groups.terms.iter().position(|term| self.is_same(term, part));
        let mut groupings = terms::Substitution::new();
        for (id, call, _) in self.pending_in(value).filter(|(.., call)| **call == Pending::Grouping) {
            let Some(places) = call.arguments().iter().map(place).collect::<Option<Vec<_>>>() else {
                return Err(SqlError::new("the arguments of `grouping` must be terms of `group by`"));
            };
            let absent =
                |set: &BTreeSet<_>| places.iter().fold(0, |bits, place| 2 * bits + i64::from(!set.contains(place)));
            let bits = match sets {
                Some(sets) => self.by_set(groups.sets.iter().map(|set| typing::integer(absent(set))), sets.number)?,
                None => typing::integer(0),
            };
            groupings.insert(id, bits);
        }
        Ok(value.replace(&mut |part| match terms::placeholder_id(part).and_then(|id| groupings.get(&id)) {
            Some(bits) => Some(bits.clone()),
            None => place(part).filter(|_| part.as_constant().is_none()).map(|place| self.columns.read(key[place])),
        }))
    }

    /// A `distinct` call reads the input with duplicates of its key and arguments removed. Where calls need different
    /// rows, each kind is a branch of a union, in which the inputs of the other kinds are NULL and so are passed over.
    /// A last branch, with no input of any call, keeps the groups of the `totals` alive.
    fn aggregate(
        &mut self,
        input: Relation,
        key: Vec<ColumnId>,
        mut calls: Vec<PlacedCall>,
        totals: Option<Sets>,
    ) -> Result<Relation> {
        let mut kinds: BTreeSet<_> = calls.iter().map(|call| call.distinct.clone()).collect();
        kinds.extend(kinds.is_empty().then_some(None));
        let rows = |input: Relation, kind: &Option<BTreeSet<ColumnId>>| match kind {
            Some(columns) => input.distinct(key.iter().chain(columns).copied().collect()),
            None => input,
        };
        let plain = |calls: Vec<PlacedCall>| calls.into_iter().map(|call| (call.output, call.call)).collect();
        if let Some(kind) = kinds.first().filter(|_| kinds.len() == 1 && totals.is_none()) {
            return Ok(rows(input, kind).aggregate(key.clone(), plain(calls)));
        }

        // Where another branch keeps each group alive, one for functions that pass over NULL can do without it.
        let sees_null =
            |call: &&PlacedCall| matches!(call.call.function, Function::ArrayAgg { .. }) || call.call.merge.is_some();
        let with_null: BTreeSet<_> = calls.iter().filter(sees_null).map(|call| call.distinct.clone()).collect();
        let drops_null = |kind: &Option<BTreeSet<_>>| kinds.contains(&None) && !with_null.contains(kind);

        // Each input of each call, with the kind that gives it.
        let (mut columns, mut slots) = (key.clone(), Vec::new());
        for PlacedCall { call, distinct, .. } in &mut calls {
            let always = self.columns.add("true", Type::Boolean);
            match &mut call.function {
                Function::ArrayAgg { filter } => filter.get_or_insert(always),
                _ => call.argument.get_or_insert(always),
            };
            for id in call_columns(call) {
                slots.push((
                    distinct.clone(),
                    if *id == always { typing::boolean(true) } else { self.columns.read(*id) },
                ));
                *id = self.columns.add_like(*id);
                columns.push(*id);
            }
        }
        let null = |value: &Expr| Expr::null(value.ty().clone());
        let key_values: Vec<_> = key.iter().map(|id| self.columns.read(*id)).collect();
        let (mut input, mut branches) = (Reusable::new(input), Vec::new());
        for kind in &kinds {
            self.budget.spend(0, columns.len())?;
            let (copy, renaming) = input.read(&mut self.columns, &mut self.budget)?;
            let copy = match kind {
                Some(read) => {
                    let only = read.first().filter(|_| read.len() == 1 && drops_null(kind));
                    let present = only.map(|id| terms::is_not_null(self.columns.read(renaming.id(*id))));
                    let distinct = key.iter().chain(read).map(|id| renaming.id(*id)).collect();
                    copy.filter(present.into_iter().collect()).distinct(distinct)
                }
                None => copy,
            };
            let inputs = slots.iter().map(|(own, value)| if own == kind { value.clone() } else { null(value) });
            let values = key_values.iter().cloned().chain(inputs).map(|value| renaming.expr(&value));
            branches.push(self.branch(copy, values));
        }
        if let Some(Sets { number, empty }) = totals {
            let own = self.columns.add_like(number);
            let numbers =
                Relation::Values { rows: empty.len(), columns: vec![(own, Arc::new(Int64Array::from(empty)))] };
            let own = self.columns.read(own);
            let all = key_values.iter().chain(slots.iter().map(|(_, value)| value));
            let values = all.map(|value| if value.as_column() == Some(number) { own.clone() } else { null(value) });
            branches.push(self.branch(numbers, values));
        }
        Ok(Relation::Union { inputs: branches, columns }.aggregate(key.clone(), plain(calls)))
    }

    fn branch(&mut self, rows: Relation, values: impl Iterator<Item = Expr>) -> (Relation, Vec<ColumnId>) {
        let mut computed = Computed::new();
        let ids = values.map(|value| self.columns.holding(value, None, &mut computed)).collect();
        (rows.extend(computed), ids)
    }
}

fn ungrouped(id: ColumnId, context: &Context) -> SqlError {
    let entries = &context.scope.entries;
    let named = context.reads.iter().find(|(place, _)| entries[*place].value.columns().any(|read| read == id));
    let name = named.map_or("", |(place, _)| &entries[*place].name);
    let error = SqlError::new(format!("column `{name}` must be in `group by`, or inside an aggregate function"));
    named.into_iter().fold(error, |error, (_, location)| error.at(*location))
}
