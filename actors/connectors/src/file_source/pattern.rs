//! Lists the files that a source's path matches.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use weir_graph::FileSource;

use super::handle::Address;
use super::mark::Stamp;
use super::options::{NO_FORMAT, format_by_extension};

/// How programs name a file that they have not finished.
const TEMPORARY_ENDINGS: [&str; 8] = [".tmp", ".temp", ".part", ".partial", ".crdownload", ".inprogress", ".swp", "~"];

/// The most files in a [sample](Listing::sample).
const SAMPLED_FILES: usize = 32;

/// A file, a folder or a glob.
///
/// A file's name is its path as the definition would spell it: relative to the graph file, and with `${NAME}` in
/// place of a folder that came from the environment. So names can be stored and shown, and survive a move.
pub(super) struct Pattern {
    written: String,
    /// The deepest folder that holds every match, and its part of each name.
    root: PathBuf,
    root_name: String,
    /// The same folder, if it is on S3.
    #[cfg(feature = "s3")]
    bucket: Option<weir_snapshot::s3::Bucket>,
    parts: Vec<Part>,
    has_format: bool,
}

enum Part {
    Name(String),
    Glob(glob::Pattern),
    AnyFolders,
}

/// What a pattern matches at one moment.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) files: BTreeMap<String, Stamp>,
    /// The folders that were searched. A file that comes or goes changes the stamp of one of them.
    pub(super) folders: Vec<(PathBuf, Stamp)>,
    /// How many entries were looked at.
    pub(super) cost: usize,
    matched_folder: bool,
    of_no_format: Option<String>,
}

impl Listing {
    /// Whether there is not even an empty folder.
    pub(super) fn is_missing(&self) -> bool {
        self.files.is_empty() && !self.matched_folder
    }

    /// Some of the files that have anything in them, spread evenly from the first to the last.
    pub(super) fn sample(&self) -> Vec<(String, Stamp)> {
        let files: Vec<_> = self.files.iter().filter(|(_, stamp)| stamp.len > 0).collect();
        let count = files.len().min(SAMPLED_FILES);
        let spread = (0..count).map(|index| files[index * (files.len() - 1) / (count - 1).max(1)]);
        spread.map(|(name, stamp)| (name.clone(), *stamp)).collect()
    }
}

impl Pattern {
    pub(super) fn new(files: &FileSource, base_dir: &Path) -> anyhow::Result<Self> {
        let (written, expanded) = (files.path.as_str(), files.path.expand()?);
        let base_dir = if base_dir.as_os_str().is_empty() { Path::new(".") } else { base_dir };
        let path = Path::new(&expanded).strip_prefix(base_dir).ok().and_then(Path::to_str).unwrap_or(&expanded);
        let path = path.trim_end_matches('/');
        // A bucket's name is part of the root, even if it is all of the path.
        let whole_bucket = path.strip_prefix("s3://").filter(|rest| !rest.contains('/')).map(|_| format!("{path}/"));
        let path = whole_bucket.as_deref().unwrap_or(path);
        #[cfg(not(feature = "s3"))]
        anyhow::ensure!(!path.starts_with("s3://"), "{written}: {}", crate::open::NO_S3);
        let wildcard = path.find(['*', '?', '[']).filter(|_| !base_dir.join(path).exists());
        let split = path[..wildcard.unwrap_or(path.len())].rfind('/').map_or(0, |slash| slash + 1);
        let (folder, rest) = path.split_at(split);
        let part = |text: &str| match text {
            "**" => Ok(Part::AnyFolders),
            _ if wildcard.is_none() || !text.contains(['*', '?', '[']) => Ok(Part::Name(text.to_owned())),
            _ => glob::Pattern::new(text).map(Part::Glob).map_err(|error| anyhow!("{written}: {}", error.msg)),
        };
        let root_name = if written == expanded { folder } else { written.strip_suffix(rest).unwrap_or("…/") };
        Ok(Self {
            written: written.to_owned(),
            root: if folder.starts_with("s3://") { folder.into() } else { base_dir.join(folder) },
            root_name: root_name.to_owned(),
            #[cfg(feature = "s3")]
            bucket: (folder.starts_with("s3://").then(|| weir_snapshot::s3::Bucket::open(folder)))
                .transpose()
                .with_context(|| written.to_owned())?,
            parts: rest.split('/').filter(|text| !text.is_empty()).map(part).collect::<Result<_, _>>()?,
            has_format: files.format.is_some(),
        })
    }

