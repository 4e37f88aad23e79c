//! One table's source: it makes the copy, and then says when the hub has changes for it.
//!
//! A copy's rows are all of one snapshot, and the source takes transactions up to that snapshot and no further until
//! it is done. So when a copy is resumed at a newer snapshot, the rows that it has are first brought forward to that,
//! and the table is exact as soon as the last range is in. With no key that cannot be done, and it starts again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::copy::{self, Block, Copy};
use super::hub::{Hub, Standing};
use super::progress::{self, Progress, Ranges};
use super::slot::Snapshot;
use super::stream::BACKLOG_BYTES;
use super::table::Table;
use super::{Lsn, copy_text, partitions, quoted_list};
use crate::records::ChunkBuilder;
use crate::{Batch, Offsets, Read, Source, Transaction};

/// How often a source with no changes commits that the log has moved on, so that the slot can.
const IDLE_COMMITS: Duration = Duration::from_secs(2);

pub(super) struct TableSource {
    hub: Arc<Hub>,
    place: usize,
    /// As it was when this was opened.
    progress: Option<Progress>,
    stage: Stage,
    last_commit: Instant,
}

enum Stage {
    /// These ranges were left of any copy before.
    Unbegun(Ranges),
    Forwarding {
        snapshot: Arc<Snapshot>,
        select: String,
        table: String,
        ranges: Ranges,
    },
    Copying {
        copy: Copy,
        table: String,
        ranges: usize,
    },
    Following,
}

impl TableSource {
    pub fn new(hub: Arc<Hub>, place: usize, offsets: &Offsets) -> Self {
        let progress = Progress::read(offsets);
        let is_copied = hub.ceiling(place, progress) == Some(Lsn::MAX);
        let stage = if is_copied { Stage::Following } else { Stage::Unbegun(progress::ranges(offsets)) };
        Self { hub, place, progress, stage, last_commit: Instant::now() }
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let (hub, mut state) = (&self.hub, self.hub.state());
        let (reached, seat) = (state.reached, &mut state.seats[self.place]);
        seat.held = seat.held.or(reached);
        if let Some(own) = seat.snapshot.take() {
            return Ok(own);
        }
        drop(state);
        let _turn = hub.snapshot_turn.lock();
        let snapshot = Snapshot::of_new_slot(&hub.url, &format!("{}_copy{}", hub.slot, self.place), true, &hub.stop)?;
        let mut state = hub.state();
        state.goal = state.goal.max(snapshot.lsn);
        Ok(snapshot.into())
    }

    fn begin(&mut self, before: &Ranges) -> Result<Read> {
        let (snapshot, member) = (self.snapshot()?, &self.hub.members[self.place]);
        let (mut connection, rules) = (snapshot.enter(&self.hub.url, &self.hub.stop)?, &member.rules);
        let table = Table::find(&mut connection, &member.table)?;
        let names = table.names_of(&rules.columns)?;
        let kept = self.progress.filter(|_| !rules.key.is_empty());
        let ranges = if kept.is_some_and(|kept| kept.columns == names.len()) {
            before.clone()
        } else {
            let key: Vec<_> = rules.key.iter().map(|column| names[*column].clone()).collect();
            progress::named_ranges(copy::plan(&mut connection, &table, &key)?)
        };
        let shape = table.shape(&mut connection, &names, &self.hub.slot)?;
        let mut offsets = progress::copying(snapshot.lsn, names.len(), shape, before, &ranges);
        offsets.extend(progress::with_partitions(&partitions::list(&mut connection, &table)?));
        let select = format!("select {} from {}", quoted_list(&names), table.alone());
        if kept.is_some() {
            self.stage = Stage::Forwarding { snapshot, select, table: table.name, ranges };
        } else {
            offsets.extend(progress::moved_to(snapshot.lsn));
            self.start(&snapshot, &select, table.name, ranges)?;
        }
        let clears = self.progress.is_some() && kept.is_none();
        Ok(Read::Whole(Transaction { clears, parts: Box::new([Ok(Batch::of_offsets(offsets))].into_iter()) }))
    }

    fn start(&mut self, snapshot: &Arc<Snapshot>, select: &str, table: String, ranges: Ranges) -> Result<()> {
        self.stage =
            Stage::Copying { table, ranges: ranges.len(), copy: Copy::start(&self.hub.url, snapshot, select, ranges)? };
        Ok(())
    }

