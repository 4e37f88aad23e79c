//! The files of a store, and the leases that keep them.
//!
//! Every [`Run`](crate::Run) holds its file. So whatever can still read a file keeps it, whether that is the manifest,
//! a query on an older one, or a job that has not committed yet; and one that nothing holds is garbage.

use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The name of a file in a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    /// A manifest, by its number.
    Manifest(u64),
    /// A file of runs, by its number.
    Runs(u64),
}

impl Name {
    /// `None` for a file that is not the store's.
    pub fn parse(name: &str) -> Option<Self> {
        let parsed = match name.split_once('.')? {
            (number, "manifest") => Self::Manifest(number.parse().ok()?),
            (number, "runs") => Self::Runs(number.parse().ok()?),
            _ => return None,
        };
        (parsed.to_string() == name).then_some(parsed)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manifest(number) => write!(f, "{number:016}.manifest"),
            Self::Runs(number) => write!(f, "{number:016}.runs"),
        }
    }
}

/// What a manifest knows of a file of runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileInfo {
    /// Its number.
    pub number: u64,
    /// Its size.
    pub bytes: u64,
    /// The xxHash64 of all of it.
    pub checksum: u64,
}

impl FileInfo {
    /// Its name.
    pub fn name(&self) -> Name {
        Name::Runs(self.number)
    }
}

/// The files that nothing holds any more.
pub(crate) type Released = Mutex<Vec<Name>>;

/// A hold on a file.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Lease {
    pub file: FileInfo,
    #[serde(skip)]
    released: Weak<Released>,
}

impl Lease {
    pub fn new(file: FileInfo, released: &Arc<Released>) -> Arc<Self> {
        Arc::new(Self { file, released: Arc::downgrade(released) })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(released) = self.released.upgrade() {
            released.lock().push(self.file.name());
        }
    }
}
