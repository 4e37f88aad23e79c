//! The functions that go with the catalogs. They are given few rows, and work on each as text.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, StringArray};
use weir_graph::logic::{Function, Scalar, Signature};
use weir_graph::value::{from_text, to_text};

use super::types::{self, KNOWN};
use weir_graph::sql::quoted_if_needed;

use super::{OWNER, SCHEMAS, System};

/// The arguments of one call, of which the first is not NULL.
struct Call<'a> {
    system: &'a System,
    arguments: Vec<Option<&'a str>>,
}

type Body = fn(&Call) -> Option<String>;

const YES: Body = |_| Some("t".into());
const NOTHING: Body = |_| None;

/// Several names for one body are parted by `|`. One that ends in `!` fails where its body finds nothing.
const FUNCTIONS: &[(&str, &str, Body)] = &[
    ("version", "() returns text", |call| Some(format!("PostgreSQL {}", call.setting("server_version")?))),
    ("current_database|current_catalog", "() returns text", |call| Some(call.system.variables.database().into())),
    ("current_user|current_role|session_user|user", "() returns text", |call| {
        Some(call.system.variables.user().into())
    }),
    ("current_schema", "() returns text", |_| Some("public".into())),
    ("current_schemas", "(boolean) returns text[]", |call| {
        Some(if call.text() == "t" { "{pg_catalog,public}" } else { "{public}" }.into())
    }),
    ("current_setting!|pg_setting_or_null", "(text) returns text", |call| call.setting(call.text())),
    ("quote_ident", "(text) returns text", |call| Some(quoted_if_needed(call.text()))),
    ("format_type", "(bigint, bigint) returns text", |call| types::spell(call.oid(), call.number(1).unwrap_or(-1))),
    ("pg_get_userbyid", "(bigint) returns text", |call| {
        (call.oid() == OWNER).then(|| call.system.variables.user().into())
    }),
    ("pg_encoding_to_char", "(bigint) returns text", |call| Some(if call.oid() == 6 { "UTF8" } else { "" }.into())),
    ("pg_client_encoding", "() returns text", |call| call.setting("client_encoding")),
    ("pg_is_in_recovery", "() returns boolean", |_| Some("f".into())),
    (
        "pg_table_is_visible|pg_type_is_visible|pg_function_is_visible|pg_collation_is_visible",
        "(bigint) returns boolean",
        YES,
    ),
    // Whoever has the token may do anything.
    (
        "has_any_column_privilege|has_column_privilege|has_database_privilege|has_schema_privilege|has_table_privilege|\
         pg_has_role",
        "() returns boolean",
        YES,
    ),
    ("pg_relation_is_publishable", "(bigint) returns boolean", |_| Some("f".into())),
    ("pg_get_viewdef", "(text) returns text", |call| {
        call.system.relations.get(&call.relation()?)?.sql().map(Into::into)
    }),
    ("pg_get_constraintdef", "(bigint) returns text", |call| {
        Some(format!("PRIMARY KEY ({})", call.system.key_columns(call.oid())?))
    }),
    ("pg_get_indexdef", "(bigint, bigint) returns text", |call| match usize::try_from(call.number(1)?).ok()? {
        0 => call.system.index_definition(call.oid()),
        number => call.system.key(call.oid())?.1.get(number - 1).map(|name| quoted_if_needed(name)),
    }),
    ("pg_table_size|pg_relation_size|pg_total_relation_size", "(text) returns bigint", |call| {
        Some(call.system.relations.get(&call.relation()?).map_or(0, |relation| relation.bytes).to_string())
    }),
    ("pg_database_size", "(text) returns bigint", |call| {
        Some(call.system.relations.values().map(|relation| relation.bytes).sum::<u64>().to_string())
    }),
    ("pg_size_pretty", "(bigint) returns text", |call| {
        let (bytes, units) = (call.number(0)?, [("TB", 40), ("GB", 30), ("MB", 20), ("kB", 10)]);
        let (unit, bits) =
            units.into_iter().find(|(_, bits)| bytes.unsigned_abs() >= 10 << bits).unwrap_or(("bytes", 0));
        Some(format!("{:.0} {unit}", bytes as f64 / (1_u64 << bits) as f64))
    }),
    ("regclassin!|to_regclass", "(text) returns bigint", |call| call.relation().map(|oid| oid.to_string())),
    ("regclassout", "(bigint) returns text", |call| {
        let relation = call.system.relations.get(&call.oid()).map(|relation| relation.job.name.clone());
        let name = relation.or_else(|| Some(call.system.key(call.oid())?.0.key_name()));
        Some(name.map_or_else(|| call.text().into(), |name| quoted_if_needed(&name)))
    }),
    ("regtypein!|to_regtype", "(text) returns bigint", |call| {
        let name = call.text().trim().trim_start_matches("pg_catalog.").to_lowercase();
        let (element, is_array) = name.strip_suffix("[]").map_or((&*name, false), |element| (element, true));
        let known = KNOWN.iter().find(|known| [known.name, known.spelled, &known.ty.to_string()].contains(&element))?;
        Some(if is_array { known.array } else { known.oid }.to_string())
    }),
    ("regtypeout", "(bigint) returns text", |call| types::spell(call.oid(), -1).or(Some("-".into()))),
    ("regnamespacein!", "(text) returns bigint", |call| {
        SCHEMAS.iter().find(|(_, name)| *name == call.text()).map(|(oid, _)| oid.to_string())
    }),
    ("regnamespaceout", "(bigint) returns text", |call| {
        SCHEMAS.iter().find(|(oid, _)| *oid == call.oid()).map(|(_, name)| (*name).into())
    }),
    // The catalogs hold a function as its name.
    ("regprocin|regprocout", "(text) returns text", |call| Some(call.text().trim_start_matches("pg_catalog.").into())),
    // There are no comments, defaults, rules, triggers, statistics, sequences or advisory locks.
    ("col_description", "(bigint, bigint) returns text", NOTHING),
    ("shobj_description", "(bigint, text) returns text", NOTHING),
    ("pg_get_expr", "(text) returns text", NOTHING),
    ("pg_get_serial_sequence", "(text, text) returns text", NOTHING),
    ("pg_advisory_unlock_all", "() returns text", NOTHING),
    (
        "obj_description|pg_get_function_arguments|pg_get_function_result|pg_get_ruledef|pg_get_triggerdef|\
         pg_get_statisticsobjdef_columns",
        "(bigint) returns text",
        NOTHING,
    ),
];

