//! Opening a runtime.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use actix::ArbiterHandle;
use futures::FutureExt;
use weir_actors::{BuiltIn, Committed, Connectors, Environment, Shared, Threads, Watch};
use weir_graph::{Catalog, Facts, Graph};
use weir_snapshot::{Objects, Storage, Store, Writer};

use crate::clock::ManualClock;
use crate::connector::AllConnectors;
use crate::coordinator::{self, Coordinator, Event, Health, SECTIONS};
use crate::custom::Registered;
use crate::location::{Cache, Location};
use crate::runtime::{Inner, run_on};
use crate::{Error, ErrorKind, Outline, Result, Runtime, apply, outline};

const LOCK_POLL: Duration = Duration::from_millis(50);

/// How to open a [`Runtime`], and the code of your own that its graph uses. It is made by [`Runtime::builder`].
#[derive(Debug)]
#[must_use]
pub struct Builder {
    graph: Graph,
    data_dir: Option<PathBuf>,
    allow_drop: BTreeSet<String>,
    once: bool,
    is_in_memory: bool,
    lock_wait: Duration,
    pub(crate) registered: Registered,
    pub(crate) clock: Option<ManualClock>,
}

impl Runtime {
    /// Opens the store in `data_dir`, or makes it, and runs `graph` from its last commit.
    ///
    /// `data_dir` is a folder or `s3://bucket/prefix`. A folder that another process has open is refused. A store on S3
    /// is taken over, and the other process halts.
    pub async fn open(data_dir: impl AsRef<Path>, graph: Graph) -> Result<Self> {
        Self::builder(graph).data_dir(data_dir).open().await
    }

    /// Runs `graph` on a store that lasts only as long as the runtime.
    pub async fn in_memory(graph: Graph) -> Result<Self> {
        Self::builder(graph).in_memory().open().await
    }

    /// Opens a runtime with more say in how.
    pub fn builder(graph: Graph) -> Builder {
        Builder {
            graph,
            data_dir: None,
            allow_drop: BTreeSet::new(),
            once: false,
            is_in_memory: false,
            lock_wait: Duration::ZERO,
            registered: Registered::default(),
            clock: None,
        }
    }

    /// Opens the last commit in `data_dir` to read it, whether or not another process is running the graph.
    /// No job runs, and nothing later is seen. Until it is dropped, the running graph deletes no file of runs;
    /// but on S3 the files are kept only for the graph's `grace_period`.
    pub async fn read_only(data_dir: impl AsRef<Path>) -> Result<Self> {
        Self::read_only_within(data_dir, None).await
    }

    /// The same, under a `memory_limit` in bytes. With none it has half of the machine's memory.
    pub async fn read_only_within(data_dir: impl AsRef<Path>, memory_limit: Option<u64>) -> Result<Self> {
        let location = Location::of(data_dir.as_ref())?;
        let no_store =
            || Error::new(ErrorKind::NotFound, format!("{location} holds no store: the graph has not been run"));
        let storage = location.to_read()?.ok_or_else(no_store)?;
        let (threads, environment) = start_threads(Arc::new(BuiltIn::new(PathBuf::new(), false)))?;
        let control = threads.control();
        let recovered = run_on(&control, move || async move {
            let recovered =
                coordinator::recover(storage, environment.foreground.pool.clone(), environment.tuning.store)
                    .await
                    .map_err(Error::from_storage)?;
            Ok((environment, recovered))
        });
        let (environment, (store, committed)) = recovered.await?;
        let shared = Arc::new(Shared::new(environment, store, committed.ok_or_else(no_store)?));
        shared.limit_memory(
            memory_limit.unwrap_or_else(|| crate::memory::limit(&weir_graph::Settings::default())).max(1 << 20),
        );
        Ok(Self::new(Inner::new(shared, control, Some(threads))))
    }
}

impl Builder {
    /// Where the store is: a folder, or `s3://bucket/prefix`. By default that is what the graph says, and if it says
    /// nothing the store is in memory.
    pub fn data_dir(mut self, data_dir: impl AsRef<Path>) -> Self {
        (self.data_dir, self.is_in_memory) = (Some(data_dir.as_ref().into()), false);
        self
    }

