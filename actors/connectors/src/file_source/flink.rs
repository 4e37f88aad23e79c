//! Looks at the start of a source's files for Flink, which must be told once how they are all written.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use memchr::memrchr;
use weir_graph::flink::{Csv, Files};
use weir_graph::{FileSource, Format, Schema, Source, Type};

use super::charset::Charset;
use super::content::{BLOCK_BYTES, Content, Packing};
use super::csv_layout::{FirstRecord, Layout};
use super::dialect::{Dialect, Framing};
use super::options::{Options, format_by_extension};
use super::pattern::Pattern;
use super::{names, parquet};
use crate::csv::fields::Fields;
use crate::json::object;
use crate::records::Event;
use crate::value::{Dates, Notation};

const BLANK_LINE: &str = "it has a blank line";

/// An error is the subject of a sentence.
pub(crate) fn survey(source: &Source, files: &FileSource, schema: &Schema, base_dir: &Path) -> anyhow::Result<Files> {
    let unreadable = |error: anyhow::Error| anyhow::anyhow!("a source that Weir cannot read either ({error:#})");
    let options = Options::new(source, files, schema, true).map_err(unreadable)?;
    let pattern = Pattern::new(files, base_dir).map_err(unreadable)?;
    let listing = pattern.list().map_err(unreadable)?;
    let listed = &listing.files;
    let is_one = listed.len() == 1 && listed.keys().all(|name| pattern.names_alone(name));
    let is_hidden = |name: &&String| name.rsplit('/').next().is_some_and(|entry| entry.starts_with(['.', '_']));
    if let Some(name) = listed.keys().find(is_hidden) {
        bail!("{name}, whose first character hides it from Flink,");
    }
    let (sampled, mut found) = (listing.sample(), None::<(&str, Files)>);
    for (name, stamp) in &sampled {
        let Some(content) = Content::open(&pattern.path(name), *stamp).map_err(|error| unreadable(error.into()))?
        else {
            continue;
        };
        let format = options.format_of(name).map_err(unreadable)?;
        let own =
            look(content, format, is_one, &options).map_err(|error| anyhow::anyhow!("{name}, since {error:#},"))?;
        let (first, expected) = found.get_or_insert((name, own.clone()));
        ensure!(own == *expected, "a source whose files are written in different ways, as {first} and {name} are,");
    }
    match (found, files.format.or_else(|| format_by_extension(files.path.as_str()))) {
        (Some((_, files)), _) => Ok(files),
        (None, None | Some(Format::Csv)) => bail!("a source with no file yet to show its layout"),
        (None, Some(format)) => Ok(Files { format, is_one, csv: None, keys: own_names(&options) }),
    }
}

fn own_names(options: &Options) -> Vec<String> {
    options.rules.columns.iter().map(|column| column.name.clone()).collect()
}

fn look(mut content: Content, format: Format, is_one: bool, options: &Options) -> anyhow::Result<Files> {
    let mut files = Files { format, is_one, csv: None, keys: own_names(options) };
    if format == Format::Parquet {
        let stated = parquet::columns(&mut content)?.unwrap_or_default();
        for column in &options.rules.columns {
            let is_same = stated.iter().any(|own| own.name == column.name && own.ty == column.ty);
            ensure!(is_same, "it has no column `{}` of type {}, spelled just so", column.name, column.ty);
        }
        return Ok(files);
    }
    content.fill(BLOCK_BYTES)?;
    ensure!(content.packing == Packing::Plain, "it is compressed, is in UTF-16, or has lines that end in CR alone");
    let is_whole = content.bytes_left() == content.pending.len() as u64;
    let dialect = Dialect::read(&content, format, is_whole, options)?.context("its first record is not whole")?;
    let end = memrchr(b'\n', &content.pending).filter(|_| !is_whole).unwrap_or(content.pending.len());
    let is_other = matches!(dialect.charset, Charset::Known(encoding) if encoding != encoding_rs::UTF_8);
    let text = str::from_utf8(&content.pending[..end]).ok().filter(|_| !is_other).context("it is not in UTF-8")?;
    let text = text.trim_start_matches('\u{feff}');
    ensure!(!matches!(dialect.spelling.dates, Dates::Local(Some(_))), "its dates are not in ISO 8601");
    ensure!(dialect.spelling.numbers != Notation::Comma, "its numbers have decimal commas");
    match &dialect.framing {
        Framing::Csv(layout) => files.csv = Some(of_csv(text, layout, is_whole, options)?),
        Framing::JsonLines => spell_keys(text, &mut files, options)?,
        Framing::JsonValues { .. } => bail!("it does not have one object on each line"),
    }
    Ok(files)
}

