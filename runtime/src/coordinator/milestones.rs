//! Logs the turns in a job's life that come by themselves, or with no [fate](weir_graph::Fate) to tell of them.

use tracing::info;
use weir_actors::Committed;
use weir_graph::Role;
use weir_snapshot::Epoch;

pub(super) fn log(last: &Committed, next: &Committed) {
    for (job, progress) in next.catalog.jobs.values().zip(next.progress.values()) {
        let (kind, name) = (job.kind(), &job.name);
        // A job that is as old as its store has had nothing to scan.
        let has_scanned = progress.snapshot_epoch > Epoch(0) && progress.phase.position().is_some();
        if has_scanned && last.position(job.id).is_none() && last.progress.contains_key(&job.id) {
            info!("{kind} `{name}` has finished its scan");
        }
        match last.catalog.jobs.get(&job.id).filter(|_| job.role == Role::Current) {
            Some(was) if was.role != Role::Current => info!("the new {kind} `{name}` has taken over"),
            Some(was) if was.paused != job.paused => {
                info!("{kind} `{name}` is {}", if job.paused { "paused" } else { "resumed" })
            }
            _ => {}
        }
    }
}
