//! What a sample of CSV shows: whether it has a header, and what its values could be.

use anyhow::bail;
use weir_graph::Type;

use super::guess::Guess;
use crate::csv::fields::Fields;
use crate::file_source::csv_layout::FirstRecord;
use crate::file_source::habits::Habits;
use crate::file_source::options::Options;
use crate::value::{Notation, Spelling};

/// Whether `field` is a number, a date or the like, as a name is not.
pub(super) fn is_value(field: &str, options: &Options) -> bool {
    let spelling = Spelling { numbers: Notation::Unknown { trusts_points: true }, ..options.rules.spelling.clone() };
    Guess::of(field, &spelling).ty() != Type::Text
}

/// How many fields a header has, but for last ones that have neither a name nor any value below.
pub(super) fn filled_width(header: &FirstRecord, rest: &str) -> usize {
    let (mut fields, mut width) = (Fields::new(rest, header.delimiter), header.filled_width());
    while width < header.fields.len()
        && let Some(record) = fields.next_record()
    {
        let filled = (width..record.width.min(header.fields.len())).rfind(|index| !fields.get(*index).0.is_empty());
        width = filled.map_or(width, |last| last + 1);
        fields.clear();
    }
    width
}

/// How the columns that could be of numbers write them.
pub(super) fn spelling(text: &str, delimiter: u8, width: usize, options: &Options) -> Spelling {
    let (mut fields, mut rows) = (Fields::new(text, delimiter), Vec::new());
    let (mut first, mut habits) = (0, Habits::default());
    while let Some(record) = fields.next_record() {
        rows.extend((record.width >= width).then_some(first));
        first += record.width;
    }
    let either = Spelling { numbers: Notation::Unknown { trusts_points: true }, ..Spelling::default() };
    for column in 0..width {
        let values = rows.iter().filter_map(|row| options.rules.nulls.cell(fields.get(row + column), &Type::Double));
        // An address such as 192.168.100.200 shows nothing.
        if values.clone().all(|value| Guess::of(value, &either).ty() != Type::Text) {
            values
                .filter(|value| value.contains(',') || value.matches('.').count() == 1)
                .for_each(|value| habits.note(column, &Type::Double, value));
        }
    }
    habits.spelling(Some(delimiter), options).0
}

/// Widens `guesses` by the records of `text`, and says whether all but the last had the right shape.
pub(super) fn guess_fields(
    text: &str,
    first: &FirstRecord,
    has_header: bool,
    guesses: &mut [Guess],
    spelling: &Spelling,
    options: &Options,
) -> bool {
    let (mut fields, mut well_formed, end) = (Fields::new(text, first.delimiter), true, text.trim_end().len());
    let is_header = |fields: &Fields<'_>| {
        let is_same = |(index, name): (usize, &String)| fields.get(index).0.trim_start_matches('\u{feff}') == name;
        has_header && first.fields.iter().enumerate().all(is_same)
    };
    while let Some(record) = fields.next_record() {
        if record.misquoted || !fields.fit(&record, guesses.len()..=first.fields.len()) {
            well_formed &= record.bytes.end == text.len();
        } else if !(is_header(&fields) || record.bytes.end >= end && is_total(fields.get(0).0)) {
            for (index, guess) in guesses.iter_mut().enumerate() {
                if let Some(value) = options.rules.nulls.cell(fields.get(index), &Type::Bigint) {
                    guess.widen(|| Guess::of(value, spelling));
                }
            }
        }
        fields.clear();
    }
    well_formed
}

/// A line of totals below a table must not turn a column into text, since it would then pass for a row.
fn is_total(first_field: &str) -> bool {
    let label = first_field.trim().trim_end_matches(':').to_lowercase();
    matches!(&*label, "total" | "totals" | "grand total" | "sum" | "summe" | "gesamt")
}

/// Whether `first` names the columns. Where it may be either names or values, the user must say.
pub(super) fn detect_header(first: &FirstRecord, options: &Options) -> anyhow::Result<bool> {
    let named = || first.fields.iter().filter(|field| !field.trim().is_empty());
    match named().filter(|field| is_value(field, options)).count() {
        0 => Ok(true),
        values if values == named().count() && !first.fields[0].is_empty() => Ok(false),
        _ => bail!(
            "its first line has both words and values, so it may or may not be a header; set header = true or false, or skip_rows"
        ),
    }
}
