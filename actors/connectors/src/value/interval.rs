//! Reads intervals in ISO 8601 and in PostgreSQL's words, and writes them in the former.

use std::io::Write;

use arrow::datatypes::IntervalMonthDayNano;

use super::{Fault, scalar};

/// Quantities are read in billionths, so that a fraction of a second is exact.
const ONE: i128 = 1_000_000_000;
const MINUTE_SECONDS: i128 = 60;
const HOUR_SECONDS: i128 = 3_600;
const DAY_SECONDS: i128 = 86_400;
const MONTH_DAYS: i128 = 30;

#[derive(Clone, Copy)]
enum Unit {
    Years(i128),
    Month,
    Days(i128),
    Nanos(i128),
}

const HOUR: Unit = Unit::Nanos(HOUR_SECONDS * ONE);
const MINUTE: Unit = Unit::Nanos(MINUTE_SECONDS * ONE);
const SECOND: Unit = Unit::Nanos(ONE);

#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    nanos: i128,
}

pub(super) fn parse(text: &str) -> Result<IntervalMonthDayNano, Fault> {
    let text = text.trim_ascii().to_ascii_lowercase();
    let mut sum = Sum::default();
    let negated = if let Some(rest) = text.strip_prefix("-p") {
        sum.add_designated(rest).map(|()| true)
    } else if let Some(rest) = text.strip_prefix('p') {
        sum.add_designated(rest).map(|()| false)
    } else {
        let words = text.strip_prefix('@').unwrap_or(&text);
        sum.add_words(words.strip_suffix(" ago").unwrap_or(words)).map(|()| words.ends_with(" ago"))
    }?;
    let sign = if negated { -1 } else { 1 };
    match ((sign * sum.months).try_into(), (sign * sum.days).try_into(), (sign * sum.nanos).try_into()) {
        (Ok(months), Ok(days), Ok(nanos)) => Ok(IntervalMonthDayNano::new(months, days, nanos)),
        _ => Err(Fault::OutOfRange),
    }
}

impl Sum {
    /// Adds what follows the `P` of ISO 8601.
    fn add_designated(&mut self, text: &str) -> Result<(), Fault> {
        let (date, time) = text.split_once('t').unwrap_or((text, ""));
        if date.is_empty() && time.is_empty() {
            return Err(Fault::Invalid);
        }
        let date_units = [('y', Unit::Years(1)), ('m', Unit::Month), ('w', Unit::Days(7)), ('d', Unit::Days(1))];
        for (mut rest, units) in [(date, &date_units[..]), (time, &[('h', HOUR), ('m', MINUTE), ('s', SECOND)])] {
            for (letter, unit) in units {
                if let Some((quantity, after)) = rest.split_once(*letter) {
                    self.add(billionths(quantity)?, *unit);
                    rest = after;
                }
            }
            if !rest.is_empty() {
                return Err(Fault::Invalid);
            }
        }
        Ok(())
    }

    /// Adds the likes of `1 year 2 mons -3 days 04:05:06` and `1h30m`.
    fn add_words(&mut self, text: &str) -> Result<(), Fault> {
        let mut rest = text;
        loop {
            let quantity = take(&mut rest, |letter| letter.is_ascii_digit() || "+-.:".contains(letter));
            if quantity.contains(':') {
                self.add_clock(quantity)?;
            } else {
                let unit = match take(&mut rest, |letter| letter.is_ascii_alphabetic()) {
                    "" if rest.is_empty() => SECOND,
                    "" if rest.contains(':') => Unit::Days(1),
                    word => unit_named(word).ok_or(Fault::Invalid)?,
                };
                self.add(billionths(quantity)?, unit);
            }
            rest = rest.trim_start_matches([' ', ',']);
            if rest.is_empty() {
                return Ok(());
            }
        }
    }

    fn add_clock(&mut self, text: &str) -> Result<(), Fault> {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let mut parts = text.strip_prefix(['+', '-']).unwrap_or(text).split(':');
        for (unit, limit) in [(HOUR, i128::MAX), (MINUTE, 60 * ONE), (SECOND, 60 * ONE)] {
            let quantity = parts.next().map_or(Ok(0), billionths)?;
            if !(0..limit).contains(&quantity) {
                return Err(Fault::Invalid);
            }
            self.add(sign * quantity, unit);
        }
        parts.next().map_or(Ok(()), |_| Err(Fault::Invalid))
    }

