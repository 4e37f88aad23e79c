//! Builds expressions by PostgreSQL's rules: which types an operator takes, what it gives, and which casts it needs.

mod aggregate;
mod array;
mod calendar;
mod coerce;
mod custom;
mod function;
mod json;
mod library;
mod literal;
mod operator;

pub(super) use self::aggregate::{aggregate_function, aggregate_name, aggregate_type, is_aggregate};
pub(super) use self::array::{array, containment, quantified, slice, subscript};
pub(super) use self::coerce::{cast, condition, is_float, is_instant, is_integer, is_number, unify, unify_operands};
pub(super) use self::custom::call_custom;
pub(super) use self::function::call;
pub(super) use self::json::{json_elements, json_operator};
pub(super) use self::literal::{boolean, cast_to_numeric, cast_to_written, integer, number, parameter, text};
pub(super) use self::operator::{
    arithmetic, compare, concatenate, connect, is_in, is_null, like, negate, not, numeric,
};
