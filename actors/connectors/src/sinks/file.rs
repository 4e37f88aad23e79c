//! Writes files exactly once.
//!
//! A file is staged under a hidden name, which its receipt gives, and gets its own name when it is published. A receipt
//! whose staged file is gone has been published before.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use weir_graph::{Column, Format, SinkMode};
use xxhash_rust::xxh3::xxh3_64;

use super::encode::{Encoder, Shape};
use super::folder::{Folder, LocalFolder, Unfinished};
use crate::{Changes, Sink};

pub(crate) struct FileSink {
    /// The path as the definition has it, which is how errors name it.
    shown: String,
    folder: Box<dyn Folder>,
    /// The one file that a snapshot replaces.
    snapshot: Option<String>,
    shape: Shape,
    job: u64,
    /// What the names of this job's staged files start with.
    staged_prefix: String,
    /// The number of the file that is being written, or will be next.
    sequence: u64,
    /// Tells what this sink stages from what an earlier one or a rival has staged under the same number.
    attempt: u64,
    /// What others have staged and not published, with its numbers.
    strays: Vec<(u64, String)>,
    open: Option<Encoder<Box<dyn Unfinished>>>,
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
        let (shown, path) = (definition.path.to_string(), definition.path.expand()?);
        let is_remote = path.starts_with("s3://");
        let path = if is_remote { path.into() } else { Path::new(".").join(base_dir).join(path) };
        let is_folder = || match is_remote {
            true => path.to_string_lossy().ends_with('/') || path.components().count() <= 2,
            false => path.is_dir(),
        };
        let (folder, snapshot) = match (definition.mode, path.parent(), path.file_name()) {
            (SinkMode::Snapshot, Some(folder), Some(name)) if !is_folder() => {
                (folder, Some(name.to_string_lossy().into_owned()))
            }
            (SinkMode::Snapshot, ..) => bail!("{shown} is a folder, but a snapshot's path must be a file"),
            _ => (&*path, None),
        };
        if snapshot.as_ref().is_some_and(|name| name.ends_with(".gz") || name.ends_with(".zst")) {
            bail!("{shown} is named as a compressed file, but a sink does not compress text");
        }
        if snapshot.is_none() && receipt.is_none() && Format::from_path(folder).is_some() {
            tracing::warn!("{shown} will be a folder of files of changes; for one file, set mode = \"snapshot\"");
        }
        // Snapshots of different graphs may share a folder, and their jobs a number.
        let target = snapshot.as_ref().map_or(0, |name| xxh3_64(name.as_bytes()));
        let mut sink = Self {
            shape: Shape::new(definition.format, columns, snapshot.is_none())?.escaping(definition.escape_formulas),
            folder: match is_remote {
                true => open_bucket(folder).with_context(|| format!("cannot write to {shown}"))?,
                false => Box::new(
                    LocalFolder::open(folder).with_context(|| format!("cannot create the folder for {shown}"))?,
                ),
            },
            staged_prefix: format!(".weir-{job}-{target:x}-"),
            sequence: 0,
            attempt: RandomState::new().hash_one(job),
            strays: Vec::new(),
            open: None,
            shown,
            snapshot,
            job,
        };
        if let Some(receipt) = receipt {
            sink.sequence = Receipt::decode(receipt)?.next_sequence;
            sink.publish(receipt)?;
        }
        let names = sink.folder.names().with_context(|| sink.cannot_write())?;
        if let Some(name) = names.iter().filter(|name| sink.is_later(name)).max() {
            bail!(
                "{} is ahead of the store, which has no record of sending {name}: was it restored or replaced? \
                 Move the files away and reset the sink, to send everything again",
                sink.shown
            );
        }
        let numbered = |name: String| {
            let number = name.strip_prefix(&sink.staged_prefix)?.split(['-', '.']).next()?.parse().ok()?;
            Some((number, name))
        };
        sink.strays = names.into_iter().filter_map(numbered).collect();
        sink.discard_strays().with_context(|| sink.cannot_write())?;
        Ok(sink)
    }

    /// Whether a file is from after the receipt that this job was opened with, or from a job created after it.
    fn is_later(&self, name: &str) -> bool {
        let mut numbers = name.split(['-', '.']).map(str::parse::<u64>);
        let (Some(Ok(_)), Some(Ok(job)), Some(Ok(sequence))) = (numbers.next(), numbers.next(), numbers.next()) else {
            return false;
        };
        self.snapshot.is_none() && name.find('-') == Some(20) && (job, sequence) >= (self.job, self.sequence)
    }

    /// A process that has been fenced may not know it yet, and what it finds staged may be its successor's. So a
    /// stray goes only once the file of its number has been published.
    fn discard_strays(&mut self) -> anyhow::Result<()> {
        self.strays
            .extract_if(.., |(number, _)| *number < self.sequence)
            .try_for_each(|(_, name)| self.folder.remove(&name))
    }

    fn hidden_name(&self) -> String {
        format!("{}{}-{:016x}.staged", self.staged_prefix, self.sequence, self.attempt)
    }

    fn encoder(&mut self) -> anyhow::Result<Encoder<Box<dyn Unfinished>>> {
        match self.open.take() {
            Some(encoder) => Ok(encoder),
            None => Encoder::new(&self.shape, self.folder.create(&self.hidden_name())?),
        }
    }

    fn stage_file(&mut self, through: u64) -> anyhow::Result<Staged> {
        self.encoder()?.finish()?.finish()?;
        let (job, sequence, extension) = (self.job, self.sequence, self.shape.extension());
        let name = self.snapshot.is_none().then(|| format!("{through:020}-{job:06}-{sequence:010}.{extension}"));
        let staged = Staged { hidden_name: self.hidden_name(), name };
        self.sequence += 1;
        Ok(staged)
    }

    fn publish_file(&mut self, Staged { hidden_name, name }: &Staged) -> anyhow::Result<()> {
        match (name, &self.snapshot) {
            (Some(name), _) => self.folder.publish(hidden_name, name, false).with_context(|| name.clone())?,
            (None, Some(name)) => self.folder.publish(hidden_name, name, true)?,
            (None, None) => {}
        }
        self.discard_strays()
    }

    fn cannot_write(&self) -> String {
        format!("cannot write to {}", self.shown)
    }
}

impl Sink for FileSink {
    fn write(&mut self, changes: &Changes) -> anyhow::Result<()> {
        let (epoch, rows) = (changes.epoch, &changes.rows);
        if rows.weights().iter().any(|weight| *weight != 0) {
            let written = self.encoder().and_then(|encoder| self.open.insert(encoder).write(epoch, rows));
            written.with_context(|| self.cannot_write())?;
        }
        Ok(())
    }

    fn stage(&mut self, through: u64) -> anyhow::Result<Vec<u8>> {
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

#[cfg(feature = "s3")]
fn open_bucket(url: &Path) -> anyhow::Result<Box<dyn Folder>> {
    Ok(Box::new(weir_snapshot::s3::Bucket::open(&url.to_string_lossy())?))
}

#[cfg(not(feature = "s3"))]
fn open_bucket(_: &Path) -> anyhow::Result<Box<dyn Folder>> {
    bail!(crate::open::NO_S3)
}
