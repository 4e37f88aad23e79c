//! The feed of a source. Whatever goes wrong with the connector stops its rows, and never its barriers.

use std::convert::Infallible;
use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use weir_connectors::{Batch, Capture, OffsetChanges, Read, Rejected, Stuck, Transaction};
use weir_graph::Definition;
use weir_snapshot::{Chunk, Epoch};

use super::Feed;
use super::ledger::Ledger;
use super::reader::{Heard, Input, Inputs, read};
use crate::piles::OFFSETS;
use crate::{Committed, Fault, Harvest, Incarnation, News, Order, all_columns};

struct SourceFeed<'a> {
    feed: Feed<'a>,
    ledger: Ledger,
    /// The epoch being filled.
    epoch: Epoch,
    /// What is to be committed with it, beside its rows.
    harvest: Harvest,
    /// How much is in it, once anything is.
    bytes: Option<usize>,
    /// What gives it changes at each barrier, if it shares a slot.
    capture: Option<Arc<dyn Capture>>,
    /// The connector, while it is open.
    inputs: Option<Inputs<'a>>,
    is_reading: bool,
    /// Whether the epoch has all that it may take.
    is_full: bool,
    /// What waits for an epoch that has no rows in it.
    held: Option<Transaction>,
    stuck: Option<Stuck>,
    failures: u32,
}

pub(super) async fn run(
    feed: Feed<'_>,
    committed: Arc<Committed>,
    mut orders: mpsc::UnboundedReceiver<Order>,
) -> Result<Infallible, Fault> {
    let Incarnation { shared, job, number, .. } = feed.incarnation;
    let position = committed.position(job.id).expect("only a view that is scanning has no position");
    let ledger = Ledger::load(&feed.incarnation.store(), &committed, job.id, OFFSETS).await?;
    let partners: Vec<_> =
        committed.catalog.jobs.values().filter(|other| job.shares_slot_with(other)).cloned().collect();
    // A source runs for ever, and must not keep the files of the commit that it started from.
    drop(committed);
    let capture = || shared.environment.connectors.capture(job, &partners, *number, &ledger.values);
    let capture = (!partners.is_empty()).then(capture).transpose()?;
    let (harvest, bytes, inputs, is_reading, is_full, held, stuck, failures) = Default::default();
    let (epoch, mut acknowledged) = (position.next(), capture.as_ref().map(|_| position));
    let mut source =
        SourceFeed { feed, ledger, epoch, harvest, bytes, capture, inputs, is_reading, is_full, held, stuck, failures };
    loop {
        let commit = shared.committed.until(move |last| last.position(job.id).filter(|now| Some(*now) > acknowledged));
        tokio::select! {
            biased;
            epoch = commit, if acknowledged.is_some() => {
                source.capture.iter().for_each(|capture| capture.acknowledge(epoch));
                acknowledged = Some(epoch);
            }
            Some(order) = orders.recv() => source.obey(order).await?,
            Some(input) = source.next(), if source.is_reading && !source.is_full => source.take(input).await?,
            else => std::future::pending().await,
        }
    }
}

