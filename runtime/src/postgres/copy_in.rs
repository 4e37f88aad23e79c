//! `copy … from stdin`: cutting what the client sends into rows and values.

use std::ops::Range;

use arrow::array::StringBuilder;
use bytes::Buf;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::copy::CopyInResponse;

use super::binary::COPY_SIGNATURE;
use super::connection::Connection;
use super::failure::{
    BAD_COPY_FORMAT, BAD_ENCODING, Failure, LIMIT_EXCEEDED, PROTOCOL_VIOLATION, QUERY_CANCELED, Result,
};
use super::parameters;
use super::wire::MAX_MESSAGE_BYTES;
use crate::Column;
use crate::sql::{CopyFormat, CopyOptions, Loader, TypeId};

/// How much text is gathered before it is made values.
const BATCH_BYTES: usize = 256 << 10;

impl Connection {
    /// Takes rows until the client is done, and gives their count.
    pub(super) async fn copy_in(&mut self, mut loader: Loader, options: CopyOptions) -> Result<u64> {
        let (columns, is_binary): (Vec<_>, _) =
            (loader.columns().cloned().collect(), options.format == CopyFormat::Binary);
        self.client.wire.send(CopyInResponse::new(
            is_binary.into(),
            columns.len() as i16,
            vec![is_binary.into(); columns.len()],
        ));
        let mut reader = Reader::new(columns, options);
        loop {
            let is_done = match self.client.wire.receive().await? {
                Frontend::CopyData(data) => reader.push(&data.data).map(|()| false)?,
                Frontend::CopyDone(_) => reader.end().map(|()| true)?,
                Frontend::CopyFail(fail) => {
                    return Err(Failure::error(
                        QUERY_CANCELED,
                        format!("the client gave up the `copy`: {}", fail.message),
                    ));
                }
                Frontend::Flush(_) | Frontend::Sync(_) => false,
                Frontend::Terminate(_) => return Err(Failure::Gone),
                _ => return Err(Failure::fatal(PROTOCOL_VIOLATION, "this message has no place in a `copy`")),
            };
            if self.canceller.withdraw() {
                return Err(Failure::error(QUERY_CANCELED, "the statement was cancelled: the client asked for that"));
            }
            if is_done || reader.gathered >= BATCH_BYTES {
                let texts: Vec<_> = reader.texts.iter_mut().map(StringBuilder::finish).collect();
                self.session.load(&mut loader, &texts, &std::mem::take(&mut reader.lines))?;
                reader.gathered = 0;
            }
            if is_done {
                return Ok(self.session.end_load(loader)?);
            }
        }
    }
}

struct Reader {
    columns: Vec<Column>,
    options: CopyOptions,
    /// What has come of the next row.
    pending: Vec<u8>,
    /// How much of that is known to hold no end of a line, and whether a quote is open there.
    scanned: usize,
    is_quoted: bool,
    is_at_start: bool,
    /// Whether the mark that ends the rows has come.
    is_over: bool,
    /// The number of the next row's line.
    line: u64,
    /// The rows that are yet to be loaded: their values by column, their lines, and the bytes that they came in.
    texts: Vec<StringBuilder>,
    lines: Vec<u64>,
    gathered: usize,
}

impl Reader {
    fn new(columns: Vec<Column>, options: CopyOptions) -> Self {
        let texts = columns.iter().map(|_| StringBuilder::new()).collect();
        Self {
            columns,
            options,
            pending: Vec::new(),
            scanned: 0,
            is_quoted: false,
            is_at_start: true,
            is_over: false,
            line: 1,
            texts,
            lines: Vec::new(),
            gathered: 0,
        }
    }

    fn push(&mut self, bytes: &[u8]) -> Result {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(bytes);
        let mut rest = &pending[..];
        while !self.is_over {
            let taken = if self.options.format == CopyFormat::Binary { self.tuple(rest) } else { self.line(rest) };
            let Some(taken) = taken.map_err(|failure| failure.about(format_args!("line {}", self.line)))? else {
                break;
            };
            (rest, self.gathered, self.is_at_start) = (&rest[taken..], self.gathered + taken, false);
        }
        if self.is_over && !rest.trim_ascii().is_empty() {
            return Err(Failure::error(
                BAD_COPY_FORMAT,
                format!("line {}: there is more after the mark that ends the rows", self.line),
            ));
        } else if rest.len() > MAX_MESSAGE_BYTES {
            return Err(Failure::error(
                LIMIT_EXCEEDED,
                format!("line {}: a row may be {} MiB", self.line, MAX_MESSAGE_BYTES >> 20),
            ));
        }
        pending.drain(..pending.len() - rest.len());
        self.pending = pending;
        Ok(())
    }

    /// The last line needs no newline.
    fn end(&mut self) -> Result {
        if !self.pending.is_empty() && self.options.format != CopyFormat::Binary {
            self.push(b"\n")?;
        }
        if self.pending.is_empty() || self.is_over {
            return Ok(());
        }
        let cause = if self.is_quoted { "a quote is never closed" } else { "the row is cut short" };
        Err(Failure::error(BAD_COPY_FORMAT, format!("line {}: {cause}", self.line)))
    }

