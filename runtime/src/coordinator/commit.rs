//! One commit: a file of runs, and then the manifest that names them with every job's definition and progress.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_actors::times::{watermark_log, watermark_move};
use weir_actors::{Committed, ERRORS, FailedSpan, Harvest, Phase, Seal, backoff, is_deferred};
use weir_graph::{Catalog, JobId, Kind, Settings};
use weir_snapshot::{
    Chunk, Draft, Edits, Effort, Epoch, History, Key, Lapsed, Owner, Pile, PileId, Result, Run, Store, Time,
};

use super::idempotency::KEYS;
use super::{COORDINATOR, edit, recovery, retention, swap, timeline};

/// All that goes into one commit.
pub(crate) struct Proposal {
    pub last: Arc<Committed>,
    pub epoch: Epoch,
    pub time: Time,
    /// The epochs that it is the first to hold.
    pub times: Vec<(Epoch, Time)>,
    /// Each job's steps, in order.
    pub seals: BTreeMap<JobId, Vec<Seal>>,
    /// The change to the pile of keys.
    pub idempotency_keys: Chunk,
    pub catalog: Arc<Catalog>,
    /// As [`Edit::since`](edit::Edit::since).
    pub since: BTreeMap<JobId, Epoch>,
    /// Groups of rebuilt views that take over their names, if they are still fit to.
    pub swaps: Vec<Vec<JobId>>,
    pub compaction: Vec<(Effort, Edits)>,
    pub settings: Settings,
}

/// Where the runs of a draft go.
enum Shelf {
    Log(Owner),
    Pile(PileId, Key),
}

impl Proposal {
    /// Makes it durable. Errors that may pass are told to `on_retry`, with how many there have been, and waited out.
    /// But if there is no room for the runs and it `may_abandon`, it returns that error, and has changed nothing.
    pub async fn commit(
        mut self,
        store: &Store,
        on_retry: impl Fn(&weir_snapshot::Error, u32),
        may_abandon: impl Fn() -> bool,
    ) -> Result<Committed> {
        let mut next = Committed { catalog: self.catalog.clone(), ..Committed::clone(&self.last) };
        next.manifest.number += 1;
        (next.manifest.epoch, next.manifest.time) = (self.epoch, self.time);
        self.compaction.drain(..).for_each(|(_, edits)| edits.apply(&mut next.manifest));
        let lapsed = self.lapsed();
        let (shelves, drafts): (Vec<_>, Vec<_>) = self.take_drafts(&mut next).into_iter().unzip();
        let write = async || match store.write(&drafts).await {
            Err(full @ weir_snapshot::Error::Full { .. }) if may_abandon() => Ok(Err(full)),
            written => written.map(Ok),
        };
        let runs = persist(write, &on_retry).await??;
        drop(drafts);
        shelves.into_iter().zip(runs).for_each(|(shelf, runs)| shelve(&mut next, shelf, runs));
        lapse(&mut next, &lapsed);
        advance_histories(&mut next);

        self.swaps.iter().for_each(|group| swap::hand_over(&mut next, group));
        let has_new_catalog = !Arc::ptr_eq(&next.catalog, &self.last.catalog);
        if has_new_catalog {
            edit::follow_catalog(&mut next, &self.last.catalog, &self.since);
        }
        retention::trim(&mut next, &self.settings);
        recovery::encode(&mut next, has_new_catalog);
        persist(async || store.commit(&mut next.manifest).await, &on_retry).await?;
        // A sync of some other file may have failed meanwhile, and after that nothing is acknowledged.
        store.intact().map(|()| next)
    }

    fn lapsed(&self) -> Vec<(PileId, Lapsed)> {
        let seals =
            self.seals.iter().flat_map(|(job, seals)| seals.iter().map(|seal| (Owner(job.0), &seal.harvest.lapsed)));
        seals
            .flat_map(|(owner, piles)| piles.iter().map(move |(pile, rows)| (PileId(owner, *pile), rows.clone())))
            .collect()
    }

    /// Moves each job's progress on by its seals, and returns all that there is to write.
    fn take_drafts(&mut self, next: &mut Committed) -> Vec<(Shelf, (Draft, Option<Key>))> {
        next.manifest.histories.entry(COORDINATOR).or_insert_with(|| {
            self.times.insert(0, (Epoch(0), self.last.manifest.time));
            Arc::new(History::new(None, Epoch(0)))
        });
        let mut keys = Draft::default();
        keys.push(Epoch(0), self.idempotency_keys.clone());
        let mut drafts = vec![
            (Shelf::Log(COORDINATOR), (timeline::draft(&self.times), None)),
            (Shelf::Pile(KEYS, Key::Columns(vec![0])), (keys, None)),
        ];
        for (job, seals) in &mut self.seals {
            drafts.push((Shelf::Log(watermark_log(*job)), (move_watermark(next, *job, seals), None)));
            let (Harvest { rows, piles, .. }, owner) = (advance_progress(next, *job, seals), Owner(job.0));
            drafts.push((Shelf::Log(owner), (rows, next.history(*job).and_then(|history| history.lookup_key()))));
            drafts.extend(
                piles.into_iter().map(|(pile, (key, draft))| (Shelf::Pile(PileId(owner, pile), key), (draft, None))),
            );
        }
        // A job that this commit creates or moves has no pin yet.
        let has_same_readers = Arc::ptr_eq(&next.catalog, &self.last.catalog) && self.swaps.is_empty();
        drafts.retain(|(shelf, (draft, _))| match (shelf, draft.last_epoch()) {
            (Shelf::Log(owner), Some(epoch)) if has_same_readers => {
                !retention::pass_over(next, &self.settings, *owner, epoch)
            }
            _ => !draft.is_empty(),
        });
        drafts
    }
}

