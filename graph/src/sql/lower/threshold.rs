//! Comparisons with a value that changes: `now()`, or the one row of another input.

use super::stream::{Stream, place};
use super::{Lowering, Needed};
use crate::Type;
use crate::plan::expr::Comparison;
use crate::plan::{Bound, Expr, JoinKind, Step, Threshold};
use crate::sql::now::{self, Crossing, NOW};
use crate::sql::relation::{ColumnId, JoinNode, Relation};
use crate::sql::terms::{self, Substitution};

/// Takes the last condition of a join, if all that the join does is compare its left rows with one right row by that.
/// It may swap the sides. The conditions that remain read only the left one.
pub(super) fn take_crossing(join: &mut JoinNode, needed: &Needed) -> Option<Crossing> {
    if !join.keys.is_empty() || !matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
        return None;
    }
    let (last, earlier) = join.conditions.split_last()?;
    let against = |row: &Relation| {
        let has = row.has_at_most_one_row().then(|| row.columns()).filter(|has| has.is_disjoint(needed))?;
        let reads_row = |expr: &Expr| expr.columns().any(|id| has.contains(&id));
        let (value, comparison, bound) = terms::readings(last).find(|(value, comparison, bound)| {
            terms::is_inequality(*comparison) && !reads_row(value) && bound.columns().all(|id| has.contains(&id))
        })?;
        (!earlier.iter().any(reads_row)).then(|| Crossing { value: value.clone(), comparison, bound: bound.clone() })
    };
    let crossing = match against(&join.right) {
        Some(crossing) => crossing,
        None => {
            let crossing = (join.kind == JoinKind::Inner).then(|| against(&join.left))??;
            std::mem::swap(&mut join.left, &mut join.right);
            crossing
        }
    };
    join.conditions.pop();
    Some(crossing)
}

impl Lowering {
    pub(super) fn bounded_by_row(&mut self, join: JoinNode, crossing: Crossing, needed: &Needed) -> Stream {
        let (rows, value) = self.with_value(join.left.filter(join.conditions), crossing.value, needed);
        let mut edges = self.close(rows.open, &[], 0);
        let mut computed = Vec::new();
        let bound = self.columns.holding(crossing.bound, None, &mut computed);
        let row = self.exactly(join.right.extend(computed), &[bound]);
        edges.extend(self.close(row.open, &[], 1));
        let fragment = self.start(edges, true, &[&rows.columns[..], &[bound]].concat());
        let mut stream = Stream::new(fragment, rows.columns, false);
        self.threshold(&mut stream, value, crossing.comparison, Bound::Input);
        stream
    }

    /// A filter of which some conditions read `now()`.
    pub(super) fn timed_filter(&mut self, input: Relation, mut conditions: Vec<Expr>, needed: &Needed) -> Stream {
        // Conditions that cannot fail go before any threshold, which then keeps fewer rows.
        conditions.sort_by_key(|condition| condition.is_fallible() || now::is_read_by(condition));
        let last = conditions.iter().rposition(now::is_read_by).unwrap_or_default();
        let later = conditions.split_off(last + 1);
        if !later.is_empty() {
            return self.lower(input.filter(conditions).filter(later), needed);
        }
        let crossing = conditions.pop().as_ref().and_then(now::crossing).expect("other uses of now() are refused");
        let (stream, value) = self.with_value(input.filter(conditions), crossing.value, needed);
        let mut stream = self.gather(stream, &[]);
        let now = Substitution::from([(NOW, Expr::column(0, "now()".into(), Type::Timestamptz))]);
        let comparisons = match crossing.comparison {
            Comparison::Equal => vec![Comparison::GreaterOrEqual, Comparison::LessOrEqual],
            inequality => vec![inequality],
        };
        for comparison in comparisons {
            self.threshold(&mut stream, value, comparison, Bound::Now(terms::substitute(&crossing.bound, &now)));
        }
        stream
    }

    /// The `needed` columns of `rows`, and one that holds `value`.
    fn with_value(&mut self, rows: Relation, value: Expr, needed: &Needed) -> (Stream, ColumnId) {
        let mut computed = Vec::new();
        let value = self.columns.holding(value, None, &mut computed);
        (self.narrowly(rows.extend(computed), needed, [value]), value)
    }

    fn threshold(&self, stream: &mut Stream, value: ColumnId, comparison: Comparison, bound: Bound) {
        let threshold = Threshold {
            input: self.types(&stream.columns),
            column: place(value, &stream.columns),
            keeps_above: terms::is_above(comparison),
            keeps_equal: matches!(comparison, Comparison::LessOrEqual | Comparison::GreaterOrEqual),
            bound,
        };
        stream.append_only = false;
        self.push(stream, &Step::Threshold(threshold), stream.columns.clone());
    }
}
