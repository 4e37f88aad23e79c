//! The program's own code that the stored graph uses.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use weir::connector::{Read, Rows, Source};
use weir::{Aggregate, Builder, Operator};

/// With it, the source `counter` counts up to `last`.
pub fn register(builder: Builder, last: i64) -> Builder {
    builder.aggregate::<Squares>("squares(bigint) returns bigint", 1).operator("tally", 1, Tally).source(
        "counter",
        1,
        move |start| Ok(Counter { done: start.offset("done")?.unwrap_or(0), last }),
    )
}

#[derive(Default, Serialize, Deserialize)]
struct Squares(i64);

impl Aggregate for Squares {
    type Input = i64;
    type Output = i64;

    fn of(value: i64) -> Result<Self> {
        Ok(Self(value * value))
    }

    fn add(&mut self, other: Self, copies: i64) {
        self.0 += other.0 * copies;
    }

    fn finish(self) -> Result<i64> {
        Ok(self.0)
    }
}

struct Tally;

#[derive(Serialize, Deserialize)]
struct Amount {
    v: i64,
}

impl Operator for Tally {
    type Input = Amount;
    type State = i64;
    type Output = Amount;
    const COLUMNS: &str = "v bigint";

    fn insert(&self, total: &mut i64, row: Amount, totals: &mut Vec<Amount>) -> Result<()> {
        *total += row.v;
        totals.push(Amount { v: *total });
        Ok(())
    }
}

struct Counter {
    done: i64,
    last: i64,
}

impl Source for Counter {
    fn read(&mut self, _: usize) -> Result<Read> {
        let numbers = std::mem::replace(&mut self.done, self.last) + 1..=self.last;
        Ok(Rows::new().insert(numbers.map(|n| serde_json::json!({ "n": n }))).offset("done", self.done).into())
    }
}
