//! Infers a source's columns from a sample of its files.

mod csv;
mod guess;
mod title;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use memchr::{memchr, memrchr};
use weir_graph::{Column, EpochUnit, FileSource, Format, Schema, Source, Type};

use self::csv::{detect_header, filled_width, guess_fields, spelling};
use self::guess::Guess;
use self::title::below_title;
use super::charset::Charset;
use super::content::{Content, End, Packing};
use super::dialect::{Framing, first_line};
use super::options::Options;
use super::pattern::Pattern;
use super::{names, parquet};
use crate::json::{object, split};
use crate::records::Event;

const MAX_COLUMNS: usize = 1600;

/// How much is read from the files' starts in all, and at least from each.
const START_BYTES: usize = 4 << 20;
const LEAST_START_BYTES: usize = 256 << 10;

/// Half as much again is read from the rest of a plain file, in this many windows. The last is at its end.
const WINDOWS: usize = 8;

pub(crate) fn infer_columns(source: &Source, files: &FileSource, base_dir: &Path) -> anyhow::Result<Vec<Column>> {
    let (options, pattern) = (Options::new(source, files, &Schema::default(), true)?, Pattern::new(files, base_dir)?);
    let sampled = pattern.list()?.sample();
    let mut found = Found::default();
    for (name, stamp) in &sampled {
        let mut sample = || match Content::open(&pattern.path(name), *stamp)? {
            Some(content) => found.sample(content, options.format_of(name)?, START_BYTES / sampled.len(), &options),
            None => Ok(()),
        };
        sample().with_context(|| name.clone())?;
    }
    if found.columns.is_empty() {
        let cause = if sampled.is_empty() { "matches no file with anything in it" } else { "has no whole record" };
        bail!("{pattern} {cause}, so there is nothing to infer columns from; check the path, or declare `columns`");
    }
    let column = |(name, guess, stated): (String, Guess, Option<Type>)| {
        let counted = options
            .rules
            .unit_of(&name)
            .map(|unit| if unit == EpochUnit::Days { Type::Date } else { Type::Timestamptz });
        Column::new(name, counted.or(stated).unwrap_or(guess.ty()))
    };
    Ok(found.columns.into_iter().map(column).collect())
}

/// The columns of all the files sampled so far, in the order in which they were first seen.
#[derive(Default)]
struct Found {
    /// Each with a guess from text, and the type that a file has stated.
    columns: Vec<(String, Guess, Option<Type>)>,
    by_name: BTreeMap<String, usize>,
    last_schema: Option<String>,
}

impl Found {
    fn index_of(&mut self, name: &str) -> anyhow::Result<usize> {
        if let Some(index) = self.by_name.get(name) {
            return Ok(*index);
        }
        ensure!(
            self.columns.len() < MAX_COLUMNS,
            "it has more columns than the limit of {MAX_COLUMNS}; declare `columns`"
        );
        self.by_name.insert(name.to_owned(), self.columns.len());
        self.columns.push((name.to_owned(), Guess::Unknown, None));
        Ok(self.columns.len() - 1)
    }

    fn sample(&mut self, mut content: Content, format: Format, bytes: usize, options: &Options) -> anyhow::Result<()> {
        if format == Format::Parquet {
            for column in parquet::columns(&mut content)?.unwrap_or_default() {
                let index = self.index_of(&column.name)?;
                let stated = &mut self.columns[index].2;
                *stated = Some(stated.take().map_or(column.ty.clone(), |earlier| wider(earlier, column.ty)));
            }
            return Ok(());
        }
        let windows = windows(&mut content, format, bytes.max(LEAST_START_BYTES), options)?;
        if format == Format::Csv {
            return self.sample_csv(&windows, options);
        }
        let records: Vec<_> = match windows.first().and_then(|start| Some((start, Framing::of_json(start, true)?))) {
            Some((start, Framing::JsonValues { .. })) => {
                split::values(start.as_bytes()).map(|value| &start[value]).collect()
            }
            _ => windows.iter().flat_map(|window| window.lines()).collect(),
        };
        let sample = if format == Format::DebeziumJson { Self::sample_event } else { Self::sample_json };
        records.into_iter().try_for_each(|record| sample(self, record, options))
    }

