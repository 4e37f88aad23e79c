//! Reads dates and timestamps by a `strftime` pattern.

use chrono::format::{Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{NaiveTime, Timelike};

use super::Fault;
use super::calendar::SECOND_MICROS;
use super::temporal::Moment;

/// A source's `date_format`.
#[derive(Clone, Debug)]
pub(crate) struct DateFormat {
    items: Vec<Item<'static>>,
    /// Whether a value that does not fit may be read as ISO 8601, as the file's other columns often are.
    allows_iso: bool,
}

impl DateFormat {
    pub(crate) fn new(pattern: &str) -> Option<Self> {
        let items = StrftimeItems::new(pattern).parse_to_owned().ok()?;
        let mut numbers = items.iter().filter_map(|item| match item {
            Item::Numeric(number, _) => Some(number),
            _ => None,
        });
        let swaps_iso = (numbers.next(), numbers.next()) == (Some(&Numeric::Year), Some(&Numeric::Day));
        Some(Self { items, allows_iso: !swaps_iso })
    }

    pub(crate) fn parse(&self, text: &str) -> Result<Moment, Fault> {
        match self.by_pattern(text.trim_ascii()) {
            Some(moment) => Ok(moment),
            None if self.allows_iso => Moment::parse(text),
            None => Err(Fault::Invalid),
        }
    }

    fn by_pattern(&self, text: &str) -> Option<Moment> {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, self.items.iter()).ok()?;
        // `%Y` would read the 26 of 31/01/26 as a year of the first century.
        if parsed.year().is_some_and(|year| (0..100).contains(&year)) {
            return None;
        }
        if parsed.timestamp().is_none() && parsed.hour_mod_12().is_none() {
            return Moment::on_day(parsed.to_naive_date().ok()?.to_epoch_days().into(), rest);
        }
        if parsed.timestamp().is_none() && parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
        }
        let local = parsed.to_naive_datetime_with_offset(parsed.offset().unwrap_or(0)).ok()?;
        rest.is_empty().then(|| Moment {
            days: local.date().to_epoch_days().into(),
            time: Some(micros(local.time())),
            offset: parsed.offset().map(i64::from),
        })
    }
}

fn micros(time: NaiveTime) -> i64 {
    i64::from(time.num_seconds_from_midnight()) * SECOND_MICROS + (i64::from(time.nanosecond()) + 500) / 1000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_settles_the_order_of_day_and_month() {
        let read = |pattern, text| DateFormat::new(pattern).unwrap().parse(text).and_then(Moment::timestamp);
        let expected = Moment::parse("2026-02-03 10:30").and_then(Moment::timestamp);
        assert_eq!(read("%d/%m/%Y", "03/02/2026 10:30"), expected);
        assert_eq!(read("%m/%d/%y %I:%M %p %z", "02/03/26 11:30 AM +0100"), expected);
        assert_eq!(read("%s", "1770114600"), expected);
        assert_eq!(read("%d/%m/%Y", "2026-02-03T10:30:00Z"), expected);
        assert_eq!(read("%Y-%d-%m", "2026-01-31"), Err(Fault::Invalid));
        assert_eq!(read("%d/%m/%Y", "03/02/26"), Err(Fault::Invalid));
    }
}
