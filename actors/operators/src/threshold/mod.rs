//! Keeps the rows on one side of a bound that moves.
//!
//! It stores its rows in the order of the compared column, and the bound that its output stands at. A change is judged
//! by that bound at once. At a flush the bound moves, and it emits or retracts just the rows in between. A row that a
//! rising bound has passed can never cross again, and is not stored.

mod bound;

use arrow::array::{Array, ArrayRef};
use arrow::compute::is_not_null;
use async_trait::async_trait;
use weir_graph::plan::{self, Bound, Moment, SortKey};
use weir_snapshot::{Chunk, Key};

use self::bound::Standing;
use crate::StateTable;
use crate::context::Context;
use crate::errors::errors;
use crate::state::{Cursor, Entries, Keyed, Ordered, Slot, peers};

const ROWS: usize = 0;
/// One row: the [`Standing`].
const STANDING: usize = 1;
/// What has entered port 1.
const OFFERED: usize = 2;

pub(crate) struct Threshold {
    plan: plan::Threshold,
    rows: Ordered,
    standing: Standing,
    offered: Option<Chunk>,
    /// The sort bytes of the next row to cross a bound that follows the clock, and when it will.
    next_crossing: Option<(Vec<u8>, i64)>,
}

/// Parts the rows under a bound from those over it.
enum Cut {
    BeforeAll,
    At { value: Vec<u8>, is_equal_under: bool },
    AfterAll,
}

impl Cut {
    fn is_under(&self, value: &[u8]) -> bool {
        match self {
            Self::BeforeAll => false,
            Self::At { value: bound, is_equal_under } => value < &bound[..] || (*is_equal_under && value == bound),
            Self::AfterAll => true,
        }
    }

    fn order(&self) -> (u8, &[u8]) {
        match self {
            Self::BeforeAll => (0, &[]),
            Self::At { value, .. } => (1, value),
            Self::AfterAll => (2, &[]),
        }
    }
}

impl Threshold {
    pub fn new(plan: &plan::Threshold) -> Self {
        let order = [SortKey { column: plan.column, descending: false, nulls_first: false }];
        let rows = Ordered::new(ROWS, &[], &plan.input, &order);
        Self { plan: plan.clone(), rows, standing: Standing::default(), offered: None, next_crossing: None }
    }

    fn only_rises(&self) -> bool {
        !matches!(self.plan.bound, Bound::Input)
    }

    fn cut(&self, bound: Option<&ArrayRef>) -> Cut {
        match bound {
            Some(bound) => Cut::At {
                value: self.rows.codec().encode_peers(std::slice::from_ref(bound)).get(0).to_vec(),
                is_equal_under: self.plan.keeps_above != self.plan.keeps_equal,
            },
            // With no bound, nothing is kept.
            None if self.plan.keeps_above => Cut::AfterAll,
            None => Cut::BeforeAll,
        }
    }

    fn offer(&mut self, rows: &Chunk) {
        let all: Vec<_> = self.offered.take().into_iter().chain([rows.clone()]).collect();
        self.offered = Some(Chunk::concat(&all).consolidated());
    }

    /// Where the bound should stand at `moment`.
    fn target(&self, moment: &Moment) -> Standing {
        let value = match &self.plan.bound {
            Bound::Input => {
                Ok(self.offered.as_ref().filter(|rows| **rows.weights() == [1]).map(|row| row.columns()[0].clone()))
            }
            Bound::Now(expr) => bound::at_time(expr, moment.now).map(Some),
            Bound::Watermark(watermark) => {
                Ok(watermark.at(moment).map(|time| bound::time(time, &self.plan.input[self.plan.column])))
            }
        };
        let (value, error) = match value {
            Ok(value) => (value.filter(|value| value.is_valid(0)), None),
            Err(error) => (None, Some(error.0)),
        };
        let old = &self.standing.value;
        let would_fall = || value.is_none() || self.cut(value.as_ref()).order() < self.cut(old.as_ref()).order();
        let stays = self.only_rises() && old.is_some() && would_fall();
        Standing { value: if stays { old.clone() } else { value }, error }
    }

