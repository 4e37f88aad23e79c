//! When the open epoch ends.
//!
//! A barrier leaves for a source that has read something, a writer that waits, a flush, a swap, or a view whose rows
//! time alone will change. With none of those there are no barriers.

use std::time::Duration;

use tokio::time::Instant;
use weir_actors::Order;
use weir_snapshot::Epoch;

use super::{Action, Life, Now, Protocol};

/// How many epochs may be issued and not committed: one being committed, and one being worked on. With the bytes that
/// a source may put in an epoch, this bounds the work that is uncommitted.
const EPOCHS_IN_FLIGHT: u64 = 2;

/// The wall clock can jump, so it is looked at again this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

impl Protocol {
    pub(super) fn last_issued(&self) -> Epoch {
        self.issued.back().map_or(self.committed.epoch(), |(epoch, _)| *epoch)
    }

    pub(super) fn want_barrier(&mut self, at: Instant) {
        self.barrier_at = Some(self.barrier_at.map_or(at, |earlier| earlier.min(at)));
    }

    pub(super) fn issue_barrier(&mut self, now: Now) {
        // A swap takes an epoch of its own, so that whoever has read through an epoch knows what the name meant in it.
        let is_for_swap = self.issued.is_empty() && self.ready_swaps().next().is_some();
        let is_due =
            is_for_swap || self.writes.are_due(now.instant) || self.barrier_at.is_some_and(|at| at <= now.instant);
        if !(is_due || self.is_waking(now)) || self.stalled.is_some() || self.issued.len() as u64 >= EPOCHS_IN_FLIGHT {
            return;
        }
        let epoch = self.last_issued().next();
        let earlier = self.issued.back().map_or(self.committed.manifest.time, |(_, time)| *time);
        let time = now.time.max(earlier);
        self.issued.push_back((epoch, time));
        (self.barrier_at, self.last_barrier) = (None, Some(now.instant));
        self.writes.enter(epoch, &self.committed.catalog);
        self.actions.push(Action::Issue(epoch, time));
        for (id, _) in self.jobs.iter().filter(|(_, state)| state.is_entry() && state.is_running()) {
            self.actions.push(Action::Order(*id, Order::Barrier(epoch, self.writes.of(*id, epoch))));
        }
    }

    /// When to end the open epoch for a view's sake, or at least to ask again.
    pub(super) fn wake_at(&self, now: Now) -> Option<Instant> {
        // A view that has yet to take in the last epoch may find there all that it wanted.
        let views = self.jobs.values().filter(|state| state.sealed() == Some(self.last_issued()));
        let wanted = views.filter_map(|state| state.running()?.wake_at).min()?;
        let due = now.instant + wanted.since(now.time).min(LONGEST_SLEEP);
        // Rows that cross one after another share barriers, as changes do.
        let allowed = self.last_barrier.map_or(due, |last| last + self.settings.barrier_interval);
        matches!(self.life, Life::Open { .. }).then_some(due.max(allowed))
    }

    fn is_waking(&self, now: Now) -> bool {
        self.wake_at(now).is_some_and(|at| at <= now.instant)
    }
}
