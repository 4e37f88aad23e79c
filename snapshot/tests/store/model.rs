//! Rows as plain values, and multisets of them as maps.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::{DataType, Int64Type};
use futures::TryStreamExt;
use weir_snapshot::{Chunk, Projection, Result, Rows};

/// A key, some text, and a column that the relation gains partway through its life.
pub type Row = (i64, Option<String>, Option<i64>);

/// A multiset, with no weight of zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bag(pub BTreeMap<Row, i64>);

impl FromIterator<(Row, i64)> for Bag {
    fn from_iter<T: IntoIterator<Item = (Row, i64)>>(rows: T) -> Self {
        let mut weights = BTreeMap::new();
        rows.into_iter().for_each(|(row, weight)| *weights.entry(row).or_insert(0) += weight);
        weights.retain(|_, weight| *weight != 0);
        Self(weights)
    }
}

impl Bag {
    pub fn minus(self, other: Self) -> Self {
        self.0.into_iter().chain(other.0.into_iter().map(|(row, weight)| (row, -weight))).collect()
    }

    pub fn count(&self) -> i64 {
        self.0.values().sum()
    }

    /// What `rows` give, which must be consolidated already.
    pub async fn read(rows: Rows) -> Self {
        let rows = read(rows).await.unwrap();
        let bag: Self = rows.iter().cloned().collect();
        assert_eq!(bag.0.len(), rows.len(), "each row comes once, and none with a weight of zero");
        bag
    }
}

pub fn all_columns() -> Projection {
    Projection::Columns([(0, DataType::Int64), (1, DataType::Utf8), (2, DataType::Int64)].into())
}

/// The rows as a chunk, which lacks the last column unless it is `wide`.
pub fn chunk(rows: &[(Row, i64)], wide: bool) -> Chunk {
    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(rows.iter().map(|(row, _)| row.0).collect::<Int64Array>()),
        Arc::new(rows.iter().map(|(row, _)| row.1.clone()).collect::<StringArray>()),
        Arc::new(rows.iter().map(|(row, _)| row.2).collect::<Int64Array>()),
    ];
    columns.truncate(if wide { 3 } else { 2 });
    Chunk::from_columns(columns, rows.iter().map(|(_, weight)| *weight).collect::<Vec<_>>())
}

pub fn rows(chunk: &Chunk) -> Vec<(Row, i64)> {
    let integer = |column: usize, row| {
        let column = chunk.columns().get(column)?.as_primitive::<Int64Type>();
        column.is_valid(row).then(|| column.value(row))
    };
    let text = |row| {
        let column = chunk.columns()[1].as_string::<i32>();
        column.is_valid(row).then(|| column.value(row).to_owned())
    };
    (0..chunk.len()).map(|row| ((integer(0, row).unwrap(), text(row), integer(2, row)), chunk.weights()[row])).collect()
}

pub async fn read(parts: Rows) -> Result<Vec<(Row, i64)>> {
    parts.map_ok(|part| rows(&part.chunk)).try_concat().await
}

/// Checks a property from each of `count` seeds.
pub async fn for_seeds(count: u64, property: impl AsyncFn(u64)) {
    struct Replay(u64);
    impl Drop for Replay {
        fn drop(&mut self) {
            if std::thread::panicking() {
                let test = std::thread::current().name().unwrap_or_default().to_owned();
                eprintln!("replay with: WEIR_SEED={} cargo test -p weir-snapshot {test}", self.0);
            }
        }
    }
    let chosen = std::env::var("WEIR_SEED").ok().map(|seed| seed.parse().expect("WEIR_SEED is a number"));
    for seed in chosen.map_or(0..count, |seed| seed..seed + 1) {
        let _replay = Replay(seed);
        property(seed).await;
    }
}
