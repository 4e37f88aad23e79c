//! Scalar expressions, but for calls.

use std::rc::Rc;

use sqlparser::ast::{self, BinaryOperator as Binary, Expr as Syntax, UnaryOperator as Unary, Value};
use sqlparser::tokenizer::Location;

use super::aggregate::WrittenCall;
use super::scope::Scope;
use super::{Binder, Pending, Purpose};
use crate::Type;
use crate::plan::Expr;
use crate::plan::expr::{Arithmetic, Comparison, Operation};
use crate::sql::relation::ColumnId;
use crate::sql::{Result, SqlError, fold, typing};

/// What each 4 KiB of a constant costs, as a short call of `repeat` can make a long one.
const TERMS_PER_PAGE: usize = 8;

/// Where an expression stands.
pub(super) struct Context<'a> {
    pub scope: Rc<Scope>,
    pub clause: &'static str,
    /// The aggregate calls met so far, if the clause allows them.
    pub calls: Option<Vec<WrittenCall>>,
    /// The named windows, if the clause allows window functions.
    pub windows: Option<&'a [ast::NamedWindowDefinition]>,
    pub allows_sets: bool,
    /// The placeholders made so far, so that a call which is written twice is one call.
    pub pending: Vec<(ColumnId, Expr)>,
    /// The entries of the scope that have been named, and where.
    pub reads: Vec<(usize, Location)>,
}

impl Context<'_> {
    pub fn new(scope: &Rc<Scope>, clause: &'static str) -> Self {
        let (pending, reads) = (Vec::new(), Vec::new());
        Self { scope: scope.clone(), clause, calls: None, windows: None, allows_sets: false, pending, reads }
    }

    pub fn read(&mut self, place: usize, location: Location) -> Expr {
        self.reads.push((place, location));
        self.scope.entries[place].value.clone()
    }
}

impl<'a> Binder<'a> {
    pub(super) fn expr(&mut self, syntax: &'a Syntax, context: &mut Context<'a>) -> Result<Expr> {
        let before = self.budget.terms;
        let bound = self.nested(|binder| &mut binder.expr_depth, |binder| binder.node(syntax, context));
        let paid_for = bound.and_then(|expr| {
            // Its parts are paid for, but `between` and the like evaluate a part more than once.
            let repeated = expr.size().saturating_sub(self.budget.terms - before);
            let pages = expr.as_constant().map_or(0, |value| value.get_buffer_memory_size() >> 12);
            self.budget.spend(0, repeated.max(1) + pages * TERMS_PER_PAGE).map(|()| expr)
        });
        paid_for.map_err(|error| if error.position.is_some() { error } else { error.at(locate(syntax)) })
    }

    pub(super) fn exprs(
        &mut self,
        list: impl IntoIterator<Item = &'a Syntax>,
        context: &mut Context<'a>,
    ) -> Result<Vec<Expr>> {
        list.into_iter().map(|syntax| self.expr(syntax, context)).collect()
    }

    /// The placeholder of a call that is worked out later.
    pub(super) fn defer(
        &mut self,
        (name, ty): (&str, Type),
        call: Pending,
        arguments: Vec<Expr>,
        context: &mut Context<'a>,
    ) -> Result<Expr> {
        let is_same = |(id, known): &&(ColumnId, Expr)| self.pending[id] == call && known.arguments() == arguments;
        if let Some((_, known)) = context.pending.iter().find(is_same) {
            return Ok(known.clone());
        }
        let id = self.columns.add(name, ty);
        let placeholder = self.columns.placeholder(id, arguments);
        self.pending.insert(id, call);
        context.pending.push((id, placeholder.clone()));
        super::check_width(context.pending.len()).map(|()| placeholder)
    }

