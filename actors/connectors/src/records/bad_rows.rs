//! Notes which of a block's rows are bad, and deals with them as `on_error` says.

use std::collections::BTreeMap;

use arrow::array::BooleanArray;
use weir_graph::Column;
use weir_snapshot::Chunk;

use super::Rules;
use crate::value::{Fault, is_date, scalar};
use crate::{Batch, OffsetChanges, Provenance, Rejected, Stuck};

/// Says where a block's rows came from.
pub(crate) trait Origin: Send + 'static {
    fn partition(&self) -> &str;

    /// It is quickest when rows are asked about in order.
    fn reject(&mut self, row: usize, message: String) -> Rejected;

    /// Where the source stands after `row`.
    fn after(&self, row: usize) -> OffsetChanges;
}

/// What is wrong with each bad row of a block. The first thing found stands. A row with no message is part of the
/// same record as the bad one before it.
#[derive(Default)]
pub(crate) struct BadRows(pub(crate) BTreeMap<usize, String>);

impl BadRows {
    /// Makes all the rows of a record bad if one is, given the record of each row.
    pub(crate) fn spread<R: PartialEq>(&mut self, records: &[R]) {
        for (row, message) in std::mem::take(&mut self.0) {
            let first = row - records[..row].iter().rev().take_while(|other| **other == records[row]).count();
            self.note(first, || message);
            let rest = (first + 1..records.len()).take_while(|other| records[*other] == records[row]);
            rest.for_each(|row| self.note(row, String::new));
        }
    }

    pub(crate) fn note(&mut self, row: usize, message: impl FnOnce() -> String) {
        self.0.entry(row).or_insert_with(message);
    }

    pub(crate) fn note_fault(&mut self, row: usize, fault: Fault, column: &Column, value: &str) {
        let help = match fault {
            Fault::Invalid if is_date(&column.ty) && scalar::float::<f64>(value).is_ok() => {
                format!(
                    r#"; if it is a count since 1970, give its unit, as in epoch_unit = {{ {} = "ms" }}"#,
                    column.name
                )
            }
            Fault::Invalid if is_date(&column.ty) => {
                r#"; if that is how its dates are written, set date_format, such as "%d/%m/%y""#.into()
            }
            _ => String::new(),
        };
        self.note(row, || fault.describe(column, value) + &help);
    }

    /// The batch of a block's `rows`, which ends at `end` unless it is stuck.
    pub(crate) fn into_batch(self, rows: Chunk, mut origin: impl Origin, end: OffsetChanges, rules: &Rules) -> Batch {
        let Self(mut bad) = self;
        let mut batch = Batch::new(rows, end);
        let mut keep = Vec::new();
        if rules.skip_bad_records && !bad.is_empty() {
            keep = (0..batch.rows.len()).map(|row| !bad.contains_key(&row)).collect();
            batch.rows = batch.rows.filter(&BooleanArray::from(keep.clone()));
            batch.rejected = bad
                .into_iter()
                .filter(|(_, message)| !message.is_empty())
                .map(|(row, message)| origin.reject(row, message))
                .collect();
        } else if let Some((row, message)) = bad.pop_first() {
            batch.rows = batch.rows.slice(0, row);
            batch.stuck = Some(Stuck { rejected: origin.reject(row, message), past: origin.after(row) });
            batch.offsets = row.checked_sub(1).map(|last| origin.after(last)).unwrap_or_default();
        }
        let records: Vec<usize> = (0..keep.len()).filter(|record| keep[*record]).collect();
        let partition = origin.partition().to_owned();
        let reject = Box::new(move |row: usize, message| origin.reject(*records.get(row).unwrap_or(&row), message));
        Batch { provenance: Some(Provenance { partition, reject }), ..batch }
    }
}
