//! A source of made-up events.

use serde::{Deserialize, Serialize};

use super::{SourceConnector, columns};
use crate::{Column, Error};

/// The most events in a second: their times are in milliseconds.
const MAX_EVENT_RATE: u64 = 1_000_000_000;

/// One of the three tables of the Nexmark benchmark, an online auction. Sources with the same settings agree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NexmarkSource {
    /// Which.
    pub table: NexmarkTable,
    /// How many events there are in all three tables together. By default they never end.
    pub events: Option<u64>,
    /// How many events fall in each second of their own time.
    pub event_rate: u64,
}

/// A table of the Nexmark benchmark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum NexmarkTable {
    /// One event in 50.
    Person,
    /// Three in 50.
    Auction,
    /// The rest.
    Bid,
}

impl NexmarkSource {
    /// Endless events, 10,000 to a second.
    pub fn new(table: NexmarkTable) -> Self {
        Self { table, events: None, event_rate: 10_000 }
    }

    setters! {
        events: some (u64);
        event_rate: plain (u64);
    }

    /// `declared` may be any of the table's own columns.
    pub(super) fn check(&self, declared: &[Column]) -> Result<(), Error> {
        if !(1..=MAX_EVENT_RATE).contains(&self.event_rate) {
            return Err(Error::new(format!("`event_rate` must be from 1 to {MAX_EVENT_RATE}")).under("event_rate"));
        }
        let own = self.table.columns();
        let is_own = |column: &Column| own.iter().any(|own| own.name == column.name && own.ty == column.ty);
        let Some(Column { name, ty, .. }) = declared.iter().find(|column| !is_own(column)) else { return Ok(()) };
        let own: Vec<_> = own.iter().map(|column| format!("{} {}", column.name, column.ty)).collect();
        Err(Error::new(format!("Nexmark has no column `{name}` of type {ty} in this table"))
            .with_help(format!("it has {}", own.join(", ")))
            .under("columns"))
    }
}

impl NexmarkTable {
    /// Its columns.
    #[doc(hidden)]
    pub fn columns(self) -> Vec<Column> {
        let list = match self {
            Self::Person => {
                "id bigint, name text, email_address text, credit_card text, city text, state text, \
                 date_time timestamp, extra text"
            }
            Self::Auction => {
                "id bigint, item_name text, description text, initial_bid bigint, reserve bigint, date_time timestamp, \
                 expires timestamp, seller bigint, category bigint, extra text"
            }
            Self::Bid => {
                "auction bigint, bidder bigint, price bigint, channel text, url text, date_time timestamp, extra text"
            }
        };
        columns::parse(list).expect("the lists above are valid").columns
    }
}

impl From<NexmarkSource> for SourceConnector {
    fn from(nexmark: NexmarkSource) -> Self {
        Self::Nexmark(nexmark)
    }
}
