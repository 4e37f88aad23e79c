//! Gathers the stream's changes to one table, and makes them rows for its source.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::UInt64Array;
use weir_snapshot::{CHUNK_BYTES, CHUNK_ROWS, Chunk};

use super::connection::Connection;
use super::hub::{Hub, Rows, Segment};
use super::pgoutput::{Tuple, Value};
use super::table::Table;
use super::{Lsn, copy_text, partitions, quoted};
use crate::Stuck;
use crate::records::spool::Spool;
use crate::records::{ChunkBuilder, Rules};

pub(super) struct TableChanges<'a> {
    hub: &'a Hub,
    place: usize,
    rules: &'a Rules,
    table: Table,
    /// The server's name for each of the source's columns, and its place in a tuple.
    names: Vec<String>,
    places: Vec<Option<usize>>,
    /// The rows so far, as text and as what is known of them, each with its transaction.
    text: Vec<u8>,
    rows: ChunkBuilder<'a>,
    lsns: Vec<Lsn>,
    /// The transaction that truncated the table after those rows.
    truncated: Option<Lsn>,
    spool: Spool,
    lookups: Option<Connection>,
}

impl<'a> TableChanges<'a> {
    pub fn new(hub: &'a Hub, place: usize, table: Table) -> Result<Self> {
        let rules = &*hub.members[place].rules;
        let (names, rows) = (table.names_of(&rules.columns)?, ChunkBuilder::new(rules, &rules.spelling, 0));
        let (places, text, lsns, truncated, spool, lookups) = Default::default();
        Ok(Self { hub, place, rules, table, names, places, text, rows, lsns, truncated, spool, lookups })
    }

    pub fn is(&self, oid: u32) -> bool {
        self.table.oid == oid
    }

    pub fn is_full(&self) -> bool {
        self.text.len() >= CHUNK_BYTES || self.lsns.len() >= CHUNK_ROWS
    }

    /// Fails unless the table is still the one that was copied, and all its partitions can still be followed.
    pub fn check(&self, sql: &mut Connection) -> Result<()> {
        let is_begun = self.hub.state().seats[self.place].progress.is_some();
        if self.table.is_partitioned && is_begun {
            partitions::check_fit(sql, &self.table)?;
        }
        self.check_unchanged(sql)
    }

    /// Fails unless the table is still the one that was copied.
    pub fn check_unchanged(&self, sql: &mut Connection) -> Result<()> {
        let (member, state) = (&self.hub.members[self.place], self.hub.state());
        let (progress, mut known) = (state.seats[self.place].progress, state.seats[self.place].partitions.clone());
        drop(state);
        let table = Table::find(sql, &member.table)?;
        let mut is_same = table.oid == self.table.oid;
        if let Some(progress) = progress {
            let names = table.names_of(&self.rules.columns[..progress.columns.min(self.names.len())])?;
            is_same &= table.shape(sql, &names, &self.hub.slot)? == progress.shape;
        }
        if !is_same {
            return self.broken(
                "or one of its columns was made anew or given another type, or it left the publication for a while",
            );
        }
        if table.is_partitioned && progress.is_some() {
            if let Some(how) = partitions::follow(sql, &table, &mut known)? {
                return self.broken(&how);
            }
            self.hub.state().seats[self.place].partitions.append(&mut known);
        }
        Ok(())
    }

    /// Fails if the partition `oid`, which is changed at `lsn`, came and went between two checks.
    pub fn check_partition(&self, oid: u32, lsn: Lsn) -> Result<()> {
        let seat = &self.hub.state().seats[self.place];
        let is_after_copy = seat.progress.is_some_and(|progress| lsn >= progress.snapshot);
        let is_known = seat.partitions.range((oid, 0)..=(oid, u32::MAX)).next().is_some();
        if self.table.is_partitioned && is_after_copy && !is_known { self.broken(partitions::GONE) } else { Ok(()) }
    }

    fn broken(&self, how: &str) -> Result<()> {
        let help = format!("copy the table again, with `weir job FILE {} reset`", self.hub.members[self.place].name);
        bail!("{} {how}, so changes are missing\nhelp: {help}", self.table.name)
    }

    /// Takes the columns that tuples have from `lsn` on. Those from before the copy, and before the stream's start at
    /// `start_end`, may lack one that was added since.
    pub fn describe(&mut self, columns: &[(&str, bool)], lsn: Lsn, start_end: Lsn) -> Result<()> {
        let copy = self.hub.state().seats[self.place].progress.filter(|copy| copy.columns == self.names.len());
        let is_old = lsn < start_end && copy.is_none_or(|copy| lsn < copy.snapshot);
        self.places = self.names.iter().map(|name| columns.iter().position(|(other, _)| other == name)).collect();
        for (column, (name, place)) in self.names.iter().zip(&self.places).enumerate() {
            ensure!(
                is_old || place.is_some(),
                "{} no longer has the column `{name}`; reset its source",
                self.table.name
            );
            let is_needed = self.rules.key.is_empty() || self.rules.key.contains(&column);
            let is_logged = place.is_none_or(|place| columns[place].1);
            ensure!(
                is_logged || !is_needed,
                "the replica identity of {} has left out `{name}`; reset its source",
                self.table.name
            );
        }
        Ok(())
    }

