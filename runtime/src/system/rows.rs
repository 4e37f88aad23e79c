//! The catalogs' rows.

use serde_json::{Value, json};

use super::types::{KNOWN, Known, known_as};
use weir_graph::sql::quoted_if_needed;

use super::{Relation, SCHEMAS, System, TypeId};
use crate::{Column, Kind, Type};

/// The access method of a primary key, which is found by its hash.
const HASH: u64 = 405;

impl System {
    pub(super) fn rows(&self, table: &str) -> Vec<Value> {
        let (user, database) = (self.variables.user(), self.variables.database());
        let schemas = SCHEMAS.into_iter();
        match table {
            "pg_am" => vec![json!({ "oid": HASH, "amname": "hash", "amtype": "i" })],
            "pg_database" => vec![json!({ "datname": database })],
            "pg_roles" | "pg_user" => vec![json!({ "rolname": user, "usename": user })],
            "pg_namespace" => schemas.map(|(oid, name)| json!({ "oid": oid, "nspname": name })).collect(),
            "information_schema.schemata" => schemas
                .map(|(_, name)| json!({ "catalog_name": database, "schema_name": name, "schema_owner": user }))
                .collect(),
            "pg_settings" => {
                self.variables.all().map(|(name, value)| json!({ "name": name, "setting": value })).collect()
            }
            "pg_type" => KNOWN.iter().flat_map(type_rows).collect(),
            _ => self.relations.iter().flat_map(|(oid, relation)| self.rows_about(table, *oid, relation)).collect(),
        }
    }

    /// What `table` says of one relation.
    fn rows_about(&self, table: &str, oid: u64, relation: &Relation) -> Vec<Value> {
        let (name, columns, is_view) = (&relation.job.name, &relation.job.schema.columns, relation.is_view());
        let (key, key_name, user) = (relation.key().unwrap_or_default(), relation.key_name(), self.variables.user());
        let (numbers, is_keyed): (Vec<_>, _) = (key.iter().map(|place| place + 1).collect(), !key.is_empty());
        let key_columns = || key.iter().map(|place| &columns[*place]).zip(1..);
        let is_writable = yes_or_no(relation.job.kind() == Kind::Table);
        let mut rows = match table {
            "pg_class" => {
                let kind = if is_view { "m" } else { "r" };
                let itself = json!({
                    "oid": oid, "relname": name, "relkind": kind, "relnatts": columns.len(), "relhasindex": is_keyed,
                });
                let index = json!({
                    "oid": oid + 1, "relname": key_name, "relkind": "i", "relnatts": key.len(), "relam": HASH,
                });
                [itself].into_iter().chain(is_keyed.then_some(index)).collect()
            }
            "pg_attribute" => {
                let own = columns.iter().zip(1..).map(|(column, number)| attribute(oid, column, number));
                own.chain(key_columns().map(|(column, number)| attribute(oid + 1, column, number))).collect()
            }
            "pg_index" if is_keyed => vec![json!({
                "indexrelid": oid + 1, "indrelid": oid, "indnatts": key.len(), "indnkeyatts": key.len(),
                "indkey": numbers,
            })],
            "pg_indexes" if is_keyed => {
                vec![json!({ "tablename": name, "indexname": key_name, "indexdef": self.index_definition(oid + 1) })]
            }
            "pg_constraint" if is_keyed => {
                vec![json!({
                    "oid": oid + 1, "conname": key_name, "conrelid": oid, "conindid": oid + 1, "conkey": numbers,
                })]
            }
            "pg_tables" if !is_view => vec![json!({ "tablename": name, "tableowner": user, "hasindexes": is_keyed })],
            "pg_matviews" if is_view => {
                vec![json!({ "matviewname": name, "matviewowner": user, "definition": relation.sql() })]
            }
            "information_schema.tables" => {
                vec![json!({
                    "table_type": if is_view { "VIEW" } else { "BASE TABLE" }, "is_insertable_into": is_writable,
                })]
            }
            "information_schema.views" if is_view => vec![json!({ "view_definition": relation.sql() })],
            "information_schema.columns" => {
                columns.iter().zip(1..).map(|(column, number)| standard_column(column, number, is_writable)).collect()
            }
            "information_schema.table_constraints" if is_keyed => vec![json!({})],
            "information_schema.key_column_usage" | "information_schema.constraint_column_usage" => key_columns()
                .map(|(column, number)| json!({ "column_name": column.name, "ordinal_position": number }))
                .collect(),
            _ => Vec::new(),
        };
        for row in rows.iter_mut().filter(|_| table.starts_with("information_schema")) {
            (row["table_name"], row["constraint_name"]) = (json!(name), json!(key_name));
            for column in ["table_catalog", "constraint_catalog", "udt_catalog"] {
                row[column] = self.variables.database().into();
            }
        }
        rows
    }

