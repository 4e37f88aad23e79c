//! The actix shell around the [`Protocol`]: it feeds it events, and carries out its actions.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, SpawnHandle, WrapFuture};
use tokio::time::Instant;
use weir_actors::{Committed, Fault, Incarnation, Report, Shared, Supervised, Watch};
use weir_graph::{JobId, Settings};
use weir_snapshot::{Compaction, Edits, Effort, Epoch};

use super::commit::Proposal;
use super::compactor::{self, Compactor};
use super::idempotency::Keys;
use super::protocol::{Action, Event, Now, Protocol, Reply};
use super::{milestones, retention};
use crate::metrics::Timings;
use crate::{Error, ErrorKind};

/// How often expiry, compaction and garbage are looked into on a graph that commits nothing.
const HOUSEKEEPING: Duration = Duration::from_secs(1);

/// A commit that has failed this often is taken to be stuck. A full disk is at once.
const ATTEMPTS_BEFORE_STALL: u32 = 4;

/// Whether the runtime can commit.
#[derive(Clone, Debug)]
pub(crate) enum Health {
    Well,
    Stalled(Error),
    Halted(Error),
    Closed,
}

pub(crate) struct Coordinator {
    protocol: Protocol,
    shared: Arc<Shared>,
    health: Arc<Watch<Health>>,
    timings: Arc<Timings>,
    running: BTreeMap<JobId, Supervised>,
    /// When each uncommitted barrier left.
    barriers: VecDeque<(Epoch, Instant)>,
    /// Whether the commit in progress may be given up if there is no room for its runs.
    may_abandon: Rc<Cell<bool>>,
    compactor: Compactor,
    is_collecting: bool,
    is_advance_queued: bool,
    timer: Option<(Instant, SpawnHandle)>,
}

impl Coordinator {
    /// Starts it on the caller's arbiter, with no job running yet.
    pub async fn launch(
        shared: Arc<Shared>,
        health: Arc<Watch<Health>>,
        timings: Arc<Timings>,
        settings: Settings,
    ) -> weir_snapshot::Result<Addr<Self>> {
        let (committed, environment) = (shared.committed.get(), &shared.environment);
        let keys = Keys::load(&shared.store, &committed).await?;
        let (cores, patience) = (environment.foreground.arbiters.len(), environment.tuning.patience);
        let protocol = Protocol::new(committed, keys, settings, cores, patience, now(&shared));
        let coordinator = Self {
            protocol,
            shared,
            health,
            timings,
            running: BTreeMap::new(),
            barriers: VecDeque::new(),
            may_abandon: Rc::default(),
            compactor: Compactor::default(),
            is_collecting: false,
            is_advance_queued: false,
            timer: None,
        };
        Ok(coordinator.start())
    }

    fn step(&mut self, event: Event, context: &mut Context<Self>) {
        match &event {
            Event::Stalled(error) | Event::Abandoned(error) => self.set_health(Health::Stalled(error.clone())),
            Event::Halt(error) => self.set_health(Health::Halted(error.clone())),
            _ => {}
        }
        self.protocol.step(event, now(&self.shared));
        // Behind all that is in the mailbox, so that a burst of events is decided on once.
        if !std::mem::replace(&mut self.is_advance_queued, true) {
            context.address().do_send(Advance);
        }
    }

    fn advance(&mut self, context: &mut Context<Self>) {
        let now = now(&self.shared);
        self.protocol.advance(now).into_iter().for_each(|action| self.act(action, context));
        let deadline = self.protocol.deadline(now);
        if deadline != self.timer.map(|(at, _)| at) {
            if let Some((_, timer)) = self.timer {
                context.cancel_future(timer);
            }
            self.timer = deadline.map(|at| (at, context.run_later(at - now.instant, Self::advance)));
        }
    }

