//! Sending a statement's rows.

use arrow::array::{Array, ArrayRef, StringArray};
use bytes::{BufMut, BytesMut};
use futures::StreamExt;
use pgwire::messages::data::{FieldDescription, MESSAGE_TYPE_BYTE_DATA_ROW, RowDescription};

use super::binary;
use super::connection::Client;
use super::failure::{Failure, PROTOCOL_VIOLATION, Result, terminable};
use crate::sql::{Rows, TypeId};
use crate::{Answer, Column, Type};

/// Which values are binary, as a client says it: of none, of all at once, or of each.
#[derive(Clone, Default)]
pub struct Formats(Vec<i16>);

impl Formats {
    pub fn new(codes: Vec<i16>) -> Result<Self> {
        match codes.iter().find(|code| !matches!(code, 0 | 1)) {
            Some(code) => Err(Failure::error(PROTOCOL_VIOLATION, format!("there is no format {code}"))),
            None => Ok(Self(codes)),
        }
    }

    pub fn check(&self, values: usize) -> Result {
        if self.0.len() <= 1 || self.0.len() == values {
            return Ok(());
        }
        Err(Failure::error(PROTOCOL_VIOLATION, format!("{} formats are given for {values} values", self.0.len())))
    }

    pub fn is_binary(&self, place: usize) -> bool {
        self.0.get(place).or(self.0.first()) == Some(&1)
    }
}

pub fn description(columns: &[Column], formats: &Formats) -> Result<RowDescription> {
    formats.check(columns.len())?;
    let field = |(place, column): (usize, &Column)| {
        let TypeId { oid, size, modifier, .. } = TypeId::of(&column.ty);
        FieldDescription::new(terminable(&column.name), 0, 0, oid, size, modifier, formats.is_binary(place).into())
    };
    Ok(RowDescription::new(columns.iter().enumerate().map(field).collect()))
}

pub fn tag(command: &str, count: Option<u64>) -> String {
    match count {
        Some(count) if command == "INSERT" => format!("INSERT 0 {count}"),
        Some(count) => format!("{command} {count}"),
        None => command.into(),
    }
}

/// A part of an answer, ready to be written a row at a time.
#[derive(Default)]
pub struct Part {
    columns: Vec<Values>,
    pub rows: std::ops::Range<usize>,
}

enum Values {
    Text(StringArray),
    Binary(ArrayRef, Type),
}

impl Part {
    pub fn new(answer: &Answer, formats: &Formats) -> Result<Self> {
        let values = |(place, column): (usize, &Column)| match formats.is_binary(place).then(|| answer.values(place)) {
            Some(Some(values)) => Ok(Values::Binary(values, column.ty.clone())),
            _ => Ok(Values::Text(answer.postgres_text(place)?)),
        };
        Ok(Self {
            columns: answer.columns.iter().enumerate().map(values).collect::<Result<_>>()?,
            rows: 0..answer.len(),
        })
    }

    /// A count of values, and each after its length. A binary `copy` has its rows so too.
    pub fn write(&self, row: usize, out: &mut BytesMut) -> Result {
        out.put_i16(self.columns.len() as i16);
        for values in &self.columns {
            match values {
                Values::Text(texts) if texts.is_null(row) => out.put_i32(-1),
                Values::Text(texts) => {
                    out.put_i32(texts.value_length(row));
                    out.put_slice(texts.value(row).as_bytes());
                }
                Values::Binary(values, ty) => binary::write(values, ty, row, out)?,
            }
        }
        Ok(())
    }

    pub fn texts(&self, row: usize) -> impl Iterator<Item = Option<&str>> {
        self.columns.iter().map(move |values| match values {
            Values::Text(texts) if texts.is_valid(row) => Some(texts.value(row)),
            _ => None,
        })
    }
}

/// The rows of a statement that are yet to be sent.
pub struct Sending {
    command: &'static str,
    /// How many rows it wrote.
    count: Option<u64>,
    rows: Rows,
    formats: Formats,
    part: Part,
}

impl Sending {
    pub fn new(command: &'static str, count: Option<u64>, rows: Rows, formats: Formats) -> Self {
        Self { command, count, rows, formats, part: Part::default() }
    }

    pub fn columns(&self) -> &[Column] {
        self.rows.columns()
    }

    /// Sends up to `max_rows`, and gives the statement's tag if that was all.
    pub(super) async fn send(&mut self, client: &mut Client, max_rows: usize) -> Result<Option<String>> {
        let mut sent = 0;
        while sent < max_rows {
            let Some(row) = self.part.rows.next() else {
                let Some(answer) = client.attend(self.rows.next()).await? else {
                    return Ok(Some(tag(
                        self.command,
                        self.count.or((self.command == "SELECT").then_some(sent as u64)),
                    )));
                };
                self.part = Part::new(&answer?, &self.formats)?;
                continue;
            };
            client.wire.send_with(MESSAGE_TYPE_BYTE_DATA_ROW, |out| self.part.write(row, out))?;
            if client.wire.is_full() {
                client.wire.flush().await?;
            }
            sent += 1;
        }
        Ok(None)
    }
}
