//! An answer as text, with values spelled as in every other output.

use weir_connectors::{csv, text};

use crate::Answer;

impl Answer {
    /// The answer as CSV with a header. NULL is the unquoted empty field, and empty text is `""`.
    pub fn to_csv(&self) -> Vec<u8> {
        let mut out = Vec::new();
        csv::write_header(&self.columns, &mut out);
        self.batches().iter().for_each(|batch| csv::write_rows(batch.columns(), &mut out));
        out
    }

    /// Each row's values as text, with `None` for NULL.
    pub fn text_rows(&self) -> impl Iterator<Item = Vec<Option<String>>> + use<> {
        self.batches().into_iter().flat_map(|batch| {
            (0..batch.num_rows()).map(move |row| batch.columns().iter().map(|column| text(column, row)).collect())
        })
    }
}
