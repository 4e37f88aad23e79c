//! Weir inside a program: a table, a view of it, a typed query and a subscription.
//!
//! Given a folder, it keeps its data there, and a second run goes on from the first. Otherwise all is in memory.

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use weir::{Event, Graph, Runtime, Write};

#[derive(Serialize)]
struct Order {
    id: i64,
    customer: &'static str,
    total: i64,
}

#[derive(Deserialize)]
struct Spend {
    customer: String,
    orders: i64,
    total: i64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let graph = Graph::builder()
        .table("orders", "id bigint primary key, customer text, total bigint")
        .view("spend", "select customer, count(*) as orders, sum(total) as total from orders group by customer")
        .build()?;
    let weir = match std::env::args_os().nth(1) {
        Some(folder) => Runtime::open(folder, graph).await?,
        None => Runtime::in_memory(graph).await?,
    };
    println!("opened with {} orders", weir.query("select id from orders").run().await?.len());

    // A write returns once it is durable and shows in every live view.
    let orders = [
        Order { id: 1, customer: "Ada", total: 30 },
        Order { id: 2, customer: "Grace", total: 45 },
        Order { id: 3, customer: "Ada", total: 12 },
    ];
    let first = weir.table("orders")?.insert(&orders).await?;

    let query = weir.query("select * from spend where total >= $1 order by customer").bind(40);
    for Spend { customer, orders, total } in query.rows().await? {
        println!("{customer} spent {total} on {orders} order(s)");
    }

    // The changes of one write land together, in one epoch. An insert replaces the row that has its key.
    let correction = Order { id: 1, customer: "Ada", total: 100 };
    let second = weir.write(Write::new().insert("orders", [correction]).delete("orders", [&orders[2]])).await?;

    // A subscription gives each epoch's net change, retractions first.
    let mut changes = weir.subscribe("spend").since(Some(first)).await?;
    while let Some(event) = changes.try_next().await? {
        match event {
            Event::Through(epoch) if epoch >= second => break,
            Event::Through(_) => {}
            rows => print!("{}", String::from_utf8(rows.to_json_lines())?),
        }
    }

    Ok(weir.shutdown().await?)
}
