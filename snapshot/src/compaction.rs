//! Compaction: keeping the number of runs in proportion to the bytes kept.
//!
//! A round is planned from one manifest, runs in the background, and ends in edits for a later one. Edits only add
//! bases and swap runs for equal ones. What may go is decided at the commit, by [`History::trimmed`].

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::encoder::{Encoded, Layout};
use crate::history::{Base, Entry};
use crate::layer::{Layer, fold, settled};
use crate::pack::Packer;
use crate::run::{read_runs, total_bytes};
use crate::{
    ALL, Epoch, History, Keep, Key, Manifest, Owner, PileId, Projection, Result, Run, Sizes, Store, Sum, Time,
};

/// A round of compaction that is due.
#[derive(Debug)]
pub struct Compaction(Vec<Task>);

/// What a round wrote, for the next commit. Until they are in it, no other round may work on its subjects.
#[derive(Debug)]
pub struct Edits(Vec<(Task, Vec<Run>)>);

/// What a task of compaction changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// A relation's bases.
    Bases(Owner),
    /// A relation's log.
    Log(Owner),
    /// A pile.
    Pile(PileId),
    /// Which files runs lie in.
    Files,
}

/// How much work a task of compaction is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// It rewrites only small runs.
    Light,
    /// It may rewrite any amount.
    Heavy,
}

/// A fold of less than this is light.
const LIGHT_FOLD_BYTES: u64 = 4 << 20;

/// A log that has waited this long is folded at a sixteenth of the usual size, since lookups pay for every block of it.
const FOLD_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug)]
enum Task {
    /// Builds the base at `epoch`: `kept`, and a new layer that holds `rows`.
    FoldLog { owner: Owner, epoch: Epoch, kept: Vec<Layer>, rows: Sum },
    /// Puts `rows` in place of the `fresh` runs of a pile and all but its first `kept` layers.
    FoldPile { id: PileId, kept: usize, fresh: Vec<Run>, rows: Sum },
    /// Joins neighbours in a log, and keeps their epochs and their order.
    Join { owner: Owner, runs: Vec<Run>, key: Option<Key> },
    /// Moves a run out of a file that is mostly dead.
    Move(Run),
}

impl Task {
    fn subject(&self) -> Subject {
        match self {
            Self::FoldLog { owner, .. } => Subject::Bases(*owner),
            Self::FoldPile { id, .. } => Subject::Pile(*id),
            Self::Join { owner, .. } => Subject::Log(*owner),
            Self::Move(_) => Subject::Files,
        }
    }

    fn is_light(&self) -> bool {
        match self {
            Self::FoldLog { rows, .. } | Self::FoldPile { rows, .. } => rows.bytes() < LIGHT_FOLD_BYTES,
            Self::Join { .. } => true,
            Self::Move(_) => false,
        }
    }
}

impl Compaction {
    /// The work that `manifest` calls for, if any.
    pub fn plan(manifest: &Manifest, keeps: &BTreeMap<Owner, Keep>, sizes: &Sizes, now: Time) -> Option<Self> {
        let mut tasks = Vec::new();
        for (owner, history) in &manifest.histories {
            let Some(keep) = keeps.get(owner) else { continue };
            tasks.extend(fold_log(*owner, history, keep, sizes, now));
            tasks.extend(joins(*owner, history, keep, sizes, now));
        }
        tasks.extend(manifest.piles.iter().filter_map(|(id, pile)| {
            let (kept, rows) = pile.fold_due(sizes)?;
            Some(Task::FoldPile { id: *id, kept, fresh: pile.fresh.clone(), rows })
        }));
        if tasks.is_empty() {
            tasks = moves(manifest, sizes);
        }
        (!tasks.is_empty()).then_some(Self(tasks))
    }

    /// The work on subjects that are `free`, as a round for each effort.
    pub fn split(self, free: impl Fn(&Subject) -> bool) -> Vec<(Effort, Self)> {
        let (light, heavy): (Vec<_>, _) =
            self.0.into_iter().filter(|task| free(&task.subject())).partition(Task::is_light);
        let rounds = [(Effort::Light, Self(light)), (Effort::Heavy, Self(heavy))];
        rounds.into_iter().filter(|(_, round)| !round.0.is_empty()).collect()
    }

    /// Whether so much waits for compaction that it should no longer give way to other work.
    pub fn is_overdue(manifest: &Manifest, sizes: &Sizes) -> bool {
        let is_long = |history: &Arc<History>| {
            !history.is_append_only() && history.position.is_some() && history.unfolded_bytes() > sizes.overdue_bytes()
        };
        manifest.piles.values().any(|pile| pile.is_overdue(sizes)) || manifest.histories.values().any(is_long)
    }

    /// What it changes.
    pub fn subjects(&self) -> BTreeSet<Subject> {
        self.0.iter().map(Task::subject).collect()
    }

