//! `now()` in a view, where it can only be a bound that rows cross as time passes.

use sqlparser::tokenizer::Location;

use super::relation::{ColumnId, Relation};
use super::terms::{self, as_interval, placeholder_id};
use super::{Result, SqlError, typing};
use crate::Type;
use crate::plan::Expr;
use crate::plan::expr::{Arithmetic, Comparison, Operation};

/// The id of its placeholder, which no column has.
pub(super) const NOW: ColumnId = ColumnId::MAX;

/// A condition that compares a value of the row with an expression of `now()` that never falls.
pub(super) struct Crossing {
    pub value: Expr,
    /// An inequality, or `=`.
    pub comparison: Comparison,
    pub bound: Expr,
}

pub(super) fn placeholder() -> Expr {
    Expr::apply(Operation::Placeholder { id: NOW, name: "now()".into() }, Vec::new(), Type::Timestamptz)
}

pub(super) fn is_read_by(expr: &Expr) -> bool {
    terms::ids(expr).any(|id| id == NOW)
}

/// Refuses each use of it that is not a crossing in a filter. `location` is that of its first use.
pub(super) fn check(relation: &Relation, location: Location) -> Result<()> {
    for node in relation.nodes() {
        let is_filter = matches!(node, Relation::Filter { .. });
        let Some(expr) =
            node.exprs().into_iter().find(|expr| is_read_by(expr) && !(is_filter && crossing(expr).is_some()))
        else {
            continue;
        };
        let has_months = |part: &Expr| as_interval(part).is_some_and(|interval| interval.months != 0);
        let help = if is_filter && expr.parts().any(has_months) {
            "`now()` less a month goes back at the end of some months: count in days, or from `current_date`"
        } else if is_filter {
            "put the row's values on one side, and `now()` on the other with only constants: `at + ttl > now()`"
        } else {
            "write a condition such as `where at > now() - interval '1 hour'`, or use `now()` in the query that reads the view"
        };
        let message = "in a view, `now()` can only be compared with a column, in `where` or `having`";
        return Err(SqlError::new(message).help(help).at(location));
    }
    Ok(())
}

pub(super) fn crossing(condition: &Expr) -> Option<Crossing> {
    match (condition.operation(), condition.arguments()) {
        (Operation::Not, [inner]) if matches!(inner.operation(), Operation::Compare(_)) => {
            let inner = crossing(inner).filter(|inner| inner.comparison != Comparison::Equal)?;
            Some(Crossing { comparison: terms::negated(inner.comparison), ..inner })
        }
        (Operation::Or, choices) => with_exceptions(choices),
        _ => terms::readings(condition).find_map(|(value, comparison, bound)| {
            let (value, bound) = age_as_time(value, bound).unwrap_or((value.clone(), bound.clone()));
            let is_ordered = terms::is_inequality(comparison) || comparison == Comparison::Equal;
            (is_ordered && !is_read_by(&value) && never_falls(&bound)).then_some(Crossing { value, comparison, bound })
        }),
    }
}

/// `limit > now() - at` is `at > now() - limit`, and `at - now() > limit` is `at > now() + limit`.
fn age_as_time(left: &Expr, right: &Expr) -> Option<(Expr, Expr)> {
    let difference = |expr: &Expr| match (expr.operation(), expr.arguments()) {
        (Operation::Arithmetic(Arithmetic::Subtract), [a, b]) if *a.ty() == Type::Timestamp && a.ty() == b.ty() => {
            Some((a.clone(), b.clone()))
        }
        _ => None,
    };
    let is_exact = |limit: &Expr| as_interval(limit).is_some_and(|interval| interval.months == 0);
    let (time, now, operator, limit) = match (difference(left), difference(right)) {
        (_, Some((now, time))) if is_exact(left) => (time, now, Arithmetic::Subtract, left),
        (Some((time, now)), _) if is_exact(right) => (time, now, Arithmetic::Add, right),
        _ => return None,
    };
    Some((time, typing::arithmetic(operator, now, limit.clone()).ok()?))
}

/// `ends is null or ends > now()`: a row that meets another choice gets a time that no bound will reach.
fn with_exceptions(choices: &[Expr]) -> Option<Crossing> {
    let (timed, others): (Vec<_>, Vec<_>) = choices.iter().cloned().partition(is_read_by);
    let [timed] = &timed[..] else { return None };
    let Crossing { value, comparison, bound } =
        crossing(timed).filter(|timed| timed.comparison != Comparison::Equal)?;
    if !typing::is_instant(value.ty()) {
        return None;
    }
    let far = typing::text(if terms::is_above(comparison) { "9999-12-31" } else { "0001-01-01" });
    let far = typing::cast(far, value.ty()).ok()?;
    Some(Crossing { value: terms::case([(terms::or(others), far)], value), comparison, bound })
}

fn never_falls(bound: &Expr) -> bool {
    let is_constant = |expr: &Expr| expr.as_constant().is_some();
    let is_positive = |number: &Expr| {
        let positive = typing::compare(Comparison::Greater, number.clone(), terms::bigint(0));
        positive.is_ok_and(|positive| positive == typing::boolean(true))
    };
    match (bound.operation(), bound.arguments()) {
        (Operation::Placeholder { .. }, _) => placeholder_id(bound) == Some(NOW),
        (Operation::Cast, [inner]) => {
            let keeps_order = typing::is_instant(bound.ty()) || typing::is_number(bound.ty());
            keeps_order && never_falls(inner)
        }
        (Operation::Arithmetic(Arithmetic::Add | Arithmetic::Subtract), [inner, span]) if is_constant(span) => {
            // A month before both 23:00 on 30 March and 00:00 on the 31st is on 28 February.
            let is_midnight = inner.operation() == &Operation::Cast && *inner.arguments()[0].ty() == Type::Date;
            let has_months = as_interval(span).is_some_and(|span| span.months != 0);
            *bound.ty() != Type::Time && never_falls(inner) && (!has_months || is_midnight || is_truncated(inner))
        }
        (Operation::Arithmetic(Arithmetic::Multiply | Arithmetic::Divide), [inner, factor]) => {
            is_positive(factor) && never_falls(inner)
        }
        (_, [first, inner, rest @ ..]) if is_constant(first) && rest.iter().all(is_constant) => {
            let keeps_order = match function_name(bound) {
                // Where clocks are put back, an hour or a minute can come again.
                "date_trunc" | "date_bin" => !matches!(bound.operation(), Operation::Builtin(_)) || is_truncated(bound),
                "timezone" => matches!(&*first.to_string().to_lowercase(), "'utc'" | "'gmt'" | "'etc/utc'"),
                "date_part" => matches!(&*first.to_string(), "'epoch'" | "'year'"),
                _ => false,
            };
            keeps_order && never_falls(inner)
        }
        (_, [inner]) => matches!(function_name(bound), "floor" | "ceil") && never_falls(inner),
        _ => false,
    }
}

/// Whether it is a `date_trunc` to a day or more.
fn is_truncated(time: &Expr) -> bool {
    let is_days = |unit: &Expr| matches!(&*unit.to_string(), "'day'" | "'week'" | "'month'" | "'quarter'" | "'year'");
    function_name(time) == "date_trunc" && is_days(&time.arguments()[0])
}

fn function_name(expr: &Expr) -> &str {
    match expr.operation() {
        Operation::Function(call) => call.function.name(),
        Operation::Builtin(builtin) => builtin.name,
        _ => "",
    }
}
