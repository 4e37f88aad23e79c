//! Turns messages into rows.

use std::sync::Arc;

use chrono::DateTime;
use weir_graph::Type;

use crate::records::json::{self, Record};
use crate::records::{ChunkBuilder, MAX_RECORD_BYTES, MAX_RECORD_MIB, Origin, Rules, shown};
use crate::value::bytea_text;
use crate::{Batch, OffsetChanges, Rejected};

/// The columns that a message has of itself, whatever its value holds.
const OWN_COLUMNS: [&str; 4] = ["_key", "_partition", "_offset", "_timestamp"];

pub(super) struct Message {
    pub offset: i64,
    pub milliseconds: Option<i64>,
    pub key: Option<Vec<u8>>,
    /// Nothing for a tombstone.
    pub value: Option<Vec<u8>>,
}

/// Messages of one partition, in order.
pub(super) struct Block {
    pub rules: Arc<Rules>,
    pub is_debezium: bool,
    pub partition: i32,
    /// The key of its offset.
    pub name: String,
    pub messages: Vec<Message>,
}

/// The change by which the partition `name` is next read at `offset`.
pub(super) fn next_at(name: &str, offset: i64) -> OffsetChanges {
    vec![(name.into(), Some(offset.to_le_bytes().into()))]
}

impl Block {
    pub fn decode(self) -> Batch {
        let rules = self.rules.clone();
        let mut builder = ChunkBuilder::new(&rules, &rules.spelling, 0);
        let place = |name| rules.columns.iter().position(|column| column.name == name);
        let [key_column, partition_column, offset_column, time_column] = OWN_COLUMNS.map(place);
        let is_keyed_by_text = key_column.is_some_and(|key| rules.key == [key]);
        let reads_text = key_column.is_some_and(|key| rules.columns[key].ty != Type::Bytea);
        let records = self.messages.iter().map(|message| match &message.key {
            Some(key) if reads_text && str::from_utf8(key).is_err() => {
                Record::Bad("the message's key is not UTF-8; declare `_key bytea`".into())
            }
            _ => self.record(message, is_keyed_by_text),
        });
        let numbers = json::decode(records, &mut builder, |number, row| {
            let Message { offset, milliseconds, key, .. } = &self.messages[number];
            if let Some(column) = key_column {
                let text = |key| if reads_text { String::from_utf8_lossy(key) } else { bytea_text(key).into() };
                row[column] = key.as_deref().map(text);
            }
            if let Some(column) = partition_column {
                row[column] = Some(self.partition.to_string().into());
            }
            if let Some(column) = offset_column {
                row[column] = Some(offset.to_string().into());
            }
            if let Some(column) = time_column {
                row[column] =
                    milliseconds.and_then(DateTime::from_timestamp_millis).map(|time| time.to_rfc3339().into());
            }
        });
        let end = self.messages.last().map(|last| next_at(&self.name, last.offset + 1)).unwrap_or_default();
        let (rows, bad) = builder.finish();
        bad.into_batch(rows, Origins { block: self, numbers }, end, &rules)
    }

    fn record<'a>(&self, message: &'a Message, is_keyed_by_text: bool) -> Record<'a> {
        let text = |bytes: &'a [u8]| match (str::from_utf8(bytes), bytes) {
            _ if bytes.len() > MAX_RECORD_BYTES => {
                Err(format!("the message is longer than the limit of {MAX_RECORD_MIB} MiB"))
            }
            (_, [0, ..]) => {
                Err("the message starts with a zero byte, as those for a schema registry do; only JSON can be read"
                    .into())
            }
            (text, _) => text.map_err(|_| "the message is not UTF-8".to_owned()),
        };
        let record = match (&message.value, &message.key) {
            (Some(value), _) => text(value).map(if self.is_debezium { Record::Debezium } else { Record::Insert }),
            // Debezium's follows the delete itself.
            (None, _) if self.is_debezium || self.rules.key.is_empty() => Ok(Record::Nothing),
            (None, Some(_)) if is_keyed_by_text => Ok(Record::Delete("{}")),
            (None, Some(key)) => text(key).map(Record::Delete),
            (None, None) => Err("the message has neither a key nor a value".into()),
        };
        record.unwrap_or_else(Record::Bad)
    }
}

struct Origins {
    block: Block,
    /// Each row's message.
    numbers: Vec<usize>,
}

impl Origin for Origins {
    fn partition(&self) -> &str {
        &self.block.name
    }

    fn reject(&mut self, row: usize, message: String) -> Rejected {
        let Message { offset, key, value, .. } = &self.block.messages[self.numbers[row]];
        let record = shown(value.as_ref().or(key.as_ref()).map_or(&[], Vec::as_slice));
        Rejected { location: format!("{}, offset {offset}", self.block.name), message, record }
    }

    fn after(&self, row: usize) -> OffsetChanges {
        next_at(&self.block.name, self.block.messages[self.numbers[row]].offset + 1)
    }
}
