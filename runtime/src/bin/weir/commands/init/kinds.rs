//! Tells apart the kinds of file in a folder, since orders and customers do not make one relation.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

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
    let unread = entries.iter().filter(is_unread).cloned();
    let names = |kind: &Kind| glob(&kind.entries, &entries).map_or_else(|| kind.entries.clone(), |glob| vec![glob]);
    kinds.iter().flat_map(names).chain(unread).map(|name| format!("{folder}/{name}")).collect()
}

/// The data files that a source would read, and the subfolders that have some, in order.
fn entries(folder: impl AsRef<Path>) -> Vec<String> {
    let is_data = |entry: &fs::DirEntry| match Format::from_path(entry.path()) {
        Some(_) => entry.metadata().is_ok_and(|file| file.len() > 0),
        None => entry.file_type().is_ok_and(|kind| kind.is_dir()) && !entries(entry.path()).is_empty(),
    };
    let found = fs::read_dir(folder).into_iter().flatten().flatten().filter(is_data);
    let names = found.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| !name.starts_with(['.', '_', '~'])).collect::<BTreeSet<_>>().into_iter().collect()
}

/// A glob such as `orders*.csv` that matches several `files`, and no other of `all`.
fn glob(files: &[String], all: &[String]) -> Option<String> {
    let [first, _, ..] = files else { return None };
    let ending = &first[first.rfind('.')?..];
    let is_shared = |end: &usize| files.iter().all(|file| file.starts_with(&first[..*end]));
    let shared = first.char_indices().map(|(end, _)| end).take_while(is_shared).last()?;
    let fits = |start: &&str| {
        let matched = all.iter().filter(|name| name.starts_with(start) && name.ends_with(ending));
        matched.eq(files) && !start.contains(['*', '?', '['])
    };
    // The first word is enough, if it can be: that leaves the most room for the files to come.
    let ends = (1..=shared).filter(|end| first.is_char_boundary(*end));
    let is_between_words = |end: &usize| {
        let (last, next) = (first[..*end].chars().next_back(), first[*end..].chars().next());
        last.map(char::is_alphabetic) != next.map(char::is_alphabetic)
            || next.is_some_and(|next| !next.is_alphanumeric())
    };
    let mut starts = ends.filter(is_between_words).chain([shared]).map(|end| &first[..end]);
    starts.find(fits).map(|start| format!("{start}*{ending}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_glob_is_as_wide_as_the_other_files_allow() {
        let glob = |files: [&str; 2], other: &str| {
            let files = files.map(String::from);
            super::glob(&files, &[&files[..], &[other.into()]].concat())
        };
        assert_eq!(glob(["sales_jan.csv", "sales_jun.csv"], "shops.csv").unwrap(), "sales*.csv");
        assert_eq!(glob(["eu sales 1.csv", "eu sales 2.csv"], "eu shops.csv").unwrap(), "eu sales*.csv");
        assert_eq!(glob(["2026-01.csv", "2026-02.csv"], "shops.csv").unwrap(), "2026*.csv");
        assert_eq!(glob(["a.csv", "b.csv"], "shops.csv"), None);
    }
}
