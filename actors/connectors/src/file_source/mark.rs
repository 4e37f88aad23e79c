//! How far one file has been read, and how to know that file again.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use weir_snapshot::Time;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::OffsetChanges;

/// The first byte of a stored [`Mark`]. The rest is postcard, which names nothing: to add, drop or reorder a field of
/// the types here, or to reorder variants, takes a new version.
const VERSION: u8 = 1;

/// The unit of hashing.
pub(super) const PAGE_BYTES: usize = 4096;

/// What the file system says of a file. While this stays the same, so do the contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) len: u64,
    pub(super) inode: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub(super) fn of(metadata: &Metadata) -> Self {
        Self { len: metadata.len(), inode: metadata.ino(), modified: (metadata.mtime(), metadata.mtime_nsec()) }
    }

    /// The stamp of an object, by a hash of its version. No other has grown from it.
    #[cfg(feature = "s3")]
    pub(super) fn of_version(len: u64, version: u64) -> Self {
        Self { len, inode: version, modified: (0, 0) }
    }

    pub(super) fn modified(self) -> Time {
        Time(self.modified.0.saturating_mul(1_000_000).saturating_add(self.modified.1 / 1_000))
    }

    /// Whether this is what appending to `earlier` would give.
    pub(super) fn grew_from(self, earlier: Self) -> bool {
        self.inode == earlier.inode && self.len > earlier.len
    }
}

/// One file's offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) read: Fingerprint,
    /// The newlines that were read, or in Parquet the rows.
    pub(super) lines: u64,
    pub(super) ending: Ending,
    pub(super) stamp: Stamp,
    /// Whether nothing is left to read for as long as the file has that stamp.
    pub(super) finished: bool,
    pub(super) standing: Standing,
}

/// How the last record that was read ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Ending {
    Newline,
    /// At the end of a file that was taken to be complete. Only a newline may follow.
    EndOfFile,
    /// It was refused before its end, and the rest of its line is still to be passed over.
    Refused,
}

/// Why a file is known to the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Standing {
    /// The source's path matches it.
    Listed,
    /// It was rotated to a name that the path does not match, and is followed there.
    Rotated,
    /// It is gone. Its mark stays, so that it is not read again if it comes back.
    Gone,
}

impl Mark {
    pub(super) fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![VERSION]).expect("a mark is plain data")
    }

    pub(super) fn decode(bytes: &[u8]) -> anyhow::Result<Self> {
        match bytes {
            [VERSION, rest @ ..] => postcard::from_bytes(rest).context("its stored offset is damaged"),
            _ => bail!("its stored offset is not of version {VERSION}"),
        }
    }

    /// The change that moves the file `name` to this mark.
    pub(super) fn as_change(&self, name: &str) -> OffsetChanges {
        vec![(name.to_owned(), Some(self.encode()))]
    }
}

/// Stands for a file's first `bytes` bytes, after decompression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub(super) bytes: u64,
    /// One of the file's [`heads`], by which to look a fingerprint up.
    pub(super) head: u64,
    /// Of all the pages before the tail.
    body: u64,
    /// Of the last whole page and what follows it.
    tail: u64,
}

impl Fingerprint {
    pub(super) fn tail_start(&self) -> u64 {
        tail_start(self.bytes)
    }
}

fn tail_start(bytes: u64) -> u64 {
    (bytes / PAGE_BYTES as u64).saturating_sub(1) * PAGE_BYTES as u64
}

/// Hashes of the first 1, 2, 4, … bytes of `start`, up to a page.
pub(super) fn heads(start: &[u8]) -> impl DoubleEndedIterator<Item = u64> {
    (0..=PAGE_BYTES.ilog2()).filter_map(|power| start.get(..1 << power)).map(xxh3_64)
}

/// Makes fingerprints, which do not depend on how the bytes were cut up. Pages are chained, so that it can go on
/// from a fingerprint having read only the tail again.
#[derive(Clone, Default)]
pub(super) struct Hasher {
    bytes: u64,
    head: u64,
    body: u64,
    tail: Vec<u8>,
}

impl Hasher {
    /// A hasher that takes all before the tail of `fingerprint` on trust.
    pub(super) fn at_tail_of(fingerprint: &Fingerprint) -> Self {
        Self { bytes: fingerprint.tail_start(), head: fingerprint.head, body: fingerprint.body, tail: Vec::new() }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            // Pages that cannot be part of the tail are hashed where they lie.
            if self.tail.len() == PAGE_BYTES && bytes.len() >= 2 * PAGE_BYTES {
                let (pages, rest) = bytes.split_at((bytes.len() / PAGE_BYTES - 1) * PAGE_BYTES);
                let pages_in_all = std::iter::once(&self.tail[..]).chain(pages.chunks(PAGE_BYTES));
                self.body = pages_in_all.fold(self.body, |body, page| xxh3_64_with_seed(page, body));
                self.bytes += pages.len() as u64;
                self.tail.clear();
                bytes = rest;
            }
            let (part, rest) = bytes.split_at(bytes.len().min(2 * PAGE_BYTES - self.tail.len()));
            self.tail.extend_from_slice(part);
            if self.bytes < PAGE_BYTES as u64 {
                self.head = heads(&self.tail).next_back().unwrap_or(0);
            }
            self.bytes += part.len() as u64;
            if self.tail.len() == 2 * PAGE_BYTES {
                self.body = xxh3_64_with_seed(&self.tail[..PAGE_BYTES], self.body);
                self.tail.drain(..PAGE_BYTES);
            }
            bytes = rest;
        }
        debug_assert!(self.bytes - self.tail.len() as u64 >= tail_start(self.bytes));
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        Fingerprint { bytes: self.bytes, head: self.head, body: self.body, tail: xxh3_64(&self.tail) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_does_not_depend_on_how_the_bytes_were_cut() {
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let bytes: Vec<u8> = (0..dice.usize(..12) * PAGE_BYTES + dice.usize(..3)).map(|_| dice.u8(..)).collect();
            let [small, large] = [100, dice.usize(1..40_000)].map(|step| {
                let mut hasher = Hasher::default();
                bytes.chunks(step).for_each(|part| hasher.update(part));
                hasher.fingerprint()
            });
            assert_eq!(small, large);
        }
    }
}
