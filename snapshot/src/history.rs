//! What is stored of a relation: its bases and its log.

use std::ops::RangeInclusive;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use crate::layer::Layer;
use crate::run::{read_blocks, read_runs, select_blocks, total_bytes};
use crate::term::Term;
use crate::{ALL, Chunk, Epoch, Key, Marked, Projection, Rows, Run, Store, Sum, Time};

/// A relation's contents at one epoch: the sum of its layers, of which the oldest is first and by far the largest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Base {
    pub epoch: Epoch,
    pub layers: Vec<Layer>,
}

/// A run of the log, and when the last of it was committed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub run: Run,
    pub time: Time,
}

/// A relation over time. Its contents at an epoch are the newest base at or before it, plus the log up to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    /// What its bases are sorted by. Without one it is append-only, and its log is its base.
    pub(crate) key: Option<Key>,
    /// The log says nothing of how the contents at this epoch came about.
    born: Epoch,
    pub(crate) position: Option<Epoch>,
    /// Changes before this epoch are no longer offered. If it is append-only, neither are their rows.
    floor: Epoch,
    pub(crate) bases: Vec<Base>,
    pub(crate) log: Vec<Entry>,
}

/// What must be kept of a relation.
#[derive(Clone, Debug, Default)]
pub struct Keep {
    /// How long its log is kept, or `None` for ever.
    pub retention: Option<Duration>,
    /// The first epoch whose changes some job has yet to read.
    pub log_from: Option<Epoch>,
    /// The epochs at which jobs are scanning it.
    pub contents_at: Vec<Epoch>,
}

impl Keep {
    pub(crate) fn has_expired(&self, entry: &Entry, now: Time) -> bool {
        self.retention.is_some_and(|retention| entry.time.plus(retention) <= now)
    }
}

/// How far a scan has come. It means the same however the runs are rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cursor {
    /// All keys up to this hash are done.
    After(Option<u64>),
    /// Append-only rows are done up to this row of this epoch.
    At(Epoch, u64),
}

impl Cursor {
    /// Takes about `max_rows`, and at least one, from the front of what a scan gave, and moves past them.
    pub fn take(&mut self, rows: &mut Marked, max_rows: usize) -> Chunk {
        let count = max_rows.clamp(1, rows.marks.len());
        let last = rows.marks[count - 1];
        match *self {
            Self::After(_) => {
                *self = Self::After(Some(last));
                rows.split_to(rows.count_through(last)).chunk
            }
            Self::At(epoch, row) => {
                let taken = rows.split_to(count);
                let in_last = taken.within(&(last..=last)).marks.len() as u64;
                *self = Self::At(Epoch(last), if epoch.0 == last { row + in_last } else { in_last });
                taken.chunk
            }
        }
    }
}

impl History {
    /// An empty relation whose first contents will be those of epoch `born`. With no `key` it is append-only.
    pub fn new(key: Option<Key>, born: Epoch) -> Self {
        Self { key, born, position: None, floor: Epoch(0), bases: Vec::new(), log: Vec::new() }
    }

    /// The last epoch that is whole, once there is one.
    pub fn position(&self) -> Option<Epoch> {
        self.position
    }

    /// The key by which rows can be looked up.
    pub fn lookup_key(&self) -> Option<Key> {
        self.key.clone().filter(|key| *key != Key::Row)
    }

    /// Whether rows are only ever added.
    pub fn is_append_only(&self) -> bool {
        self.key.is_none()
    }

    /// Whether nothing at all is stored of it.
    pub fn is_empty(&self) -> bool {
        self.runs().next().is_none()
    }

    /// Whether retention has taken rows out of its contents.
    pub fn is_trimmed(&self) -> bool {
        self.is_append_only() && self.floor > Epoch(0)
    }

    /// The oldest epoch after which all changes can be read.
    pub fn oldest_since(&self) -> Epoch {
        self.born.max(self.floor.previous())
    }

    /// Its size in storage.
    pub fn bytes(&self) -> u64 {
        let mut runs: Vec<_> = self.runs().map(|run| (run.address(), run.bytes())).collect();
        runs.sort_unstable();
        runs.dedup();
        runs.iter().map(|(_, bytes)| bytes).sum()
    }

    /// About the size of the log from `epoch` on. A run that begins earlier counts by its share of epochs, or joining
    /// runs would make a reader that is one epoch behind seem far behind.
    pub fn log_bytes_from(&self, epoch: Epoch) -> u64 {
        let unread = |Entry { run, .. }: &Entry| {
            let epochs_from = |first: u64| u128::from(run.last_mark() - first) + 1;
            let share = u128::from(run.bytes()) * epochs_from(run.first_mark().max(epoch.0));
            share.div_ceil(epochs_from(run.first_mark())) as u64
        };
        self.entries(&(epoch.0..=u64::MAX)).iter().map(unread).sum()
    }

