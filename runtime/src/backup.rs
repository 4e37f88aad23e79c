//! Backups: taking one, checking one, and restoring one.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::sync::Arc;

use weir_snapshot::{Copied, Manifest, Name, Objects, Store};

use crate::coordinator::SECTIONS;
use crate::{Error, ErrorKind, Result, Runtime};

/// Marks a folder whose files are those of a restore that has not finished.
const RESTORING: &str = "restoring";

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
    /// Copies the last commit to a folder, with its rows, state and definitions, while the graph goes on.
    ///
    /// If the folder holds an earlier backup of this store, only what is new is copied, and the earlier one stays whole
    /// until this one is.
    pub async fn backup(&self, folder: impl AsRef<Path>) -> Result<Backup> {
        let (folder, committed) = (folder.as_ref(), self.committed());
        let own = fs::canonicalize(self.inner.shared.store.location()).ok();
        let is_part_of_backup = |name: &str| Name::parse(name.split('#').next().unwrap_or(name)).is_some();
        if (own.is_some() && fs::canonicalize(folder).ok() == own) || !holds_only(folder, is_part_of_backup)? {
            let message = format!("{} is neither empty nor a backup", folder.display());
            return Err(Error::conflict(message).with_help(Some("give the backup a folder of its own".into())));
        }
        let (target, manifest) = (self.lock_folder(folder).await?, &committed.manifest);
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
        Err(Error::conflict(format!("{} holds {refusal}", folder.display()))
            .with_help(Some("back up into a new folder".into())))
    }

    fn background_store(&self) -> Store {
        self.inner.shared.store.on(&self.inner.shared.environment.background.pool)
    }

    async fn lock_folder(&self, folder: &Path) -> Result<Store> {
        let (folder, store) = (folder.to_owned(), self.background_store());
        let locked = self.inner.shared.environment.io.run(move || Objects::exclusive(&folder));
        let storage = self.unless_closed(async { locked.await.map_err(Error::from_storage) }).await?;
        Ok(Store::new(Arc::new(storage), store.pool().clone(), *store.sizes()))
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
    let (source, data_dir) = (open(backup.as_ref()).await?, data_dir.as_ref());
    let restored = restore_from(&source, data_dir).await;
    source.stop().await;
    restored
}

async fn open(folder: &Path) -> Result<Runtime> {
    Runtime::read_only(folder).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::new(ErrorKind::Corrupt, format!("{} holds no manifest", folder.display())),
        _ => error,
    })
}

async fn restore_from(source: &Runtime, data_dir: &Path) -> Result<Backup> {
    let failed = |error| unreadable(data_dir, &error);
    let refuse_unless_vacant = || {
        let was_restoring = data_dir.join(RESTORING).exists();
        let is_leftover = |name: &str| match name.split_once('#') {
            Some((staged, _)) => Name::parse(staged).is_some(),
            None => name == RESTORING || matches!(Name::parse(name), Some(Name::Runs(_))),
        };
        if holds_only(data_dir, |name| was_restoring && is_leftover(name))? {
            return Ok(());
        }
        let help = "move it away first; a restore overwrites nothing";
        Err(Error::conflict(format!("{} is not empty", data_dir.display())).with_help(Some(help.into())))
    };
    refuse_unless_vacant()?;
    let target = source.lock_folder(data_dir).await?;
    // Another process may have filled it before the lock was taken.
    refuse_unless_vacant()?;
    fs::write(data_dir.join(RESTORING), "").map_err(failed)?;

    let mut manifest = source.committed().manifest.clone();
    manifest.history_id = RandomState::new().hash_one(manifest.history_id);
    match source.inner.shared.store.copy_to(&target, &manifest, None).await {
        Ok(copied) => fs::remove_file(data_dir.join(RESTORING)).map(|()| Backup::of(&manifest, copied)).map_err(failed),
        Err(error) => {
            // Everything in it was put there by this restore or an earlier one.
            let files = fs::read_dir(data_dir).into_iter().flatten().flatten();
            files.for_each(|file| drop(fs::remove_file(file.path())));
            Err(Error::from_storage(error))
        }
    }
}

/// Whether a folder holds nothing but locks, and files that are `expected`.
fn holds_only(folder: &Path, expected: impl Fn(&str) -> bool) -> Result<bool> {
    let entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
        entries => entries.map_err(|error| unreadable(folder, &error))?,
    };
    let is_fine = |name: &str| Objects::LOCKS.contains(&name) || name == "lost+found" || expected(name);
    Ok(entries.iter().all(|entry| entry.file_name().to_str().is_some_and(is_fine)))
}

fn unreadable(folder: &Path, error: &io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format!("{}: {error}", folder.display()))
}