    fn act(&mut self, action: Action, context: &mut Context<Self>) {
        match action {
            Action::Start { job, incarnation, parallelism } => {
                let (id, shared, coordinator) = (job.id, self.shared.clone(), context.address().recipient());
                let start = Incarnation {
                    handle: shared.handle(id),
                    shared,
                    job,
                    number: incarnation,
                    parallelism,
                    coordinator,
                };
                self.running.insert(id, Supervised::start(start, self.shared.committed.get()));
            }
            Action::Stop(job) => drop(self.running.remove(&job)),
            Action::Flag(job, after) => self.shared.handle(job).live_after.update(|flag| *flag = after),
            Action::Fault(job, fault) => self.note_fault(job, fault),
            Action::Order(job, order) => {
                if let Some(job) = self.running.get(&job) {
                    job.order(order);
                }
            }
            Action::Issue(epoch, time) => {
                self.barriers.push_back((epoch, Instant::now()));
                self.shared.issued_times.lock().insert(epoch, time);
                self.shared.issued.update(|issued| *issued = epoch);
            }
            Action::Rewind(committed) => {
                self.barriers.clear();
                self.shared.issued.update(|issued| *issued = committed);
            }
            Action::Commit(proposal) => self.commit(*proposal, context),
            Action::AllowAbandon => self.may_abandon.set(true),
            Action::Edited(reply) => drop(reply.send(Ok(true))),
            Action::Opened(reply) => drop(reply.send(Ok(()))),
        }
    }

    fn note_fault(&self, job: JobId, fault: Option<(u32, String)>) {
        let handle = self.shared.handle(job);
        let known = std::mem::replace(&mut handle.activity.lock().fault, fault.clone());
        let (Some((_, cause)), committed) = (fault, self.shared.committed.get()) else { return };
        handle.restarts.add(1);
        if let Some(job) = committed.catalog.jobs.get(&job).filter(|_| known.is_none_or(|(_, known)| known != cause)) {
            tracing::error!("{} `{}` will be restarted: {cause}", job.kind(), job.name);
        }
    }

    fn commit(&mut self, proposal: Proposal, context: &mut Context<Self>) {
        self.compactor.begin_commit(&proposal.compaction);
        let (store, address, began) =
            (self.shared.store.on(&self.shared.environment.commits), context.address(), Instant::now());
        let on_retry = move |error: &weir_snapshot::Error, attempts| {
            let error = Error::from_storage(error.clone());
            if error.kind() == ErrorKind::Full || attempts >= ATTEMPTS_BEFORE_STALL {
                address.do_send(Event::Stalled(error));
            }
        };
        let may_abandon = self.may_abandon.clone();
        may_abandon.set(false);
        let commit = Fault::catch(async move { Ok(proposal.commit(&store, on_retry, || may_abandon.get()).await?) });
        context.spawn(commit.into_actor(self).map(move |outcome, this, context| match outcome {
            Ok(committed) => {
                this.timings.commit.record(began.elapsed());
                this.publish(Arc::new(committed), context);
            }
            Err(full @ Fault::Storage(weir_snapshot::Error::Full { .. })) => {
                this.compactor.end_commit();
                this.step(Event::Abandoned(Error::from_fault(full)), context);
            }
            Err(fault) => this.step(Event::Halt(Error::from_fault(fault)), context),
        }));
    }

    /// Shows a commit to everybody, and only then lets the protocol acknowledge it.
    fn publish(&mut self, committed: Arc<Committed>, context: &mut Context<Self>) {
        let Shared { jobs, .. } = &*self.shared;
        let last = self.shared.committed.get();
        let is_new_catalog = !Arc::ptr_eq(&last.catalog, &committed.catalog);
        for job in committed.catalog.jobs.keys().filter(|_| is_new_catalog) {
            jobs.entry(*job).or_default();
        }
        milestones::log(&last, &committed);
        self.shared.committed.update(|last| *last = committed.clone());
        self.shared.issued_times.lock().retain(|epoch, _| *epoch > committed.epoch());
        for job in last.catalog.jobs.keys() {
            match committed.position(*job) {
                Some(position) => self.shared.handle(*job).trim_tail(position),
                None if committed.progress.contains_key(job) => {}
                None => drop(jobs.remove(job)),
            }
        }
        while let Some((_, left)) = self.barriers.pop_front_if(|(epoch, _)| *epoch <= committed.epoch()) {
            self.timings.barrier.record(left.elapsed());
        }
        retention::hurry_idlers(&self.shared, &committed, self.protocol.settings());
        self.set_health(Health::Well);
        self.compactor.end_commit();
        self.protocol.step(Event::Committed(committed), now(&self.shared));
        self.advance(context);
        self.compact(context);
    }

