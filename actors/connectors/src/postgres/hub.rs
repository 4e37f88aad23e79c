//! Where the sources of one slot meet its stream.
//!
//! The stream leaves each source's changes at its seat, and says how far they are whole. The first source to reach a
//! barrier fixes that epoch's cut there, and all take their changes up to it. So no transaction is ever split.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Weak, mpsc};

use anyhow::{Context, Result};
use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use parking_lot::{Mutex, MutexGuard};
use weir_graph::{Definition, Job, JobId, SourceConnector, Template};
use weir_snapshot::Epoch;

use super::connection::{POLL, Stop};
use super::partitions::Partitions;
use super::progress::{self, Progress};
use super::slot::Snapshot;
use super::source::TableSource;
use super::{Lsn, stream};
use crate::records::Rules;
use crate::records::spool::Parked;
use crate::{Batch, Capture, Offsets, Rejected, Source, Stuck, Transaction};

/// More than the epochs by which one source can be ahead of another.
const KEPT_CUTS: usize = 16;

/// The hubs of one runtime, by their slots.
#[derive(Default)]
pub(crate) struct Hubs(Mutex<BTreeMap<String, Weak<Hub>>>);

pub(super) struct Hub {
    pub url: Template,
    pub slot: String,
    pub members: Vec<Member>,
    /// Whether sources read only what the server holds now.
    pub once: bool,
    pub stop: Stop,
    /// Held while a snapshot is taken, since each needs a slot for that long.
    pub snapshot_turn: Mutex<()>,
    /// Which start of the sources it serves.
    incarnation: u64,
    state: Mutex<State>,
}

/// One of the slot's sources.
pub(super) struct Member {
    id: JobId,
    pub name: String,
    pub table: Template,
    pub rules: Arc<Rules>,
}

#[derive(Default)]
pub(super) struct State {
    pub seats: Vec<Seat>,
    /// Every transaction before this is whole at the seats.
    pub reached: Option<Lsn>,
    /// Before this the sources are known to have more to read.
    pub goal: Lsn,
    pub standing: Standing,
    cuts: BTreeMap<Epoch, Option<Lsn>>,
    /// Closes when the stream's thread ends.
    running: Option<mpsc::Receiver<()>>,
}

#[derive(Clone, Default)]
pub(super) enum Standing {
    #[default]
    Connecting,
    Streaming,
    Failed(String),
    /// On a bad row of this member.
    Stuck(usize, Stuck),
}

#[derive(Default)]
pub(super) struct Seat {
    is_taken: bool,
    is_reading: bool,
    /// As of the last barrier.
    pub progress: Option<Progress>,
    /// The slot must keep all from here on.
    pub held: Option<Lsn>,
    /// The positions that are not yet committed.
    positions: VecDeque<(Epoch, Lsn)>,
    pub segments: VecDeque<Segment>,
    /// The bad rows that it has been told to pass.
    pub passed: Arc<BTreeSet<String>>,
    /// All that its table is known to have had.
    pub partitions: Partitions,
    /// The slot's own, until the copy takes it.
    pub snapshot: Option<Arc<Snapshot>>,
}

/// Some changes to one table, in order.
#[derive(Clone)]
pub(super) struct Segment {
    /// The transactions that it is of. Any rows that it has of others are void.
    pub span: Range<Lsn>,
    pub bytes: usize,
    /// Nothing for a `truncate`.
    pub rows: Option<Arc<Rows>>,
}

pub(super) struct Rows {
    /// With a last column for the transaction.
    pub good: Parked,
    pub rejected: Vec<(Lsn, Rejected)>,
}

