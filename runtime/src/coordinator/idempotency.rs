//! The idempotency keys of the last day's writes, kept as a pile of (digest, epoch, time).

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, BinaryArray, Int64Array};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use weir_actors::Committed;
use weir_snapshot::{ALL, Chunk, Epoch, PileId, Projection, Result, Store, Time};
use xxhash_rust::xxh3::xxh3_128;

use super::COORDINATOR;

pub(super) const KEYS: PileId = PileId(COORDINATOR, 0);

const REMEMBERED: Duration = Duration::from_hours(24);

/// Stands for a key, so that keys of any length cost the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyDigest([u8; 16]);

impl KeyDigest {
    pub fn of(key: &str) -> Self {
        Self(xxh3_128(key.as_bytes()).to_le_bytes())
    }
}

/// The keys of the writes that are committed, or are being committed.
#[derive(Default)]
pub(crate) struct Keys {
    epochs: BTreeMap<KeyDigest, Epoch>,
    oldest_first: VecDeque<(Time, KeyDigest)>,
}

impl Keys {
    pub async fn load(store: &Store, committed: &Committed) -> Result<Self> {
        let mut keys = Self::default();
        let Some(pile) = committed.manifest.piles.get(&KEYS) else { return Ok(keys) };
        let mut parts = pile.contents().read(store, ALL, &Projection::All);
        while let Some(part) = parts.try_next().await? {
            let columns = part.chunk.columns();
            let number = |column: usize, row| columns[column].as_primitive::<Int64Type>().value(row);
            for (row, digest) in columns[0].as_binary::<i32>().iter().flatten().enumerate() {
                let digest = KeyDigest(digest.try_into().unwrap_or_default());
                keys.epochs.insert(digest, Epoch(number(1, row).cast_unsigned()));
                keys.oldest_first.push_back((Time(number(2, row)), digest));
            }
        }
        keys.oldest_first.make_contiguous().sort_unstable();
        Ok(keys)
    }

    /// The epoch of the write that had this key.
    pub fn epoch_of(&self, key: KeyDigest) -> Option<Epoch> {
        self.epochs.get(&key).copied()
    }

    /// Forgets the keys of a commit that was given up.
    pub fn forget_after(&mut self, committed: Epoch) {
        while let Some((_, key)) = self.oldest_first.pop_back_if(|(_, key)| self.epochs[key] > committed) {
            self.epochs.remove(&key);
        }
    }

    /// Remembers `new` and forgets those over a day old, and returns the change to the pile.
    pub fn update(&mut self, new: impl Iterator<Item = (KeyDigest, Epoch)>, now: Time) -> Chunk {
        let mut rows = Vec::new();
        while let Some((time, key)) = self.oldest_first.pop_front_if(|(time, _)| time.plus(REMEMBERED) < now) {
            rows.extend(self.epochs.remove(&key).map(|epoch| (key, epoch, time, -1)));
        }
        for (key, epoch) in new {
            self.epochs.insert(key, epoch);
            self.oldest_first.push_back((now, key));
            rows.push((key, epoch, now, 1));
        }
        let digests = BinaryArray::from_iter_values(rows.iter().map(|row| row.0.0));
        let epochs = Int64Array::from_iter_values(rows.iter().map(|row| row.1.0.cast_signed()));
        let times = Int64Array::from_iter_values(rows.iter().map(|row| row.2.0));
        let weights: Vec<i64> = rows.iter().map(|row| row.3).collect();
        Chunk::from_columns(vec![Arc::new(digests), Arc::new(epochs), Arc::new(times)], weights)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_remembered_for_a_day_and_then_retracted() {
        let (mut keys, key) = (Keys::default(), KeyDigest::of("order-1"));
        let added = keys.update([(key, Epoch(7))].into_iter(), Time(0));
        assert!(keys.update([].into_iter(), Time(0).plus(REMEMBERED)).is_empty());
        assert_eq!(keys.epoch_of(key), Some(Epoch(7)));
        assert_eq!(keys.update([].into_iter(), Time(1).plus(REMEMBERED)), added.negated());
        assert_eq!(keys.epoch_of(key), None);
    }
}
