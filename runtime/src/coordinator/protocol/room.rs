//! A full disk.
//!
//! What sources have read is worth waiting for room with: they would only read it again. But a write that does not fit
//! would keep out smaller ones that do, and an edit may be the very thing that makes room. For their sake a commit
//! whose runs could not be written is given up, with all else that is uncommitted.

use super::{Action, Now, Protocol};
use crate::Error;

impl Protocol {
    /// Goes back to the last commit. No manifest was tried, so it is certain that nothing after it has landed.
    pub(super) fn abandon(&mut self, error: Error, now: Now) {
        if let Some(reply) = self.committing.take().and_then(|commit| commit.edited) {
            drop(reply.send(Err(error.clone())));
        }
        self.flushes.drain(..).for_each(|(_, reply)| drop(reply.send(Err(error.clone()))));
        self.writes.abandon(&error, self.committed.epoch());
        self.jobs.keys().copied().collect::<Vec<_>>().into_iter().for_each(|job| self.stop(job, now));
        self.issued.clear();
        self.actions.push(Action::Rewind(self.committed.epoch()));
        // Writes stay refused until a commit gets through. This one is of a manifest alone.
        (self.stalled, self.barrier_at, self.tidy_at) = (Some(error), None, Some(now.instant));
    }
}
