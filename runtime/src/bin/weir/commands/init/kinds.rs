//! Tells apart the kinds of file in a folder, since orders and customers do not make one relation.

use std::collections::BTreeSet;
use std::fs;

use weir::Format;

/// Each entry is sampled. A folder with more of them is taken to be filled by one program.
const MAX_ENTRIES: usize = 200;

/// Files or subfolders that have most of their columns in common.
struct Kind {
    entries: Vec<String>,
    columns: BTreeSet<String>,
}

/// A path or a glob for each kind of file in `path`; or `path` itself, if that is no folder of several kinds.
pub fn split(path: &str, columns_of: impl Fn(&str) -> Option<BTreeSet<String>>) -> Vec<String> {
    let (folder, entries, mut kinds) = (path.trim_end_matches('/'), entries(path), Vec::<Kind>::new());
    for entry in entries.iter().filter(|_| entries.len() <= MAX_ENTRIES) {
        let Some(columns) = columns_of(&format!("{folder}/{entry}")) else { continue };
        let is_alike =
            |kind: &&mut Kind| 2 * kind.columns.intersection(&columns).count() > kind.columns.len().min(columns.len());
        match kinds.iter_mut().find(is_alike) {
            Some(kind) => kind.entries.push(entry.clone()),
            None => kinds.push(Kind { entries: vec![entry.clone()], columns }),
        }
    }
    if kinds.len() < 2 {
        return vec![path.into()];
    }
    // One that cannot be read is kept, so that it is named in an error and not left out.
    let is_unread = |entry: &&String| !kinds.iter().any(|kind| kind.entries.contains(entry));
    let unread = entries.iter().filter(is_unread).filter(|entry| Format::from_path(entry).is_some()).cloned();
    let names = |kind: &Kind| glob(&kind.entries, &entries).map_or_else(|| kind.entries.clone(), |glob| vec![glob]);
    kinds.iter().flat_map(names).chain(unread).map(|name| format!("{folder}/{name}")).collect()
}

/// The data files and the subfolders that a source would read, in order.
fn entries(folder: &str) -> Vec<String> {
    let is_data = |entry: &fs::DirEntry| match Format::from_path(entry.path()) {
        Some(_) => entry.metadata().is_ok_and(|file| file.len() > 0),
        None => entry.path().is_dir(),
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter(is_data);
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| !name.starts_with(['.', '_', '~'])).collect::<BTreeSet<_>>().into_iter().collect()
}

/// A glob such as `orders*.csv` that matches several `files`, and no other of `all`.
fn glob(files: &[String], all: &[String]) -> Option<String> {
    let [first, _, ..] = files else { return None };
    let ending = &first[first.rfind('.')?..];
    let is_shared = |end: &usize| files.iter().all(|file| file.starts_with(&first[..*end]));
    let shared = first.char_indices().map(|(end, _)| end).take_while(is_shared).last()?;
    let start = first[..shared].trim_end_matches(|last: char| !last.is_alphabetic());
    let matched = all.iter().filter(|name| name.starts_with(start) && name.ends_with(ending));
    (matched.eq(files) && !start.contains(['*', '?', '['])).then(|| format!("{start}*{ending}"))
}