    /// Does the work.
    pub async fn run(self, store: &Store) -> Result<Edits> {
        let store = &store.reading_once();
        let mut packer = Packer::new(store.clone(), store.sizes().file_bytes);
        let mut placed: Vec<Range<usize>> = Vec::new();
        for task in &self.0 {
            placed.push(match task {
                Task::FoldLog { rows, .. } | Task::FoldPile { rows, .. } => {
                    packer.add_rows(rows.read(store, ALL, &Projection::All), Layout::Sorted).await?
                }
                Task::Join { runs, key, .. } => {
                    packer
                        .add_rows(read_runs(store, runs.clone(), ALL, Projection::All), Layout::Log(key.clone()))
                        .await?
                }
                Task::Move(run) => {
                    let bytes = run.read_whole(store).await?;
                    packer.add(Encoded { bytes, summary: run.summary.clone() }).await?
                }
            });
        }
        let written = packer.finish().await?;
        Ok(Edits(self.0.into_iter().zip(placed).map(|(task, place)| (task, written[place].to_vec())).collect()))
    }
}

impl Edits {
    /// Applies those that still make sense: what was dropped in the meantime stays dropped.
    pub fn apply(self, manifest: &mut Manifest) {
        let mut moved = BTreeMap::new();
        for (task, written) in self.0 {
            match task {
                Task::FoldLog { owner, epoch, kept: mut layers, .. } => {
                    let Some(history) = manifest.histories.get_mut(&owner) else { continue };
                    layers.extend(Some(written).filter(|layer| !layer.is_empty()));
                    Arc::make_mut(history).bases.push(Base { epoch, layers });
                }
                Task::FoldPile { id, kept, fresh, .. } => {
                    let Some(pile) = manifest.piles.get_mut(&id).filter(|pile| pile.fresh.starts_with(&fresh)) else {
                        continue;
                    };
                    Arc::make_mut(pile).replace(kept, fresh.len(), written);
                }
                Task::Join { owner, runs, .. } => {
                    let Some(history) = manifest.histories.get_mut(&owner) else { continue };
                    let Some(first) = history.log.iter().position(|entry| entry.run == runs[0]) else { continue };
                    let (joined, log) = (first..first + runs.len(), &mut Arc::make_mut(history).log);
                    let time = log[joined.end - 1].time;
                    log.splice(joined, written.into_iter().map(|run| Entry { run, time }));
                }
                Task::Move(run) => moved.extend(written.into_iter().map(|new| (run.address(), new))),
            }
        }
        if !moved.is_empty() {
            for run in manifest.runs_mut() {
                if let Some(new) = moved.get(&run.address()) {
                    *run = new.clone();
                }
            }
        }
    }
}

fn fold_log(owner: Owner, history: &History, keep: &Keep, sizes: &Sizes, now: Time) -> Option<Task> {
    let (key, epoch) = (history.key.as_ref()?, history.position?);
    let (marks, entries) = history.unfolded();
    let added = history.unfolded_bytes();
    let oldest = entries.first()?;
    let enough = if oldest.time.plus(FOLD_WAIT) <= now { sizes.fold_bytes / 16 } else { sizes.fold_bytes };
    // An expired run can go only once a base holds its rows.
    if !keep.has_expired(oldest, now) && added < enough {
        return None;
    }
    let layers = history.bases.last().map_or(&[][..], |base| &base.layers);
    let (kept, rows) = fold(key, layers, [history.log_term(*marks.start()..=epoch.0)], added);
    Some(Task::FoldLog { owner, epoch, kept: layers[..kept].to_vec(), rows })
}

fn joins(owner: Owner, history: &History, keep: &Keep, sizes: &Sizes, now: Time) -> Vec<Task> {
    // A run expires with its newest row. So runs are joined only within a period that is short beside the retention.
    let period = |entry: &Entry| {
        let length = keep.retention.filter(|_| !keep.has_expired(entry, now))? / 4;
        Some(u128::from(entry.time.0.unsigned_abs()) / length.max(Duration::from_millis(250)).as_micros())
    };
    let is_small = |entry: &Entry| entry.run.bytes() < sizes.run_bytes;
    let mut groups = history.log.chunk_by(|a, b| is_small(a) && is_small(b) && period(a) == period(b)).peekable();
    let mut tasks = Vec::new();
    while let Some(group) = groups.next() {
        // Only the last group is still growing, and worth waiting for.
        let (left_alone, enough) = match groups.peek() {
            Some(_) => (0, 2),
            None => (settled(group.iter().map(|entry| entry.run.bytes()), 0), sizes.small_runs),
        };
        if group.len() - left_alone >= enough {
            let runs = group[left_alone..].iter().map(|entry| entry.run.clone()).collect();
            tasks.push(Task::Join { owner, runs, key: history.lookup_key() });
        }
    }
    tasks
}

fn moves(manifest: &Manifest, sizes: &Sizes) -> Vec<Task> {
    let mut files: BTreeMap<u64, BTreeMap<u64, &Run>> = BTreeMap::new();
    for run in manifest.runs().filter(|run| run.lease.file.bytes > sizes.waste_bytes) {
        files.entry(run.lease.file.number).or_default().insert(run.offset, run);
    }
    let is_sparse = |runs: &BTreeMap<u64, &Run>| {
        let live = total_bytes(runs.values().copied());
        runs.values().take(1).any(|run| run.lease.file.bytes.saturating_sub(live) > live.max(sizes.waste_bytes))
    };
    files.into_values().filter(is_sparse).flat_map(BTreeMap::into_values).cloned().map(Task::Move).collect()
}
