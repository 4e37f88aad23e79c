//! Comparisons of two values of one type.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::kernels::cmp;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, IntervalMonthDayNanoType};

use super::value::Value;
use super::{EvalError, temporal};

/// A comparison operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Distinct,
    NotDistinct,
}

impl Comparison {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Distinct => "is distinct from",
            Self::NotDistinct => "is not distinct from",
        }
    }

    pub(super) fn apply(self, left: &Value, right: &Value) -> Result<BooleanArray, EvalError> {
        let kernel = match self {
            Self::Equal => cmp::eq,
            Self::NotEqual => cmp::neq,
            Self::Less => cmp::lt,
            Self::LessOrEqual => cmp::lt_eq,
            Self::Greater => cmp::gt,
            Self::GreaterOrEqual => cmp::gt_eq,
            Self::Distinct => cmp::distinct,
            Self::NotDistinct => cmp::not_distinct,
        };
        Ok(kernel(&comparable(left), &comparable(right))?)
    }
}

/// Arrow orders floats by their bits and intervals by their parts. SQL has one zero, one NaN, and lengths.
fn comparable(Value { array, constant }: &Value) -> Value {
    let array: ArrayRef = match array.data_type() {
        DataType::Float32 => Arc::new(
            (array.as_primitive::<Float32Type>())
                .unary::<_, Float32Type>(|value| if value.is_nan() { f32::NAN.abs() } else { value + 0.0 }),
        ),
        DataType::Float64 => Arc::new(
            (array.as_primitive::<Float64Type>())
                .unary::<_, Float64Type>(|value| if value.is_nan() { f64::NAN.abs() } else { value + 0.0 }),
        ),
        DataType::Interval(_) => {
            Arc::new(array.as_primitive::<IntervalMonthDayNanoType>().unary::<_, Decimal128Type>(temporal::nanoseconds))
        }
        _ => array.clone(),
    };
    Value { array, constant: *constant }
}