    /// Keeps the store in memory, whatever the graph says. It lasts only as long as the runtime.
    pub fn in_memory(mut self) -> Self {
        (self.data_dir, self.is_in_memory) = (None, true);
        self
    }

    /// How long to wait for another process to let go of the folder, as the old one does in a redeploy. After that,
    /// and by default at once, opening fails as [`Locked`](ErrorKind::Locked).
    pub fn wait_for_lock(mut self, patience: Duration) -> Self {
        self.lock_wait = patience;
        self
    }

    /// The relations whose rows may be lost, if the graph has changed in a way that calls for that.
    pub fn allow_drop(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allow_drop.extend(names.into_iter().map(Into::into));
        self
    }

    /// Whether sources read only what they hold now, a last line with no newline included. [`Runtime::catch_up`] then
    /// also waits for the compaction that is due.
    pub fn once(mut self, once: bool) -> Self {
        self.once = once;
        self
    }

    /// As [`check`](crate::check), with the code that has been registered here.
    pub fn check(&self) -> Result<Vec<Outline>> {
        self.registered.fault.clone().map_or(Ok(()), Err)?;
        outline::check_with(&self.graph, &Arc::new(self.registered.logic.clone()))
    }

    /// Opens the store, applies the graph to it as [`Runtime::apply`] does, and starts its jobs.
    pub async fn open(mut self) -> Result<Runtime> {
        self.registered.fault.take().map_or(Ok(()), Err)?;
        let data_dir = match self.data_dir.take() {
            None if !self.is_in_memory => self.graph.data_dir()?,
            given => given,
        };
        self.start(data_dir).await
    }

    async fn start(self, data_dir: Option<PathBuf>) -> Result<Runtime> {
        let location = data_dir.as_deref().map(Location::of).transpose()?;
        let is_remote = matches!(location, Some(Location::S3(_)));
        let cache = if is_remote { cache_of(&self.graph)? } else { None };
        let built_in = BuiltIn::new(self.graph.base_dir.clone(), self.once);
        let (threads, mut environment) = start_threads(Arc::new(AllConnectors(self.registered.openers, built_in)))?;
        let logic = Arc::new(self.registered.logic);
        environment.logic = logic.clone();
        if let Some(clock) = self.clock.clone() {
            environment.clock = Box::new(move || clock.now());
        }
        if is_remote {
            environment.tuning.store.grace = self.graph.runtime.grace_period;
        }
        let (graph, facts) = (Arc::new(self.graph), Facts { allow_drop: self.allow_drop, logic, ..Facts::default() });
        let (storage, facts) = match location {
            Some(location) => {
                let attempt = || prepare(location.clone(), cache.clone(), &environment, graph.clone(), facts.clone());
                once_unlocked(&threads.control(), self.lock_wait, attempt).await?
            }
            None => (Arc::new(Objects::in_memory()) as _, facts),
        };
        let runtime = open_in(environment, threads.control(), Some(threads), storage, graph, facts).await?;
        self.clock.into_iter().for_each(|clock| _ = runtime.inner.clock.set(clock));
        runtime.inner.is_once.store(self.once, Ordering::Relaxed);
        Ok(runtime)
    }
}

/// Repeats `attempt` while it finds the store locked, for as long as `patience` lasts.
async fn once_unlocked<T, F: Future<Output = Result<T>>>(
    control: &ArbiterHandle,
    mut patience: Duration,
    attempt: impl Fn() -> F,
) -> Result<T> {
    loop {
        match attempt().await {
            Err(error) if error.kind() == ErrorKind::Locked && !patience.is_zero() => {}
            outcome => return outcome,
        }
        let pause = patience.min(LOCK_POLL);
        patience -= pause;
        // The caller may have no timers.
        run_on(control, move || tokio::time::sleep(pause).map(Ok)).await?;
    }
}

fn cache_of(graph: &Graph) -> Result<Option<Cache>> {
    let folder = graph.cache_dir()?.unwrap_or_else(|| std::env::temp_dir().join("weir-cache"));
    Ok(Some((folder, graph.runtime.cache_size)).filter(|(_, bytes)| *bytes > 0))
}

