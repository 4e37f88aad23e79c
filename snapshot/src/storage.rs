//! A flat folder of immutable files: all that a store asks of a disk.

use std::ops::Range;
use std::path::PathBuf;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::Result;

/// Files that are created whole, read and deleted.
#[async_trait]
pub trait Storage: Send + Sync {
    /// How a message names the file `name`.
    fn locate(&self, name: &str) -> String;

    /// Creates a file if there is none of that name. It appears whole or not at all, and is durable on return.
    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<()>;

    /// As [`Storage::create`], for a file that is unlikely to be read soon, or more than once.
    async fn create_uncached(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.create(name, parts).await
    }

    /// Creates a file that is not there from parts, which need not all be in memory. An error among them ends it.
    async fn create_in_parts(&self, name: &str, parts: BoxStream<'static, Result<Bytes>>) -> Result<()> {
        self.create(name, parts.try_collect().await?).await
    }

    /// Reads part of a file.
    async fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes>;

    /// Reads several parts of a file, and gives them in the same order. Neighbours may share one allocation.
    async fn read_many(&self, name: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let mut parts = Vec::with_capacity(ranges.len());
        for range in ranges {
            parts.push(self.read(name, range.clone()).await?);
        }
        Ok(parts)
    }

    /// Where a file can be read with no help from this value, if it is on a local disk.
    fn path(&self, _name: &str) -> Option<PathBuf> {
        None
    }

    /// The memory that it takes for buffers of its own.
    fn buffer_bytes(&self) -> u64 {
        0
    }

    /// The name and size of each file.
    async fn list(&self) -> Result<Vec<(String, u64)>>;

    /// Deletes a file if it is there. A crash may bring it back.
    async fn delete(&self, name: &str) -> Result<()>;

    /// Deletes those of some files that are there. After an error, any of them may be left.
    async fn delete_many(&self, names: &[String]) -> Result<()> {
        for name in names {
            self.delete(name).await?;
        }
        Ok(())
    }

    /// Storage that cannot lock out other processes has these, and a writer is fenced through them.
    fn notes(&self) -> Option<&dyn Notes> {
        None
    }

    /// Lets another writer in, though readers may still hold this value. Nothing is written after it.
    fn unlock(&self) {}
}

/// Small files that, unlike all others, are replaced.
#[async_trait]
pub trait Notes: Send + Sync {
    /// The note `name`, as the last write that has returned left it.
    async fn note(&self, name: &str) -> Result<Option<Note>>;

    /// Writes a note if it is still `earlier`. False means that it was not, perhaps because of this very write.
    async fn replace(&self, name: &str, earlier: Option<&Note>, text: Bytes) -> Result<bool>;
}

/// What a note holds at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// Its contents.
    pub text: Bytes,
    /// What the storage calls those contents.
    pub version: String,
}
