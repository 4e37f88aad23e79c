//! Starting, stopping and restarting jobs.
//!
//! A job always starts from the last commit, and only while no commit is in progress. Stopping one throws away its
//! uncommitted tail, so every job that has read from that tail is stopped too. The sources of one slot stop
//! and start together, so that none commits a transaction which another has lost.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weir_actors::{Fault, Order, Phase, Seal, backoff};
use weir_graph::{Job, JobId, Kind, Role};
use weir_snapshot::{Epoch, Time, VNODES};

use super::liveness::Standing;
use super::{Action, Life, Now, Protocol};

/// How long sources wait for new views over empty inputs to go live.
const PRIMING: Duration = Duration::from_secs(5);

/// A job that has run this long since its last fault is taken to work again.
const PROBATION: Duration = Duration::from_secs(10);

pub(super) struct JobState {
    pub job: Arc<Job>,
    parallelism: usize,
    /// Greater at each start.
    incarnation: u64,
    execution: Execution,
    /// How many it has had in a row.
    faults: u32,
    /// Until when sources wait for it.
    pub priming_until: Option<Instant>,
}

enum Execution {
    /// It starts once this time has come, unless it is paused or lost.
    Stopped {
        until: Instant,
    },
    Running(Running),
}

pub(super) struct Running {
    started: Instant,
    /// Its steps that are not committed.
    pub seals: VecDeque<Seal>,
    /// The last epoch that it has sealed.
    pub sealed: Option<Epoch>,
    pub standing: Standing,
    /// When it wants a barrier, as of that epoch.
    pub wake_at: Option<Time>,
    /// Whether a source has been told to read.
    is_reading: bool,
}

impl JobState {
    /// Whether it is a table or a source. Barriers enter there, and it is live for as long as it runs.
    pub fn is_entry(&self) -> bool {
        matches!(self.job.kind(), Kind::Table | Kind::Source)
    }

    pub fn running(&self) -> Option<&Running> {
        if let Execution::Running(running) = &self.execution { Some(running) } else { None }
    }

    pub fn running_mut(&mut self) -> Option<&mut Running> {
        if let Execution::Running(running) = &mut self.execution { Some(running) } else { None }
    }

    pub fn is_running(&self) -> bool {
        self.running().is_some()
    }

    pub fn is_incarnation(&self, incarnation: u64) -> bool {
        self.is_running() && self.incarnation == incarnation
    }

    pub fn is_priming(&self, now: Now) -> bool {
        self.priming_until.is_some_and(|until| now.instant < until)
    }

    pub fn seal(&mut self, seal: Seal) {
        let Some(running) = self.running_mut() else { return };
        (running.sealed, running.wake_at) = (seal.phase.position(), seal.harvest.wake_at.map(Time));
        running.standing.note_progress();
        running.seals.push_back(seal);
    }

    pub fn deadlines(&self, patience: Duration) -> [Option<Instant>; 3] {
        match &self.execution {
            Execution::Stopped { until } => [self.priming_until, Some(*until), None],
            Execution::Running(running) => {
                let forgiven = (self.faults > 0).then(|| running.started + PROBATION);
                [self.priming_until, forgiven, running.standing.deadline(patience)]
            }
        }
    }

    /// Whether running as it was started differs from running as `job` with `parallelism`.
    fn is_outdated(&self, job: &Job, parallelism: usize) -> bool {
        let old = &self.job;
        let refresh = |job: &Job| job.refresh().filter(|_| job.role == Role::Current);
        match job.kind() {
            // A scan looks its rate up as it goes, and `on_error` is applied by those who read the view.
            Kind::View => (old.paused, refresh(old), self.parallelism) != (job.paused, refresh(job), parallelism),
            Kind::Table => {
                (&old.schema, old.definition.watermark(), self.parallelism)
                    != (&job.schema, job.definition.watermark(), parallelism)
            }
            Kind::Source => {
                (&old.schema, &old.definition, self.parallelism) != (&job.schema, &job.definition, parallelism)
            }
            _ => (old.paused, &old.definition) != (job.paused, &job.definition),
        }
    }
}

impl Protocol {
    /// Makes the jobs match the last commit.
    pub(super) fn adopt_catalog(&mut self, now: Now) {
        let committed = self.committed.clone();
        let current = |id: &JobId| committed.catalog.jobs.get(id).filter(|job| job.role != Role::Retired);
        for id in self.jobs.keys().copied().filter(|id| current(id).is_none()).collect::<Vec<_>>() {
            self.stop(id, now);
            self.jobs.remove(&id);
        }
        let mut has_changed = false;
        for job in committed.catalog.jobs.keys().filter_map(current) {
            let parallelism = job.parallelism().or(self.settings.parallelism).unwrap_or(self.cores).min(VNODES);
            let Some(state) = self.jobs.get(&job.id) else {
                let (execution, priming_until) = (
                    Execution::Stopped { until: now.instant },
                    self.has_nothing_to_scan(job).then(|| now.instant + PRIMING),
                );
                self.jobs.insert(
                    job.id,
                    JobState { job: job.clone(), parallelism, incarnation: 0, execution, faults: 0, priming_until },
                );
                self.stop_partners(job, now);
                has_changed = true;
                continue;
            };
            let is_same = Arc::ptr_eq(&state.job, job) && state.parallelism == parallelism;
            if (!is_same && state.is_outdated(job, parallelism)) || self.is_lost(job.id) {
                self.stop(job.id, now);
            }
            has_changed |= !is_same;
            self.jobs.entry(job.id).and_modify(|state| (state.job, state.parallelism) = (job.clone(), parallelism));
        }
        if committed.progress.values().any(|progress| progress.named_at > self.last_issued()) {
            self.want_barrier(now.instant);
        }
        if has_changed || !self.swap_groups.is_empty() {
            self.swap_groups = committed.catalog.swap_groups();
        }
    }

