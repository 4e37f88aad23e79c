//! Writing, reading and adding a view.

use std::sync::Arc;

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use weir::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use weir::{Event, Runtime, View, Write};

#[derive(Serialize)]
struct Key { id: i64 }

#[derive(Serialize)]
struct Payment { id: i64, card: &'static str, cents: i64 }

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Spend { card: String, cents: i64 }

#[tokio::test]
async fn a_checkout_is_written_and_read() -> anyhow::Result<()> {
    let graph = crate::shop().table("carts", "id bigint primary key").table("items", "id bigint").build()?;
    let weir = Runtime::in_memory(graph).await?;
    weir.table("carts")?.insert([Key { id: 7 }]).await?;
    let payment = Payment { id: 1, card: "4111", cents: 60_000 };
    let record_batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef)])?;

    let checkout = Write::new()
        .delete("carts", [Key { id: 7 }])
        .insert("payments", [payment])
        .insert_batch("items", record_batch)    // Arrow, from `weir::arrow`
        .idempotency_key("checkout-7");         // applied once, however often it is sent within a day
    let epoch = weir.write(checkout).await?;

    let counts = "select (select count(*) from carts), (select count(*) from items)";
    assert_eq!(weir.query(counts).rows::<(i64, i64)>().await?, [(0, 2)]);
    let mut seen = Vec::new();

    let one: Option<Spend> = weir.get("spend", "4111").await?;    // by key, with no scan; a tuple for several columns
    let many: Vec<Spend> = weir.query("select * from spend where cents > $1").bind(1000).rows().await?;
    let arrow = weir.query("select * from spend").run().await?.batches();

    let mut events = weir.subscribe("spend").await?;              // a Stream: the contents, then each epoch's net change
    while let Some(event) = events.try_next().await? {
        match event {
            Event::Rows(changes) => seen.extend(changes.rows::<Spend>()?),    // each with a diff, negative to retract
            Event::Through(through) if through >= epoch => break,             // all has come; resume with .since(through)
            _ => {}
        }
    }

    let spend = Spend { card: "4111".into(), cents: 60_000 };
    assert_eq!((one, many, arrow[0].num_rows()), (Some(spend.clone()), vec![spend.clone()], 1));
    assert_eq!(seen, [(spend, 1)]);

    let view = View::new("select * from payments where cents > 50000").backfill_rate(10_000);
    let large = weir.add_view("large", view).await?;
    println!("{:?}", large.status().await?.backfill);    // rows done, rows in all, seconds left
    large.set_rate(None).await?;
    large.live().await?;

    assert_eq!(weir.query("select id from large").rows::<(i64,)>().await?, [(1,)]);
    Ok(())
}
