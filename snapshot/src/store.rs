//! A store: opening it at its last commit, committing, and collecting what no commit needs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::cache::Cache;
use crate::fence::Fence;
use crate::file::{Lease, Released};
use crate::{CHUNK_BYTES, Damage, Error, FileInfo, Manifest, Name, Pool, Result, Sizes, Storage, Tag, Time};

/// How much of its newest files a store checks whole when it opens. The rest is checked block by block, when read.
const CHECKED_ON_OPENING: u64 = 64 << 20;

/// How often to look again when the newest manifest is collected between the listing and the read.
const OPEN_ATTEMPTS: usize = 20;

/// The most files to delete in one call.
const DELETED_AT_ONCE: usize = 1000;

/// How long a reader may take to list a store that has no lock, and still find the manifest that it saw.
const MANIFEST_GRACE: Duration = Duration::from_secs(60);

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

    /// Opens a store and writes nothing. It returns the last commit, if there ever was one.
    /// `known` are the opaque sections that the caller understands.
    pub async fn open(
        storage: Arc<dyn Storage>,
        pool: Pool,
        sizes: Sizes,
        known: &[Tag],
    ) -> Result<(Self, Option<Manifest>)> {
        let mut attempt = 1;
        loop {
            let store = Self::new(storage.clone(), pool.clone(), sizes);
            match store.recover(known).await {
                Err(error) if error.is_missing() && attempt < OPEN_ATTEMPTS => attempt += 1,
                Ok(Some(manifest)) if !store.is_genuine(&manifest).await? => {
                    if attempt >= OPEN_ATTEMPTS {
                        return Err(Error::Unavailable {
                            file: store.location(),
                            cause: "its writer keeps changing".into(),
                        });
                    }
                    attempt += 1;
                }
                recovered => return Ok((store, recovered?)),
            }
        }
    }

    /// The last commit, if there is one, with no look at the files that it names.
    pub async fn last_manifest(&self, known: &[Tag]) -> Result<Option<Manifest>> {
        self.read_last_manifest(&self.list().await?, known).await
    }

    async fn read_last_manifest(&self, sizes: &BTreeMap<Name, u64>, known: &[Tag]) -> Result<Option<Manifest>> {
        let Some((&name, &size)) = sizes.range(..Name::Runs(0)).next_back() else { return Ok(None) };
        let bytes = self.read(name, 0..size).await?;
        let manifest = Manifest::decode(&bytes, known).map_err(|damage| self.damaged(name, damage))?;
        if name != Name::Manifest(manifest.number) {
            return Err(self.damaged(name, Damage::malformed("it holds another commit than its name says")));
        }
        Ok(Some(manifest))
    }

    pub(crate) async fn recover(&self, known: &[Tag]) -> Result<Option<Manifest>> {
        let mut sizes = self.list().await?;
        let Some(mut manifest) = self.read_last_manifest(&sizes, known).await? else {
            // The first manifest is written before any run, so this was a store.
            let lost = Error::Damaged { file: self.shared.storage.locate("*.manifest"), damage: Damage::Missing };
            return if sizes.is_empty() { Ok(None) } else { Err(lost) };
        };
        let unused = if let Some((Name::Runs(last), _)) = sizes.last_key_value() { last + 1 } else { 0 };
        self.shared.next_file.store(unused.max(manifest.next_file), Ordering::Relaxed);

        let mut leases = BTreeMap::new();
        sizes.remove(&Name::Manifest(manifest.number));
        for file in manifest.files() {
            match sizes.remove(&file.name()) {
                Some(found) => {
                    Damage::check_length(found, file.bytes).map_err(|damage| self.damaged(file.name(), damage))?
                }
                // A listing can miss a file that was created while it was being made.
                None => drop(self.read(file.name(), file.bytes.saturating_sub(1)..file.bytes).await?),
            }
            leases.insert(file.number, Lease::new(file, &self.shared.released));
        }
        manifest.runs_mut().for_each(|run| run.lease = leases[&run.lease.file.number].clone());
        sizes.into_keys().for_each(|garbage| self.doom(garbage, manifest.time));
        Ok(Some(manifest))
    }

    /// Checks the newest files of `manifest` against their checksums, as far as that takes no time to speak of.
    pub async fn check_newest(&self, manifest: &Manifest) -> Result<()> {
        let mut budget = CHECKED_ON_OPENING;
        for file in manifest.files().iter().rev() {
            if let Some(left) = budget.checked_sub(file.bytes) {
                budget = left;
                self.check(file).await?;
            }
        }
        Ok(())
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

    /// Deletes the files whose grace has passed. The caller is the writer, and holds the last manifest.
    pub async fn collect(&self, now: Time) -> Result<()> {
        let released = BTreeSet::from_iter(std::mem::take(&mut *self.shared.released.lock()));
        if matches!(released.last(), Some(Name::Runs(_))) {
            self.shared.cache.forget(|file| released.contains(&Name::Runs(file)));
        }
        released.into_iter().for_each(|name| self.doom(name, now));
        if let Some(fence) = self.shared.fence.get() {
            fence.check_if_due(now).await?;
        }
        loop {
            self.intact()?;
            let due = self.next_due(now);
            if due.is_empty() {
                return Ok(());
            }
            let names: Vec<_> = due.iter().map(|(_, name)| name.to_string()).collect();
            self.shared.storage.delete_many(&names).await?;
            let mut doomed = self.doomed();
            due.iter().for_each(|deleted| _ = doomed.remove(deleted));
        }
    }

    /// The files to delete next. Under a lock each goes alone, since a reader may be holding it.
    fn next_due(&self, now: Time) -> Vec<(Time, Name)> {
        let most = if self.shared.fence.get().is_some() { DELETED_AT_ONCE } else { 1 };
        self.doomed().iter().copied().take_while(|(time, _)| *time <= now).take(most).collect()
    }

    /// Deletes all garbage, with no grace. Readers that hold the store's lock still keep theirs.
    pub async fn collect_all(&self) -> Result<()> {
        self.collect(Time(i64::MAX)).await
    }

    /// Sets a time for the deletion of a file that was last of use at `used`.
    fn doom(&self, name: Name, used: Time) {
        let grace = self.sizes().grace;
        let time = match name {
            Name::Manifest(_) if self.shared.fence.get().is_some() => used.plus(grace.min(MANIFEST_GRACE)),
            // A reader reads a manifest at once, and looks for a newer one if it has gone.
            Name::Manifest(_) => Time(i64::MIN),
            Name::Runs(_) => used.plus(grace),
        };
        self.doomed().insert((time, name));
    }

    pub(crate) fn doomed(&self) -> MutexGuard<'_, BTreeSet<(Time, Name)>> {
        self.shared.doomed.lock()
    }

    /// This store, which was made on `fence`.
    pub(crate) fn behind(self, fence: Arc<Fence>) -> Self {
        self.shared.fence.get_or_init(|| fence);
        self
    }

    /// Numbers new files from the next multiple of `span`, which it returns.
    pub(crate) fn skip_files_to_multiple_of(&self, span: u64) -> u64 {
        let first = (self.shared.next_file.load(Ordering::Relaxed) / span + 1) * span;
        self.shared.next_file.store(first, Ordering::Relaxed);
        first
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
    pub(crate) async fn list(&self) -> Result<BTreeMap<Name, u64>> {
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
