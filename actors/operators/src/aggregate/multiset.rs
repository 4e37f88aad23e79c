//! Each group's values in order, for the calls that need them all.
//!
//! Changes wait until the flush, and are then made in order. So a page of a large group is read once for all of them,
//! and a group's earlier results need not be kept: they are read just before it changes.

use std::mem;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use weir_graph::plan::{self, Call, Expiry, Function};
use weir_snapshot::{CHUNK_BYTES, Chunk};

use super::concat::Concats;
use super::layout::Layout;
use super::picks::Picks;
use crate::StateTable;
use crate::context::Context;
use crate::state::{Entries, NONE, Ordered, Rows, Slot, allocated};

/// A change that has not been made yet.
#[derive(Clone, Copy)]
struct Change {
    group: Slot,
    entry: usize,
    copies: i64,
}

struct Multiset {
    ordered: Ordered,
    /// How many columns a value has.
    width: usize,
    /// The slot in `ordered` of each group that has been touched since the last flush.
    slots: Vec<Slot>,
    changes: Vec<Change>,
    entries: Entries,
}

impl Multiset {
    /// Makes the changes of one group. All changes are in the order of their groups.
    async fn change(&mut self, group: Slot, context: &mut Context<'_>) {
        let start = self.changes.partition_point(|change| change.group < group);
        let len = self.changes[start..].iter().take_while(|change| change.group == group).count();
        let (changes, entries) = (&mut self.changes[start..][..len], &self.entries);
        changes.sort_unstable_by_key(|change| entries.get(change.entry));
        let mut copies = 0_i64;
        for (index, change) in changes.iter().enumerate() {
            let entry = entries.get(change.entry);
            copies = copies.wrapping_add(change.copies);
            if copies != 0 && changes.get(index + 1).is_none_or(|next| entries.get(next.entry) != entry) {
                let (slot, coming) = (self.slots[group as usize], changes[index..].iter());
                let missing = self.ordered.missing(slot, coming.map(|change| entries.get(change.entry)), context);
                if !missing.is_empty() {
                    Box::pin(self.ordered.fetch(slot, &missing, context)).await;
                }
                self.ordered.add(slot, entry, mem::take(&mut copies), context).await;
            }
        }
    }

    fn memory_bytes(&self) -> usize {
        let entries = self.entries.bytes() + self.entries.len() * size_of::<usize>();
        self.ordered.memory_bytes() + allocated(&self.slots) + allocated(&self.changes) + entries
    }
}

/// The results of one call for a batch of groups.
enum Results {
    Picks(Picks),
    Concats(Concats),
}

/// A call that reads a multiset.
struct Reader {
    /// Its place among all the calls.
    place: usize,
    call: Call,
    multiset: usize,
}

/// The values of the calls that read multisets, each with its place among all the calls.
pub(super) type Values = Vec<(usize, ArrayRef)>;

pub(super) struct Multisets {
    multisets: Vec<Multiset>,
    readers: Vec<Reader>,
}

