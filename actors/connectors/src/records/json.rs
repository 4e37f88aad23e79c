//! Finds the cells of records in JSON.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memchr;

use super::debezium::{Encodings, Event, is_unavailable};
use super::{ChunkBuilder, Rules, STRIP_CELLS};
use crate::json::object::{self, KeyMatcher};
use crate::json::shape::Shape;
use crate::value::excerpt;

pub(crate) type Cell<'a> = Option<Cow<'a, str>>;

/// What a record holds.
pub(crate) enum Record<'a> {
    Insert(&'a str),
    /// The key of a row to delete.
    #[cfg_attr(not(feature = "kafka"), expect(dead_code, reason = "only a topic has tombstones"))]
    Delete(&'a str),
    Debezium(&'a str),
    #[cfg_attr(not(feature = "kafka"), expect(dead_code, reason = "only a topic has tombstones"))]
    Nothing,
    /// Nothing that can be read, for this reason.
    #[cfg_attr(not(feature = "kafka"), expect(dead_code, reason = "a file's are found before it is split"))]
    Bad(String),
}

/// Adds a row for each line of `text` that is not blank, and says where each lies.
pub(crate) fn decode_lines(text: &str, builder: &mut ChunkBuilder<'_>) -> Vec<Range<usize>> {
    let (rules, width) = (builder.rules, builder.rules.columns.len());
    let (mut parser, strip_rows) = (Parser::new(rules), (STRIP_CELLS / width.max(1)).max(1));
    let (mut records, mut start, mut cells) = (Vec::new(), 0, vec![None; strip_rows * width]);
    while start < text.len() {
        let first = records.len();
        while records.len() - first < strip_rows && start < text.len() {
            let row = &mut cells[(records.len() - first) * width..][..width];
            let put = |column: usize, value| {
                let cell = object::plain_cell(&rules.columns[column].ty, value);
                row[column] = cell.filter(|text| !rules.nulls.lists(text)).map(Cow::Borrowed);
            };
            let end = match parser.shape.read(text, start, put) {
                Some(end) => end,
                None => {
                    let end =
                        memchr(b'\n', &text.as_bytes()[start..]).map_or(text.len(), |newline| start + newline + 1);
                    // Files that were joined end to end may each have begun with a byte-order mark.
                    let line = text[start..end].trim_start_matches('\u{feff}');
                    if line.trim_ascii().is_empty() {
                        start = end;
                        continue;
                    }
                    parser.parse(line, row).unwrap_or_else(|message| builder.bad.note(records.len(), || message));
                    end
                }
            };
            records.push(std::mem::replace(&mut start, end)..end);
        }
        let strip = &cells;
        builder.extend(records.len() - first, |column| move |row| strip[row * width + column].as_deref());
        builder.expect(start);
        cells.fill(None);
    }
    records
}

/// Adds the rows of each record, which may be none or two, and gives the number of each row's record.
/// `complete` is shown each row's cells with that number, and may fill in more.
pub(crate) fn decode<'a>(
    records: impl Iterator<Item = Record<'a>>,
    builder: &mut ChunkBuilder<'_>,
    complete: impl Fn(usize, &mut [Cell<'a>]),
) -> Vec<usize> {
    let (rules, width) = (builder.rules, builder.rules.columns.len());
    let (mut parser, mut encodings) = (Parser::new(rules), Encodings::default());
    let (mut numbers, mut cells, mut records) = (Vec::new(), Vec::<Cell<'a>>::new(), records.enumerate().peekable());
    while let Some((number, record)) = records.next() {
        let rows = match record {
            Record::Insert(text) => parser.cells(text).map(|row| [None, Some(row)]),
            Record::Delete(text) => parser.cells(text).map(|row| [Some(row), None]),
            Record::Debezium(text) => parser.event(text, &mut encodings),
            Record::Nothing => Ok([None, None]),
            Record::Bad(message) => Err(message),
        };
        let [old, new] = rows.unwrap_or_else(|message| {
            builder.bad.note(numbers.len(), || message);
            [None, Some(vec![None; width])]
        });
        builder.deletes.extend(old.is_some().then_some(numbers.len()));
        for mut row in old.into_iter().chain(new) {
            for (column, cell) in row.iter_mut().enumerate().filter(|_| rules.keeps_values) {
                if cell.take_if(|text| is_unavailable(text)).is_some() {
                    builder.keep(numbers.len(), column);
                }
            }
            complete(number, &mut row);
            cells.append(&mut row);
            numbers.push(number);
        }
        if cells.len() >= STRIP_CELLS || records.peek().is_none() {
            let strip = &cells;
            builder.extend(strip.len() / width.max(1), |column| move |row| strip[row * width + column].as_deref());
            cells.clear();
        }
    }
    builder.bad.spread(&numbers);
    numbers
}

/// Parses whole objects, and learns the shape of each that is a line.
struct Parser<'r, 'a> {
    rules: &'r Rules,
    keys: KeyMatcher,
    shape: Shape<'a>,
    values: Vec<Option<&'a str>>,
    members: Vec<(&'a str, Option<usize>)>,
}

impl<'r, 'a> Parser<'r, 'a> {
    fn new(rules: &'r Rules) -> Self {
        let (keys, values) = (KeyMatcher::new(&rules.columns), vec![None; rules.columns.len()]);
        Self { rules, keys, shape: Shape::default(), values, members: Vec::new() }
    }

    fn parse(&mut self, line: &'a str, row: &mut [Cell<'a>]) -> Result<(), String> {
        let Self { rules, keys, shape, values, members } = self;
        values.fill(None);
        row.fill(None);
        members.clear();
        let (mut envelope_keys, mut wrapper) = (0, None);
        keys.assign(line.trim_ascii_end(), values, |value, place| {
            if let Err(key) = place {
                envelope_keys += usize::from(matches!(key, "op" | "before" | "after" | "schema" | "payload"));
                wrapper = wrapper.take().or_else(|| object::is_array_of_objects(value).then(|| excerpt(key)));
            }
            members.push((value, place.ok().flatten()));
        })?;
        // Such a record has none of the columns at its top, and would otherwise be read as a row of NULLs.
        match wrapper {
            _ if values.iter().any(Option::is_some) => {}
            _ if envelope_keys > 1 => {
                return Err(r#"the record is a Debezium change event; set format = "debezium-json""#.into());
            }
            Some(key) => {
                return Err(format!(
                    "the record has none of the columns; to read what is under `{key}`, declare that as jsonb"
                ));
            }
            None => {}
        }
        shape.learn(line, members);
        for ((column, value), cell) in rules.columns.iter().zip(&*values).zip(row) {
            let text = value.map_or(Ok(None), |value| object::cell_for(&column.ty, value));
            *cell = text
                .map_err(|cause| format!("column `{}`: {cause}", column.name))?
                .filter(|text| !rules.nulls.lists(text));
        }
        Ok(())
    }

    fn cells(&mut self, text: &'a str) -> Result<Vec<Cell<'a>>, String> {
        let mut row = vec![None; self.values.len()];
        self.parse(text, &mut row).map(|()| row)
    }

    /// The row that a Debezium event deletes, and the one that it inserts.
    fn event(&mut self, text: &'a str, encodings: &mut Encodings<'a>) -> Result<[Option<Vec<Cell<'a>>>; 2], String> {
        let Some(event) = Event::parse(text)? else { return Ok([None, None]) };
        let (rules, key) = (self.rules, &self.rules.key);
        let mut image = |text| {
            let mut row = self.cells(text)?;
            encodings.decode(event.schema, rules, text, &mut row).map(|()| row)
        };
        let (before, after) = (event.before.map(&mut image).transpose()?, event.after.map(image).transpose()?);
        match (before, after) {
            (None, _) if event.changes_a_row && key.is_empty() => {
                Err("the event has no `before`, so the source needs a `primary_key` to find the row".into())
            }
            (Some(before), Some(after)) if !key.is_empty() => {
                let is_moved = key.iter().any(|column| before[*column].is_some() && before[*column] != after[*column]);
                Ok([is_moved.then_some(before), Some(after)])
            }
            (before, after) => Ok([before, after]),
        }
    }
}
