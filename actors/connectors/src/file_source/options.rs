//! A file source's settings, checked and in the form that decoding wants.

use anyhow::{Context, bail};
use encoding_rs::Encoding;
use weir_graph::{FileSource, Format, Schema, Source, Template};

use crate::records::{Nulls, Rules};
use crate::value::Notation;

pub(super) const NO_FORMAT: &str = r#"its extension names no format; set format = "csv", "json" or "parquet""#;

pub(super) struct Options {
    pub(super) rules: Rules,
    pub(super) delimiter: Option<u8>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) header: Option<bool>,
    pub(super) skip_rows: Option<usize>,
    /// How CSV writes its numbers, if that has been said.
    pub(super) notation: Option<Notation>,
    /// Whether only what is there now is read.
    pub(super) once: bool,
    /// Whether a file's end is also that of its last record.
    pub(super) files_are_complete: bool,
    format: Option<Format>,
}

impl Options {
    pub(super) fn new(source: &Source, files: &FileSource, schema: &Schema, once: bool) -> anyhow::Result<Self> {
        let delimiter = files.delimiter.map(|delimiter| match u8::try_from(delimiter) {
            Ok(byte) if byte.is_ascii() && !b"\"\r\n".contains(&byte) => Ok(byte),
            _ => bail!("the delimiter {delimiter:?} must be ASCII, and neither a quote nor a line's end"),
        });
        let mut rules = Rules::new(source, schema).with_dates(files.date_format.as_ref(), &files.epoch_unit)?;
        rules.nulls = Nulls::new(&files.null.iter().map(Template::expand).collect::<Result<Vec<_>, _>>()?);
        Ok(Self {
            rules,
            delimiter: delimiter.transpose()?,
            encoding: files.encoding.as_ref().and_then(|label| Encoding::for_label(label.as_bytes())),
            header: files.header,
            skip_rows: files.skip_rows,
            notation: files.decimal.map(|mark| if mark == ',' { Notation::Comma } else { Notation::Point }),
            once,
            files_are_complete: once || files.path.expand()?.starts_with("s3://"),
            format: files.format,
        })
    }

    pub(super) fn format_of(&self, name: &str) -> anyhow::Result<Format> {
        self.format.or_else(|| format_by_extension(name)).context(NO_FORMAT)
    }
}

/// Looks past compression, and past the number or date of a rotated file.
pub(super) fn format_by_extension(name: &str) -> Option<Format> {
    Format::from_path(super::rotation::without_suffixes(name)).or_else(|| Format::from_path(name))
}
