//! What is done to a running process: applies, commands, queries and subscriptions, and then the last checks.

use std::time::Duration;

use futures::StreamExt;
use tokio::time::{sleep, timeout};
use weir_actors::Phase;
use weir_snapshot::{Epoch, Name};

use super::Simulation;
use super::audit::same;
use super::design::{Design, SOURCE};
use super::naive::Rows;
use super::writer::{WRITERS, pick_row};
use crate::{Apply, Error, ErrorKind, Event, Runtime, State};

/// How long a graph may take to settle once the faults have stopped.
const SETTLING: Duration = Duration::from_secs(120);

#[derive(serde::Deserialize)]
struct Row {
    k: Option<i64>,
    v: Option<i64>,
}

impl Simulation {
    /// One thing that an operator or a reader might do.
    pub(super) async fn act(&self, runtime: &Runtime) {
        let names = self.design.borrow().names();
        let (action, name) =
            self.world.roll(|dice| (dice.u8(..20), &names[dice.usize(..names.len()).max(dice.usize(..names.len()))]));
        let Ok(job) = runtime.job(name) else { return };
        let outcome = match action {
            0..7 => {
                let mut design = self.design.borrow().clone();
                self.world.roll(|dice| design.change(dice, runtime.committed().epoch().0));
                self.apply(runtime, design).await
            }
            7..10 => job.set_rate(self.world.roll(|dice| [None, None, Some(0), Some(50)][dice.usize(..4)])).await,
            10 => job.pause().await,
            11 | 12 => job.resume().await,
            13 => job.reset_dropping(self.all_names()).await,
            14 => self.skip(runtime).await,
            15 => job.skip().await,
            16..18 => {
                self.add_records();
                Ok(())
            }
            _ => self.query(runtime).await,
        };
        self.tolerate(outcome);
    }

