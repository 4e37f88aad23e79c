//! Writes files exactly once.
//!
//! A file is staged under a hidden name, which its receipt gives, and published by renaming it. So the staged file
//! exists just until it is published, and a receipt can be published any number of times: even after the consumer
//! has taken the file away, there is nothing to make it from again.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use weir_graph::{Column, SinkMode};
use weir_snapshot::{Chunk, Epoch};
use xxhash_rust::xxh3::xxh3_64;

use super::encode::{Encoder, Shape};
use crate::Sink;

pub(crate) struct FileSink {
    /// The path as the definition has it, which is how errors name it.
    shown: String,
    folder: PathBuf,
    /// The one file that a snapshot replaces.
    snapshot: Option<String>,
    shape: Shape,
    job: u64,
    /// What the names of this job's staged files start with.
    staged_prefix: String,
    /// The number of the file that is being written, or will be next.
    sequence: u64,
    open: Option<Encoder<File>>,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    next_sequence: u64,
    /// Absent if nothing was written.
    file: Option<Staged>,
}

#[derive(Serialize, Deserialize)]
struct Staged {
    hidden_name: String,
    /// Absent for a snapshot, whose name may come from the environment and so is not stored.
    name: Option<String>,
}

impl FileSink {
    pub(crate) fn open(
        definition: &weir_graph::FileSink,
        columns: &[Column],
        base_dir: &Path,
        job: u64,
        receipt: Option<&[u8]>,
    ) -> anyhow::Result<Self> {
        let (shown, path) =
            (definition.path.to_string(), Path::new(".").join(base_dir).join(definition.path.expand()?));
        let (folder, snapshot) = match (definition.mode, path.parent(), path.file_name()) {
            (SinkMode::Snapshot, Some(folder), Some(name)) if !path.is_dir() => {
                (folder.to_owned(), Some(name.to_string_lossy().into_owned()))
            }
            (SinkMode::Snapshot, ..) => bail!("{shown} is a folder, but a snapshot's path must be a file"),
            _ => (path, None),
        };
        if snapshot.as_ref().is_some_and(|name| name.ends_with(".gz") || name.ends_with(".zst")) {
            bail!("{shown} is named as a compressed file, but a sink does not compress text");
        }
        // Snapshots of different graphs may share a folder, and their jobs a number.
        let target = snapshot.as_ref().map_or(0, |name| xxh3_64(name.as_bytes()));
        let mut sink = Self {
            shape: Shape::new(definition.format, columns, snapshot.is_none())?,
            staged_prefix: format!(".weir-{job}-{target:x}-"),
            sequence: 0,
            open: None,
            shown,
            folder,
            snapshot,
            job,
        };
        create_folder(&sink.folder).with_context(|| format!("cannot create the folder for {}", sink.shown))?;
        if let Some(receipt) = receipt {
            sink.sequence = Receipt::decode(receipt)?.next_sequence;
            sink.publish(receipt)?;
        }
        if let Some(name) = sink.unknown_file().with_context(|| sink.cannot_write())? {
            bail!(
                "{} is ahead of the store, which has no record of sending {name}: was it restored or replaced? \
                 Move the files away and reset the sink, to send everything again",
                sink.shown
            );
        }
        sink.discard_staged().with_context(|| sink.cannot_write())?;
        Ok(sink)
    }

    /// A file from after the receipt that this job was opened with, or from a job that was created after it.
    fn unknown_file(&self) -> io::Result<Option<String>> {
        let is_later = |name: &String| {
            let mut numbers = name.split(['-', '.']).map(str::parse::<u64>);
            let (Some(Ok(_)), Some(Ok(job)), Some(Ok(sequence))) = (numbers.next(), numbers.next(), numbers.next())
            else {
                return false;
            };
            self.snapshot.is_none() && name.find('-') == Some(20) && (job, sequence) >= (self.job, self.sequence)
        };
        let names = fs::read_dir(&self.folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        Ok(names.collect::<io::Result<Vec<_>>>()?.into_iter().filter(is_later).max())
    }

    fn discard_staged(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(&self.staged_prefix) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn hidden_name(&self) -> String {
        format!("{}{}.staged", self.staged_prefix, self.sequence)
    }

    fn encoder(&mut self) -> anyhow::Result<Encoder<File>> {
        match self.open.take() {
            Some(encoder) => Ok(encoder),
            None => Encoder::new(&self.shape, File::create_new(self.folder.join(self.hidden_name()))?),
        }
    }

    fn stage_file(&mut self, through: Epoch) -> anyhow::Result<Staged> {
        self.encoder()?.finish()?.sync_all()?;
        sync_folder(&self.folder)?;
        let (job, sequence, extension) = (self.job, self.sequence, self.shape.extension());
        let name = self.snapshot.is_none().then(|| format!("{:020}-{job:06}-{sequence:010}.{extension}", through.0));
        let staged = Staged { hidden_name: self.hidden_name(), name };
        self.sequence += 1;
        Ok(staged)
    }

    fn publish_file(&self, Staged { hidden_name, name }: &Staged) -> anyhow::Result<()> {
        let staged = self.folder.join(hidden_name);
        if staged.try_exists()? {
            match (name, &self.snapshot) {
                (Some(name), _) => rename_to_new(&staged, &self.folder.join(name)).with_context(|| name.clone())?,
                (None, Some(name)) => fs::rename(&staged, self.folder.join(name))?,
                (None, None) => {}
            }
        }
        // The rename may have been made just before a crash, and not be durable yet.
        Ok(sync_folder(&self.folder)?)
    }

    fn cannot_write(&self) -> String {
        format!("cannot write to {}", self.shown)
    }
}

impl Sink for FileSink {
    fn write(&mut self, epoch: Epoch, rows: &Chunk) -> anyhow::Result<()> {
        if rows.weights().iter().any(|weight| *weight != 0) {
            let written = self.encoder().and_then(|encoder| self.open.insert(encoder).write(epoch, rows));
            written.with_context(|| self.cannot_write())?;
        }
        Ok(())
    }

    fn stage(&mut self, through: Epoch) -> anyhow::Result<Vec<u8>> {
        let has_file = self.open.is_some() || self.snapshot.is_some();
        let file = has_file.then(|| self.stage_file(through)).transpose().with_context(|| self.cannot_write())?;
        Ok(serde_json::to_vec(&Receipt { next_sequence: self.sequence, file })?)
    }

    fn publish(&mut self, receipt: &[u8]) -> anyhow::Result<()> {
        let file = Receipt::decode(receipt)?.file;
        file.map_or(Ok(()), |file| self.publish_file(&file)).with_context(|| self.cannot_write())
    }
}

impl Receipt {
    fn decode(bytes: &[u8]) -> anyhow::Result<Self> {
        serde_json::from_slice(bytes).context("the sink's stored receipt is damaged")
    }
}

fn rename_to_new(from: &Path, to: &Path) -> anyhow::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // Some network file systems cannot check and rename in one step.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if !to.try_exists()? => Ok(fs::rename(from, to)?),
        Err(Errno::EXIST | Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            bail!("a file that this sink did not write already exists under that name; move it away")
        }
        renamed => Ok(renamed.map_err(io::Error::from)?),
    }
}

/// Creates `folder` and any that it is in, durably.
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
