//! The syntax of arrays, JSON and time zones.

use sqlparser::ast::{AccessExpr, BinaryOperator as Binary, Expr as Syntax, Subscript};

use super::Binder;
use super::expr::{Context, quantified_comparison};
use crate::plan::Expr;
use crate::sql::{Result, SqlError, typing};

/// Gives an operator, named by its symbol, its type.
type Typing = fn(&str, Expr, Expr) -> Result<Expr>;

impl<'a> Binder<'a> {
    /// Binds `syntax` if it is of one of those kinds.
    pub(super) fn structured(&mut self, syntax: &'a Syntax, context: &mut Context<'a>) -> Result<Option<Expr>> {
        let bound = match syntax {
            Syntax::Array(array) => typing::array(self.exprs(&array.elem, context)?),
            Syntax::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain, context),
            Syntax::AtTimeZone { timestamp, time_zone } => {
                typing::call("timezone", self.exprs([&**time_zone, timestamp], context)?)
            }
            Syntax::AnyOp { left, compare_op, right, .. } | Syntax::AllOp { left, compare_op, right }
                if !matches!(**right, Syntax::Subquery(_)) =>
            {
                let (comparison, all) = (quantified_comparison(compare_op)?, matches!(syntax, Syntax::AllOp { .. }));
                typing::quantified(comparison, all, self.expr(left, context)?, self.expr(right, context)?)
            }
            Syntax::BinaryOp { left, op, right } => {
                let (operator, symbol): (Typing, _) = match op {
                    Binary::Arrow => (typing::json_operator, "->"),
                    Binary::LongArrow => (typing::json_operator, "->>"),
                    Binary::HashArrow => (typing::json_operator, "#>"),
                    Binary::HashLongArrow => (typing::json_operator, "#>>"),
                    Binary::Question => (typing::json_operator, "?"),
                    Binary::QuestionPipe => (typing::json_operator, "?|"),
                    Binary::QuestionAnd => (typing::json_operator, "?&"),
                    Binary::AtArrow => (typing::containment, "@>"),
                    Binary::ArrowAt => (|symbol, part, whole| typing::containment(symbol, whole, part), "@>"),
                    Binary::PGOverlap => (typing::containment, "&&"),
                    _ => return Ok(None),
                };
                operator(symbol, self.expr(left, context)?, self.expr(right, context)?)
            }
            _ => return Ok(None),
        };
        bound.map(Some)
    }

    /// `t.a[1][2:3]`, in which the parser takes `t` for the root.
    fn access(&mut self, root: &'a Syntax, mut chain: &'a [AccessExpr], context: &mut Context<'a>) -> Result<Expr> {
        let mut value = match root {
            Syntax::Identifier(first) if matches!(chain.first(), Some(AccessExpr::Dot(_))) => {
                let mut parts = vec![first];
                while let [AccessExpr::Dot(Syntax::Identifier(part)), rest @ ..] = chain {
                    parts.push(part);
                    chain = rest;
                }
                self.column(parts.iter().nth_back(1).copied(), parts[parts.len() - 1], context)?
            }
            _ => self.expr(root, context)?,
        };
        if chain.len() > crate::value::jsonb::MAX_DEPTH {
            return Err(SqlError::new(format!("a value may have {} subscripts", crate::value::jsonb::MAX_DEPTH)));
        }
        for access in chain {
            value = match access {
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    typing::subscript(value, self.expr(index, context)?)?
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None })
                    if chain.len() == 1 =>
                {
                    let mut bind =
                        |bound: &'a Option<Syntax>| bound.as_ref().map(|bound| self.expr(bound, context)).transpose();
                    typing::slice(value, bind(lower_bound)?, bind(upper_bound)?)?
                }
                AccessExpr::Subscript(_) => {
                    return Err(SqlError::unsupported("a slice with a step, or of several dimensions,"));
                }
                AccessExpr::Dot(_) => {
                    return Err(SqlError::unsupported("a field of a value").help("for jsonb, write value -> 'field'"));
                }
            };
        }
        Ok(value)
    }
}
