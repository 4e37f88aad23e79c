//! What must be kept of each relation. It is worked out from the jobs' phases at every commit, so no pin can leak.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use weir_actors::times::watermark_log;
use weir_actors::{Committed, Phase, Progress, Shared};
use weir_graph::{Job, JobId, Kind, Role, Settings};
use weir_snapshot::{Epoch, Keep, Owner, Time};

use super::COORDINATOR;

/// A view's spans of failure are looked over once it has this many.
const MANY_FAILURES: usize = 16;

/// What must be kept of each log: what its retention says, and what its readers pin.
pub(super) fn keeps(committed: &Committed, settings: &Settings) -> BTreeMap<Owner, Keep> {
    let log_retention = |job: &Job| job.log_retention().unwrap_or(settings.log_retention);
    let mut keeps = BTreeMap::new();
    let retention = |job: &Job| if job.schema.append_only { job.retain() } else { Some(log_retention(job)) };
    // The times of epochs are kept for as long as any log, and so is the last one before those.
    let mut relations = committed.catalog.jobs.values().filter(|job| job.kind() != Kind::Sink);
    let longest = relations.try_fold(settings.log_retention, |longest, job| Some(longest.max(retention(job)?)));
    let log_from = committed.manifest.histories.get(&COORDINATOR).map(|times| times.oldest_since());
    keeps.insert(COORDINATOR, Keep { retention: longest, log_from, ..Keep::default() });
    for job in committed.catalog.jobs.values() {
        if job.kind() != Kind::Sink {
            keeps.entry(Owner(job.id.0)).or_default().retention = retention(job);
        }
        for (number, input) in job.inputs.iter().enumerate() {
            let Some(pin) = committed.pin(job, number) else { continue };
            let (keep, progress) = (keeps.entry(Owner(input.id.0)).or_default(), &committed.progress[&job.id]);
            keep_log(keep, pin);
            keep.contents_at
                .extend(matches!(progress.phase, Phase::Snapshot { .. }).then_some(progress.snapshot_epoch));
        }
        committed.pins_ahead(job).for_each(|(heir, pin)| keep_log(keeps.entry(Owner(heir.0)).or_default(), pin));
    }
    keep_times(committed, &mut keeps);
    keeps
}

fn keep_log(keep: &mut Keep, from: Epoch) {
    keep.log_from = Some(keep.log_from.map_or(from, |other| other.min(from)));
}

/// If a relation retains nothing and all its readers are past `epoch`, lets its rows through that epoch go unwritten.
pub(super) fn pass_over(next: &mut Committed, settings: &Settings, owner: Owner, epoch: Epoch) -> bool {
    let id = JobId(owner.0);
    let is_unkept =
        next.catalog.jobs.get(&id).is_some_and(|job| job.schema.append_only && job.retain() == Some(Duration::ZERO))
            && next.position(id) >= Some(epoch)
            && keeps(next, settings)[&owner].log_from.is_none_or(|pin| epoch < pin);
    if is_unkept {
        next.manifest.histories.entry(owner).and_modify(|history| Arc::make_mut(history).pass_over(epoch));
    }
    is_unkept
}

/// Only views read the times of epochs and the moves of watermarks, and none from before its snapshot epoch.
fn keep_times(committed: &Committed, keeps: &mut BTreeMap<Owner, Keep>) {
    for job in committed.catalog.jobs.keys() {
        keeps.insert(watermark_log(*job), Keep { retention: Some(Duration::ZERO), ..Keep::default() });
    }
    for view in committed.catalog.jobs.values().filter(|job| job.kind() == Kind::View && job.role != Role::Retired) {
        let progress = &committed.progress[&view.id];
        let (first_time, first_move) = match progress.phase {
            Phase::Snapshot { .. } => (progress.snapshot_epoch, progress.snapshot_epoch.next()),
            Phase::Log { position } => (position.next(), position.next()),
            Phase::Lost { .. } => continue,
        };
        let moves = view.inputs.iter().map(|input| (watermark_log(input.id), first_move));
        for (owner, pin) in moves.chain([(COORDINATOR, first_time)]) {
            keep_log(keeps.entry(owner).or_default(), pin);
        }
    }
}

