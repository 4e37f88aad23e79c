//! Adds a view to a busy graph, at a chosen pace, while the view that was there stays fresh.
//!
//! Usage: `live-backfill [ROWS] [ROWS_PER_SECOND]`

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use weir::{Graph, Job, Runtime, View};

const SHOPS: u64 = 50;
const BY_SHOP: &str = "select shop, count(*) as sales, sum(amount) as amount from sales group by shop";

#[derive(Serialize)]
struct Sale {
    id: u64,
    shop: u64,
    amount: u64,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Totals {
    sales: u64,
    amount: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut numbers = std::env::args().skip(1).map(|text| text.parse::<u64>());
    let mut argument = |default| numbers.next().unwrap_or(Ok(default)).context("usage: [ROWS] [ROWS_PER_SECOND]");
    let (rows, rate) = (argument(200_000)?, argument(40_000)?);
    ensure!(rate > 0, "at a rate of 0 the scan would wait for ever");

    let graph = Graph::builder()
        .table("sales", "id bigint primary key, shop int, amount bigint")
        .view("totals", "select count(*) as sales, sum(amount) as amount from sales")
        .build()?;
    let weir = Runtime::in_memory(graph).await?;
    for first in (0..rows).step_by(10_000) {
        weir.table("sales")?.insert(sales(first..rows.min(first + 10_000))).await?;
    }

    // The new view scans the table as of this moment, then catches up with what was written meanwhile.
    println!("adding `by_shop` over {rows} sales, at {rate} a second");
    let by_shop = weir.add_view("by_shop", View::new(BY_SHOP).backfill_rate(rate)).await?;
    let is_live = Cell::new(false);
    let watching = async {
        show_progress(&weir, &by_shop).await?;
        is_live.set(true);
        Ok(())
    };
    let (written, ()) = tokio::try_join!(keep_selling(&weir, rows, &is_live), watching)?;

    let old = totals(&weir, "select * from totals").await?;
    let new = totals(&weir, "select sum(sales) as sales, sum(amount) as amount from by_shop").await?;
    ensure!(new == old, "the views disagree: {new:?} and {old:?}");
    println!("`by_shop` is live, and agrees with `totals`: {} sales, {written} of them made meanwhile", new.sales);
    Ok(weir.shutdown().await?)
}

fn sales(ids: Range<u64>) -> impl Iterator<Item = Sale> {
    ids.map(|id| Sale { id, shop: id % SHOPS, amount: 1 + id * 7 % 100 })
}

/// Writes until told to stop, checks that each write shows in the old view at once, and counts the new rows.
async fn keep_selling(weir: &Runtime, first: u64, stop: &Cell<bool>) -> Result<u64> {
    let mut next = first;
    loop {
        weir.table("sales")?.insert(sales(next..next + 20)).await?;
        next += 20;
        ensure!(totals(weir, "select * from totals").await?.sales == next, "`totals` is stale");
        if stop.get() {
            return Ok(next - first);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Prints a line twice a second, until the job is live.
async fn show_progress(weir: &Runtime, job: &Job) -> Result<()> {
    loop {
        let status = job.status().await?;
        let progress = match status.backfill {
            Some(scan) => {
                let bar = "#".repeat((scan.rows_done * 30 / scan.rows_total.max(1)) as usize);
                format!("[{bar:<30}] {:>7} of {}", scan.rows_done, scan.rows_total)
            }
            None => format!("at epoch {}", status.epoch),
        };
        println!("{:<8} {progress}; the graph is at epoch {}", status.state, weir.status().await.epoch);
        if let Ok(outcome) = tokio::time::timeout(Duration::from_millis(500), job.live()).await {
            return Ok(outcome?);
        }
    }
}

async fn totals(weir: &Runtime, sql: &str) -> Result<Totals> {
    weir.query(sql).rows().await?.pop().context("an aggregate with no key has one row")
}
