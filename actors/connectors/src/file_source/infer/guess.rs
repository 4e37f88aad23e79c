//! Guesses a column's type from its values.

use weir_graph::Type;

use crate::value::scalar::{self, Numeral};
use crate::value::temporal::Moment;
use crate::value::{Dates, Fault, Notation, Order, Spelling};

/// The narrowest type that holds all the values seen so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Guess {
    #[default]
    Unknown,
    /// Arrays and objects in JSON.
    Nested,
    Boolean,
    /// Only `NaN` or `Infinity`, which are text unless there are numbers too.
    NonFinite,
    Bigint,
    Double,
    Date,
    Timestamp,
    Timestamptz,
    Text,
}

impl Guess {
    /// For text that may stand for a value of any type.
    pub(super) fn of(text: &str, spelling: &Spelling) -> Self {
        let text = text.trim_ascii();
        let among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        match text.strip_prefix('-').unwrap_or(text).as_bytes() {
            // Postcodes and telephone numbers would lose their first character.
            [b'0', b'0'..=b'9', ..] | [b'+', ..] => Self::of_string(text, spelling),
            digits @ [_, ..] if digits.iter().all(u8::is_ascii_digit) => {
                // A float would round an identifier that is too long for a bigint.
                if scalar::integer::<i64>(text).is_ok() { Self::Bigint } else { Self::Text }
            }
            _ if let Some(number) = Self::of_number(text, spelling.numbers) => number,
            _ if among(&["true", "false"]) => Self::Boolean,
            _ if among(&["nan", "inf", "-inf", "infinity", "-infinity"]) => Self::NonFinite,
            _ => Self::of_string(text, spelling),
        }
    }

    fn of_number(text: &str, notation: Notation) -> Option<Self> {
        let guess = |plain: &str| {
            Numeral::split(plain).ok_or(Fault::Invalid).and(scalar::float::<f64>(plain))?;
            Ok(if plain.parse::<i64>().is_ok() { Self::Bigint } else { Self::Double })
        };
        // Digits that only spaces part are more often a telephone number, and with several dots an address.
        let is_address = notation != Notation::Comma && text.matches('.').count() > 1 && !text.contains(',');
        match if text.contains(['.', ',']) && !is_address { notation } else { Notation::Plain }.read(text, guess) {
            Err(Fault::AmbiguousNumber) => Some(Self::Double),
            guessed => guessed.ok(),
        }
    }

    /// For a JSON string, which is a number only if the columns say so.
    pub(super) fn of_string(text: &str, spelling: &Spelling) -> Self {
        let moment = match (&spelling.dates, text.trim_ascii().as_bytes()) {
            (_, b"NaN" | b"Infinity" | b"-Infinity") => return Self::NonFinite,
            (dates @ Dates::Pattern(_), _) => dates.parse(text),
            // Versions and part numbers can look like the rarer spellings of a date.
            (_, [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', _, b'-' | b'/', ..]) => Moment::parse(text),
            (_, [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', _, b'.', ..]) => return Self::Text,
            // Which day it is makes no difference to its type.
            _ => Dates::Local(Some(Order::DayFirst)).parse(text).or_else(|_| Dates::Local(None).parse(text)),
        };
        match moment {
            Ok(Moment { time: None, .. }) => Self::Date,
            Ok(Moment { offset: None, .. }) => Self::Timestamp,
            Ok(_) => Self::Timestamptz,
            Err(_) => Self::Text,
        }
    }

    /// Widens this to hold what `guess` gives as well, which is not asked once nothing could change.
    pub(super) fn widen(&mut self, guess: impl FnOnce() -> Self) {
        if *self != Self::Text {
            let other = guess();
            *self = match (other.min(*self), other.max(*self)) {
                (narrow, wide) if narrow == wide || narrow == Self::Unknown => wide,
                (Self::NonFinite | Self::Bigint, Self::Bigint | Self::Double) => Self::Double,
                (Self::Date | Self::Timestamp, wide) => wide,
                _ => Self::Text,
            };
        }
    }

    pub(super) fn ty(self) -> Type {
        match self {
            Self::Nested => Type::Jsonb,
            Self::Boolean => Type::Boolean,
            Self::Bigint => Type::Bigint,
            Self::Double => Type::Double,
            Self::Date => Type::Date,
            Self::Timestamp => Type::Timestamp,
            Self::Timestamptz => Type::Timestamptz,
            Self::Unknown | Self::NonFinite | Self::Text => Type::Text,
        }
    }
}
