//! Exact numbers of any length, in bytes that sort as the numbers do.
//!
//! After its tag, a number other than zero has the place of its point as two digits in base 128, its significant
//! digits, and a zero. In a negative number all of those are inverted. Padding comes last.

use std::iter::repeat_n;

use super::{Invalid, NEGATIVE, PADDING, POSITIVE, ZERO};

/// Numbers are printed in full, so this bounds how much longer one can come out than it went in.
pub(super) const MAX_EXPONENT: i32 = 400;
pub(super) const MAX_DIGITS: usize = 4000;

const POINT_BIAS: i32 = 1 << 13;

/// A number in a `jsonb` value.
#[derive(Clone, Copy)]
pub(crate) struct Number<'a>(&'a [u8]);

impl<'a> Number<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Appends it in plain notation, with as many places as it was written with.
    pub(super) fn print(self, out: &mut Vec<u8>) {
        let (body, padding) = self.0.split_at(unpadded_length(self.0));
        let mask = mask(body[0]);
        let (point, digits) = match body {
            [_, high, low, digits @ .., _] => {
                ((i32::from(high ^ mask) << 7 | i32::from(low ^ mask)) - POINT_BIAS, digits)
            }
            _ => (0, &[][..]),
        };
        let mut digits = digits.iter().map(|digit| digit ^ mask);
        out.extend((body[0] == NEGATIVE).then_some(b'-'));
        out.extend((point <= 0).then_some(b'0'));
        out.extend((0..point).map(|_| digits.next().unwrap_or(b'0')));
        if digits.len() + padding.len() > 0 {
            out.push(b'.');
            out.extend((point..0).map(|_| b'0').chain(digits).chain(repeat_n(b'0', padding.len())));
        }
    }
}

fn mask(tag: u8) -> u8 {
    if tag == NEGATIVE { 0x7f } else { 0 }
}

fn unpadded_length(bytes: &[u8]) -> usize {
    match bytes[0] {
        ZERO => 1,
        tag => 4 + bytes[3..].iter().take_while(|byte| **byte != mask(tag)).count(),
    }
}

/// How long the number is with which `bytes` begin.
pub(super) fn length(bytes: &[u8]) -> usize {
    let length = unpadded_length(bytes);
    length + bytes[length..].iter().take_while(|byte| **byte == PADDING).count()
}

/// Appends the number that has these digits before and after its point.
pub(super) fn write(
    negative: bool,
    whole: &str,
    fraction: &str,
    exponent: i32,
    out: &mut Vec<u8>,
) -> Result<(), Invalid> {
    let count = whole.len() + fraction.len();
    if count > MAX_DIGITS || !(-MAX_EXPONENT..=MAX_EXPONENT).contains(&exponent) {
        return Err(Invalid::Number);
    }
    let digits = || whole.bytes().chain(fraction.bytes());
    let leading = digits().take_while(|digit| *digit == b'0').count();
    let mut padding = (fraction.len() as i32 - exponent).max(0) as usize;
    if leading == count {
        out.push(ZERO);
    } else {
        let trailing = digits().rev().take_while(|digit| *digit == b'0').count();
        let tag = if negative { NEGATIVE } else { POSITIVE };
        let point = whole.len() as i32 - leading as i32 + exponent + POINT_BIAS;
        let significant = digits().take(count - trailing).skip(leading);
        let body = [(point >> 7) as u8, point as u8 & 0x7f].into_iter().chain(significant).chain([0]);
        out.push(tag);
        out.extend(body.map(|byte| byte ^ mask(tag)));
        padding = padding.min(trailing);
    }
    out.extend(repeat_n(PADDING, padding));
    Ok(())
}
