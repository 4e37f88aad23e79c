//! What can go wrong with a store, by what the caller must do about it.

use std::path::Path;

/// The result of a call that touches storage.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of storage. Each names the file or the folder.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what each field is")]
pub enum Error {
    /// The bytes are not those that were written. Restore a backup.
    #[error("{file} {damage}")]
    Damaged { file: String, damage: Damage },
    /// Another process has the store open.
    #[error("{folder} is locked by another Weir process")]
    Locked { folder: String },
    /// Another process has opened the store since, and this one may never write to it again.
    #[error("{folder} has been taken over by another Weir process")]
    Fenced { folder: String },
    /// A file of that name is there already.
    #[error("{file} was written by another process")]
    Exists { file: String },
    /// There is no room. The call can be repeated.
    #[error("{file} could not be written: the disk is full")]
    Full { file: String },
    /// The call failed, though a create may have landed. It can be repeated.
    #[error("{file}: {cause}")]
    Unavailable { file: String, cause: String },
    /// The disk may have lost a write, and reading back would not tell. Nothing more may be acknowledged.
    #[error("{file} could not be made durable: {cause}")]
    NotDurable { file: String, cause: String },
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Full { .. } | Self::Unavailable { .. })
    }

    /// Whether the file is not there.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Damaged { damage: Damage::Missing, .. })
    }
}

pub(crate) fn unavailable(path: &Path, cause: &dyn std::error::Error) -> Error {
    Error::Unavailable { file: path.display().to_string(), cause: cause.to_string() }
}

/// How a stored file differs from what was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what each is")]
pub enum Damage {
    #[error("is missing")]
    Missing,
    #[error("is truncated: it has {found} bytes of {expected}")]
    Truncated { found: u64, expected: u64 },
    #[error("has trailing bytes: {found} bytes where {expected} were written")]
    TrailingBytes { found: u64, expected: u64 },
    #[error("is damaged: its checksum does not match")]
    Checksum,
    #[error("has an unknown required section, {tag:?}, so it needs a newer Weir")]
    UnknownSection { tag: String },
    #[error("has the newer format version {found}, and this Weir reads up to {supported}")]
    NewerVersion { found: u32, supported: u32 },
    #[error("is damaged: {0}")]
    Malformed(String),
}

impl Damage {
    /// Refuses a file that is not as long as it was written.
    pub(crate) fn check_length(found: u64, expected: u64) -> Result<(), Self> {
        match found.cmp(&expected) {
            std::cmp::Ordering::Less => Err(Self::Truncated { found, expected }),
            std::cmp::Ordering::Greater => Err(Self::TrailingBytes { found, expected }),
            std::cmp::Ordering::Equal => Ok(()),
        }
    }

    /// Bytes that passed their checksum and still make no sense.
    pub fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }
}
