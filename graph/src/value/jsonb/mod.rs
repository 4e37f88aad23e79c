//! `jsonb` as it is held: bytes that sort as PostgreSQL sorts the values, and that can be searched where they lie.
//!
//! This is part of the stored format. A value is a tag, and then:
//!
//! | Kind | |
//! |---|---|
//! | string | Its UTF-8 and a zero. As in PostgreSQL, a string cannot hold U+0000. |
//! | number | See `number`. |
//! | array | A count, and the elements. |
//! | object | A count, then each key with a zero and its value. Shorter keys come first, and none repeats. |
//!
//! A count is how many digits it has in base 128, and those. So the byte `PADDING` occurs only where it stands for a
//! zero at the end of a fraction, and two values are equal just if their other bytes are.

mod number;
mod parse;
mod print;

use self::number::Number;
pub use self::parse::{Invalid, parse};
pub use self::print::{Spacing, readable};

/// A zero that ends a number's fraction, as in `1.0`. `weir-snapshot` knows this byte too, and hashes without it.
const PADDING: u8 = 0xff;

/// How deep arrays and objects may nest.
pub(crate) const MAX_DEPTH: usize = 64;

const NULL: u8 = 1;
const STRING: u8 = 2;
const NEGATIVE: u8 = 3;
const ZERO: u8 = 4;
const POSITIVE: u8 = 5;
const FALSE: u8 = 6;
const TRUE: u8 = 7;
const ARRAY: u8 = 8;
const OBJECT: u8 = 9;

/// One value.
#[derive(Clone, Copy, Debug)]
pub struct Jsonb<'a>(&'a [u8]);

/// What a value is.
pub(crate) enum Json<'a> {
    /// JSON's `null`, which is not SQL's.
    Null,
    /// A string.
    String(&'a str),
    /// A number.
    Number(Number<'a>),
    /// `true` or `false`.
    Boolean(bool),
    /// An array.
    Array(Items<'a>),
    /// An object.
    Object(Items<'a>),
}

/// The members of an object, or the elements of an array, whose keys are empty.
#[derive(Clone)]
pub(crate) struct Items<'a> {
    rest: &'a [u8],
    count: usize,
    keyed: bool,
}

impl<'a> Jsonb<'a> {
    /// JSON's `null`.
    pub(crate) const NULL: Jsonb<'static> = Jsonb(&[NULL]);

    /// The value in bytes that this module wrote. Its methods may panic on any others.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Its bytes.
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// Looks at its outermost level.
    pub(crate) fn open(self) -> Json<'a> {
        match self.0[0] {
            NULL => Json::Null,
            STRING => Json::String(utf8(&self.0[1..self.0.len() - 1])),
            FALSE | TRUE => Json::Boolean(self.0[0] == TRUE),
            ARRAY => Json::Array(Items::of(self.0)),
            OBJECT => Json::Object(Items::of(self.0)),
            _ => Json::Number(Number::new(self.0)),
        }
    }

    /// What `jsonb_typeof` calls it.
    pub(crate) fn kind(self) -> &'static str {
        match self.0[0] {
            NULL => "null",
            STRING => "string",
            FALSE | TRUE => "boolean",
            ARRAY => "array",
            OBJECT => "object",
            _ => "number",
        }
    }

    pub(crate) fn member(self, key: &str) -> Option<Self> {
        let members = (self.0[0] == OBJECT).then(|| Items::of(self.0))?;
        let mut candidates = members.take_while(|(other, _)| other.len() <= key.len());
        candidates.find(|(other, _)| *other == key.as_bytes()).map(|(_, value)| value)
    }

    /// Counts from 0, or back from -1.
    pub(crate) fn element(self, index: i64) -> Option<Self> {
        let mut elements = (self.0[0] == ARRAY).then(|| Items::of(self.0))?;
        let index = usize::try_from(if index < 0 { index + elements.count as i64 } else { index }).ok()?;
        elements.nth(index).map(|(_, value)| value)
    }

    /// One step of a path, which is an index if this is an array.
    pub(crate) fn step(self, step: &str) -> Option<Self> {
        if self.0[0] == ARRAY { self.element(step.trim_start().parse().ok()?) } else { self.member(step) }
    }

    /// `?`: whether this is the string `key`, or has it as an element or as a key.
    pub(crate) fn has(self, key: &str) -> bool {
        let is_key = |value: Self| matches!(value.open(), Json::String(text) if text == key);
        match self.open() {
            Json::Array(mut elements) => elements.any(|(_, value)| is_key(value)),
            _ => is_key(self) || self.member(key).is_some(),
        }
    }

    /// `@>`. Only at the top does an array contain a bare scalar.
    pub(crate) fn contains(self, part: Self) -> bool {
        match self.open() {
            Json::Array(mut elements) if part.0[0] < ARRAY => elements.any(|(_, value)| value.covers(part)),
            _ => self.covers(part),
        }
    }

    fn covers(self, part: Self) -> bool {
        match (self.0[0], part.0[0]) {
            (ARRAY, ARRAY) => Items::of(part.0).all(|(_, part)| Items::of(self.0).any(|(_, value)| value.covers(part))),
            (OBJECT, OBJECT) => {
                // Both have their keys in one order.
                let mut members = Items::of(self.0);
                Items::of(part.0).all(|(key, part)| {
                    members.find(|(other, _)| *other == key).is_some_and(|(_, value)| value.covers(part))
                })
            }
            _ => self.unpadded().eq(part.unpadded()),
        }
    }

    /// The bytes by which it compares.
    pub(crate) fn unpadded(self) -> impl Iterator<Item = u8> {
        self.0.iter().copied().filter(|byte| *byte != PADDING)
    }

    fn depth(self) -> usize {
        if self.0[0] < ARRAY {
            return 0;
        }
        1 + Items::of(self.0).map(|(_, value)| value.depth()).max().unwrap_or(0)
    }

    /// It, if an array or an object may hold it.
    pub(crate) fn nestable(self) -> Result<Self, Invalid> {
        if self.depth() < MAX_DEPTH { Ok(self) } else { Err(Invalid::TooDeep) }
    }
}

