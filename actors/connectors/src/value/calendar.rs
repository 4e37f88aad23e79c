//! The Gregorian calendar over all the days that a column can hold, which are more than `chrono` takes.

use chrono::{Datelike, NaiveDate};

/// The calendar repeats after 400 years, so any day has a twin that `chrono` does take.
const CYCLE_YEARS: i64 = 400;
const CYCLE_DAYS: i64 = 146_097;

pub(super) const SECOND_MICROS: i64 = 1_000_000;
pub(super) const DAY_MICROS: i64 = 86_400 * SECOND_MICROS;

/// Days since 1970 began, if there is such a date.
#[inline]
pub(super) fn days_of(year: i64, month: u32, day: u32) -> Option<i64> {
    let twin = NaiveDate::from_ymd_opt(year.rem_euclid(CYCLE_YEARS) as i32, month, day)?;
    Some(year.div_euclid(CYCLE_YEARS) * CYCLE_DAYS + i64::from(twin.to_epoch_days()))
}

/// The year, month and day that are `days` after 1970 began.
pub(super) fn date_of(days: i64) -> (i64, u32, u32) {
    let twin = NaiveDate::from_epoch_days(days.rem_euclid(CYCLE_DAYS) as i32).expect("it is before the year 2370");
    (days.div_euclid(CYCLE_DAYS) * CYCLE_YEARS + i64::from(twin.year()), twin.month(), twin.day())
}