    fn node(&mut self, syntax: &'a Syntax, context: &mut Context<'a>) -> Result<Expr> {
        if let Some(value) = self.structured(syntax, context)? {
            return Ok(value);
        }
        if let Some(value) = self.of_rows(syntax, context)? {
            return Ok(value);
        }
        match syntax {
            Syntax::Identifier(name) => self.column(None, name, context),
            Syntax::Subquery(query) => self.scalar_subquery(query, context),
            Syntax::CompoundIdentifier(parts) => match &parts[..] {
                [relation, name] => self.column(Some(relation), name, context),
                [schema, relation, name] if fold(schema) == "public" => self.column(Some(relation), name, context),
                _ => Err(SqlError::unsupported("a name of more than two parts")),
            },
            Syntax::Value(value) => self.literal(&value.value),
            Syntax::TypedString(literal) => {
                typing::cast_to_written(self.literal(&literal.value.value)?, &literal.data_type)
            }
            Syntax::Interval(interval) => self.interval(interval, context),
            Syntax::Nested(inner) => self.expr(inner, context),
            Syntax::Cast { kind: ast::CastKind::Cast | ast::CastKind::DoubleColon, expr, data_type, format: None } => {
                typing::cast_to_written(self.expr(expr, context)?, data_type)
            }
            Syntax::UnaryOp { op, expr } => self.unary(op, expr, context),
            Syntax::BinaryOp { op: op @ (Binary::And | Binary::Or), .. } => self.chain(syntax, op, context),
            Syntax::BinaryOp { left, op, right } => binary(op, self.expr(left, context)?, self.expr(right, context)?),
            Syntax::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), context)
            }
            Syntax::Function(function) => self.function(function, context),
            _ => self.predicate(syntax, context),
        }
    }

    fn predicate(&mut self, syntax: &'a Syntax, context: &mut Context<'a>) -> Result<Expr> {
        if let Syntax::Exists { subquery, negated } = syntax {
            let found = self.exists(subquery, context)?;
            return if *negated { typing::not(found) } else { Ok(found) };
        }
        let mut bind = |syntax: &'a Syntax| self.expr(syntax, context);
        let is = |value, truth| {
            typing::compare(Comparison::NotDistinct, typing::condition(value, "is")?, typing::boolean(truth))
        };
        let (holds, negated) = match syntax {
            Syntax::IsNull(value) | Syntax::IsUnknown(value) => (typing::is_null(bind(value)?), false),
            Syntax::IsNotNull(value) | Syntax::IsNotUnknown(value) => (typing::is_null(bind(value)?), true),
            Syntax::IsTrue(value) => (is(bind(value)?, true)?, false),
            Syntax::IsNotTrue(value) => (is(bind(value)?, true)?, true),
            Syntax::IsFalse(value) => (is(bind(value)?, false)?, false),
            Syntax::IsNotFalse(value) => (is(bind(value)?, false)?, true),
            Syntax::IsDistinctFrom(a, b) => (typing::compare(Comparison::Distinct, bind(a)?, bind(b)?)?, false),
            Syntax::IsNotDistinctFrom(a, b) => (typing::compare(Comparison::NotDistinct, bind(a)?, bind(b)?)?, false),
            Syntax::InList { expr, list, negated } => {
                (typing::is_in([&**expr].into_iter().chain(list).map(bind).collect::<Result<_>>()?)?, *negated)
            }
            Syntax::Between { expr, negated, low, high } => {
                let value = bind(expr)?;
                let above = typing::compare(Comparison::GreaterOrEqual, value.clone(), bind(low)?)?;
                let below = typing::compare(Comparison::LessOrEqual, value, bind(high)?)?;
                (typing::connect(Operation::And, vec![above, below])?, *negated)
            }
            Syntax::Like { negated, any: false, expr, pattern, escape_char }
            | Syntax::ILike { negated, any: false, expr, pattern, escape_char } => {
                let (value, pattern) = (bind(expr)?, bind(pattern)?);
                let escape = escape_char.as_deref().map(bind).transpose()?;
                (typing::like(value, pattern, escape, matches!(syntax, Syntax::ILike { .. }))?, *negated)
            }
            _ => return self.keyword_function(syntax, context),
        };
        if negated { typing::not(holds) } else { Ok(holds) }
    }

    fn literal(&mut self, value: &Value) -> Result<Expr> {
        match value {
            Value::Number(number, _) => typing::number(number),
            Value::Boolean(value) => Ok(typing::boolean(*value)),
            Value::Null => Ok(Expr::null(Type::Text).untyped()),
            Value::DollarQuotedString(text) => Ok(typing::text(&text.value)),
            Value::SingleQuotedString(text)
            | Value::EscapedStringLiteral(text)
            | Value::UnicodeStringLiteral(text)
            | Value::NationalStringLiteral(text) => Ok(typing::text(text)),
            Value::Placeholder(name) => self.parameter(name),
            _ => Err(SqlError::unsupported("a bit string").help("write bytes as '\\x0a1b'::bytea")),
        }
    }

    fn parameter(&mut self, name: &str) -> Result<Expr> {
        let Purpose::Query { params, .. } = self.purpose else {
            return Err(SqlError::new(format!("a view cannot have a parameter such as `{name}`")));
        };
        let number = name.strip_prefix('$').and_then(|number| number.parse::<usize>().ok()).unwrap_or(0);
        let Some(value) = params.get(number.wrapping_sub(1)) else {
            return Err(SqlError::new(format!("there is no value for the parameter `{name}`"))
                .help(format!("parameters are written $1, $2 and so on, and the query was given {}", params.len())));
        };
        self.highest_parameter = self.highest_parameter.max(number);
        Ok(value.clone())
    }

    fn interval(&mut self, interval: &'a ast::Interval, context: &mut Context<'a>) -> Result<Expr> {
        if interval.last_field.is_some() {
            return Err(SqlError::unsupported("`interval … to …`").help("write it as interval '1 day 02:30:00'"));
        }
        let mut value = self.expr(&interval.value, context)?;
        if let Some(unit) = &interval.leading_field {
            value = typing::concatenate(value, typing::text(&format!(" {unit}").to_lowercase()))?.untyped();
        }
        typing::cast(value, &Type::Interval)
    }

    fn unary(&mut self, operator: &Unary, operand: &'a Syntax, context: &mut Context<'a>) -> Result<Expr> {
        match (operator, operand) {
            // The least `int` is one literal: its digits alone would be a `bigint`.
            (Unary::Minus, Syntax::Value(ast::ValueWithSpan { value: Value::Number(number, _), .. })) => {
                typing::number(&format!("-{number}"))
            }
            (Unary::Minus, _) => typing::negate(self.expr(operand, context)?),
            (Unary::Plus, _) => typing::numeric(self.expr(operand, context)?, "+"),
            (Unary::Not, _) => typing::not(self.expr(operand, context)?),
            (Unary::PGAbs, _) => typing::call("abs", vec![self.expr(operand, context)?]),
            (Unary::PGSquareRoot, _) => typing::call("sqrt", vec![self.expr(operand, context)?]),
            _ => Err(SqlError::unsupported(format_args!("the operator `{operator}`"))),
        }
    }

    /// A run of `and`s or of `or`s is one node, however long.
    fn chain(&mut self, mut syntax: &'a Syntax, operator: &Binary, context: &mut Context<'a>) -> Result<Expr> {
        let mut terms = Vec::new();
        while let Syntax::BinaryOp { left, op, right } = syntax
            && op == operator
        {
            terms.push(&**right);
            syntax = left;
        }
        let terms = self.exprs([syntax].into_iter().chain(terms.into_iter().rev()), context)?;
        typing::connect(if *operator == Binary::And { Operation::And } else { Operation::Or }, terms)
    }

    fn case(
        &mut self,
        operand: Option<&'a Syntax>,
        branches: &'a [ast::CaseWhen],
        otherwise: Option<&'a Syntax>,
        context: &mut Context<'a>,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.expr(operand, context)).transpose()?;
        let mut results = self.exprs(branches.iter().map(|branch| &branch.result).chain(otherwise), context)?;
        results.resize(branches.len() + 1, Expr::null(Type::Text).untyped());
        let results = typing::unify(results, "case")?;
        let ty = results[0].ty().clone();
        let mut arguments = Vec::new();
        for (index, result) in results.into_iter().enumerate() {
            if let Some(branch) = branches.get(index) {
                let value = self.expr(&branch.condition, context)?;
                arguments.push(match &operand {
                    Some(operand) => typing::compare(Comparison::Equal, operand.clone(), value)?,
                    None => typing::condition(value, "when")?,
                });
            }
            arguments.push(result);
        }
        Ok(Expr::apply(Operation::Case, arguments, ty))
    }
}

