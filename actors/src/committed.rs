//! One commit, as jobs and queries read it: the manifest with its definitions and phases decoded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_graph::{Catalog, Job, JobId, OnError, Role};
use weir_snapshot::{Cursor, Epoch, History, Manifest, Owner, Pile, PileId};

use crate::{FailedSpan, Phase, Progress, is_deferred};

/// All that is durable, at one moment. It holds every file that it names.
#[derive(Clone, Debug, Default)]
pub struct Committed {
    /// The rows.
    pub manifest: Manifest,
    /// The jobs.
    pub catalog: Arc<Catalog>,
    /// How far each job has come.
    pub progress: BTreeMap<JobId, Progress>,
}

impl Committed {
    /// The last epoch committed.
    pub fn epoch(&self) -> Epoch {
        self.manifest.epoch
    }

    /// What is stored of a relation.
    pub fn history(&self, relation: JobId) -> Option<&Arc<History>> {
        self.manifest.histories.get(&Owner(relation.0))
    }

    /// This commit with the rows of `relations` alone, so that it holds no other file.
    pub(crate) fn with_rows_of(&self, relations: &[JobId]) -> Self {
        let mut manifest = Manifest::default();
        (manifest.number, manifest.epoch) = (self.manifest.number, self.epoch());
        manifest.histories.extend(relations.iter().filter_map(|id| Some((Owner(id.0), self.history(*id)?.clone()))));
        Self { manifest, catalog: self.catalog.clone(), progress: self.progress.clone() }
    }

    /// One of a job's piles, once something was written to it.
    pub fn pile(&self, job: JobId, number: u32) -> Option<&Arc<Pile>> {
        self.manifest.piles.get(&PileId(Owner(job.0), number))
    }

    /// The piles of input that a job has deferred during its scan, by their numbers.
    pub fn deferred(&self, job: JobId) -> impl Iterator<Item = (u32, &Arc<Pile>)> {
        let piles = self.manifest.piles.range(PileId(Owner(job.0), 0)..=PileId(Owner(job.0), u32::MAX));
        piles.map(|(id, pile)| (id.1, pile)).filter(|(number, _)| is_deferred(*number))
    }

    /// The last epoch committed for a job, once its scan is over.
    pub fn position(&self, job: JobId) -> Option<Epoch> {
        self.progress.get(&job)?.phase.position().or_else(|| self.history(job)?.position())
    }

    /// The last epoch that all of a job's inputs have committed.
    pub fn inputs_position(&self, job: &Job) -> Option<Epoch> {
        job.inputs.iter().map(|input| self.position(input.id)).min().unwrap_or(Some(self.epoch()))
    }

    /// The first epoch of `input`'s log that `job` still needs.
    pub fn pin(&self, job: &Job, input: usize) -> Option<Epoch> {
        let progress = self.progress.get(&job.id).filter(|_| job.role != Role::Retired)?;
        match &progress.phase {
            Phase::Snapshot { scans } => Some(match scans[input].start {
                Cursor::At(floor, _) => floor,
                Cursor::After(_) => progress.snapshot_epoch.next(),
            }),
            Phase::Log { position } => Some(position.next()),
            Phase::Lost { .. } => None,
        }
    }

    /// The relations that have borne the name of a sink's input since that was swapped out, each with the first epoch
    /// of its log that the sink may need. A sink moves to one, and reads on, before any commit says that it has.
    pub fn pins_ahead(&self, sink: &Job) -> impl Iterator<Item = (JobId, Epoch)> {
        let input = sink.inputs.first().and_then(|input| self.catalog.jobs.get(&input.id));
        let left = input.filter(|input| input.role == Role::Retired).and_then(|old| Some((old, self.pin(sink, 0)?)));
        left.into_iter().flat_map(move |(old, pin)| {
            let heirs = self.catalog.jobs.values().filter(|job| job.name == old.name && job.id > old.id);
            let heirs = heirs.filter(|job| !matches!(job.role, Role::Replacement { .. }));
            heirs.map(move |heir| (heir.id, pin.max(self.progress[&heir.id].named_at.next())))
        })
    }

    /// `job` and all that it reads, directly or not.
    pub fn upstream(&self, job: JobId) -> impl Iterator<Item = &Arc<Job>> {
        let (mut seen, mut waiting) = (BTreeSet::from([job]), vec![job]);
        std::iter::from_fn(move || {
            let job = self.catalog.jobs.get(&waiting.pop()?)?;
            if job.role != Role::Retired {
                waiting.extend(job.inputs.iter().map(|input| input.id).filter(|id| seen.insert(*id)));
            }
            Some(job)
        })
    }

    /// The spans in which `relation` is failed, each with the view whose errors are the cause. They may overlap.
    pub fn failures(&self, relation: JobId) -> impl Iterator<Item = (&Arc<Job>, &FailedSpan)> {
        // A view that is swapped out takes over the spans of its inputs, which may not outlive the swap.
        let strict = self.upstream(relation).filter(|job| job.role == Role::Retired || job.on_error() == OnError::Fail);
        strict.flat_map(|view| self.progress[&view.id].failures.iter().map(move |failure| (view, failure)))
    }

    /// The view whose errors make `relation` failed at `epoch`, if it is.
    pub fn failed_by(&self, relation: JobId, epoch: Epoch) -> Option<&Arc<Job>> {
        self.failures(relation).find(|(_, failure)| failure.covers(epoch)).map(|(view, _)| view)
    }

    /// The first epoch from `epoch` on at which `relation` is not failed, unless that is yet to come.
    pub(crate) fn next_healthy(&self, relation: JobId, mut epoch: Epoch) -> Option<Epoch> {
        while let Some((_, failure)) = self.failures(relation).find(|(_, failure)| failure.covers(epoch)) {
            epoch = failure.healed?;
        }
        Some(epoch)
    }

    /// What those who read `relation` under `name` should read now: itself, or whatever has taken its place.
    pub fn successor(&self, relation: JobId, name: &str) -> Option<JobId> {
        let itself = self.catalog.jobs.get(&relation).filter(|job| job.role != Role::Retired);
        itself.or_else(|| self.catalog.named(name)).map(|job| job.id)
    }

    /// The oldest epoch after which a relation's changes can be read under its name.
    pub fn oldest_since(&self, relation: JobId) -> Option<Epoch> {
        Some(self.history(relation)?.oldest_since().max(self.progress.get(&relation)?.named_at))
    }
}
