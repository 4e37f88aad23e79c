//! The coordinator's decisions, as a plain machine: events go in by [`Protocol::step`], and actions come out of
//! [`Protocol::advance`]. It has no threads, does no I/O and reads no clock.

mod barriers;
mod jobs;
mod liveness;
mod propose;
mod room;
#[cfg(test)]
mod traces;
mod writes;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;
use weir_actors::{Committed, News, Order, Report};
use weir_graph::{Job, JobId, Settings};
use weir_snapshot::{Edits, Effort, Epoch, Time};

use self::jobs::JobState;
pub(crate) use self::writes::PendingWrite;
use self::writes::Writes;
use super::commit::Proposal;
use super::edit::Edit;
use super::idempotency::Keys;
use crate::{Error, ErrorKind, Result};

/// How long what compaction wrote waits to share a commit, before it gets one of its own.
const COMPACTION_DELAY: Duration = Duration::from_millis(50);

pub(crate) type Reply<T> = oneshot::Sender<Result<T>>;

pub(crate) enum Event {
    /// Start the jobs. The reply comes once those with nothing to scan are live.
    Open(Reply<()>),
    Write(PendingWrite),
    /// The reply is whether it was committed, which it is not if the catalog has changed meanwhile.
    Edit(Edit, Reply<bool>),
    /// Commit all that has been read or written so far. The reply is the epoch that holds it.
    Flush(Reply<Epoch>),
    /// Have a source pass the record that it is stuck on.
    Skip(JobId, oneshot::Sender<bool>),
    /// Take no more writes, and read no more from sources.
    Close,
    Report(Report),
    Compacted(Effort, Edits),
    /// Something stored has outlived its retention.
    Expired,
    Committed(Arc<Committed>),
    /// The commit in progress is being tried again and again.
    Stalled(Error),
    /// The commit in progress has been given up, for want of room.
    Abandoned(Error),
    /// Nothing can be committed ever again.
    Halt(Error),
}

pub(crate) enum Action {
    Start {
        job: Arc<Job>,
        incarnation: u64,
        parallelism: usize,
    },
    Stop(JobId),
    /// Set or clear a job's Live flag.
    Flag(JobId, Option<Epoch>),
    /// Show how often in a row a job has failed and why, or that it works again.
    Fault(JobId, Option<(u32, String)>),
    Order(JobId, Order),
    /// The barrier of this epoch, which has this time, is leaving.
    Issue(Epoch, Time),
    /// The epochs after this one, the last committed, will be issued again.
    Rewind(Epoch),
    Commit(Box<Proposal>),
    /// Let the commit in progress be given up if there is no room for its runs.
    AllowAbandon,
    /// Answer an [`Event::Edit`]. It is an action so that the jobs of the edit are started first.
    Edited(Reply<bool>),
    /// Answer an [`Event::Open`], likewise.
    Opened(Reply<()>),
}

/// The two clocks: one for waiting, and one for the record.
#[derive(Clone, Copy)]
pub(crate) struct Now {
    pub instant: Instant,
    pub time: Time,
}

/// The commit in progress.
struct Committing {
    epoch: Epoch,
    settings: Option<Settings>,
    edited: Option<Reply<bool>>,
}

pub(crate) struct Protocol {
    settings: Settings,
    cores: usize,
    /// How long a view may hold a barrier by its own work and stay live.
    patience: Duration,
    committed: Arc<Committed>,
    /// The jobs that run, or could. In the order of their ids, each view comes after its inputs.
    jobs: BTreeMap<JobId, JobState>,
    /// The rebuilt views, in the groups that are swapped together.
    swap_groups: Vec<Vec<JobId>>,
    /// The epochs that are issued and not committed, with their times.
    issued: VecDeque<(Epoch, Time)>,
    /// When the open epoch should end, if there is a reason for it to.
    barrier_at: Option<Instant>,
    /// When the last barrier left.
    last_barrier: Option<Instant>,
    writes: Writes,
    edits: VecDeque<(Edit, Reply<bool>)>,
    /// Who waits for the edit that was committed last. They are told once its jobs have been started.
    edited: Option<Reply<bool>>,
    /// Who waits for each of these epochs to be committed.
    flushes: Vec<(Epoch, Reply<Epoch>)>,
    /// What compaction has written, for the next commit.
    compaction: Vec<(Effort, Edits)>,
    /// When to commit even if no job has anything to.
    tidy_at: Option<Instant>,
    committing: Option<Committing>,
    life: Life,
    /// Why commits are not getting through, while they are not.
    stalled: Option<Error>,
    actions: Vec<Action>,
}