    fn records(&self, Block { text, rows, ends }: Block, location: String) -> Read {
        let (rules, passed) =
            (self.hub.members[self.place].rules.clone(), self.hub.state().seats[self.place].passed.clone());
        let decode = move || {
            let mut decoded =
                copy_text::decode(&text, ChunkBuilder::new(&rules, &rules.spelling, text.len()), &location);
            let batch =
                Batch::new(decoded.sift(&passed, Clone::clone), ends.into_iter().map(|range| (range, None)).collect());
            let mut bad = decoded.bad.into_iter().map(|(_, bad)| bad);
            let stuck = if rules.skip_bad_records { None } else { bad.next() };
            Ok(match stuck {
                Some(_) => Batch { stuck, ..Batch::of_offsets(Vec::new()) },
                None => Batch { rejected: bad.map(|bad| bad.rejected).collect(), ..batch },
            })
        };
        Read::Records { count: rows, decode: Box::new(decode) }
    }

    /// What there is at the hub.
    fn follow(&mut self) -> Result<Read> {
        let (hub, state) = (&self.hub, self.hub.state());
        let seat = &state.seats[self.place];
        let position = seat.progress.map(|progress| progress.position);
        let is_behind = position < state.reached;
        let has_changes =
            is_behind && seat.segments.front().is_some_and(|segment| Some(segment.span.start) < state.reached);
        let is_short = position < Some(state.goal);
        match (&state.standing, state.paused()) {
            (_, Some(paused)) if paused != self.place => Ok(Read::Idle {
                waiting_on: Some(format!(
                    "source `{}`, which shares its slot, to be resumed",
                    hub.members[paused].name
                )),
            }),
            _ if has_changes || (is_behind && (is_short || self.last_commit.elapsed() >= IDLE_COMMITS)) => {
                self.last_commit = Instant::now();
                Ok(Read::Pending { is_urgent: is_short || hub.backlog(&state) >= BACKLOG_BYTES / 2 })
            }
            (Standing::Streaming, _) if !is_short => Ok(Read::Idle { waiting_on: None }),
            (standing, _) => {
                self.held_up(standing).unwrap_or_else(|| Ok(Read::Later { waiting_on: "the server's log".into() }))
            }
        }
    }

    /// What keeps the stream from going on, if anything does.
    fn held_up(&self, standing: &Standing) -> Option<Result<Read>> {
        let held_up = || match standing {
            Standing::Streaming => Ok(None),
            Standing::Connecting => {
                Ok(Some(Read::Later { waiting_on: "the server, and the transactions that are open there".into() }))
            }
            Standing::Failed(cause) => bail!("{cause}"),
            Standing::Stuck(place, stuck) if *place != self.place => {
                bail!(
                    "source `{}`, which shares its slot, is stuck: {}",
                    self.hub.members[*place].name,
                    stuck.rejected.message
                )
            }
            Standing::Stuck(_, stuck) => {
                Ok(Some(Read::decoded(Batch { stuck: Some(stuck.clone()), ..Batch::of_offsets(Vec::new()) })))
            }
        };
        held_up().transpose()
    }
}

impl Source for TableSource {
    fn read(&mut self, max_rows: usize) -> Result<Read> {
        match std::mem::replace(&mut self.stage, Stage::Following) {
            Stage::Unbegun(before) => {
                let standing = self.hub.state().standing.clone();
                self.stage = Stage::Unbegun(before.clone());
                self.held_up(&standing).unwrap_or_else(|| self.begin(&before))
            }
            Stage::Forwarding { snapshot, select, table, ranges } => {
                let progress = self.hub.state().seats[self.place].progress;
                if progress.is_some_and(|progress| progress.position >= snapshot.lsn) {
                    self.start(&snapshot, &select, table, ranges)?;
                    return self.read(max_rows);
                }
                self.stage = Stage::Forwarding { snapshot, select, table, ranges };
                Ok(match self.follow()? {
                    Read::Idle { waiting_on: None } => Read::Later { waiting_on: "the server's log".into() },
                    read => read,
                })
            }
            Stage::Copying { mut copy, table, ranges } => {
                let read = copy.next(max_rows)?.map(|block| self.records(block, table.clone()));
                if copy.ranges_left > 0 {
                    self.stage = Stage::Copying { copy, table, ranges };
                }
                Ok(read.unwrap_or_else(|| Read::decoded(Batch::of_offsets(Vec::new()))))
            }
            Stage::Following => self.follow(),
        }
    }

    fn progress(&self) -> Option<(u64, u64)> {
        let Stage::Copying { copy, ranges, .. } = &self.stage else { return None };
        Some(((ranges - copy.ranges_left) as u64, *ranges as u64))
    }
}
