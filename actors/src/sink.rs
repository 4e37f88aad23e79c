//! A sink's job. It reads committed epochs only, and delivers each exactly once: it stages, commits its position with
//! the receipt, and then publishes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep_until};
use weir_connectors::{Changes, Sink};
use weir_graph::{Column, Definition, FileSink, JobId, SinkConnector, SinkMode};
use weir_snapshot::{ALL, Chunk, Epoch};

use crate::changes::{Change, Start, follow};
use crate::scanner::{Scanned, Scanner};
use crate::{Committed, Fault, Incarnation, News, Phase, Progress, Scan, Seal, all_columns};

/// How often a sink with nothing to send commits that it has moved on, which lets go of its input's log.
const IDLE_COMMITS: Duration = Duration::from_secs(1);

struct SinkJob<'a> {
    incarnation: &'a Incarnation,
    /// Away on another thread during a call.
    connector: Option<(Box<dyn Sink>, OwnedMutexGuard<()>)>,
    columns: Arc<[Column]>,
    roll: Duration,
    /// Whether each file replaces the last with the whole contents.
    is_snapshot: bool,
    relation: JobId,
    /// Whether there is something to stage.
    has_rows: bool,
    next_roll: Instant,
    last_commit: Instant,
}

pub(crate) async fn run(incarnation: &Incarnation, committed: Arc<Committed>) -> Result<Infallible, Fault> {
    let Incarnation { shared, job, handle, .. } = incarnation;
    let Definition::Sink(definition) = &job.definition else { unreachable!("only a sink's job runs this") };
    let progress = committed.progress[&job.id].clone();
    drop(committed);
    let turn = handle.sink_turn.clone().lock_owned().await;
    let (connectors, opened, receipt) = (shared.environment.connectors.clone(), job.clone(), progress.receipt.clone());
    let connector =
        shared.environment.io.run(move || connectors.sink(&opened, receipt.as_deref()).map(|sink| (sink, turn)));
    let is_snapshot = matches!(definition.connector, SinkConnector::File(FileSink { mode: SinkMode::Snapshot, .. }));
    let mut sink = SinkJob {
        incarnation,
        connector: Some(connector.await?),
        columns: job.schema.columns.clone().into(),
        roll: definition.roll,
        is_snapshot,
        relation: job.inputs[0].id,
        // Its file may have been removed since, or be from before a restore.
        has_rows: is_snapshot,
        next_roll: Instant::now(),
        last_commit: Instant::now(),
    };
    incarnation.note(|activity| {
        activity.published = progress.phase.position().filter(|_| !sink.has_rows).zip(Some(sink.relation))
    });
    let position = match progress.phase {
        Phase::Snapshot { scans } if !is_snapshot => sink.scan(progress.snapshot_epoch, scans).await?,
        phase => phase.position(),
    };
    sink.follow(position, progress.snapshot_epoch).await
}

