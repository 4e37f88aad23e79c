//! A change of the graph, and what it does to the commit that holds it.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_actors::times::job_of;
use weir_actors::{Committed, Phase, Progress, Scan};
use weir_graph::{Catalog, Definition, Job, JobId, Kind, Role, Settings, Since};
use weir_snapshot::{Epoch, History, Key, Owner, PileId};

use super::COORDINATOR;
use crate::{Error, Result};

/// A change of the graph.
#[derive(Debug)]
pub(crate) struct Edit {
    /// The catalog that it was worked out from. If another has been committed since, it is worked out again.
    pub from: Arc<Catalog>,
    pub catalog: Arc<Catalog>,
    /// The new settings, if it brings any.
    pub settings: Option<Settings>,
    /// The epoch after which each new sink with a `since` in the past starts.
    pub since: BTreeMap<JobId, Epoch>,
}

impl Edit {
    /// Refuses a sink that would start outside its input's log.
    pub fn check(&self, committed: &Committed) -> Result<()> {
        for (sink, since) in &self.since {
            let sink = &self.catalog.jobs[sink];
            let (input, last) = (&self.catalog.jobs[&sink.inputs[0].id], committed.epoch());
            let oldest =
                committed.oldest_since(input.id).unwrap_or(if input.kind() == Kind::View { last } else { Epoch(0) });
            if !(oldest..=last).contains(since) {
                let message = format!(
                    "sink `{}`: since is epoch {since}, but the log of `{}` can be read after epochs {oldest} to {last}",
                    sink.name, input.name
                );
                return Err(Error::invalid(message));
            }
        }
        Ok(())
    }
}

/// Makes the progress, logs and piles of `next` match its catalog, which follows `before`.
pub(super) fn follow_catalog(next: &mut Committed, before: &Catalog, since: &BTreeMap<JobId, Epoch>) {
    remove_dropped(next);
    forget_moved_watermarks(next, before);
    for job in next.catalog.clone().jobs.values() {
        if !next.progress.contains_key(&job.id) {
            create(next, before, job, since.get(&job.id).copied());
        }
    }
}

fn remove_dropped(next: &mut Committed) {
    let jobs = &next.catalog.jobs;
    let job_of = |owner: &Owner| jobs.get(&job_of(*owner));
    next.progress.retain(|job, _| jobs.contains_key(job));
    next.manifest.histories.retain(|owner, _| *owner == COORDINATOR || job_of(owner).is_some());
    next.manifest.piles.retain(|PileId(owner, _), _| {
        *owner == COORDINATOR || job_of(owner).is_some_and(|job| job.role != Role::Retired)
    });
}

/// A watermark that is taken off its column begins anew. No view that relied on it is left.
fn forget_moved_watermarks(next: &mut Committed, before: &Catalog) {
    for (id, job) in &next.catalog.jobs {
        if before.jobs.get(id).is_some_and(|old| old.schema.watermark != job.schema.watermark) {
            next.progress.entry(*id).and_modify(|progress| progress.watermark = None);
        }
    }
}

/// Gives a new job its snapshot epoch and its first phase, in the commit that first holds its definition.
fn create(next: &mut Committed, before: &Catalog, job: &Job, since: Option<Epoch>) {
    let snapshot_epoch = next.epoch();
    let key = (!job.schema.append_only).then(|| job.schema.key.clone().map_or(Key::Row, Key::Columns));
    let scan = |input: &weir_graph::Input| {
        let start = next.history(input.id).expect("a job is created after its inputs").start();
        Scan { start, cursor: start, rows_done: 0 }
    };
    let scanning = || Phase::Snapshot { scans: job.inputs.iter().map(scan).collect() };
    let (phase, history) = match &job.definition {
        Definition::View(_) => (scanning(), Some(History::new(key, snapshot_epoch))),
        Definition::Sink(sink) if sink.since == Some(Since::Now) => (Phase::Log { position: snapshot_epoch }, None),
        Definition::Sink(_) => (since.map_or_else(scanning, |position| Phase::Log { position }), None),
        _ => {
            // It has been empty since the beginning, so its log is whole from there.
            let mut history = History::new(key, Epoch(0));
            history.advance(snapshot_epoch);
            (Phase::Log { position: snapshot_epoch }, Some(history))
        }
    };
    // Readers may have been told all about the name through this epoch, so it changes hands in the next.
    let takes_over = job.role == Role::Current && before.named(&job.name).is_some();
    let named_at = if takes_over { snapshot_epoch.next() } else { Epoch(0) };
    next.manifest.histories.extend(history.map(|history| (Owner(job.id.0), Arc::new(history))));
    next.progress.insert(
        job.id,
        Progress {
            snapshot_epoch,
            named_at,
            phase,
            markers: 0,
            failures: Vec::new(),
            watermark: None,
            wake_at: None,
            receipt: None,
        },
    );
}
