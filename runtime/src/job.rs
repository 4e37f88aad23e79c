//! A handle on one job: to watch it, pace it, pause it or drop it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use weir_graph::{Catalog, Change, Definition, Facts, Kind, Source, SourceConnector, View, nearest};

use crate::coordinator::Event;
use crate::{Error, ErrorKind, JobStatus, Result, Runtime, State};

/// How often to look at what no commit announces.
pub(crate) const POLL: Duration = Duration::from_millis(5);

/// A job, by its name. If the job is rebuilt, the handle follows the name.
#[derive(Clone, Debug)]
pub struct Job {
    runtime: Runtime,
    name: String,
}

/// The job that `name` means.
pub(crate) fn find<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Arc<weir_graph::Job>> {
    catalog.named(name).ok_or_else(|| {
        let near = nearest(name, catalog.jobs.values().map(|job| job.name.as_str()));
        let message =
            format!("there is no source, table, view or sink named `{}`", &name[..name.floor_char_boundary(200)]);
        Error::new(ErrorKind::NotFound, message).with_help(near.map(|near| format!("did you mean `{near}`?")))
    })
}

impl Runtime {
    /// The job of that name.
    pub fn job(&self, name: &str) -> Result<Job> {
        find(&self.committed().catalog, name).map(|_| Job { runtime: self.clone(), name: name.into() })
    }

    /// Adds a view, which backfills while everything else stays fresh. Adding it again changes nothing, and adding
    /// it with another query rebuilds it beside the old one.
    pub async fn add_view(&self, name: &str, view: View) -> Result<Job> {
        let added = name.to_owned();
        self.edit(move |catalog, facts| Ok(catalog.add(&added, Definition::View(view.clone()), &facts)?)).await?;
        self.job(name)
    }
}

impl Job {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it is doing.
    pub async fn status(&self) -> Result<JobStatus> {
        let committed = self.runtime.committed();
        Ok(self.runtime.job_status(&committed, find(&committed.catalog, &self.name)?).await)
    }

    /// Waits until it is live, and any rebuild of it has taken over. If it fails instead, that is the error.
    /// A view that is on a timer, or reads one that is, is never live; for that it waits until it is built.
    pub async fn live(&self) -> Result<()> {
        let job = self.clone();
        self.runtime
            .on_control(async move |runtime| {
                loop {
                    let (status, committed) = (job.status().await?, runtime.committed());
                    let id = find(&committed.catalog, &job.name)?.id;
                    let is_on_timer = committed.upstream(id).any(|job| job.refresh().is_some());
                    let newest = status.replacement.as_deref().unwrap_or(&status);
                    match newest.state {
                        State::Failed => {
                            let cause = newest.error.as_deref().unwrap_or_default();
                            return Err(Error::conflict(format!(
                                "{} `{}` is failed: {cause}",
                                status.kind, status.name
                            )));
                        }
                        State::Live if status.replacement.is_none() => return Ok(()),
                        State::Log if status.replacement.is_none() && is_on_timer => return Ok(()),
                        _ => runtime.pause_for_news(committed).await?,
                    }
                }
            })
            .await
    }

    /// Sets the rate limit of its scan, in rows a second: `Some(0)` holds it, and `None` lifts the limit.
    /// It holds across restarts, until the graph's own value changes.
    pub async fn set_rate(&self, rate: Option<u64>) -> Result<()> {
        self.alter(&[Kind::View, Kind::Sink], "backfills", move |job| job.rate_override = Some(rate)).await
    }

    /// Stops it until it is resumed, across restarts too. Writes do not wait for it, and it pins its inputs' logs.
    pub async fn pause(&self) -> Result<()> {
        self.alter(&[Kind::Source, Kind::View, Kind::Sink], "can be paused", |job| job.paused = true).await?;
        // What a source had read is committed, so nothing more of it shows later.
        self.runtime.ask(Event::Flush).await.map(drop)
    }

    /// Lets it go on after a pause.
    pub async fn resume(&self) -> Result<()> {
        self.alter(&[Kind::Source, Kind::View, Kind::Sink], "can be paused", |job| job.paused = false).await
    }

    /// Passes the one record that a source is stuck on, and puts it in `weir_errors`.
    pub async fn skip(&self) -> Result<()> {
        let job = find(&self.runtime.committed().catalog, &self.name)?.clone();
        let (reply, skipped) = oneshot::channel();
        if job.kind() == Kind::Source {
            self.runtime.tell(Event::Skip(job.id, reply))?;
        } else {
            drop(reply);
        }
        if !self.runtime.unless_closed(async { Ok(skipped.await == Ok(true)) }).await? {
            return Err(Error::conflict(format!("`{}` is not a source that is stuck on a record", self.name)));
        }
        self.runtime.ask(Event::Flush).await.map(drop)
    }

    /// Rebuilds a view beside the old one, reads a source again from its start, or sends a sink everything again.
    pub async fn reset(&self) -> Result<()> {
        self.reset_dropping([""; 0]).await
    }

    /// A [reset](Job::reset) by which the views in `allow_drop` may lose rows, as they do if `retain` has trimmed
    /// their input.
    pub async fn reset_dropping(&self, allow_drop: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        let (name, allow_drop) = (self.name.clone(), allow_drop.into_iter().map(Into::into).collect::<BTreeSet<_>>());
        let connectors = self.runtime.inner.shared.environment.connectors.clone();
        let reset = move |catalog: &Catalog, mut facts: Facts| {
            // A table is copied as it is now.
            if let Definition::Source(source @ Source { connector: SourceConnector::Postgres(_), .. }) =
                &find(catalog, &name)?.definition
            {
                let schema =
                    connectors.infer(source).map_err(|error| Error::conflict(format!("source `{name}`: {error:#}")))?;
                facts.inferred.insert(name.clone(), schema);
            }
            Ok(catalog.reset(&name, &Facts { allow_drop: allow_drop.clone(), ..facts })?)
        };
        self.runtime.edit(reset).await
    }

    /// Drops it with its rows, in whatever phase it is. Nothing may be reading it.
    pub async fn remove(&self) -> Result<()> {
        let name = self.name.clone();
        self.runtime.edit(move |catalog, _| Ok(catalog.remove(&name)?)).await
    }

    /// Changes the job in place, and any rebuild of it too.
    async fn alter(
        &self,
        kinds: &'static [Kind],
        ability: &'static str,
        alter: impl Fn(&mut weir_graph::Job) + Clone + Send + 'static,
    ) -> Result<()> {
        let name = self.name.clone();
        let change = move |catalog: &Catalog, _| {
            let job = find(catalog, &name)?;
            if !kinds.contains(&job.kind()) {
                return Err(Error::conflict(format!(
                    "`{name}` is a {kind}, and no {kind} {ability}",
                    kind = job.kind()
                )));
            }
            let jobs = [job].into_iter().chain(catalog.replacement(job.id));
            Ok(Change {
                catalog: jobs.fold(catalog.clone(), |catalog, job| catalog.with_job(job.id, &alter)),
                fates: Vec::new(),
            })
        };
        self.runtime.edit(change).await
    }
}
