//! Learns from some of a file's values how it writes numbers and dates.

use std::collections::BTreeSet;

use weir_graph::Type;

use super::options::Options;
use crate::value::{Dates, Notation, Order, Spelling, is_date};

/// How many values could only be read one way, for each way, and whether any could be read in both.
#[derive(Default)]
pub(super) struct Habits {
    points: usize,
    commas: usize,
    days_first: usize,
    months_first: usize,
    with_commas: BTreeSet<usize>,
    /// Whether any is like `1,234`, and the columns that have one like `1.234`.
    has_unclear_comma: bool,
    with_unclear_points: BTreeSet<usize>,
    has_unclear_date: bool,
}

impl Habits {
    /// Whether a column of this type can show any.
    pub(super) fn concern(ty: &Type) -> bool {
        is_number(ty) || is_date(ty)
    }

    pub(super) fn note(&mut self, column: usize, ty: &Type, text: &str) {
        match (
            is_number(ty).then(|| Notation::shown_by(text)).flatten(),
            is_date(ty).then(|| Order::shown_by(text)).flatten(),
        ) {
            (Some(Notation::Point), _) => self.points += 1,
            (Some(Notation::Comma), _) => {
                self.commas += 1;
                self.with_commas.insert(column);
            }
            (Some(Notation::Unknown { trusts_points: true }), _) => _ = self.with_unclear_points.insert(column),
            (Some(_), _) => self.has_unclear_comma = true,
            (_, Some(Some(Order::DayFirst))) => self.days_first += 1,
            (_, Some(Some(Order::MonthFirst))) => self.months_first += 1,
            (_, Some(None)) => self.has_unclear_date = true,
            (None, None) => {}
        }
    }

    /// How to read a file that is CSV with this delimiter, or else JSON; and whether more of it might settle a doubt.
    pub(super) fn spelling(&self, delimiter: Option<u8>, options: &Options) -> (Spelling, bool) {
        // Semicolons are what spreadsheets write where the comma is taken.
        let trusts_points = delimiter != Some(b';');
        let numbers = match (delimiter, options.notation) {
            (None, _) => Notation::Plain,
            (_, Some(stated)) => stated,
            _ if self.points + self.commas == 0 => Notation::Unknown { trusts_points },
            _ if (self.points, trusts_points) > (self.commas, false) => Notation::Point,
            // Between commas, `"1,2"` may be a list, so it says nothing of another column's `48.137`.
            (Some(b','), _) if !self.with_unclear_points.is_subset(&self.with_commas) => {
                Notation::Unknown { trusts_points: false }
            }
            _ => Notation::Comma,
        };
        let dates = match (&options.rules.spelling.dates, self.days_first > 0, self.months_first > 0) {
            (Dates::Local(_), true, false) => Dates::Local(Some(Order::DayFirst)),
            (Dates::Local(_), false, true) => Dates::Local(Some(Order::MonthFirst)),
            (stated, ..) => stated.clone(),
        };
        let is_number_open = matches!(numbers, Notation::Unknown { .. })
            && (self.has_unclear_comma || (!self.with_unclear_points.is_empty() && !trusts_points));
        let is_date_open = matches!(dates, Dates::Local(None)) && self.has_unclear_date && self.days_first == 0;
        (Spelling { dates, numbers }, is_number_open || is_date_open)
    }
}

fn is_number(ty: &Type) -> bool {
    matches!(
        ty,
        Type::Smallint | Type::Int | Type::Bigint | Type::Real | Type::Double | Type::Decimal { .. } | Type::Numeric
    )
}
