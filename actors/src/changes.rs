//! A relation's net changes, epoch by epoch, as sinks and subscriptions read them.
//!
//! They follow a name. While the view behind it is failed they hold, and then get the whole span as one change. When
//! the name moves to a rebuilt view they get new minus old, from wherever they stand.

use std::sync::Arc;

use anyhow::anyhow;
use arrow::array::BooleanArray;
use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{SinkExt, StreamExt, TryStreamExt};
use weir_graph::{JobId, Schema};
use weir_snapshot::{ALL, Chunk, Epoch, History, Projection, Store, Sum};

use crate::{Committed, Fault, Shared, all_columns};

/// One item of [`follow`].
#[derive(Debug)]
pub enum Change {
    /// Part of an epoch's net change. Its retractions come first.
    Rows(Epoch, Chunk),
    /// All changes through this epoch have been given, and they lead to the contents of this relation.
    Through(Epoch, JobId),
    /// There is nothing more in the last commit, which is of this epoch.
    Idle(Epoch),
}

/// Where to follow from.
pub struct Start {
    /// The name to follow.
    pub name: String,
    /// The columns that the reader expects.
    pub schema: Schema,
    /// A commit in which `relation` can be read after `position`.
    pub committed: Arc<Committed>,
    /// What the name meant at `position`.
    pub relation: JobId,
    /// The last epoch that the reader has, or none to begin with the contents.
    pub position: Option<Epoch>,
    /// The sink that reads, whose pin may keep more of the log than is offered to others.
    pub sink: Option<JobId>,
}

/// The changes from `start` on, for ever. It ends only after an error.
pub fn follow(shared: Arc<Shared>, start: Start) -> BoxStream<'static, Result<Change, Fault>> {
    let (out, changes) = mpsc::channel(0);
    let store = shared.store.on(&shared.environment.foreground.pool);
    let mut follower = Follower { shared, store, columns: all_columns(&start.schema), at: start, out };
    let produce = async move {
        let Err(fault) = Fault::catch(follower.run()).await;
        drop(follower.out.send(Err(fault)).await);
    };
    stream::select(changes, stream::once(produce).filter_map(|()| std::future::ready(None))).boxed()
}

struct Follower {
    shared: Arc<Shared>,
    store: Store,
    columns: Projection,
    at: Start,
    out: mpsc::Sender<Result<Change, Fault>>,
}

impl Follower {
    async fn run(&mut self) -> Result<std::convert::Infallible, Fault> {
        let mut latest = self.at.committed.clone();
        loop {
            let Some(named) = latest.successor(self.at.relation, &self.at.name) else {
                return Err(anyhow!("`{}` has been dropped", self.at.name).into());
            };
            // A reader that stalls must not keep the files of every other relation.
            latest = Arc::new(latest.with_rows_of(&[self.at.relation, named]));
            // A subscription pins nothing, so a view that was swapped out may live on only in the commit held here.
            if latest.history(self.at.relation).is_some() {
                self.at.committed = latest.clone();
            }
            if named == self.at.relation {
                self.catch_up(Epoch(u64::MAX)).await?;
            } else {
                self.catch_up(latest.progress[&named].named_at.previous()).await?;
                self.move_to(&latest, named).await?;
            }
            self.give(Change::Idle(latest.epoch())).await;
            let seen = latest.manifest.number;
            latest = self.shared.committed.get_when(|last| last.manifest.number > seen).await;
        }
    }

    /// Gives what the held commit has of the relation, up to `limit`.
    async fn catch_up(&mut self, limit: Epoch) -> Result<(), Fault> {
        let (committed, relation) = (self.at.committed.clone(), self.at.relation);
        let (Some(history), Some(last)) = (committed.history(relation), committed.position(relation)) else {
            return Ok(());
        };
        let Some(mut position) = self.at.position else {
            if last <= limit && committed.failed_by(relation, last).is_none() {
                self.give_contents(history, last).await?;
                self.reach(last).await;
            }
            return Ok(());
        };
        // Only append-only rows are stored for longer than they are offered.
        if position < history.oldest_since() && !(history.is_append_only() && self.has_pinned(position.next())) {
            let (name, oldest) = (&self.at.name, history.oldest_since());
            return Err(Fault::expired(name, position, oldest));
        }
        let last = last.min(limit);
        while position < last {
            let next = position.next();
            let Some(healthy) = committed.next_healthy(relation, next).filter(|epoch| *epoch <= last) else { break };
            if healthy > next {
                self.give_sum(&history.change(next..=healthy), healthy).await?;
                position = healthy;
            } else {
                let failing =
                    committed.failures(relation).map(|(_, failure)| failure.from).filter(|from| *from > next).min();
                position =
                    self.give_epochs(history, next, failing.map_or(last, |from| last.min(from.previous()))).await?;
            }
            self.reach(position).await;
        }
        Ok(())
    }

