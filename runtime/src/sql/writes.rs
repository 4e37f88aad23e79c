//! What a transaction has written, until its commit applies it all in one epoch.

use std::collections::{BTreeMap, HashMap};

use futures::TryStreamExt;
use weir_actors::all_columns;
use weir_graph::{Job, JobId};
use weir_snapshot::{Chunk, Epoch, Key};

use crate::coordinator::{Event, PendingWrite};
use crate::turns::Turn;
use crate::write::check_limits;
use crate::{Error, Result, Runtime, sql_state};

#[derive(Clone, Default)]
pub(crate) struct Writes {
    tables: BTreeMap<JobId, Staged>,
    bytes: usize,
}

#[derive(Clone, Default)]
struct Staged {
    changes: Vec<Chunk>,
    /// The rows that were deleted or updated, or whose keys an update took, each lot with the epoch at which it was read.
    taken: Vec<(Epoch, Chunk)>,
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The changes to a table, in order.
    pub fn of(&self, table: JobId) -> Option<&[Chunk]> {
        self.tables.get(&table).map(|staged| &*staged.changes)
    }

    /// Inserts rows, unless one lacks a value that is required. `place` names one of them.
    pub(super) fn insert(&mut self, table: &Job, rows: Chunk, place: impl Fn(usize) -> String) -> Result<()> {
        for (values, column) in rows.columns().iter().zip(&table.schema.columns) {
            if !column.nullable
                && values.null_count() > 0
                && let Some(row) = (0..values.len()).find(|row| values.is_null(*row))
            {
                let message = format!("{}: column `{}`: a value is required, but it is null", place(row), column.name);
                return Err(Error::invalid(message).with_state(sql_state::NOT_NULL_VIOLATION));
            }
        }
        self.push(table, rows, place)
    }

    /// Deletes whole rows, which were read at `epoch`.
    pub(super) fn delete(&mut self, table: &Job, rows: &Chunk, epoch: Epoch) -> Result<()> {
        self.push(table, rows.negated(), |_| format!("table `{}`", table.name))?;
        self.take(table, rows, epoch);
        Ok(())
    }

    /// Notes that no other row had the keys of `rows` at `epoch`.
    pub(super) fn claim(&mut self, table: &Job, rows: &Chunk, epoch: Epoch) {
        if table.schema.key.is_some() {
            self.take(table, rows, epoch);
        }
    }

    fn take(&mut self, table: &Job, rows: &Chunk, epoch: Epoch) {
        self.tables.get_mut(&table.id).into_iter().for_each(|staged| staged.taken.push((epoch, rows.clone())));
    }

    fn push(&mut self, table: &Job, rows: Chunk, place: impl Fn(usize) -> String) -> Result<()> {
        check_limits(&rows, self.bytes, place)?;
        if !rows.is_empty() {
            self.bytes += rows.bytes();
            self.tables.entry(table.id).or_default().changes.push(rows);
        }
        Ok(())
    }

    /// Takes a turn at each table, and checks that no row which was taken has changed since it was read.
    pub(super) async fn take_turns(&self, runtime: &Runtime) -> Result<Vec<Turn>> {
        let mut turns = Vec::new();
        for (table, staged) in &self.tables {
            turns.push(runtime.turn_at(*table, !staged.taken.is_empty()).await?);
            staged.check(runtime, *table).await?;
        }
        Ok(turns)
    }

    pub(super) async fn apply(self, runtime: &Runtime, turns: Vec<Turn>) -> Result<Epoch> {
        let catalog = runtime.committed().catalog.clone();
        let whole = |(table, staged): (JobId, Staged)| {
            // The table may have gained a column meanwhile.
            let columns = catalog.jobs.get(&table).into_iter().flat_map(|job| &job.schema.columns);
            let (types, rows): (Vec<_>, _) =
                (columns.map(|column| column.ty.arrow()).collect(), Chunk::concat(&staged.changes));
            (table, if types.len() > rows.columns().len() { rows.widened(&types) } else { rows })
        };
        let rows = self.tables.into_iter().map(whole).collect();
        runtime.ask(|reply| Event::Write(PendingWrite::new(rows, None, reply).holding(turns))).await
    }
}

impl Staged {
    async fn check(&self, runtime: &Runtime, table: JobId) -> Result<()> {
        let committed = runtime.committed();
        let (Some((first, _)), Some(job), Some(history)) =
            (self.taken.first(), committed.catalog.jobs.get(&table), committed.history(table))
        else {
            return Ok(());
        };
        let conflict = || {
            let message = format!("another write has changed rows of `{}` that this transaction changes", job.name);
            Error::conflict(message).with_help(Some("run it again".into())).with_state(sql_state::SERIALIZATION_FAILURE)
        };
        if *first >= committed.epoch() {
            return Ok(());
        } else if *first < history.oldest_since() {
            return Err(conflict());
        }
        // Rows are known by their hashes alone. A collision only asks for the transaction again.
        let (key, mut read_at) = (job.schema.key.clone().map_or(Key::Row, Key::Columns), HashMap::new());
        for (epoch, rows) in self.taken.iter().rev() {
            read_at.extend(key.hashes(rows).into_iter().map(|hash| (hash, epoch.0)));
        }
        let epochs = first.next()..=committed.epoch();
        let mut log = history.read_log(&runtime.inner.shared.store, epochs, &all_columns(&job.schema));
        while let Some(part) = log.try_next().await.map_err(Error::from_storage)? {
            let mut changes = key.hashes(&part.chunk).into_iter().zip(part.chunk.weights()).zip(part.marks());
            let is_keyed = job.schema.key.is_some();
            let is_taken = |hash, epoch| read_at.get(&hash).is_some_and(|read| read < epoch);
            if changes.any(|((hash, weight), epoch)| (*weight < 0 || is_keyed) && is_taken(hash, epoch)) {
                return Err(conflict());
            }
        }
        Ok(())
    }
}
