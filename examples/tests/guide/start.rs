//! The first program of `docs/embedding.md`.

use serde::{Deserialize, Serialize};
use weir::{Graph, Runtime};

#[derive(Serialize, Deserialize)]
struct Payment {
    id: i64,
    card: String,
    cents: i64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let graph = Graph::builder()
        .append_only_table("payments", "id bigint, card text, cents bigint")
        .view("spend", "select card, sum(cents) as cents from payments group by card")
        .build()?;
    let weir = Runtime::open("shop.weir", graph).await?;

    weir.table("payments")?.insert([Payment { id: 1, card: "4111".into(), cents: 4200 }]).await?;
    let spend: Option<(String, i64)> = weir.get("spend", "4111").await?;
    println!("{spend:?}");
    Ok(weir.shutdown().await?)
}

pub fn run() -> anyhow::Result<()> {
    main()
}

#[test]
fn each_run_adds_to_the_sum() {
    crate::in_new_folder(|| {
        run()?;
        run()?;
        assert_eq!(crate::stored::<(String, i64)>("select * from spend")?, [("4111".into(), 8400)]);
        Ok(())
    });
}