/// Opens storage for `graph`. One that is refused leaves no folder behind, and fences no process that is running.
async fn prepare(
    location: Location,
    cache: Option<Cache>,
    environment: &Environment,
    graph: Arc<Graph>,
    mut facts: Facts,
) -> Result<(Arc<dyn Storage>, Facts)> {
    let catalog = match &location {
        Location::Folder(folder) if folder.exists() => None,
        Location::Folder(_) => Some(Arc::<Catalog>::default()),
        Location::S3(_) => {
            let (remote, pool) = (location.clone(), environment.foreground.pool.clone());
            let storage = environment.io.run(move || remote.to_write(None)).await?;
            let recovered = coordinator::recover(storage, pool, environment.tuning.store).await;
            Some(recovered.map_err(Error::from_storage)?.1.unwrap_or_default().catalog)
        }
    };
    let connectors = environment.connectors.clone();
    let prepared = environment.io.run(move || {
        if let Some(catalog) = catalog {
            apply::plan(&catalog, &graph, &mut facts, &*connectors)?;
        }
        Ok((location.to_write(cache)?, facts))
    });
    prepared.await
}

/// Becomes the store's one writer, and makes its first commit if it has none.
async fn take_over(
    storage: Arc<dyn Storage>,
    environment: &Environment,
    spacing: Duration,
) -> weir_snapshot::Result<(Store, Committed)> {
    let (pool, sizes) = (&environment.foreground.pool, environment.tuning.store);
    let (writer, has_lock) = (Writer { id: environment.seed, spacing }, storage.notes().is_none());
    let mut is_first_try = true;
    loop {
        let (store, manifest) = Store::take_over(storage.clone(), pool.clone(), sizes, &SECTIONS, writer).await?;
        let committed = match manifest {
            Some(manifest) => coordinator::read(&store, manifest)?,
            None => match coordinator::create(&store, environment).await {
                // The writer that has just been fenced was making the first commit too.
                Err(weir_snapshot::Error::Exists { .. }) if std::mem::take(&mut is_first_try) => continue,
                created => created?,
            },
        };
        // Only a disk can tear a write.
        if has_lock {
            store.check_newest(&committed.manifest).await?;
        }
        return Ok((store, committed));
    }
}

fn start_threads(connectors: Arc<dyn Connectors>) -> Result<(Threads, Environment)> {
    let started = Threads::start(connectors);
    started.map_err(|error| Error::new(ErrorKind::Unavailable, format!("cannot start threads: {error}")))
}

/// Opens a runtime in any environment, with its coordinator on `control`.
pub(crate) async fn open_in(
    environment: Environment,
    control: ArbiterHandle,
    threads: Option<Threads>,
    storage: Arc<dyn Storage>,
    graph: Arc<Graph>,
    facts: Facts,
) -> Result<Runtime> {
    let (arbiter, settings) = (control.clone(), graph.runtime.clone());
    let launch = async move || -> weir_snapshot::Result<_> {
        let (store, committed) = take_over(storage, &environment, settings.commit_spacing).await?;
        let mut inner = Inner::new(Arc::new(Shared::new(environment, store, committed)), arbiter, None);
        inner.shared.limit_memory(crate::memory::limit(&settings));
        let health: Arc<Watch<Health>> = inner.health.clone();
        inner.coordinator =
            Some(Coordinator::launch(inner.shared.clone(), health, inner.timings.clone(), settings).await?);
        Ok(inner)
    };
    let mut inner = run_on(&control, move || async move { launch().await.map_err(Error::from_storage) }).await?;
    *inner.threads.get_mut() = threads;
    let runtime = Runtime::new(inner);
    let opened = async {
        let fates = runtime.apply_graph(graph, facts, false).await?;
        runtime.inner.fates.get_or_init(|| fates);
        runtime.ask(Event::Open).await
    };
    match opened.await {
        Ok(()) => Ok(runtime),
        Err(error) => {
            // So that the store is unlocked by the time the caller hears of it.
            runtime.stop().await;
            Err(error)
        }
    }
}
