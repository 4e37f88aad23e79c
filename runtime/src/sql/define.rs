//! `create` and `drop`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use weir_graph::sql::statement::{IfTaken, Name};
use weir_graph::{Catalog, Change, Definition, Facts, Job, JobId, Role};

use super::interrupt::Interrupt;
use super::{Outcome, Session};
use crate::{BackfillStatus, Error, Kind, Result, Runtime, Table, View, job, sql_state};

/// When the first notice of a backfill's progress comes, and then how often.
const FIRST_NOTICE: Duration = Duration::from_millis(200);
const NEXT_NOTICE: Duration = Duration::from_secs(1);

impl Session {
    /// The job that `name` means now.
    pub(super) fn find(&self, name: &Name) -> Result<Arc<Job>> {
        find(&self.runtime.committed().catalog, name).cloned()
    }

    pub(super) async fn create_table(&self, name: &Name, table: &Table, if_taken: IfTaken) -> Result<Outcome> {
        self.add(name, Definition::Table(table.clone()), if_taken).await.map(|_| Outcome::done("CREATE TABLE"))
    }

    pub(super) async fn create_view(
        &self,
        name: &Name,
        view: &View,
        if_taken: IfTaken,
        interrupt: &mut Interrupt,
    ) -> Result<()> {
        let before = self.find(name).ok();
        let Some(name) = self.add(name, Definition::View(self.with_settings(view)), if_taken).await? else {
            return Ok(());
        };
        if self.variables.is_on("background_ddl") {
            return Ok(());
        }
        let (job, catalog) = (self.runtime.job(&name)?, self.runtime.committed().catalog.clone());
        let id = job::find(&catalog, &name)?.id;
        let mut building = Building(Some(Undo { runtime: self.runtime.clone(), name, id, before }));
        let built = async {
            tokio::select! {
                biased;
                live = job.live() => live,
                error = self.report_progress(&job) => error,
            }
        };
        let outcome = interrupt.race(built).await;
        match (outcome, building.0.take()) {
            (Err(error), Some(undo)) => Err(match undo.run().await {
                Ok(()) => error,
                Err(other) => error.with_help(Some(format!("the view is still there: {}", other.message()))),
            }),
            (outcome, _) => outcome,
        }
    }

    /// A view, with the session's settings for what it does not say itself.
    pub(super) fn with_settings(&self, view: &View) -> View {
        let mut view = view.clone();
        let parallelism = self.variables.count("streaming_parallelism").filter(|count| *count > 0);
        view.backfill.rate_limit = view.backfill.rate_limit.or(self.variables.count("backfill_rate_limit"));
        view.parallelism = view.parallelism.or(parallelism.map(|count| count as usize));
        view
    }

    /// Gives the name that it has, unless there is one already that is to be kept.
    async fn add(&self, name: &Name, definition: Definition, if_taken: IfTaken) -> Result<Option<String>> {
        let name = match self.find(name) {
            Ok(job) if if_taken == IfTaken::Keep => {
                self.notify(format!("there is already a {} named `{}`, which is kept", job.kind(), job.name));
                return Ok(None);
            }
            Ok(job) => job.name.clone(),
            Err(_) => name.text.clone(),
        };
        let added = name.clone();
        let add = move |catalog: &Catalog, facts: Facts| match catalog.named(&added) {
            Some(job) if if_taken != IfTaken::Replace || job.kind() != Kind::View => {
                let error = Error::conflict(format!("there is already a {} named `{added}`", job.kind()));
                Err(error.with_state(sql_state::DUPLICATE_TABLE))
            }
            _ => Ok(catalog.add(&added, definition.clone(), &facts)?),
        };
        self.runtime.edit(add).await.map(|()| Some(name))
    }

    /// Goes on until it fails.
    async fn report_progress(&self, job: &crate::Job) -> Result<()> {
        self.runtime.sleep(FIRST_NOTICE).await?;
        loop {
            let status = job.status().await?;
            let status = status.replacement.as_deref().unwrap_or(&status);
            let doing = match (&status.backfill, &status.waiting_on) {
                (Some(backfill), _) => progress(backfill),
                (None, Some(waiting_on)) => format!("waiting on {waiting_on}"),
                (None, None) => format!("catching up, {:.1} s behind", status.lag_seconds),
            };
            self.notify(format!("view `{}`: {doing}", status.name));
            self.runtime.sleep(NEXT_NOTICE).await?;
        }
    }

