//! A source's files as objects on S3.
//!
//! An object appears whole and never grows. One that is replaced is a file that was rewritten, which is fine if it
//! still starts with what was read.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use weir_snapshot::s3::{Bucket, Failure, Object, wait};
use xxhash_rust::xxh3::xxh3_64;

use super::handle::Handle;
use super::mark::Stamp;

/// How much one request fetches.
const WINDOW_BYTES: u64 = 2 << 20;

/// How many windows of an open object are kept. Parquet is read in several places at once.
const WINDOWS: usize = 3;

/// The objects that are `key`, or else below it, by their keys. Tools mark folders with empty ones, which are left out.
pub(super) fn list(bucket: &Bucket, key: &str, may_be_file: bool) -> Result<Vec<(String, Stamp)>, Failure> {
    if may_be_file && let Some(object) = wait(bucket.find(key))? {
        return Ok(vec![(key.to_owned(), stamp_of(&object))]);
    }
    let below = wait(bucket.list(key))?.into_iter().filter(|(_, object)| object.bytes > 0);
    Ok(below.map(|(rest, object)| (super::pattern::joined(key, &rest), stamp_of(&object))).collect())
}

/// Opens the object `key`, if it still has `stamp`.
pub(super) fn open(bucket: &Bucket, key: &str, stamp: Stamp) -> io::Result<Option<Arc<dyn Handle>>> {
    let object = OpenObject { bucket: bucket.clone(), key: key.to_owned(), stamp, windows: Mutex::default() };
    match object.read_at(&mut [0], 0) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        read => read.map(|_| Some(Arc::new(object) as _)),
    }
}

fn stamp_of(object: &Object) -> Stamp {
    Stamp::of_version(object.bytes, xxh3_64(object.version.as_bytes()))
}

struct OpenObject {
    bucket: Bucket,
    key: String,
    stamp: Stamp,
    /// By where they start, the one that was used last first.
    windows: Mutex<VecDeque<(u64, Bytes)>>,
}

impl OpenObject {
    fn window(&self, start: u64) -> io::Result<Bytes> {
        let kept = self.windows.lock().iter().find(|(kept, _)| *kept == start).map(|(_, bytes)| bytes.clone());
        let bytes = kept.map_or_else(|| self.fetch(start), Ok)?;
        let mut windows = self.windows.lock();
        windows.retain(|(kept, _)| *kept != start);
        windows.push_front((start, bytes.clone()));
        windows.truncate(WINDOWS);
        Ok(bytes)
    }

    fn fetch(&self, start: u64) -> io::Result<Bytes> {
        match wait(self.bucket.read(&self.key, Some(start..self.stamp.len.min(start + WINDOW_BYTES)))) {
            Ok((object, bytes)) if stamp_of(&object) == self.stamp => Ok(bytes),
            Ok(_) | Err(Failure::Missing) => {
                Err(io::Error::new(ErrorKind::UnexpectedEof, "it was replaced or deleted while it was being read"))
            }
            Err(failure) => Err(io::Error::other(failure)),
        }
    }
}

impl Handle for OpenObject {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        if position >= self.stamp.len {
            return Ok(0);
        }
        let skipped = position % WINDOW_BYTES;
        io::Read::read(&mut self.window(position - skipped)?.get(skipped as usize..).unwrap_or_default(), buffer)
    }

    fn stamp(&self) -> io::Result<Stamp> {
        Ok(self.stamp)
    }
}
