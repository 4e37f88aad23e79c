//! Which job maintains each source and table.

use super::Request;
use crate::catalog::{Job, shape};
use crate::{Column, Definition, Error, Schema, Source, SourceConnector, Table, logic};

impl Request<'_> {
    pub(super) fn table(&mut self, name: &str, table: &Table) -> Result<Job, Error> {
        let schema = shape::schema(&table.columns, &table.primary_key, table.append_only)?;
        self.stored(name, table.clone().into(), schema)
    }

    pub(super) fn source(&mut self, name: &str, source: &Source) -> Result<Job, Error> {
        let stored = self.current.get(name).filter(|job| job.is_continued_by(source)).map(|job| &job.schema);
        let inferred = self.facts.inferred.get(name);
        let known = if self.scope.resets(name) { inferred.or(stored) } else { stored.or(inferred) };
        let mut columns = source.columns.clone().or(known.map(|known| known.columns.clone())).ok_or_else(|| {
            Error::new("its columns are not known").with_help(r#"declare them, as in columns = "id bigint, name text""#)
        })?;
        let mut key = source.primary_key.clone();
        if let (SourceConnector::Postgres(_), Some(known)) = (&source.connector, known) {
            let is_added =
                |new: &&Column| source.columns.is_none() && known.columns.iter().all(|old| old.name != new.name);
            columns.extend(inferred.iter().flat_map(|now| &now.columns).filter(is_added).cloned());
            if key.is_empty() {
                key = known.key.iter().flatten().map(|place| known.columns[*place].name.clone()).collect();
            }
        }
        let schema = shape::schema(&columns, &key, key.is_empty() && !source.connector.retracts())?;
        self.stored(name, source.clone().into(), schema)
    }

    /// The job of a table or a source: the one that exists, if its rows fit `schema`.
    fn stored(&mut self, name: &str, definition: Definition, schema: Schema) -> Result<Job, Error> {
        let versions = self.connector_versions(&definition)?;
        if let Some(&old) = self.current.get(name) {
            let new_input = match (&old.definition, &definition) {
                (Definition::Source(old), Definition::Source(new)) => new.connector.break_from(&old.connector),
                _ => None,
            };
            let misfit = new_input.or_else(|| logic::changed(&old.versions, &versions));
            match misfit.map_or_else(|| shape::extended(&old.schema, &schema), Err) {
                Ok(schema) if old.kind() == definition.kind() && !self.scope.resets(name) => {
                    return Ok(Job { schema: shape::watermarked(schema, &definition)?, ..self.kept(old, definition) });
                }
                extended => self.note_reason(name, definition.kind(), extended.err()),
            }
        }
        let schema = shape::watermarked(schema, &definition)?;
        Ok(Job { versions, ..self.created(name, definition, schema) })
    }
}
