//! The swap, in which rebuilt views take over the names of those that they replace.

use std::sync::Arc;

use weir_actors::Committed;
use weir_graph::{JobId, Role};

/// Whether a rebuilt view could answer for its name: it is free of errors, and no older than what it replaces.
pub(crate) fn is_fit_to_swap(committed: &Committed, view: JobId) -> bool {
    let (Role::Replacement { of }, Some(position)) =
        (committed.catalog.jobs[&view].role, committed.progress[&view].phase.position())
    else {
        return false;
    };
    committed.position(of) <= Some(position) && committed.failed_by(view, position).is_none()
}

/// Moves the names of all of `group`, or of none if one of them is no longer fit.
pub(super) fn hand_over(next: &mut Committed, group: &[JobId]) {
    if !group.iter().all(|view| is_fit_to_swap(next, *view)) {
        return;
    }
    let moves = group.iter().filter_map(|new| match next.catalog.jobs[new].role {
        Role::Replacement { of } => {
            Some((of, *new, next.failures(of).map(|(_, failure)| *failure).collect::<Vec<_>>()))
        }
        _ => None,
    });
    for (old, new, failures) in moves.collect::<Vec<_>>() {
        next.progress.entry(old).and_modify(|progress| progress.failures = failures);
        next.progress
            .entry(new)
            .and_modify(|progress| progress.named_at = progress.phase.position().unwrap_or_default());
    }
    next.catalog = Arc::new(next.catalog.swapped(group));
}