enum Life {
    /// The graph is being applied, before any job starts on a definition that is about to change.
    Opening,
    Open {
        reply: Option<Reply<()>>,
    },
    Closing,
    Halted(Error),
}

impl Protocol {
    pub fn new(
        committed: Arc<Committed>,
        keys: Keys,
        settings: Settings,
        cores: usize,
        patience: Duration,
        now: Now,
    ) -> Self {
        let mut protocol = Self {
            settings,
            cores,
            patience,
            committed,
            jobs: BTreeMap::new(),
            swap_groups: Vec::new(),
            issued: VecDeque::new(),
            barrier_at: None,
            last_barrier: None,
            writes: Writes::new(keys),
            edits: VecDeque::new(),
            edited: None,
            flushes: Vec::new(),
            compaction: Vec::new(),
            tidy_at: None,
            committing: None,
            life: Life::Opening,
            stalled: None,
            actions: Vec::new(),
        };
        protocol.adopt_catalog(now);
        protocol
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Takes note of an event. What follows from it is decided by the next [`Protocol::advance`].
    pub fn step(&mut self, event: Event, now: Now) {
        match event {
            Event::Open(reply) => match self.refusal() {
                None => self.life = Life::Open { reply: Some(reply) },
                Some(error) => drop(reply.send(Err(error))),
            },
            Event::Write(write) => match self.refusal() {
                None => self.writes.push(write, self.committed.epoch()),
                Some(error) => write.refuse(&error),
            },
            Event::Edit(edit, reply) => match self.refusal() {
                None => self.edits.push_back((edit, reply)),
                // It may be the very thing that makes room.
                Some(error) if error.kind() == ErrorKind::Full => {
                    self.edits.push_back((edit, reply));
                    self.actions.push(Action::AllowAbandon);
                }
                Some(error) => drop(reply.send(Err(error))),
            },
            // Closing does not refuse it: that is how a shutdown gets its last commit.
            Event::Flush(reply) => match self.trouble() {
                None => self.flush(reply, now),
                Some(error) => drop(reply.send(Err(error))),
            },
            _ if matches!(self.life, Life::Halted(_)) => {}
            Event::Skip(job, reply) => self.actions.push(Action::Order(job, Order::Skip(reply))),
            Event::Close => self.life = Life::Closing,
            Event::Report(report) => self.hear(report, now),
            Event::Compacted(effort, edits) => {
                self.compaction.push((effort, edits));
                self.tidy_at.get_or_insert(now.instant + COMPACTION_DELAY);
            }
            Event::Expired => self.tidy_at = Some(now.instant),
            Event::Committed(committed) => self.finish_commit(committed, now),
            Event::Stalled(error) => {
                self.give_up_waiting(&error);
                self.stalled = Some(error);
            }
            Event::Abandoned(error) => self.abandon(error, now),
            Event::Halt(error) => self.halt(error),
        }
    }

    /// Decides all that can be decided now.
    pub fn advance(&mut self, now: Now) -> Vec<Action> {
        if !matches!(self.life, Life::Opening | Life::Halted(_)) {
            self.start_jobs(now);
            self.forgive_faults(now);
            self.demote_slow_views(now);
            self.promote_caught_up_views(now);
            self.steer_sources(now);
            self.issue_barrier(now);
        }
        if !matches!(self.life, Life::Halted(_)) && self.committing.is_none() {
            self.propose(now);
        }
        self.actions.extend(self.edited.take().map(Action::Edited));
        if let Life::Open { reply } = &mut self.life
            && !self.jobs.values().any(|job| job.is_priming(now))
        {
            self.actions.extend(reply.take().map(Action::Opened));
        }
        std::mem::take(&mut self.actions)
    }

    /// The next time after `now` at which [`Protocol::advance`] has something to do unprompted.
    pub fn deadline(&self, now: Now) -> Option<Instant> {
        let jobs = self.jobs.values().flat_map(|job| job.deadlines(self.patience));
        jobs.chain([self.barrier_at, self.tidy_at, self.wake_at(now), self.writes.gathering_until()])
            .flatten()
            .filter(|at| *at > now.instant)
            .min()
    }

    /// Why no commit is getting through, if none is.
    fn trouble(&self) -> Option<Error> {
        if let Life::Halted(error) = &self.life { Some(error.clone()) } else { self.stalled.clone() }
    }

    /// Why no more work is taken, if none is.
    fn refusal(&self) -> Option<Error> {
        self.trouble().or_else(|| matches!(self.life, Life::Closing).then(Error::closed))
    }

    fn flush(&mut self, reply: Reply<Epoch>, now: Now) {
        let is_open_epoch_used = self.barrier_at.is_some() || self.writes.are_waiting();
        let epoch = if is_open_epoch_used { self.last_issued().next() } else { self.last_issued() };
        if is_open_epoch_used {
            self.want_barrier(now.instant);
        }
        if !self.compaction.is_empty() {
            self.tidy_at = Some(now.instant);
        } else if epoch == self.committed.epoch() && self.committing.is_none() {
            return drop(reply.send(Ok(epoch)));
        }
        self.flushes.push((epoch, reply));
    }

    fn hear(&mut self, Report { job, incarnation, news }: Report, now: Now) {
        let open = self.last_issued().next();
        let Some(state) = self.jobs.get_mut(&job).filter(|state| state.is_incarnation(incarnation)) else { return };
        match news {
            News::Sealed(seal) => state.seal(seal),
            News::Changed(epoch) if epoch == open => self.want_barrier(now.instant + self.settings.barrier_interval),
            News::Due(epoch) if epoch == open => self.want_barrier(now.instant),
            // The barrier that ends that epoch is on its way to the source.
            News::Changed(_) | News::Due(_) => {}
            News::Failed(fault) => self.fail(job, &fault, now),
        }
    }

    fn finish_commit(&mut self, committed: Arc<Committed>, now: Now) {
        let Committing { epoch, settings, edited } = self.committing.take().expect("a commit was in progress");
        (self.committed, self.stalled) = (committed, None);
        self.issued.retain(|(issued, _)| *issued > epoch);
        if let Some(settings) = settings {
            self.settings = settings;
        }
        self.adopt_catalog(now);
        self.writes.acknowledge(epoch, now.instant);
        self.edited = edited;
        self.flushes
            .extract_if(.., |(awaited, _)| *awaited <= epoch)
            .for_each(|(_, reply)| drop(reply.send(Ok(epoch))));
    }

    fn halt(&mut self, error: Error) {
        self.give_up_waiting(&error);
        self.actions.extend(self.jobs.keys().copied().map(Action::Stop));
        if let Life::Open { reply: Some(reply) } = std::mem::replace(&mut self.life, Life::Halted(error.clone())) {
            drop(reply.send(Err(error)));
        }
    }

    /// Tells all who wait for a commit that it is not coming, or not soon.
    fn give_up_waiting(&mut self, error: &Error) {
        self.writes.give_up(error);
        if let Some(reply) = self.committing.as_mut().and_then(|commit| commit.edited.take()) {
            drop(reply.send(Err(error.in_doubt())));
        }
        self.edits.drain(..).for_each(|(_, reply)| drop(reply.send(Err(error.clone()))));
        self.flushes.drain(..).for_each(|(_, reply)| drop(reply.send(Err(error.clone()))));
    }
}
