//! Rows in the text format of `copy`: a line each, with tabs between values and `\N` for NULL.

use std::borrow::Cow;
use std::collections::BTreeSet;

use arrow::array::BooleanArray;
use memchr::{memchr_iter, memchr2_iter};
use weir_snapshot::Chunk;

use super::progress;
use crate::records::{ChunkBuilder, MAX_RECORD_BYTES, MAX_RECORD_MIB, STRIP_CELLS, shown};
use crate::{Rejected, Stuck};

const ESCAPES: [(u8, u8); 7] =
    [(b'\\', b'\\'), (b'\t', b't'), (b'\n', b'n'), (b'\r', b'r'), (8, b'b'), (11, b'v'), (12, b'f')];

/// Appends a value and the tab after it.
pub(super) fn write_value(value: Option<&[u8]>, out: &mut Vec<u8>) {
    for byte in value.unwrap_or_default() {
        match ESCAPES.iter().find(|(plain, _)| plain == byte).filter(|_| *byte < b' ' || *byte == b'\\') {
            Some((_, letter)) => out.extend([b'\\', *letter]),
            None => out.push(*byte),
        }
    }
    out.extend_from_slice(if value.is_some() { b"\t" } else { b"\\N\t" });
}

/// Ends a row that has at least one value.
pub(super) fn end_row(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}

fn unescaped(text: &str) -> Option<Cow<'_, str>> {
    let (mut plain, mut letters) = (String::new(), text.chars());
    while let Some(letter) = letters.next() {
        let Some(escaped) = (letter == '\\').then(|| letters.next()).flatten() else {
            plain.push(letter);
            continue;
        };
        plain.push(
            ESCAPES
                .iter()
                .find(|(_, code)| char::from(*code) == escaped)
                .map_or(escaped, |(byte, _)| char::from(*byte)),
        );
    }
    (text != "\\N").then_some(plain.into())
}

/// Decoded lines.
pub(super) struct Decoded {
    /// One for each line.
    rows: Chunk,
    /// The lines that are bad, each with the offset that would pass it.
    pub bad: Vec<(usize, Stuck)>,
}

/// Reads whole lines into `builder`. `location` is where a bad one is said to be.
pub(super) fn decode(bytes: &[u8], mut builder: ChunkBuilder<'_>, location: &str) -> Decoded {
    let (text, width) = (
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed),
        builder.rules.columns.len(),
    );
    let (mut cells, mut start, mut ends) = (Vec::with_capacity(STRIP_CELLS + width), 0, Vec::new());
    let mut backslashes = memchr_iter(b'\\', text.as_bytes()).peekable();
    for end in memchr2_iter(b'\t', b'\n', text.as_bytes()) {
        let is_escaped = std::iter::from_fn(|| backslashes.next_if(|at| *at < end)).count() > 0;
        cells.push(if is_escaped { unescaped(&text[start..end]) } else { Some(Cow::Borrowed(&text[start..end])) });
        start = end + 1;
        if text.as_bytes()[end] == b'\n' {
            if start - ends.last().unwrap_or(&0) > MAX_RECORD_BYTES {
                builder.bad.note(ends.len(), || format!("the row is longer than the limit of {MAX_RECORD_MIB} MiB"));
            }
            ends.push(start);
            if cells.len() >= STRIP_CELLS || start == text.len() {
                let strip = &cells;
                builder.extend(strip.len() / width, |column| move |row| strip[row * width + column].as_deref());
                builder.expect(start);
                cells.clear();
            }
        }
    }
    let stuck = |(row, message): (usize, String)| {
        let line = &text.as_bytes()[row.checked_sub(1).map_or(0, |before| ends[before])..ends[row]];
        (
            row,
            Stuck {
                rejected: Rejected { location: location.into(), message, record: shown(line) },
                past: progress::passing(line),
            },
        )
    };
    let (rows, bad) = builder.finish();
    Decoded { rows, bad: bad.0.into_iter().map(stuck).collect() }
}

impl Decoded {
    /// The good rows, after `change` has been made to all. Bad lines that have been `passed` are forgotten.
    pub fn sift(&mut self, passed: &BTreeSet<String>, change: impl FnOnce(&Chunk) -> Chunk) -> Chunk {
        let rows = change(&self.rows);
        if self.bad.is_empty() {
            return rows;
        }
        let mut is_good = vec![true; rows.len()];
        self.bad.iter().for_each(|(row, _)| is_good[*row] = false);
        self.bad.retain(|(_, stuck)| !passed.contains(&stuck.past[0].0));
        rows.filter(&BooleanArray::from(is_good))
    }
}
