//! An actor's state tables: what is committed of each, and what the actor has changed since.
//!
//! An actor reads the last commit plus its own changes that are not in it yet. So state can be evicted at any time,
//! whether or not it has been committed, and no reader ever waits for a commit.
//!
//! A lookup in unsorted changes has to sort them. So a step that has read a table stores its changes sorted. A
//! relation's log cannot be, and the actor keeps a sorted copy of its part until a base holds that.

use std::collections::VecDeque;
use std::mem::take;

use weir_graph::{JobId, Role};
use weir_operators::{Contents, StateTable, TableId};
use weir_snapshot::{Chunk, Epoch, Key, Lapsed, Marked, Pile, Result, Store, Sum};

use super::outbox::persist;
use crate::piles::pile_number;
use crate::{Committed, Harvest};

/// How many sorted copies of changes in memory are merged into one.
const MOST_COPIES: usize = 16;

/// Which step of its job a harvest belongs to.
#[derive(Clone, Copy)]
pub(crate) enum Stamp {
    /// The scan marker of that number, counting from 1.
    Marker(u64),
    Epoch(Epoch),
}

impl Stamp {
    pub fn is_in(self, committed: &Committed, job: JobId) -> bool {
        committed.progress.get(&job).is_none_or(|progress| match self {
            Self::Marker(number) => progress.markers >= number,
            Self::Epoch(epoch) => committed.position(job) >= Some(epoch),
        })
    }
}

/// One step's changes to one table.
struct Changes {
    /// What has been written early.
    written: Pile,
    /// What is in memory: rows as they came, and sorted ones that have been read.
    loose: Vec<Chunk>,
    sorted: Vec<Marked>,
    bytes: usize,
    lapsed: Lapsed,
    /// Whether the table was read during the step.
    is_read: bool,
}

impl Changes {
    fn new(key: &Key) -> Self {
        Self {
            written: Pile::new(key.clone()),
            loose: Vec::new(),
            sorted: Vec::new(),
            bytes: 0,
            lapsed: Lapsed::default(),
            is_read: false,
        }
    }

    fn in_memory(&self) -> impl Iterator<Item = Chunk> {
        self.sorted.iter().map(|rows| rows.chunk.clone()).chain(self.loose.iter().cloned())
    }

    /// Whether lookups are likely to come to them, and to find them costly as they are.
    fn is_worth_sorting(&self, store: &Store) -> bool {
        self.is_read && self.bytes > 2 * store.sizes().block_bytes
    }

    /// Makes one sorted list of all that is in memory, and gives it.
    async fn merge(&mut self, store: &Store) -> Option<Marked> {
        if !self.loose.is_empty() || self.sorted.len() > 1 {
            let (chunks, key): (Vec<_>, _) = (self.in_memory().collect(), self.written.key().clone());
            (self.loose, self.sorted) = Default::default();
            let sort = move || {
                let rows = Chunk::concat(&chunks);
                drop(chunks);
                Marked::sorted(&rows, &key)
            };
            self.sorted = vec![store.pool().run(sort).await];
        }
        self.sorted.first().filter(|rows| !rows.is_empty()).cloned()
    }

    fn sort(&mut self, key: &Key) {
        if self.sorted.len() >= MOST_COPIES {
            self.loose = self.in_memory().collect();
            self.sorted.clear();
        }
        if !self.loose.is_empty() {
            self.sorted.push(Marked::sorted(&Chunk::concat(&take(&mut self.loose)), key));
        }
    }
}

struct Table {
    definition: StateTable,
    pile: u32,
    current: Changes,
    /// Earlier steps, until they are seen to be committed.
    harvested: VecDeque<(Stamp, Changes)>,
    /// Of a relation: sorted copies of some epochs' changes, which are read in place of its log.
    copies: VecDeque<(Epoch, Pile)>,
    floor: Option<i64>,
}

impl Table {
    /// Whether it is the job's relation, which is stored in a log and not in its pile.
    fn is_relation(&self) -> bool {
        self.definition.contents == Contents::Relation
    }
}

pub(crate) struct Tables {
    job: JobId,
    tables: Vec<Table>,
}