impl SinkJob<'_> {
    /// Sends the contents at `epoch`, at the job's pace. If there are none, since the view was failed then or was
    /// swapped out before it got there, it returns no position, and the first that there are will be sent whole.
    async fn scan(&mut self, epoch: Epoch, scans: Vec<Scan>) -> Result<Option<Epoch>, Fault> {
        let Incarnation { shared, job, .. } = self.incarnation;
        let has_contents = shared.committed.until(|last| match last.position(self.relation) {
            Some(position) if position >= epoch => Some(last.failed_by(self.relation, epoch).is_none()),
            _ => (last.successor(self.relation, &job.inputs[0].name) != Some(self.relation)).then_some(false),
        });
        if !has_contents.await && scans[0].rows_done == 0 {
            return Ok(None);
        }
        let mut scanner = Scanner::start(self.incarnation, epoch, scans, vec![all_columns(&job.schema)]).await?;
        let first_roll = Instant::now() + self.roll;
        loop {
            let scanned = tokio::select! {
                biased;
                scanned = scanner.next() => Some(scanned?),
                () = sleep_until(first_roll.max(self.next_roll)), if self.has_rows => None,
            };
            match scanned {
                Some(Scanned::Rows(_, rows)) => self.write(epoch, rows).await?,
                Some(Scanned::Done) => return Ok(Some(epoch)),
                Some(Scanned::Marker(scans)) => self.incarnation.note(|activity| activity.scans = Some(scans)),
                None => self.commit(Phase::Snapshot { scans: scanner.scans().to_vec() }, epoch).await?,
            }
        }
    }

    async fn follow(&mut self, mut position: Option<Epoch>, snapshot_epoch: Epoch) -> Result<Infallible, Fault> {
        let Incarnation { shared, job, handle, .. } = self.incarnation;
        // The contents that are sent first must be no older than those which the job was created to send.
        let committed = shared.committed.until(|last| {
            let named = last.successor(self.relation, &job.inputs[0].name);
            (position.is_some() || last.position(named?) >= Some(snapshot_epoch)).then(|| last.clone())
        });
        let committed = committed.await;
        let mut saved =
            committed.progress.get(&job.id).and_then(|progress| progress.phase.position()).zip(Some(self.relation));
        let (name, schema) = (job.inputs[0].name.clone(), job.schema.clone());
        let start = Start { name, schema, committed, relation: self.relation, position, sink: Some(job.id) };
        let mut changes = follow(shared.clone(), start);
        // A file ends only where an epoch does.
        let (mut is_between_epochs, mut idle_at) = (true, None);
        loop {
            self.incarnation.note(|activity| activity.written_through = position);
            let unsaved =
                position.filter(|epoch| is_between_epochs && (self.has_rows || saved != Some((*epoch, self.relation))));
            let due_at = if self.has_rows { self.next_roll } else { self.last_commit + IDLE_COMMITS };
            // While there is more to read, it is read first, within reason: that makes fewer and larger files.
            let due_at =
                if idle_at.is_some() { due_at } else { due_at.max(self.last_commit + self.roll.max(IDLE_COMMITS)) };
            // Only once it has read as far as it is hurried, so that what is left goes in one file.
            let is_awaited = |epoch| Some(epoch) <= idle_at && saved.is_none_or(|saved| saved.0 <= epoch);
            let hurried = shared.catch_up_to.wait(|epoch| epoch.is_some_and(is_awaited));
            let change = tokio::select! {
                biased;
                () = hurried, if unsaved.is_some() => None,
                () = handle.is_hurried.wait(|is_hurried| *is_hurried), if unsaved.is_some() && idle_at.is_some() => None,
                () = sleep_until(due_at), if unsaved.is_some() => None,
                change = changes.next() => change.transpose()?,
            };
            if let Some(change) = &change {
                idle_at = if let Change::Idle(epoch) = change { Some(*epoch) } else { None };
            }
            match (change, unsaved) {
                (Some(Change::Rows(epoch, rows)), _) => {
                    is_between_epochs = false;
                    self.write(epoch, rows).await?;
                }
                (Some(Change::Through(epoch, relation)), _) => {
                    (position, self.relation, is_between_epochs) = (Some(epoch), relation, true);
                }
                (Some(Change::Idle(_)), _) if self.has_rows => {}
                (Some(Change::Idle(_)), _) => self.incarnation.note(|activity| activity.fault = None),
                (None, None) => unreachable!("the changes end only after an error"),
                (None, Some(position)) => {
                    self.commit(Phase::Log { position }, position).await?;
                    saved = Some((position, self.relation));
                }
            }
        }
    }

    async fn write(&mut self, epoch: Epoch, rows: Chunk) -> Result<(), Fault> {
        self.has_rows = true;
        self.incarnation.handle.rows_in.add(rows.len() as u64);
        if self.is_snapshot { Ok(()) } else { self.send(epoch, rows).await }
    }

    async fn send(&mut self, epoch: Epoch, rows: Chunk) -> Result<(), Fault> {
        self.incarnation.handle.rows_out.add(rows.len() as u64);
        for rows in rows.split_copies() {
            let changes = Changes::new(epoch, self.columns.clone(), rows);
            self.call(move |sink| sink.write(&changes)).await?;
        }
        Ok(())
    }

    /// Sends the relation's contents at `epoch`. Its log since then is pinned, so they can be worked back to.
    async fn send_contents(&mut self, epoch: Epoch) -> Result<(), Fault> {
        let committed = self.incarnation.shared.committed.get();
        let history =
            committed.history(self.relation).ok_or_else(|| anyhow::anyhow!("its input has been swapped out"))?;
        let (store, columns) = (self.incarnation.store(), all_columns(&self.incarnation.job.schema));
        let mut parts = if history.is_append_only() {
            history.scan(&store, epoch, history.start(), &columns)
        } else {
            history.rewound_to(epoch).read(&store, ALL, &columns)
        };
        while let Some(part) = parts.try_next().await? {
            self.send(epoch, part.chunk).await?;
        }
        Ok(())
    }

    async fn commit(&mut self, phase: Phase, through: Epoch) -> Result<(), Fault> {
        let mut receipt = None;
        if std::mem::take(&mut self.has_rows) {
            if self.is_snapshot {
                self.send_contents(through).await?;
            }
            receipt = Some(self.call(move |sink| sink.stage(through.0)).await?);
            self.next_roll = Instant::now() + self.roll;
        }
        let seal = Seal { receipt: receipt.clone(), reads: Some(self.relation), ..Seal::new(phase.clone()) };
        self.incarnation.report(News::Sealed(seal));
        let id = self.incarnation.job.id;
        let is_saved =
            |progress: &Progress| progress.phase == phase && (receipt.is_none() || progress.receipt == receipt);
        self.incarnation.shared.committed.wait(|last| last.progress.get(&id).is_some_and(is_saved)).await;
        self.last_commit = Instant::now();
        if let Some(receipt) = receipt {
            self.call(move |sink| sink.publish(&receipt)).await?;
        }
        self.incarnation
            .note(|activity| (activity.fault, activity.published) = (None, phase.position().zip(Some(self.relation))));
        Ok(())
    }

    async fn call<T: Send + 'static>(
        &mut self,
        call: impl FnOnce(&mut dyn Sink) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let mut connector = self.connector.take().expect("calls are made one at a time");
        let pool = &self.incarnation.shared.environment.io;
        let (result, connector) = pool.run(move || (call(connector.0.as_mut()), connector)).await;
        self.connector = Some(connector);
        Ok(result?)
    }
}
