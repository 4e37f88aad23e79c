//! Storage on a local disk or in memory, and the locks by which processes share a folder.

use std::error::Error as StdError;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload};

use crate::error::unavailable;
use crate::{Damage, Error, Name, Result, Storage, local, uncached};

/// The one writer locks this file.
const WRITER: &str = "lock";

/// Readers in other processes share a lock on this file, and while they do no run is deleted.
const READERS: &str = "readers";

/// [`Storage`] on a local disk or in memory.
pub struct Objects {
    objects: Arc<dyn ObjectStore>,
    folder: PathBuf,
    is_on_disk: bool,
    lock: Option<File>,
}

impl Objects {
    /// The empty files by which processes keep out of each other's way.
    pub const LOCKS: [&str; 2] = [WRITER, READERS];

    /// Storage that lasts as long as this value.
    pub fn in_memory() -> Self {
        Self { objects: Arc::new(InMemory::new()), folder: "memory".into(), is_on_disk: false, lock: None }
    }

    /// A folder to read, whether or not another process is writing it. Until this value is dropped, no run is deleted.
    pub fn shared(folder: &Path) -> Result<Self> {
        let lock = File::open(folder.join(READERS)).ok().filter(|readers| readers.lock_shared().is_ok());
        Self::local(folder, lock)
    }

    fn local(folder: &Path, lock: Option<File>) -> Result<Self> {
        let missing = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => Error::Damaged { file: folder.display().to_string(), damage: Damage::Missing },
            _ => unavailable(folder, &error),
        };
        fs::metadata(folder).map_err(missing)?;
        let objects = LocalFileSystem::new_with_prefix(folder).map_err(|error| unavailable(folder, &error))?;
        Ok(Self { objects: Arc::new(objects.with_fsync(true)), folder: folder.into(), is_on_disk: true, lock })
    }

    /// A folder to write, made if need be, and locked against other writers until this value is dropped.
    pub fn exclusive(folder: &Path) -> Result<Self> {
        let failed = |error: io::Error| unavailable(folder, &error);
        create_folder(folder).map_err(failed)?;
        let open = |name| File::options().create(true).truncate(false).write(true).open(folder.join(name));
        let lock = open(READERS).and_then(|_| open(WRITER)).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked { folder: folder.display().to_string() },
            TryLockError::Error(error) => failed(error),
        })?;
        remove_staged(folder).map_err(failed)?;
        // A writer that was killed may have linked a manifest and not synced the folder. It is about to be built on.
        sync_folder(folder).map_err(failed)?;
        Self::local(folder, Some(lock))
    }

    fn failure(&self, name: &str, error: &object_store::Error) -> Error {
        let file = self.locate(name);
        match error {
            object_store::Error::NotFound { .. } => Error::Damaged { file, damage: Damage::Missing },
            object_store::Error::AlreadyExists { .. } => Error::Exists { file },
            _ => Error::Unavailable {
                file,
                cause: io_cause(error).map_or_else(|| error.to_string(), ToString::to_string),
            },
        }
    }
}

#[async_trait]
impl Storage for Objects {
    fn locate(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        let created = self.objects.put_opts(&name.into(), PutPayload::from_iter(parts), PutMode::Create.into()).await;
        let Err(error) = created else { return Ok(()) };
        let Error::Unavailable { file, cause } = self.failure(name, &error) else {
            return Err(self.failure(name, &error));
        };
        let is_linked = self.objects.head(&name.into()).await.is_ok();
        Err(not_created(file, cause, io_cause(&error).filter(|_| !is_linked)))
    }

    async fn create_uncached(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        let is_large = parts.iter().map(Bytes::len).sum::<usize>() >= uncached::LEAST_BYTES;
        let (Some(path), Ok(runtime)) = (self.path(name).filter(|_| is_large), tokio::runtime::Handle::try_current())
        else {
            return self.create(name, parts).await;
        };
        let (file, folder, copy) = (self.locate(name), self.folder.clone(), parts.clone());
        let create = move || match uncached::create(&path, &copy) {
            Ok(false) => Ok(false),
            Ok(true) => sync_folder(&folder).map(|()| true).map_err(|error| not_created(file, error.to_string(), None)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::Exists { file }),
            Err(error) => Err(not_created(file, error.to_string(), Some(&error))),
        };
        let created = runtime.spawn_blocking(create).await.map_err(|error| unavailable(&self.folder, &error))?;
        if created? { Ok(()) } else { self.create(name, parts).await }
    }