impl Hubs {
    /// Seats `job`. `partners` are all the sources of its slot, and all are started with one `incarnation`.
    pub fn join(
        &self,
        job: &Job,
        partners: &[Arc<Job>],
        incarnation: u64,
        offsets: &Offsets,
        once: bool,
    ) -> Result<Arc<dyn Capture>> {
        let (slot, mut hubs) = (job.remote_name.as_ref().context("it has no slot")?, self.0.lock());
        let is_current = |hub: &Arc<Hub>| {
            hub.incarnation == incarnation
                && hub.members.iter().map(|member| member.id).eq(partners.iter().map(|job| job.id))
        };
        let hub = match hubs.get(slot).and_then(Weak::upgrade).filter(is_current) {
            Some(hub) => hub,
            None => {
                Arc::new(Hub::new(slot, partners, incarnation, once).context("its slot has a source of another type")?)
            }
        };
        hubs.retain(|_, hub| hub.strong_count() > 0);
        hubs.insert(slot.clone(), Arc::downgrade(&hub));
        let place =
            hub.members.iter().position(|member| member.id == job.id).context("it is not among its slot's sources")?;
        let (progress, mut state) = (Progress::read(offsets), hub.state());
        let (held, passed) = (progress.map(|progress| progress.position), progress::passed(offsets).into());
        let partitions = progress::partitions(offsets);
        state.seats[place] = Seat { is_taken: true, progress, held, passed, partitions, ..Seat::default() };
        if state.seats.iter().all(|seat| seat.is_taken) {
            let (hub, (running, ended)) = (hub.clone(), mpsc::channel::<()>());
            std::thread::Builder::new()
                .name("weir-postgres".into())
                .spawn(move || drop((stream::run(&hub), running)))?;
            state.running = Some(ended);
        }
        drop(state);
        Ok(Arc::new(Seated { hub, place }))
    }
}

impl Hub {
    fn new(slot: &str, partners: &[Arc<Job>], incarnation: u64, once: bool) -> Option<Self> {
        let member = |job: &Arc<Job>| {
            let Definition::Source(source) = &job.definition else { return None };
            let SourceConnector::Postgres(postgres) = &source.connector else { return None };
            let (name, rules) = (job.name.clone(), Rules::new(source, &job.schema).into());
            Some((postgres.url.clone(), Member { id: job.id, name, table: postgres.table.clone(), rules }))
        };
        let (mut urls, members): (Vec<_>, Vec<_>) = partners.iter().map(member).collect::<Option<_>>()?;
        let state = Mutex::new(State { seats: members.iter().map(|_| Seat::default()).collect(), ..State::default() });
        let (stop, snapshot_turn) = Default::default();
        Some(Self { url: urls.pop()?, slot: slot.into(), members, once, stop, snapshot_turn, incarnation, state })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Before where a source can take changes, if it can take any. It can take none from after its copy's snapshot.
    pub fn ceiling(&self, place: usize, progress: Option<Progress>) -> Option<Lsn> {
        let progress = progress.filter(|progress| progress.columns == self.members[place].rules.columns.len())?;
        Some(if progress.is_copying { progress.snapshot } else { Lsn::MAX })
    }

    /// The size of the changes that wait for a barrier alone.
    pub fn backlog(&self, state: &State) -> usize {
        let waiting = |(place, seat): (usize, &Seat)| {
            let until = self.ceiling(place, seat.progress).min(state.reached);
            seat.segments
                .iter()
                .take_while(|segment| Some(segment.span.end) <= until)
                .map(|segment| segment.bytes)
                .sum::<usize>()
        };
        state.seats.iter().enumerate().map(waiting).sum()
    }
}

impl State {
    /// Before where the slot may let go.
    pub fn held(&self) -> Option<Lsn> {
        self.seats.iter().filter_map(|seat| seat.held).min()
    }

    /// A member that keeps all from reading.
    pub fn paused(&self) -> Option<usize> {
        self.seats.iter().position(|seat| !seat.is_reading)
    }

    /// Forgets what is not whole, so that the stream can begin again from where it has reached.
    pub fn rewind(&mut self) {
        let reached = self.reached.unwrap_or(0);
        for seat in &mut self.seats {
            seat.segments.retain(|segment| segment.span.start < reached);
            seat.segments.iter_mut().for_each(|segment| segment.span.end = segment.span.end.min(reached));
        }
    }

