//! Deciding what the next commit holds: every epoch that all live jobs have sealed, and whatever else is ready.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_actors::{Phase, Seal};
use weir_graph::{Catalog, JobId, Role};
use weir_snapshot::Epoch;

use super::jobs::JobState;
use super::{Action, Committing, Life, Now, Protocol, Reply};
use crate::coordinator::commit::Proposal;
use crate::coordinator::{Edit, is_fit_to_swap};

impl Protocol {
    pub(super) fn propose(&mut self, now: Now) {
        let epoch = self.jobs.values().filter_map(|state| self.vouches_for(state)).fold(self.last_issued(), Epoch::min);
        let is_new_epoch = epoch > self.committed.epoch();
        let (edit, edited) = self.next_edit().unzip();
        let mut catalog = edit.as_ref().map_or(&self.committed.catalog, |edit| &edit.catalog).clone();
        let swaps = self.ready_swaps().filter(|_| is_new_epoch && edit.is_none()).cloned().collect();
        let seals = self.take_seals(epoch, &mut catalog, now);
        // While opening, the retention is that of a graph which may yet be refused.
        let is_untidy = self.tidy_at.is_some_and(|at| at <= now.instant) && !matches!(self.life, Life::Opening);
        if !is_new_epoch && edit.is_none() && seals.is_empty() && !is_untidy {
            return;
        }

        let (settings, since) = edit.map(|edit| (edit.settings, edit.since)).unwrap_or_default();
        let times: Vec<_> = self.issued.iter().copied().take_while(|(issued, _)| *issued <= epoch).collect();
        let time = self.issued.iter().map(|(_, time)| *time).fold(now.time.max(self.committed.manifest.time), Ord::max);
        self.tidy_at = None;
        self.actions.push(Action::Commit(Box::new(Proposal {
            last: self.committed.clone(),
            epoch,
            time,
            times,
            seals,
            idempotency_keys: self.writes.commit_keys(epoch, time),
            catalog,
            since,
            swaps,
            compaction: std::mem::take(&mut self.compaction),
            settings: settings.clone().unwrap_or_else(|| self.settings.clone()),
        })));
        self.actions.extend(self.writes.have_entered_by(epoch).then_some(Action::AllowAbandon));
        self.committing = Some(Committing { epoch, settings, edited });
    }

    /// The last epoch that can be committed as far as one job is concerned, if the commit waits for it at all.
    fn vouches_for(&self, state: &JobState) -> Option<Epoch> {
        if state.is_entry() && !state.is_running() {
            // While it is down its barriers are passed for it, up to the first that brings it a write.
            return self.writes.first_epoch(state.job.id).map(Epoch::previous);
        }
        state.live_after().map(|after| after.max(state.sealed().unwrap_or(after)))
    }

    /// The first edit that still applies. Those before it are answered.
    fn next_edit(&mut self) -> Option<(Edit, Reply<bool>)> {
        while let Some((edit, reply)) = self.edits.pop_front() {
            if !Arc::ptr_eq(&edit.from, &self.committed.catalog) {
                drop(reply.send(Ok(false)));
            } else if let Err(refusal) = edit.check(&self.committed) {
                drop(reply.send(Err(refusal)));
            } else if Arc::ptr_eq(&edit.from, &edit.catalog) && edit.settings.iter().all(|new| *new == self.settings) {
                // So a graph that has not changed opens without writing, even on a full disk.
                drop(reply.send(Ok(true)));
            } else {
                return Some((edit, reply));
            }
        }
        None
    }

    /// The steps to commit with `epoch`, such that no job gets ahead of an input. Sinks that have moved on from a
    /// swapped-out view are pointed at its successor in `catalog`.
    fn take_seals(&mut self, epoch: Epoch, catalog: &mut Arc<Catalog>, now: Now) -> BTreeMap<JobId, Vec<Seal>> {
        let (mut taken, mut astray) = (BTreeMap::<JobId, Vec<Seal>>::new(), Vec::new());
        for (id, state) in &mut self.jobs {
            if catalog.jobs.get(id).is_none_or(|job| job.role == Role::Retired) {
                continue;
            }
            let position = |job: JobId| match taken.get(&job).and_then(|seals| seals.last()) {
                Some(seal) => seal.phase.position(),
                None => self.committed.position(job),
            };
            let limit = state.job.inputs.iter().map(|input| position(input.id)).fold(Some(epoch), Ord::min);
            let is_behind = state.is_entry() && position(*id) < Some(epoch);
            let seals: Vec<_> = match state.running_mut() {
                // A sink has read only what was committed.
                Some(running) => std::iter::from_fn(|| {
                    running.seals.pop_front_if(|seal| seal.reads.is_some() || seal.phase.position() <= limit)
                })
                .collect(),
                None => is_behind.then(|| Seal::new(Phase::Log { position: epoch })).into_iter().collect(),
            };
            match seals.last().map(|seal| seal.reads) {
                None => continue,
                Some(Some(reads)) if !catalog.jobs.contains_key(&reads) => {
                    // The view that it moved to has been swapped out in turn, with nothing to keep it.
                    astray.push(*id);
                    continue;
                }
                Some(Some(reads)) if !catalog.jobs[id].reads(reads) => {
                    *catalog = Arc::new(catalog.retargeted(*id, reads))
                }
                Some(_) => {}
            }
            taken.insert(*id, seals);
        }
        astray.into_iter().for_each(|sink| self.stop(sink, now));
        taken
    }

    /// The groups of rebuilt views that are all as fresh as their inputs let them be, and free of errors.
    pub(super) fn ready_swaps(&self) -> impl Iterator<Item = &Vec<JobId>> {
        let is_live = |job: JobId| {
            self.jobs
                .get(&job)
                .and_then(JobState::live_after)
                .is_some_and(|after| Some(after) <= self.committed.position(job))
        };
        let is_fresh = move |view: JobId| {
            let job = &self.committed.catalog.jobs[&view];
            let is_held_back = !job.inputs.iter().all(|input| is_live(input.id));
            is_live(view) || (is_held_back && self.committed.position(view) >= self.committed.inputs_position(job))
        };
        self.swap_groups
            .iter()
            .filter(move |group| group.iter().all(|view| is_fresh(*view) && is_fit_to_swap(&self.committed, *view)))
    }
}
