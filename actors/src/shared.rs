//! What all the jobs and queries of one runtime share.

use std::collections::BTreeMap;
use std::sync::Arc;

use dashmap::DashMap;
use parking_lot::Mutex;
use weir_graph::{Job, JobId, Kind};
use weir_snapshot::{Epoch, Store, Time};

use crate::{Committed, Environment, Handle, Memory, Tuning, Watch};

/// What all the actors of one runtime share.
pub struct Shared {
    /// The world.
    pub environment: Environment,
    /// The store.
    pub store: Store,
    /// What is held in memory, and how much may be.
    pub memory: Arc<Memory>,
    /// The last commit.
    pub committed: Watch<Arc<Committed>>,
    /// The last epoch whose barrier has been issued.
    pub issued: Watch<Epoch>,
    /// The times of the epochs that are issued. Each leaves only once it can be found in `committed`.
    pub issued_times: Mutex<BTreeMap<Epoch, Time>>,
    /// Each job that exists. It is looked up and never iterated, since its order is random.
    pub jobs: DashMap<JobId, Arc<Handle>>,
    /// Sinks and `refresh` views do not wait for their timers before they have committed this epoch.
    pub catch_up_to: Watch<Option<Epoch>>,
}

impl Shared {
    /// A runtime at the commit that it has recovered.
    pub fn new(environment: Environment, store: Store, committed: Committed) -> Self {
        let (issued, committed) = (Watch::new(committed.epoch()), Watch::new(Arc::new(committed)));
        let memory = Arc::new(Memory::new(environment.foreground.arbiters.len(), environment.tuning.state_bytes));
        Self {
            environment,
            store,
            memory,
            committed,
            issued,
            issued_times: Mutex::default(),
            jobs: DashMap::new(),
            catch_up_to: Watch::default(),
        }
    }

    /// Keeps the process within `bytes` of memory from now on.
    pub fn limit_memory(&self, bytes: u64) {
        self.memory.set_limit(bytes - self.store.buffer_bytes().min(bytes / 4));
        self.store.resize(self.tuning().store);
    }

    /// The bounds to keep, under the memory limit.
    pub(crate) fn tuning(&self) -> Tuning {
        self.environment.tuning.within(self.memory.passing_limit())
    }

    /// What an edge may hold in a job of that parallelism, whose exchanges have one for each pair of actors.
    pub(crate) fn edge_bytes(&self, parallelism: usize) -> u32 {
        let share = self.memory.passing_limit() / 64 / (parallelism * parallelism) as u64;
        share.clamp(1, self.tuning().edge_bytes.max(1).into()) as u32
    }

    /// One source's share of the memory, which is what it may have decoded ahead of its feed.
    pub(crate) fn source_bytes(&self) -> usize {
        let is_source = |job: &&Arc<Job>| job.kind() == Kind::Source;
        let sources = self.committed.with(|last| last.catalog.jobs.values().filter(is_source).count());
        usize::try_from(self.memory.passing_limit() / 16).unwrap_or(usize::MAX) / sources.max(1)
    }

    /// What one source may put in an epoch.
    pub(crate) fn source_epoch_bytes(&self) -> usize {
        self.tuning().epoch_bytes.min(self.source_bytes())
    }

    /// The store, working in the lane where a job belongs.
    pub(crate) fn store_for(&self, job: &Handle) -> Store {
        self.store.on(&self.environment.lane(job.is_live()).pool)
    }

    /// The handle of a job. One that has just been dropped has an idle one.
    pub fn handle(&self, job: JobId) -> Arc<Handle> {
        self.jobs.get(&job).map(|handle| handle.clone()).unwrap_or_default()
    }
}
