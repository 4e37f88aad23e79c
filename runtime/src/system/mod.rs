//! `pg_catalog` and `information_schema`: the graph as PostgreSQL's tools expect to find it.
//!
//! Every relation is in the schema `public`. A table or a source is a table, and a view is a materialized view.

mod functions;
mod rows;
mod tables;
mod types;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::StringArray;
use serde_json::Value;
use weir_actors::Committed;
use weir_graph::logic::Logic;
use weir_graph::value::from_text;
use weir_graph::{Column, Definition, Job, Kind, Role, Schema};
use weir_snapshot::Chunk;

pub use self::types::TypeId;
use crate::sql::Variables;
use crate::{Error, ErrorKind, Result};

const OWNER: u64 = 10;
const CATALOG: u64 = 11;
const PUBLIC: u64 = 2200;
const SCHEMAS: [(u64, &str); 3] = [(CATALOG, "pg_catalog"), (PUBLIC, "public"), (13_000, "information_schema")];

/// The first number that PostgreSQL gives to what users make.
const FIRST_OID: u64 = 16_384;

/// What one query sees of the graph and of its session.
pub(crate) struct System {
    /// By their numbers.
    relations: BTreeMap<u64, Relation>,
    variables: Variables,
}

struct Relation {
    job: Arc<Job>,
    bytes: u64,
}

impl System {
    pub fn new(committed: &Committed, variables: Variables) -> Arc<Self> {
        let jobs = committed.catalog.jobs.values().filter(|job| job.role == Role::Current && job.kind() != Kind::Sink);
        let relation = |job: &Arc<Job>| {
            let bytes = committed.history(job.id).map_or(0, |history| history.bytes());
            // The next number is that of its primary key.
            (FIRST_OID + 2 * job.id.0, Relation { job: job.clone(), bytes })
        };
        Arc::new(Self { relations: jobs.map(relation).collect(), variables })
    }

    /// Adds its tables and its functions, where the graph and the program have none of those names.
    pub fn extend(self: &Arc<Self>, schemas: &mut BTreeMap<String, Schema>, logic: &mut Logic) {
        for table in tables::all() {
            schemas.entry(table.name.into()).or_insert_with(|| table.schema.clone());
        }
        for (name, function) in functions::all(self) {
            logic.functions.entry(name).or_insert(function);
        }
    }

    /// One of its tables.
    pub fn table(&self, name: &str) -> Option<(&'static Schema, Chunk)> {
        let table = tables::all().iter().find(|table| table.name == name)?;
        let rows = rows_of(&table.schema.columns, &self.rows(name), |place| table.defaults[place]);
        Some((&table.schema, rows.expect("each row has its table's types")))
    }

    /// The relation whose primary key has this number, and the names of that key's columns.
    fn key(&self, oid: u64) -> Option<(&Relation, Vec<&str>)> {
        let relation = self.relations.get(&oid.checked_sub(1)?)?;
        let columns = &relation.job.schema.columns;
        Some((relation, relation.key()?.iter().map(|place| columns[*place].name.as_str()).collect()))
    }
}

impl Relation {
    fn is_view(&self) -> bool {
        self.job.kind() == Kind::View
    }

    fn key(&self) -> Option<&[usize]> {
        self.job.schema.key.as_deref().filter(|_| !self.is_view())
    }

    fn key_name(&self) -> String {
        format!("{}_pkey", self.job.name)
    }

    fn sql(&self) -> Option<&str> {
        if let Definition::View(view) = &self.job.definition { Some(&view.sql) } else { None }
    }
}

/// Objects as rows. `default` gives the text of a column, by its place, for those that lack it.
pub(crate) fn rows_of<'a>(
    columns: &[Column],
    rows: &[Value],
    default: impl Fn(usize) -> Option<&'a str>,
) -> Result<Chunk> {
    let values = |(place, column): (usize, &Column)| {
        let text = |row: &Value| match row.get(&column.name) {
            None => default(place).map(Into::into),
            Some(Value::Null) => None,
            Some(Value::String(text)) => Some(text.clone()),
            Some(other) => Some(other.to_string()),
        };
        let values = from_text(&rows.iter().map(text).collect::<StringArray>(), &column.ty);
        values.map_err(|error| Error::new(ErrorKind::Internal, format!("column `{}`: {error}", column.name)))
    };
    Ok(Chunk::from_columns(columns.iter().enumerate().map(values).collect::<Result<_>>()?, vec![1; rows.len()]))
}
