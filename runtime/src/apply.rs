//! Changing the graph while it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use weir_actors::{Committed, Connectors};
use weir_graph::{Action, Catalog, Change, Definition, Facts, Fate, Graph, JobId, Settings, Since};
use weir_snapshot::{Epoch, Time};

use crate::coordinator::{Edit, Event, timeline};
use crate::{Error, Result, Runtime};

/// How to [apply](Runtime::apply) a graph.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Apply {
    allow_drop: BTreeSet<String>,
    dry_run: bool,
}

impl Apply {
    /// Make the change, and refuse it if it would lose rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// The relations whose rows may be lost.
    pub fn allow_drop(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allow_drop.extend(names.into_iter().map(Into::into));
        self
    }

    /// Whether only to say what would happen.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }
}

/// What applying `graph` would make of `catalog`. Columns that it has to infer are added to `facts`.
pub(crate) fn plan(catalog: &Catalog, graph: &Graph, facts: &mut Facts, connectors: &dyn Connectors) -> Result<Change> {
    let mut is_server_down = false;
    for (name, source, is_needed) in catalog.uninferred(graph) {
        if !facts.inferred.contains_key(name) && (is_needed || !is_server_down) {
            match connectors.infer(source) {
                Ok(schema) => drop(facts.inferred.insert(name.into(), schema)),
                Err(error) if is_needed => {
                    return Err(graph.error_in(name, weir_graph::Error::new(format!("{error:#}"))).into());
                }
                // The source says so itself, once it runs.
                Err(_) => is_server_down = true,
            }
        }
    }
    Ok(catalog.apply(graph, facts)?)
}

impl Runtime {
    /// Makes the running graph match `graph`, all of it or none, and returns each job's fate once that is committed.
    /// Backfills go on afterwards. Jobs that were added through the API are left alone unless `graph` names them.
    pub async fn apply(&self, graph: &Graph, how: Apply) -> Result<Vec<Fate>> {
        let facts = Facts { allow_drop: how.allow_drop, ..Facts::default() };
        self.apply_graph(Arc::new(graph.clone()), facts, how.dry_run).await
    }

    pub(crate) async fn apply_graph(&self, graph: Arc<Graph>, facts: Facts, dry_run: bool) -> Result<Vec<Fate>> {
        let (settings, connectors) = (graph.runtime.clone(), self.inner.shared.environment.connectors.clone());
        let change = move |catalog: &Catalog, mut facts: Facts| plan(catalog, &graph, &mut facts, &*connectors);
        let memory_limit = crate::memory::limit(&settings);
        let fates = self.edit_with(Some(settings), facts, dry_run, change).await?;
        if !dry_run {
            self.inner.shared.limit_memory(memory_limit);
        }
        Ok(fates)
    }

    /// Commits what `change` makes of the catalog.
    pub(crate) async fn edit(
        &self,
        change: impl Fn(&Catalog, Facts) -> Result<Change> + Clone + Send + 'static,
    ) -> Result<()> {
        self.edit_with(None, Facts::default(), false, change).await.map(drop)
    }

    async fn edit_with(
        &self,
        settings: Option<Settings>,
        mut facts: Facts,
        dry_run: bool,
        change: impl Fn(&Catalog, Facts) -> Result<Change> + Clone + Send + 'static,
    ) -> Result<Vec<Fate>> {
        let _turn = self.inner.editing.lock().await;
        facts.logic = self.inner.shared.environment.logic.clone();
        // The coordinator changes the catalog too, when it swaps a view. Then the change is worked out again.
        loop {
            let committed = self.committed();
            let is_trimmed = |job: &JobId| committed.history(*job).is_some_and(|history| history.is_trimmed());
            facts.history_id = committed.manifest.history_id;
            facts.trimmed = committed.catalog.jobs.keys().copied().filter(is_trimmed).collect();
            let (from, facts, change) = (committed.catalog.clone(), facts.clone(), change.clone());
            let planned = self.inner.shared.environment.io.run(move || change(&from, facts));
            let Change { catalog, fates } = self.unless_closed(planned).await?;

            let since = self.resolve_since(&committed, &catalog).await?;
            let from = committed.catalog.clone();
            let catalog = if catalog == *from { from.clone() } else { Arc::new(catalog) };
            let released = released(&from, &catalog);
            let edit = Edit { from, catalog, settings: settings.clone(), since };
            edit.check(&committed)?;
            drop(committed);
            if dry_run {
                return Ok(fates);
            }
            if self.ask(|reply| Event::Edit(edit, reply)).await? {
                fates.iter().filter(|fate| fate.action != Action::Keep).for_each(|fate| tracing::info!("{fate}"));
                let releasing =
                    self.inner.shared.environment.io.run(move || released.iter().for_each(|job| release(job)));
                return self.unless_closed(releasing.map(|()| Ok(fates))).await;
            }
        }
    }

    /// The epoch after which each new sink starts. A time becomes an epoch once, here.
    async fn resolve_since(&self, committed: &Committed, catalog: &Catalog) -> Result<BTreeMap<JobId, Epoch>> {
        let (shared, mut resolved) = (&self.inner.shared, BTreeMap::new());
        for job in catalog.jobs.values().filter(|job| !committed.progress.contains_key(&job.id)) {
            let Definition::Sink(sink) = &job.definition else { continue };
            let epoch = match sink.since {
                Some(Since::Epoch(epoch)) => Epoch(epoch),
                Some(Since::Time(micros)) => {
                    let (time, now) = (Time(micros), (shared.environment.clock)());
                    let found =
                        timeline::last_before(&shared.store, committed, time).await.map_err(Error::from_storage)?;
                    if let Some(epoch) = found.filter(|_| time <= now) {
                        epoch
                    } else {
                        let oldest = committed.oldest_since(job.inputs[0].id).unwrap_or_default()..=committed.epoch();
                        let first =
                            timeline::first_of(&shared.store, committed, oldest).await.map_err(Error::from_storage)?;
                        let (epoch, first) = first.unwrap_or((committed.epoch(), committed.manifest.time));
                        return Err(Error::invalid(format!(
                            "sink `{}`: since is {}, but the log of `{}` covers {} to {}, which is epochs {epoch} to {}",
                            job.name,
                            show(time),
                            sink.from,
                            show(first),
                            show(now),
                            committed.epoch()
                        )));
                    }
                }
                _ => continue,
            };
            resolved.insert(job.id, epoch);
        }
        Ok(resolved)
    }
}

/// For each name on a server that `new` has no more use for, a job of `old` that had it.
fn released(old: &Catalog, new: &Catalog) -> Vec<Arc<weir_graph::Job>> {
    let names = |catalog: &Catalog| -> BTreeMap<_, _> {
        catalog.jobs.values().filter_map(|job| Some((job.remote_name.clone()?, job.clone()))).collect()
    };
    let kept = names(new);
    names(old).into_iter().filter(|(name, _)| !kept.contains_key(name)).map(|(_, job)| job).collect()
}

fn release(job: &weir_graph::Job) {
    if let Err(error) = weir_connectors::release(job) {
        tracing::error!("{} `{}` is gone, but {error:#}", job.kind(), job.name);
    }
}

fn show(time: Time) -> String {
    let time = chrono::DateTime::from_timestamp_micros(time.0).unwrap_or_default();
    time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true)
}