    pub(super) fn key_columns(&self, oid: u64) -> Option<String> {
        Some(self.key(oid)?.1.into_iter().map(quoted_if_needed).collect::<Vec<_>>().join(", "))
    }

    pub(super) fn index_definition(&self, oid: u64) -> Option<String> {
        let (relation, columns) = (self.key(oid)?.0, self.key_columns(oid)?);
        let (index, table) = (quoted_if_needed(&relation.key_name()), quoted_if_needed(&relation.job.name));
        Some(format!("CREATE UNIQUE INDEX {index} ON public.{table} USING hash ({columns})"))
    }
}

fn yes_or_no(holds: bool) -> &'static str {
    if holds { "YES" } else { "NO" }
}

fn type_rows(known: &Known) -> [Value; 2] {
    let Known { oid, array, name, size, category, .. } = known;
    [
        json!({
            "oid": oid, "typname": name, "typlen": size, "typcategory": category, "typarray": array, "typdelim": ",",
            "typinput": format!("{name}in"),
        }),
        json!({
            "oid": array, "typname": format!("_{name}"), "typlen": -1, "typcategory": "A", "typelem": oid,
            "typdelim": ",", "typinput": "array_in",
        }),
    ]
}

fn attribute(relation: u64, column: &Column, number: usize) -> Value {
    let TypeId { oid, size, modifier } = TypeId::of(&column.ty);
    json!({
        "attrelid": relation, "attname": column.name, "attnum": number, "attnotnull": !column.nullable,
        "atttypid": oid, "attlen": size, "atttypmod": modifier, "attndims": u8::from(column.ty.element().is_some()),
        "attstorage": if size < 0 { "x" } else { "p" },
    })
}

fn standard_column(column: &Column, number: usize, is_writable: &str) -> Value {
    let (known, is_array) = (known_as(&column.ty), column.ty.element().is_some());
    let (precision, radix, scale) = match column.ty {
        Type::Smallint | Type::Int | Type::Bigint => (Some(8 * known.size), Some(2), Some(0)),
        Type::Real => (Some(24), Some(2), None),
        Type::Double => (Some(53), Some(2), None),
        Type::Decimal { precision, scale } => (Some(precision.into()), Some(10), Some(scale)),
        Type::Numeric => (None, Some(10), None),
        _ => (None, None, None),
    };
    let is_timed = matches!(known.category, "D" | "T") && !is_array;
    json!({
        "column_name": column.name, "ordinal_position": number, "is_nullable": yes_or_no(column.nullable),
        "data_type": if is_array { "ARRAY" } else { known.spelled },
        "udt_name": format!("{}{}", if is_array { "_" } else { "" }, known.name),
        "numeric_precision": precision, "numeric_precision_radix": radix, "numeric_scale": scale,
        "datetime_precision": is_timed.then_some(if column.ty == Type::Date { 0 } else { 6 }),
        "is_updatable": is_writable,
    })
}
