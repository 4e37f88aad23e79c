//! Casts, and the one type that several values can share.

use arrow::array::{Array, AsArray};

use super::literal::number;
use crate::Type;
use crate::plan::Expr;
use crate::plan::expr::{MAX_DIGITS, Operation, digits};
use crate::sql::{Result, SqlError};
use crate::value::numeric;

/// The scale of a decimal that can have any number of digits after its point, such as a quotient.
pub(super) const INEXACT_SCALE: i32 = 16;

pub(in crate::sql) fn is_number(ty: &Type) -> bool {
    digits(ty).is_some() || is_float(ty)
}

pub(in crate::sql) fn is_integer(ty: &Type) -> bool {
    matches!(ty, Type::Smallint | Type::Int | Type::Bigint)
}

pub(in crate::sql) fn is_float(ty: &Type) -> bool {
    matches!(ty, Type::Real | Type::Double)
}

pub(in crate::sql) fn is_instant(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp | Type::Timestamptz)
}

/// The decimal with this scale, and as many of these whole digits as fit.
pub(super) fn decimal(whole: i32, scale: i32) -> Type {
    let scale = scale.clamp(0, MAX_DIGITS);
    Type::Decimal { precision: (whole.max(0) + scale).clamp(1, MAX_DIGITS) as u8, scale: scale as i8 }
}

/// Whether it is a quoted literal or a NULL that has yet to be given a type.
pub(super) fn is_unknown(expr: &Expr) -> bool {
    expr.is_untyped() && *expr.ty() == Type::Text
}

pub(super) fn constant_text(expr: &Expr) -> Option<&str> {
    let texts = expr.as_constant()?.as_string_opt::<i32>()?;
    texts.is_valid(0).then(|| texts.value(0))
}

/// An explicit cast. A literal that does not fit is refused here, even where no row would reach it.
pub(in crate::sql) fn cast(expr: Expr, to: &Type) -> Result<Expr> {
    expr.note_use(to);
    let from = expr.ty();
    if from == to {
        return Ok(expr.as_constant().map_or_else(|| expr.clone(), |value| Expr::constant(value.clone(), to.clone())));
    }
    if !can_cast(from, to) {
        return Err(SqlError::new(format!("cannot cast {from} to {to}")));
    }
    let literal = expr.is_untyped();
    let expr = Expr::apply(Operation::Cast, vec![expr], to.clone());
    if literal && expr.as_constant().is_none() {
        expr.evaluate_constant()?;
    }
    Ok(expr)
}

fn can_cast(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Text, _) | (_, Type::Text) | (Type::Timestamp | Type::Timestamptz, Type::Time) => true,
        (Type::Array(from), Type::Array(to)) => can_cast(from, to),
        (Type::Jsonb, _) => is_number(to) || *to == Type::Boolean,
        (Type::Boolean, other) | (other, Type::Boolean) => is_integer(other),
        _ => (is_number(from) && is_number(to)) || (is_instant(from) && is_instant(to)),
    }
}

/// Whether one of two exact numbers is a `numeric`, and that type has the places for the other.
pub(super) fn is_numeric_pair(a: &Type, b: &Type) -> bool {
    let fits = |ty| digits(ty).is_some_and(|(_, scale)| scale <= numeric::SCALE.into());
    (*a == Type::Numeric || *b == Type::Numeric) && fits(a) && fits(b)
}

/// Gives an unknown literal the type of the value beside it. Beside a decimal it keeps all of its own digits.
pub(super) fn adopt(expr: Expr, ty: &Type) -> Result<Expr> {
    if !is_unknown(&expr) {
        return Ok(expr);
    }
    match (ty, constant_text(&expr)) {
        (Type::Decimal { .. } | Type::Numeric, Some(text)) => number(text.trim()).or_else(|_| cast(expr.clone(), ty)),
        _ => cast(expr, ty),
    }
}

/// A value that must be true, false or NULL.
pub(in crate::sql) fn condition(expr: Expr, place: &str) -> Result<Expr> {
    let expr = adopt(expr, &Type::Boolean)?;
    match expr.ty() {
        Type::Boolean => Ok(expr),
        other => Err(SqlError::new(format!("`{place}` needs a boolean, not {other}"))),
    }
}

/// Casts the values of a `case`, a `union` or the like to one type.
pub(in crate::sql) fn unify(exprs: Vec<Expr>, construct: &str) -> Result<Vec<Expr>> {
    unify_by(exprs, construct, common_type)
}

/// Casts the operands of a comparison or of arithmetic, for which a `real` beside another number is too narrow.
pub(in crate::sql) fn unify_operands(exprs: Vec<Expr>, operator: &str) -> Result<Vec<Expr>> {
    unify_by(exprs, operator, |a, b| {
        common_type(a, b).map(|ty| if ty == Type::Real && a != b { Type::Double } else { ty })
    })
}

fn unify_by(exprs: Vec<Expr>, construct: &str, common: fn(&Type, &Type) -> Option<Type>) -> Result<Vec<Expr>> {
    // A number given as a parameter counts as one, unless it stands beside text.
    let beside_text = exprs.iter().any(|expr| !expr.is_untyped() && *expr.ty() == Type::Text);
    let fold = |exprs: &[Expr]| {
        let mut types =
            exprs.iter().filter(|expr| !(is_unknown(expr) || beside_text && expr.is_untyped())).map(Expr::ty);
        let first = types.next().cloned().unwrap_or(Type::Text);
        types.try_fold(first, |ty, next| {
            common(&ty, next).ok_or_else(|| {
                SqlError::new(format!("`{construct}` cannot match {ty} with {next}")).help("cast one of them with `::`")
            })
        })
    };
    let known = fold(&exprs)?;
    let exprs = exprs.into_iter().map(|expr| adopt(expr, &known)).collect::<Result<Vec<_>>>()?;
    let ty = fold(&exprs)?;
    exprs.into_iter().map(|expr| cast(expr, &ty)).collect()
}

fn common_type(a: &Type, b: &Type) -> Option<Type> {
    let first_of = |types: &[Type]| types.iter().find(|&ty| ty == a || ty == b).cloned();
    if a == b {
        Some(a.clone())
    } else if is_integer(a) && is_integer(b) {
        first_of(&[Type::Bigint, Type::Int])
    } else if let (Some(a), Some(b)) = (a.element(), b.element()) {
        Type::array_of(common_type(a, b)?)
    } else if is_numeric_pair(a, b) {
        Some(Type::Numeric)
    } else if let (Some(a), Some(b)) = (digits(a), digits(b)) {
        Some(decimal(a.0.max(b.0), a.1.max(b.1)))
    } else if is_number(a) && is_number(b) {
        first_of(&[Type::Double, Type::Real])
    } else if is_instant(a) && is_instant(b) {
        first_of(&[Type::Timestamptz, Type::Timestamp])
    } else {
        None
    }
}
