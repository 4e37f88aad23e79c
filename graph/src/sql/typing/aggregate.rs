//! The types of aggregate functions.

use super::coerce::{INEXACT_SCALE, decimal, is_integer};
use crate::Type;
use crate::plan::Function;
use crate::plan::expr::MAX_DIGITS;
use crate::sql::{Result, SqlError};

pub(super) const FUNCTIONS: [Function; 5] =
    [Function::Count, Function::Sum, Function::Avg, Function::Min, Function::Max];

/// PostgreSQL's other aggregates, so that they are refused as what they are.
const UNSUPPORTED: &str = "any_value array_agg bit_and bit_or bit_xor bool_and bool_or corr covar_pop covar_samp \
    every grouping json_agg jsonb_agg median mode percentile_cont percentile_disc stddev stddev_pop stddev_samp \
    string_agg var_pop var_samp variance";

/// The aggregate function of this name, or none if it names no aggregate.
pub(in crate::sql) fn aggregate_function(name: &str) -> Result<Option<Function>> {
    if UNSUPPORTED.split(' ').any(|unsupported| unsupported == name) {
        return Err(SqlError::unsupported(format_args!("the aggregate function `{name}`"))
            .help("the aggregate functions are count, sum, avg, min and max"));
    }
    Ok(FUNCTIONS.into_iter().find(|function| function.name() == name))
}

pub(in crate::sql) fn aggregate_type(function: Function, argument: &Type) -> Result<Type> {
    Ok(match (function, argument) {
        (Function::Count, _) => Type::Bigint,
        (Function::Min | Function::Max, _) | (_, Type::Double | Type::Interval) | (Function::Sum, Type::Real) => {
            argument.clone()
        }
        (Function::Sum, Type::Decimal { scale, .. }) => decimal(MAX_DIGITS, (*scale).into()),
        (Function::Avg, Type::Decimal { scale, .. }) => decimal(MAX_DIGITS, INEXACT_SCALE.max((*scale).into())),
        (Function::Sum, ty) if is_integer(ty) => Type::Bigint,
        (Function::Avg, ty) if is_integer(ty) || *ty == Type::Real => Type::Double,
        _ => return Err(SqlError::new(format!("`{}` needs a number or an interval, not {argument}", function.name()))),
    })
}
