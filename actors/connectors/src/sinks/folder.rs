//! Where a file sink's files go, and that on a local disk.
//!
//! There a file is published by renaming it. So the staged file exists just until it is published, and a receipt can be
//! published any number of times: even after the consumer has taken the file away, there is nothing to make it from.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

pub(super) const NAME_TAKEN: &str = "a file that this sink did not write already exists under that name; move it away";

/// The place of a sink's files.
pub(super) trait Folder: Send {
    /// The names of the files in it.
    fn names(&self) -> anyhow::Result<Vec<String>>;

    /// Begins a new file.
    fn create(&self, name: &str) -> anyhow::Result<Box<dyn Unfinished>>;

    /// Durably gives the file `hidden`, if it is still there, its `name`. Only if it `replaces` may that be in use.
    fn publish(&self, hidden: &str, name: &str, replaces: bool) -> anyhow::Result<()>;

    /// Removes a file if it is there.
    fn remove(&self, name: &str) -> anyhow::Result<()>;
}

/// A file that is being written.
pub(super) trait Unfinished: Write + Send {
    /// Makes it durable.
    fn finish(self: Box<Self>) -> anyhow::Result<()>;
}

pub(super) struct LocalFolder(PathBuf);

/// It is removed when it is dropped unfinished, as no receipt can name it.
struct LocalFile {
    file: File,
    folder: PathBuf,
    unfinished: Option<PathBuf>,
}

impl LocalFolder {
    /// Creates `path` and any folder that it is in, durably.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        create_folder(path).map(|()| Self(path.to_owned()))
    }
}

impl Folder for LocalFolder {
    fn names(&self) -> anyhow::Result<Vec<String>> {
        fs::read_dir(&self.0)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, name: &str) -> anyhow::Result<Box<dyn Unfinished>> {
        let path = self.0.join(name);
        Ok(Box::new(LocalFile { file: File::create_new(&path)?, folder: self.0.clone(), unfinished: Some(path) }))
    }

    fn publish(&self, hidden: &str, name: &str, replaces: bool) -> anyhow::Result<()> {
        let (from, to) = (self.0.join(hidden), self.0.join(name));
        match from.try_exists()? {
            true if replaces => fs::rename(from, to)?,
            true => rename_to_new(&from, &to)?,
            false => {}
        }
        // The rename may have been made just before a crash, and not be durable yet.
        Ok(sync_folder(&self.0)?)
    }

    fn remove(&self, name: &str) -> anyhow::Result<()> {
        match fs::remove_file(self.0.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => Ok(removed?),
        }
    }
}

impl Write for LocalFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Unfinished for LocalFile {
    fn finish(mut self: Box<Self>) -> anyhow::Result<()> {
        self.file.sync_all()?;
        sync_folder(&self.folder)?;
        // Once a receipt names it, a file that is gone is taken to have been published.
        ensure!(self.unfinished.as_deref().is_none_or(Path::exists), "a file was deleted while it was being written");
        self.unfinished = None;
        Ok(())
    }
}

impl Drop for LocalFile {
    fn drop(&mut self) {
        self.unfinished.iter().for_each(|path| _ = fs::remove_file(path));
    }
}

fn rename_to_new(from: &Path, to: &Path) -> anyhow::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // Some network file systems cannot check and rename in one step.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if !to.try_exists()? => Ok(fs::rename(from, to)?),
        Err(Errno::EXIST | Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            bail!(NAME_TAKEN)
        }
        renamed => Ok(renamed.map_err(io::Error::from)?),
    }
}

fn create_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_folder(parent)?;
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && !folder.is_dir() => {
            Err(ErrorKind::NotADirectory.into())
        }
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => sync_folder(parent),
    }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
