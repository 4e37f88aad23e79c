//! One writer on storage that has no lock.
//!
//! Two writers cannot both create manifest `n`, but that stops the slower one only until `n` has been collected. So a
//! writer first *claims* the storage, by putting its id in a note, and looks at that note again after each manifest
//! that it creates. A successor deletes nothing before it has claimed. So if the id is still there, no other collector
//! has passed that number, and the manifest is the only one that it has ever had.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Error, Name, Notes, Result, Storage, Time};

/// How often a writer that commits nothing looks whether it has been fenced.
const IDLE_CHECKS: Duration = Duration::from_secs(5);

/// One that is about to write to storage that has no lock.
#[derive(Clone, Copy, Debug)]
pub struct Writer {
    /// A number that no other has, or has had.
    pub id: u64,
    /// The least time from the start of one manifest's write to the next. Unless it is zero, tokio's timers are used.
    pub spacing: Duration,
}

/// Storage as one writer has claimed it.
pub(crate) struct Fence {
    storage: Arc<dyn Storage>,
    note: &'static str,
    pub writer: Writer,
    lost: OnceLock<Error>,
    next_manifest: Mutex<Option<Instant>>,
    next_idle_check: Mutex<Time>,
}

/// What a note holds while the writer `id` has the claim.
pub(crate) fn claim_of(id: u64) -> Bytes {
    format!("{id:016x}\n").into()
}

impl Fence {
    /// Takes the claim that is kept in `note` from whoever has it. `None` if the storage has a lock instead.
    pub async fn claim(storage: &Arc<dyn Storage>, note: &'static str, writer: Writer) -> Result<Option<Arc<Self>>> {
        let Some(notes) = storage.notes() else { return Ok(None) };
        let (lost, next_manifest, next_idle_check) = Default::default();
        let fence = Self { storage: storage.clone(), note, writer, lost, next_manifest, next_idle_check };
        let earlier = notes.note(note).await?;
        if !notes.replace(note, earlier.as_ref(), claim_of(writer.id)).await? {
            fence.check().await?;
        }
        // Some servers take a condition and ignore it.
        if notes.replace(note, None, claim_of(writer.id)).await? {
            let cause = "the server ignores conditional writes, so two writers could not be kept apart".into();
            return Err(Error::Unavailable { file: storage.locate(""), cause });
        }
        Ok(Some(Arc::new(fence)))
    }

    /// Fails if the claim is known to be lost.
    pub fn held(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |lost| Err(lost.clone()))
    }

    /// Looks whether the claim is lost.
    pub async fn check(&self) -> Result<()> {
        self.held()?;
        let notes = self.storage.notes().expect("it was claimed through them");
        if notes.note(self.note).await?.is_none_or(|note| note.text != claim_of(self.writer.id)) {
            self.lost.get_or_init(|| Error::Fenced { folder: self.storage.locate("") });
        }
        self.held()
    }

    /// Looks now and then, so that a writer with nothing to write does not answer from an old commit for ever.
    pub async fn check_if_due(&self, now: Time) -> Result<()> {
        if now < *self.next_idle_check.lock() {
            return Ok(());
        }
        *self.next_idle_check.lock() = now.plus(IDLE_CHECKS);
        self.check().await
    }

    async fn keep_spacing(&self) {
        let due = *self.next_manifest.lock();
        if let Some(due) = due {
            tokio::time::sleep_until(due).await;
        }
        let spacing = self.writer.spacing;
        *self.next_manifest.lock() = (!spacing.is_zero()).then(|| Instant::now() + spacing);
    }

    /// A file that a successor has collected is no damage.
    async fn explain<T>(&self, read: Result<T>) -> Result<T> {
        if let Err(Error::Damaged { .. }) = read {
            self.check().await?;
        }
        read
    }
}

#[async_trait]
impl Storage for Fence {
    fn locate(&self, name: &str) -> String {
        self.storage.locate(name)
    }

    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.held()?;
        if !matches!(Name::parse(name), Some(Name::Manifest(_))) {
            return self.storage.create(name, parts).await;
        }
        self.keep_spacing().await;
        let created = self.storage.create(name, parts).await;
        // One that exists may be this writer's own, from an attempt that seemed to fail.
        if let Ok(()) | Err(Error::Exists { .. }) = created {
            self.check().await?;
        }
        created
    }

    async fn create_in_parts(&self, name: &str, parts: BoxStream<'static, Result<Bytes>>) -> Result<()> {
        self.held()?;
        self.storage.create_in_parts(name, parts).await
    }

    async fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        self.explain(self.storage.read(name, range).await).await
    }

    async fn read_many(&self, name: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.explain(self.storage.read_many(name, ranges).await).await
    }

    async fn list(&self) -> Result<Vec<(String, u64)>> {
        // Made under the claim, so it shows nothing that a successor has written.
        let listed = self.storage.list().await?;
        self.check().await.map(|()| listed)
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.held()?;
        self.storage.delete(name).await
    }

    async fn delete_many(&self, names: &[String]) -> Result<()> {
        self.held()?;
        self.storage.delete_many(names).await
    }

    fn notes(&self) -> Option<&dyn Notes> {
        self.storage.notes()
    }

    fn buffer_bytes(&self) -> u64 {
        self.storage.buffer_bytes()
    }

    fn unlock(&self) {
        self.storage.unlock();
    }
}