    fn set_health(&self, health: Health) {
        let was = self.health.get();
        match (&was, &health) {
            (Health::Halted(_) | Health::Closed, _)
            | (Health::Well, Health::Well)
            | (Health::Stalled(_), Health::Stalled(_)) => return,
            (_, Health::Stalled(error)) => tracing::error!("commits are stalled, and writes are refused: {error}"),
            (_, Health::Halted(error)) => tracing::error!("nothing more will be committed: {error}"),
            _ => tracing::info!("commits have resumed"),
        }
        self.health.update(|now| *now = health);
    }

    fn compact(&mut self, context: &mut Context<Self>) {
        let (Shared { environment, store, .. }, committed) = (&*self.shared, self.shared.committed.get());
        let keeps = retention::keeps(&committed, self.protocol.settings());
        let due = Compaction::plan(&committed.manifest, &keeps, &store.sizes(), (environment.clock)());
        for (effort, round) in self.compactor.begin(due.filter(|_| matches!(self.health.get(), Health::Well))) {
            let address = context.address();
            compactor::run(&self.shared, effort, round, move |edits| address.do_send(Compacted(effort, edits)));
        }
    }

    fn keep_house(&mut self, context: &mut Context<Self>) {
        if let Err(damage) = self.shared.store.intact() {
            return self.step(Event::Halt(Error::from_storage(damage)), context);
        }
        self.timings.run_upkeep();
        let time = now(&self.shared).time;
        if retention::has_expired(&self.shared.committed.get(), self.protocol.settings(), time) {
            self.step(Event::Expired, context);
        }
        self.compactor.forgive_failures();
        self.compact(context);
        // After a halt it is not known which manifest is the last, so nothing is known to be garbage.
        if !self.is_collecting && !matches!(self.health.get(), Health::Halted(_)) {
            self.is_collecting = true;
            let store = self.shared.store.clone();
            context.spawn(async move { store.collect(time).await }.into_actor(self).map(|outcome, this, _| {
                this.is_collecting = false;
                outcome.unwrap_or_else(|error| tracing::debug!("collecting garbage: {error}"));
            }));
        }
    }
}

fn now(shared: &Shared) -> Now {
    Now { instant: Instant::now(), time: (shared.environment.clock)() }
}

impl Actor for Coordinator {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Self::Context) {
        self.shared.committed.get().catalog.jobs.keys().for_each(|job| drop(self.shared.jobs.entry(*job).or_default()));
        context.run_interval(HOUSEKEEPING, Self::keep_house);
    }
}

impl Message for Event {
    type Result = ();
}

impl Handler<Event> for Coordinator {
    type Result = ();

    fn handle(&mut self, event: Event, context: &mut Self::Context) {
        self.step(event, context);
    }
}

impl Handler<Report> for Coordinator {
    type Result = ();

    fn handle(&mut self, report: Report, context: &mut Self::Context) {
        self.step(Event::Report(report), context);
    }
}

/// Asks to be told when compaction has nothing left that it can do.
pub(crate) struct Tidy(pub Reply<()>);

impl Message for Tidy {
    type Result = ();
}

impl Handler<Tidy> for Coordinator {
    type Result = ();

    fn handle(&mut self, Tidy(reply): Tidy, context: &mut Self::Context) {
        self.compactor.tell_when_at_rest(reply);
        self.compact(context);
    }
}

struct Advance;

impl Message for Advance {
    type Result = ();
}

impl Handler<Advance> for Coordinator {
    type Result = ();

    fn handle(&mut self, _: Advance, context: &mut Self::Context) {
        self.is_advance_queued = false;
        self.advance(context);
    }
}

struct Compacted(Effort, Result<Edits, Fault>);

impl Message for Compacted {
    type Result = ();
}

impl Handler<Compacted> for Coordinator {
    type Result = ();

    fn handle(&mut self, Compacted(effort, outcome): Compacted, context: &mut Self::Context) {
        match outcome {
            Ok(edits) => self.step(Event::Compacted(effort, edits), context),
            Err(fault) => {
                tracing::warn!("compaction failed, and will be tried again: {fault}");
                self.compactor.fail(effort);
                self.compact(context);
            }
        }
    }
}
