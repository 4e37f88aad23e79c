//! Backups: taking one, checking one, and restoring one.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use weir_snapshot::{Copied, Manifest, Name, Objects, Storage, Store, Writer};

use crate::coordinator::SECTIONS;
use crate::location::Location;
use crate::{Error, ErrorKind, Result, Runtime};

/// Marks a folder whose files are those of a restore that has not finished.
const RESTORING: &str = "restoring";

/// The note that names the writer of a backup on S3. It is not a store's, so a running graph is never taken for one.
const BACKUP_WRITER: &str = "backup";

/// What a backup holds, and what it took to make or to restore it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backup {
    /// The epoch of its one commit.
    pub epoch: u64,
    /// Its files of runs.
    pub files: usize,
    /// Their size.
    pub bytes: u64,
    /// How many of them were copied.
    pub copied_files: usize,
    /// The size of those.
    pub copied_bytes: u64,
}

impl Backup {
    fn of(manifest: &Manifest, copied: Copied) -> Self {
        let files = manifest.files();
        Self {
            epoch: manifest.epoch.0,
            files: files.len(),
            bytes: files.iter().map(|file| file.bytes).sum(),
            copied_files: copied.files,
            copied_bytes: copied.bytes,
        }
    }
}

impl Runtime {
    /// Copies the last commit to a folder or to `s3://bucket/prefix`, with its rows, state and definitions, while the
    /// graph goes on.
    ///
    /// If the folder holds an earlier backup of this store, only what is new is copied, and the earlier one stays whole
    /// until this one is.
    pub async fn backup(&self, folder: impl AsRef<Path>) -> Result<Backup> {
        let (path, committed) = (folder.as_ref(), self.committed());
        let (folder, own) = (Location::of(path)?, fs::canonicalize(self.inner.shared.store.location()).ok());
        let is_part_of_backup =
            |name: &str| name == BACKUP_WRITER || Name::parse(name.split('#').next().unwrap_or(name)).is_some();
        if (own.is_some() && fs::canonicalize(path).ok() == own)
            || !names_in(&folder).await?.iter().all(|name| is_part_of_backup(name))
        {
            let message = format!("{folder} is neither empty nor a backup");
            return Err(Error::conflict(message).with_help(Some("give the backup a folder of its own".into())));
        }
        let ((_, target), manifest) = (self.claim(&folder, BACKUP_WRITER).await?, &committed.manifest);
        let earlier = target.last_manifest(&SECTIONS).await.map_err(Error::from_storage)?;
        let order = |manifest: &Manifest| (manifest.number, manifest.time);
        let refusal = match &earlier {
            Some(earlier) if earlier.history_id != manifest.history_id => {
                "a backup of another store, or of this one before a restore"
            }
            Some(earlier) if earlier.number >= manifest.number && order(earlier) != order(manifest) => {
                "a later commit than this store has"
            }
            _ => {
                let copied = self.background_store().copy_to(&target, manifest, earlier.as_ref()).await;
                return Ok(Backup::of(manifest, copied.map_err(Error::from_storage)?));
            }
        };
        Err(Error::conflict(format!("{folder} holds {refusal}")).with_help(Some("back up into a new folder".into())))
    }

    fn background_store(&self) -> Store {
        self.inner.shared.store.on(&self.inner.shared.environment.background.pool)
    }

    /// Becomes the one writer of `location`: by its lock, or on S3 by the claim in `note`.
    async fn claim(&self, location: &Location, note: &'static str) -> Result<(Arc<dyn Storage>, Store)> {
        let (location, pool) = (location.clone(), self.background_store().pool().clone());
        let storage = self.unless_closed(self.inner.shared.environment.io.run(move || location.to_write(None))).await?;
        let writer = Writer { id: RandomState::new().hash_one(note), spacing: Duration::ZERO };
        let store = Store::claim(storage.clone(), pool, note, writer).await.map_err(Error::from_storage)?;
        Ok((storage, store))
    }
}

