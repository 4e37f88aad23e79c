//! Reads every partition of a topic. It joins no group: its offsets are in Weir's commit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use weir_graph::{Format, KafkaStart, Schema, Template};
use weir_snapshot::{CHUNK_BYTES, CHUNK_ROWS, Time};

use super::decode::{Block, Message, next_at};
use super::{PATIENCE, Troubles, config};
use crate::records::Rules;
use crate::{Batch, Offsets, PartitionNews, Read, Rejected, Source, Stuck, Unread};

const DEFAULTS: [(&str, &str); 4] = [
    ("group.id", "weir"),
    ("fetch.wait.max.ms", "100"),
    ("fetch.queue.backoff.ms", "10"),
    ("queued.max.messages.kbytes", "16384"),
];

/// An offset that has expired must be an error, never a silent jump.
const FIXED: [(&str, &str); 3] =
    [("enable.auto.commit", "false"), ("auto.offset.reset", "error"), ("enable.partition.eof", "true")];

/// How often the brokers are asked for new partitions, which also shows that they are there.
const REFRESH: Duration = Duration::from_secs(3);

/// How long to wait for messages that are known to be coming.
const WAIT: Duration = Duration::from_millis(50);

/// The key of the topic's hash among the offsets. Its name may come from the environment, and then is never stored.
const TOPIC: &str = "topic";

impl ConsumerContext for Troubles {}

pub(crate) struct KafkaSource {
    consumer: BaseConsumer<Troubles>,
    settings: weir_graph::KafkaSource,
    topic: String,
    rules: Arc<Rules>,
    once: bool,
    stored: Offsets,
    partitions: BTreeMap<i32, Partition>,
    ready: VecDeque<Read>,
    refreshed: Option<Instant>,
    /// What the watermark has yet to be told, if the source has one.
    news: Option<Vec<PartitionNews>>,
}

struct Partition {
    name: String,
    /// Where it ended when it was first seen.
    first_end: i64,
    /// Whether all of it has been fetched, and whether the watermark has been told so.
    is_at_end: bool,
    is_told: bool,
    /// When its last message was written.
    written: Time,
}

impl KafkaSource {
    pub(crate) fn open(
        source: &weir_graph::Source,
        settings: &weir_graph::KafkaSource,
        schema: &Schema,
        offsets: &Offsets,
        once: bool,
    ) -> Result<Self> {
        let troubles = || Troubles::new(&settings.brokers, settings.options.values().chain([&settings.topic]));
        let consumer = config(&settings.brokers, &DEFAULTS, &settings.options, &FIXED)?.create_with_context(troubles());
        Ok(Self {
            consumer: consumer.map_err(|error| troubles().explain("cannot start", &error))?,
            settings: settings.clone(),
            topic: settings.topic.expand()?,
            rules: Rules::new(source, schema).with_dates(settings.date_format.as_ref(), &settings.epoch_unit)?.into(),
            once,
            stored: offsets.clone(),
            partitions: BTreeMap::new(),
            ready: VecDeque::new(),
            refreshed: None,
            news: schema.watermark.map(|_| Vec::new()),
        })
    }

    fn failed(&self, error: &KafkaError) -> anyhow::Error {
        // Reasons are given only to one who polls.
        std::iter::from_fn(|| self.consumer.poll(Duration::ZERO)).take(100).for_each(drop);
        self.consumer.context().explain(&format!("cannot read the topic `{}`", self.settings.topic), error)
    }

    fn name(&self, partition: i32) -> String {
        partition_name(&self.settings.topic, partition, &self.stored)
    }