impl Call<'_> {
    fn text(&self) -> &str {
        self.arguments.first().copied().flatten().unwrap_or_default()
    }

    fn number(&self, place: usize) -> Option<i64> {
        self.arguments.get(place).copied()??.parse().ok()
    }

    fn oid(&self) -> u64 {
        self.text().parse().unwrap_or(0)
    }

    fn setting(&self, name: &str) -> Option<String> {
        self.system.variables.get(name).ok().map(|(_, value)| value.into())
    }

    /// The number of the relation that the first argument names, or is. The catalogs themselves have none.
    fn relation(&self) -> Option<u64> {
        let name = self.text().trim();
        let name = name.strip_prefix("public.").or(name.strip_prefix("\"public\".")).unwrap_or(name);
        let exact = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
        let is_it = |known: &str| exact.map_or_else(|| known.eq_ignore_ascii_case(name), |exact| known == exact);
        let found = self.system.relations.iter().find(|(_, relation)| is_it(&relation.job.name));
        let is_catalog = name.trim_start_matches("pg_catalog.").starts_with("pg_");
        found.map(|(oid, _)| *oid).or(name.parse().ok()).or(is_catalog.then_some(0))
    }
}

pub(super) fn all(system: &Arc<System>) -> impl Iterator<Item = (String, Function)> {
    static ALL: LazyLock<Vec<(Signature, bool, Body)>> = LazyLock::new(|| {
        let named =
            FUNCTIONS.iter().flat_map(|(names, rest, body)| names.split('|').map(move |name| (name, rest, body)));
        let parsed = named.map(|(name, rest, body)| {
            let signature = format!("{}{rest}", name.trim_end_matches('!')).parse();
            (signature.expect("the signatures are well formed"), name.ends_with('!'), *body)
        });
        parsed.collect()
    });
    ALL.iter().map(|(signature, must_find, body)| {
        let system = system.clone();
        let run = move |arrays: &[ArrayRef], rows: usize| {
            let texts = arrays.iter().zip(&signature.parameters).map(|(values, ty)| to_text(values, ty));
            let texts = texts.collect::<Result<Vec<_>, _>>().map_err(|error| error.0)?;
            let value = |row: usize| {
                let arguments = texts.iter().map(|texts| texts.is_valid(row).then(|| texts.value(row))).collect();
                let call = Call { system: &system, arguments };
                match (call.arguments.first(), body(&call)) {
                    (Some(None), _) => Ok(None),
                    (_, None) if *must_find => Err(unknown(&signature.name, call.text())),
                    (_, value) => Ok(value),
                }
            };
            from_text(&(0..rows).map(value).collect::<Result<StringArray, _>>()?, &signature.result)
                .map_err(|error| error.0)
        };
        (signature.name.clone(), Function { version: 0, of_row: Scalar::new(signature.clone(), run), of_group: None })
    })
}

fn unknown(function: &str, name: &str) -> String {
    let kind = match function {
        "regclassin" => "relation",
        "regtypein" => "type",
        "regnamespacein" => "schema",
        _ => "setting",
    };
    format!("unknown {kind} `{}`", &name[..name.floor_char_boundary(200)])
}
