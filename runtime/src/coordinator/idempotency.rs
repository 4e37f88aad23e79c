//! The idempotency keys of the last day's writes, kept as a pile of (digest, epoch, time).

use std::collections::{BTreeMap, VecDeque};
use std::iter::repeat_n;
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

/// A row of the pile.
type Row = (KeyDigest, Epoch, Time);

/// The keys of the writes that are committed, or are being committed.
#[derive(Default)]
pub(crate) struct Keys {
    epochs: BTreeMap<KeyDigest, Epoch>,
    oldest_first: VecDeque<(Time, KeyDigest)>,
    /// The rows that the latest commit retracts.
    retracted: Vec<Row>,
    /// The rows of forgotten keys that are still stored, because the commit that retracted them was given up.
    stale: Vec<Row>,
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
        self.stale.append(&mut self.retracted);
    }

    /// Remembers `new` and forgets those over a day old, and returns the change to the pile.
    pub fn update(&mut self, new: impl Iterator<Item = (KeyDigest, Epoch)>, now: Time) -> Chunk {
        self.retracted.clear();
        while let Some((time, key)) = self.oldest_first.pop_front_if(|(time, _)| time.plus(REMEMBERED) < now) {
            self.retracted.extend(self.epochs.remove(&key).map(|epoch| (key, epoch, time)));
        }
        let mut added = Vec::new();
        for (key, epoch) in new {
            self.epochs.insert(key, epoch);
            self.oldest_first.push_back((now, key));
            added.push((key, epoch, now));
        }
        // Stale rows must go before their keys come again. Until then they wait, since the disk may still be full.
        if !added.is_empty() {
            self.retracted.append(&mut self.stale);
        }
        let rows = || self.retracted.iter().chain(&added);
        let digests = BinaryArray::from_iter_values(rows().map(|(key, ..)| key.0));
        let epochs = Int64Array::from_iter_values(rows().map(|(_, epoch, _)| epoch.0.cast_signed()));
        let times = Int64Array::from_iter_values(rows().map(|(.., time)| time.0));
        let weights: Vec<i64> = repeat_n(-1, self.retracted.len()).chain(repeat_n(1, added.len())).collect();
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

    #[test]
    fn a_key_that_expired_in_an_abandoned_commit_is_retracted_when_it_comes_again() {
        let (mut keys, key, later) = (Keys::default(), KeyDigest::of("order-1"), Time(1).plus(REMEMBERED));
        keys.update([(key, Epoch(7))].into_iter(), Time(0));
        keys.update([].into_iter(), later);
        keys.forget_after(Epoch(7));
        assert!(keys.update([].into_iter(), later).is_empty(), "the commit after an abandoned one writes no run");

        let change = keys.update([(key, Epoch(8))].into_iter(), later);
        let numbers = |column: usize| change.columns()[column].as_primitive::<Int64Type>().values().to_vec();
        assert_eq!(change.weights().to_vec(), [-1, 1]);
        assert_eq!((numbers(1), numbers(2)), (vec![7, 8], vec![0, later.0]));
        assert_eq!(keys.epoch_of(key), Some(Epoch(8)));
    }
}
