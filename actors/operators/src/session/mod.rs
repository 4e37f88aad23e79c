//! Session windows.
//!
//! It stores just what it has emitted: each row with its session's start and end. So a session expires whole, once the
//! watermark reaches its end. Changes wait for a flush, unless they are many. Then the sessions that they touch are cut
//! anew, and it emits only the changes themselves for a session whose bounds have stayed, and all the rows of one whose
//! bounds have not.

mod windows;

use std::mem;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, TimestampMicrosecondArray};
use arrow::compute::is_not_null;
use arrow::datatypes::TimestampMicrosecondType;
use async_trait::async_trait;
use futures::StreamExt;
use weir_graph::plan::{self, Expiry, Moment};
use weir_snapshot::{CHUNK_BYTES, CHUNK_ROWS, Chunk, Key, Marked, bucket};

use self::windows::{Member, Placed, Windows};
use crate::context::Context;
use crate::state::{Codec, KeyTable, Keyed, Slot, allocated};
use crate::{StateTable, canonical};

/// About how many times their own size changes take while they are cut into sessions.
const SWELLING: usize = 8;

pub(crate) struct Session {
    plan: plan::Session,
    time: usize,
    codec: Codec,
    keys: KeyTable,
    windows: Vec<Windows>,
    changes: Vec<(Slot, Member)>,
    /// What `windows` point to, and what `changes` do.
    heap_bytes: usize,
    changed_bytes: usize,
}

impl Session {
    pub fn new(plan: &plan::Session) -> Self {
        let plan::Partitions { input, key, order, .. } = &plan.rows;
        Self {
            plan: plan.clone(),
            time: order[0].column,
            codec: Codec::new(input, &[]),
            keys: KeyTable::new(key.iter().map(|column| &input[*column])),
            windows: Vec::new(),
            changes: Vec::new(),
            heap_bytes: 0,
            changed_bytes: 0,
        }
    }

    /// Each of `rows`, none of which has a NULL time, with the slot of its key.
    fn members(&mut self, rows: &Chunk) -> Vec<(Slot, Member)> {
        let slots = self.keys.intern(&canonical::key(rows, &self.plan.rows.key), rows.len());
        self.windows.resize_with(self.keys.slots(), Windows::default);
        let (entries, times) = (self.codec.encode(rows.columns(), rows.len()), times(&rows.columns()[self.time]));
        let member = |row| Member { time: times[row], entry: entries.get(row).into(), copies: rows.weights()[row] };
        slots.into_iter().zip((0..rows.len()).map(member)).collect()
    }

    /// Keeps `rows` for the next flush.
    fn hold(&mut self, rows: &Chunk) {
        let rows = rows.filter(&is_not_null(&rows.columns()[self.time]).expect("any array knows its NULLs"));
        let changes = self.members(&rows);
        self.changed_bytes += changes.iter().map(|(_, member)| member.entry.len()).sum::<usize>();
        self.changes.extend(changes);
    }

    fn held_bytes(&self) -> usize {
        allocated(&self.changes) + self.changed_bytes
    }

    /// The starts and the ends of stored rows' sessions.
    fn bounds<'a>(&self, rows: &'a Chunk) -> [&'a [i64]; 2] {
        [0, 1].map(|bound| times(&rows.columns()[self.plan.rows.input.len() + bound]))
    }

    fn emit(&self, rows: &[Placed], context: &mut Context<'_>) {
        let bounds = |bound: fn(&Placed) -> i64| -> ArrayRef {
            let times = TimestampMicrosecondArray::from_iter_values(rows.iter().map(bound));
            Arc::new(times.with_data_type(self.plan.rows.input[self.time].clone()))
        };
        let mut columns = self.codec.decode(rows.iter().map(|row| &*row.member.entry));
        columns.extend([bounds(|row| row.start), bounds(|row| row.end)]);
        let rows = Chunk::from_columns(columns, rows.iter().map(|row| row.member.copies).collect::<Vec<_>>());
        context.state(0, &rows);
        context.rows(&rows);
    }

    fn expiry(&self) -> Option<Expiry> {
        let plan::Session { rows, watermark, .. } = &self.plan;
        let by_end = watermark.as_ref().map(|time| Expiry { column: rows.input.len() + 1, watermark: time.moved(1) });
        by_end.or_else(|| rows.expiry.clone().map(|by_key| Expiry { column: rows.key[by_key.column], ..by_key }))
    }

    /// Changes one key's sessions, and keeps count of their size.
    fn change<R>(&mut self, slot: Slot, change: impl FnOnce(&mut Windows) -> R) -> R {
        let windows = &mut self.windows[slot as usize];
        self.heap_bytes -= windows.memory_bytes();
        let result = change(windows);
        self.heap_bytes += windows.memory_bytes();
        result
    }

    fn release_empty(&mut self, slots: impl IntoIterator<Item = Slot>) {
        self.keys.release(slots.into_iter().filter(|slot| self.windows[*slot as usize].is_empty()));
        if self.keys.is_deserted() {
            self.forget();
        }
    }
}