impl SourceFeed<'_> {
    async fn next(&mut self) -> Option<Result<(Heard, Input), Fault>> {
        let (incarnation, offsets, failures) = (self.feed.incarnation, &self.ledger.values, self.failures);
        self.inputs
            .get_or_insert_with(|| read(incarnation, self.capture.clone(), offsets.clone(), failures))
            .next()
            .await
    }

    async fn obey(&mut self, order: Order) -> Result<(), Fault> {
        match order {
            Order::Barrier(epoch, _) => {
                let (offsets, is_empty) = (&self.ledger.values, self.feed.bytes.is_none());
                if let Some(transaction) =
                    self.capture.as_ref().and_then(|capture| capture.take(epoch, offsets, is_empty))
                {
                    self.apply(transaction).await?;
                }
                self.ledger.end_epoch(&mut self.harvest);
                self.feed.end_epoch(epoch, std::mem::take(&mut self.harvest)).await;
                (self.epoch, self.bytes, self.is_full) = (epoch.next(), None, false);
                if let Some(transaction) = self.held.take() {
                    self.apply(transaction).await?;
                }
            }
            Order::Read(is_reading) => {
                self.capture.iter().for_each(|capture| capture.set_reading(is_reading));
                self.is_reading = is_reading;
            }
            Order::Skip(reply) => {
                let stuck = self.stuck.take();
                _ = reply.send(stuck.is_some());
                if let Some(Stuck { rejected, past }) = stuck {
                    self.pass(&[rejected], past, 0);
                    self.recovered();
                    self.inputs = None;
                }
            }
        }
        Ok(())
    }

    async fn take(&mut self, input: Result<(Heard, Input), Fault>) -> Result<(), Fault> {
        let input = input.map(|(heard, input)| {
            self.hear(heard);
            input
        });
        let waiting_on = match input {
            // So far it has only tried again.
            Ok(Input::Batch(batch)) if self.failures > 0 && is_empty(&batch) => return Ok(()),
            Ok(Input::Batch(batch)) => {
                if let Some(stuck) = self.send(*batch).await {
                    let Rejected { location, message, record } = &stuck.rejected;
                    let skip = format!("`weir job FILE {} skip`", self.feed.incarnation.job.name);
                    let help = if record.is_empty() {
                        format!("go on without what is missing, with {skip}")
                    } else {
                        format!(
                            "fix the record, pass it with {skip}, or set on_error = \"skip\" to send such records to weir_errors"
                        )
                    };
                    self.fail(format!("{location}: {message}\nhelp: {help}"));
                    self.stuck = Some(stuck);
                    return Ok(());
                }
                None
            }
            Ok(Input::Other(Read::Whole(transaction))) if transaction.clears && self.feed.bytes.is_some() => {
                (self.held, self.is_full) = (Some(transaction), true);
                self.feed.incarnation.report(News::Due(self.epoch));
                None
            }
            Ok(Input::Other(Read::Whole(transaction))) => self.apply(transaction).await.map(|()| None)?,
            Ok(Input::Other(Read::Pending { is_urgent })) => {
                self.fill(0);
                if is_urgent {
                    self.feed.incarnation.report(News::Due(self.epoch));
                }
                None
            }
            // It has not come to what failed it, if anything did, so that stands.
            Ok(Input::Other(Read::Later { waiting_on })) => {
                self.feed.incarnation.note(|activity| activity.waiting_on = Some(waiting_on));
                return Ok(());
            }
            Ok(Input::Other(Read::Idle { waiting_on })) => {
                self.feed.incarnation.note(|activity| activity.idle_reads += 1);
                waiting_on
            }
            Ok(Input::Other(_)) => unreachable!("records are decoded, and a program's rows are made records"),
            Err(fault) => {
                self.stuck = None;
                self.fail(fault.to_string());
                return Ok(());
            }
        };
        self.recovered();
        self.feed.incarnation.note(|activity| activity.waiting_on = waiting_on);
        Ok(())
    }

    /// Puts a batch in the open epoch, and returns the record that it is stuck on.
    async fn send(&mut self, Batch { rows, mut rejected, offsets, stuck, provenance }: Batch) -> Option<Stuck> {
        rejected.append(&mut self.feed.send_changes(self.epoch, &rows, provenance).await);
        self.pass(&rejected, offsets, rows.bytes());
        stuck
    }

    /// Puts all of a transaction in the open epoch. Half of one cannot be taken back, so an error is the whole job's.
    async fn apply(&mut self, Transaction { clears, mut parts }: Transaction) -> Result<(), Fault> {
        if clears {
            self.clear().await?;
        }
        loop {
            let next = self.feed.incarnation.shared.environment.io.run(move || (parts.next(), parts));
            let (Some(part), rest) = next.await else { return Ok(()) };
            self.send(part?).await;
            parts = rest;
        }
    }

    /// Deletes every row of the source's relation, in an epoch that has none so far.
    async fn clear(&mut self) -> Result<(), Fault> {
        let (incarnation @ Incarnation { shared, job, handle, .. }, before) =
            (self.feed.incarnation, self.epoch.previous());
        let committed = shared.committed.get_when(|last| last.position(job.id) >= Some(before)).await;
        let history = committed.history(job.id).ok_or_else(|| anyhow::anyhow!("it has been dropped"))?;
        let mut parts = history.scan(&incarnation.store(), before, history.start(), &all_columns(&job.schema));
        let keeps_values = matches!(&job.definition, Definition::Source(source) if source.keeps_values(&job.schema));
        while let Some(part) = parts.try_next().await? {
            let (rows, mut columns) = (part.chunk.negated(), part.chunk.columns().to_vec());
            columns.extend(keeps_values.then(|| new_null_array(&DataType::Binary, rows.len())));
            let deletes = Chunk::from_columns(columns, rows.weights().clone());
            let late = self.feed.send_changes(self.epoch, &deletes, None).await;
            handle.rows_rejected.add(late.len() as u64);
        }
        Ok(())
    }

    /// The watermark can move with no record, as when a partition has been idle for too long.
    fn hear(&mut self, (news, time): Heard) {
        let Some(gate) = &mut self.feed.gate else { return };
        let before = gate.watermark();
        news.into_iter().for_each(|news| gate.hear(news, time));
        if gate.watermark() != before {
            self.fill(0);
        }
    }

    /// Moves the offsets past some records, of which `rejected` are set aside and the others took `bytes`.
    fn pass(&mut self, rejected: &[Rejected], mut offsets: OffsetChanges, bytes: usize) {
        offsets.retain(|(key, value)| self.ledger.values.get(key) != value.as_ref());
        if rejected.is_empty() && offsets.is_empty() && self.feed.bytes.is_none() {
            return;
        }
        let error_bytes = self.feed.set_aside(rejected, &mut self.harvest);
        self.ledger.apply(offsets);
        self.fill(bytes + error_bytes);
    }

    /// Notes that the open epoch has something more in it, and so needs a barrier.
    fn fill(&mut self, mut bytes: usize) {
        let shared = &self.feed.incarnation.shared;
        if self.bytes.is_none() {
            self.feed.incarnation.report(News::Changed(self.epoch));
        }
        bytes += self.bytes.unwrap_or(0);
        self.bytes = Some(bytes);
        self.is_full = bytes >= shared.source_epoch_bytes();
        if self.is_full {
            self.feed.incarnation.report(News::Due(self.epoch));
        }
    }

    /// The epoch that holds the last of what has been read.
    fn last_filled(&self) -> Epoch {
        if self.bytes.is_some() { self.epoch } else { self.epoch.previous() }
    }

    /// Closes the connector. It is opened again after a while, in case the cause has been mended.
    fn fail(&mut self, cause: String) {
        let (incarnation, mut epoch) = (self.feed.incarnation, self.last_filled());
        (self.inputs, self.failures) = (None, self.failures.saturating_add(1));
        match incarnation.note(|activity| activity.stuck.clone()) {
            Some((since, known)) if known == cause => epoch = since,
            _ => tracing::error!("source `{}`: {cause}", incarnation.job.name),
        }
        incarnation.note(|activity| (activity.stuck, activity.waiting_on) = (Some((epoch, cause)), None));
    }

    fn recovered(&mut self) {
        (self.stuck, self.failures) = (None, 0);
        if self.feed.incarnation.note(|activity| activity.stuck.take()).is_some() {
            tracing::info!("source `{}` reads again", self.feed.incarnation.job.name);
        }
    }
}

fn is_empty(Batch { rows, rejected, offsets, stuck, .. }: &Batch) -> bool {
    rows.is_empty() && rejected.is_empty() && offsets.is_empty() && stuck.is_none()
}
