//! Scalar expressions. What each gives is closed: a name, a literal, a call, or in parentheses.

use arrow::array::AsArray;

use super::{Query, Result, number, time};
use crate::Type;
use crate::flink::Refusal;
use crate::flink::spelling::{cast, failure, in_regex, list, literal, type_name};
use crate::flink::values::{parsed, shown};
use crate::plan::Expr;
use crate::plan::expr::{Operation, digits};
use crate::sql::typing::is_number;

/// A check repeats its operands, so the text can double with each level of nesting.
const MAX_BYTES: usize = 256 << 10;

impl Query<'_> {
    /// A value of exactly its type, as a column must be.
    pub(super) fn typed(&self, value: &Expr) -> Result {
        cast(&self.expr(value)?, value.ty())
    }

    /// Flink may take the terms of an `AND` in any order, so one that can fail stands behind a `CASE`.
    pub(super) fn all_of(&self, conditions: &[Expr]) -> Result {
        let (safe, guarded) = conditions.split_at(conditions.iter().take_while(|term| !term.is_fallible()).count());
        let mut terms = self.each(safe)?;
        if let [earlier @ .., last] = &self.each(guarded)?[..] {
            let guards =
                list(terms.iter().chain(earlier).map(|term| format!("WHEN {term} IS NOT TRUE THEN FALSE ")), "");
            terms.push(if guards.is_empty() { last.clone() } else { format!("CASE {guards}ELSE {last} END") });
        }
        Ok(terms.join(" AND "))
    }

    pub(super) fn each(&self, values: &[Expr]) -> Result<Vec<String>> {
        values.iter().map(|value| self.expr(value)).collect()
    }

    pub(super) fn expr(&self, value: &Expr) -> Result {
        type_name(value.ty())?;
        let text = self.operation(value)?;
        if text.len() > MAX_BYTES {
            return Err(Refusal::new(format!("an expression that takes over {} KiB with its checks", MAX_BYTES >> 10))
                .help("compute a part of it in a subquery"));
        }
        Ok(text)
    }

    fn operation(&self, value: &Expr) -> Result {
        let (arguments, ty) = (value.arguments(), value.ty());
        let joined = |operator: &str| Ok(format!("({})", self.each(arguments)?.join(&format!(" {operator} "))));
        match (value.operation(), arguments) {
            (Operation::Column { index, .. }, _) => Ok(self.name(*index)),
            (Operation::Constant(_) | Operation::Untyped(_), _) => constant(value),
            (Operation::Arithmetic(operator), [left, right]) if is_number(left.ty()) => {
                self.arithmetic(*operator, left, right, value)
            }
            (Operation::Arithmetic(operator), [left, right]) => self.moved(*operator, left, right),
            (Operation::Negate, [of]) => number::of_sign("-", &self.expr(of)?, ty),
            (Operation::Abs, [of]) => number::of_sign("ABS", &self.expr(of)?, ty),
            (Operation::RoundEven, [of]) => Ok(number::round_even(&self.expr(of)?)),
            (Operation::Compare(comparison), _) => joined(&comparison.symbol().to_uppercase()),
            // Flink's `IN` is false, not NULL, where its list has a NULL and no match.
            (Operation::In, [sought, among @ ..]) => {
                let sought = self.expr(sought)?;
                if among.iter().all(|item| text_of(item).is_some()) {
                    return Ok(format!("({sought} IN ({}))", self.each(among)?.join(", ")));
                }
                Ok(format!("({})", list(self.each(among)?.iter().map(|item| format!("{sought} = {item}")), " OR ")))
            }
            (Operation::Like { ignore_case }, [text, pattern]) => like(&self.expr(text)?, pattern, *ignore_case),
            (Operation::Concatenate, _) => joined("||"),
            (Operation::And, _) => self.in_order(arguments, "AND", "FALSE"),
            (Operation::Or, _) => self.in_order(arguments, "OR", "TRUE"),
            (Operation::Not, [of]) => Ok(format!("(NOT {})", self.expr(of)?)),
            (Operation::IsNull, [of]) => Ok(format!("({} IS NULL)", self.expr(of)?)),
            (Operation::Case, [branches @ .., otherwise]) => {
                let branch =
                    |[when, then]: &[Expr; 2]| Ok(format!("WHEN {} THEN {}", self.expr(when)?, self.typed(then)?));
                let branches = branches.as_chunks().0.iter().map(branch).collect::<Result<Vec<_>>>()?;
                Ok(format!("CASE {} ELSE {} END", branches.join(" "), self.typed(otherwise)?))
            }
            (Operation::Coalesce, [only]) => self.expr(only),
            // Flink's `COALESCE` computes all its arguments.
            (Operation::Coalesce, [earlier @ .., last]) => {
                let branch =
                    |value: &Expr| self.typed(value).map(|value| format!("WHEN {value} IS NOT NULL THEN {value}"));
                let branches = earlier.iter().map(branch).collect::<Result<Vec<_>>>()?;
                Ok(format!("CASE {} ELSE {} END", branches.join(" "), self.typed(last)?))
            }
            (Operation::Cast, [of]) => converted(&self.expr(of)?, of.ty(), ty),
            (Operation::Function(function), _) => self.function(function.function.name(), arguments, ty),
            (Operation::Builtin(builtin), _) => self.function(builtin.name, arguments, ty),
            (Operation::Fail(message), _) => failure(message, ty),
            (Operation::Placeholder { .. }, _) => Err(Refusal::new("`now()`")
                .at("now")
                .help("Flink reads the clock once for a row, and does not take the row back as time passes")),
            _ => Err(Refusal::new(format!("`{value}`"))),
        }
    }

    /// `AND` or `OR`. A term that can fail is reached only if none before it is `decisive`.
    fn in_order(&self, terms: &[Expr], operator: &str, decisive: &str) -> Result {
        let texts = self.each(terms)?;
        let all = texts.join(&format!(" {operator} "));
        let guards = &texts[..terms.iter().rposition(Expr::is_fallible).unwrap_or(0)];
        let guards = list(guards.iter().map(|term| format!("WHEN {term} IS {decisive} THEN {decisive} ")), "");
        Ok(if guards.is_empty() { format!("({all})") } else { format!("CASE {guards}ELSE {all} END") })
    }
}

