//! What is written, and what each view must then hold, worked out without Weir.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use weir::Runtime;

pub const BRANCHES: i64 = 100;
pub const PRICES: &str = "prices.csv";

/// The view that is added in one round, changed in the next, and dropped in the third.
pub const PASSING: &str = "passing";

/// Accounts come in pairs, whose balances cancel.
const PAIRS: i64 = 50_000;
const PAIRS_PER_WRITE: usize = 25;

#[derive(Clone, Copy, Serialize)]
pub struct Account {
    id: i64,
    branch: i64,
    balance: i64,
}

struct Inputs {
    accounts: Vec<Account>,
    prices: BTreeMap<i64, i64>,
}

pub struct View {
    pub name: &'static str,
    pub sql: &'static str,
    rows: fn(&Inputs) -> Vec<[i64; 3]>,
}

/// The ids that the write of that number deletes, and the accounts that it then sets.
pub fn write(number: u64) -> ([i64; 2], Vec<Account>) {
    let mut dice = fastrand::Rng::with_seed(number);
    let gone = 2 * dice.i64(0..PAIRS);
    let pair = |_| {
        let (id, balance) = (2 * dice.i64(0..PAIRS), dice.i64(1..1_000_000));
        [(id, balance), (id + 1, -balance)].map(|(id, balance)| Account { id, branch: dice.i64(0..BRANCHES), balance })
    };
    ([gone, gone + 1], (0..PAIRS_PER_WRITE).flat_map(pair).collect())
}

/// How many writes have been committed.
pub async fn writes(weir: &Runtime) -> Result<u64> {
    Ok(weir.get::<(u64, u64)>("progress", 0).await?.map_or(0, |(_, writes)| writes))
}

/// The views of a round.
pub fn views(round: u64) -> impl Iterator<Item = View> {
    let lasting = [
        View {
            name: "branches",
            sql: "select branch, count(*) as n, sum(balance) as balance from accounts group by branch",
            rows: |inputs| inputs.by_branch(|balances| balances.sum()),
        },
        View {
            name: "valued",
            sql: "select branch, n, balance * price as value from branches join prices using (branch)",
            rows: |inputs| {
                let valued = |[branch, n, sum]: [i64; 3]| Some([branch, n, sum * inputs.prices.get(&branch)?]);
                inputs.by_branch(|balances| balances.sum()).into_iter().filter_map(valued).collect()
            },
        },
        View {
            name: "poorest",
            sql: "select balance, id, branch from accounts order by balance, id limit 10",
            rows: |inputs| {
                let mut rows: Vec<_> = inputs.accounts.iter().map(|row| [row.balance, row.id, row.branch]).collect();
                rows.sort_unstable();
                rows.into_iter().take(10).collect()
            },
        },
    ];
    // The last round has the changed one.
    let passing = match round % 3 {
        0 => None,
        1 => Some(View {
            name: PASSING,
            sql: "select branch, count(*) as n, min(balance) as balance from accounts group by branch",
            rows: |inputs| inputs.by_branch(|balances| balances.min().unwrap_or_default()),
        }),
        _ => Some(View {
            name: PASSING,
            sql: "select branch, count(*) as n, max(balance) as balance from accounts group by branch",
            rows: |inputs| inputs.by_branch(|balances| balances.max().unwrap_or_default()),
        }),
    };
    lasting.into_iter().chain(passing)
}

/// Checks every view of `round`, and gives the number of writes.
pub async fn check(weir: &Runtime, home: &Path, round: u64) -> Result<u64> {
    let held = weir.catch_up().await?;
    ensure!(held.is_empty(), "some jobs did not finish: {held:?}");
    let writes = writes(weir).await?;
    let inputs = Inputs::after(writes, &fs::read_to_string(home.join(PRICES))?)?;
    for View { name, rows, .. } in views(round) {
        let found: Vec<[i64; 3]> = weir.query(format!("select * from {name} order by 1, 2")).rows().await?;
        ensure!(found == rows(&inputs), "`{name}` is wrong after {writes} writes: {found:?}");
    }
    Ok(writes)
}

impl Inputs {
    fn after(writes: u64, prices: &str) -> Result<Self> {
        let mut accounts = BTreeMap::new();
        for (gone, set) in (0..writes).map(write) {
            gone.iter().for_each(|id| _ = accounts.remove(id));
            accounts.extend(set.into_iter().map(|account| (account.id, account)));
        }
        let price = |line: &str| {
            let (branch, price) = line.split_once(',').context("a line of prices is torn")?;
            Ok((branch.parse()?, price.parse()?))
        };
        Ok(Self {
            accounts: accounts.into_values().collect(),
            prices: prices.lines().map(price).collect::<Result<_>>()?,
        })
    }

    /// Each branch, how many accounts it has, and `summary` of their balances.
    fn by_branch(&self, summary: fn(std::vec::IntoIter<i64>) -> i64) -> Vec<[i64; 3]> {
        let mut branches = BTreeMap::<_, Vec<_>>::new();
        self.accounts.iter().for_each(|account| branches.entry(account.branch).or_default().push(account.balance));
        branches.into_iter().map(|(branch, all)| [branch, all.len() as i64, summary(all.into_iter())]).collect()
    }
}
