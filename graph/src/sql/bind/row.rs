//! Comparisons of a value with a subquery's rows, and of row values such as `(a, b)`.

use sqlparser::ast::Expr as Syntax;

use super::Binder;
use super::expr::{Context, comparison, quantified_comparison};
use crate::plan::Expr;
use crate::plan::expr::Comparison;
use crate::sql::{Result, SqlError, terms, typing};

impl<'a> Binder<'a> {
    /// Binds `syntax` if it is of one of those kinds.
    pub(super) fn of_rows(&mut self, syntax: &'a Syntax, context: &mut Context<'a>) -> Result<Option<Expr>> {
        let is_row = |syntax: &Syntax| matches!(syntax, Syntax::Tuple(_));
        let (holds, negated) = match syntax {
            Syntax::InSubquery { expr, subquery, negated } => {
                let left = self.row(expr, context)?;
                (self.any(left, Comparison::Equal, subquery, context)?, *negated)
            }
            Syntax::AnyOp { left, compare_op, right, .. } | Syntax::AllOp { left, compare_op, right } => {
                let Syntax::Subquery(query) = &**right else { return Ok(None) };
                let (comparison, is_all) = (quantified_comparison(compare_op)?, matches!(syntax, Syntax::AllOp { .. }));
                let comparison = if is_all { terms::negated(comparison) } else { comparison };
                let left = self.row(left, context)?;
                (self.any(left, comparison, query, context)?, is_all)
            }
            Syntax::InList { expr, list, negated } if is_row(expr) => {
                let left = self.row(expr, context)?;
                let equal = |right| compare_rows(Comparison::Equal, left.clone(), self.row(right, context)?);
                (terms::or(list.iter().map(equal).collect::<Result<_>>()?), *negated)
            }
            Syntax::IsDistinctFrom(left, right) | Syntax::IsNotDistinctFrom(left, right) if is_row(left) => {
                let same = compare_rows(Comparison::NotDistinct, self.row(left, context)?, self.row(right, context)?)?;
                (same, matches!(syntax, Syntax::IsDistinctFrom(..)))
            }
            Syntax::BinaryOp { left, op, right } if is_row(left) && is_row(right) => {
                let Some(comparison) = comparison(op) else { return Ok(None) };
                (compare_rows(comparison, self.row(left, context)?, self.row(right, context)?)?, false)
            }
            _ => return Ok(None),
        };
        Ok(Some(if negated { terms::not(holds) } else { holds }))
    }

    fn row(&mut self, syntax: &'a Syntax, context: &mut Context<'a>) -> Result<Vec<Expr>> {
        let parts = if let Syntax::Tuple(parts) = syntax { parts } else { std::slice::from_ref(syntax) };
        super::check_width(parts.len())?;
        self.exprs(parts, context)
    }
}

/// Rows are ordered by the first pair of values that are not known to be equal.
fn compare_rows(comparison: Comparison, left: Vec<Expr>, right: Vec<Expr>) -> Result<Expr> {
    if left.len() != right.len() || left.is_empty() {
        return Err(SqlError::new(format!("a row of {} values is compared with one of {}", left.len(), right.len())));
    }
    let each = |comparison| -> Result<Vec<_>> {
        left.iter().zip(&right).map(|(a, b)| typing::compare(comparison, a.clone(), b.clone())).collect()
    };
    let mut pairs = each(comparison)?;
    Ok(match comparison {
        Comparison::Equal | Comparison::NotDistinct => terms::and(pairs),
        Comparison::NotEqual | Comparison::Distinct => terms::or(pairs),
        _ => {
            let last = pairs.split_off(pairs.len() - 1).remove(0);
            let decides = each(Comparison::Equal)?.into_iter().map(|equal| terms::not(terms::is(equal, true)));
            terms::case(decides.zip(pairs), last)
        }
    })
}