    /// Where the file `name` is.
    pub(super) fn path(&self, name: &str) -> Address {
        #[cfg(feature = "s3")]
        if let Some(bucket) = &self.bucket {
            return Address::S3(bucket.clone(), self.below_root(name).to_owned());
        }
        Address::Local(self.local(name))
    }

    /// Whether the files are on S3, where they neither grow nor are rotated.
    pub(super) fn is_remote(&self) -> bool {
        self.root.starts_with("s3:")
    }

    /// Whether it spells out the file `name`, and so can match no other.
    pub(super) fn names_alone(&self, name: &str) -> bool {
        matches!(&self.parts[..], [Part::Name(only)] if only == self.below_root(name))
    }

    fn below_root<'a>(&self, name: &'a str) -> &'a str {
        name.strip_prefix(&self.root_name).unwrap_or(name)
    }

    fn local(&self, name: &str) -> PathBuf {
        self.root.join(self.below_root(name))
    }

    /// The stamp of `name`, if it is a local file.
    pub(super) fn stamp(&self, name: &str) -> Option<Stamp> {
        self.metadata(name).ok()?.filter(Metadata::is_file).as_ref().map(Stamp::of)
    }

    pub(super) fn list(&self) -> anyhow::Result<Listing> {
        let mut listing = Listing::default();
        self.visit(&self.root_name, &self.parts, &mut listing)?;
        #[cfg(feature = "s3")]
        self.visit_bucket(&mut listing).with_context(|| format!("cannot list {self}"))?;
        if let Some(name) = listing.of_no_format.as_ref().filter(|_| listing.files.is_empty()) {
            bail!("{name}: {NO_FORMAT}");
        }
        Ok(listing)
    }

    fn visit(&self, name: &str, parts: &[Part], listing: &mut Listing) -> anyhow::Result<()> {
        match parts {
            [Part::Name(part), rest @ ..] => self.visit(&joined(name, part), rest, listing),
            [Part::Glob(glob), rest @ ..] => {
                let entries = self.entries(name, listing, |entry| matches(glob, entry))?;
                entries.iter().try_for_each(|(entry, _)| self.visit(entry, rest, listing))
            }
            [Part::AnyFolders, rest @ ..] if !rest.is_empty() => {
                let entries = self.entries(name, listing, |entry| !is_hidden(entry))?;
                let mut folders = entries.iter().filter(|(_, is_folder)| *is_folder);
                folders.try_for_each(|(entry, _)| self.visit(entry, parts, listing))?;
                self.visit(name, rest, listing)
            }
            _ => match self.metadata(name)? {
                Some(metadata) if metadata.is_dir() => self.visit_folder(name, listing),
                Some(metadata) if metadata.is_file() => {
                    listing.files.insert(name.to_owned(), Stamp::of(&metadata));
                    Ok(())
                }
                Some(_) => bail!("{name} is neither a regular file nor a folder"),
                None => Ok(()),
            },
        }
    }

    /// Adds the objects that match, by the rules for files. S3 has no folders, so all below the root are listed.
    #[cfg(feature = "s3")]
    fn visit_bucket(&self, listing: &mut Listing) -> anyhow::Result<()> {
        let Some(bucket) = &self.bucket else { return Ok(()) };
        let named = if let [Part::Name(name)] = &self.parts[..] { name } else { "" };
        for (key, stamp) in super::objects::list(bucket, named, !named.is_empty())? {
            let (name, entries) = (joined(&self.root_name, &key), key.split('/').collect::<Vec<_>>());
            listing.cost += 1;
            let is_in_folder = match_entries(&self.parts, &entries, &|rest| {
                !rest.is_empty() && !rest.iter().any(|entry| is_hidden(entry))
            });
            listing.matched_folder |= is_in_folder;
            if match_entries(&self.parts, &entries, &|rest| rest.is_empty())
                || (is_in_folder && (self.has_format || format_by_extension(&name).is_some()))
            {
                listing.files.insert(name, stamp);
            } else if is_in_folder {
                listing.of_no_format.get_or_insert(name);
            }
        }
        Ok(())
    }

    /// Adds the data files in and below a folder. Links to folders are not followed, so there can be no cycle.
    fn visit_folder(&self, name: &str, listing: &mut Listing) -> anyhow::Result<()> {
        listing.matched_folder = true;
        for (entry, is_folder) in self.entries(name, listing, |entry| !is_hidden(entry))? {
            if is_folder {
                self.visit_folder(&entry, listing)?;
            } else if !self.has_format && format_by_extension(&entry).is_none() {
                listing.of_no_format.get_or_insert(entry);
            } else if let Some(metadata) = self.metadata(&entry)?.filter(Metadata::is_file) {
                listing.files.insert(entry, Stamp::of(&metadata));
            }
        }
        Ok(())
    }

    /// The names of the `wanted` entries of a folder, in order, and whether each is a folder itself.
    pub(super) fn entries(
        &self,
        folder: &str,
        listing: &mut Listing,
        wanted: impl Fn(&str) -> bool,
    ) -> anyhow::Result<Vec<(String, bool)>> {
        let Some(metadata) = self.metadata(folder)?.filter(Metadata::is_dir) else { return Ok(Vec::new()) };
        listing.folders.push((self.local(folder), Stamp::of(&metadata)));
        let cannot_list = || format!("cannot list {}", joined(folder, "."));
        let mut entries = Vec::new();
        for entry in fs::read_dir(self.local(folder)).with_context(cannot_list)? {
            let entry = entry.with_context(cannot_list)?;
            listing.cost += 1;
            match entry.file_name().into_string() {
                Ok(name) if wanted(&name) => {
                    entries.push((joined(folder, &name), entry.file_type().is_ok_and(|kind| kind.is_dir())));
                }
                Err(name) if wanted(&name.to_string_lossy()) => {
                    bail!("the name of {} is not UTF-8", joined(folder, &name.to_string_lossy()))
                }
                _ => {}
            }
        }
        entries.sort_unstable();
        Ok(entries)
    }

    fn metadata(&self, name: &str) -> anyhow::Result<Option<Metadata>> {
        if self.is_remote() {
            return Ok(None);
        }
        match fs::metadata(self.local(name)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            found => found.map(Some).with_context(|| name.to_owned()),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// Whether `parts` match the first of `entries`, in such a way that those left over are `wanted`.
#[cfg(feature = "s3")]
fn match_entries(parts: &[Part], entries: &[&str], wanted: &impl Fn(&[&str]) -> bool) -> bool {
    match (parts, entries) {
        ([], _) | ([Part::AnyFolders], [_, ..]) => wanted(entries),
        (_, []) => false,
        ([Part::Name(name), parts @ ..], [entry, rest @ ..]) => name == entry && match_entries(parts, rest, wanted),
        ([Part::Glob(glob), parts @ ..], [entry, rest @ ..]) => {
            matches(glob, entry) && match_entries(parts, rest, wanted)
        }
        ([Part::AnyFolders, after @ ..], [entry, rest @ ..]) => {
            match_entries(after, entries, wanted) || (!is_hidden(entry) && match_entries(parts, rest, wanted))
        }
    }
}

fn matches(glob: &glob::Pattern, entry: &str) -> bool {
    glob.matches(entry) && (!is_hidden(entry) || is_hidden(glob.as_str()))
}

pub(super) fn joined(folder: &str, entry: &str) -> String {
    if folder.is_empty() || folder.ends_with('/') { format!("{folder}{entry}") } else { format!("{folder}/{entry}") }
}

fn is_hidden(entry: &str) -> bool {
    entry.starts_with(['.', '_', '~']) || TEMPORARY_ENDINGS.iter().any(|ending| entry.ends_with(ending))
}
