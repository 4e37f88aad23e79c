//! The syntax with which PostgreSQL's tools read its catalogs, put in terms that the binder has.

mod calls;
mod casts;

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, AccessExpr, BinaryOperator as Binary, Expr, Ident, ObjectName, TableFactor, Value, VisitMut, VisitorMut,
};

use self::calls::call;
use super::bind::relation_name;
use super::{Result, fold, references};

/// The words, beside those that begin with `pg_`, for which a query may need the catalogs.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "col_description", "current_catalog", "current_database", "current_role", "current_schema", "current_schemas",
    "current_setting", "current_user", "format_type", "has_column_privilege", "has_database_privilege",
    "has_schema_privilege", "has_table_privilege", "has_any_column_privilege", "information_schema", "obj_description",
    "oid", "quote_ident", "regclass", "regnamespace", "regtype", "session_user", "shobj_description", "to_regclass",
    "to_regtype", "user", "version",
];

/// Whether `sql` may be about PostgreSQL's catalogs or its session. It errs towards yes.
pub fn mentions_system(sql: &str) -> bool {
    sql.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').any(|word| {
        word.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("pg_"))
            || WORDS.iter().any(|known| known.eq_ignore_ascii_case(word))
    })
}

pub(super) fn translate(query: &mut ast::Query) -> Result<()> {
    // That walk refuses a tree which is too deep for this one.
    references::of(query)?;
    _ = query.visit(&mut Translator::default());
    Ok(())
}

#[derive(Default)]
struct Translator {
    /// Whether `_pg_expandarray` has been called. Its record, of an element `x` and a place `n`, is taken for `x`.
    has_records: bool,
}

impl VisitorMut for Translator {
    type Break = ();

    /// `information_schema.tables` is one name, which no relation of a graph can have.
    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, alias, args: None, .. } = factor
            && let [.., schema, relation] = &name.0[..]
            && let (Some(schema), Some(relation)) = (schema.as_ident(), relation.as_ident().cloned())
            && fold(schema) == "information_schema"
        {
            let whole = Ident::with_quote_and_span('"', schema.span, format!("information_schema.{}", fold(&relation)));
            *name = ObjectName::from(vec![whole]);
            alias.get_or_insert(ast::TableAlias { explicit: true, name: relation, columns: Vec::new(), at: None });
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.has_records |= calls::expanded(expr).is_some();
        if let Expr::CompoundFieldAccess { root, access_chain } = expr
            && let (Expr::Nested(record), [AccessExpr::Dot(Expr::Identifier(field))]) = (&mut **root, &access_chain[..])
        {
            match (calls::expanded(record), &*fold(field)) {
                (Some(array), "n") => *expr = calls::subscripts(take(array), calls::number("1")),
                (Some(_), "x") => *expr = take(record),
                (None, "x") if self.has_records => *expr = take(record),
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Some(translated) = translated(expr) {
            *expr = translated;
        }
        ControlFlow::Continue(())
    }
}

/// Mends `expr` in place, or gives what takes its place.
fn translated(expr: &mut Expr) -> Option<Expr> {
    if let Some(array) = calls::expanded(expr) {
        return Some(call("unnest", [take(array)]));
    }
    match expr {
        Expr::Identifier(word) if word.quote_style.is_none() => {
            matches!(&*fold(word), "current_schema" | "current_role").then(|| call(&fold(word), []))
        }
        Expr::CompoundIdentifier(parts) => {
            if parts.len() == 3 && matches!(&*fold(&parts[0]), "pg_catalog" | "information_schema") {
                parts.remove(0);
            }
            None
        }
        Expr::Collate { expr, collation } => {
            let name = relation_name(collation).ok()?.value.to_lowercase();
            matches!(&*name, "default" | "c" | "posix" | "ucs_basic").then(|| take(expr))
        }
        Expr::BinaryOp { op, .. } => {
            let Binary::PGCustomBinaryOperator(parts) = op else { return None };
            *op = operator(parts.last()?)?;
            None
        }
        Expr::Cast { expr, data_type, .. } => casts::translated(expr, data_type),
        Expr::Function(function) => calls::translated(function),
        _ => None,
    }
}

fn operator(symbol: &str) -> Option<Binary> {
    Some(match symbol {
        "=" => Binary::Eq,
        "<>" | "!=" => Binary::NotEq,
        "<" => Binary::Lt,
        "<=" => Binary::LtEq,
        ">" => Binary::Gt,
        ">=" => Binary::GtEq,
        "~" => Binary::PGRegexMatch,
        "~*" => Binary::PGRegexIMatch,
        "!~" => Binary::PGRegexNotMatch,
        "~~" => Binary::PGLikeMatch,
        "||" => Binary::StringConcat,
        _ => return None,
    })
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}