fn of_csv(text: &str, layout: &Layout, is_whole: bool, options: &Options) -> anyhow::Result<Csv> {
    let first = FirstRecord::find(text, is_whole, options).context("its first record is not whole")?;
    ensure!(text[..first.start].trim().is_empty(), "it has a title above its header");
    ensure!(!layout.is_spaced, "it has a space after each delimiter");
    let columns = options.rules.columns.iter().zip(&layout.places);
    let texts: Vec<_> = columns.filter(|(column, _)| column.ty == Type::Text).filter_map(|(_, place)| *place).collect();
    let is_full = |line: &str| line.split(char::from(layout.delimiter)).count() == layout.width;
    let (mut fields, mut read) = (Fields::new(text, layout.delimiter), 0);
    while let Some(record) = fields.next_record() {
        let is_cut = !is_whole && record.bytes.end >= text.len();
        ensure!(text[read..record.bytes.start].lines().all(is_full), BLANK_LINE);
        ensure!(record.width == layout.width || is_cut, "its records differ in their number of fields");
        read = record.bytes.end.min(text.len());
        for (text, is_quoted) in texts.iter().filter(|place| **place < record.width).map(|place| fields.get(*place)) {
            let is_kept_by_quotes = is_quoted && options.rules.nulls.cell((text, false), &Type::Text).is_none();
            ensure!(!is_kept_by_quotes, "only its quotes tell the text {text:?} from NULL");
        }
        fields.clear();
    }
    ensure!(text[read..].lines().all(is_full), BLANK_LINE);
    let (delimiter, header) = (layout.delimiter.into(), layout.has_header.then_some(first.fields));
    Ok(Csv { delimiter, width: layout.width, header, places: layout.places.clone() })
}

/// Flink matches a key exactly.
fn spell_keys(text: &str, files: &mut Files, options: &Options) -> anyhow::Result<()> {
    let mut spelled = vec![false; files.keys.len()];
    for line in text.lines() {
        let mut row = Some(line);
        if files.format == Format::DebeziumJson {
            let Ok(Some(event)) = Event::parse(line) else { continue };
            ensure!(event.schema.is_none(), "its events have a `schema`");
            ensure!(!changes_key(&event, options), "one of its events changes a row's key");
            row = event.after.or(event.before);
        }
        let (keys, _) = members(row.unwrap_or_default());
        for (column, place) in names::find(&options.rules.columns, &keys).into_iter().enumerate() {
            let Some(key) =
                place.map(|place| &keys[place]).filter(|key| !spelled[column] || **key != files.keys[column])
            else {
                continue;
            };
            ensure!(!std::mem::replace(&mut spelled[column], true), "it spells the key {key:?} in two ways");
            files.keys[column].clone_from(key);
        }
    }
    Ok(())
}

/// Flink would keep the row under its old key too.
fn changes_key(event: &Event, options: &Options) -> bool {
    let key = |row| {
        let (keys, values) = members(row);
        let places = names::find(&options.rules.columns, &keys);
        options.rules.key.iter().map(|column| Some(values[places[*column]?])).collect::<Option<Vec<_>>>()
    };
    event.before.and_then(key).zip(event.after.and_then(key)).is_some_and(|(before, after)| before != after)
}

/// The keys and the values of an object, as far as it can be read.
fn members(row: &str) -> (Vec<String>, Vec<&str>) {
    let (mut keys, mut values) = (Vec::new(), Vec::new());
    drop(object::for_each_member(row, |key, value| {
        keys.push(key.to_owned());
        values.push(value);
    }));
    (keys, values)
}