    /// Adds runs to the log.
    pub fn append(&mut self, runs: Vec<Run>, time: Time) {
        for run in runs {
            assert!(
                self.position.is_none_or(|position| position.0 < run.first_mark()),
                "a whole epoch gets no more rows"
            );
            assert!(self.log.last().is_none_or(|last| last.run.last_mark() <= run.first_mark()), "the log is in order");
            self.log.push(Entry { run, time });
        }
    }

    /// Moves the floor of an append-only relation past `epoch`, whose rows nothing will read and so are not written.
    pub fn pass_over(&mut self, epoch: Epoch) {
        assert!(self.is_append_only(), "other contents need every change");
        self.floor = self.floor.max(epoch.next());
    }

    /// Declares every epoch through `position` whole.
    pub fn advance(&mut self, position: Epoch) {
        assert!(self.position <= Some(position), "a position never goes back");
        self.position = Some(position);
    }

    /// The changes of `epochs` as they were written, not consolidated.
    pub fn read_log(&self, store: &Store, epochs: RangeInclusive<Epoch>, projection: &Projection) -> Rows {
        let marks = epochs.start().0..=epochs.end().0;
        read_runs(store, self.log_runs(&marks), marks, projection.clone())
    }

    /// The net change over `epochs`.
    pub fn change(&self, epochs: RangeInclusive<Epoch>) -> Sum {
        Sum::new(self.key.clone().unwrap_or(Key::Row), [self.log_term(epochs.start().0..=epochs.end().0)])
    }

    /// The contents at `epoch`, which must be the position or be kept for a scan.
    pub fn contents(&self, epoch: Epoch) -> Sum {
        self.contents_without(epoch, [])
    }

    /// The contents at `epoch`, worked back from the position. The log after `epoch` must be kept, and no base need be.
    pub fn rewound_to(&self, epoch: Epoch) -> Sum {
        let last = self.position.unwrap_or(epoch);
        self.contents(last).minus(self.change(epoch.next()..=last))
    }

    /// The contents at `epoch` less the changes of the epochs `left_out`, which ascend and are in no base.
    pub fn contents_without(&self, epoch: Epoch, left_out: impl IntoIterator<Item = Epoch>) -> Sum {
        let base = self.base_for(epoch);
        let layers = base.into_iter().flat_map(|base| base.layers.iter().cloned().map(Term::sorted));
        let (mut first, mut log) = (if self.is_append_only() { self.floor.0 } else { first_after(base) }, Vec::new());
        for gap in left_out.into_iter().take_while(|gap| *gap <= epoch) {
            assert!(first <= gap.0, "what a base holds cannot be left out");
            log.extend((first < gap.0).then(|| self.log_term(first..=gap.0 - 1)));
            first = gap.0 + 1;
        }
        log.push(self.log_term(first..=epoch.0));
        Sum::new(self.key.clone().unwrap_or(Key::Row), layers.chain(log))
    }

    /// The epoch of its newest base.
    pub fn folded_through(&self) -> Option<Epoch> {
        self.bases.last().map(|base| base.epoch)
    }

    /// Where a scan that begins now begins.
    pub fn start(&self) -> Cursor {
        if self.is_append_only() { Cursor::At(self.floor, 0) } else { Cursor::After(None) }
    }

    /// All the rows of a scan at `epoch` that began at `start`.
    pub fn scanned(&self, epoch: Epoch, start: Cursor) -> Sum {
        match start {
            Cursor::At(first, _) => self.change(first..=epoch),
            Cursor::After(_) => self.contents(epoch),
        }
    }

    /// The contents at `epoch` from `cursor` on, for [`Cursor::take`].
    pub fn scan(&self, store: &Store, epoch: Epoch, cursor: Cursor, projection: &Projection) -> Rows {
        match cursor {
            Cursor::After(None) => self.contents(epoch).read(store, ALL, projection),
            Cursor::After(Some(u64::MAX)) => futures::stream::empty().boxed(),
            Cursor::After(Some(hash)) => self.contents(epoch).read(store, hash + 1..=u64::MAX, projection),
            Cursor::At(first, row) => self.scan_log(store, first.0..=epoch.0, row, projection),
        }
    }