pub(super) fn comparison(operator: &Binary) -> Option<Comparison> {
    Some(match operator {
        Binary::Eq => Comparison::Equal,
        Binary::NotEq => Comparison::NotEqual,
        Binary::Lt => Comparison::Less,
        Binary::LtEq => Comparison::LessOrEqual,
        Binary::Gt => Comparison::Greater,
        Binary::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

/// The comparison that comes before `any` or `all`.
pub(super) fn quantified_comparison(operator: &Binary) -> Result<Comparison> {
    comparison(operator).ok_or_else(|| SqlError::unsupported(format_args!("`{operator}` with `any` or `all`")))
}

fn binary(operator: &Binary, left: Expr, right: Expr) -> Result<Expr> {
    if let Some(comparison) = comparison(operator) {
        return typing::compare(comparison, left, right);
    }
    match operator {
        Binary::Plus => typing::arithmetic(Arithmetic::Add, left, right),
        Binary::Minus => typing::arithmetic(Arithmetic::Subtract, left, right),
        Binary::Multiply => typing::arithmetic(Arithmetic::Multiply, left, right),
        Binary::Divide => typing::arithmetic(Arithmetic::Divide, left, right),
        Binary::Modulo => typing::arithmetic(Arithmetic::Modulo, left, right),
        Binary::StringConcat => typing::concatenate(left, right),
        Binary::PGExp => typing::call("power", vec![left, right]),
        Binary::PGStartsWith => typing::call("starts_with", vec![left, right]),
        Binary::PGLikeMatch => typing::like(left, right, None, false),
        Binary::PGILikeMatch => typing::like(left, right, None, true),
        Binary::PGRegexMatch => typing::call("regexp_like", vec![left, right]),
        Binary::PGRegexIMatch => typing::call("regexp_like", vec![left, right, typing::text("i")]),
        Binary::PGNotLikeMatch => typing::not(binary(&Binary::PGLikeMatch, left, right)?),
        Binary::PGNotILikeMatch => typing::not(binary(&Binary::PGILikeMatch, left, right)?),
        Binary::PGRegexNotMatch => typing::not(binary(&Binary::PGRegexMatch, left, right)?),
        Binary::PGRegexNotIMatch => typing::not(binary(&Binary::PGRegexIMatch, left, right)?),
        other => Err(SqlError::unsupported(format_args!("the operator `{other}`"))),
    }
}

/// About where an expression begins. The parser's own answer walks the whole tree, which may be too deep for that.
pub(super) fn locate(mut syntax: &Syntax) -> Location {
    loop {
        syntax = match syntax {
            Syntax::Identifier(name) => return name.span.start,
            Syntax::CompoundIdentifier(parts) => return parts[0].span.start,
            Syntax::Value(value) | Syntax::TypedString(ast::TypedString { value, .. }) => return value.span.start,
            Syntax::Function(function) => return ast::Spanned::span(&function.name).start,
            Syntax::Case { case_token, .. } => return case_token.0.span.start,
            Syntax::Interval(ast::Interval { value: expr, .. })
            | Syntax::Nested(expr)
            | Syntax::BinaryOp { left: expr, .. }
            | Syntax::UnaryOp { expr, .. }
            | Syntax::Cast { expr, .. }
            | Syntax::InList { expr, .. }
            | Syntax::InSubquery { expr, .. }
            | Syntax::Between { expr, .. }
            | Syntax::Like { expr, .. }
            | Syntax::ILike { expr, .. }
            | Syntax::Extract { expr, .. }
            | Syntax::Substring { expr, .. } => expr,
            _ => return Location::empty(),
        }
    }
}
