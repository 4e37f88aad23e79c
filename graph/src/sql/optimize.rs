//! Moves conditions towards the scans, orders inner joins, and finds their keys.
//!
//! One rule keeps errors right: a condition that can fail stays where it was written, behind every filter and join
//! that may guard it. The exception is an equality that is a join's only possible key. No choice depends on the data,
//! so the same SQL always lays out its state in the same way.

use std::collections::BTreeSet;

use super::relation::{ColumnId, Columns, JoinNode, Relation};
use crate::Type;
use crate::plan::expr::{Comparison, Operation};
use crate::plan::{Expr, JoinKind};

pub(super) fn optimize(relation: Relation, columns: &mut Columns) -> Relation {
    Optimizer { columns }.place(relation, Vec::new())
}

struct Optimizer<'a> {
    columns: &'a mut Columns,
}

/// One side of a join.
struct Side {
    relation: Relation,
    has: BTreeSet<ColumnId>,
}

impl Side {
    fn covers(&self, expr: &Expr) -> bool {
        expr.columns().all(|id| self.has.contains(&id))
    }
}

impl Optimizer<'_> {
    /// `relation`, filtered by `conditions`.
    fn place(&mut self, relation: Relation, mut conditions: Vec<Expr>) -> Relation {
        match relation {
            Relation::Scan { .. } | Relation::Values { .. } => relation.filter(conditions),
            Relation::Filter { input, conditions: mut first } => {
                first.append(&mut conditions);
                self.place(*input, first)
            }
            Relation::Extend { input, computed } => {
                let new: BTreeSet<_> = computed.iter().map(|(id, _)| *id).collect();
                let below = take_safe(&mut conditions, |condition| condition.columns().all(|id| !new.contains(&id)));
                self.place(*input, below).extend(computed).filter(conditions)
            }
            Relation::Aggregate { input, key, calls } => {
                // With no key there is a row even when the input has none, so not even `false` can go below.
                let on_key = |condition: &Expr| !key.is_empty() && condition.columns().all(|id| key.contains(&id));
                let input = Box::new(self.place(*input, take_safe(&mut conditions, on_key)));
                Relation::Aggregate { input, key, calls }.filter(conditions)
            }
            Relation::Union { inputs, columns } => {
                let inputs = inputs.into_iter().map(|(input, ids)| (self.place(input, Vec::new()), ids)).collect();
                Relation::Union { inputs, columns }.filter(conditions)
            }
            Relation::Join(join) if join.kind == JoinKind::Left => {
                let JoinNode { left, right, conditions: mut on, .. } = *join;
                let (left, right) = (self.side(left, &mut conditions), self.side(right, &mut on));
                self.join(JoinKind::Left, left, right, on).relation.filter(conditions)
            }
            Relation::Join(_) => self.inner_joins(relation, conditions),
        }
    }

    /// Gives a join's input those of `conditions` that it can safely apply alone.
    fn side(&mut self, relation: Relation, conditions: &mut Vec<Expr>) -> Side {
        let mut side = Side { has: relation.columns(), relation };
        let own = take_safe(conditions, |condition| side.covers(condition));
        side.relation = self.place(side.relation, own);
        side
    }

    /// Joins the inputs in the order written, but takes first one that an equality links to those already joined.
    fn inner_joins(&mut self, relation: Relation, outer: Vec<Expr>) -> Relation {
        let (mut inputs, mut conditions) = (Vec::new(), Vec::new());
        flatten(relation, &mut inputs, &mut conditions);
        conditions.extend(outer);
        let mut waiting: Vec<_> = inputs.into_iter().map(|input| self.side(input, &mut conditions)).collect();
        let mut joined = waiting.remove(0);
        while !waiting.is_empty() {
            let links = conditions.iter().filter_map(|condition| {
                let (a, b) = equality(condition)?;
                let other = [(a, b), (b, a)].into_iter().find(|(near, _)| joined.covers(near))?.1;
                Some((condition.is_fallible(), waiting.iter().position(|side| side.covers(other))?))
            });
            let next = waiting.remove(links.min().map_or(0, |(_, index)| index));
            let ready =
                |condition: &Expr| condition.columns().all(|id| joined.has.contains(&id) || next.has.contains(&id));
            let is_key = |condition: &Expr| key(condition, &joined, &next).is_some();
            let keyed = conditions.iter().any(|condition| !condition.is_fallible() && is_key(condition));
            // A key that can fail brings with it the conditions before it, which may be its guards.
            let early = match conditions.iter().rposition(is_key) {
                _ if waiting.is_empty() => conditions.len(),
                Some(last_key) if !keyed => last_key + 1,
                _ => 0,
            };
            let mut on: Vec<_> = conditions.extract_if(..early, |condition| ready(condition)).collect();
            on.extend(take_safe(&mut conditions, ready));
            joined = self.join(JoinKind::Inner, joined, next, on);
        }
        joined.relation
    }

    fn join(&mut self, kind: JoinKind, mut left: Side, mut right: Side, mut conditions: Vec<Expr>) -> Side {
        let is_key = |condition: &Expr| key(condition, &left, &right).is_some();
        let mut equalities = take_safe(&mut conditions, is_key);
        let mut guards = Vec::new();
        if equalities.is_empty()
            && let Some(first) = conditions.iter().position(is_key)
        {
            equalities.push(conditions.remove(first));
            guards.extend(conditions.extract_if(..first, |guard| left.covers(guard) || right.covers(guard)));
        }
        let (left_guards, right_guards): (Vec<_>, _) = guards.into_iter().partition(|guard| left.covers(guard));
        let (mut keys, mut left_computed, mut right_computed) = (Vec::new(), Vec::new(), Vec::new());
        for (a, b) in equalities.iter().filter_map(|condition| key(condition, &left, &right)) {
            keys.push((
                self.columns.holding(guarded(a, &left_guards), None, &mut left_computed),
                self.columns.holding(guarded(b, &right_guards), None, &mut right_computed),
            ));
        }
        left.has.append(&mut right.has);
        let join = JoinNode {
            kind,
            left: left.relation.extend(left_computed),
            right: right.relation.extend(right_computed),
            keys,
            conditions,
        };
        Side { relation: Relation::Join(Box::new(join)), has: left.has }
    }
}