/// A constant that is not NULL, as Weir writes it.
pub(super) fn text_of(constant: &Expr) -> Option<String> {
    constant.as_constant()?;
    let text = Expr::apply(Operation::Cast, vec![constant.clone()], Type::Text);
    Some(text.as_constant()?.as_string::<i32>().iter().next()??.to_owned())
}

fn constant(value: &Expr) -> Result {
    let (Some(text), ty) = (text_of(value), value.ty()) else { return cast("NULL", value.ty()) };
    match ty {
        Type::Boolean => Ok(text.to_uppercase()),
        Type::Int if !text.starts_with('-') => Ok(text),
        Type::Text => Ok(literal(&text)),
        Type::Real | Type::Double if !text.parse().is_ok_and(f64::is_finite) => {
            Err(Refusal::new(format!("the float {text}")))
        }
        Type::Real | Type::Double => cast(&literal(if text == "-0" { "0" } else { &text }), ty),
        Type::Date => Ok(format!("DATE {}", literal(&text))),
        Type::Timestamp | Type::Timestamptz => {
            cast(&format!("TIMESTAMP {}", literal(text.trim_end_matches("+00"))), ty)
        }
        _ => cast(&text, ty),
    }
}

fn converted(value: &str, from: &Type, to: &Type) -> Result {
    match (from, to) {
        _ if from == to => Ok(value.into()),
        (_, Type::Text) => shown(value, from),
        (Type::Text, _) => Ok(format!("({})", parsed(value, to)?)),
        (Type::Timestamp | Type::Timestamptz, Type::Date) => Ok(time::date_of(value)),
        (Type::Date | Type::Timestamp | Type::Timestamptz, _) => cast(value, to),
        (Type::Boolean, _) if digits(to).is_some() => cast(value, to),
        (_, Type::Boolean) if digits(from).is_some() => Ok(format!("({value} <> 0)")),
        _ => number::converted(value, from, to),
    }
}

/// Flink's `LIKE` differs in its escapes, so a pattern that has any punctuation is a regular expression.
fn like(text: &str, pattern: &Expr, ignore_case: bool) -> Result {
    let refused = || Refusal::new("`like` with a pattern that is not constant").at("like");
    let pattern = text_of(pattern).ok_or_else(refused)?;
    if !ignore_case && pattern.chars().all(|character| character.is_ascii_alphanumeric() || "% ".contains(character)) {
        return Ok(format!("({text} LIKE {})", literal(&pattern)));
    }
    let (mut regex, mut characters) =
        (String::from(if ignore_case { r"(?siu)\A" } else { r"(?s)\A" }), pattern.chars());
    while let Some(character) = characters.next() {
        regex += &match character {
            '%' => ".*".into(),
            '_' => ".".into(),
            '\\' => in_regex(characters.next().unwrap_or('\\')),
            _ => in_regex(character),
        };
    }
    Ok(format!("REGEXP({text}, {})", literal(&(regex + r"\z"))))
}
