//! Rows as entries: bytes that compare as `order by` does, and then as the whole row does.
//!
//! An entry is its sort columns, its other columns, and the length of the first part. Entries live only in memory,
//! so Arrow may change their bytes. It may not change their order, by which stored rows are divided into pages.

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use weir_graph::plan::SortKey;

use super::Entries;
use crate::canonical::sort_columns;

const ENCODABLE: &str = "every type that a plan uses has a row encoding";
const LENGTH_BYTES: usize = size_of::<u32>();

/// The part of an entry that its peers share. It compares as the sort columns do.
pub(crate) fn peers(entry: &[u8]) -> &[u8] {
    split(entry)[0]
}

/// Makes `entry` the one that [`Codec::of_peers`] gives to the rows with these `peers`.
pub(crate) fn entry_of_peers(peers: &[u8], entry: &mut Vec<u8>) {
    entry.clear();
    entry.extend_from_slice(peers);
    entry.extend_from_slice(&length(peers));
}

fn length(peers: &[u8]) -> [u8; LENGTH_BYTES] {
    (peers.len() as u32).to_be_bytes()
}

fn split(entry: &[u8]) -> [&[u8]; 2] {
    let (both, length) = entry.split_last_chunk::<LENGTH_BYTES>().expect("an entry ends in a length");
    both.split_at(u32::from_be_bytes(*length) as usize).into()
}

fn has_spellings(data_type: &DataType) -> bool {
    data_type.is_floating()
        || data_type.is_nested()
        || matches!(data_type, DataType::Interval(_) | DataType::LargeBinary)
}

/// One part of a row's entry, which is empty if it has no columns.
fn part(rows: Option<&Rows>, row: usize) -> &[u8] {
    rows.map_or(&[], |rows| rows.row(row).data())
}

pub(crate) struct Codec {
    order: Vec<SortKey>,
    /// The column of each field of the first part. If there are two for a column, the second has its values.
    sorted: Vec<usize>,
    /// The columns that the sort columns do not give back: those not among them, and those with several spellings.
    others: Vec<usize>,
    width: usize,
    converters: [RowConverter; 2],
}

impl Codec {
    pub fn new(types: &[DataType], order: &[SortKey]) -> Self {
        let is_other = |at: &usize| order.iter().all(|key| key.column != *at) || has_spellings(&types[*at]);
        Self::with_others(types, order, (0..types.len()).filter(is_other).collect())
    }

    /// For the sort columns alone of such rows, so that peers have one entry.
    pub fn of_peers(types: &[DataType], order: &[SortKey]) -> Self {
        let types: Vec<_> = order.iter().map(|key| types[key.column].clone()).collect();
        let order: Vec<_> = order.iter().enumerate().map(|(column, key)| SortKey { column, ..*key }).collect();
        Self::with_others(&types, &order, Vec::new())
    }

    fn with_others(types: &[DataType], order: &[SortKey], others: Vec<usize>) -> Self {
        let (mut sorted, mut sort_fields) = (Vec::new(), Vec::new());
        for key in order {
            for by in sort_columns(&new_empty_array(&types[key.column]), *key) {
                sorted.push(key.column);
                sort_fields
                    .push(SortField::new_with_options(by.values.data_type().clone(), by.options.unwrap_or_default()));
            }
        }
        let other_fields = others.iter().map(|column| SortField::new(types[*column].clone())).collect();
        let converters = [sort_fields, other_fields].map(|fields| RowConverter::new(fields).expect(ENCODABLE));
        Self { order: order.to_vec(), sorted, others, width: types.len(), converters }
    }

    /// How many columns a row has.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The entry of each of the `len` rows in `columns`.
    pub fn encode(&self, columns: &[ArrayRef], len: usize) -> Entries {
        let mut entries = Entries::default();
        self.encode_into(columns, len, &mut entries);
        entries
    }

    /// Adds those to `entries`.
    pub fn encode_into(&self, columns: &[ArrayRef], len: usize, entries: &mut Entries) {
        let sorted = self.convert_sorted(self.order.iter().map(|key| &columns[key.column]));
        let others = self.convert(1, self.others.iter().map(|column| columns[*column].clone()));
        for row in 0..len {
            let peers = part(sorted.as_ref(), row);
            entries.push_joined([peers, part(others.as_ref(), row), &length(peers)]);
        }
    }

    /// What [`peers`] would give for rows with these `values` in their sort columns, of which there is one at least.
    pub fn encode_peers(&self, values: &[ArrayRef]) -> Entries {
        let (rows, mut entries) = (self.convert_sorted(values.iter()), Entries::default());
        rows.iter().flatten().for_each(|row| entries.push(row.data()));
        entries
    }

    /// The rows of `entries`, which should be no more than make a chunk.
    pub fn decode<'a>(&self, entries: impl Iterator<Item = &'a [u8]> + Clone) -> Vec<ArrayRef> {
        let mut columns = vec![None; self.width];
        for (part, (converter, places)) in self.converters.iter().zip([&self.sorted, &self.others]).enumerate() {
            if !places.is_empty() {
                let parser = converter.parser();
                let rows = entries.clone().map(|entry| parser.parse(split(entry)[part]));
                let decoded = converter.convert_rows(rows).expect("an entry is what was encoded");
                places.iter().zip(decoded).for_each(|(place, values)| columns[*place] = Some(values));
            }
        }
        columns.into_iter().flatten().collect()
    }

    fn convert_sorted<'a>(&self, values: impl Iterator<Item = &'a ArrayRef>) -> Option<Rows> {
        self.convert(
            0,
            values.zip(&self.order).flat_map(|(values, key)| sort_columns(values, *key)).map(|by| by.values),
        )
    }

    fn convert(&self, part: usize, columns: impl Iterator<Item = ArrayRef>) -> Option<Rows> {
        let columns: Vec<_> = columns.collect();
        (!columns.is_empty()).then(|| self.converters[part].convert_columns(&columns).expect(ENCODABLE))
    }
}
