//! Calls of scalar and aggregate functions.

use sqlparser::ast::{self, Expr as Syntax, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::expr::Context;
use super::from::relation_name;
use super::group::WrittenCall;
use super::{Binder, check_width};
use crate::Type;
use crate::plan::expr::Operation;
use crate::plan::{Expr, Function};
use crate::sql::error::refuse;
use crate::sql::{Result, SqlError, fold, typing};

impl Binder<'_> {
    pub(super) fn function(&mut self, function: &ast::Function, context: &mut Context) -> Result<Expr> {
        let name = fold(relation_name(&function.name)?);
        if function.over.is_some() {
            return Err(SqlError::unsupported(format_args!("the window function `{name}(…) over`")));
        }
        let aggregate = typing::aggregate_function(&name)?;
        let (list, distinct, clauses) = match &function.args {
            FunctionArguments::None => (&[][..], false, false),
            FunctionArguments::Subquery(_) => return Err(SqlError::unsupported("a subquery as an argument")),
            FunctionArguments::List(list) => {
                let distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
                (&list.args[..], distinct, !list.clauses.is_empty())
            }
        };
        refuse([
            (matches!(&*name, "unnest" | "generate_series"), &format!("`{name}`")),
            (clauses, "`order by` or another clause among a function's arguments"),
            (!function.within_group.is_empty(), "`within group`"),
            (function.null_treatment.is_some(), "`ignore nulls` or `respect nulls`"),
            (aggregate.is_none() && distinct, "`distinct` in a function that is not an aggregate"),
            (aggregate.is_none() && function.filter.is_some(), "`filter` on a function that is not an aggregate"),
        ])?;
        let filter = function.filter.as_deref();
        if let (Some(Function::Count), [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]) = (aggregate, list)
            && !distinct
        {
            return self.aggregate_call(Function::Count, None, false, filter, context);
        }
        let arguments = list.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(syntax)) => Ok(syntax),
            FunctionArg::Unnamed(_) => Err(SqlError::new("only `count(*)` takes `*`")),
            _ => Err(SqlError::unsupported("a named argument")),
        });
        match (aggregate, &arguments.collect::<Result<Vec<_>>>()?[..]) {
            (None, arguments) => typing::call(&name, self.exprs(arguments.iter().copied(), context)?),
            (Some(function), [argument]) => self.aggregate_call(function, Some(argument), distinct, filter, context),
            (Some(_), _) => Err(SqlError::new(format!("`{name}` takes one argument"))),
        }
    }

    /// Records the call in `context`, and gives the column that will hold its value.
    fn aggregate_call(
        &mut self,
        function: Function,
        argument: Option<&Syntax>,
        distinct: bool,
        filter: Option<&Syntax>,
        context: &mut Context,
    ) -> Result<Expr> {
        let name = function.name();
        let Some(calls) = &mut context.calls else {
            return Err(SqlError::new(format!(
                "the aggregate function `{name}` is not allowed in `{}`",
                context.clause
            )));
        };
        let mut inner = Context::new(context.scope, name);
        let mut argument = argument.map(|argument| self.expr(argument, &mut inner)).transpose()?;
        let shown = argument.as_ref().map_or_else(|| "*".to_owned(), Expr::to_string);
        let mut label = format!("{name}({}{shown})", if distinct { "distinct " } else { "" });
        if let Some(filter) = filter {
            // Every aggregate skips NULL.
            let condition = typing::condition(self.expr(filter, &mut inner)?, "filter")?;
            label = format!("{label} filter (where {condition})");
            let value = argument.unwrap_or_else(|| typing::boolean(true));
            let ty = value.ty().clone();
            argument = Some(Expr::apply(Operation::Case, vec![condition, value, Expr::null(ty.clone())], ty));
        }
        let ty =
            argument.as_ref().map_or(Ok(Type::Bigint), |argument| typing::aggregate_type(function, argument.ty()))?;
        let distinct = distinct && !matches!(function, Function::Min | Function::Max);
        let same =
            |call: &&WrittenCall| (call.function, call.distinct, &call.argument) == (function, distinct, &argument);
        if let Some(call) = calls.iter().find(same) {
            return Ok(self.columns.read(call.output));
        }
        let output = self.columns.add(&label, ty);
        calls.push(WrittenCall { output, function, argument, distinct });
        check_width(calls.len())?;
        Ok(self.columns.read(output))
    }

    /// The functions that have a syntax of their own. Anything else that gets here is refused.
    pub(super) fn keyword_function(&mut self, syntax: &Syntax, context: &mut Context) -> Result<Expr> {
        use ast::{CeilFloorKind::DateTimeField, DateTimeField::NoDateTime};
        let (name, arguments): (_, Vec<&Syntax>) = match syntax {
            Syntax::Extract { field, expr, .. } => {
                let field = typing::text(field.to_string().trim_matches('\''));
                return typing::call("date_part", vec![field, self.expr(expr, context)?]);
            }
            Syntax::Substring { expr, substring_from, substring_for, .. } => {
                let mut arguments = vec![self.expr(expr, context)?];
                arguments.push(
                    substring_from.as_ref().map_or_else(|| typing::number("1"), |from| self.expr(from, context))?,
                );
                arguments.extend(self.exprs(substring_for.as_deref(), context)?);
                return typing::call("substr", arguments);
            }
            Syntax::Ceil { expr, field: DateTimeField(NoDateTime) } => ("ceil", vec![expr]),
            Syntax::Floor { expr, field: DateTimeField(NoDateTime) } => ("floor", vec![expr]),
            Syntax::Position { expr, r#in } => ("strpos", vec![r#in, expr]),
            Syntax::Trim { trim_where, trim_what, expr, trim_characters } => {
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                (trim_function(trim_where.as_ref()), [&**expr].into_iter().chain(characters).collect())
            }
            Syntax::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                ("overlay", [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()).collect())
            }
            other => return Err(SqlError::unsupported(construct(other))),
        };
        typing::call(name, self.exprs(arguments, context)?)
    }
}

