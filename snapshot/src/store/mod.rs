//! A store: the handle through which files are read and written, and commits are made.

mod backup;
mod garbage;
mod opening;
mod succession;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::backup::Copied;
use crate::cache::Cache;
use crate::fence::Fence;
use crate::file::{Lease, Released};
use crate::{CHUNK_BYTES, Damage, Error, FileInfo, Manifest, Name, Pool, Result, Sizes, Storage, Time};

/// A handle on a store, with the pool on which its blocking work runs.
#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    pool: Pool,
    reads_once: bool,
}

struct Shared {
    storage: Arc<dyn Storage>,
    sizes: Mutex<Sizes>,
    cache: Cache,
    has_committed: AtomicBool,
    next_file: AtomicU64,
    released: Arc<Released>,
    /// Files to delete, each with the time from which it may go.
    doomed: Mutex<BTreeSet<(Time, Name)>>,
    /// The same as `storage`, if that has been claimed.
    fence: OnceLock<Arc<Fence>>,
    damage: OnceLock<Error>,
    strain: Notify,
}

impl Store {
    /// A store that nothing is known of yet, to copy a commit into.
    pub fn new(storage: Arc<dyn Storage>, pool: Pool, sizes: Sizes) -> Self {
        let (has_committed, next_file, released, doomed, fence, damage, strain) = Default::default();
        let (cache, sizes) = (Cache::new(sizes.cache_bytes), Mutex::new(sizes));
        Self {
            shared: Arc::new(Shared {
                storage,
                sizes,
                cache,
                has_committed,
                next_file,
                released,
                doomed,
                fence,
                damage,
                strain,
            }),
            pool,
            reads_once: false,
        }
    }

    /// The same store, working on another pool.
    #[must_use]
    pub fn on(&self, pool: &Pool) -> Self {
        Self { pool: pool.clone(), ..self.clone() }
    }

    /// The same store, for a reader of logs that nothing will read after it.
    pub(crate) fn reading_once(&self) -> Self {
        Self { reads_once: true, ..self.clone() }
    }

    pub(crate) fn reads_once(&self) -> bool {
        self.reads_once
    }

    /// Waits until a lookup has been slowed by work that is left for compaction, unless one has since the last call.
    pub async fn strained(&self) {
        self.shared.strain.notified().await;
    }

    pub(crate) fn note_strain(&self) {
        self.shared.strain.notify_one();
    }

    /// The first damage that was found, or that it has been fenced. From then on nothing is written or deleted.
    pub fn intact(&self) -> Result<()> {
        self.shared.fence.get().map_or(Ok(()), |fence| fence.held())?;
        self.shared.damage.get().map_or(Ok(()), |damage| Err(damage.clone()))
    }

    /// Makes `manifest` the last commit. After a passing error, call it again with the same one.
    pub async fn commit(&self, manifest: &mut Manifest) -> Result<()> {
        self.intact()?;
        let newest = manifest.runs().map(|run| run.lease.file.number + 1).max();
        manifest.next_file = manifest.next_file.max(newest.unwrap_or(0));
        manifest.writer = self.shared.fence.get().map_or(0, |fence| fence.writer.id);
        let (name, bytes) = (Name::Manifest(manifest.number), manifest.encode());
        let (storage, file) = (&self.shared.storage, name.to_string());
        match storage.create(&file, vec![bytes.clone()]).await {
            // An earlier attempt may have landed, though it reported a failure.
            Err(exists @ Error::Exists { .. }) => match storage.read(&file, 0..bytes.len() as u64).await {
                Ok(found) if found == bytes => {}
                Err(error) if !matches!(error, Error::Damaged { .. }) => return Err(error),
                _ => return Err(exists),
            },
            created => created?,
        }
        self.shared.has_committed.store(true, Ordering::Relaxed);
        self.shared.released.lock().extend(manifest.number.checked_sub(1).map(Name::Manifest));
        Ok(())
    }

    /// The error for a file that is not as it was written.
    pub fn damaged(&self, name: Name, damage: Damage) -> Error {
        let error = Error::Damaged { file: self.shared.storage.locate(&name.to_string()), damage };
        self.shared.damage.get_or_init(|| error.clone());
        error
    }

    /// Lets another writer in. Nothing may be written through this store afterwards.
    pub fn unlock(&self) {
        self.shared.storage.unlock();
    }

    /// Where it is.
    pub fn location(&self) -> String {
        self.shared.storage.locate("")
    }

    /// The pool on which it works.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// How many blocks or merges one reader keeps in flight: enough for its pool, if memory allows.
    pub(crate) fn depth(&self) -> usize {
        self.pool.depth().min((self.sizes().sort_bytes / CHUNK_BYTES as u64).max(3) as usize)
    }

    /// The memory that its storage takes for buffers of its own.
    pub fn buffer_bytes(&self) -> u64 {
        self.shared.storage.buffer_bytes()
    }

    /// The sizes at which it works.
    pub fn sizes(&self) -> Sizes {
        *self.shared.sizes.lock()
    }

    /// Changes them, for the work that begins from now on.
    pub fn resize(&self, sizes: Sizes) {
        *self.shared.sizes.lock() = sizes;
        self.shared.cache.resize(sizes.cache_bytes);
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.shared.cache
    }

    /// Whether it is known to be the writer, which alone may create files.
    pub(crate) fn has_committed(&self) -> bool {
        self.shared.has_committed.load(Ordering::Relaxed)
    }

    pub(crate) fn storage(&self) -> &dyn Storage {
        &*self.shared.storage
    }

    /// The size of each of the store's own files.
    async fn list(&self) -> Result<BTreeMap<Name, u64>> {
        let listed = self.shared.storage.list().await?;
        Ok(listed.iter().filter_map(|(name, size)| Some((Name::parse(name)?, *size))).collect())
    }

    pub(crate) async fn read(&self, name: Name, range: Range<u64>) -> Result<Bytes> {
        self.shared.storage.read(&name.to_string(), range).await.map_err(|error| self.noting(name, error))
    }

    pub(crate) async fn read_many(&self, name: Name, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.shared.storage.read_many(&name.to_string(), ranges).await.map_err(|error| self.noting(name, error))
    }

    pub(crate) fn noting(&self, name: Name, error: Error) -> Error {
        if let Error::Damaged { damage, .. } = error { self.damaged(name, damage) } else { error }
    }

    pub(crate) async fn create_runs(&self, parts: Vec<Bytes>, checksum: u64, is_log: bool) -> Result<Arc<Lease>> {
        self.intact()?;
        let number = self.shared.next_file.fetch_add(1, Ordering::Relaxed);
        let file = FileInfo { number, bytes: parts.iter().map(|part| part.len() as u64).sum(), checksum };
        // Leased first, so that a create which fails or is abandoned leaves nothing behind.
        let lease = Lease::new(file, &self.shared.released);
        let (storage, name) = (self.storage(), file.name().to_string());
        let created = if is_log { storage.create_uncached(&name, parts) } else { storage.create(&name, parts) }.await;
        if let Err(error @ Error::NotDurable { .. }) = &created {
            self.shared.damage.get_or_init(|| error.clone());
        }
        created.map(|()| lease)
    }
}
