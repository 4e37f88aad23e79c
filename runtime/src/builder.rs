//! Opening a runtime.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use actix::ArbiterHandle;
use weir_actors::{BuiltIn, Environment, Shared, Threads, Watch};
use weir_graph::{Catalog, Facts, Graph};
use weir_snapshot::{Objects, Storage};

use crate::coordinator::{self, Coordinator, Event, Health};
use crate::runtime::{Inner, run_on};
use crate::{Error, ErrorKind, Result, Runtime, apply};

/// How to open a [`Runtime`]. It is made by [`Runtime::builder`].
#[derive(Debug)]
#[must_use]
pub struct Builder {
    graph: Graph,
    data_dir: Option<PathBuf>,
    allow_drop: BTreeSet<String>,
    once: bool,
}

impl Runtime {
    /// Opens the store in `data_dir`, or makes it, and runs `graph` from its last commit.
    pub async fn open(data_dir: impl AsRef<Path>, graph: Graph) -> Result<Self> {
        Self::builder(graph).data_dir(data_dir).open().await
    }

    /// Runs `graph` on a store that lasts only as long as the runtime.
    pub async fn in_memory(graph: Graph) -> Result<Self> {
        Self::builder(graph).start(None).await
    }

    /// Opens a runtime with more say in how.
    pub fn builder(graph: Graph) -> Builder {
        Builder { graph, data_dir: None, allow_drop: BTreeSet::new(), once: false }
    }

    /// Opens the last commit in `data_dir` to read it, whether or not another process is running the graph.
    /// No job runs, and nothing later is seen. Until it is dropped, the running graph deletes no file of runs.
    pub async fn read_only(data_dir: impl AsRef<Path>) -> Result<Self> {
        let data_dir = data_dir.as_ref();
        let no_store = || {
            Error::new(
                ErrorKind::NotFound,
                format!("{} holds no store: the graph has not been run", data_dir.display()),
            )
        };
        let storage = Objects::shared(data_dir)
            .map_err(|error| if error.is_missing() { no_store() } else { Error::from_storage(error) })?;
        let (threads, environment) = start_threads(PathBuf::new(), false)?;
        let control = threads.control();
        let recovered = run_on(&control, move || async move {
            let recovered =
                coordinator::recover(Arc::new(storage), environment.foreground.pool.clone(), environment.tuning.store)
                    .await
                    .map_err(Error::from_storage)?;
            Ok((environment, recovered))
        });
        let (environment, (store, committed)) = recovered.await?;
        let shared = Arc::new(Shared::new(environment, store, committed.ok_or_else(no_store)?));
        Ok(Self::new(Inner::new(shared, control, Some(threads))))
    }
}

impl Builder {
    /// Where the store is. By default that is what the graph says, and if it says nothing the store is in memory.
    pub fn data_dir(mut self, data_dir: impl AsRef<Path>) -> Self {
        self.data_dir = Some(data_dir.as_ref().into());
        self
    }

    /// The relations whose rows may be lost, if the graph has changed in a way that calls for that.
    pub fn allow_drop(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allow_drop.extend(names.into_iter().map(Into::into));
        self
    }

    /// Whether sources read only what they hold now, a last line with no newline included. See [`Runtime::catch_up`].
    pub fn once(mut self, once: bool) -> Self {
        self.once = once;
        self
    }

    /// Opens the store, applies the graph to it, and starts its jobs.
    pub async fn open(mut self) -> Result<Runtime> {
        let data_dir = match self.data_dir.take() {
            None => self.graph.data_dir()?,
            given => given,
        };
        self.start(data_dir).await
    }

    async fn start(self, data_dir: Option<PathBuf>) -> Result<Runtime> {
        let (threads, environment) = start_threads(self.graph.base_dir.clone(), self.once)?;
        let (graph, connectors) = (Arc::new(self.graph), environment.connectors.clone());
        let mut facts = Facts { allow_drop: self.allow_drop, ..Facts::default() };
        let checked = graph.clone();
        let prepared = environment.io.run(move || {
            let Some(data_dir) = data_dir else { return Ok((Objects::in_memory(), facts)) };
            // A graph that is refused leaves no folder behind.
            if !data_dir.exists() {
                apply::plan(&Catalog::default(), &checked, &mut facts, &*connectors)?;
            }
            Ok::<_, Error>((Objects::exclusive(&data_dir).map_err(Error::from_storage)?, facts))
        });
        let (storage, facts) = prepared.await?;
        let runtime = open_in(environment, threads.control(), Some(threads), Arc::new(storage), graph, facts).await?;
        runtime.inner.is_once.store(self.once, Ordering::Relaxed);
        Ok(runtime)
    }
}

fn start_threads(base_dir: PathBuf, once: bool) -> Result<(Threads, Environment)> {
    let started = Threads::start(Arc::new(BuiltIn { base_dir, once }));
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
        let (store, committed) =
            coordinator::recover(storage, environment.foreground.pool.clone(), environment.tuning.store).await?;
        let committed = match committed {
            Some(committed) => store.check_newest(&committed.manifest).await.map(|()| committed)?,
            None => coordinator::create(&store, &environment).await?,
        };
        let mut inner = Inner::new(Arc::new(Shared::new(environment, store, committed)), arbiter, None);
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