    /// Drops all of them, or none.
    pub(super) async fn drop_jobs(&self, kind: Kind, names: &[Name], if_exists: bool, cascade: bool) -> Result<()> {
        let mut named = BTreeSet::new();
        for name in names {
            match self.find(name) {
                Ok(job) if job.kind() == kind => _ = named.insert(job.name.clone()),
                Ok(job) => {
                    let error = Error::invalid(format!("`{}` is a {}, and not a {kind}", job.name, job.kind()));
                    return Err(error.with_state(sql_state::WRONG_OBJECT_TYPE));
                }
                Err(_) if if_exists => self.notify(format!("there is no {kind} named `{}`", name.text)),
                Err(error) => return Err(error),
            }
        }
        let (before, asked) = (self.runtime.committed().catalog.clone(), named.clone());
        self.runtime.edit(move |catalog, _| without(catalog, asked.clone(), cascade)).await?;
        let after = self.runtime.committed().catalog.clone();
        let is_gone = |job: &&Arc<Job>| cascade && !named.contains(&job.name) && after.named(&job.name).is_none();
        for job in before.jobs.values().filter(|job| job.role == Role::Current).filter(is_gone) {
            self.notify(format!("{} `{}` is dropped too", job.kind(), job.name));
        }
        Ok(())
    }
}

fn find<'a>(catalog: &'a Catalog, name: &Name) -> Result<&'a Arc<Job>> {
    let mut current = catalog.jobs.values().filter(|job| job.role == Role::Current);
    let found = name.find(current.clone().map(|job| job.name.as_str())).and_then(|place| current.nth(place));
    found.map_or_else(|| job::find(catalog, &name.text), Ok)
}

/// The catalog less `names`, and with `cascade` less all that reads them.
fn without(catalog: &Catalog, mut names: BTreeSet<String>, cascade: bool) -> Result<Change> {
    let reads = |job: &Job, names: &BTreeSet<String>| job.inputs.iter().any(|input| names.contains(&input.name));
    while let Some(reader) =
        catalog.jobs.values().find(|job| cascade && reads(job, &names) && !names.contains(&job.name))
    {
        names.insert(reader.name.clone());
    }
    let mut change = Change { catalog: catalog.clone(), fates: Vec::new() };
    while let Some(first) = names.first() {
        let removed = names.iter().find_map(|name| Some((name.clone(), change.catalog.remove(name).ok()?)));
        let (name, next) =
            removed.map_or_else(|| change.catalog.remove(first).map(|next| (first.clone(), next)), Ok)?;
        names.remove(&name);
        change.catalog = next.catalog;
        change.fates.extend(next.fates);
    }
    Ok(change)
}

pub(super) fn drop_tag(kind: Kind, is_materialized: bool) -> &'static str {
    match kind {
        Kind::Table => "DROP TABLE",
        Kind::View if is_materialized => "DROP MATERIALIZED VIEW",
        Kind::View => "DROP VIEW",
        Kind::Source => "DROP SOURCE",
        _ => "DROP SINK",
    }
}

pub(super) fn progress(backfill: &BackfillStatus) -> String {
    let BackfillStatus { rows_done, rows_total, .. } = backfill;
    let pace = match (backfill.rate_limit, backfill.seconds_left) {
        (Some(0), _) => ", paused by its rate limit of 0".into(),
        (_, Some(seconds)) => format!(", about {seconds:.0} s left"),
        _ => String::new(),
    };
    format!("backfill at {}%, {rows_done} of {rows_total} rows{pace}", 100 * rows_done / rows_total.max(&1))
}

/// How to take back a `create` whose view is not built yet.
struct Undo {
    runtime: Runtime,
    name: String,
    /// The job that had the name once the `create` was committed.
    id: JobId,
    /// The view that it was to replace.
    before: Option<Arc<Job>>,
}

impl Undo {
    async fn run(self) -> Result<()> {
        let Self { runtime, name, id, before } = self;
        let undo = move |catalog: &Catalog, facts: Facts| match &before {
            _ if catalog.named(&name).is_none_or(|job| job.id != id) => {
                Ok(Change { catalog: catalog.clone(), fates: Vec::new() })
            }
            Some(before) => Ok(catalog.add(&name, before.definition.clone(), &facts)?),
            None => Ok(catalog.remove(&name)?),
        };
        runtime.edit(undo).await
    }
}

/// Takes a `create` back if its caller goes away. A runtime that is shutting down refuses that, and keeps the view.
struct Building(Option<Undo>);

impl Drop for Building {
    fn drop(&mut self) {
        if let Some(undo) = self.0.take() {
            undo.runtime.clone().detach(async { drop(undo.run().await) });
        }
    }
}
