//! Errors, with the line of the graph file that is at fault.

use std::fmt;
use std::ops::Range;

use miette::{
    Diagnostic, GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteError, MietteSpanContents, SourceCode,
    SourceSpan, SpanContents,
};

use super::{clip, escape, has_colour, is_control, tell};

/// How much of a line is shown before a fault, and from it on.
const CHARS_BEFORE: usize = 80;
const CHARS_AFTER: usize = 80;
const MAX_MESSAGE_CHARS: usize = 2_000;

/// Prints an error. Its lines are never wrapped, since scripts look for words in them.
pub fn print(message: &str, help: Option<&str>, excerpt: Option<&Excerpt>) {
    let lines =
        |text: &str| text.lines().map(|line| clip(&escape(line), MAX_MESSAGE_CHARS).into_owned() + "\n").collect();
    let label = if has_colour() { "\x1b[1;31merror\x1b[0m" } else { "error" };
    let mut text: String = lines(message);
    text.insert_str(0, &format!("{label}: "));
    text.extend(excerpt.map(Excerpt::draw));
    text.extend(help.map(|help| lines(&format!("help: {help}"))));
    tell(&text);
}

/// The part of one line of a file in which a fault starts.
#[derive(Debug)]
pub struct Excerpt {
    file: String,
    /// Where the fault is in the file, from 0.
    line: usize,
    column: usize,
    shown: String,
    /// Where the fault is in `shown`.
    fault: Range<usize>,
}

impl Excerpt {
    /// The excerpt for the bytes `span` of the whole file's `text`.
    pub fn new(file: &str, text: &str, span: Range<usize>) -> Self {
        let (above, below) = text.split_at(text.floor_char_boundary(span.start));
        let before = above.rsplit('\n').next().unwrap_or_default();
        let after = below.lines().next().unwrap_or_default();
        let column = before.chars().count();
        let printable = |character| if is_control(character) && character != '\t' { '\u{fffd}' } else { character };

        let mut shown = String::from(if column > CHARS_BEFORE { "…" } else { "" });
        shown.extend(before.chars().skip(column.saturating_sub(CHARS_BEFORE)).map(printable));
        let mut fault = shown.len()..shown.len();
        for (offset, character) in after.char_indices().take(CHARS_AFTER) {
            shown.push(printable(character));
            if offset < span.len() {
                fault.end = shown.len();
            }
        }
        shown += if after.chars().nth(CHARS_AFTER).is_some() { "…\n" } else { " \n" };
        Self { file: escape(file).into_owned(), line: above.matches('\n').count(), column, shown, fault }
    }

    fn draw(&self) -> String {
        let theme = if has_colour() { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
        let mut drawing = String::new();
        _ = GraphicalReportHandler::new_themed(theme).with_context_lines(0).render_report(&mut drawing, self);
        // The first line is for the message, which is printed apart so that all errors begin alike.
        let lines = drawing.lines().skip_while(|line| !line.contains('╭'));
        lines.map(|line| format!("{}\n", line.trim_end())).collect()
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

impl std::error::Error for Excerpt {}

impl Diagnostic for Excerpt {
    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(std::iter::once(LabeledSpan::underline(self.fault.clone()))))
    }
}

impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let (name, whole) = (self.file.clone(), (0..self.shown.len()).into());
        Ok(Box::new(MietteSpanContents::new_named(name, self.shown.as_bytes(), whole, self.line, self.column, 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_cut_around_the_fault_and_keeps_its_numbers() {
        let text = format!("first\n{}fault{}\nlast", "é".repeat(50_000), "\x1b".repeat(50_000));
        let start = text.find("fault").unwrap();
        let excerpt = Excerpt::new("graph.toml", &text, start..start + 5);
        assert_eq!(&excerpt.shown[excerpt.fault.clone()], "fault");
        assert_eq!((excerpt.line, excerpt.column, excerpt.shown.chars().count()), (1, 50_000, 163));
        assert!(excerpt.draw().contains("graph.toml:2:50001") && !excerpt.shown.contains('\x1b'));
    }

    #[test]
    fn any_span_can_be_drawn() {
        let text = "a = 'é'\r\n\n\tb";
        for start in 0..text.len() + 2 {
            for end in 0..text.len() + 2 {
                assert!(Excerpt::new("graph.toml", text, start..end).draw().contains("graph.toml:"), "{start}..{end}");
            }
        }
    }
}