    async fn create_in_parts(&self, name: &str, mut parts: BoxStream<'static, Result<Bytes>>) -> Result<()> {
        let failed = |error| self.failure(name, &error);
        let mut upload = self.objects.put_multipart(&name.into()).await.map_err(failed)?;
        let written = async {
            let mut next = parts.try_next().await?;
            while let Some(part) = next {
                let writing = async { upload.put_part(part.into()).await.map_err(failed) };
                ((), next) = futures::future::try_join(writing, parts.try_next()).await?;
            }
            upload.complete().await.map(drop).map_err(failed)
        };
        let written = written.await;
        if written.is_err() {
            drop(upload.abort().await);
        }
        written
    }

    async fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        if let Some(path) = self.path(name) {
            return Ok(local::read(path, &[range]).await?.remove(0));
        }
        let (path, expected) = (name.into(), range.end);
        let read = self.objects.get_range(&path, range.clone()).await;
        let found = match read {
            Ok(bytes) if bytes.len() as u64 == range.end - range.start => return Ok(bytes),
            Ok(bytes) => range.start + bytes.len() as u64,
            Err(error) => match self.objects.head(&path).await {
                Ok(file) if file.size < expected => file.size,
                _ => return Err(self.failure(name, &error)),
            },
        };
        Err(Error::Damaged { file: self.locate(name), damage: Damage::Truncated { found, expected } })
    }

    async fn read_many(&self, name: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        match self.path(name) {
            Some(path) => local::read(path, ranges).await,
            None => futures::future::try_join_all(ranges.iter().map(|range| self.read(name, range.clone()))).await,
        }
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        self.is_on_disk.then(|| self.folder.join(name))
    }

    async fn list(&self) -> Result<Vec<(String, u64)>> {
        let files = self.objects.list(None).map_ok(|file| (file.location.to_string(), file.size));
        files.try_collect().await.map_err(|error| self.failure("", &error))
    }

    async fn delete(&self, name: &str) -> Result<()> {
        // A reader that comes after this look will open a manifest that does not name the file.
        if self.lock.is_some()
            && matches!(Name::parse(name), Some(Name::Runs(_)))
            && File::open(self.folder.join(READERS))
                .is_ok_and(|readers| matches!(readers.try_lock(), Err(TryLockError::WouldBlock)))
        {
            return Err(Error::Unavailable {
                file: self.locate(name),
                cause: "another process may be reading it".into(),
            });
        }
        match self.objects.delete(&name.into()).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failure(name, &error)),
        }
    }

    fn unlock(&self) {
        self.lock.iter().for_each(|lock| drop(lock.unlock()));
    }
}

/// A file is synced under another name, then linked, and then its folder is synced. So it is safe to try again only if
/// the link was not made, and what went wrong before it is known not to be a disk that drops writes.
fn not_created(file: String, cause: String, before_linking: Option<&io::Error>) -> Error {
    match before_linking {
        Some(error) if is_full(error) => Error::Full { file },
        Some(error) if is_before_writing(error) => Error::Unavailable { file, cause },
        _ => Error::NotDurable { file, cause },
    }
}

fn io_cause(error: &object_store::Error) -> Option<&io::Error> {
    std::iter::successors(error.source(), |cause| (*cause).source()).find_map(|cause| cause.downcast_ref())
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

fn is_before_writing(error: &io::Error) -> bool {
    const TOO_MANY_OPEN_FILES: [i32; 2] = [23, 24];
    error.kind() == ErrorKind::PermissionDenied
        || error.raw_os_error().is_some_and(|code| TOO_MANY_OPEN_FILES.contains(&code))
}

fn create_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let new = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(&folder)?;
    folder.ancestors().skip(1).take(new).try_for_each(sync_folder)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Removes what a crash left of files being created, which `object_store` names `file#1` and never lists.
fn remove_staged(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if name.to_str().and_then(|name| name.split_once('#')).is_some_and(|(name, _)| Name::parse(name).is_some()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
