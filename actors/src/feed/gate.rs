//! Where a table or a source with a watermark drops its late rows: once, before its log.
//!
//! Each row is judged by the rows before it alone, so batches and epochs make no difference.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, TimestampMicrosecondArray};
use arrow::datatypes::TimestampMicrosecondType;
use arrow::util::display::array_value_to_string;
use weir_connectors::json::RowEncoder;
use weir_connectors::{PartitionNews, Provenance, Rejected, Unread};
use weir_graph::{Job, Schema, Watermark};
use weir_snapshot::{Chunk, Result, Store, Time};

use super::ledger::Ledger;
use super::partitions::Partitions;
use crate::piles::PARTITIONS;
use crate::{Committed, Harvest};

pub(super) struct Gate {
    schema: Schema,
    column: usize,
    settings: Watermark,
    partitions: Partitions,
    ledger: Ledger,
    /// Starts each stored name, so that what was stored under another column is not taken for this one's.
    prefix: String,
}

impl Gate {
    /// The gate of `job` as of a commit, if it has a watermark.
    pub async fn load(job: &Job, store: &Store, committed: &Committed) -> Result<Option<Self>> {
        let (Some(settings), Some(column)) = (job.definition.watermark(), job.schema.watermark) else {
            return Ok(None);
        };
        let mut ledger = Ledger::load(store, committed, job.id, PARTITIONS).await?;
        let prefix = format!("{column} ");
        let own = |(key, value): (&String, &Vec<u8>)| Some((key.strip_prefix(&prefix)?.to_owned(), value.clone()));
        let stored = ledger.values.iter().filter_map(own).collect();
        let stale = ledger.values.keys().filter(|key| !key.starts_with(&prefix));
        ledger.apply(stale.map(|key| (key.clone(), None)).collect());
        let partitions = Partitions::new(settings.idle_timeout, committed.progress[&job.id].watermark, &stored);
        Ok(Some(Self { schema: job.schema.clone(), column, settings: settings.clone(), partitions, ledger, prefix }))
    }

    pub fn watermark(&self) -> Option<i64> {
        self.partitions.watermark()
    }

    pub fn hear(&mut self, news: PartitionNews, now: Time) {
        match news {
            PartitionNews::Survey(unread) => {
                let first = |Unread { partition, first }| {
                    let time = first.and_then(|row| self.times(&row).iter().next().flatten());
                    (partition, time.and_then(self.reach(now)))
                };
                self.partitions.survey(unread.into_iter().map(first).collect(), now);
            }
            PartitionNews::Drained { partition, written, is_last_read } => {
                self.partitions.drain(&partition, written, is_last_read);
            }
            PartitionNews::Ended(partition) => self.partitions.end(&partition),
        }
    }

    /// Parts `rows` into those that go on and those that are late.
    ///
    /// With a key, each row that goes on gets a last column, the watermark that it met: only the relation's operator
    /// knows how old a row it would replace or delete.
    pub fn admit(&mut self, rows: &Chunk, mut provenance: Option<Provenance>, now: Time) -> (Chunk, Vec<Rejected>) {
        if rows.is_empty() {
            return (rows.clone(), Vec::new());
        }
        let partition = provenance.as_mut().map(|of| std::mem::take(&mut of.partition)).unwrap_or_default();
        let (floor, mut own, mut first) = (self.watermark(), self.partitions.own(&partition), None);
        let (times, has_key) = (self.times(rows), self.schema.key.is_some());
        let (mut met, mut late) = (Vec::with_capacity(rows.len()), Vec::new());
        let reached_by = self.reach(now);
        for (row, (time, weight)) in times.iter().zip(rows.weights()).enumerate() {
            let watermark = own.max(floor).unwrap_or(i64::MIN);
            met.push(watermark);
            match time {
                // Of such a delete only the key is read.
                _ if has_key && *weight < 0 => {}
                Some(time) if time < watermark => late.push(row),
                _ => {}
            }
            let reached = time.filter(|_| *weight > 0).and_then(&reached_by);
            (own, first) = (own.max(reached), first.or(reached));
        }
        if let (Some(first), Some(last)) = (first, own) {
            self.partitions.read(&partition, first, last, self.delay());
        }

        if late.is_empty() && !has_key {
            return (rows.clone(), Vec::new());
        }
        let met = TimestampMicrosecondArray::from(met).with_data_type(rows.columns()[self.column].data_type().clone());
        let rejected = self.reject(rows, &late, &met, provenance);
        let mut is_on_time = vec![true; rows.len()];
        late.into_iter().for_each(|row| is_on_time[row] = false);
        let mut columns = rows.columns().to_vec();
        columns.extend(has_key.then(|| Arc::new(met) as _));
        (Chunk::from_columns(columns, rows.weights().clone()).filter(&BooleanArray::from(is_on_time)), rejected)
    }

    /// Puts this epoch's changes in `harvest`.
    pub fn end_epoch(&mut self, harvest: &mut Harvest) {
        let changes = self.partitions.take_changes().into_iter();
        self.ledger.apply(changes.map(|(name, value)| (format!("{}{name}", self.prefix), value)).collect());
        self.ledger.end_epoch(harvest);
    }

    fn reject(
        &self,
        rows: &Chunk,
        late: &[usize],
        met: &TimestampMicrosecondArray,
        mut provenance: Option<Provenance>,
    ) -> Vec<Rejected> {
        let (encoder, name) = (RowEncoder::new(&self.schema.columns, rows.columns()), &self.settings.column);
        let reject = |&row: &usize| {
            let [time, watermark] =
                [self.times(rows), met].map(|times| array_value_to_string(times, row).unwrap_or_default());
            let message = format!("the row is late: `{name}` is {time}, and the watermark had reached {watermark}");
            if let Some(provenance) = &mut provenance {
                return (provenance.reject)(row, message);
            }
            let (mut record, location) = (Vec::new(), if rows.weights()[row] > 0 { "an insert" } else { "a delete" });
            encoder.object(row, &mut record);
            Rejected { location: location.into(), message, record: String::from_utf8_lossy(&record).into_owned() }
        };
        late.iter().map(reject).collect()
    }

    /// Where a row of a given time takes the watermark, unless it is too far ahead to be believed.
    fn reach(&self, now: Time) -> impl Fn(i64) -> Option<i64> + use<> {
        let (latest, delay) = (self.settings.max_ahead.map_or(i64::MAX, |ahead| now.plus(ahead).0), self.delay());
        move |time| (time <= latest).then(|| time.saturating_sub(delay))
    }

    fn delay(&self) -> i64 {
        Time(0).plus(self.settings.delay).0
    }

    fn times<'a>(&self, rows: &'a Chunk) -> &'a TimestampMicrosecondArray {
        rows.columns()[self.column].as_primitive::<TimestampMicrosecondType>()
    }
}