    async fn move_to(&mut self, new: Standing, slot: Slot, context: &mut Context<'_>) {
        let (from, to) = (self.cut(self.standing.value.as_ref()), self.cut(new.value.as_ref()));
        let rises = from.order() < to.order();
        let (low, high) = if rises { (&from, &to) } else { (&to, &from) };
        let mut cursor = self.rows.seek(slot, |entry| low.is_under(peers(entry)), context).await;
        while let Some((entries, copies)) = self.take_under(high, &mut cursor, context).await {
            let rows = Chunk::from_columns(self.rows.codec().decode(entries.iter()), copies);
            context.rows(&if rises == self.plan.keeps_above { rows.negated() } else { rows });
            context.pass().await;
        }
        while self.only_rises()
            && new.value.is_some()
            && let Some((entries, copies)) = self.take_under(&to, &mut self.rows.start(slot), context).await
        {
            for (entry, copies) in entries.iter().zip(copies) {
                self.rows.add(slot, entry, copies.wrapping_neg(), context).await;
            }
            context.pass().await;
        }

        let old = std::mem::replace(&mut self.standing, new);
        for (standing, weight) in [(&old, -1), (&self.standing, 1)] {
            standing.row(&self.plan.input[self.plan.column], weight).inspect(|row| context.state(STANDING, row));
            let no_row = Chunk::from_columns(Vec::new(), vec![weight]);
            standing.error.iter().for_each(|message| context.errors(&errors(&no_row, [message.clone()])));
        }
    }

    /// About a chunk of the entries after `cursor` that are under `cut`, with their copies, unless there are none.
    async fn take_under(
        &mut self,
        cut: &Cut,
        cursor: &mut Cursor,
        context: &mut Context<'_>,
    ) -> Option<(Entries, Vec<i64>)> {
        let (mut entries, mut weights) = (Entries::default(), Vec::new());
        while !entries.is_full()
            && let Some((entry, copies)) = self.rows.next(cursor, context).await
            && cut.is_under(peers(entry))
        {
            entries.push(entry);
            weights.push(copies);
        }
        (!entries.is_empty()).then_some((entries, weights))
    }

    async fn ask_to_be_woken(&mut self, now: i64, slot: Slot, context: &mut Context<'_>) {
        let (Bound::Now(expr), Some(_)) = (&self.plan.bound, &self.standing.value) else { return };
        let Some((next, _)) = self.rows.next(&mut self.rows.start(slot), context).await else { return };
        let next = peers(next).to_vec();
        let time = match self.next_crossing.take() {
            Some((known, time)) if known == next && time > now => time,
            _ => bound::first_time_after(now, |time| match bound::at_time(expr, time) {
                Ok(bound) => bound.is_valid(0) && self.cut(Some(&bound)).is_under(&next),
                Err(_) => true,
            }),
        };
        self.next_crossing = Some((next, time));
        context.wake_at(time);
    }
}

#[async_trait]
impl Keyed for Threshold {
    fn tables(&self) -> Vec<StateTable> {
        let small = || StateTable::new(Key::Columns(Vec::new()), None);
        vec![self.rows.table(None), small(), small()]
    }

    fn keys(&self) -> Vec<Vec<usize>> {
        vec![Vec::new(); 2]
    }

    fn restore(&mut self, table: usize, rows: &Chunk) {
        match table {
            ROWS => self.rows.restore(rows),
            STANDING => self.standing = Standing::of(rows),
            _ => self.offer(rows),
        }
    }

    async fn apply(&mut self, port: usize, rows: Chunk, context: &mut Context<'_>) {
        if port == 1 {
            context.state(OFFERED, &rows);
            return self.offer(&rows);
        }
        let rows = rows.filter(&is_not_null(&rows.columns()[self.plan.column]).expect("any array knows its NULLs"));
        let entries = self.rows.codec().encode(rows.columns(), rows.len());
        let (cut, slot) = (self.cut(self.standing.value.as_ref()), self.rows.open(&[], 1)[0]);
        let has_passed_those_under = self.only_rises() && self.standing.value.is_some();
        let mut is_kept = Vec::with_capacity(rows.len());
        for (entry, copies) in entries.iter().zip(rows.weights()) {
            let is_under = cut.is_under(peers(entry));
            is_kept.push(is_under != self.plan.keeps_above);
            if !(is_under && has_passed_those_under) {
                self.rows.add(slot, entry, *copies, context).await;
            }
        }
        context.rows(&rows.filter(&is_kept.into()));
    }

    async fn flush(&mut self, moment: Option<&Moment>, context: &mut Context<'_>) {
        if let Some(moment) = moment {
            let (target, slot) = (self.target(moment), self.rows.open(&[], 1)[0]);
            if target != self.standing {
                self.move_to(target, slot, context).await;
            }
            self.ask_to_be_woken(moment.now, slot, context).await;
        }
        self.rows.save(context).await;
    }

    fn forget(&mut self) {
        *self = Self::new(&self.plan);
    }

    fn memory_bytes(&self) -> usize {
        self.rows.memory_bytes() + self.offered.as_ref().map_or(0, Chunk::bytes)
    }
}
