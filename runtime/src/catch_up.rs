//! Waiting until every job has come as far as it can.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use weir_actors::{Committed, Phase};
use weir_graph::{Job, JobId, Kind, Role};
use weir_snapshot::Epoch;

use crate::coordinator::{Event, Health, Tidy};
use crate::job::POLL;
use crate::{JobStatus, Result, Runtime, State};

impl Runtime {
    /// Waits until sources have read what they hold, and every job has committed that or cannot. Sinks and views on
    /// timers do not wait for those. It returns the jobs that are failed, paused, or held back by one that is.
    pub async fn catch_up(&self) -> Result<Vec<JobStatus>> {
        self.on_control(async |runtime| {
            runtime.until_drained().await?;
            loop {
                let epoch = runtime.ask(Event::Flush).await?;
                let catalog = runtime.committed().catalog.clone();
                runtime.hurry_until(epoch, |committed| runtime.unsettled(committed, epoch).is_empty()).await?;
                // A swap takes one more epoch.
                if runtime.committed().catalog.swap_groups() == catalog.swap_groups() {
                    // A process that exits now would leave compaction to a next one that does the same.
                    if runtime.inner.is_once.load(Ordering::Relaxed) {
                        runtime.ask(Tidy).await?;
                    }
                    let is_held = |job: &JobStatus| {
                        matches!(job.state, State::Failed | State::Paused)
                            || job.epoch < epoch.0
                            || job.backfill.is_some()
                    };
                    let jobs = runtime.status().await.jobs.into_iter();
                    return Ok(jobs.filter(|job| is_held(job) || job.replacement.is_some()).collect());
                }
            }
        })
        .await
    }

    /// Waits until each sink has published all that its input has committed, or cannot.
    pub(crate) async fn until_delivered(&self, epoch: Epoch) -> Result<()> {
        let is_owed = |committed: &Committed, job: &Job| {
            let activity = self.inner.shared.handle(job.id).activity.lock().clone();
            let goal = deliverable(committed, job, committed.epoch());
            job.kind() == Kind::Sink && !self.is_stopped(committed, job) && goal.is_some() && activity.published < goal
        };
        self.hurry_until(epoch, |committed| !committed.catalog.jobs.values().any(|job| is_owed(committed, job))).await
    }

    /// Waits for the next commit after `seen`, or a moment.
    pub(crate) async fn pause_for_news(&self, seen: Arc<Committed>) -> Result<()> {
        let number = seen.manifest.number;
        drop(seen);
        drop(tokio::time::timeout(POLL, self.inner.shared.committed.wait(|last| last.manifest.number > number)).await);
        if let Health::Halted(error) = self.inner.health.get() { Err(error) } else { Ok(()) }
    }

    /// Waits until `holds`, while sinks and `refresh` views head for `epoch` without waiting for their timers.
    async fn hurry_until(&self, epoch: Epoch, holds: impl Fn(&Committed) -> bool) -> Result<()> {
        let catch_up_to = &self.inner.shared.catch_up_to;
        let hurried = self.until(|committed| {
            // Said again each time, since another caller may have finished and called the hurry off.
            if catch_up_to.get() < Some(epoch) {
                catch_up_to.update(|hurry| *hurry = Some(epoch));
            }
            holds(committed)
        });
        let outcome = hurried.await;
        catch_up_to.update(|hurry| *hurry = None);
        outcome
    }

    async fn until(&self, holds: impl Fn(&Committed) -> bool) -> Result<()> {
        loop {
            let committed = self.committed();
            if holds(&committed) {
                return Ok(());
            }
            self.pause_for_news(committed).await?;
        }
    }

    async fn until_drained(&self) -> Result<()> {
        let idle_reads = |job: &JobId| match self.inner.shared.handle(*job).activity.lock().idle_reads {
            0 => (*job, 1),
            _ if self.inner.is_once.load(Ordering::Relaxed) => (*job, 1),
            // The next may be of a look that began before this call.
            so_far => (*job, so_far + 2),
        };
        let awaited: BTreeMap<_, _> = self.committed().catalog.jobs.keys().map(idle_reads).collect();
        let is_drained = |job: &Arc<Job>| awaited.get(&job.id).is_none_or(|reads| self.is_drained(job, *reads));
        self.until(|committed| committed.catalog.jobs.values().all(is_drained)).await
    }