impl Multisets {
    /// They are kept in the tables from `first_table` on.
    pub fn new(plan: &plan::Aggregate, first_table: usize) -> Self {
        let key_types: Vec<DataType> = plan.key.iter().map(|column| plan.input[*column].clone()).collect();
        let multiset = |(layout, table): (&Layout, usize)| Multiset {
            ordered: Ordered::new(table, &key_types, &layout.types, &layout.order),
            width: layout.columns.len(),
            slots: Vec::new(),
            changes: Vec::new(),
            entries: Entries::default(),
        };
        let (layouts, read) = Layout::all(plan);
        let reader = |(place, multiset): (usize, Option<usize>)| {
            multiset.map(|multiset| Reader { place, call: plan.calls[place].clone(), multiset })
        };
        Self {
            multisets: layouts.iter().zip(first_table..).map(multiset).collect(),
            readers: read.into_iter().enumerate().filter_map(reader).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.multisets.is_empty()
    }

    pub fn tables(&self, expiry: Option<&Expiry>) -> impl Iterator<Item = StateTable> {
        self.multisets.iter().map(move |multiset| multiset.ordered.table(expiry.cloned()))
    }

    pub fn restore(&mut self, multiset: usize, rows: &Chunk) {
        self.multisets[multiset].ordered.restore(rows);
    }

    /// Makes `groups`, no more than a chunk had, ready for the next flush. `keys` has the key of every group.
    pub fn open(&mut self, groups: &[Slot], keys: &Rows) {
        if self.is_empty() || groups.is_empty() {
            return;
        }
        let columns = keys.read(groups);
        for Multiset { ordered, slots, .. } in &mut self.multisets {
            slots.resize(keys.slots(), NONE);
            groups
                .iter()
                .zip(ordered.open(&columns, groups.len()))
                .for_each(|(group, slot)| slots[*group as usize] = slot);
        }
    }

    /// Notes the changes in the multisets' columns of partial results.
    pub fn add(&mut self, groups: &[Slot], mut columns: &[ArrayRef], weights: &[i64]) {
        for multiset in &mut self.multisets {
            let (flags, values) = (columns[0].as_boolean(), &columns[1..=multiset.width]);
            columns = &columns[1 + multiset.width..];
            if flags.true_count() == 0 {
                continue;
            }
            let entries = multiset.ordered.codec().encode(values, groups.len());
            for row in flags.values().set_indices() {
                multiset.changes.push(Change {
                    group: groups[row],
                    entry: multiset.entries.len(),
                    copies: weights[row],
                });
                multiset.entries.push(entries.get(row));
            }
        }
    }

    pub fn begin_flush(&mut self) {
        self.multisets.iter_mut().for_each(|multiset| multiset.changes.sort_by_key(|change| change.group));
    }

    /// Makes the changes of as many of `groups` as have results that fit in a chunk. It gives how many that is, and
    /// their values before and after. Each of those is NULL unless `wanted` says otherwise.
    pub async fn advance(
        &mut self,
        groups: &[Slot],
        wanted: [&[bool]; 2],
        context: &mut Context<'_>,
    ) -> (usize, [Values; 2]) {
        let (mut before, mut after, mut len) = (self.results(), self.results(), 0);
        let bytes = |results: &Results| match results {
            Results::Picks(picks) => picks.bytes(),
            Results::Concats(concats) => concats.bytes().min(CHUNK_BYTES),
        };
        while len < groups.len() && before.iter().chain(&after).map(bytes).sum::<usize>() < CHUNK_BYTES {
            let group = groups[len];
            self.read(wanted[0][len].then_some(group), &mut before, context).await;
            for multiset in &mut self.multisets {
                multiset.change(group, context).await;
            }
            self.read(wanted[1][len].then_some(group), &mut after, context).await;
            len += 1;
        }
        (len, [before, after].map(|results| self.values(results)))
    }

    /// Stores what has changed, once every touched group has been advanced.
    pub async fn end_flush(&mut self, context: &mut Context<'_>) {
        for multiset in &mut self.multisets {
            (multiset.changes, multiset.entries) = (Vec::new(), Entries::default());
            multiset.ordered.save(context).await;
        }
    }

    /// Forgets which slots groups had, as there are none left.
    pub fn forget_groups(&mut self) {
        self.multisets.iter_mut().for_each(|multiset| multiset.slots = Vec::new());
    }

    /// See [`Ordered::expire`].
    pub fn expire(&mut self, column: usize, floor: i64) {
        self.multisets.iter_mut().for_each(|multiset| multiset.ordered.expire(column, floor));
    }

    pub fn memory_bytes(&self) -> usize {
        self.multisets.iter().map(Multiset::memory_bytes).sum()
    }

    fn results(&self) -> Vec<Results> {
        let results = |Reader { call, .. }: &Reader| match call.function {
            Function::StringAgg { .. } | Function::ArrayAgg { .. } => Results::Concats(Concats::of_multiset(call)),
            _ => Results::Picks(Picks::new(call)),
        };
        self.readers.iter().map(results).collect()
    }

    async fn read(&mut self, group: Option<Slot>, results: &mut [Results], context: &mut Context<'_>) {
        for (reader, results) in self.readers.iter().zip(results) {
            let Multiset { ordered, slots, .. } = &mut self.multisets[reader.multiset];
            let slot = group.map(|group| slots[group as usize]);
            match results {
                Results::Picks(picks) => picks.read(ordered, slot, context).await,
                Results::Concats(concats) => concats.read(ordered, slot, context).await,
            }
        }
    }

    fn values(&self, results: Vec<Results>) -> Values {
        let values = |(reader, results): (&Reader, Results)| {
            let codec = self.multisets[reader.multiset].ordered.codec();
            match results {
                Results::Picks(picks) => (reader.place, picks.finish(codec)),
                Results::Concats(concats) => (reader.place, concats.finish(codec)),
            }
        };
        self.readers.iter().zip(results).map(values).collect()
    }
}