    pub(super) async fn apply(&self, runtime: &Runtime, design: Design) -> crate::Result<()> {
        let (graph, before) = (design.graph(), self.want(design));
        let outcome = runtime.apply(&graph, Apply::new().allow_drop(self.all_names())).await;
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Invalid) {
            self.want(before);
        }
        outcome.map(drop)
    }

    pub(super) fn add_records(&self) {
        let record = |dice: &mut fastrand::Rng| {
            let k = dice.i64(0..8);
            (dice.u8(..12) > 0).then(|| pick_row(dice, Some(k)))
        };
        let records: Vec<_> = self.world.roll(|dice| (0..dice.usize(1..12)).map(|_| record(dice)).collect());
        self.outside.lock().records.extend(records);
    }

    /// Faults and the state of a job may refuse a call. Nothing else may.
    pub(super) fn tolerate(&self, outcome: Result<(), Error>) {
        let Err(error) = outcome else { return };
        let is_fair = match error.kind() {
            ErrorKind::Invalid => ["since", "retain", "table"].iter().any(|cause| error.message().contains(cause)),
            ErrorKind::Internal => error.message().contains("a simulated panic"),
            ErrorKind::Corrupt | ErrorKind::Locked => false,
            _ => true,
        };
        if !is_fair {
            self.world.fail(format!("a call failed with {:?}: {error}", error.kind()));
        }
    }

    async fn skip(&self, runtime: &Runtime) -> crate::Result<()> {
        runtime.job(SOURCE)?.skip().await
    }

    fn pick_relation(&self) -> String {
        let relations = self.design.borrow().whole_relations();
        self.world.roll(|dice| relations[dice.usize(..relations.len()).max(dice.usize(..relations.len()))].clone())
    }

    async fn query(&self, runtime: &Runtime) -> crate::Result<()> {
        let name = self.pick_relation();
        runtime.job(&name)?;
        let answer = runtime.query(format!("select k, v from {name}")).run().await?;
        let rows = answer.rows()?.into_iter().map(|Row { k, v }| ((k, v), 1)).collect();
        self.check_seen("a query", &name, answer.epoch, &rows);
        Ok(())
    }

    /// Follows some relation until the subscription ends.
    pub(super) async fn subscribe(&self, runtime: &Runtime) -> crate::Result<()> {
        let (name, mut rows) = (self.pick_relation(), Rows::default());
        let (mut events, mut last) = (runtime.subscribe(&name).await?, (0, -1));
        while let Some(event) = events.next().await {
            match event? {
                Event::Through(epoch) => self.check_seen("a subscriber", &name, epoch, &rows),
                Event::Rows(changes) => {
                    for (Row { k, v }, diff) in changes.rows()? {
                        rows.add((k, v), diff);
                        let next = (changes.epoch(), diff.signum());
                        if next < std::mem::replace(&mut last, next) && rows.0.values().any(|weight| *weight < 0) {
                            self.world.fail(format!("a subscriber to `{name}` got epoch {} out of order", next.0));
                        }
                    }
                }
            }
            self.world.linger().await;
        }
        Ok(())
    }

    fn check_seen(&self, reader: &str, name: &str, epoch: u64, rows: &Rows) {
        if !self.audit.lock().has_held(name, Epoch(epoch), rows) {
            self.world.fail(format!("{reader} saw rows that `{name}` did not hold at epoch {epoch}: {rows:?}"));
        }
    }

    /// With the faults over and every hindrance lifted, each job must go live and all garbage must go.
    pub(super) async fn settle(&self, runtime: &Runtime) -> Result<(), String> {
        if let Ok(outcome) = timeout(SETTLING, self.lift_hindrances(runtime)).await {
            outcome.map_err(|error| format!("a call failed after the faults had stopped: {error}"))?;
        }
        let is_live = async || {
            let status = runtime.status().await;
            let is_done = |job: &crate::JobStatus| {
                job.state == State::Live && job.epoch == status.epoch && job.replacement.is_none()
            };
            status
                .jobs
                .iter()
                .find(|job| !is_done(job))
                .map_or(Ok(()), |job| Err(format!("it never went live: {job:#?}")))
        };
        self.eventually(is_live).await?;
        self.check_tables()?;
        let is_tidy = async || {
            let manifest = self.audit.lock().last.manifest.clone();
            let mut needed: Vec<_> =
                manifest.files().iter().map(|file| file.name()).chain([Name::Manifest(manifest.number)]).collect();
            let mut found: Vec<_> = self.disk.names().iter().filter_map(|name| Name::parse(name)).collect();
            needed.sort();
            found.sort();
            same(found, needed, || "files have leaked".into())
        };
        self.eventually(is_tidy).await?;
        runtime.shutdown().await.map_err(|error| format!("the shutdown failed: {error}"))?;

        let (audit, outside) = (self.audit.lock(), self.outside.lock());
        let source = audit.last.catalog.named(SOURCE).ok_or("the source is gone")?;
        let read = audit.jobs[&source.id].at(audit.last.epoch()).map(Rows::count);
        same(read, Some(outside.records.iter().flatten().count() as i64), || {
            "how many records the source has read".into()
        })?;
        let mut sinks = outside.deliveries.iter().filter(|(sink, _)| audit.last.catalog.jobs.contains_key(sink));
        sinks.try_for_each(|(sink, delivery)| {
            same(delivery.published, delivery.files.len(), || format!("the files of sink {sink}"))
        })
    }

    async fn lift_hindrances(&self, runtime: &Runtime) -> crate::Result<()> {
        self.eventually(async || runtime.health().map_err(|error| error.to_string())).await.map_err(Error::conflict)?;
        for writer in 0..WRITERS {
            while self.writers.borrow()[writer].is_waiting() {
                self.write(runtime, writer).await;
            }
        }
        let mut design = self.design.borrow().clone();
        design.runtime = "barrier_interval = '5ms'\nlog_retention = '300ms'".into();
        design.source_keys = "on_error = 'skip'".into();
        design.views.values_mut().for_each(|view| view.keys = "on_error = 'skip'".into());
        design
            .sinks
            .values_mut()
            .for_each(|sink| sink.since = sink.since.take().filter(|_| self.world.roll(fastrand::Rng::bool)));
        if self.apply(runtime, design.clone()).await.is_err() {
            design.sinks.values_mut().for_each(|sink| sink.since = None);
            self.apply(runtime, design.clone()).await?;
        }
        for name in design.names().iter().skip(super::design::TABLES.len()) {
            let job = runtime.job(name)?;
            job.resume().await?;
            if name != SOURCE {
                job.set_rate(None).await?;
            }
        }
        // A job that has lost its place cannot go on, and to reset it may need leave to drop rows.
        let committed = runtime.committed();
        if committed.progress.values().any(|progress| matches!(progress.phase, Phase::Lost { .. })) {
            drop(committed);
            self.apply(runtime, Design { views: [].into(), sinks: [].into(), ..design.clone() }).await?;
            design.sinks.values_mut().for_each(|sink| sink.since = None);
            self.apply(runtime, design).await?;
        }
        runtime.catch_up().await.map(drop)
    }

    async fn eventually(&self, holds: impl AsyncFn() -> Result<(), String>) -> Result<(), String> {
        let deadline = tokio::time::Instant::now() + SETTLING;
        loop {
            match holds().await {
                Err(_) if tokio::time::Instant::now() < deadline => sleep(Duration::from_millis(500)).await,
                outcome => return outcome,
            }
        }
    }
}
