//! Which rows' values a partition's changes can alter. It is worked out before they are applied.

use std::ops::Range;

use weir_graph::plan::Ranking;
use weir_snapshot::CHUNK_ROWS;

use super::calls::{Call, Source};
use super::fold::Fold;
use super::frame::{Bound, Frame, Side, shifted};
use super::pruning::{self, Sight};
use super::sequence::Sequence;
use crate::partitions::Changes;
use crate::state::peers;

/// Copies of one row that come or go. They are taken to be its last.
pub(super) struct Edit {
    /// Which of the changes it is.
    pub change: usize,
    /// The positions of those that go, or with no length the place where they come.
    pub place: Range<i128>,
    /// How many more there are afterwards.
    pub added: i64,
    /// Whether the row has copies both before and after.
    pub is_partial: bool,
}

/// Rows whose result is taken back, and the rows that have their place afterwards.
pub(super) struct Region {
    pub old: Range<i128>,
    pub new: Range<i128>,
}

/// Ranges of positions, in any order.
#[derive(Default)]
pub(super) struct Affected(Vec<Range<i128>>);

impl Affected {
    pub fn add(&mut self, rows: Range<i128>) {
        match self.0.last_mut() {
            _ if rows.is_empty() => {}
            Some(last) if (last.start..=last.end).contains(&rows.start) => last.end = last.end.max(rows.end),
            _ => self.0.push(rows),
        }
    }
}

/// Its vectors are used again for each partition.
#[derive(Default)]
pub(super) struct Reach {
    edits: Vec<Edit>,
    affected: Affected,
    sights: Vec<Sight>,
    /// In order, and apart.
    pub regions: Vec<Region>,
}

impl Reach {
    pub async fn find(
        &mut self,
        changes: Changes<'_>,
        calls: &mut [Call],
        folds: &[Fold],
        rows: &mut Sequence<'_, '_>,
    ) {
        self.regions.clear();
        if rows.total() == 0 {
            return self.regions.push(Region { old: 0..0, new: 0..i128::MAX });
        }
        self.locate(changes, rows).await;
        for call in calls {
            match call {
                Call::Rank(ranks) => self.of_ranks(ranks.ranking, changes, rows).await,
                Call::Pick(picks) => match picks.source {
                    Source::Shift(by) => self.edits.iter().for_each(|edit| self.affected.add(shifted(&edit.place, by))),
                    Source::Edge(frame, side) => self.of_edges(&frame, side, changes, rows).await,
                },
                Call::Concat(concats) => {
                    self.look(&concats.frame, changes, rows).await;
                    self.sights.iter().for_each(|sight| self.affected.add(sight.rows.clone()));
                }
                Call::Fold { .. } => {}
            }
        }
        for fold in folds {
            self.look(&fold.frame, changes, rows).await;
            pruning::add_affected(fold, &mut self.sights, &self.edits, changes, &mut self.affected, rows).await;
        }
        self.make_regions(rows.total());
    }

    async fn locate(&mut self, changes: Changes<'_>, rows: &mut Sequence<'_, '_>) {
        self.edits.clear();
        for change in 0..changes.len() {
            let (entry, copies) = changes.get(change);
            let (start, held) = rows.partitions.rows.locate(rows.slot, entry, rows.context).await;
            let (was, now) = (held.max(0), held.wrapping_add(copies).max(0));
            if was != now {
                let place = start + i128::from(was.min(now))..start + i128::from(was);
                self.edits.push(Edit { change, place, added: now - was, is_partial: was.min(now) > 0 });
            }
            pause(change, rows).await;
        }
    }

    /// A rank changes where the edits before it do not cancel.
    async fn of_ranks(&mut self, ranking: Ranking, changes: Changes<'_>, rows: &mut Sequence<'_, '_>) {
        let group_of = |edit: &Edit| peers(changes.get(edit.change).0);
        let (mut shift, mut from, mut rest) = (0, 0, &self.edits[..]);
        while let Some(first) = rest.first() {
            let (mut len, mut group) = (1, first.place.clone());
            if ranking != Ranking::RowNumber {
                len = rest.iter().take_while(|edit| group_of(edit) == group_of(first)).count();
                group = rows.partitions.group(rows.slot, group_of(first), rows.context).await;
            }
            if shift != 0 {
                self.affected.add(from..group.end);
            }
            let (was, added) = (group.end - group.start, rest[..len].iter().map(|edit| i128::from(edit.added)).sum());
            shift += if ranking == Ranking::DenseRank { i128::signum(was + added) - was.signum() } else { added };
            (from, rest) = (group.end, &rest[len..]);
            pause(first.change, rows).await;
        }
        if shift != 0 {
            self.affected.add(from..rows.total());
        }
    }

    /// Adds the rows whose frames an edit moves, and finds for each edit the other rows that see it.
    async fn look(&mut self, frame: &Frame, changes: Changes<'_>, rows: &mut Sequence<'_, '_>) {
        self.sights.clear();
        for (index, edit) in self.edits.iter().enumerate() {
            let (entry, _) = changes.get(edit.change);
            let entering = frame.crossing(Side::End, &edit.place, entry, rows).await;
            let leaving = frame.crossing(Side::Start, &edit.place, entry, rows).await;
            if entering.end < leaving.start {
                self.sights.push(Sight { edit: index, rows: entering.end..leaving.start });
            }
            self.affected.add(entering);
            self.affected.add(leaving);
            pause(index, rows).await;
        }
    }

    /// A frame that does not move has another row at one `side` only if it sees an edit, and not the row beyond that.
    async fn of_edges(&mut self, frame: &Frame, side: Side, changes: Changes<'_>, rows: &mut Sequence<'_, '_>) {
        self.look(frame, changes, rows).await;
        for Sight { edit, rows: seeing } in &self.sights {
            let Edit { place, is_partial: false, .. } = &self.edits[*edit] else { continue };
            if matches!(frame.bound(side), Bound::Rows(_)) {
                continue;
            }
            let beyond = if side == Side::Start { place.start - 1 } else { place.end };
            let Some(entry) = rows.entry(beyond).await else {
                self.affected.add(seeing.clone());
                continue;
            };
            let crossing = frame.crossing(side, &(beyond..beyond + 1), &entry, rows).await;
            self.affected.add(match side {
                Side::Start => crossing.start.max(seeing.start)..seeing.end,
                Side::End => seeing.start..crossing.end.min(seeing.end),
            });
        }
    }

    fn make_regions(&mut self, total: i128) {
        let ranges = &mut self.affected.0;
        ranges.extend(self.edits.iter().map(|edit| edit.place.clone()));
        ranges.sort_by_key(|rows| rows.start);
        for rows in ranges.drain(..) {
            let old = rows.start.clamp(0, total)..rows.end.clamp(0, total);
            match self.regions.last_mut() {
                Some(last) if old.start <= last.old.end => last.old.end = last.old.end.max(old.end),
                _ => self.regions.push(Region { old, new: 0..0 }),
            }
        }
        let (mut edits, mut shift) = (self.edits.iter().peekable(), 0);
        for Region { old, new } in &mut self.regions {
            let start = old.start + shift;
            while let Some(edit) = edits.next_if(|edit| edit.place.start <= old.end) {
                shift += i128::from(edit.added);
            }
            *new = start..old.end + shift;
        }
    }
}

/// Lets others work, once in many steps.
async fn pause(step: usize, rows: &mut Sequence<'_, '_>) {
    if (step + 1).is_multiple_of(CHUNK_ROWS) {
        Box::pin(rows.context.pass()).await;
    }
}
