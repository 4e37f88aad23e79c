//! Calls of the functions that go with the catalogs, each of which has one signature here.

use sqlparser::ast::{
    self, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, SetExpr, TableFactor,
    Value,
};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;

use super::casts::as_text;
use super::take;
use crate::sql::bind::relation_name;
use crate::sql::fold;

/// Functions whose later arguments say only how to lay out the result or where to look, and how many are kept.
const TRIMMED: &[(&str, usize)] = &[
    ("current_setting", 1),
    ("has_any_column_privilege", 0),
    ("has_column_privilege", 0),
    ("has_database_privilege", 0),
    ("has_schema_privilege", 0),
    ("has_table_privilege", 0),
    ("obj_description", 1),
    ("pg_get_constraintdef", 1),
    ("pg_get_expr", 1),
    ("pg_get_ruledef", 1),
    ("pg_get_triggerdef", 1),
    ("pg_get_viewdef", 1),
    ("pg_has_role", 0),
];

/// Mends a call in place, or gives what takes its place.
pub(super) fn translated(function: &mut Function) -> Option<Expr> {
    let name = fold(relation_name(&function.name).ok()?);
    let arguments = match &mut function.args {
        FunctionArguments::Subquery(query) if name == "array" => return array_of(query),
        FunctionArguments::List(list) => &mut list.args,
        _ => return None,
    };
    let is_second = |text: &str| matches!(&arguments[..], [_, second] if second.to_string() == text);
    match &*name {
        "current_setting" if is_second("true") => {
            function.name = ObjectName::from(vec![Ident::new("pg_setting_or_null")])
        }
        "generate_subscripts" if arguments.len() == 2 => {
            return Some(subscripts(take(first(arguments)?), take(first(&mut arguments[1..])?)));
        }
        "pg_get_indexdef" => arguments.resize(2, argument(number("0"))),
        // These take a relation by its name or by its number.
        "pg_get_viewdef" | "pg_database_size" | "pg_table_size" | "pg_relation_size" | "pg_total_relation_size" => {
            as_text(first(arguments)?);
        }
        _ => {}
    }
    arguments.truncate(TRIMMED.iter().find(|(known, _)| *known == name).map_or(usize::MAX, |(_, kept)| *kept));
    None
}

/// The array of `information_schema._pg_expandarray(array)`.
pub(super) fn expanded(expr: &mut Expr) -> Option<&mut Expr> {
    let Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) = expr else { return None };
    (fold(name.0.last()?.as_ident()?) == "_pg_expandarray").then(|| first(&mut list.args))?
}

/// `generate_subscripts`: a row for each place of an array.
pub(super) fn subscripts(array: Expr, dimension: Expr) -> Expr {
    call("generate_series", [number("1"), call("array_length", [array, dimension])])
}

/// `array(select …)` as an aggregate, which orders its values. So a query in another order is left to be refused.
fn array_of(query: &mut ast::Query) -> Option<Expr> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let [item] = &select.projection[..] else { return None };
    let order = query.order_by.as_ref().map(ToString::to_string);
    if order.is_some_and(|order| order != "ORDER BY 1" && order != format!("ORDER BY {item}")) {
        return None;
    }
    let template = "(select coalesce(array_agg(element order by element), '{}') from (select 1) as elements (element))";
    let parser = Parser::new(&PostgreSqlDialect {}).try_with_sql(template);
    let mut whole = parser.and_then(|mut parser| parser.parse_expr()).ok()?;
    let Expr::Subquery(outer) = &mut whole else { return None };
    let SetExpr::Select(outer) = &mut *outer.body else { return None };
    let TableFactor::Derived { subquery, .. } = &mut outer.from.first_mut()?.relation else { return None };
    std::mem::swap(&mut **subquery, query);
    Some(whole)
}

fn first(arguments: &mut [FunctionArg]) -> Option<&mut Expr> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = arguments.first_mut()? { Some(value) } else { None }
}

pub(super) fn number(digits: &str) -> Expr {
    Expr::value(Value::Number(digits.into(), false))
}

fn argument(value: Expr) -> FunctionArg {
    FunctionArg::Unnamed(FunctionArgExpr::Expr(value))
}

pub(super) fn call<const N: usize>(name: &str, arguments: [Expr; N]) -> Expr {
    let list = ast::FunctionArgumentList {
        duplicate_treatment: None,
        args: arguments.map(argument).into(),
        clauses: Vec::new(),
    };
    Expr::Function(ast::Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}
