//! Arithmetic and casts between numbers.
//!
//! Flink's integers wrap, its decimals turn NULL when they overflow, and past 38 digits it keeps as few as 6 places.

use super::expr::text_of;
use super::{Query, Result};
use crate::Type;
use crate::flink::Refusal;
use crate::flink::spelling::{cast, failure};
use crate::flink::values::{digits_of, finite, from_digits, narrowed};
use crate::plan::Expr;
use crate::plan::expr::{Arithmetic, MAX_DIGITS, Operation, digits};
use crate::sql::typing::{is_float, is_integer};

pub(super) const WHOLE: Type = widest(0);

/// The places that Flink leaves a result whose whole part may take all the rest.
const FEWEST_PLACES: i32 = 6;

pub(super) const fn widest(scale: i32) -> Type {
    Type::Decimal { precision: MAX_DIGITS as u8, scale: scale as i8 }
}

impl Query<'_> {
    pub(super) fn arithmetic(&self, operator: Arithmetic, left: &Expr, right: &Expr, whole: &Expr) -> Result {
        let ty = whole.ty();
        if is_float(ty) {
            return finite(&self.float(whole)?, ty);
        }
        let (a, b) = (self.expr(left)?, self.expr(right)?);
        if !is_integer(ty) {
            return decimal(operator, [(&a, left.ty()), (&b, right.ty())], ty);
        }
        match operator {
            Arithmetic::Modulo => Ok(format!("MOD({a}, {b})")),
            Arithmetic::Divide if text_of(right).is_some_and(|divisor| divisor != "-1") => Ok(format!("({a} / {b})")),
            Arithmetic::Divide => Ok(format!("CASE WHEN {b} = -1 THEN {} ELSE {a} / {b} END", of_sign("-", &a, ty)?)),
            _ => narrowed(&format!("{} {} {}", widened(&a, ty), operator.symbol(), widened(&b, ty)), ty),
        }
    }

    /// With no check of the result. What is not finite stays so through every step but as a divisor.
    fn float(&self, value: &Expr) -> Result {
        let (Operation::Arithmetic(operator), [left, right]) = (value.operation(), value.arguments()) else {
            return self.expr(value);
        };
        let a = self.float(left)?;
        match operator {
            Arithmetic::Modulo => Err(Refusal::new("`%` of floats")),
            Arithmetic::Divide => {
                let (b, failure) = (self.expr(right)?, failure("division by zero", value.ty())?);
                let quotient = cast(&format!("{a} / {b}"), value.ty())?;
                Ok(format!("CASE WHEN {b} = 0E0 AND {a} IS NOT NULL THEN {failure} ELSE {quotient} END"))
            }
            _ => Ok(format!("({a} {} {})", operator.symbol(), self.float(right)?)),
        }
    }
}

/// An integer in a type that holds any product of two.
fn widened(integer: &str, ty: &Type) -> String {
    format!("CAST({integer} AS {})", if *ty == Type::Bigint { "DECIMAL(19, 0)" } else { "BIGINT" })
}

/// `-` or `ABS`, which overflow at the least integer.
pub(super) fn of_sign(function: &str, value: &str, ty: &Type) -> Result {
    match ty {
        _ if is_integer(ty) => narrowed(&format!("{function}({})", widened(value, ty)), ty),
        _ if is_float(ty) => finite(&format!("({function}({value}))"), ty),
        _ => Ok(format!("({function}({value}))")),
    }
}

/// Where Flink would drop places, the operands' points are moved so that the places it keeps are Weir's last ones.
pub(super) fn decimal(operator: Arithmetic, [(a, left), (b, right)]: [(&str, &Type); 2], ty: &Type) -> Result {
    let [(left_whole, left_scale), (right_whole, right_scale), (_, scale)] =
        [left, right, ty].map(|ty| digits(ty).unwrap_or_default());
    let symbol = operator.symbol();
    let sum_digits = left_whole.max(right_whole) + left_scale.max(right_scale) + 1;
    let product_digits = left_whole + left_scale + right_whole + right_scale + 1;
    let (result, places) = match operator {
        Arithmetic::Modulo => return narrowed(&format!("MOD({a}, {b})"), ty),
        Arithmetic::Add | Arithmetic::Subtract if sum_digits > MAX_DIGITS => {
            (format!("{} {symbol} {}", moved(a, scale, 0)?, moved(b, scale, 0)?), 0)
        }
        Arithmetic::Multiply if product_digits > MAX_DIGITS => {
            let places = left_scale + right_scale - scale + FEWEST_PLACES;
            (format!("{} * {}", moved(a, left_scale, places)?, moved(b, right_scale, 0)?), FEWEST_PLACES)
        }
        Arithmetic::Divide => {
            let places = right_scale + scale - left_scale - FEWEST_PLACES;
            let (a, b) = (moved(a, left_scale, (-places).max(0))?, moved(b, right_scale, places.max(0))?);
            (format!("{a} / {b}"), FEWEST_PLACES)
        }
        _ if *ty == Type::Numeric => return narrowed(&format!("{a} {symbol} {b}"), ty),
        _ => return cast(&format!("{a} {symbol} {b}"), ty),
    };
    let value = from_digits(&format!("CONCAT({}, 'E{}')", digits_of(&result), places - scale), ty)?;
    let failure = failure("a decimal is out of range", ty)?;
    // The planner would turn `IS NOT NULL` of the result into the same of its operands.
    Ok(format!(
        "CASE WHEN IFNULL({}, '') <> '' THEN {value} WHEN {a} IS NOT NULL AND {b} IS NOT NULL THEN {failure} END",
        digits_of(&result)
    ))
}

/// The same digits, with `to` of them after the point in place of `from`.
fn moved(value: &str, from: i32, to: i32) -> Result {
    match to {
        _ if to > MAX_DIGITS => Err(Refusal::new("arithmetic on decimals of so many places").help("round an operand")),
        _ if to == from => cast(value, &widest(to)),
        _ => cast(&format!("CONCAT({}, 'E{}')", digits_of(value), from - to), &widest(to)),
    }
}

pub(super) fn round_even(float: &str) -> String {
    let rounded =
        format!("CASE WHEN {float} - FLOOR({float}) = 5E-1 THEN 2 * ROUND({float} / 2, 0) ELSE ROUND({float}, 0) END");
    format!("CAST({rounded} AS DOUBLE)")
}

pub(super) fn converted(value: &str, from: &Type, to: &Type) -> Result {
    match (digits(from), digits(to)) {
        (None, None) if *to == Type::Real => finite(&cast(value, to)?, to),
        (_, None) => cast(value, to),
        (None, _) if is_integer(to) => narrowed(&narrowed(&round_even(&cast(value, &Type::Double)?), &WHOLE)?, to),
        // As in PostgreSQL, a float is first cut to the digits that it holds for sure.
        (None, _) => {
            let places = if *from == Type::Real { 5 } else { 14 };
            let text = format!("PRINTF('%.{places}e', CAST({value} AS DOUBLE))");
            Ok(format!("CASE WHEN {value} IS NOT NULL THEN {} END", from_digits(&text, to)?))
        }
        (Some(from), Some(fits)) if from.0 <= fits.0 && from.1 <= fits.1 => cast(value, to),
        (Some((_, 1..)), _) if is_integer(to) => narrowed(&narrowed(value, &WHOLE)?, to),
        _ => narrowed(value, to),
    }
}
