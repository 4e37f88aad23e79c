//! Keeps track of compaction's rounds.
//!
//! Two can be under way. The heavy one gives way to all other work, and may take minutes. The light one does not, since
//! every commit adds small runs, and slows down if they are not joined.

use std::collections::{BTreeMap, BTreeSet};

use weir_snapshot::{Compaction, Edits, Subject, Weight};

use super::Reply;

#[derive(Default)]
pub(super) struct Compactor {
    rounds: BTreeMap<Weight, Round>,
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
    pub fn begin(&mut self, due: Option<Compaction>) -> Vec<(Weight, Compaction)> {
        let mut rounds = due.map(|due| due.split(|subject| !self.is_busy_with(subject))).unwrap_or_default();
        rounds.retain(|(weight, _)| !self.rounds.contains_key(weight));
        for (weight, round) in &rounds {
            self.rounds.insert(*weight, Round::Begun { subjects: round.subjects(), is_committing: false });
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

    pub fn fail(&mut self, weight: Weight) {
        self.rounds.insert(weight, Round::Failed);
    }

    pub fn forgive_failures(&mut self) {
        self.rounds.retain(|_, round| !matches!(round, Round::Failed));
    }

    /// These edits are in the commit that is beginning.
    pub fn begin_commit(&mut self, edits: &[(Weight, Edits)]) {
        for (weight, _) in edits {
            if let Some(Round::Begun { is_committing, .. }) = self.rounds.get_mut(weight) {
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
