//! The catalogs' columns. Many have no rows, since Weir has nothing of their kind, and are here for tools to join.

use std::sync::LazyLock;

use weir_graph::{Column, Schema, Table, Type};

/// Each table's columns: a name, a type unless it is `text`, and perhaps `=` and the value of a row that gives none.
const TABLES: &[(&str, &str)] = &[
    ("pg_am", "oid oid, amname, amtype"),
    ("pg_attrdef", "oid oid, adrelid oid, adnum int2, adbin"),
    (
        "pg_attribute",
        "attrelid oid, attname, atttypid oid, attstattarget int=-1, attlen int2, attnum int2, attndims int, \
         atttypmod int, attstorage, attcompression=, attnotnull bool, atthasdef bool=f, atthasmissing bool=f, \
         attidentity=, attgenerated=, attisdropped bool=f, attislocal bool=t, attinhcount int=0, attcollation oid=0, \
         attacl text[], attoptions text[], attfdwoptions text[]",
    ),
    ("pg_auth_members", "roleid oid, member oid, grantor oid, admin_option bool"),
    (
        "pg_class",
        "oid oid, relname, relnamespace oid=2200, reltype oid=0, reloftype oid=0, relowner oid=10, relam oid=0, \
         relfilenode oid=0, reltablespace oid=0, relpages int=0, reltuples real=-1, reltoastrelid oid=0, \
         relhasindex bool=f, relisshared bool=f, relpersistence=p, relkind, relnatts int2, relchecks int2=0, \
         relhasrules bool=f, relhastriggers bool=f, relhassubclass bool=f, relrowsecurity bool=f, \
         relforcerowsecurity bool=f, relispopulated bool=t, relreplident=d, relispartition bool=f, relacl text[], \
         reloptions text[], relpartbound",
    ),
    ("pg_collation", "oid oid, collname, collnamespace oid"),
    (
        "pg_constraint",
        "oid oid, conname, connamespace oid=2200, contype=p, condeferrable bool=f, condeferred bool=f, \
         convalidated bool=t, conrelid oid, contypid oid=0, conindid oid, conparentid oid=0, confrelid oid=0, \
         confupdtype, confdeltype, confmatchtype, conislocal bool=t, coninhcount int=0, connoinherit bool=t, \
         conkey int2[], confkey int2[], conbin",
    ),
    (
        "pg_database",
        "oid oid=1, datname, datdba oid=10, encoding int=6, datlocprovider=c, datistemplate bool=f, \
         datallowconn bool=t, datconnlimit int=-1, dattablespace oid=0, datcollate=C.UTF-8, datctype=C.UTF-8, \
         daticulocale, datacl text[]",
    ),
    ("pg_depend", "classid oid, objid oid, objsubid int, refclassid oid, refobjid oid, refobjsubid int, deptype"),
    ("pg_description", "objoid oid, classoid oid, objsubid int, description"),
    ("pg_enum", "oid oid, enumtypid oid, enumsortorder real, enumlabel"),
    ("pg_extension", "oid oid, extname, extowner oid, extnamespace oid, extversion"),
    (
        "pg_index",
        "indexrelid oid, indrelid oid, indnatts int2, indnkeyatts int2, indisunique bool=t, \
         indnullsnotdistinct bool=f, indisprimary bool=t, indisexclusion bool=f, indimmediate bool=t, \
         indisclustered bool=f, indisvalid bool=t, indisready bool=t, indislive bool=t, indisreplident bool=f, \
         indkey int2[], indclass int8[], indoption int2[], indexprs, indpred",
    ),
    ("pg_indexes", "schemaname=public, tablename, indexname, tablespace, indexdef"),
    ("pg_inherits", "inhrelid oid, inhparent oid, inhseqno int, inhdetachpending bool"),
    (
        "pg_matviews",
        "schemaname=public, matviewname, matviewowner, tablespace, hasindexes bool=f, ispopulated bool=t, definition",
    ),
    ("pg_namespace", "oid oid, nspname, nspowner oid=10, nspacl text[]"),
    ("pg_opclass", "oid oid, opcname, opcdefault bool"),
    ("pg_policy", "oid oid, polname, polrelid oid, polcmd, polpermissive bool, polroles int8[], polqual, polwithcheck"),
    ("pg_proc", "oid oid, proname, pronamespace oid, proowner oid, prokind, prorettype oid"),
    ("pg_publication", "oid oid, pubname, pubowner oid, puballtables bool"),
    ("pg_publication_namespace", "oid oid, pnpubid oid, pnnspid oid"),
    ("pg_publication_rel", "oid oid, prpubid oid, prrelid oid, prqual, prattrs int2[]"),
    ("pg_range", "rngtypid oid, rngsubtype oid, rngmultitypid oid"),
    ("pg_rewrite", "oid oid, rulename, ev_class oid, ev_enabled"),
    (
        "pg_roles",
        "rolname, rolsuper bool=t, rolinherit bool=t, rolcreaterole bool=f, rolcreatedb bool=f, rolcanlogin bool=t, \
         rolreplication bool=f, rolconnlimit int=-1, rolvaliduntil timestamptz, rolbypassrls bool=f, oid oid=10",
    ),
    (
        "pg_sequence",
        "seqrelid oid, seqtypid oid, seqstart int8, seqincrement int8, seqmax int8, seqmin int8, seqcache int8, \
         seqcycle bool",
    ),
    ("pg_settings", "name, setting"),
    ("pg_statistic_ext", "oid oid, stxrelid oid, stxname, stxnamespace oid, stxstattarget int, stxkind text[]"),
    (
        "pg_tables",
        "schemaname=public, tablename, tableowner, tablespace, hasindexes bool, hasrules bool=f, hastriggers bool=f, \
         rowsecurity bool=f",
    ),
    ("pg_tablespace", "oid oid, spcname, spcowner oid"),
    ("pg_trigger", "oid oid, tgrelid oid, tgparentid oid, tgname, tgenabled, tgisinternal bool, tgconstraint oid"),
    (
        "pg_type",
        "oid oid, typname, typnamespace oid=11, typowner oid=10, typlen int2, typtype=b, typcategory, \
         typisdefined bool=t, typdelim, typrelid oid=0, typelem oid=0, typarray oid=0, typinput, typnotnull bool=f, \
         typbasetype oid=0, typtypmod int=-1, typndims int=0, typcollation oid=0, typdefault",
    ),
    ("pg_user", "usename, usesysid oid=10, usecreatedb bool=f, usesuper bool=t"),
    ("pg_views", "schemaname, viewname, viewowner, definition"),
    (
        "information_schema.columns",
        "table_catalog, table_schema=public, table_name, column_name, ordinal_position int, column_default, \
         is_nullable, data_type, character_maximum_length int, character_octet_length int, numeric_precision int, \
         numeric_precision_radix int, numeric_scale int, datetime_precision int, collation_name, domain_name, \
         udt_catalog, udt_schema=pg_catalog, udt_name, is_identity=NO, identity_generation, is_generated=NEVER, \
         generation_expression, is_updatable",
    ),
    (
        "information_schema.constraint_column_usage",
        "table_catalog, table_schema=public, table_name, column_name, constraint_catalog, constraint_schema=public, \
         constraint_name",
    ),
    (
        "information_schema.key_column_usage",
        "constraint_catalog, constraint_schema=public, constraint_name, table_catalog, table_schema=public, \
         table_name, column_name, ordinal_position int, position_in_unique_constraint int",
    ),
    (
        "information_schema.referential_constraints",
        "constraint_catalog, constraint_schema, constraint_name, unique_constraint_catalog, unique_constraint_schema, \
         unique_constraint_name, match_option, update_rule, delete_rule",
    ),
    ("information_schema.schemata", "catalog_name, schema_name, schema_owner"),
    (
        "information_schema.table_constraints",
        "constraint_catalog, constraint_schema=public, constraint_name, table_catalog, table_schema=public, \
         table_name, constraint_type=PRIMARY KEY, is_deferrable=NO, initially_deferred=NO",
    ),
    (
        "information_schema.tables",
        "table_catalog, table_schema=public, table_name, table_type, is_insertable_into, is_typed=NO",
    ),
    (
        "information_schema.views",
        "table_catalog, table_schema=public, table_name, view_definition, check_option=NONE, is_updatable=NO, \
         is_insertable_into=NO",
    ),
];

pub(super) struct SystemTable {
    pub name: &'static str,
    pub schema: Schema,
    /// For each column.
    pub defaults: Vec<Option<&'static str>>,
}

pub(super) fn all() -> &'static [SystemTable] {
    static ALL: LazyLock<Vec<SystemTable>> = LazyLock::new(|| {
        let table = |(name, columns): &(&'static str, &'static str)| {
            let (columns, defaults) = columns.split(", ").map(column).unzip();
            SystemTable { name, schema: Schema { columns, ..Schema::default() }, defaults }
        };
        TABLES.iter().map(table).collect()
    });
    &ALL
}

fn column(written: &'static str) -> (Column, Option<&'static str>) {
    let (declared, default) = written.split_once('=').map_or((written, None), |(column, value)| (column, Some(value)));
    let column = match declared.split_once(' ') {
        None => Column::new(declared, Type::Text),
        Some((name, "oid")) => Column::new(name, Type::Bigint),
        Some(_) => declared.parse::<Table>().expect("the catalogs are well formed").columns.remove(0),
    };
    (column, default)
}
