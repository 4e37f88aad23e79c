//! Calls into DataFusion's scalar functions, with the checks that they lack.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Float64Type, Int64Type};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{DataFusionError, ScalarValue};
use datafusion_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::text::check_length;
use super::value::Value;
use super::{EvalError, calendar};
use crate::Type;

/// Past this a batch fails though none of its rows would, and whoever looks for the row evaluates it in parts.
const MAX_BATCH_BYTES: usize = 256 << 20;

/// Functions that have a value for all arguments, and so may run before a join.
const TOTAL: &[&str] = &[
    "ascii",
    "btrim",
    "character_length",
    "concat",
    "concat_ws",
    "contains",
    "ends_with",
    "greatest",
    "initcap",
    "isnan",
    "least",
    "left",
    "lower",
    "ltrim",
    "md5",
    "octet_length",
    "reverse",
    "right",
    "rtrim",
    "starts_with",
    "strpos",
    "upper",
];

static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);

/// A function, and the Arrow types that it takes and gives in one call.
#[derive(Debug, PartialEq)]
pub(crate) struct LibraryFunction {
    pub function: Arc<ScalarUDF>,
    pub parameters: Vec<FieldRef>,
    pub result: FieldRef,
}

impl LibraryFunction {
    pub(super) fn name(&self) -> &str {
        self.function.name()
    }

    pub(super) fn can_fail(&self) -> bool {
        !TOTAL.contains(&self.name())
    }

    pub(super) fn call(&self, arguments: &[Value], rows: usize, ty: &Type) -> Result<ArrayRef, EvalError> {
        if let Some(bins) = (self.name() == "date_bin").then(|| calendar::bin(arguments, ty)).flatten() {
            return bins;
        }
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        self.check_length(arguments, rows)?;
        let mut args = Vec::with_capacity(arguments.len());
        for (argument, parameter) in arguments.iter().zip(&self.parameters) {
            let array = match parameter.data_type() {
                DataType::Null => arrow::array::new_null_array(&DataType::Null, argument.array.len()),
                data_type => cast_with_options(&argument.array, data_type, &strict)?,
            };
            args.push(if argument.constant {
                ColumnarValue::Scalar(ScalarValue::try_from_array(&array, 0).map_err(|error| self.error(&error))?)
            } else {
                ColumnarValue::Array(array)
            });
        }
        let result = self.function.invoke_with_args(ScalarFunctionArgs {
            args,
            arg_fields: self.parameters.clone(),
            number_rows: rows,
            return_field: self.result.clone(),
            config_options: OPTIONS.clone(),
        });
        let result = result.and_then(|value| value.into_array(rows)).map_err(|error| self.error(&error))?;
        let result = cast_with_options(&result, &ty.arrow(), &strict)?;
        self.check_domain(arguments, &result)?;
        Ok(result)
    }

    fn error(&self, error: &DataFusionError) -> EvalError {
        EvalError(format!("{}: {}", self.name(), plain_words(&error.find_root().strip_backtrace())))
    }

    /// Refuses, before it is built, a text that can be far longer than the arguments.
    fn check_length(&self, arguments: &[Value], rows: usize) -> Result<(), EvalError> {
        if !matches!(self.name(), "repeat" | "lpad" | "rpad" | "replace") {
            return Ok(());
        }
        let place = |index: usize, row| arguments[index].place(row);
        let text = |index: usize, row| {
            arguments[index].array.as_string_opt::<i32>().map_or("", |texts| texts.value(place(index, row)))
        };
        let counts = (self.name() != "replace").then(|| cast(&arguments[1].array, &DataType::Int64)).transpose()?;
        let mut total = 0;
        for row in 0..rows {
            if (0..arguments.len()).any(|index| arguments[index].array.is_null(place(index, row))) {
                continue;
            }
            let count = counts.as_ref().map(|counts| counts.as_primitive::<Int64Type>().value(place(1, row)));
            let length = match count.map(|count| usize::try_from(count).unwrap_or(0)) {
                Some(count) if self.name() == "repeat" => count.saturating_mul(text(0, row).len().max(1)),
                Some(count) => count,
                None => match text(2, row).len().saturating_sub(text(1, row).len()) {
                    0 => 0,
                    growth => text(0, row).len() + growth * text(0, row).matches(text(1, row)).count(),
                },
            };
            total = length.saturating_add(total);
            check_length(self.name(), if total > MAX_BATCH_BYTES { total } else { length })?;
        }
        Ok(())
    }

    /// Finite arguments must give a finite result: `sqrt(-1)` and `exp(1000)` are errors.
    fn check_domain(&self, arguments: &[Value], result: &ArrayRef) -> Result<(), EvalError> {
        let Some(results) = result.as_primitive_opt::<Float64Type>() else { return Ok(()) };
        for row in (0..results.len()).filter(|&row| !results.value(row).is_finite() && results.is_valid(row)) {
            let number =
                |argument: &Value| Some(argument.array.as_primitive_opt::<Float64Type>()?.value(argument.place(row)));
            let numbers: Vec<_> = arguments.iter().filter_map(number).collect();
            if numbers.iter().all(|number| number.is_finite()) {
                let numbers: Vec<_> = numbers.iter().map(f64::to_string).collect();
                return Err(EvalError(format!("{}({}) is out of range", self.name(), numbers.join(", "))));
            }
        }
        Ok(())
    }
}

/// A library's message without the labels, such as `Execution error: `, that it puts in front.
pub(crate) fn plain_words(message: &str) -> String {
    let mut rest = message.lines().next().unwrap_or_default();
    while let Some((label, cause)) = rest.split_once(": ")
        && (label.ends_with(" error") || matches!(label, "Error during planning" | "This feature is not implemented"))
    {
        rest = cause;
    }
    rest.to_owned()
}
