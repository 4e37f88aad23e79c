//! `copy … to stdout`

use bytes::{BufMut, BytesMut};
use futures::{FutureExt, StreamExt};
use pgwire::messages::copy::{CopyData, CopyDone, CopyOutResponse, MESSAGE_TYPE_BYTE_COPY_DATA};

use super::binary::COPY_SIGNATURE;
use super::connection::Client;
use super::failure::Result;
use super::rows::{Formats, Part, tag};
use crate::sql::{CopyFormat, CopyOptions, Rows};

/// Sends all the rows, and gives the tag.
pub(super) async fn copy_out(client: &mut Client, mut rows: Rows, options: CopyOptions) -> Result<String> {
    let (is_binary, width) = (options.format == CopyFormat::Binary, rows.columns().len());
    let (formats, mut sent) = (Formats::new(vec![is_binary.into()])?, 0);
    client.wire.send(CopyOutResponse::new(is_binary.into(), width as i16, vec![is_binary.into(); width]));
    if options.header {
        let names = rows.columns().iter().map(|column| Some(&*column.name));
        let mut line = BytesMut::new();
        write_line(names, &options, &mut line);
        client.wire.send(CopyData::new(line.freeze()));
    }
    // Clients look for the header in one message with the first row: the signature, no flags and no extension.
    let mut header = if is_binary { [COPY_SIGNATURE, &[0; 8]].concat() } else { Vec::new() };
    loop {
        // A subscription may have nothing more for a long time.
        let answer = match rows.next().now_or_never() {
            Some(answer) => answer,
            None => {
                client.wire.flush().await?;
                client.attend(rows.next()).await?
            }
        };
        let Some(answer) = answer else { break };
        let part = Part::new(&answer?, &formats)?;
        for row in part.rows.clone() {
            client.wire.send_with(MESSAGE_TYPE_BYTE_COPY_DATA, |out| {
                out.put_slice(&std::mem::take(&mut header));
                if is_binary {
                    return part.write(row, out);
                }
                write_line(part.texts(row), &options, out);
                Ok(())
            })?;
            if client.wire.is_full() {
                client.wire.flush().await?;
            }
            sent += 1;
        }
    }
    if is_binary {
        header.extend((-1_i16).to_be_bytes());
        client.wire.send(CopyData::new(header.into()));
    }
    client.wire.send(CopyDone::new());
    Ok(tag("COPY", Some(sent)))
}

fn write_line<'a>(values: impl Iterator<Item = Option<&'a str>>, options: &CopyOptions, out: &mut BytesMut) {
    for (place, value) in values.enumerate() {
        out.extend((place > 0).then_some(options.delimiter));
        match value {
            None => out.put_slice(options.null.as_bytes()),
            Some(text) if options.format == CopyFormat::Csv => write_quoted(text, options, out),
            Some(text) => {
                text.bytes().for_each(|byte| match b"\x08\x0c\n\r\t\x0b".iter().position(|known| *known == byte) {
                    Some(place) => out.put_slice(&[b'\\', b"bfnrtv"[place]]),
                    None if byte == b'\\' || byte == options.delimiter => out.put_slice(&[b'\\', byte]),
                    None => out.put_u8(byte),
                })
            }
        }
    }
    out.put_u8(b'\n');
}

fn write_quoted(text: &str, &CopyOptions { delimiter, quote, escape, ref null, .. }: &CopyOptions, out: &mut BytesMut) {
    if text != null && text != r"\." && !text.bytes().any(|byte| [delimiter, quote, b'\n', b'\r'].contains(&byte)) {
        return out.put_slice(text.as_bytes());
    }
    out.put_u8(quote);
    text.bytes()
        .for_each(|byte| out.extend((byte == quote || byte == escape).then_some(escape).into_iter().chain([byte])));
    out.put_u8(quote);
}