/// Removes the conditions that cannot fail and that `wanted` picks.
fn take_safe(conditions: &mut Vec<Expr>, wanted: impl Fn(&Expr) -> bool) -> Vec<Expr> {
    conditions.extract_if(.., |condition| !condition.is_fallible() && wanted(condition)).collect()
}

fn flatten(relation: Relation, inputs: &mut Vec<Relation>, conditions: &mut Vec<Expr>) {
    match relation {
        Relation::Join(join) if join.kind == JoinKind::Inner => {
            flatten(join.left, inputs, conditions);
            flatten(join.right, inputs, conditions);
            conditions.extend(join.conditions);
        }
        other => inputs.push(other),
    }
}

/// The two sides of an `=`, if each reads a column.
fn equality(condition: &Expr) -> Option<(&Expr, &Expr)> {
    match (condition.operation(), condition.arguments()) {
        // Equal intervals need not have equal parts, so they would not hash alike.
        (Operation::Compare(Comparison::Equal), [a, b]) if *a.ty() != Type::Interval => {
            a.columns().next().and(b.columns().next()).map(|_| (a, b))
        }
        _ => None,
    }
}

/// The left and right key that a condition equates, if it does.
fn key<'a>(condition: &'a Expr, left: &Side, right: &Side) -> Option<(&'a Expr, &'a Expr)> {
    let (a, b) = equality(condition)?;
    [(a, b), (b, a)].into_iter().find(|(a, b)| left.covers(a) && right.covers(b))
}

/// A key that is NULL, and so matches nothing, unless the guards hold. A left join still emits the row.
fn guarded(key: &Expr, guards: &[Expr]) -> Expr {
    let guard = match guards {
        [] => return key.clone(),
        [guard] => guard.clone(),
        _ => Expr::apply(Operation::And, guards.to_vec(), Type::Boolean),
    };
    Expr::apply(Operation::Case, vec![guard, key.clone(), Expr::null(key.ty().clone())], key.ty().clone())
}