impl<'a> Items<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        let (digits, rest) = bytes[2..].split_at(bytes[1].into());
        let count = digits.iter().fold(0, |count, digit| count << 7 | usize::from(*digit));
        Self { rest, count, keyed: bytes[0] == OBJECT }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = (&'a [u8], Jsonb<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.count = self.count.checked_sub(1)?;
        let key = if self.keyed { until_zero(self.rest) } else { &[] };
        let rest = &self.rest[key.len() + usize::from(self.keyed)..];
        let (value, rest) = rest.split_at(length(rest));
        self.rest = rest;
        Some((key, Jsonb(value)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count, Some(self.count))
    }
}

impl ExactSizeIterator for Items<'_> {}

/// How long the value is with which `bytes` begin.
fn length(bytes: &[u8]) -> usize {
    match bytes[0] {
        NULL | FALSE | TRUE => 1,
        STRING => until_zero(bytes).len() + 1,
        ARRAY | OBJECT => {
            let mut items = Items::of(bytes);
            items.by_ref().for_each(drop);
            bytes.len() - items.rest.len()
        }
        _ => number::length(bytes),
    }
}

fn until_zero(bytes: &[u8]) -> &[u8] {
    std::ffi::CStr::from_bytes_until_nul(bytes).expect("a zero ends each string").to_bytes()
}

fn utf8(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).expect("strings are written as UTF-8")
}

/// Appends a string.
pub(crate) fn write_string(text: &str, out: &mut Vec<u8>) -> Result<(), Invalid> {
    if text.contains('\0') {
        return Err(Invalid::Zero);
    }
    out.push(STRING);
    out.extend_from_slice(text.as_bytes());
    out.push(0);
    Ok(())
}

/// Appends an array.
pub(crate) fn write_array(elements: &[Jsonb], out: &mut Vec<u8>) {
    out.extend(header(ARRAY, elements.len()));
    elements.iter().for_each(|element| out.extend_from_slice(element.0));
}

/// Appends an object, whose keys hold no zero. Of members with one key, the last is kept.
pub(crate) fn write_object(mut members: Vec<(&[u8], Jsonb)>, out: &mut Vec<u8>) {
    members.reverse();
    members.sort_by_key(|(key, _)| (key.len(), *key));
    members.dedup_by_key(|(key, _)| *key);
    out.extend(header(OBJECT, members.len()));
    for (key, value) in members {
        out.extend_from_slice(key);
        out.push(0);
        out.extend_from_slice(value.0);
    }
}

fn header(tag: u8, count: usize) -> impl Iterator<Item = u8> {
    let digits = (usize::BITS - count.leading_zeros()).div_ceil(7);
    [tag, digits as u8].into_iter().chain((0..digits).rev().map(move |place| (count >> (7 * place)) as u8 & 0x7f))
}