impl Tables {
    pub fn new<'a>(job: JobId, fragment: usize, tables: impl Iterator<Item = (TableId, &'a StateTable)>) -> Self {
        let table = |(id, definition): (TableId, &StateTable)| Table {
            pile: pile_number(fragment, id, definition.contents),
            current: Changes::new(&definition.key),
            definition: definition.clone(),
            harvested: VecDeque::new(),
            copies: VecDeque::new(),
            floor: None,
        };
        Self { job, tables: tables.map(table).collect() }
    }

    /// The table that this pile holds, if it is one of these.
    pub fn with_pile(&self, pile: u32) -> Option<TableId> {
        (0..).zip(&self.tables).find(|(_, table)| table.pile == pile).map(|(id, _)| TableId(id))
    }

    /// The size of the changes in memory that could be written early.
    pub fn bytes(&self) -> usize {
        self.tables.iter().filter(|table| !table.is_relation()).map(|table| table.current.bytes).sum()
    }

    pub fn add(&mut self, table: TableId, rows: Chunk) {
        let changes = &mut self.tables[usize::from(table.0)].current;
        changes.bytes += rows.bytes();
        changes.loose.push(rows);
    }

    /// Notes changes to the job's relation, in case that is one of the tables.
    pub fn add_to_relation(&mut self, rows: &Chunk) {
        if let Some(own) = self.tables.iter().position(Table::is_relation) {
            self.add(TableId(own as u16), rows.clone());
        }
    }

    pub fn expire(&mut self, table: TableId, floor: i64) {
        let table = &mut self.tables[usize::from(table.0)];
        if let Some(expiry) = table.definition.expiry.as_ref().filter(|_| table.floor < Some(floor)) {
            (table.floor, table.current.lapsed.floor) = (Some(floor), Some((expiry.column, floor)));
        }
    }

    pub fn consume(&mut self, table: TableId, marks: std::ops::RangeInclusive<u64>) {
        self.tables[usize::from(table.0)].current.lapsed.add(&Lapsed { floor: None, marks: vec![marks] });
    }

    /// Whether `committed` has any of the changes that it still holds.
    pub fn can_settle(&self, committed: &Committed) -> bool {
        self.tables.iter().any(|table| {
            table.harvested.front().is_some_and(|(stamp, _)| stamp.is_in(committed, self.job))
                || table.copies.front().is_some_and(|(epoch, _)| is_folded(*epoch, committed, self.job))
        })
    }

    /// Whether it holds changes of earlier steps.
    pub fn is_unsettled(&self) -> bool {
        self.tables.iter().any(|table| !table.harvested.is_empty() || !table.copies.is_empty())
    }

    /// Lets go of the changes that are in `committed`.
    pub fn settle(&mut self, committed: &Committed) {
        for table in &mut self.tables {
            while table.harvested.pop_front_if(|(stamp, _)| stamp.is_in(committed, self.job)).is_some() {}
            while table.copies.pop_front_if(|(epoch, _)| is_folded(*epoch, committed, self.job)).is_some() {}
        }
    }

    /// The rows of a table as they are now, unless the job has been dropped and its state has gone.
    pub fn contents(&mut self, table: TableId, committed: &Committed) -> Option<Sum> {
        committed.catalog.jobs.get(&self.job).filter(|job| job.role != Role::Retired)?;
        self.settle(committed);
        let mut sum = self.stored(table, committed);
        let Table { definition, current, harvested, .. } = &mut self.tables[usize::from(table.0)];
        current.is_read = true;
        for changes in harvested.iter_mut().map(|(_, changes)| changes).chain([current]) {
            changes.sort(&definition.key);
            changes.written.lapse(&changes.lapsed);
            sum = sum.plus(changes.written.contents(), &changes.sorted);
        }
        Some(sum)
    }

    /// See [`weir_operators::Host::stored_bytes`].
    pub fn stored_bytes(&self, id: TableId, committed: &Committed) -> u64 {
        let table = &self.tables[usize::from(id.0)];
        let changes = table.harvested.iter().map(|(_, changes)| changes).chain([&table.current]);
        self.stored(id, committed).bytes()
            + changes.map(|changes| changes.bytes as u64 + changes.written.bytes()).sum::<u64>()
    }

    /// Moves the changes in memory to storage, sorted.
    pub async fn write_early(&mut self, store: &Store) -> Result<()> {
        let (mut written, mut lists) = (Vec::new(), Vec::new());
        for table in self.tables.iter_mut().filter(|table| !table.is_relation()) {
            let rows = table.current.merge(store).await;
            (table.current.sorted, table.current.bytes) = Default::default();
            written.extend(rows.is_some().then_some(table));
            lists.extend(rows);
        }
        let runs = persist(|| store.write_sorted(lists.clone())).await?;
        drop(lists);
        for (table, run) in written.into_iter().zip(runs) {
            table.current.written.append(vec![run]);
            // One epoch can be of any size, and compaction sees nothing of it until it is committed.
            if table.current.is_read {
                match table.current.written.tidy(store).await {
                    Err(error) if error.is_passing() => {}
                    tidied => tidied?,
                }
            }
        }
        Ok(())
    }

    /// Sorts the changes of the step that is ending, where that is worth it.
    pub async fn prepare_harvest(&mut self, store: &Store) {
        for table in self.tables.iter_mut().filter(|table| !table.is_relation()) {
            if table.current.is_worth_sorting(store) {
                table.current.merge(store).await;
            }
        }
    }

    /// Stores a sorted copy of the relation's changes in the epoch that was just harvested, if that is worth it.
    pub async fn copy_relation(&mut self, store: &Store, least_bytes: usize) {
        for table in self.tables.iter_mut().filter(|table| table.is_relation()) {
            let Some((Stamp::Epoch(epoch), changes)) = table.harvested.back_mut() else { continue };
            if !take(&mut changes.is_read) || changes.bytes <= least_bytes {
                continue;
            }
            // Without the copy it is only slower, and a failure that matters will stop the commit too.
            if let Ok(runs) = store.write_sorted(Vec::from_iter(changes.merge(store).await)).await {
                changes.written.append(runs);
                table.copies.push_back((*epoch, changes.written.clone()));
                table.harvested.pop_back();
            }
        }
    }

    /// Adds the changes of the step that has ended to its harvest.
    pub fn harvest(&mut self, stamp: Stamp, harvest: &mut Harvest) {
        for Table { definition, pile, current, harvested, .. } in &mut self.tables {
            let changes = std::mem::replace(current, Changes::new(&definition.key));
            if changes.lapsed != Lapsed::default() {
                harvest.lapsed.entry(*pile).or_default().add(&changes.lapsed);
            }
            if definition.contents != Contents::Relation {
                changes.written.runs().for_each(|run| harvest.pile(*pile, &definition.key).push_run(run.clone()));
                // State has no past, so all of it goes under one epoch, which costs nothing to store.
                match (&changes.sorted[..], &changes.loose[..]) {
                    ([rows], []) if !rows.is_empty() => harvest.pile(*pile, &definition.key).push_sorted(rows.clone()),
                    _ => changes
                        .in_memory()
                        .filter(|rows| !rows.is_empty())
                        .for_each(|rows| harvest.pile(*pile, &definition.key).push(Epoch(0), rows)),
                }
            }
            if changes.bytes > 0 || changes.written.bytes() > 0 || !changes.lapsed.marks.is_empty() {
                harvested.push_back((stamp, changes));
            }
        }
    }

    fn stored(&self, table: TableId, committed: &Committed) -> Sum {
        let Table { definition, pile, copies, .. } = &self.tables[usize::from(table.0)];
        let copies = copies.iter().filter(|(epoch, _)| !is_folded(*epoch, committed, self.job));
        let stored = match definition.contents {
            Contents::Relation => committed
                .history(self.job)
                .and_then(|own| Some(own.contents_without(own.position()?, copies.clone().map(|(epoch, _)| *epoch)))),
            Contents::State | Contents::Deferred => committed.pile(self.job, *pile).map(|pile| pile.contents()),
        };
        let stored = stored.unwrap_or_else(|| Pile::new(definition.key.clone()).contents());
        copies.fold(stored, |sum, (_, copy)| sum.plus(copy.contents(), &[]))
    }
}

/// Whether a base of a job's relation holds `epoch`.
fn is_folded(epoch: Epoch, committed: &Committed, job: JobId) -> bool {
    committed.history(job).is_none_or(|own| own.folded_through() >= Some(epoch))
}
