//! Everything that is printed. Results go to stdout, and all else to stderr.
//!
//! Values come from files and strangers, so no control character of theirs reaches a terminal as it is.

pub mod diagnostic;
pub mod diagram;
pub mod jobs;
pub mod log;
pub mod progress;
mod repeats;
pub mod table;

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use crate::failure::{Failure, Result};

/// Writes a result. A pipe or a file gets these very bytes.
pub fn print(output: impl AsRef<[u8]>) -> Result {
    if io::stdout().is_terminal() {
        print_raw(escape_lines(&String::from_utf8_lossy(output.as_ref())).as_bytes())
    } else {
        print_raw(output.as_ref())
    }
}

/// Replaces what the terminal shows.
pub fn redraw(output: &str) -> Result {
    const HOME_AND_CLEAR: &str = "\x1b[H\x1b[J";
    print_raw(format!("{HOME_AND_CLEAR}{}", escape_lines(output)).as_bytes())
}

fn print_raw(output: &[u8]) -> Result {
    let mut stdout = io::stdout().lock();
    stdout.write_all(output).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::output_closed(),
        _ => Failure::failed(format!("cannot write to stdout: {error}")),
    })
}

/// Writes to stderr. If that fails, there is nowhere left to say so.
pub fn tell(text: &str) {
    progress::suspended(|| _ = io::stderr().write_all(text.as_bytes()));
}

/// Whether stderr may be coloured.
fn has_colour() -> bool {
    let is_set = |name, unwanted: fn(&str) -> bool| std::env::var(name).is_ok_and(|value| unwanted(&value));
    io::stderr().is_terminal()
        && !is_set("NO_COLOR", |value| !value.is_empty())
        && !is_set("TERM", |term| term == "dumb")
}

/// `text` as one line, with its control characters spelled as JSON spells them.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(is_control) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => escaped.extend(character.escape_default()),
            _ if is_control(character) => escaped += &format!("\\u{:04x}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    escaped.into()
}

fn escape_lines(text: &str) -> String {
    text.split('\n').map(escape).collect::<Vec<_>>().join("\n")
}

/// The characters that override the direction of text count too: they can reorder the rest of a line.
fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text`, with its middle left out if it has more than `most` characters.
pub fn clip(text: &str, most: usize) -> Cow<'_, str> {
    if text.chars().nth(most).is_none() {
        return text.into();
    }
    let head = text.char_indices().nth(most - most / 4 - 1).map_or(0, |(index, _)| index);
    let tail = text.char_indices().rev().take(most / 4).last().map_or(text.len(), |(index, _)| index);
    format!("{}…{}", &text[..head], &text[tail..]).into()
}

/// `1 row`, or `1,024 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(escape("é\x1b[2J\u{9b}\x7f\u{202e}\r\n"), r"é\u001b[2J\u009b\u007f\u202e\r\n");
        assert_eq!(escape_lines("a\x07\nb\n"), "a\\u0007\nb\n");
    }

    #[test]
    fn long_text_keeps_both_ends() {
        assert_eq!(clip("äbcdefgh", 8), "äbcdefgh");
        assert_eq!(clip("äbcdefghï", 8), "äbcde…hï");
    }
}