    fn cut(&mut self, epoch: Epoch) -> Option<Lsn> {
        let now = self.reached.filter(|_| self.paused().is_none());
        let cut = *self.cuts.entry(epoch).or_insert(now);
        if self.cuts.len() > KEPT_CUTS {
            self.cuts.pop_first();
        }
        cut
    }
}

/// One source's hold on the hub. When any lets go, all are being stopped.
struct Seated {
    hub: Arc<Hub>,
    place: usize,
}

impl Capture for Seated {
    fn open(&self, offsets: &Offsets) -> Box<dyn Source> {
        let (passed, mut state) = (progress::passed(offsets), self.hub.state());
        if matches!(&state.standing, Standing::Stuck(_, stuck) if passed.contains(&stuck.past[0].0)) {
            state.standing = Standing::Connecting;
        }
        state.seats[self.place].passed = passed.into();
        Box::new(TableSource::new(self.hub.clone(), self.place, offsets))
    }

    fn set_reading(&self, is_reading: bool) {
        self.hub.state().seats[self.place].is_reading = is_reading;
    }

    fn take(&self, epoch: Epoch, offsets: &Offsets, is_empty: bool) -> Option<Transaction> {
        let (progress, mut state) = (Progress::read(offsets), self.hub.state());
        let until = state.cut(epoch).min(self.hub.ceiling(self.place, progress));
        let seat = &mut state.seats[self.place];
        seat.progress = progress;
        let stored = progress::partitions(offsets);
        seat.partitions.extend(&stored);
        let wanted = progress?.position..until.unwrap_or(0);
        let is_wanted = |segment: &&Segment| segment.span.end > wanted.start;
        let segments = seat.segments.iter().take_while(|segment| segment.span.start < wanted.end).filter(is_wanted);
        let mut segments: Vec<_> = segments.cloned().collect();
        let truncated = segments.iter().rposition(|segment| segment.rows.is_none());
        let is_taken = !wanted.is_empty() && (is_empty || truncated.is_none());
        let position = if is_taken { wanted.end } else { wanted.start };
        seat.progress = progress.map(|progress| Progress { position, ..progress });
        seat.positions.push_back((epoch, position));
        while seat.segments.pop_front_if(|segment| segment.span.end <= position).is_some() {}

        segments.drain(..truncated.unwrap_or(0));
        let parts = segments.into_iter().filter_map(move |Segment { span, rows, .. }| {
            Some(rows?.within(wanted.start.max(span.start)..wanted.end.min(span.end)))
        });
        let offsets = [progress::moved_to(position), progress::with_partitions(seat.partitions.difference(&stored))];
        let parts = Box::new(parts.chain([Ok(Batch::of_offsets(offsets.concat()))]));
        is_taken.then(|| Transaction { clears: truncated.is_some(), parts })
    }

    fn acknowledge(&self, epoch: Epoch) {
        let seat = &mut self.hub.state().seats[self.place];
        while let Some((_, position)) = seat.positions.pop_front_if(|(of, _)| *of <= epoch) {
            seat.held = Some(position);
        }
    }
}

impl Drop for Seated {
    /// Gives the stream a moment to tell the server of the last commit.
    fn drop(&mut self) {
        self.hub.stop.set();
        let running = self.hub.state().running.take();
        running.into_iter().for_each(|ended| _ = ended.recv_timeout(4 * POLL));
    }
}

impl Rows {
    fn within(&self, span: Range<Lsn>) -> Result<Batch> {
        let rows = self.good.read()?;
        let width = rows.columns().len() - 1;
        let lsns = rows.columns()[width].as_primitive::<UInt64Type>().values();
        let [start, end] = [span.start, span.end].map(|bound| lsns.partition_point(|lsn| *lsn < bound));
        let rejected = self.rejected.iter().filter(|(lsn, _)| span.contains(lsn)).map(|(_, rejected)| rejected.clone());
        let rows = rows.slice(start, end.saturating_sub(start)).project(&Vec::from_iter(0..width));
        Ok(Batch { rejected: rejected.collect(), ..Batch::new(rows, Vec::new()) })
    }
}
