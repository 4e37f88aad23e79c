//! The one routine that adds up the weights of equal rows.

use arrow::row::{RowConverter, SortField};

use crate::{Chunk, Key, Marked};

impl Chunk {
    /// The same change, with each row once and no weight of zero.
    #[must_use]
    pub fn consolidated(&self) -> Self {
        consolidate(self, &Key::Row.hashes(self)).chunk
    }
}

/// Sorts `chunk` by `hashes`, which must be equal for equal rows, and adds up those rows' weights.
pub(crate) fn consolidate(chunk: &Chunk, hashes: &[u64]) -> Marked {
    let mut order: Vec<(u64, u32)> = hashes.iter().copied().zip(0..).collect();
    // The stable sort is the one that merges stretches which are already in order, as those from sorted runs are.
    order.sort_by_key(|(hash, _)| *hash);

    // Only rows that share a hash can be equal, so only those are encoded and compared.
    let same_hash = |a: &(u64, u32), b: &(u64, u32)| a.0 == b.0;
    let tied: Vec<u32> = order.chunk_by(same_hash).filter(|tie| tie.len() > 1).flatten().map(|row| row.1).collect();
    let encoded = (!tied.is_empty() && !chunk.columns().is_empty()).then(|| {
        let fields = chunk.columns().iter().map(|column| SortField::new(column.data_type().clone())).collect();
        RowConverter::new(fields)
            .and_then(|converter| converter.convert_columns(chunk.take(&tied).columns()))
            .expect("every type that a plan uses has a row encoding")
    });
    let bytes = |tie: &usize| encoded.as_ref().map(|rows| rows.row(*tie));

    let (mut rows, mut weights, mut hashes) = (Vec::new(), Vec::new(), Vec::new());
    let mut keep = |hash: u64, row: u32, weight: i64| {
        if weight != 0 {
            hashes.push(hash);
            rows.push(row);
            weights.push(weight);
        }
    };
    let (mut next_tie, mut ties) = (0, Vec::new());
    for group in order.chunk_by(same_hash) {
        if let [(hash, row)] = *group {
            keep(hash, row, chunk.weights()[row as usize]);
            continue;
        }
        ties.clear();
        ties.extend(next_tie..next_tie + group.len());
        next_tie += group.len();
        ties.sort_unstable_by_key(bytes);
        for equal in ties.chunk_by(|a, b| bytes(a) == bytes(b)) {
            let weight = equal.iter().fold(0_i64, |sum, tie| sum.wrapping_add(chunk.weights()[tied[*tie] as usize]));
            keep(group[0].0, tied[equal[0]], weight);
        }
    }
    Marked::new(chunk.take_weighted(&rows, weights), hashes)
}