    /// The rows of the epochs `marks`, but for the first `skip`, which are all of the first epoch.
    fn scan_log(&self, store: &Store, marks: RangeInclusive<u64>, skip: u64, projection: &Projection) -> Rows {
        let (store, projection, first) = (store.clone(), projection.clone(), *marks.start());
        let mut blocks = select_blocks(&store, self.log_runs(&marks), marks.clone(), |_, _| true);
        let resumed = async move {
            let (mut skip, mut front) = (skip, None);
            while skip > 0
                && let Some((run, number)) = blocks.try_next().await?
            {
                let block = run.index(&store).await?.blocks[number].clone();
                if block.marks == (first..=first) && u64::from(block.rows) <= skip {
                    skip -= u64::from(block.rows);
                    continue;
                }
                let mut rows = run.decode(&store, number, projection.clone(), |rows| rows).await?.within(&marks);
                skip -= rows.split_to(rows.marks.len().min(skip as usize)).marks.len() as u64;
                front = Some(rows).filter(|rows| !rows.is_empty());
            }
            let rest = read_blocks(&store, blocks, projection, move |rows| rows.within(&marks));
            Ok(futures::stream::iter(front.map(Ok)).chain(rest))
        };
        futures::stream::once(resumed).try_flatten().boxed()
    }

    /// This history less all that `keep` does not need, if that is anything.
    pub fn trimmed(&self, keep: &Keep, now: Time) -> Option<Self> {
        let position = self.position?;
        let scanned: Vec<_> = keep.contents_at.iter().chain([&position]).map(|epoch| self.base_for(*epoch)).collect();
        let is_needed = |base: &Base| scanned.iter().flatten().any(|needed| needed.epoch == base.epoch);
        let folded = scanned.iter().map(|base| first_after(*base)).min().filter(|_| !self.is_append_only());
        let needed_from = folded.unwrap_or(position.next().0).min(keep.log_from.map_or(u64::MAX, |epoch| epoch.0));

        let mut expired = self.log.partition_point(|entry| keep.has_expired(entry, now));
        // An epoch expires whole.
        while expired > 0
            && self.log.get(expired).is_some_and(|next| next.run.first_mark() == self.log[expired - 1].run.last_mark())
        {
            expired -= 1;
        }
        let dropped = self.log[..expired].partition_point(|entry| entry.run.last_mark() < needed_from);
        // Append-only rows leave the contents on time, even while a job's pin keeps them in storage.
        let gone = &self.log[..if self.is_append_only() { expired } else { dropped }];
        let floor = gone.last().map_or(self.floor, |entry| self.floor.max(Epoch(entry.run.last_mark()).next()));

        (dropped > 0 || floor != self.floor || !self.bases.iter().all(is_needed)).then(|| Self {
            key: self.key.clone(),
            floor,
            bases: self.bases.iter().filter(|base| is_needed(base)).cloned().collect(),
            log: self.log[dropped..].to_vec(),
            ..*self
        })
    }

    /// The part of the log that no base holds yet.
    pub(crate) fn unfolded(&self) -> (RangeInclusive<u64>, &[Entry]) {
        let marks = first_after(self.bases.last())..=u64::MAX;
        let entries = self.entries(&marks);
        (marks, entries)
    }

    /// The size of that part.
    pub(crate) fn unfolded_bytes(&self) -> u64 {
        total_bytes(self.unfolded().1.iter().map(|entry| &entry.run))
    }

    pub(crate) fn log_term(&self, marks: RangeInclusive<u64>) -> Term {
        Term::unsorted(self.log_runs(&marks), marks)
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> {
        let bases = self.bases.iter().flat_map(|base| base.layers.iter().flatten());
        bases.chain(self.log.iter().map(|entry| &entry.run))
    }

    pub(crate) fn runs_mut(&mut self) -> impl Iterator<Item = &mut Run> {
        let bases = self.bases.iter_mut().flat_map(|base| base.layers.iter_mut().flatten());
        bases.chain(self.log.iter_mut().map(|entry| &mut entry.run))
    }

    fn base_for(&self, epoch: Epoch) -> Option<&Base> {
        self.bases.iter().rfind(|base| base.epoch <= epoch)
    }

    fn entries(&self, marks: &RangeInclusive<u64>) -> &[Entry] {
        let later = &self.log[self.log.partition_point(|entry| entry.run.last_mark() < *marks.start())..];
        &later[..later.partition_point(|entry| entry.run.first_mark() <= *marks.end())]
    }

    fn log_runs(&self, marks: &RangeInclusive<u64>) -> Vec<Run> {
        self.entries(marks).iter().map(|entry| entry.run.clone()).collect()
    }
}

/// The first epoch that `base` does not hold.
fn first_after(base: Option<&Base>) -> u64 {
    base.map_or(0, |base| base.epoch.next().0)
}
