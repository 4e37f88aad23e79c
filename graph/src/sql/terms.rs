//! Builds and takes apart the expressions that the planner writes itself, whose types are already right.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::{Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType};

use super::relation::ColumnId;
use super::typing::{boolean, is_null};
use crate::Type;
use crate::plan::Expr;
use crate::plan::expr::{Arithmetic, Comparison, Operation, digits};

/// What to put in the place of some columns and placeholders.
pub(super) type Substitution = BTreeMap<ColumnId, Expr>;

pub(super) fn bigint(value: i64) -> Expr {
    Expr::constant(Arc::new(Int64Array::from(vec![value])), Type::Bigint)
}

pub(super) fn compare(comparison: Comparison, left: Expr, right: Expr) -> Expr {
    Expr::apply(Operation::Compare(comparison), vec![left, right], Type::Boolean)
}

pub(super) fn is_positive(count: Expr) -> Expr {
    compare(Comparison::Greater, count, bigint(0))
}

pub(super) fn not(condition: Expr) -> Expr {
    Expr::apply(Operation::Not, vec![condition], Type::Boolean)
}

/// `condition is true`, or `is false`.
pub(super) fn is(condition: Expr, truth: bool) -> Expr {
    compare(Comparison::NotDistinct, condition, boolean(truth))
}

pub(super) fn is_not_null(value: Expr) -> Expr {
    not(is_null(value))
}

pub(super) fn and(terms: Vec<Expr>) -> Expr {
    connect(Operation::And, terms)
}

pub(super) fn or(terms: Vec<Expr>) -> Expr {
    connect(Operation::Or, terms)
}

fn connect(operation: Operation, mut terms: Vec<Expr>) -> Expr {
    match terms.len() {
        0 => boolean(operation == Operation::And),
        1 => terms.remove(0),
        _ => Expr::apply(operation, terms, Type::Boolean),
    }
}

/// True where a filter with these conditions keeps the row. `and` alone would go on past a NULL.
pub(super) fn all_hold(conditions: &[Expr]) -> Expr {
    let last_fallible = conditions.iter().rposition(Expr::is_fallible).unwrap_or(0);
    let (guards, rest) = conditions.split_at(last_fallible);
    and(guards.iter().map(|guard| is(guard.clone(), true)).chain(rest.iter().cloned()).collect())
}

pub(super) fn case(branches: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Expr) -> Expr {
    let ty = otherwise.ty().clone();
    Expr::apply(Operation::Case, branches.into_iter().flat_map(<[_; 2]>::from).chain([otherwise]).collect(), ty)
}

/// `value` where the conditions hold, and NULL elsewhere.
pub(super) fn only_if(conditions: &[Expr], value: Expr) -> Expr {
    let null = Expr::null(value.ty().clone());
    if conditions.is_empty() { value } else { case([(all_hold(conditions), value)], null) }
}

pub(super) fn coalesce(first: Expr, second: Expr) -> Expr {
    let ty = first.ty().clone();
    Expr::apply(Operation::Coalesce, vec![first, second], ty)
}

/// The value of a constant `bigint`.
pub(super) fn as_bigint(expr: &Expr) -> Option<i64> {
    expr.as_constant()?.as_primitive_opt::<Int64Type>()?.iter().next()?
}

/// The value of a constant `interval`.
pub(super) fn as_interval(expr: &Expr) -> Option<IntervalMonthDayNano> {
    expr.as_constant()?.as_primitive_opt::<IntervalMonthDayNanoType>()?.iter().next()?
}

pub(super) fn placeholder_id(expr: &Expr) -> Option<ColumnId> {
    if let Operation::Placeholder { id, .. } = expr.operation() { Some(*id) } else { None }
}

/// The ids of the columns and placeholders in it.
pub(super) fn ids(expr: &Expr) -> impl Iterator<Item = ColumnId> {
    expr.parts().filter_map(|part| part.as_column().or_else(|| placeholder_id(part)))
}

pub(super) fn reads_columns(expr: &Expr) -> bool {
    expr.columns().next().is_some()
}

pub(super) fn substitute(expr: &Expr, values: &Substitution) -> Expr {
    expr.replace(&mut |part| values.get(&part.as_column().or_else(|| placeholder_id(part))?).cloned())
}

pub(super) fn substitute_all(exprs: &mut [&mut Expr], values: &Substitution) {
    if !values.is_empty() {
        exprs.iter_mut().for_each(|expr| **expr = substitute(expr, values));
    }
}

