//! Checked arithmetic on integers and floats, and the way to that on other types.

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType};
use arrow::compute::kernels::numeric::neg;
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type};

use super::value::{Fault, Value, map, zip};
use super::{EvalError, Expr, decimal, temporal, text};
use crate::Type;

/// An arithmetic operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

/// Picks the loop outside it, for a type with the standard library's checked methods.
macro_rules! integers {
    ($arrow:ty, $operator:expr, $left:expr, $right:expr, $ty:expr) => {{
        macro_rules! each {
            ($function:expr) => {
                zip::<$arrow, $arrow, $arrow>($left, $right, $ty, $function)
            };
        }
        match $operator {
            Arithmetic::Add => each!(|a, b| a.checked_add(b).ok_or(Fault::OutOfRange)),
            Arithmetic::Subtract => each!(|a, b| a.checked_sub(b).ok_or(Fault::OutOfRange)),
            Arithmetic::Multiply => each!(|a, b| a.checked_mul(b).ok_or(Fault::OutOfRange)),
            Arithmetic::Divide => each!(|a, b| a.checked_div(divisor(b)?).ok_or(Fault::OutOfRange)),
            Arithmetic::Modulo => each!(|a, b| Ok(a.wrapping_rem(divisor(b)?))),
        }
    }};
}

impl Arithmetic {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Modulo => "%",
        }
    }

    /// Integer division by a positive constant is common in filters, and cannot fail.
    pub(super) fn can_fail(self, right: &Expr, ty: &Type) -> bool {
        let positive = |value: &ArrayRef| text::show(value, right.ty(), 0).parse().is_ok_and(|value: i64| value > 0);
        !(matches!(self, Self::Divide | Self::Modulo)
            && matches!(ty, Type::Smallint | Type::Int | Type::Bigint)
            && right.as_constant().is_some_and(positive))
    }

    pub(super) fn apply(
        self,
        (left, left_type): (&Value, &Type),
        (right, right_type): (&Value, &Type),
        ty: &Type,
    ) -> Result<ArrayRef, EvalError> {
        match (left_type, right_type) {
            (Type::Smallint, _) => integers!(Int16Type, self, left, right, ty),
            (Type::Int, _) => integers!(Int32Type, self, left, right, ty),
            (Type::Bigint, _) => integers!(Int64Type, self, left, right, ty),
            (Type::Real, _) => self.floats::<Float32Type>(left, right, ty),
            (Type::Double, _) => self.floats::<Float64Type>(left, right, ty),
            (Type::Decimal { scale: left_scale, .. }, Type::Decimal { scale: right_scale, .. }) => {
                decimal::apply(self, (left, *left_scale), (right, *right_scale), ty)
            }
            _ => temporal::apply(self, (left, left_type), (right, right_type), ty),
        }
    }

    fn floats<T>(self, left: &Value, right: &Value, ty: &Type) -> Result<ArrayRef, EvalError>
    where
        T: ArrowPrimitiveType<Native: Into<f64>>,
    {
        let finite = |value: T::Native| value.into().is_finite();
        let checked = |a, b, result| {
            if finite(result) || !finite(a) || !finite(b) { Ok(result) } else { Err(Fault::OutOfRange) }
        };
        match self {
            Self::Add => zip::<T, T, T>(left, right, ty, |a, b| checked(a, b, a.add_wrapping(b))),
            Self::Subtract => zip::<T, T, T>(left, right, ty, |a, b| checked(a, b, a.sub_wrapping(b))),
            Self::Multiply => zip::<T, T, T>(left, right, ty, |a, b| checked(a, b, a.mul_wrapping(b))),
            Self::Divide => zip::<T, T, T>(left, right, ty, |a, b| checked(a, b, a.div_wrapping(divisor(b)?))),
            Self::Modulo => zip::<T, T, T>(left, right, ty, |a, b| Ok(a.mod_wrapping(divisor(b)?))),
        }
    }
}

pub(super) fn divisor<T: ArrowNativeTypeOp>(value: T) -> Result<T, Fault> {
    if value.is_zero() { Err(Fault::DivisionByZero) } else { Ok(value) }
}

pub(super) fn negate(array: &dyn Array, ty: &Type) -> Result<ArrayRef, EvalError> {
    neg(array).map_err(|_| Fault::OutOfRange.error(ty))
}

pub(super) fn abs(array: &dyn Array, ty: &Type) -> Result<ArrayRef, EvalError> {
    match ty {
        Type::Smallint => map::<Int16Type, Int16Type>(array, ty, i16::checked_abs),
        Type::Int => map::<Int32Type, Int32Type>(array, ty, i32::checked_abs),
        Type::Bigint => map::<Int64Type, Int64Type>(array, ty, i64::checked_abs),
        Type::Real => map::<Float32Type, Float32Type>(array, ty, |value| Some(value.abs())),
        Type::Double => map::<Float64Type, Float64Type>(array, ty, |value| Some(value.abs())),
        _ => map::<Decimal128Type, Decimal128Type>(array, ty, i128::checked_abs),
    }
}
