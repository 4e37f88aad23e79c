//! The names of output columns.

use sqlparser::ast::{self, SelectItem};

use super::expr::Context;
use super::from::relation_name;
use crate::sql::fold;

/// PostgreSQL's name for a column that has none.
pub(super) const UNNAMED: &str = "?column?";

/// The name that PostgreSQL gives a column with no `as`.
pub(super) fn default_name(expr: &ast::Expr, context: &Context) -> String {
    let column = |relation, name| {
        context
            .scope
            .resolve(relation, name)
            .map_or_else(|_| fold(name), |place| context.scope.entries[place].name.clone())
    };
    let word = match expr {
        ast::Expr::Identifier(name) => return column(None, name),
        ast::Expr::CompoundIdentifier(parts) => return column(parts.iter().nth_back(1), &parts[parts.len() - 1]),
        ast::Expr::Function(function) => return relation_name(&function.name).map(fold).unwrap_or_default(),
        ast::Expr::Nested(inner) => return default_name(inner, context),
        ast::Expr::Cast { expr, data_type, .. } => match default_name(expr, context) {
            name if name == UNNAMED || name == "case" => return type_name(data_type),
            name => return name,
        },
        ast::Expr::TypedString(literal) => return type_name(&literal.data_type),
        ast::Expr::Subquery(query) => match &*query.body {
            ast::SetExpr::Select(select) => match select.projection.first() {
                Some(SelectItem::UnnamedExpr(expr)) => return default_name(expr, context),
                Some(SelectItem::ExprWithAlias { alias, .. }) => return fold(alias),
                _ => UNNAMED,
            },
            _ => UNNAMED,
        },
        ast::Expr::Exists { negated: false, .. } => "exists",
        ast::Expr::Array(_) => "array",
        ast::Expr::Case { .. } => "case",
        ast::Expr::Interval(_) => "interval",
        ast::Expr::Extract { .. } => "extract",
        ast::Expr::Ceil { .. } => "ceil",
        ast::Expr::Floor { .. } => "floor",
        ast::Expr::Position { .. } => "position",
        ast::Expr::Overlay { .. } => "overlay",
        ast::Expr::Substring { shorthand: true, .. } => "substr",
        ast::Expr::Substring { .. } => "substring",
        ast::Expr::Trim { trim_where, .. } => super::call::trim_function(trim_where.as_ref()),
        _ => UNNAMED,
    };
    word.to_owned()
}

fn type_name(written: &ast::DataType) -> String {
    let written = written.to_string().to_lowercase();
    match written.split('(').next().unwrap_or_default() {
        "boolean" => "bool",
        "smallint" => "int2",
        "int" | "integer" => "int4",
        "bigint" => "int8",
        "real" => "float4",
        "float" | "double precision" => "float8",
        "decimal" => "numeric",
        "timestamp with time zone" => "timestamptz",
        other => other,
    }
    .to_owned()
}