    fn is_drained(&self, job: &Job, idle_reads: u64) -> bool {
        let activity = self.inner.shared.handle(job.id).activity.lock().clone();
        let weir_graph::Definition::Source(source) = &job.definition else { return true };
        let is_held = job.paused || source.rate_limit == Some(0) || job.role == Role::Retired;
        is_held || activity.idle_reads >= idle_reads || activity.stuck.is_some() || activity.is_failing()
    }

    /// Whether a view or a sink will go no further unless someone does something.
    fn is_stopped(&self, committed: &Committed, job: &Job) -> bool {
        let (handle, phase) = (self.inner.shared.handle(job.id), &committed.progress[&job.id].phase);
        let activity = handle.activity.lock();
        let is_scan_paused =
            matches!(phase, Phase::Snapshot { .. }) && job.backfill_rate() == Some(0) && activity.is_scan_paused;
        job.paused || matches!(phase, Phase::Lost { .. }) || is_scan_paused || activity.is_failing()
    }

    /// The jobs that have yet to come as near to `epoch` as they can.
    fn unsettled(&self, committed: &Committed, epoch: Epoch) -> Vec<JobId> {
        let mut reach = BTreeMap::<JobId, Option<Epoch>>::new();
        let (views, sinks): (Vec<_>, Vec<_>) =
            committed.catalog.jobs.values().partition(|job| job.kind() != Kind::Sink);
        let mut unsettled = Vec::new();
        for job in views {
            let (position, snapshot_epoch) = (committed.position(job.id), committed.progress[&job.id].snapshot_epoch);
            let goal = if job.kind() == Kind::View && job.role != Role::Retired && !self.is_stopped(committed, job) {
                let inputs = job.inputs.iter().map(|input| reach[&input.id]).fold(Some(epoch), Ord::min);
                inputs.filter(|inputs| *inputs >= snapshot_epoch)
            } else {
                None
            };
            unsettled.extend((position < goal).then_some(job.id));
            reach.insert(job.id, position.max(goal));
        }
        for job in sinks.into_iter().filter(|job| !self.is_stopped(committed, job)) {
            let goal = deliverable(committed, job, epoch);
            let published = self.inner.shared.handle(job.id).activity.lock().published;
            unsettled.extend((goal.is_some() && published < goal).then_some(job.id));
        }
        let will_swap = |group: &Vec<JobId>| {
            let is_fit = |view: &JobId| {
                committed.position(*view) >= Some(epoch) && crate::coordinator::is_fit_to_swap(committed, *view)
            };
            group.iter().all(|view| is_fit(view) && !self.is_stopped(committed, &committed.catalog.jobs[view]))
        };
        unsettled.extend(committed.catalog.swap_groups().into_iter().filter(will_swap).flatten());
        unsettled
    }
}

/// How far towards `epoch` a sink can be published from this commit, and of which relation.
fn deliverable(committed: &Committed, sink: &Job, epoch: Epoch) -> Option<(Epoch, JobId)> {
    let relation = sink.inputs.first().and_then(|input| committed.successor(input.id, &input.name))?;
    let mut through = committed.position(relation)?.min(epoch);
    let progress = &committed.progress[&sink.id];
    let has_begun = progress.phase.position().is_some() && sink.reads(relation);
    // A sink holds before the epochs at which its input is failed.
    while let Some((_, failure)) = committed.failures(relation).find(|(_, failure)| failure.covers(through)) {
        let can_begin = has_begun || (sink.reads(relation) && failure.from > progress.snapshot_epoch);
        through = Epoch(failure.from.0.checked_sub(1).filter(|_| can_begin)?);
    }
    (has_begun || through >= progress.snapshot_epoch.max(committed.progress[&relation].named_at))
        .then_some((through, relation))
}
