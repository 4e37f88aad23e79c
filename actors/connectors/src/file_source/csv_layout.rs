//! Learns from a CSV file's first record how its fields are separated, and which column each one is.

use std::iter::once;

use anyhow::{bail, ensure};
use weir_graph::{Column, Type};

use super::names;
use super::options::Options;
use crate::csv::fields::Fields;
use crate::csv::split::record_length;
use crate::value::ColumnBuilder;

/// The delimiters that are detected. The first wins a tie.
pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";

/// A file's first record that has anything in it.
pub(super) struct FirstRecord {
    pub(super) delimiter: u8,
    pub(super) fields: Vec<String>,
    /// Where it ends, if it does within the bytes given.
    pub(super) end: Option<usize>,
    misquoted: bool,
}

impl FirstRecord {
    /// Splits it at the delimiter that finds the most of the source's columns, or else gives the most fields.
    /// No later record has a say, so the choice stays the same as the file grows.
    pub(super) fn find(bytes: &[u8], is_whole: bool, options: &Options) -> Option<Self> {
        let delimiters = options.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        let splits = delimiters.iter().rev().map(|delimiter| Self::split(bytes, *delimiter, is_whole));
        // A row of nothing but one delimiter is no record, though it looks like one by the others.
        let splits: Vec<_> = splits.collect::<Option<_>>()?;
        let start = splits.iter().map(|(start, _)| *start).max()?;
        splits.into_iter().filter(|split| split.0 == start).map(|(_, record)| record).max_by_key(|record| {
            let found = names::find(&options.columns, &record.fields).iter().flatten().count();
            (found, !record.misquoted, record.fields.len() == options.columns.len(), record.fields.len())
        })
    }

    fn split(bytes: &[u8], delimiter: u8, is_whole: bool) -> Option<(usize, Self)> {
        let mut start = 0;
        while start < bytes.len() {
            let end = record_length(&bytes[start..], delimiter).ok().map(|length| start + length);
            let text = String::from_utf8_lossy(&bytes[start..end.unwrap_or(bytes.len())]);
            let mut split = Fields::new(&text, delimiter);
            if let Some(record) = split.next_record() {
                let fields = (0..record.width).map(|index| split.get(index).0.to_owned()).collect();
                let end = end.or(is_whole.then_some(bytes.len()));
                return Some((start, Self { delimiter, fields, end, misquoted: record.misquoted }));
            }
            start = end?;
        }
        None
    }

    /// Refuses a header that shows the whole file to be other than it is taken for.
    pub(super) fn check_as_header(&self) -> anyhow::Result<()> {
        let has = |text: &str| self.fields.iter().any(|field| field.contains(text));
        ensure!(!self.misquoted, "its header has a quote that is not closed, or text after a closing quote");
        ensure!(!has("\u{fffd}"), "its header is not UTF-8; save the file as UTF-8");
        if self.fields.iter().any(|field| field.replace("\r\n", "").contains('\r')) {
            bail!("its lines end in a carriage return alone; save the file with LF or CRLF");
        }
        Ok(())
    }

    /// Whether it names no column, and has a fitting value for each: a header would not pass as numbers or dates.
    fn is_data(&self, options: &Options) -> bool {
        let typed = options
            .columns
            .iter()
            .zip(&self.fields)
            .filter(|(column, _)| !matches!(column.ty, Type::Text | Type::Bytea));
        let mut typed =
            typed.filter(|(column, field)| options.nulls.cell((field, false), &column.ty).is_some()).peekable();
        let fits = |(column, field): (&Column, &String)| {
            ColumnBuilder::new(&column.ty, false, options.date_format.clone())
                .extend(once(Some(field.as_str())))
                .is_empty()
        };
        let names_a_column =
            |field: &String| options.columns.iter().any(|column| column.name == field.trim().to_lowercase());
        self.fields.len() == options.columns.len()
            && !self.fields.iter().any(names_a_column)
            && typed.peek().is_some()
            && typed.all(fits)
    }
}

/// How one CSV file's records map to a source's columns.
pub(super) struct Layout {
    pub(super) delimiter: u8,
    /// How many fields a record must have.
    pub(super) width: usize,
    /// Each column's field.
    pub(super) places: Vec<Option<usize>>,
    pub(super) has_header: bool,
}

impl Layout {
    pub(super) fn new(first: &FirstRecord, options: &Options) -> anyhow::Result<Self> {
        let (delimiter, columns) = (first.delimiter, &options.columns);
        let has_header = options.header.unwrap_or_else(|| !first.is_data(options));
        if !has_header {
            let places = (0..columns.len()).map(Some).collect();
            return Ok(Self { delimiter, width: columns.len(), places, has_header });
        }
        first.check_as_header()?;
        let help = "; if that is not its header, set header = false, skip_rows or delimiter";
        let places = names::require(columns, &first.fields, help)?;
        Ok(Self { delimiter, width: first.fields.len(), places, has_header })
    }
}
