//! The program with an operator, which goes on from the store of the first.

use serde::{Deserialize, Serialize};
use weir::{Graph, Operator, Runtime, View};

#[derive(Serialize, Deserialize)]
struct Payment {
    id: i64,
    card: String,
    cents: i64,
}

#[derive(Serialize)]
struct Alert {
    payment: i64,
    largest_before: i64,
}

struct Spike;

impl Operator for Spike {
    type Input = Payment;
    type State = i64;    // the largest payment so far
    type Output = Alert;
    const COLUMNS: &str = "payment bigint, largest_before bigint";

    fn insert(&self, largest: &mut i64, payment: Payment, alerts: &mut Vec<Alert>) -> anyhow::Result<()> {
        if *largest > 0 && payment.cents / 10 >= *largest {
            alerts.push(Alert { payment: payment.id, largest_before: *largest });
        }
        *largest = payment.cents.max(*largest);
        Ok(())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let graph = Graph::builder()
        .append_only_table("payments", "id bigint, card text, cents bigint")
        .view("spend", "select card, sum(cents) as cents from payments group by card")
        .job("alerts", View::operator("spike").from(["payments"]).key(["card"]))
        .build()?;
    let weir = Runtime::builder(graph).operator("spike", 1, Spike).data_dir("shop.weir").open().await?;
    weir.job("alerts")?.live().await?;    // it backfills from the payments that are there

    weir.table("payments")?.insert([Payment { id: 2, card: "4111".into(), cents: 90_000 }]).await?;
    let alerts: Vec<(String, i64, i64)> = weir.query("select * from alerts").rows().await?;
    println!("{alerts:?}");    // [("4111", 2, 4200)]
    Ok(weir.shutdown().await?)
}

#[test]
fn it_alerts_on_a_payment_from_before_it_was_added() {
    crate::in_new_folder(|| {
        crate::start::run()?;
        main()?;
        assert_eq!(crate::stored::<(String, i64, i64)>("select * from alerts")?, [("4111".into(), 2, 4200)]);
        Ok(())
    });
}

#[test]
fn a_file_wires_it_the_same_way() -> anyhow::Result<()> {
    let (_, rest) = include_str!("../../../docs/embedding.md").split_once("```toml\n").unwrap();
    let file = format!("tables.payments.columns = 'id bigint, card text, cents bigint'\n{}", rest.split_once("```").unwrap().0);
    let jobs = Runtime::builder(Graph::from_toml(&file, "shop.toml")?).operator("spike", 1, Spike).check()?;
    assert!(jobs[1].columns.iter().map(|column| &column.name).eq(["card", "payment", "largest_before"]));
    Ok(())
}
