//! How a store with no lock passes from one writer to the next, and how a reader knows that it has the true manifest.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::fence::{Fence, claim_of};
use crate::{Error, Manifest, Name, Pool, Result, Sizes, Storage, Store, Tag, Writer};

/// Each writer numbers its files of runs from a multiple of this that is its own, so rivals never want the same name.
const FILES_PER_WRITER: u64 = 1_000_000_000;

/// Each loss of the race for a manifest is to a different writer, which has been fenced by it.
const ATTEMPTS: usize = 8;

impl Store {
    /// The note that names the writer of a store.
    pub const WRITER: &str = "writer";

    /// Opens a store to write it. If the storage has no lock, the writer before is fenced: from now on it completes no
    /// commit. That takes a commit of its own, which changes nothing else.
    pub async fn take_over(
        storage: Arc<dyn Storage>,
        pool: Pool,
        sizes: Sizes,
        known: &[Tag],
        writer: Writer,
    ) -> Result<(Self, Option<Manifest>)> {
        let Some(fence) = Fence::claim(&storage, Self::WRITER, writer).await? else {
            return Self::open(storage, pool, sizes, known).await;
        };
        let mut attempt = 1;
        loop {
            let store = Self::behind(fence.clone(), pool.clone(), sizes);
            let Some(mut manifest) = store.recover(known).await? else { return Ok((store, None)) };
            manifest.number += 1;
            manifest.next_file = store.skip_files_to_multiple_of(FILES_PER_WRITER);
            match store.commit(&mut manifest).await {
                // The writer before had one more manifest on its way.
                Err(Error::Exists { .. }) if attempt < ATTEMPTS => attempt += 1,
                committed => {
                    committed?;
                    store.inherit_garbage().await?;
                    return Ok((store, Some(manifest)));
                }
            }
        }
    }

    /// A store to copy a commit into. If the storage has no lock, whoever has the claim in `note` is fenced.
    pub async fn claim(storage: Arc<dyn Storage>, pool: Pool, note: &'static str, writer: Writer) -> Result<Self> {
        Ok(match Fence::claim(&storage, note, writer).await? {
            Some(fence) => Self::behind(fence, pool, Sizes::default()),
            None => Self::new(storage, pool, Sizes::default()),
        })
    }

    /// Whether `manifest`, which has just been read, was a commit. A writer that wakes long after it was fenced can
    /// put one in the place of a manifest that has been collected, but never in the last place.
    pub(super) async fn is_genuine(&self, manifest: &Manifest) -> Result<bool> {
        let Some(notes) = self.storage().notes() else { return Ok(true) };
        if notes.note(Self::WRITER).await?.is_none_or(|note| note.text == claim_of(manifest.writer)) {
            return Ok(true);
        }
        let later = Name::Manifest(manifest.number.saturating_add(1))..Name::Runs(0);
        Ok(self.list().await?.range(later).next().is_none())
    }

    /// A store on storage that has been claimed.
    fn behind(fence: Arc<Fence>, pool: Pool, sizes: Sizes) -> Self {
        let store = Self::new(fence.clone(), pool, sizes);
        store.shared.fence.get_or_init(|| fence);
        store
    }

    /// Numbers new files from the next multiple of `span`, which it returns.
    fn skip_files_to_multiple_of(&self, span: u64) -> u64 {
        let first = (self.shared.next_file.load(Ordering::Relaxed) / span + 1) * span;
        self.shared.next_file.store(first, Ordering::Relaxed);
        first
    }
}