/// Repeats `attempt` for as long as its error is one that may pass.
async fn persist<T>(
    mut attempt: impl AsyncFnMut() -> Result<T>,
    on_retry: &impl Fn(&weir_snapshot::Error, u32),
) -> Result<T> {
    let mut attempts = 0_u32;
    loop {
        attempts = attempts.saturating_add(1);
        match attempt().await {
            Err(error) if error.is_passing() => on_retry(&error, attempts),
            outcome => return outcome,
        }
        // Room on a disk is noticed within a second.
        tokio::time::sleep(backoff(attempts.min(5))).await;
    }
}

/// Moves a job's progress past `seals`, and returns all that they produced.
fn advance_progress(next: &mut Committed, job: JobId, seals: &mut [Seal]) -> Harvest {
    let is_view = next.catalog.jobs[&job].kind() == Kind::View;
    let stored_errors = next.pile(job, ERRORS).filter(|_| is_view).map_or(0, |errors| errors.rows());
    let progress = next.progress.get_mut(&job).expect("a job that runs has been committed");
    let mut harvest = Harvest::default();
    for seal in seals {
        progress.wake_at = seal.harvest.wake_at;
        harvest.append(std::mem::take(&mut seal.harvest));
        progress.phase = seal.phase.clone();
        progress.markers += u64::from(matches!(seal.phase, Phase::Snapshot { .. }));
        progress.receipt = seal.receipt.take().or(progress.receipt.take());
        let Some(epoch) = seal.phase.position() else { continue };
        // At a barrier no error has a negative weight, so their sum says whether there are any.
        let is_failed = is_view && stored_errors.wrapping_add(harvest.errors) != 0;
        match progress.failures.last_mut().filter(|failure| failure.healed.is_none()) {
            Some(failure) if !is_failed => failure.healed = Some(epoch),
            None if is_failed => progress.failures.push(FailedSpan { from: epoch, healed: None }),
            _ => {}
        }
    }
    harvest
}

/// Moves a relation's watermark as `seals` say, and returns those moves for its log.
fn move_watermark(next: &mut Committed, job: JobId, seals: &[Seal]) -> Draft {
    let (mut moves, progress) = (Draft::default(), next.progress.get_mut(&job).expect("it has been committed"));
    for (epoch, to) in seals.iter().filter_map(|seal| seal.phase.position().zip(seal.watermark)) {
        if progress.watermark < Some(to) {
            moves.push(epoch, watermark_move(progress.watermark.replace(to), to));
        }
    }
    if !moves.is_empty() {
        next.manifest.histories.entry(watermark_log(job)).or_insert_with(|| Arc::new(History::new(None, Epoch(0))));
    }
    moves
}

fn shelve(next: &mut Committed, shelf: Shelf, runs: Vec<Run>) {
    let manifest = &mut next.manifest;
    match shelf {
        Shelf::Log(owner) => {
            let history = manifest.histories.get_mut(&owner).expect("only a relation's job writes rows");
            Arc::make_mut(history).append(runs, manifest.time);
        }
        Shelf::Pile(id, key) => {
            Arc::make_mut(manifest.piles.entry(id).or_insert_with(|| Arc::new(Pile::new(key)))).append(runs)
        }
    }
}

/// Lets go of the rows that have gone without being retracted.
fn lapse(next: &mut Committed, lapsed: &[(PileId, Lapsed)]) {
    for (id, rows) in lapsed {
        next.manifest.piles.entry(*id).and_modify(|pile| Arc::make_mut(pile).lapse(rows));
    }
    let is_scanning = |job: &Owner| next.progress.get(&JobId(job.0)).is_some_and(|job| job.phase.position().is_none());
    next.manifest
        .piles
        .retain(|PileId(job, number), pile| !is_deferred(*number) || (is_scanning(job) && !pile.is_spent()));
}

/// Brings each log to its owner's position, whether or not rows were added to it.
fn advance_histories(next: &mut Committed) {
    let positions = next.progress.iter().filter_map(|(job, progress)| Some((*job, progress.phase.position()?)));
    let positions = positions.flat_map(|(job, position)| [(Owner(job.0), position), (watermark_log(job), position)]);
    for (owner, position) in positions.chain([(COORDINATOR, next.manifest.epoch)]) {
        if let Some(history) = next.manifest.histories.get_mut(&owner)
            && history.position() != Some(position)
        {
            Arc::make_mut(history).advance(position);
        }
    }
}