/// How much of its inputs' logs `job` has yet to read. Rows that are kept for ever anyway are nobody's pin.
pub(crate) fn pinned_bytes(committed: &Committed, job: &Job) -> u64 {
    let unread = |(number, input): (usize, &weir_graph::Input)| {
        let pin = committed.pin(job, number)?;
        let is_scanning = matches!(committed.progress[&job.id].phase, Phase::Snapshot { .. });
        Some((input.id, if is_scanning { committed.progress[&job.id].snapshot_epoch.next() } else { pin }))
    };
    let bytes = |(id, unread): (JobId, Epoch)| {
        let relation = committed.catalog.jobs.get(&id)?;
        let expires = !relation.schema.append_only || relation.retain().is_some();
        Some(committed.history(id).filter(|_| expires)?.log_bytes_from(unread))
    };
    job.inputs.iter().enumerate().filter_map(unread).chain(committed.pins_ahead(job)).filter_map(bytes).sum()
}

/// Hurries the sinks and `refresh` views that idle on a timer while their pins near the limit, or while a new job
/// waits for them to reach its snapshot epoch.
pub(super) fn hurry_idlers(shared: &Shared, committed: &Committed, settings: &Settings) {
    for job in committed.catalog.jobs.values().filter(|job| job.kind() == Kind::Sink || job.refresh().is_some()) {
        let is_awaited = |(reader, progress): (&JobId, &Progress)| {
            matches!(progress.phase, Phase::Snapshot { .. })
                && committed.position(job.id) < Some(progress.snapshot_epoch)
                && committed.upstream(*reader).skip(1).any(|input| input.id == job.id)
        };
        let is_hurried =
            pinned_bytes(committed, job) > settings.max_log_bytes / 2 || committed.progress.iter().any(is_awaited);
        shared.handle(job.id).is_hurried.update(|flag| *flag = is_hurried);
    }
}

/// Whether time alone has made something unneeded.
pub(super) fn has_expired(committed: &Committed, settings: &Settings, now: Time) -> bool {
    let histories = &committed.manifest.histories;
    keeps(committed, settings)
        .iter()
        .any(|(owner, keep)| histories.get(owner).is_some_and(|history| history.trimmed(keep, now).is_some()))
}

/// Cuts loose the jobs that pin too much, and takes out of `next` all that nothing needs.
pub(super) fn trim(next: &mut Committed, settings: &Settings) {
    let catalog = next.catalog.clone();
    for job in catalog.jobs.values() {
        if pinned_bytes(next, job) > settings.max_log_bytes {
            let limit = ByteSize(settings.max_log_bytes);
            let reason = format!("it fell behind by more log than max_log_bytes, {limit}, and must be reset");
            tracing::error!("{} `{}`: {reason}", job.kind(), job.name);
            next.progress.entry(job.id).and_modify(|progress| progress.phase = Phase::Lost { reason });
        }
        if next.progress[&job.id].failures.len() >= MANY_FAILURES {
            forget_failures(next, job);
        }
    }
    let now = next.manifest.time;
    for (owner, keep) in keeps(next, settings) {
        let Some(history) = next.manifest.histories.get_mut(&owner) else { continue };
        if let Some(trimmed) = history.trimmed(&keep, now) {
            *history = Arc::new(trimmed);
        }
    }
}

/// Forgets the spans that are older than every log in which they could matter.
fn forget_failures(next: &mut Committed, view: &Job) {
    let affected = next.catalog.jobs.values().filter(|job| job.role != Role::Retired || job.id == view.id);
    let affected = affected.filter(|job| next.upstream(job.id).any(|upstream| upstream.id == view.id));
    let oldest = |job: &Arc<Job>| next.history(job.id).map(|history| history.oldest_since()).or(next.position(job.id));
    let oldest = affected.map(|job| oldest(job).unwrap_or(Epoch(0))).min();
    if let Some(progress) = next.progress.get_mut(&view.id) {
        progress.failures.retain(|failure| failure.healed.is_none() || failure.healed > oldest);
    }
}