/// The terms of a run of `and`s or of `or`s, in order.
pub(super) fn split(expr: &Expr, connective: &Operation) -> Vec<Expr> {
    let (mut terms, mut pending) = (Vec::new(), vec![expr]);
    while let Some(term) = pending.pop() {
        if term.operation() == connective {
            pending.extend(term.arguments().iter().rev());
        } else {
            terms.push(term.clone());
        }
    }
    terms
}

/// Whether it can fail otherwise than by overflow, so that a query may count on keeping some rows away from it.
pub(super) fn is_risky(expr: &Expr) -> bool {
    let fails = |part: &Expr| match (part.operation(), part.arguments()) {
        (Operation::Arithmetic(Arithmetic::Divide | Arithmetic::Modulo), [_, divisor]) => {
            let as_double = Expr::apply(Operation::Cast, vec![divisor.clone()], Type::Double);
            as_double.as_constant().is_none_or(|_| ["0", "-0"].contains(&&*as_double.to_string()))
        }
        (Operation::Arithmetic(_) | Operation::Negate | Operation::Abs, _) => false,
        (Operation::Cast, [value]) if digits(value.ty()).is_some() && matches!(part.ty(), Type::Decimal { .. }) => {
            false
        }
        (
            Operation::Cast
            | Operation::Function(_)
            | Operation::Builtin(_)
            | Operation::Custom(_)
            | Operation::Fail(_),
            _,
        ) => part.is_fallible(),
        _ => false,
    };
    expr.is_fallible() && expr.parts().any(fails)
}

/// A comparison read from the left and from the right: `a < b`, then `b > a`. Nothing for another condition.
pub(super) fn readings(condition: &Expr) -> impl Iterator<Item = (&Expr, Comparison, &Expr)> {
    let both = match (condition.operation(), condition.arguments()) {
        (&Operation::Compare(comparison), [a, b]) => Some([(a, comparison, b), (b, mirrored(comparison), a)]),
        _ => None,
    };
    both.into_iter().flatten()
}

/// The readings of `=` and `is not distinct from`, each with whether NULL equals NULL, if equal values hash alike.
pub(super) fn equalities(condition: &Expr) -> impl Iterator<Item = (&Expr, &Expr, bool)> {
    readings(condition)
        .filter(|(a, comparison, _)| {
            matches!(comparison, Comparison::Equal | Comparison::NotDistinct) && !has_spellings(a.ty())
        })
        .map(|(a, comparison, b)| (a, b, comparison == Comparison::NotDistinct))
}

/// Whether equal values of this type can differ in effect, as a month and 30 days do.
pub(super) fn has_spellings(ty: &Type) -> bool {
    *ty.element().unwrap_or(ty) == Type::Interval
}

pub(super) fn is_inequality(comparison: Comparison) -> bool {
    mirrored(comparison) != comparison
}

/// Whether the comparison holds for a left side that is the greater.
pub(super) fn is_above(comparison: Comparison) -> bool {
    matches!(comparison, Comparison::Greater | Comparison::GreaterOrEqual)
}

fn mirrored(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        symmetric => symmetric,
    }
}

pub(super) fn negated(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Equal => Comparison::NotEqual,
        Comparison::NotEqual => Comparison::Equal,
        Comparison::Less => Comparison::GreaterOrEqual,
        Comparison::LessOrEqual => Comparison::Greater,
        Comparison::Greater => Comparison::LessOrEqual,
        Comparison::GreaterOrEqual => Comparison::Less,
        Comparison::Distinct => Comparison::NotDistinct,
        Comparison::NotDistinct => Comparison::Distinct,
    }
}

/// The column that `read` is, or is a cast of that keeps all its values apart.
pub(super) fn kept_apart(read: &Expr) -> Option<&Expr> {
    let inner = match (read.operation(), read.arguments()) {
        (Operation::Cast, [inner]) if !read.is_fallible() && loses_nothing(inner.ty(), read.ty()) => inner,
        _ => read,
    };
    inner.as_column().map(|_| inner)
}

fn loses_nothing(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Smallint | Type::Int | Type::Real, Type::Double) => true,
        (Type::Date | Type::Timestamp | Type::Timestamptz, Type::Timestamp | Type::Timestamptz) => true,
        _ => digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1),
    }
}