    /// Whether the reader is a sink that keeps the relation's log from `epoch` on.
    fn has_pinned(&self, epoch: Epoch) -> bool {
        let Start { committed, relation, sink, .. } = &self.at;
        let Some(sink) = sink.and_then(|sink| committed.catalog.jobs.get(&sink)) else { return false };
        let mut pins = committed.pins_ahead(sink).chain(committed.pin(sink, 0).map(|pin| (sink.inputs[0].id, pin)));
        pins.any(|(pinned, first)| pinned == *relation && first <= epoch)
    }

    /// Gives the difference between what the reader has and the relation that now bears the name.
    async fn move_to(&mut self, latest: &Arc<Committed>, named: JobId) -> Result<(), Fault> {
        if !have_same_columns(&latest.catalog.jobs[&named].schema, &self.at.schema) {
            let sink = self.at.sink.and_then(|sink| latest.catalog.jobs.get(&sink));
            let help = sink.map(|sink| format!("\nhelp: `weir job FILE {} reset` sends all its rows again", sink.name));
            let (name, help) = (&self.at.name, help.unwrap_or_default());
            return Err(anyhow!("the columns of `{name}` have changed, so its readers must be reset{help}").into());
        }
        let (Some(new), Some(epoch)) = (latest.history(named), latest.position(named)) else { return Ok(()) };
        if Some(epoch) < self.at.position
            || epoch < latest.progress[&named].named_at
            || latest.failed_by(named, epoch).is_some()
        {
            return Ok(());
        }
        let mut difference = new.contents(epoch);
        let old = self.at.committed.history(self.at.relation).filter(|old| old.position().is_some());
        if let (Some(position), Some(old)) = (self.at.position, old) {
            difference = difference.minus(old.rewound_to(position));
        }
        self.give_sum(&difference, epoch).await?;
        (self.at.committed, self.at.relation) = (latest.clone(), named);
        self.reach(epoch).await;
        Ok(())
    }

    async fn give_contents(&mut self, history: &History, epoch: Epoch) -> Result<(), Fault> {
        let mut parts = history.scan(&self.store, epoch, history.start(), &self.columns);
        while let Some(part) = parts.try_next().await? {
            self.give_rows(epoch, &part.chunk).await;
        }
        Ok(())
    }

    /// Gives epochs from `first` towards `last`, none of them failed, and returns how far it came.
    async fn give_epochs(&mut self, history: &History, first: Epoch, last: Epoch) -> Result<Epoch, Fault> {
        let mut parts = history.read_log(&self.store, first..=last, &self.columns);
        let (mut open, mut held, mut bytes) = (None, Vec::new(), 0);
        while let Some(part) = parts.try_next().await? {
            for (epoch, rows) in part.into_epochs() {
                if let Some(ended) = open.replace(epoch).filter(|ended| *ended != epoch) {
                    self.give_net(ended, std::mem::take(&mut held)).await;
                    self.reach(ended).await;
                    bytes = 0;
                }
                if history.is_append_only() {
                    self.give_rows(epoch, &rows).await;
                    continue;
                }
                bytes += rows.bytes() as u64;
                held.push(rows);
                if bytes > self.store.sizes().merge_bytes {
                    drop(held);
                    self.give_sum(&history.change(epoch..=epoch), epoch).await?;
                    return Ok(epoch);
                }
            }
        }
        self.give_net(open.unwrap_or(last), held).await;
        Ok(last)
    }

    /// Gives a change that fits in memory.
    async fn give_net(&mut self, epoch: Epoch, chunks: Vec<Chunk>) {
        let net = Chunk::concat(&chunks).consolidated();
        for sign in [-1, 1] {
            self.give_rows(epoch, &with_sign(&net, sign)).await;
        }
    }

    /// Gives a change of any size. It is read twice, so that its retractions come first.
    async fn give_sum(&mut self, change: &Sum, epoch: Epoch) -> Result<(), Fault> {
        for sign in [-1, 1] {
            let mut parts = change.read(&self.store, ALL, &self.columns);
            while let Some(part) = parts.try_next().await? {
                self.give_rows(epoch, &with_sign(&part.chunk, sign)).await;
            }
        }
        Ok(())
    }

    async fn give_rows(&mut self, epoch: Epoch, rows: &Chunk) {
        for rows in rows.split_copies() {
            self.give(Change::Rows(epoch, rows)).await;
        }
    }

    async fn reach(&mut self, epoch: Epoch) {
        self.at.position = Some(epoch);
        self.give(Change::Through(epoch, self.at.relation)).await;
    }

    async fn give(&mut self, change: Change) {
        self.out.send(Ok(change)).await.expect("the receiver is dropped together with this future");
    }
}

fn have_same_columns(a: &Schema, b: &Schema) -> bool {
    let [a, b] = [a, b].map(|schema| schema.columns.iter().map(|column| (&column.name, &column.ty)));
    a.eq(b)
}

fn with_sign(rows: &Chunk, sign: i64) -> Chunk {
    rows.filter(&BooleanArray::from(rows.weights().iter().map(|weight| weight.signum() == sign).collect::<Vec<_>>()))
}