    pub fn add(&mut self, lsn: Lsn, old: Option<&Tuple<'_>>, new: Option<&Tuple<'_>>) -> Result<()> {
        ensure!(!self.places.is_empty(), "the server sent a change to a table that it had not described");
        let (old, mut new) = (old.map(|old| self.own(old)), new.map(|new| self.own(new)));
        // Old values have what is unchanged if they are the whole row, and otherwise if it is part of the key.
        for (new, old) in new.iter_mut().flatten().zip(old.iter().flatten()) {
            if *new == Value::Unchanged && *old != Value::Null {
                *new = *old;
            }
        }
        let key = &self.rules.key;
        let gone = old.filter(|old| {
            new.as_ref().is_none_or(|new| key.is_empty() || key.iter().any(|column| old[*column] != new[*column]))
        });
        if let Some(gone) = &gone {
            self.rows.deletes.push(self.lsns.len());
            self.write(lsn, gone);
        }
        match new {
            Some(new) if gone.is_some() && new.contains(&Value::Unchanged) => self.write_moved(lsn, new)?,
            Some(new) => self.write(lsn, &new),
            None => {}
        }
        Ok(())
    }

    pub fn truncate(&mut self, lsn: Lsn) {
        self.truncated = Some(lsn);
    }

    /// Leaves the changes so far at the source's seat, and returns the first bad row that stops it.
    pub fn hand_in(&mut self) -> Result<Option<(Lsn, Stuck)>> {
        let (mut segments, mut stuck) = (Vec::new(), None);
        if let (Some(&first), Some(&last)) = (self.lsns.first(), self.lsns.last()) {
            let seat = self.hub.state().seats.get(self.place).map(|seat| (seat.passed.clone(), seat.progress));
            let (passed, progress) = seat.unwrap_or_default();
            let rows = std::mem::replace(&mut self.rows, ChunkBuilder::new(self.rules, &self.rules.spelling, 0));
            let (text, lsns) = (std::mem::take(&mut self.text), UInt64Array::from(std::mem::take(&mut self.lsns)));
            let mut decoded = copy_text::decode(&text, rows, &format!("a change to {}", self.table.name));
            let good = decoded.sift(&passed, |rows| {
                Chunk::from_columns([rows.columns(), &[Arc::new(lsns.clone())]].concat(), rows.weights().clone())
            });
            let position = progress.map_or(0, |progress| progress.position);
            let mut bad =
                decoded.bad.into_iter().map(|(row, bad)| (lsns.value(row), bad)).filter(|(lsn, _)| *lsn >= position);
            stuck = if self.rules.skip_bad_records { None } else { bad.next() };
            let rejected = bad.map(|(lsn, bad)| (lsn, bad.rejected)).collect();
            let rows = Some(Arc::new(Rows { good: self.spool.park(good)?, rejected }));
            segments.push(Segment { span: first..last + 1, bytes: text.len(), rows });
        }
        segments.extend(self.truncated.take().map(|lsn| Segment { span: lsn..lsn + 1, bytes: 0, rows: None }));
        if !segments.is_empty() {
            self.hub.state().seats[self.place].segments.extend(segments);
        }
        Ok(stuck)
    }

    fn own<'t>(&self, tuple: &Tuple<'t>) -> Tuple<'t> {
        self.places
            .iter()
            .map(|place| place.and_then(|place| tuple.get(place).copied()).unwrap_or(Value::Null))
            .collect()
    }

    fn write(&mut self, lsn: Lsn, values: &Tuple<'_>) {
        for (column, value) in values.iter().enumerate() {
            if *value == Value::Unchanged {
                self.rows.keep(self.lsns.len(), column);
            }
            copy_text::write_value(value.text(), &mut self.text);
        }
        copy_text::end_row(&mut self.text);
        self.lsns.push(lsn);
    }

    /// A row under a new key cannot keep the values of the old one, which another actor holds. They are asked of the
    /// server. If they have changed there since, or the row has gone, the stream is about to say so.
    fn write_moved(&mut self, lsn: Lsn, values: Tuple<'_>) -> Result<()> {
        let unchanged: Vec<_> = (0..values.len()).filter(|column| values[*column] == Value::Unchanged).collect();
        let wanted = unchanged.iter().map(|column| format!("{0} is null, {0}", quoted(&self.names[*column])));
        let tests =
            (1..).zip(&self.rules.key).map(|(number, column)| format!("{} = ${number}", quoted(&self.names[*column])));
        let (wanted, tests) = (wanted.collect::<Vec<_>>().join(", "), tests.collect::<Vec<_>>().join(" and "));
        let key = self.rules.key.iter().map(|column| str::from_utf8(values[*column].text()?).ok());
        let key: Vec<_> = key.collect::<Option<_>>().context("the server sent a row with no key")?;
        let connection = match &mut self.lookups {
            Some(open) => open,
            closed => closed.insert(Connection::open(&self.hub.url, &self.hub.stop)?),
        };
        let found =
            connection.query(&format!("select {wanted} from {} where {tests}", self.table.alone()), &key)?.concat();
        let mut values: Tuple<'_> = values;
        for (place, column) in unchanged.into_iter().enumerate() {
            values[column] = match found.as_chunks().0.get(place) {
                Some([is_null, text]) if is_null == "f" => Value::Text(text.as_bytes()),
                _ => Value::Null,
            };
        }
        self.write(lsn, &values);
        Ok(())
    }
}