/// Checks every byte of the last commit in a backup or a data folder. The error names the first file at fault.
pub async fn verify(folder: impl AsRef<Path>) -> Result<Backup> {
    let source = open(folder.as_ref()).await?;
    let committed = source.committed();
    let checked = source.inner.shared.store.check_all(&committed.manifest).await;
    source.stop().await;
    checked.map(|()| Backup::of(&committed.manifest, Copied::default())).map_err(Error::from_storage)
}

/// Fills an empty `data_dir` from a backup. It becomes a store only once all of it is checked, and if that fails it is
/// left empty. The store gets a new history id, since its next epochs are not those that others may have seen.
pub async fn restore(backup: impl AsRef<Path>, data_dir: impl AsRef<Path>) -> Result<Backup> {
    let (data_dir, source) = (Location::of(data_dir.as_ref())?, open(backup.as_ref()).await?);
    let restored = restore_from(&source, &data_dir).await;
    source.stop().await;
    restored
}

async fn open(folder: &Path) -> Result<Runtime> {
    Runtime::read_only(folder).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            let is_there = folder.is_dir() || matches!(Location::of(folder), Ok(Location::S3(_)));
            let fault = if is_there { "holds no manifest" } else { "is not a folder" };
            Error::new(ErrorKind::Corrupt, format!("{} {fault}, so it is no backup", folder.display()))
        }
        _ => error,
    })
}

async fn restore_from(source: &Runtime, data_dir: &Location) -> Result<Backup> {
    refuse_unless_vacant(data_dir).await?;
    let (storage, target) = source.claim(data_dir, Store::WRITER).await?;
    // Another process may have filled it before it was claimed.
    refuse_unless_vacant(data_dir).await?;
    match storage.create(RESTORING, Vec::new()).await {
        Ok(()) | Err(weir_snapshot::Error::Exists { .. }) => {}
        Err(error) => return Err(Error::from_storage(error)),
    }

    let mut manifest = source.committed().manifest.clone();
    manifest.history_id = RandomState::new().hash_one(manifest.history_id);
    let copied = source.inner.shared.store.copy_to(&target, &manifest, None).await;
    // Everything in it was put there by this restore or an earlier one.
    match data_dir {
        _ if copied.is_ok() => storage.delete(RESTORING).await.map_err(Error::from_storage)?,
        Location::Folder(folder) => {
            fs::read_dir(folder).into_iter().flatten().flatten().for_each(|file| drop(fs::remove_file(file.path())));
        }
        // Unless another process has taken it over, in which case it cannot be cleared.
        Location::S3(_) if target.clear().await.is_ok() => {
            drop(storage.delete_many(&[RESTORING.into(), Store::WRITER.into()]).await);
        }
        Location::S3(_) => {}
    }
    copied.map(|copied| Backup::of(&manifest, copied)).map_err(Error::from_storage)
}

async fn refuse_unless_vacant(data_dir: &Location) -> Result<()> {
    let names = names_in(data_dir).await?;
    let was_restoring = names.iter().any(|name| name == RESTORING);
    let is_leftover = |name: &str| match name.split_once('#') {
        Some((staged, _)) => staged == RESTORING || (was_restoring && Name::parse(staged).is_some()),
        None => name == RESTORING || (was_restoring && matches!(Name::parse(name), Some(Name::Runs(_)))),
    };
    if names.iter().all(|name| name == Store::WRITER || is_leftover(name)) {
        return Ok(());
    }
    let help = "stop the graph and move the folder away; a restore overwrites nothing";
    Err(Error::conflict(format!("{data_dir} is not empty")).with_help(Some(help.into())))
}

/// What is in `location`, but for locks and what a file system keeps for itself.
async fn names_in(location: &Location) -> Result<Vec<String>> {
    let Location::Folder(folder) = location else {
        let listed = location.to_write(None)?.list().await.map_err(Error::from_storage)?;
        return Ok(listed.into_iter().map(|(name, _)| name).collect());
    };
    let entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries.map_err(|error| Error::new(ErrorKind::Unavailable, format!("{location}: {error}")))?,
    };
    let names = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned());
    Ok(names.filter(|name| !Objects::LOCKS.contains(&name.as_str()) && name != "lost+found").collect())
}
