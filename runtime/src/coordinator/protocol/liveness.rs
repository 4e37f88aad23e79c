//! The Live flag: which views a commit waits for.
//!
//! A view earns it by catching up with inputs that are all live, and loses it by holding a barrier for too long. Only
//! a live view reads uncommitted rows, and all live jobs commit the same epoch together.

use std::time::Duration;

use tokio::time::Instant;
use weir_graph::{JobId, Kind, Role};
use weir_snapshot::Epoch;

use super::jobs::JobState;
use super::{Action, Now, Protocol};

/// A view that is making progress may be flagged this many epochs behind, or a busy graph could outrun it for ever.
const NEARLY_CAUGHT_UP: u64 = 4;

/// For this many times the patience, a view that lost the flag must catch up wholly to earn it again.
const DISGRACE: u32 = 10;

pub(super) enum Standing {
    Live {
        /// Commits wait for it after this epoch.
        after: Epoch,
        /// Since when it has had all the input of its next epoch, and not sealed it.
        holding_since: Option<Instant>,
    },
    Behind {
        has_progressed: bool,
        demotion: Option<Demotion>,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Demotion {
    at: Instant,
    /// The last epoch that had been issued. It finishes any that it has begun in its inputs' tails, up to the next.
    issued: Epoch,
}

impl Standing {
    pub fn new(live_after: Option<Epoch>) -> Self {
        live_after.map_or(Self::Behind { has_progressed: false, demotion: None }, |after| Self::Live {
            after,
            holding_since: None,
        })
    }

    pub fn live_after(&self) -> Option<Epoch> {
        if let Self::Live { after, .. } = self { Some(*after) } else { None }
    }

    pub fn note_progress(&mut self) {
        match self {
            Self::Live { holding_since, .. } => *holding_since = None,
            Self::Behind { has_progressed, .. } => *has_progressed = true,
        }
    }

    pub fn deadline(&self, patience: Duration) -> Option<Instant> {
        if let Self::Live { holding_since: Some(since), .. } = self { Some(*since + patience) } else { None }
    }

    /// Whether what it has done since it committed `position` may rest on uncommitted rows.
    pub fn may_have_read_tail(&self, position: Option<Epoch>) -> bool {
        match self {
            Self::Live { .. } => true,
            Self::Behind { demotion, .. } => demotion.is_some_and(|demotion| position <= Some(demotion.issued)),
        }
    }
}

impl JobState {
    pub(super) fn live_after(&self) -> Option<Epoch> {
        self.running()?.standing.live_after()
    }

    pub(super) fn sealed(&self) -> Option<Epoch> {
        self.running()?.sealed
    }
}

impl Protocol {
    pub(super) fn demote_slow_views(&mut self, now: Now) {
        let issued = self.last_issued();
        for id in self.views(|view| view.live_after().is_some()) {
            let view = &self.jobs[&id];
            let has_input = |input: &weir_graph::Input| self.jobs[&input.id].sealed() > view.sealed();
            let is_holding = view.sealed() < Some(issued) && view.job.inputs.iter().all(has_input);
            let patience = self.patience;
            if let Some(Standing::Live { holding_since, .. }) = self.standing(id).filter(|_| is_holding)
                && *holding_since.get_or_insert(now.instant) + patience <= now.instant
            {
                tracing::warn!(
                    "view `{}` has held a barrier for {patience:?}; commits no longer wait for it",
                    self.jobs[&id].job.name
                );
                self.demote(id, Demotion { at: now.instant, issued });
            }
        }
    }

    fn demote(&mut self, id: JobId, demotion: Demotion) {
        let Some(standing @ Standing::Live { .. }) = self.standing(id) else { return };
        *standing = Standing::Behind { has_progressed: false, demotion: Some(demotion) };
        self.actions.push(Action::Flag(id, None));
        self.views(|view| view.job.reads(id)).into_iter().for_each(|reader| self.demote(reader, demotion));
    }

    pub(super) fn promote_caught_up_views(&mut self, now: Now) {
        for id in self.views(|view| view.live_after().is_none()) {
            let Some(after) = self.earned(&self.jobs[&id], now) else { continue };
            if let Some(standing) = self.standing(id) {
                *standing = Standing::new(Some(after));
            }
            self.jobs.entry(id).and_modify(|view| view.priming_until = None);
            self.actions.push(Action::Flag(id, Some(after)));
        }
    }

    /// The epoch after which `view` can be live, if it has earned that.
    fn earned(&self, view: &JobState, now: Now) -> Option<Epoch> {
        let Standing::Behind { has_progressed, demotion } = view.running()?.standing else { return None };
        // Its scan must be committed too: until then a restart would take it back to the Snapshot phase.
        let (sealed, committed) = (self.committed.position(view.job.id).and(view.sealed())?, self.committed.epoch());
        let is_trusted =
            has_progressed && demotion.is_none_or(|demotion| demotion.at + self.patience * DISGRACE <= now.instant);
        let is_caught_up = committed.0 <= sealed.0 + if is_trusted { NEARLY_CAUGHT_UP } else { 0 };
        let has_let_go = demotion.is_none_or(|demotion| demotion.issued <= sealed);
        let is_on_timer = view.job.refresh().is_some() && view.job.role == Role::Current;
        if !is_caught_up || !has_let_go || is_on_timer {
            return None;
        }
        // A commit that is in progress was decided without it.
        let decided = self.committing.as_ref().map_or(committed, |commit| commit.epoch);
        view.job
            .inputs
            .iter()
            .try_fold(decided, |after, input| Some(after.max(self.jobs.get(&input.id)?.live_after()?)))
    }

    /// The running views that `wanted` picks, each after its inputs.
    fn views(&self, wanted: impl Fn(&JobState) -> bool) -> Vec<JobId> {
        let views =
            self.jobs.values().filter(|state| state.job.kind() == Kind::View && state.is_running() && wanted(state));
        views.map(|view| view.job.id).collect()
    }

    fn standing(&mut self, job: JobId) -> Option<&mut Standing> {
        Some(&mut self.jobs.get_mut(&job)?.running_mut()?.standing)
    }
}