    fn sample_csv(&mut self, windows: &[String], options: &Options) -> anyhow::Result<()> {
        let Some(first) = windows.first().map_or(Ok(None), |start| below_title(start, options))? else { return Ok(()) };
        let after_first = &windows[0][first.end.unwrap_or(windows[0].len())..];
        let has_header = options.header.map_or_else(|| detect_header(&first, options), Ok)?;
        if has_header {
            first.check_as_header()?;
        }
        let width = if has_header { filled_width(&first, after_first) } else { first.fields.len() };
        let names =
            names::column_names(first.fields[..width].iter().map(|name| if has_header { name.as_str() } else { "" }));
        let indices = names.iter().map(|name| self.index_of(name)).collect::<Result<Vec<_>, _>>()?;
        let start = if has_header { after_first } else { &windows[0][first.start..] };
        let spelling = spelling(start, first.delimiter, width, options);
        for (place, window) in [start].into_iter().chain(windows[1..].iter().map(String::as_str)).enumerate() {
            let mut guesses: Vec<_> = indices.iter().map(|index| self.columns[*index].1).collect();
            // A later window may have begun inside a quoted field, and then its records are no such thing.
            if guess_fields(window, &first, has_header, &mut guesses, &spelling, options) || place == 0 {
                indices.iter().zip(guesses).for_each(|(index, guess)| self.columns[*index].1 = guess);
            }
        }
        Ok(())
    }

    fn sample_event(&mut self, text: &str, options: &Options) -> anyhow::Result<()> {
        let Ok(Some(event)) = Event::parse(text) else { return Ok(()) };
        if event.schema.is_some() && event.schema != self.last_schema.as_deref() {
            self.last_schema = event.schema.map(Into::into);
            for column in event.columns() {
                let index = self.index_of(&column.name)?;
                self.columns[index].2 = Some(column.ty);
            }
        }
        event.after.or(event.before).map_or(Ok(()), |row| self.sample_json(row, options))
    }

    fn sample_json(&mut self, line: &str, options: &Options) -> anyhow::Result<()> {
        let mut members = Vec::new();
        if object::for_each_member(line, |key, value| members.push((key.to_owned(), value))).is_err() {
            return Ok(());
        }
        let has = |name: &str| members.iter().any(|(key, _)| key == name);
        ensure!(
            !(has("op") && has("before") && has("after") || has("schema") && has("payload")),
            "it seems to hold Debezium change events; set format = \"debezium-json\", or if these are plain rows, declare `columns`"
        );
        let keys: BTreeSet<_> = members.iter().map(|(key, _)| key).collect();
        for (key, value) in members.iter().filter(|(key, _)| !key.trim().is_empty()) {
            // Beside `x`, the key `X` keeps its spelling, by which it is then matched.
            let folded = key.trim().to_lowercase();
            let is_spelled = keys.contains(&folded) || self.by_name.contains_key(key);
            let index = self.index_of(if is_spelled { key } else { &folded })?;
            if object::is_nested(value) {
                self.columns[index].1.widen(|| Guess::Nested);
            } else if let Some(text) =
                object::cell(value).ok().flatten().filter(|text| !options.rules.nulls.lists(text))
            {
                let guess = if value.starts_with('"') { Guess::of_string } else { Guess::of };
                self.columns[index].1.widen(|| guess(&text, &options.rules.spelling));
            }
        }
        Ok(())
    }
}

/// Whole lines from a file's start, and from further on if it can be jumped about in.
fn windows(content: &mut Content, format: Format, bytes: usize, options: &Options) -> anyhow::Result<Vec<String>> {
    let whole_lines = |content: &Content, charset: Charset, start: usize| {
        let rest = &content.pending[start..];
        let is_whole = content.end == Some(End::Whole) || content.bytes_left() == content.pending.len() as u64;
        let end = memrchr(b'\n', rest).filter(|_| !is_whole).map_or(rest.len(), |newline| newline + 1);
        charset.decode_lines(&rest[..end]).text.into_owned()
    };
    let is_large = content.packing == Packing::Plain && content.stamp.len > 2 * bytes as u64;
    content.fill(if is_large { bytes } else { 2 * bytes + 1 })?;
    let Some((charset, start)) = first_line(content, format, options)? else { return Ok(Vec::new()) };
    let mut windows = vec![whole_lines(content, charset, start)];
    let window_bytes = bytes / 2 / WINDOWS;
    for window in (1..=WINDOWS).rev().filter(|_| is_large) {
        let stride = (content.stamp.len - bytes as u64) / WINDOWS as u64;
        content.jump(content.stamp.len - (window - 1) as u64 * stride - window_bytes as u64);
        content.fill(window_bytes)?;
        windows.extend(memchr(b'\n', &content.pending).map(|newline| whole_lines(content, charset, newline + 1)));
    }
    Ok(windows)
}

/// The type for a column that has these two in different files. Each value is checked when it is read.
fn wider(first: Type, second: Type) -> Type {
    let rank = |ty: &Type| {
        [Type::Smallint, Type::Int, Type::Bigint, Type::Real, Type::Double].iter().position(|known| known == ty)
    };
    match (rank(&first), rank(&second)) {
        _ if first == second => first,
        (Some(0..=2), Some(0..=2)) => Type::Bigint,
        (Some(_), Some(_)) => Type::Double,
        _ => first,
    }
}