pub(super) fn trim_function(side: Option<&ast::TrimWhereField>) -> &'static str {
    match side {
        Some(ast::TrimWhereField::Leading) => "ltrim",
        Some(ast::TrimWhereField::Trailing) => "rtrim",
        Some(ast::TrimWhereField::Both) | None => "btrim",
    }
}

fn construct(syntax: &Syntax) -> &'static str {
    match syntax {
        Syntax::Exists { .. } => "an `exists` subquery",
        Syntax::InSubquery { .. } => "`in` with a subquery",
        Syntax::Subquery(_) => "a scalar subquery",
        Syntax::AnyOp { .. } | Syntax::Like { .. } | Syntax::ILike { .. } => "`any` with a subquery or an array",
        Syntax::AllOp { .. } => "`all` with a subquery or an array",
        Syntax::GroupingSets(_) => "`grouping sets`",
        Syntax::Cube(_) => "`cube`",
        Syntax::Rollup(_) => "`rollup`",
        Syntax::Array(_) | Syntax::InUnnest { .. } => "an array",
        Syntax::CompoundFieldAccess { .. } | Syntax::JsonAccess { .. } => "a subscript or a field of a value",
        Syntax::Tuple(_) | Syntax::Struct { .. } => "a row value such as `(a, b)`",
        Syntax::AtTimeZone { .. } => "`at time zone`",
        Syntax::SimilarTo { .. } => "`similar to`",
        Syntax::RLike { .. } => "`rlike`",
        Syntax::Collate { .. } => "`collate`",
        Syntax::Cast { .. } => "`try_cast`, or a cast with a format,",
        Syntax::Convert { .. } => "`convert`",
        Syntax::Ceil { .. } | Syntax::Floor { .. } => "`ceil` or `floor` with a unit or a scale",
        Syntax::IsJson { .. } => "`is json`",
        Syntax::IsNormalized { .. } => "`is normalized`",
        _ => "this kind of expression",
    }
}
