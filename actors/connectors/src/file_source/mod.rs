//! Files as a source.
//!
//! `pattern` lists the files, `watch` says when to list them again, and `tracker` works out which of them hold
//! something new. `text` and `parquet` cut one file into blocks, which any core then decodes.
//!
//! `replace` is the other mode, which reads all the files again when any changes. `infer` and `flink` only sample them.

mod charset;
mod content;
mod csv_layout;
mod decode;
mod dialect;
mod flink;
mod habits;
mod handle;
mod infer;
mod mark;
mod names;
#[cfg(feature = "s3")]
mod objects;
mod options;
mod parquet;
mod partitions;
mod pattern;
mod reader;
mod replace;
mod rotation;
mod text;
mod tracker;
mod watch;

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use weir_graph::Schema;

pub(crate) use self::flink::survey;
pub(crate) use self::infer::infer_columns;
use self::mark::Stamp;
use self::options::Options;
use self::pattern::Pattern;
use self::reader::{Reader, Step};
pub(crate) use self::replace::Mirror;
use self::tracker::Tracker;
use self::watch::{Due, Watch};
use crate::{Batch, Offsets, PartitionNews, Read, Source};

/// Reads in passes. Each takes what the files held when it began, one file after another.
pub(crate) struct FileSource {
    options: Arc<Options>,
    tracker: Tracker,
    watch: Watch,
    queue: VecDeque<(String, Stamp)>,
    current: Option<(String, Box<dyn Reader>)>,
    in_pass: bool,
    /// What each file that was read as far as it can be is waiting for.
    unfinished: BTreeMap<String, String>,
    queued_bytes: u64,
    /// What the watermark has yet to be told, if the source has one.
    news: Option<Vec<PartitionNews>>,
}

impl FileSource {
    pub(crate) fn open(
        source: &weir_graph::Source,
        files: &weir_graph::FileSource,
        schema: &Schema,
        base_dir: &Path,
        offsets: &Offsets,
        once: bool,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            options: Arc::new(Options::new(source, files, schema, once)?),
            tracker: Tracker::new(Pattern::new(files, base_dir)?, offsets, once)?,
            watch: Watch::default(),
            queue: VecDeque::new(),
            current: None,
            in_pass: false,
            unfinished: BTreeMap::new(),
            queued_bytes: 0,
            news: schema.watermark.map(|_| Vec::new()),
        })
    }

    fn begin_pass(&mut self) -> anyhow::Result<()> {
        self.queue = match self.watch.poll(&self.tracker) {
            Due::Grown(files) => files.into(),
            Due::Listing => {
                let listing = self.tracker.pattern().list()?;
                self.watch.listed(&listing);
                if self.options.once && listing.is_missing() {
                    bail!("{} matches no file", self.tracker.pattern());
                }
                self.unfinished.retain(|name, _| listing.files.contains_key(name));
                self.tracker.sort_out(listing.files, self.watch.polls())?.into()
            }
        };
        self.queued_bytes = self.queue.iter().map(|(_, stamp)| stamp.len).sum();
        self.in_pass = true;
        self.tell(Self::survey);
        Ok(())
    }

    fn open_next(&mut self, name: String, stamp: Stamp) -> anyhow::Result<()> {
        self.queued_bytes -= stamp.len;
        self.unfinished.remove(&name);
        self.watch.changed(&name);
        let (path, mark) = (self.tracker.pattern().path(&name), self.tracker.begin(&name, stamp));
        match reader::open(&name, &path, stamp, mark, &self.options).with_context(|| name.clone())? {
            Some(reader) => self.current = Some((name, reader)),
            None => self.abandon_pass(&name)?,
        }
        Ok(())
    }

    /// Gives up on a listing that `name` has shown to be out of date.
    fn abandon_pass(&mut self, name: &str) -> anyhow::Result<()> {
        if self.options.once {
            bail!("{name} was moved or rewritten while it was being read");
        }
        self.tracker.doubt(name);
        self.queue.drain(..).for_each(|(name, _)| self.tracker.doubt(&name));
        self.queued_bytes = 0;
        self.watch.list_next();
        Ok(())
    }

    fn no_records(&mut self) -> Read {
        Read::decoded(Batch::of_offsets(self.tracker.take_changes()))
    }
}

impl Source for FileSource {
    fn read(&mut self, max_rows: usize) -> anyhow::Result<Read> {
        if !self.in_pass {
            self.begin_pass()?;
        }
        loop {
            if max_rows == 0 || self.tracker.has_changes() {
                return Ok(self.no_records());
            }
            if let Some((name, mut reader)) = self.current.take() {
                match reader.step(max_rows).with_context(|| name.clone())? {
                    Step::Records { read, mark } => {
                        self.tracker.advance(&name, mark);
                        self.current = Some((name, reader));
                        return Ok(read);
                    }
                    Step::Finished => self.tracker.finish(&name),
                    Step::Unfinished(what) if self.options.once => bail!("{name} is incomplete: it lacks {what}"),
                    Step::Unfinished(what) => _ = self.unfinished.insert(name.clone(), format!("{name}: {what}")),
                }
                self.tell(|source| source.drained(&name));
            } else if let Some((name, stamp)) = self.queue.pop_front() {
                self.open_next(name, stamp)?;
            } else {
                // Going idle after every pass keeps polls apart in time, however fast a file grows.
                self.in_pass = self.options.once;
                let missing = || self.watch.is_missing().then(|| format!("{} to appear", self.tracker.pattern()));
                let waiting_on = self.tracker.waiting_on().or(self.unfinished.values().next()).cloned();
                return Ok(Read::Idle { waiting_on: waiting_on.or_else(missing) });
            }
        }
    }

    fn partitions(&mut self) -> Vec<PartitionNews> {
        self.news.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn progress(&self) -> Option<(u64, u64)> {
        let total = self.watch.listed_bytes()?;
        let left = self.queued_bytes + self.current.as_ref().map_or(0, |(_, reader)| reader.bytes_left());
        Some((total.saturating_sub(left), total))
    }
}