    /// Begins to read the partitions that are new.
    fn refresh(&mut self) -> Result<()> {
        let metadata =
            self.consumer.fetch_metadata(Some(&self.topic), PATIENCE).map_err(|error| self.failed(&error))?;
        let topic = metadata.topics().first().context("the brokers said nothing of the topic")?;
        if let Some(code) = topic.error() {
            bail!("cannot read the topic `{}`: {}", self.settings.topic, RDKafkaErrorCode::from(code));
        }
        let numbers = || topic.partitions().iter().map(|partition| partition.id());
        let is_first_start =
            self.partitions.is_empty() && numbers().all(|number| !self.stored.contains_key(&self.name(number)));
        let hash = xxhash_rust::xxh3::xxh3_64(self.topic.as_bytes()).to_le_bytes().to_vec();
        if self.stored.get(TOPIC).is_some_and(|stored| *stored != hash) {
            bail!(
                "`{}` is not the topic that the offsets are of; put that back, or reset the source",
                self.settings.topic
            );
        }
        let (mut assigned, mut gaps) = (TopicPartitionList::new(), Vec::new());
        let mut offsets = vec![(TOPIC.to_owned(), Some(hash))];
        for number in numbers().filter(|number| !self.partitions.contains_key(number)).collect::<Vec<_>>() {
            let (low, high) =
                self.consumer.fetch_watermarks(&self.topic, number, PATIENCE).map_err(|error| self.failed(&error))?;
            let name = self.name(number);
            let next = match (self.stored.get(&name), self.settings.start) {
                (Some(stored), _) => i64::from_le_bytes(stored[..].try_into().context("its stored offset is damaged")?),
                (None, KafkaStart::Latest) if is_first_start => high,
                (None, KafkaStart::Time(micros)) if is_first_start => self.first_at(number, micros)?.unwrap_or(high),
                (None, _) => low,
            };
            gaps.extend((next < low || next > high).then(|| gap(&name, next, low, high)));
            offsets.extend(next_at(&name, next));
            assigned.add_partition_offset(&self.topic, number, Offset::Offset(next))?;
            self.partitions.insert(
                number,
                Partition { name, first_end: high, is_at_end: next >= high, is_told: false, written: Time(0) },
            );
        }
        self.refreshed = Some(Instant::now());
        if assigned.count() > 0 {
            self.consumer.incremental_assign(&assigned).map_err(|error| self.failed(&error))?;
            self.ready.push_back(Read::decoded(Batch { stuck: gaps.into_iter().next(), ..Batch::of_offsets(offsets) }));
        }
        Ok(())
    }

    fn first_at(&self, partition: i32, micros: i64) -> Result<Option<i64>> {
        let mut asked = TopicPartitionList::new();
        asked.add_partition_offset(&self.topic, partition, Offset::Offset((micros / 1000).max(0)))?;
        let found = self.consumer.offsets_for_times(asked, PATIENCE).map_err(|error| self.failed(&error))?;
        Ok(found.elements().first().and_then(|found| found.offset().to_raw()).filter(|offset| *offset >= 0))
    }

    /// Takes what has been fetched, and makes a block for each partition.
    fn poll(&mut self, max_rows: usize) -> Result<()> {
        let (mut blocks, mut bytes, mut count) = (BTreeMap::<i32, Vec<Message>>::new(), 0, 0);
        let wait = if self.is_at_end() { Duration::ZERO } else { WAIT };
        while count < max_rows.min(CHUNK_ROWS) && bytes < CHUNK_BYTES {
            let message = match self.consumer.poll(if count == 0 { wait } else { Duration::ZERO }) {
                None => break,
                Some(Ok(message)) => message,
                Some(Err(KafkaError::PartitionEOF(number))) => {
                    self.partitions.entry(number).and_modify(|partition| partition.is_at_end = true);
                    continue;
                }
                // One broker's connection has dropped. The client mends that, and a refresh fails if it cannot.
                Some(Err(error)) if is_passing(&error) => continue,
                Some(Err(error)) => return Err(self.failed(&error)),
            };
            let Some(partition) = self.partitions.get_mut(&message.partition()) else { continue };
            let (offset, milliseconds) = (message.offset(), message.timestamp().to_millis());
            (partition.is_at_end, partition.is_told) = (self.once && offset + 1 >= partition.first_end, false);
            if !self.once || offset < partition.first_end {
                // Of a message that was there from the first, only its own time says when the partition grew.
                let own = milliseconds.filter(|_| offset < partition.first_end);
                partition.written = own.map_or_else(now, |milliseconds| Time(milliseconds.saturating_mul(1000)));
                (bytes, count) = (bytes + message.payload_len() + message.key_len(), count + 1);
                let (key, value) = (message.key().map(Into::into), message.payload().map(Into::into));
                blocks.entry(message.partition()).or_default().push(Message { offset, milliseconds, key, value });
            } else if self.is_at_end() {
                break;
            }
        }
        for (partition, messages) in blocks {
            let (is_debezium, count) = (self.settings.format == Format::DebeziumJson, messages.len());
            let name = self.partitions[&partition].name.clone();
            let block = Block { rules: self.rules.clone(), is_debezium, partition, name, messages };
            self.ready.push_back(Read::Records { count, decode: Box::new(|| Ok(block.decode())) });
        }
        Ok(())
    }