    /// A fraction spills into the next smaller field, as it does in PostgreSQL.
    fn add(&mut self, billionths: i128, unit: Unit) {
        let rounded = |value: i128| (value + value.signum() * ONE / 2) / ONE;
        match unit {
            Unit::Years(years) => self.months += rounded(billionths * years * 12),
            Unit::Month => {
                self.months += billionths / ONE;
                self.add(billionths % ONE, Unit::Days(MONTH_DAYS));
            }
            Unit::Days(days) => {
                self.days += billionths * days / ONE;
                self.nanos += billionths * days % ONE * DAY_SECONDS;
            }
            Unit::Nanos(nanos) => self.nanos += rounded(billionths * nanos),
        }
    }
}

/// Short enough that no product or sum above can overflow.
fn billionths(quantity: &str) -> Result<i128, Fault> {
    scalar::decimal(quantity, 25, 9)
}

fn take<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let text = rest.trim_ascii_start();
    let taken;
    (taken, *rest) = text.split_at(text.find(|letter| !wanted(letter)).unwrap_or(text.len()));
    taken
}

fn unit_named(word: &str) -> Option<Unit> {
    Some(match word {
        "millennium" | "millennia" => Unit::Years(1000),
        "century" | "centuries" => Unit::Years(100),
        "decade" | "decades" => Unit::Years(10),
        "y" | "yr" | "yrs" | "year" | "years" => Unit::Years(1),
        "mon" | "mons" | "month" | "months" => Unit::Month,
        "w" | "week" | "weeks" => Unit::Days(7),
        "d" | "day" | "days" => Unit::Days(1),
        "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
        "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => Unit::Nanos(1_000_000),
        "us" | "usec" | "usecs" | "microsecond" | "microseconds" => Unit::Nanos(1_000),
        _ => return None,
    })
}

/// Each field has a sign of its own, as in PostgreSQL's `iso_8601` style.
pub(super) fn write(value: IntervalMonthDayNano, out: &mut Vec<u8>) -> std::io::Result<()> {
    let field =
        |out: &mut Vec<u8>, count: i128, letter| if count == 0 { Ok(()) } else { write!(out, "{count}{letter}") };
    let (months, nanos) = (i128::from(value.months), i128::from(value.nanoseconds));
    out.push(b'P');
    field(out, months / 12, 'Y')?;
    field(out, months % 12, 'M')?;
    field(out, value.days.into(), 'D')?;
    if value == IntervalMonthDayNano::ZERO {
        out.extend_from_slice(b"T0S");
    } else if nanos != 0 {
        out.push(b'T');
        field(out, nanos / ONE / HOUR_SECONDS, 'H')?;
        field(out, nanos / ONE % HOUR_SECONDS / MINUTE_SECONDS, 'M')?;
        let rest = nanos % (MINUTE_SECONDS * ONE);
        if rest != 0 {
            write!(out, "{}{}", if rest < 0 { "-" } else { "" }, rest.abs() / ONE)?;
            super::writer::fraction((rest.abs() % ONE) as u32, 9, out);
            out.push(b'S');
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_mean_what_they_do_in_postgresql() {
        for (text, expected) in [
            ("1 year 2 mons -3 days 04:05:06.5", "P1Y2M-3DT4H5M6.5S"),
            ("@ 1 day 2 hours ago", "P-1DT-2H"),
            ("1.5 months", "P1M15D"),
            ("1.5 weeks", "P10DT12H"),
            ("1h30m", "PT1H30M"),
            ("3 4:05:06", "P3DT4H5M6S"),
            ("2 days, 1:00:00", "P2DT1H"),
            ("-00:00:00.25", "PT-0.25S"),
            ("90", "PT1M30S"),
            ("-P1W", "P-7D"),
            ("P0D", "PT0S"),
        ] {
            let mut out = Vec::new();
            write(parse(text).unwrap(), &mut out).unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), expected, "{text}");
        }
        for text in ["", "P", "PT", "P1H", "day", "1 fortnight", "1:60", "1:2:3:4", "1 2", "é"] {
            assert_eq!(parse(text), Err(Fault::Invalid), "{text}");
        }
        assert_eq!(parse("9999999999999999 hours"), Err(Fault::OutOfRange));
    }
}
