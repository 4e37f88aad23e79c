//! Turns a block of CSV or JSON into rows. This is the costly part, and runs on any core.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use memchr::memchr_iter;

use super::csv_layout::Layout;
use super::dialect::{Dialect, Framing};
use super::mark::{Ending, Hasher, Mark};
use super::options::Options;
use crate::csv::fields::Fields;
use crate::json::split;
use crate::records::json::{self, Record};
use crate::records::{ChunkBuilder, Origin, STRIP_CELLS, shown};
use crate::{Batch, OffsetChanges, Rejected};

/// What all the blocks of one file share.
pub(super) struct TextFile {
    pub(super) name: String,
    pub(super) dialect: Dialect,
    pub(super) options: Arc<Options>,
}

/// Whole records, and all it takes to say where any of them lies.
pub(super) struct Block {
    pub(super) file: Arc<TextFile>,
    pub(super) bytes: Bytes,
    /// Of all that came before.
    pub(super) hasher: Hasher,
    pub(super) lines_before: u64,
    pub(super) end: Mark,
    /// Why the block is one bad record, if that is already known.
    pub(super) refusal: Option<String>,
}

/// Where in a block each row's record lies.
pub(super) type Records = Vec<Range<usize>>;

impl Block {
    pub(super) fn decode(self) -> Batch {
        let TextFile { name, dialect, options } = &*self.file.clone();
        let mut builder = ChunkBuilder::new(&options.rules, &dialect.spelling, self.bytes.len());
        let records = if let Some(refusal) = &self.refusal {
            builder.bad.note(0, || refusal.clone());
            builder.extend(1, |_| |_| None);
            std::iter::once(0..self.bytes.len()).collect()
        } else {
            decode(&self.bytes, dialect, &mut builder)
        };
        let ((rows, bad), end) = (builder.finish(), self.end.as_change(name));
        let origin = Lines { records, counted_to: 0, line: self.lines_before + 1, block: self };
        bad.into_batch(rows, origin, end, &options.rules)
    }
}

fn decode(bytes: &[u8], dialect: &Dialect, builder: &mut ChunkBuilder<'_>) -> Records {
    let mut decoded = dialect.charset.decode(bytes, |rest| dialect.framing.record_length(rest).ok());
    let text = &*decoded.text;
    let mut records = match &dialect.framing {
        Framing::Csv(layout) => decode_csv(text, layout, builder),
        Framing::JsonLines if !dialect.is_debezium => json::decode_lines(text, builder),
        Framing::JsonLines => {
            let ends = memchr_iter(b'\n', text.as_bytes()).map(|newline| newline + 1).chain([text.len()]);
            let lines = ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end));
            decode_json(text, lines.filter(|line| !text[line.clone()].trim_ascii().is_empty()).collect(), true, builder)
        }
        Framing::JsonValues { .. } => {
            decode_json(text, split::values(text.as_bytes()).collect(), dialect.is_debezium, builder)
        }
    };
    if text.as_ptr() != bytes.as_ptr() {
        records.iter_mut().for_each(|record| *record = decoded.in_bytes(record.start)..decoded.in_bytes(record.end));
        for (end, message) in std::mem::take(&mut decoded.bad) {
            let row = records.partition_point(|record| record.end < end);
            builder.bad.0.extend((row < records.len()).then_some((row, message)));
        }
        builder.bad.spread(&records);
    }
    records
}

fn decode_json(text: &str, spans: Records, is_debezium: bool, builder: &mut ChunkBuilder<'_>) -> Records {
    let record = if is_debezium { Record::Debezium } else { Record::Insert };
    let numbers = json::decode(spans.iter().map(|span| record(&text[span.clone()])), builder, |_, _| {});
    numbers.into_iter().map(|number| spans[number].clone()).collect()
}

fn decode_csv(text: &str, layout: &Layout, builder: &mut ChunkBuilder<'_>) -> Records {
    let (mut fields, mut records, width) = (Fields::new(text, layout.delimiter), Vec::new(), layout.width);
    let (rules, strip_rows) = (builder.rules, (STRIP_CELLS / width.max(1)).max(1));
    loop {
        let first = records.len();
        while records.len() - first < strip_rows
            && let Some(record) = fields.next_record()
        {
            if layout.is_header(&text[record.bytes.clone()]) {
                fields.blank_out(&record, 0);
                continue;
            }
            if record.misquoted || (record.width != width && !fields.fit(&record, layout.named..=width)) {
                builder.bad.note(records.len(), || match record.misquoted {
                    true => "a quoted field goes on after its closing quote; write a quote inside one as \"\"".into(),
                    false => format!("the record has {} fields, but should have {width}", record.width),
                });
                fields.blank_out(&record, width);
            }
            records.push(record.bytes);
        }
        if records.len() == first {
            return records;
        }
        builder.extend(records.len() - first, |column| {
            let (fields, place, ty) = (&fields, layout.places[column], &rules.columns[column].ty);
            let is_spaced = layout.is_spaced && place > Some(0);
            #[inline(always)]
            move |row| match fields.get(row * width + place?) {
                (text, false) if is_spaced => rules.nulls.cell((text.strip_prefix(' ').unwrap_or(text), false), ty),
                field => rules.nulls.cell(field, ty),
            }
        });
        builder.expect(records[records.len() - 1].end);
        fields.clear();
    }
}

struct Lines {
    block: Block,
    records: Records,
    counted_to: usize,
    line: u64,
}

impl Origin for Lines {
    fn partition(&self) -> &str {
        &self.block.file.name
    }

    fn reject(&mut self, row: usize, message: String) -> Rejected {
        let (bytes, Range { start, end }) = (&self.block.bytes, self.records[row].clone());
        if start < self.counted_to {
            (self.counted_to, self.line) = (0, self.block.lines_before + 1);
        }
        self.line += newlines(&bytes[self.counted_to..start]);
        self.counted_to = start;
        let record = shown(&bytes[start..end]);
        Rejected { location: format!("{}, line {}", self.block.file.name, self.line), message, record }
    }

    fn after(&self, row: usize) -> OffsetChanges {
        let Block { file, bytes, hasher, lines_before, end, .. } = &self.block;
        let taken = &bytes[..self.records[row].end];
        if taken.len() == bytes.len() {
            return end.as_change(&file.name);
        }
        let mut hasher = hasher.clone();
        hasher.update(taken);
        let (read, lines) = (hasher.fingerprint(), lines_before + newlines(taken));
        Mark { read, lines, ending: Ending::Newline, finished: false, ..*end }.as_change(&file.name)
    }
}

fn newlines(bytes: &[u8]) -> u64 {
    memchr_iter(b'\n', bytes).count() as u64
}
