//! Tells the title above a CSV table from its header, when there are no columns to know the header by.
//!
//! What the lines hold is asked first: names above values are a header. A table of text alone shows no such thing, and
//! then only the lines' shapes can tell, so that rule takes fewer lines for a title and refuses what is in doubt.

use anyhow::{Result, ensure};

use super::csv::is_value;
use crate::file_source::csv_layout::FirstRecord;
use crate::file_source::options::Options;

/// What is written for a missing value, and is no column's name.
const MISSING: [&str; 5] = ["", "-", "na", "n/a", "null"];

/// The first record that is not a title.
pub(super) fn below_title(text: &str, options: &Options) -> Result<Option<FirstRecord>> {
    let mut records: Vec<_> = FirstRecord::each(text, true, options).collect();
    let titles = match options.skip_rows {
        Some(_) => 0,
        None => above_plain_header(&records, options).map_or_else(|| by_shape(&records, options), Ok)?,
    };
    Ok((titles < records.len()).then(|| records.swap_remove(titles)))
}

/// How many lines stand above a header that is plain to see: it is all names, the row below it has a value, and each
/// line above is narrower or half empty.
fn above_plain_header(records: &[FirstRecord], options: &Options) -> Option<usize> {
    let width = width(records);
    let is_name = |field: &String| !is_value(field, options) && !MISSING.contains(&&*field.trim().to_lowercase());
    let is_header = |[header, row]: &[FirstRecord; 2]| {
        header.fields.len() == width && header.fields.iter().all(is_name) && has_value(row, options)
    };
    let is_slight = |record: &FirstRecord| {
        record.fields.len() < width || (2 * filled(record) <= width && !record.fields[0].is_empty())
    };
    records.array_windows().position(is_header).filter(|titles| records[..*titles].iter().all(is_slight))
}

/// Failing that, a title's lines have one field, or fewer than half of those below them.
fn by_shape(records: &[FirstRecord], options: &Options) -> Result<usize> {
    let (width, delimiter) = (width(records), records.last().map(|last| last.delimiter));
    let is_title = |record: &&FirstRecord| {
        let is_short = filled(record) == 1 || Some(record.delimiter) != delimiter || 2 * filled(record) <= width;
        // With two columns, `Report,` could be a header, but none has an empty row below it.
        let stands_apart = records.iter().all(|next| Some(next.start) != record.end);
        let is_padded = record.filled_width() == 1 && (width > 2 || stands_apart);
        is_padded || (record.fields.len() < width && is_short) || record.fields[0].starts_with("sep=")
    };
    let titles = records.iter().take_while(is_title).count();
    // A table has a header and a row at least.
    let Some([.., above, first, _]) = records.get(..titles + 2) else { return Ok(0) };
    let could_be_header = Some(above.delimiter) == delimiter
        && above.filled_width() > 1
        && above.end == Some(first.start)
        && !has_value(above, options);
    let is_row = options.header.map_or_else(|| first.fields.iter().all(|field| is_value(field, options)), |has| !has);
    ensure!(
        !could_be_header && !is_row,
        "the line above its rows of {width} fields has {}, so it may be a title or a header that is too short; \
         set skip_rows or delimiter, or mend the header",
        above.fields.len()
    );
    Ok(titles)
}

/// How many fields the table has.
fn width(records: &[FirstRecord]) -> usize {
    records.iter().rev().take(3).map(|record| record.fields.len()).max().unwrap_or(0)
}

fn filled(record: &FirstRecord) -> usize {
    record.fields.iter().filter(|field| !field.trim().is_empty()).count()
}

fn has_value(record: &FirstRecord, options: &Options) -> bool {
    record.fields.iter().any(|field| is_value(field, options))
}
