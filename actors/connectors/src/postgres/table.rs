//! What the server's catalog says of a table.

use anyhow::{Context, Result, bail, ensure};
use weir_graph::{Column, Template, Type};
use xxhash_rust::xxh3::xxh3_64;

use super::connection::{Connection, Row};
use super::quoted;

/// A name as it was written is preferred to the same in lower case.
const FIND: &str = "
    select c.oid, n.nspname, c.relname, c.relkind, c.relreplident, c.relpersistence
    from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where c.relname in ($2, $4) and (n.nspname in ($1, $3) or $1 = '' and pg_table_is_visible(c.oid))
    order by n.nspname = $1 desc, c.relname = $2 desc";

/// Generated columns are not replicated. A domain stands for its base type.
const COLUMNS: &str = "
    select a.attname, coalesce(e.typname, b.typname), e.oid is not null, greatest(a.atttypmod, t.typtypmod),
        (select place from pg_index i, unnest(i.indkey) with ordinality k(number, place)
         where i.indrelid = a.attrelid and number = a.attnum and place <= i.indnkeyatts and i.indimmediate
            and case $2 when 'i' then i.indisreplident else i.indisprimary end),
        a.attnum || ':' || a.atttypid
    from pg_attribute a join pg_type t on t.oid = a.atttypid
        join pg_type b on b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
        left join pg_type e on e.oid = b.typelem and b.typcategory = 'A'
    where a.attrelid = $1::oid and a.attnum > 0 and not a.attisdropped and a.attgenerated = ''
    order by a.attnum";

pub(super) struct Table {
    pub oid: u32,
    /// Quoted, with its schema.
    pub name: String,
    pub schema: String,
    pub columns: Vec<Column>,
    /// Each column's number and the oid of its type.
    origins: Vec<String>,
    pub is_partitioned: bool,
    key: Vec<usize>,
    /// What the log holds of a changed row: `d` or `i` for its key, `f` for all of it, `n` for nothing.
    replica_identity: String,
    is_logged: bool,
}

impl Table {
    pub fn find(connection: &mut Connection, name: &Template) -> Result<Self> {
        Self::look_for(connection, name)?.with_context(|| format!("the database has no table `{name}`"))
    }

    pub fn look_for(connection: &mut Connection, name: &Template) -> Result<Option<Self>> {
        let [(schema, folded_schema), (table, folded_table)] = split(&name.expand()?);
        let found = connection.query(FIND, &[&schema, &table, &folded_schema, &folded_table])?;
        let Some([oid, schema, table, kind, replica_identity, persistence]) = found.first().map(Vec::as_slice) else {
            return Ok(None);
        };
        ensure!(kind == "r" || kind == "p", "`{name}` is not a table");
        let rows = connection.query(COLUMNS, &[oid, replica_identity])?;
        let mut key: Vec<_> =
            (0..).zip(&rows).filter_map(|(column, row)| Some((row.get(4)?.parse::<u32>().ok()?, column))).collect();
        key.sort_unstable();
        Ok(Some(Self {
            oid: oid.parse()?,
            name: format!("{}.{}", quoted(schema), quoted(table)),
            schema: quoted(schema),
            columns: rows
                .iter()
                .map(column)
                .collect::<Option<_>>()
                .context("the server's catalog is not PostgreSQL's")?,
            origins: rows.iter().filter_map(|row| row.get(5).cloned()).collect(),
            is_partitioned: kind == "p",
            key: key.into_iter().map(|(_, column)| column).collect(),
            replica_identity: replica_identity.clone(),
            is_logged: persistence == "p",
        }))
    }

    /// The columns by which the log finds a row, or none if it gives the whole row.
    ///
    /// Publishing a table that has neither would make the server refuse updates to it, so that is refused here first.
    pub fn identity(&self) -> Result<Option<Vec<usize>>> {
        let name = &self.name;
        ensure!(self.is_logged, "{name} is unlogged or temporary, so its changes cannot be followed");
        match (self.replica_identity.as_str(), self.key.is_empty()) {
            ("d" | "i" | "f", false) => Ok(Some(self.key.clone())),
            ("f", true) => Ok(None),
            _ => bail!(
                "{name} has no key in the log; give it a primary key, or run: alter table {name} replica identity full"
            ),
        }
    }

    /// The table for a `from`, with its partitions but not with tables that inherit from it.
    pub fn alone(&self) -> String {
        format!("{}{}", if self.is_partitioned { "" } else { "only " }, self.name)
    }

    /// A hash that changes when the table, one of these columns or its place in the publication is made anew. The log
    /// says nothing of that, nor of the rows that it alters.
    pub fn shape(&self, connection: &mut Connection, names: &[String], publication: &str) -> Result<u64> {
        let sql = "select r.oid from pg_publication_rel r join pg_publication p on p.oid = r.prpubid \
            where pubname = $1 and prrelid = $2::oid";
        let mut shape = connection.query(sql, &[publication, &self.oid.to_string()])?.concat().concat();
        let read = self.columns.iter().zip(&self.origins).filter(|(column, _)| names.contains(&column.name));
        shape.extend(read.map(|(column, origin)| format!(" {origin}:{}", column.ty)));
        Ok(xxh3_64(shape.as_bytes()))
    }

    /// Its own name for each of `columns`.
    pub fn names_of(&self, columns: &[Column]) -> Result<Vec<String>> {
        let names = || self.columns.iter().map(|column| &column.name);
        let own = |Column { name, .. }: &Column| {
            let found = names().find(|own| *own == name).or_else(|| names().find(|own| own.eq_ignore_ascii_case(name)));
            found.cloned().with_context(|| format!("{} has no column `{name}`, or only a generated one", self.name))
        };
        columns.iter().map(own).collect()
    }
}

/// The schema and the table, each as it was written and as SQL would fold it. With no schema that is empty.
pub(super) fn split(name: &str) -> [(String, String); 2] {
    let mut is_quoted = false;
    let dot = name.find(|letter| {
        is_quoted ^= letter == '"';
        letter == '.' && !is_quoted
    });
    let parts = dot.map_or(["", name], |dot| [&name[..dot], &name[dot + 1..]]);
    parts.map(|part| match part.strip_prefix('"').and_then(|part| part.strip_suffix('"')) {
        Some(inner) => (inner.replace("\"\"", "\""), inner.replace("\"\"", "\"")),
        None => (part.to_owned(), part.to_ascii_lowercase()),
    })
}

/// A type that Weir lacks is read as its text.
fn column(row: &Row) -> Option<Column> {
    let [name, ty, is_array, modifier, ..] = row.as_slice() else { return None };
    let size = modifier.parse::<i32>().ok()? - 4;
    let ty = match ty.as_str() {
        "bool" => Type::Boolean,
        "int2" => Type::Smallint,
        "int4" => Type::Int,
        "int8" | "oid" => Type::Bigint,
        "float4" => Type::Real,
        "float8" => Type::Double,
        "numeric" => match (size >> 16, size & 0xffff) {
            (precision @ 1..=38, scale) if scale <= precision => {
                Type::Decimal { precision: precision as u8, scale: scale as i8 }
            }
            _ => Type::Numeric,
        },
        "bytea" => Type::Bytea,
        "date" => Type::Date,
        "time" => Type::Time,
        "timestamp" => Type::Timestamp,
        "timestamptz" => Type::Timestamptz,
        "interval" => Type::Interval,
        "json" | "jsonb" => Type::Jsonb,
        _ => Type::Text,
    };
    Some(Column::new(name, if is_array == "t" { Type::array_of(ty)? } else { ty }))
}