fn times(column: &ArrayRef) -> &[i64] {
    column.as_primitive::<TimestampMicrosecondType>().values()
}

#[async_trait]
impl Keyed for Session {
    const STREAMS_OVERSIZE_KEYS: bool = true;

    fn tables(&self) -> Vec<StateTable> {
        vec![StateTable::new(Key::Spread(self.plan.rows.key.clone()), self.expiry())]
    }

    fn keys(&self) -> Vec<Vec<usize>> {
        vec![self.plan.rows.key.clone()]
    }

    fn restore(&mut self, _table: usize, rows: &Chunk) {
        let [starts, ends] = self.bounds(rows);
        for (row, (slot, member)) in self.members(rows).into_iter().enumerate() {
            self.change(slot, |windows| windows.restore(Placed { member, start: starts[row], end: ends[row] }));
        }
    }

    async fn apply(&mut self, _port: usize, rows: Chunk, context: &mut Context<'_>) {
        self.hold(&rows);
        if self.held_bytes() * SWELLING > context.host().allowance() {
            self.flush(None, context).await;
        }
    }

    /// Only the sessions that `rows` touch come into memory.
    async fn apply_oversize(&mut self, _port: usize, rows: Chunk, first_mark: u64, context: &mut Context<'_>) {
        let (mut touched, gap) = (Self::new(&self.plan), self.plan.gap);
        touched.hold(&rows);
        let mut changed: Vec<_> = touched.changes.iter().map(|(_, member)| member.time).collect();
        changed.sort_unstable();
        let is_touched = |(start, end): (&i64, &i64)| {
            let first = changed.partition_point(|time| time.saturating_add(gap) <= *start);
            changed.get(first).is_some_and(|time| time < end)
        };
        let mut parts = context.read(0, bucket(first_mark)).await;
        while let Some(Marked { chunk, .. }) = parts.next().await {
            let [starts, ends] = self.bounds(&chunk);
            touched.restore(0, &chunk.filter(&starts.iter().zip(ends).map(is_touched).collect::<Vec<_>>().into()));
            context.pass().await;
        }
        touched.flush(None, context).await;
    }

    async fn flush(&mut self, _moment: Option<&Moment>, context: &mut Context<'_>) {
        let mut changes = mem::take(&mut self.changes);
        self.changed_bytes = 0;
        changes.sort_by_key(|(slot, _)| *slot);
        let (gap, mut output, mut bytes) = (self.plan.gap, Vec::new(), 0);
        for of_key in changes.chunk_by(|a, b| a.0 == b.0) {
            let members = of_key.iter().map(|(_, member)| member.clone()).collect();
            for row in self.change(of_key[0].0, |windows| windows.apply(members, gap)) {
                bytes += row.member.entry.len();
                output.push(row);
                if output.len() >= CHUNK_ROWS || bytes >= CHUNK_BYTES {
                    self.emit(&mem::take(&mut output), context);
                    bytes = 0;
                    context.pass().await;
                }
            }
        }
        if !output.is_empty() {
            self.emit(&output, context);
        }
        self.release_empty(changes.iter().map(|(slot, _)| *slot));
    }

    fn expire(&mut self, moment: &Moment) {
        let slots = 0..self.windows.len() as Slot;
        if let Some(watermark) = self.plan.watermark.as_ref().and_then(|watermark| watermark.at(moment)) {
            slots.clone().for_each(|slot| self.change(slot, |windows| windows.close_through(watermark)));
        } else if let Some(Expiry { column, watermark }) = &self.plan.rows.expiry
            && let Some(floor) = watermark.at(moment)
        {
            self.keys.below(*column, floor).into_iter().for_each(|slot| drop(self.change(slot, mem::take)));
        }
        self.release_empty(slots);
    }

    fn forget(&mut self) {
        *self = Self::new(&self.plan);
    }

    fn memory_bytes(&self) -> usize {
        self.keys.memory_bytes() + allocated(&self.windows) + self.heap_bytes + self.held_bytes()
    }
}
