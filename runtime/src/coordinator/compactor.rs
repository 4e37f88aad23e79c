//! Keeps track of compaction's rounds.
//!
//! Two can be under way. The heavy one may take minutes, and gives way to all other work until compaction is overdue
//! or lookups suffer. The light one never does, since every commit adds small runs, and slows down if they are not
//! joined.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use weir_actors::{Fault, Shared};
use weir_snapshot::{Compaction, Edits, Effort, Subject};

use super::Reply;

/// Starts a round, and gives its outcome to `done`.
pub(super) fn run(
    shared: &Arc<Shared>,
    effort: Effort,
    round: Compaction,
    done: impl FnOnce(Result<Edits, Fault>) + Send + 'static,
) {
    let (foreground, background) = (shared.environment.foreground.clone(), shared.environment.background.clone());
    let is_urgent = Arc::new(AtomicBool::new(effort == Effort::Light));
    let store = shared.store.on(&background.pool.unless(is_urgent.clone(), &foreground.pool));
    let mut work = Fault::catch(async move { Ok(round.run(&store).await?) }).map(done).boxed();
    if effort == Effort::Light {
        foreground.arbiters[0].spawn(work);
        return;
    }
    let shared = shared.clone();
    background.arbiters[0].spawn(async move {
        tokio::select! {
            biased;
            () = shared.committed.wait(|last| Compaction::is_overdue(&last.manifest, &shared.store.sizes())) => {}
            () = shared.store.strained() => {}
            () = &mut work => return,
        }
        is_urgent.store(true, Ordering::Relaxed);
        foreground.arbiters[0].spawn(work);
    });
}

#[derive(Default)]
pub(super) struct Compactor {
    rounds: BTreeMap<Effort, Round>,
    /// Who waits for compaction to come to rest.
    waiting: Vec<Reply<()>>,
}

enum Round {
    /// It is running, or its edits are waiting for a commit.
    Begun { subjects: BTreeSet<Subject>, is_committing: bool },
    /// The next waits for housekeeping.
    Failed,
}

impl Compactor {
    /// The parts of the work that is `due` which can begin now.
    pub fn begin(&mut self, due: Option<Compaction>) -> Vec<(Effort, Compaction)> {
        let mut rounds = due.map(|due| due.split(|subject| !self.is_busy_with(subject))).unwrap_or_default();
        rounds.retain(|(effort, _)| !self.rounds.contains_key(effort));
        for (effort, round) in &rounds {
            self.rounds.insert(*effort, Round::Begun { subjects: round.subjects(), is_committing: false });
        }
        if self.rounds.values().all(|round| matches!(round, Round::Failed)) {
            self.waiting.drain(..).for_each(|reply| drop(reply.send(Ok(()))));
        }
        rounds
    }

    /// `reply` is told once no round is under way, and none can begin.
    pub fn tell_when_at_rest(&mut self, reply: Reply<()>) {
        self.waiting.push(reply);
    }

    pub fn fail(&mut self, effort: Effort) {
        self.rounds.insert(effort, Round::Failed);
    }

    pub fn forgive_failures(&mut self) {
        self.rounds.retain(|_, round| !matches!(round, Round::Failed));
    }

    /// These edits are in the commit that is beginning.
    pub fn begin_commit(&mut self, edits: &[(Effort, Edits)]) {
        for (effort, _) in edits {
            if let Some(Round::Begun { is_committing, .. }) = self.rounds.get_mut(effort) {
                *is_committing = true;
            }
        }
    }

    /// That commit is durable, or has been given up.
    pub fn end_commit(&mut self) {
        self.rounds.retain(|_, round| !matches!(round, Round::Begun { is_committing: true, .. }));
    }

    fn is_busy_with(&self, subject: &Subject) -> bool {
        self.rounds.values().any(|round| matches!(round, Round::Begun { subjects, .. } if subjects.contains(subject)))
    }
}
