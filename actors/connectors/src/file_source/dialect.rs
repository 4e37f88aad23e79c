//! Learns from the start of a text file how it is written, and where its records begin.

use anyhow::{bail, ensure};
use memchr::{memchr, memrchr};
use weir_graph::Format;

use super::charset::Charset;
use super::content::{Content, Packing};
use super::csv_layout::{FirstRecord, Layout};
use super::habits::Habits;
use super::options::Options;
use crate::csv::fields::Fields;
use crate::csv::split::{Unfinished, record_length};
use crate::json::{object, split};
use crate::value::{Spelling, is_date};

pub(super) enum Framing {
    Csv(Layout),
    JsonLines,
    /// The elements of an array, or objects that each take several lines.
    JsonValues {
        is_array: bool,
    },
}

impl Framing {
    /// The length of the first record of `bytes`, with all that comes before it.
    #[inline]
    pub(super) fn record_length(&self, bytes: &[u8]) -> Result<usize, Unfinished> {
        match self {
            Self::Csv(layout) => record_length(bytes, layout.delimiter),
            Self::JsonLines => memchr(b'\n', bytes).map(|newline| newline + 1).ok_or(Unfinished::Line),
            Self::JsonValues { .. } => split::next_value(bytes).map(|value| value.end).ok_or(Unfinished::Line),
        }
    }

    /// How JSON that starts with `text` is laid out, if that is enough to tell.
    pub(super) fn of_json(text: &str, is_whole: bool) -> Option<Self> {
        let text = text.trim_ascii_start();
        let after_first = text.get(1..).unwrap_or_default();
        let (next, first_line) =
            (after_first.trim_ascii_start().bytes().next(), text.split_once('\n').map(|(line, _)| line));
        match text.bytes().next() {
            Some(b'[') if matches!(next, Some(b'{' | b']')) => Some(Self::JsonValues { is_array: true }),
            Some(b'{') if first_line.is_some_and(|line| is_left_open(line, &text[line.len()..])) => {
                Some(Self::JsonValues { is_array: false })
            }
            _ => (next.is_some() || is_whole).then_some(Self::JsonLines),
        }
    }
}

/// Whether an object that starts on `line` goes on in the `rest`. If another starts there, it was only cut short.
fn is_left_open(line: &str, rest: &str) -> bool {
    line.trim_ascii() == "{"
        || line.trim_ascii_end().ends_with([',', '{', '[']) && rest.trim_ascii_start().starts_with('"')
}

pub(super) struct Dialect {
    pub(super) framing: Framing,
    pub(super) charset: Charset,
    pub(super) spelling: Spelling,
    pub(super) is_debezium: bool,
    /// Where the first record is.
    pub(super) start: usize,
    /// Whether more of the file might tell more of its spelling.
    pub(super) is_in_doubt: bool,
}

impl Dialect {
    /// Nothing if too little of the file is pending to tell.
    pub(super) fn read(
        content: &Content,
        format: Format,
        is_whole: bool,
        options: &Options,
    ) -> anyhow::Result<Option<Self>> {
        let Some((charset, skipped)) = first_line(content, format, options)? else { return Ok(None) };
        let head = charset.decode_lines(&content.pending[skipped..]);
        let (rules, mut habits) = (&options.rules, Habits::default());
        let (framing, start) = if format == Format::Csv {
            let Some(first @ FirstRecord { end: Some(end), .. }) = FirstRecord::find(&head.text, is_whole, options)
            else {
                return Ok(None);
            };
            let layout = Layout::new(&first, options)?;
            let start = if layout.has_header { end } else { first.start };
            let last = if is_whole {
                head.text.len()
            } else {
                memrchr(b'\n', head.text.as_bytes()).map_or(0, |newline| newline + 1)
            };
            note_csv(&head.text[start..last.max(start)], &layout, options, &mut habits);
            (Framing::Csv(layout), start)
        } else {
            let Some(framing) = Framing::of_json(&head.text, is_whole) else { return Ok(None) };
            let dates: Vec<_> = rules.columns.iter().filter(|column| is_date(&column.ty)).collect();
            for value in split::values(head.text.as_bytes()).filter(|_| !dates.is_empty()) {
                drop(object::for_each_member(&head.text[value], |key, value| {
                    let column = dates.iter().find(|column| column.name.eq_ignore_ascii_case(key));
                    column.into_iter().for_each(|column| habits.note(0, &column.ty, value.trim_matches('"')));
                }));
            }
            (framing, 0)
        };
        let delimiter = if let Framing::Csv(layout) = &framing { Some(layout.delimiter) } else { None };
        let (spelling, is_in_doubt) = habits.spelling(delimiter, options);
        let (is_debezium, start) = (format == Format::DebeziumJson, skipped + head.in_bytes(start));
        Ok(Some(Self { framing, charset, spelling, is_debezium, start, is_in_doubt }))
    }
}

fn note_csv(text: &str, layout: &Layout, options: &Options, habits: &mut Habits) {
    let columns = options.rules.columns.iter().zip(&layout.places).filter(|(column, _)| Habits::concern(&column.ty));
    let columns: Vec<_> = columns.filter_map(|(column, place)| Some((&column.ty, (*place)?))).collect();
    let mut fields = Fields::new(if columns.is_empty() { "" } else { text }, layout.delimiter);
    while let Some(record) = fields.next_record() {
        let present = columns.iter().filter(|_| record.width >= layout.width);
        present.for_each(|(ty, place)| habits.note(*place, ty, fields.get(*place).0));
        fields.clear();
    }
}

/// A file's encoding, and where its pending bytes start after a byte-order mark and `skip_rows`.
pub(super) fn first_line(
    content: &Content,
    format: Format,
    options: &Options,
) -> anyhow::Result<Option<(Charset, usize)>> {
    ensure!(content.packing != Packing::Parquet, r#"it is Parquet, not {format}; set format = "parquet""#);
    let mut start = match content.pending[..] {
        [0xef, 0xbb, 0xbf, ..] => 3,
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] => {
            bail!("it is in UTF-32, or is not text; save it as UTF-8")
        }
        [b'P', b'K', 3, 4, ..] => bail!("it is a zip archive or a spreadsheet; unpack it, or save it as {format}"),
        _ => 0,
    };
    let charset = Charset::of(&content.pending, start > 0 || content.is_utf16, options.encoding);
    for _ in 0..options.skip_rows.unwrap_or(0) {
        let Some(newline) = memchr(b'\n', &content.pending[start..]) else { return Ok(None) };
        start += newline + 1;
    }
    Ok(Some((charset, start)))
}
