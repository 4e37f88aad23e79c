//! Calls of aggregate functions, in a group or over a window.

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;

use super::call::CallSyntax;
use super::expr::Context;
use super::{Binder, OrderTerm, check_width};
use crate::plan::{Call, Expr, Function};
use crate::sql::relation::ColumnId;
use crate::sql::{Result, SqlError, terms, typing};
use crate::{Type, logic};

/// An aggregate function and what it reads.
#[derive(PartialEq)]
pub(super) struct BoundCall {
    /// Its columns are places among `inputs`.
    pub call: Call,
    pub inputs: Vec<Expr>,
    pub distinct: bool,
    pub ty: Type,
}

/// A call in a grouped query, and the column that stands for its value.
pub(super) type WrittenCall = (ColumnId, BoundCall);

impl<'a> Binder<'a> {
    /// Records the call in `context`, and gives its value.
    pub(super) fn aggregate_function(&mut self, syntax: &CallSyntax<'a>, context: &mut Context<'a>) -> Result<Expr> {
        let (name, clause) = (&syntax.name, context.clause);
        let within = Some(typing::aggregate_name(name)).filter(|name| !name.is_empty()).unwrap_or("an aggregate");
        let mut inner = Context::new(&context.scope, within);
        let bound = self.bound_call(syntax, &mut inner)?;
        if self.are_all_outer(&bound.inputs) {
            return Err(SqlError::unsupported(format_args!("`{name}` of an outer query's columns alone"))
                .help("compute it in a subquery in `from`, and read that subquery's column"));
        }
        let Some(calls) = &mut context.calls else {
            return Err(SqlError::new(format!("the aggregate function `{name}` is not allowed in `{clause}`")));
        };
        let output = calls.iter().find(|(_, known)| *known == bound).map(|(id, _)| *id).unwrap_or_else(|| {
            let output = self.columns.add(&bound.call.label, bound.ty.clone());
            calls.push((output, bound));
            output
        });
        check_width(calls.len())?;
        self.finish(name, self.columns.read(output))
    }

    pub(super) fn bound_call(&mut self, syntax: &CallSyntax<'a>, context: &mut Context<'a>) -> Result<BoundCall> {
        let name = &*syntax.name;
        if let Some(function @ logic::Function { of_group: Some((merge, _)), .. }) = self.custom(name) {
            return self.custom_call(syntax, function, merge, context);
        }
        let is_percentile = name.starts_with("percentile_");
        let wanted = match name {
            "string_agg" => 2,
            "count" => syntax.arguments.len().min(1),
            _ => 1,
        };
        if syntax.arguments.len() != wanted {
            return Err(SqlError::new(format!(
                "`{name}` takes {}",
                if wanted == 2 { "two arguments" } else { "one argument" }
            )));
        }
        if syntax.within_group.len() != usize::from(is_percentile) || is_percentile && syntax.distinct {
            let example = "percentile_cont(0.5) within group (order by x)";
            return Err(SqlError::new(format!("a percentile, and no other function, is written as {example}")));
        }
        let order = if is_percentile { syntax.within_group } else { syntax.order };
        let arguments = if is_percentile { &[] } else { &syntax.arguments[..] };
        let mut inputs = self.exprs(arguments.iter().copied(), context)?;
        // A subquery that is bound twice is two different values.
        let bind = |binder: &mut Self, term| match arguments.iter().position(|argument| *argument == term) {
            Some(place) => Ok(inputs[place].clone()),
            None => binder.expr(term, context),
        };
        let mut order = self.sorted_by(order, bind)?;
        inputs.extend(is_percentile.then(|| order[0].value.clone()));
        if syntax.distinct && !order.iter().all(|term| inputs.contains(&term.value)) {
            return Err(SqlError::new(format!("with `distinct`, `{name}` can be ordered only by its arguments")));
        }
        let mut function = match name {
            "percentile_cont" => Function::PercentileCont(self.fraction(syntax)?),
            "percentile_disc" => Function::PercentileDisc(self.fraction(syntax)?),
            _ => typing::aggregate_function(name),
        };
        let shown = inputs.first().map_or_else(|| "*".to_owned(), Expr::to_string);
        let mut label = format!("{}({}{shown})", function.name(), if syntax.distinct { "distinct " } else { "" });
        let ty = typing::aggregate_type(name, function, &mut inputs)?;
        match function {
            Function::StringAgg { .. } | Function::ArrayAgg { .. } => {}
            Function::PercentileCont(_) | Function::PercentileDisc(_) => {
                let descending = order.first().is_some_and(|term| term.descending);
                order = vec![OrderTerm { value: inputs[0].clone(), descending, nulls_first: false }];
            }
            _ => order.clear(),
        }
        let mut place = |value: &Expr| {
            inputs.iter().position(|input| input == value).unwrap_or_else(|| {
                inputs.push(value.clone());
                inputs.len() - 1
            })
        };
        let order = order.iter().map(|term| term.on(place(&term.value))).collect();
        if let Some(filter) = syntax.filter {
            let condition = typing::condition(self.expr(filter, context)?, "filter")?;
            label = format!("{label} filter (where {condition})");
            inputs.extend(inputs.is_empty().then(|| typing::boolean(true)));
            // Rows that it drops are NULL throughout, which every function but `array_agg` passes over.
            let guard = [condition];
            inputs.iter_mut().for_each(|input| *input = terms::only_if(&guard, input.clone()));
            if let Function::ArrayAgg { filter } = &mut function {
                *filter = Some(inputs.len());
                inputs.extend(guard);
            }
        }
        let call = Call {
            function,
            argument: (!inputs.is_empty()).then_some(0),
            order,
            output: ty.arrow(),
            label,
            merge: None,
        };
        let distinct = syntax.distinct && !matches!(function, Function::Min | Function::Max);
        Ok(BoundCall { call, inputs, distinct, ty })
    }

    fn fraction(&mut self, syntax: &CallSyntax<'a>) -> Result<f64> {
        let fraction = self.constant(syntax.arguments[0], typing::aggregate_name(&syntax.name), Some(&Type::Double))?;
        let value = fraction.evaluate_constant()?.as_primitive::<Float64Type>().iter().next().flatten();
        value
            .filter(|value| (0.0..=1.0).contains(value))
            .ok_or_else(|| SqlError::new(format!("the percentile {fraction} is out of range: it must be from 0 to 1")))
    }
}

/// The value of the function of this name, from that of the one that is maintained for it.
pub(super) fn finish(name: &str, value: Expr) -> Result<Expr> {
    match name {
        "stddev" | "stddev_samp" | "stddev_pop" => typing::call("sqrt", vec![value]),
        "jsonb_agg" | "json_agg" => typing::call("to_jsonb", vec![value]),
        _ => Ok(value),
    }
}
