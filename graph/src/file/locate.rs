//! From the keys that an error points to, to bytes of the file.
//!
//! The text is parsed again for each error, which spares every definition from carrying spans.

use std::ops::Range;

use toml::de::{DeTable, DeValue};

use crate::error::{Part, Pointer};

/// A longer value is shown by its key.
const LONGEST_SPAN: usize = 200;

/// The bytes that `pointer` means. A key that the file lacks is shown by the section that should have it.
pub(super) fn span(text: &str, pointer: &Pointer) -> Option<Range<usize>> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (mut value, mut spans) = (&root, None);
    for (depth, step) in pointer.path.iter().enumerate() {
        let found = match value {
            DeValue::Table(table) => table.get_key_value(step.as_str()).map(|(key, value)| (key.span(), value)),
            DeValue::Array(items) => step.parse().ok().and_then(|at: usize| items.get(at)).map(|one| (one.span(), one)),
            _ => None,
        };
        match found {
            Some((key, inner)) => (value, spans) = (inner.get_ref(), Some((key, inner.span()))),
            // A job that the file does not name has no place in it.
            None if depth < 2 => return None,
            None => return spans.map(|(key, _)| key),
        }
    }
    let (key, whole) = spans?;
    Some(match (pointer.part, value) {
        (Part::Word { line, column }, DeValue::String(string)) => {
            let start = whole.start + written_offset(&text[whole.clone()], character_index(string, line, column));
            let length = text[start..whole.end].find(|next: char| !next.is_alphanumeric() && next != '_');
            start..start + length.unwrap_or(0).clamp(1, LONGEST_SPAN)
        }
        (Part::Key, _) | (_, DeValue::Table(_)) => key,
        _ if whole.len() > LONGEST_SPAN => key,
        _ => whole,
    })
}

/// Where the value of `runtime.token` is, even in a file that is not valid.
pub(super) fn token(text: &str) -> Option<Range<usize>> {
    let (root, _) = DeTable::parse_recoverable(text);
    let span = root.get_ref().get("runtime")?.get_ref().get("token")?.span();
    text.get(span.clone()).map(|_| span)
}

/// How many characters come before a line and column, both from 1.
fn character_index(text: &str, line: usize, column: usize) -> usize {
    let lines = text.split_inclusive('\n').take(line.saturating_sub(1));
    lines.map(|line| line.chars().count()).sum::<usize>() + column.saturating_sub(1)
}

/// Where a string's character number `index` is in `written`, which has its quotes and escapes.
fn written_offset(written: &str, index: usize) -> usize {
    let has_escapes = written.starts_with('"');
    let mut rest = match written.strip_prefix("\"\"\"").or(written.strip_prefix("'''")) {
        Some(body) => body.strip_prefix("\r\n").or(body.strip_prefix('\n')).unwrap_or(body),
        None => written.get(1..).unwrap_or_default(),
    };
    let mut passed = 0;
    loop {
        let escape = rest.strip_prefix('\\').filter(|_| has_escapes);
        if let Some(continued) = escape.filter(|after| after.starts_with(char::is_whitespace)) {
            rest = continued.trim_start_matches([' ', '\t', '\r', '\n']);
            continue;
        }
        let width = match escape.map(|after| after.as_bytes().first()) {
            Some(Some(b'U')) => 10,
            Some(Some(b'u')) => 6,
            Some(Some(b'x')) => 4,
            Some(_) => 2,
            None => rest.chars().next().map_or(0, char::len_utf8),
        };
        match rest.get(width..) {
            Some(after) if passed < index && !after.is_empty() => (rest, passed) = (after, passed + 1),
            _ => return written.len() - rest.len(),
        }
    }
}
