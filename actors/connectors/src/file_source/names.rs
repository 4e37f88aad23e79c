//! Matches the names in a file with a source's columns.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use weir_graph::{Column, nearest};

use crate::value::excerpt;

/// How many of a file's names an error lists.
const NAMES_SHOWN: usize = 12;

/// Trimmed, in lower case, and all different: a second `a` is `a_2`, and a third field with no name is `column3`.
pub(super) fn column_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let folded: Vec<_> = names.into_iter().map(|name| name.trim().to_lowercase()).collect();
    let mut taken: BTreeSet<_> = folded.iter().cloned().collect();
    let mut uses = BTreeMap::new();
    let distinct = |(place, name): (usize, String)| {
        let base = if name.is_empty() { format!("column{}", place + 1) } else { name.clone() };
        let count = uses.entry(base.clone()).or_insert(0);
        loop {
            *count += 1;
            let candidate = if *count == 1 { base.clone() } else { format!("{base}_{count}") };
            if candidate == name || taken.insert(candidate.clone()) {
                return candidate;
            }
        }
    };
    folded.into_iter().enumerate().map(distinct).collect()
}

/// Where among a file's `names` each column is.
pub(super) fn find(columns: &[Column], names: &[String]) -> Vec<Option<usize>> {
    let folded = column_names(names.iter().map(String::as_str));
    let exact: BTreeMap<_, _> = names.iter().map(|name| name.trim()).zip(0..names.len()).rev().collect();
    let folded: BTreeMap<_, _> = folded.iter().map(String::as_str).zip(0..).collect();
    let place = |column: &Column| {
        let by_fold = folded.get(column.name.trim().to_lowercase().as_str());
        // Inferred names are folded, so a name in lower case means what it did when it was inferred.
        let by_spelling = exact.get(column.name.as_str()).filter(|_| column.name.chars().any(char::is_uppercase));
        by_spelling.or(by_fold).copied()
    };
    columns.iter().map(place).collect()
}

/// As [`find`], but a column may be absent only if it could have been added after the file was written.
pub(super) fn require(columns: &[Column], names: &[String], help: &str) -> anyhow::Result<Vec<Option<usize>>> {
    let places = find(columns, names);
    let used: BTreeSet<_> = places.iter().flatten().copied().collect();
    let unused = || names.iter().enumerate().filter(|(place, _)| !used.contains(place)).map(|(_, name)| name.trim());
    for (column, _) in columns.iter().zip(&places).filter(|(_, place)| place.is_none()) {
        let name = &column.name;
        if used.is_empty() {
            let shown: Vec<_> = unused().take(NAMES_SHOWN).map(|name| format!("`{}`", excerpt(name))).collect();
            bail!("it has no column `{name}`, nor any other of the source's: it has {}{help}", shown.join(", "));
        } else if let Some(near) = nearest(name, unused()) {
            bail!("it has no column `{name}`; did you mean `{near}`?");
        } else if !column.nullable {
            bail!("it has no column `{name}`, which cannot be null");
        }
    }
    Ok(places)
}