    pub(super) fn start_jobs(&mut self, now: Now) {
        let is_due = |state: &JobState| matches!(state.execution, Execution::Stopped { until } if until <= now.instant);
        let is_held = |state: &JobState| (state.job.paused && !state.is_entry()) || self.is_lost(state.job.id);
        let due = self.jobs.values().filter(|state| self.committing.is_none() && is_due(state) && !is_held(state));
        let starts = due.filter(|state| self.partners(&state.job).all(is_due)).map(|state| {
            (
                state.job.id,
                self.partners(&state.job).fold(state.incarnation, |last, partner| last.max(partner.incarnation)) + 1,
            )
        });
        starts.collect::<Vec<_>>().into_iter().for_each(|(job, incarnation)| self.start(job, incarnation, now));
    }

    /// Forgets the faults of the jobs that have seen their probation out.
    pub(super) fn forgive_faults(&mut self, now: Now) {
        for (id, state) in self.jobs.iter_mut().filter(|(_, state)| state.faults > 0) {
            if state.running().is_some_and(|running| running.started + PROBATION <= now.instant) {
                state.faults = 0;
                self.actions.push(Action::Fault(*id, None));
            }
        }
    }

    fn start(&mut self, id: JobId, incarnation: u64, now: Now) {
        let Some(state) = self.jobs.get_mut(&id) else { return };
        let sealed = self.committed.position(id);
        let live_after = sealed.filter(|_| state.is_entry());
        let (standing, wake_at) = (Standing::new(live_after), self.committed.progress[&id].wake_at.map(Time));
        state.execution = Execution::Running(Running {
            started: now.instant,
            seals: VecDeque::new(),
            sealed,
            standing,
            wake_at,
            is_reading: false,
        });
        state.incarnation = incarnation;
        self.actions.extend(live_after.map(|after| Action::Flag(id, Some(after))));
        self.actions.push(Action::Start {
            job: state.job.clone(),
            incarnation: state.incarnation,
            parallelism: state.parallelism,
        });
        for (epoch, _) in self.issued.iter().filter(|_| state.is_entry()) {
            self.actions.push(Action::Order(id, Order::Barrier(*epoch, self.writes.of(id, *epoch))));
        }
    }

    /// Stops a job, and with it all that have read its tail. They start again as soon as they may.
    pub(super) fn stop(&mut self, id: JobId, now: Now) {
        let Some(state) = self.jobs.get_mut(&id) else { return };
        let Execution::Running(running) =
            std::mem::replace(&mut state.execution, Execution::Stopped { until: now.instant })
        else {
            return;
        };
        self.actions.push(Action::Stop(id));
        self.actions.extend(running.standing.live_after().map(|_| Action::Flag(id, None)));
        let has_read_tail = |reader: &JobState| {
            reader
                .running()
                .is_some_and(|running| running.standing.may_have_read_tail(self.committed.position(reader.job.id)))
        };
        let readers = self.jobs.values().filter(|reader| reader.job.reads(id) && has_read_tail(reader));
        readers.map(|reader| reader.job.id).collect::<Vec<_>>().into_iter().for_each(|reader| self.stop(reader, now));
        self.stop_partners(&self.jobs[&id].job.clone(), now);
    }

    /// The sources that are on the slot of `job`, if it has one.
    fn partners(&self, job: &Job) -> impl Iterator<Item = &JobState> {
        let all = job.remote_name.iter().flat_map(|_| self.jobs.values());
        all.filter(|other| job.shares_slot_with(&other.job))
    }

    fn stop_partners(&mut self, job: &Job, now: Now) {
        let running = self.partners(job).filter(|partner| partner.is_running()).map(|partner| partner.job.id);
        running.collect::<Vec<_>>().into_iter().for_each(|partner| self.stop(partner, now));
    }

    pub(super) fn fail(&mut self, id: JobId, fault: &Fault, now: Now) {
        self.stop(id, now);
        let Some(state) = self.jobs.get_mut(&id) else { return };
        (state.faults, state.priming_until) = (state.faults.saturating_add(1), None);
        state.execution = Execution::Stopped { until: now.instant + backoff(state.faults) };
        self.actions.push(Action::Fault(id, Some((state.faults, fault.to_string()))));
    }

    /// Tells each source whether to read. None begins before the views that can be live from its first row are.
    pub(super) fn steer_sources(&mut self, now: Now) {
        let is_priming = self.jobs.values().any(|state| state.is_priming(now));
        for (id, state) in self.jobs.iter_mut().filter(|(_, state)| state.job.kind() == Kind::Source) {
            let may_read = matches!(self.life, Life::Open { .. }) && !state.job.paused;
            let Some(running) = state.running_mut() else { continue };
            let is_reading = may_read && (running.is_reading || !is_priming);
            if std::mem::replace(&mut running.is_reading, is_reading) != is_reading {
                self.actions.push(Action::Order(*id, Order::Read(is_reading)));
            }
        }
    }

    fn is_lost(&self, job: JobId) -> bool {
        matches!(self.committed.progress[&job].phase, Phase::Lost { .. })
    }

    /// Whether `job` is a new view that nothing can keep from going live at once.
    fn has_nothing_to_scan(&self, job: &Job) -> bool {
        let is_ready = |upstream: &Arc<Job>| match upstream.kind() {
            Kind::View => !upstream.paused && upstream.refresh().is_none(),
            _ => self.committed.history(upstream.id).is_some_and(|history| history.is_empty()),
        };
        job.kind() == Kind::View
            && self.committed.position(job.id).is_none()
            && self.committed.upstream(job.id).all(is_ready)
    }
}