    /// Takes a line of text or CSV, if all of it is there, and gives its length.
    fn line(&mut self, bytes: &[u8]) -> Result<Option<usize>> {
        let (quote, escape, is_csv) = (self.options.quote, self.options.escape, self.options.format == CopyFormat::Csv);
        let end = loop {
            let Some(&byte) = bytes.get(self.scanned) else { return Ok(None) };
            let is_escape = if is_csv { self.is_quoted && byte == escape && escape != quote } else { byte == b'\\' };
            match byte {
                _ if is_escape && self.scanned + 1 == bytes.len() => return Ok(None),
                _ if is_escape => self.scanned += 1,
                b'\r' if !self.is_quoted => match bytes.get(self.scanned + 1) {
                    None => return Ok(None),
                    Some(b'\n') => {}
                    Some(_) => {
                        return Err(Failure::error(BAD_COPY_FORMAT, "a carriage return has no newline after it"));
                    }
                },
                b'\n' if !self.is_quoted => break std::mem::take(&mut self.scanned),
                _ => self.is_quoted ^= is_csv && byte == quote,
            }
            self.scanned += 1;
        };
        let line = bytes[..end].strip_suffix(b"\r").unwrap_or(&bytes[..end]);
        if line == br"\." {
            self.is_over = true;
        } else if !(self.is_at_start && self.options.header) {
            self.values(line, is_csv)?;
        }
        self.line += 1 + line.iter().filter(|byte| **byte == b'\n').count() as u64;
        Ok(Some(end + 1))
    }

    fn values(&mut self, line: &[u8], is_csv: bool) -> Result {
        let (mut start, mut count, mut value) = (0, 0, Vec::new());
        while start <= line.len() {
            value.clear();
            let length = (if is_csv { unquote } else { unescape })(&line[start..], &self.options, &mut value);
            if let Some(texts) = self.texts.get_mut(count) {
                let text = str::from_utf8(&value).map_err(|_| {
                    Failure::error(
                        BAD_ENCODING,
                        format!("column `{}`: the text is not UTF-8", self.columns[count].name),
                    )
                });
                texts.append_option(
                    (line[start..][..length] != *self.options.null.as_bytes()).then_some(text).transpose()?,
                );
            }
            (start, count) = (start + length + 1, count + 1);
        }
        self.end_row(count)
    }

    /// Takes the binary format's header, a row or its end, if all of that is there, and gives its length.
    fn tuple(&mut self, bytes: &[u8]) -> Result<Option<usize>> {
        let mut rest = bytes;
        if self.is_at_start {
            let (Some(signature), Ok(flags), Ok(extension)) =
                (rest.split_off(..COPY_SIGNATURE.len()), rest.try_get_u32(), rest.try_get_u32())
            else {
                return Ok(None);
            };
            if signature != COPY_SIGNATURE || flags >> 16 != 0 {
                return Err(Failure::error(BAD_COPY_FORMAT, "this is not the header of the binary format"));
            }
            return Ok(rest.split_off(..extension as usize).map(|_| bytes.len() - rest.len()));
        }
        let Ok(count) = rest.try_get_i16() else { return Ok(None) };
        self.is_over = count == -1;
        let mut spans: Vec<Option<Range<usize>>> = Vec::new();
        for _ in 0..count.min(self.columns.len() as i16) {
            let Ok(length) = rest.try_get_i32() else { return Ok(None) };
            let (start, length) = (bytes.len() - rest.len(), usize::try_from(length).ok());
            if rest.split_off(..length.unwrap_or(0)).is_none() {
                return Ok(None);
            }
            spans.push(length.map(|length| start..start + length));
        }
        if !self.is_over {
            self.end_row(count.max(0) as usize)?;
            for ((span, column), texts) in spans.into_iter().zip(&self.columns).zip(&mut self.texts) {
                let text =
                    span.map(|span| parameters::text(&bytes[span], Some((TypeId::of(&column.ty).oid, &column.ty))));
                texts.append_option(
                    text.transpose().map_err(|failure| failure.about(format_args!("column `{}`", column.name)))?,
                );
            }
            self.line += 1;
        }
        Ok(Some(bytes.len() - rest.len()))
    }

    fn end_row(&mut self, values: usize) -> Result {
        if values != self.columns.len() {
            return Err(Failure::error(
                BAD_COPY_FORMAT,
                format!("{values} values are given for {} columns", self.columns.len()),
            ));
        }
        self.lines.push(self.line);
        Ok(())
    }
}

/// Appends the first value of a line of CSV, and gives its length as it is written.
fn unquote(line: &[u8], &CopyOptions { delimiter, quote, escape, .. }: &CopyOptions, value: &mut Vec<u8>) -> usize {
    let (mut place, mut is_quoted) = (0, false);
    while let Some(&byte) = line.get(place).filter(|byte| is_quoted || **byte != delimiter) {
        match line.get(place + 1) {
            Some(&next) if is_quoted && byte == escape && (next == quote || next == escape) => {
                value.push(next);
                place += 1;
            }
            _ if byte == quote => is_quoted = !is_quoted,
            _ => value.push(byte),
        }
        place += 1;
    }
    place
}

/// The same for a line of the text format.
fn unescape(line: &[u8], options: &CopyOptions, value: &mut Vec<u8>) -> usize {
    let mut rest = line;
    while let [byte, after @ ..] = rest
        && *byte != options.delimiter
    {
        let number = |digits: &[u8], radix: u32, most: usize| {
            let digits = digits.iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
            digits.fold((0, 0), |(number, count), digit| (number * radix + digit, count + 1))
        };
        let (byte, length) = match (byte, after) {
            (b'\\', [b'0'..=b'7', ..]) => number(after, 8, 3),
            (b'\\', [b'x', digit, ..]) if digit.is_ascii_hexdigit() => {
                let (byte, count) = number(&after[1..], 16, 2);
                (byte, count + 1)
            }
            (b'\\', [letter, ..]) => {
                let known = b"bfnrtv".iter().position(|known| known == letter);
                (known.map_or(*letter, |place| b"\x08\x0c\n\r\t\x0b"[place]).into(), 1)
            }
            _ => ((*byte).into(), 0),
        };
        value.push(byte as u8);
        rest = &after[length..];
    }
    line.len() - rest.len()
}
