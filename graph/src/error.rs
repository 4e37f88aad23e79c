//! What is wrong with a definition, and where it was written.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::Kind;

/// A graph, or a change to one, that was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Error {
    /// The cause.
    pub message: String,
    /// What to do about it.
    pub help: Option<String>,
    place: Option<Box<Place>>,
    reason: Reason,
    pub(crate) pointer: Box<Pointer>,
}

/// Which part of a graph an error is about. It becomes a [`Place`] if the graph came from a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pointer {
    /// The keys and array indexes that lead to it, outermost first.
    pub(crate) path: Vec<String>,
    pub(crate) part: Part,
}

/// Which part of a `key = value`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Part {
    Key,
    #[default]
    Value,
    /// The word at this position of a string, counted in characters from 1.
    Word {
        line: usize,
        column: usize,
    },
}

/// What kind of refusal an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The definition is wrong in itself.
    Invalid,
    /// No job has the name.
    NotFound,
    /// The jobs that exist stand in the way, or would lose rows.
    Conflict,
}

impl Error {
    /// An error with no help and no place.
    #[doc(hidden)]
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, place: None, reason: Reason::Invalid, pointer: Box::default() }
    }

    /// Adds what to do about it.
    #[doc(hidden)]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Where in the graph file the fault is, if the graph came from one.
    pub fn place(&self) -> Option<&Place> {
        self.place.as_deref()
    }

    /// What kind of refusal this is.
    #[doc(hidden)]
    pub fn reason(&self) -> Reason {
        self.reason
    }

    pub(crate) fn because(mut self, reason: Reason) -> Self {
        self.reason = reason;
        self
    }

    pub(crate) fn at(mut self, place: Place) -> Self {
        self.place = Some(Box::new(place));
        self
    }

    /// Says which key holds the fault. Each caller on the way out adds the key that it knows.
    pub(crate) fn under(mut self, key: impl ToString) -> Self {
        self.pointer.path.insert(0, key.to_string());
        self
    }

    pub(crate) fn on(mut self, part: Part) -> Self {
        self.pointer.part = part;
        self
    }

    /// Puts what the error is about before its cause.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// Says which job has the fault.
    pub(crate) fn in_job(self, kind: Kind, name: &str) -> Self {
        self.about(format_args!("{kind} `{}`", shortened(name))).under(name).under(format_args!("{kind}s"))
    }

    /// Says that the settings have the fault.
    pub(crate) fn in_settings(self) -> Self {
        self.about("[runtime]").under("runtime")
    }

    /// Offers the valid word nearest to `word`, or else lists them.
    pub(crate) fn suggest<'a>(self, word: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        const MOST_LISTED: usize = 20;
        let valid: Vec<&str> = valid.into_iter().collect();
        match nearest(word, valid.iter().copied()) {
            Some(near) => self.with_help(format!("did you mean `{near}`?")),
            None if valid.is_empty() || valid.len() > MOST_LISTED => self,
            None => self.with_help(format!("expected one of {}", listed(valid))),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{}:{}:{}: ", place.file(), place.line(), place.column())?;
        }
        f.write_str(&self.message)?;
        match &self.help {
            Some(help) => write!(f, "\nhelp: {help}"),
            None => Ok(()),
        }
    }
}

/// A range of a graph file, with the file's text so that it can be drawn.
#[derive(Clone, PartialEq, Eq)]
pub struct Place {
    file: Arc<str>,
    text: Arc<str>,
    span: Range<usize>,
}

impl Place {
    pub(crate) fn new(file: Arc<str>, text: Arc<str>, span: Range<usize>) -> Self {
        let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end.max(span.start));
        Self { file, text, span }
    }

    /// The file's name, as it was given.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The whole file.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The bytes of [`Place::text`] that are at fault.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The line on which the span starts, from 1.
    pub fn line(&self) -> usize {
        self.text[..self.span.start].matches('\n').count() + 1
    }

    /// The character of that line at which the span starts, from 1.
    pub fn column(&self) -> usize {
        self.text[..self.span.start].chars().rev().take_while(|&character| character != '\n').count() + 1
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line(), self.column())
    }
}

/// The candidate that `word` is most likely a slip for, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The distance takes quadratic time, and nobody mistypes a word this long.
    const LONGEST_WORD: usize = 256;
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = word.to_lowercase();
    let distance = |candidate: &'a str| {
        let folded = candidate.to_lowercase();
        let distance = strsim::osa_distance(&word, &folded);
        let longer = word.chars().count().max(folded.chars().count());
        let is_part = word.len().min(folded.len()) >= 3 && (folded.contains(&word) || word.starts_with(&folded));
        (distance * 5 <= longer * 2 || (distance == 1 && longer > 1) || is_part).then_some((distance, candidate))
    };
    let candidates = candidates.into_iter().filter(|candidate| candidate.len() <= LONGEST_WORD);
    candidates.filter_map(distance).min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate)
}

/// Names in backquotes, between commas.
pub(crate) fn listed(names: impl IntoIterator<Item = impl fmt::Display>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

/// The start of a user's text, so that an error stays readable however long that is.
pub(crate) fn shortened(text: &str) -> String {
    const LONGEST: usize = 80;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