    fn is_at_end(&self) -> bool {
        self.partitions.values().all(|partition| partition.is_at_end)
    }

    /// Tells the watermark which partitions have more to read. All that was fetched before has been given.
    fn survey(&mut self) {
        let Some(news) = &mut self.news else { return };
        let unread = self.partitions.values().filter(|partition| !partition.is_told);
        news.push(PartitionNews::Survey(
            unread.map(|partition| Unread { partition: partition.name.clone(), first: None }).collect(),
        ));
        for partition in self.partitions.values_mut().filter(|partition| partition.is_at_end && !partition.is_told) {
            partition.is_told = true;
            news.push(PartitionNews::Drained {
                partition: partition.name.clone(),
                written: partition.written,
                is_last_read: false,
            });
        }
    }
}

impl Source for KafkaSource {
    fn read(&mut self, max_rows: usize) -> Result<Read> {
        if self.ready.is_empty() {
            if self.refreshed.is_none_or(|then| !self.once && then.elapsed() >= REFRESH) {
                self.refresh()?;
            }
            self.survey();
            if self.ready.is_empty() && !(self.once && self.is_at_end()) {
                self.poll(max_rows.max(1))?;
            }
        }
        let is_idle =
            self.partitions.values().all(|partition| partition.is_at_end && (partition.is_told || self.news.is_none()));
        let nothing =
            || if is_idle { Read::Idle { waiting_on: None } } else { Read::decoded(Batch::of_offsets(Vec::new())) };
        Ok(self.ready.pop_front().unwrap_or_else(nothing))
    }

    fn partitions(&mut self) -> Vec<PartitionNews> {
        self.news.as_mut().map(std::mem::take).unwrap_or_default()
    }
}

/// The key of a partition's offset. One that is stored keeps its key, since the same topic may come to be written in
/// another way, as when its name moves to the environment.
fn partition_name(topic: &Template, partition: i32, stored: &Offsets) -> String {
    let ending = format!(", partition {partition}");
    let name = format!("{topic}{ending}");
    if stored.contains_key(&name) {
        return name;
    }
    stored.keys().find(|key| key.ends_with(&ending)).cloned().unwrap_or(name)
}

fn is_passing(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{AllBrokersDown, BrokerTransportFailure, OperationTimedOut, Resolve};
    matches!(error.rdkafka_error_code(), Some(AllBrokersDown | BrokerTransportFailure | OperationTimedOut | Resolve))
}

/// A partition that no longer has the offset to read next. Passing it goes on at the oldest that it has.
fn gap(name: &str, next: i64, low: i64, high: i64) -> Stuck {
    let message = if next < low {
        format!(
            "the offset has expired: the {} messages before offset {low} were deleted before they were read",
            low - next
        )
    } else {
        format!("the offset is out of range: the partition ends at {high}, so the topic was made anew or lost messages")
    };
    Stuck {
        rejected: Rejected { location: format!("{name}, offset {next}"), message, record: String::new() },
        past: next_at(name, low),
    }
}

fn now() -> Time {
    Time(SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_outlive_a_new_spelling_of_their_topic() {
        let stored = Offsets::from(
            ["clicks, partition 1", "clicks, partition 10", TOPIC].map(|key| (key.to_owned(), Vec::new())),
        );
        let name = |partition| partition_name(&Template::from("${TOPIC}"), partition, &stored);
        assert_eq!([1, 10, 0].map(name), ["clicks, partition 1", "clicks, partition 10", "${TOPIC}, partition 0"]);
    }
}
