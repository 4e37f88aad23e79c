//! Functions, aggregates and sources.

use serde::{Deserialize, Serialize};
use weir::connector::{Read, Rows, Source};
use weir::{Graph, Runtime, Wait};

#[test]
fn functions_are_called() {
    crate::in_new_folder(|| functions().wait());
}

async fn functions() -> anyhow::Result<()> {
    let graph = crate::shop().build()?;

    let weir = Runtime::builder(graph)
        .function("issuer(text) returns text", 1, |card: String| Ok(card.get(..2).map(str::to_owned)))
        .function("fee(bigint, int) returns bigint", 1, |(cents, rate): (i64, i64)| Ok(cents * rate / 10_000))
        .data_dir("shop.weir")
        .open()
        .await?;

    assert_eq!(weir.query("select issuer('4111'), fee(4200, 250)").rows::<(String, i64)>().await?, [("41".into(), 105)]);
    Ok(weir.shutdown().await?)
}

#[tokio::test]
async fn an_aggregate_takes_rows_back() -> anyhow::Result<()> {
    let graph = Graph::builder().table("t", "n int").view("v", "select rms(n) as rms from t").build()?;

    #[derive(Default, Serialize, Deserialize)]
    struct RootMeanSquare {
        rows: i64,
        squares: i128,
    }

    impl weir::Aggregate for RootMeanSquare {
        type Input = i32;
        type Output = f64;

        fn of(value: i32) -> anyhow::Result<Self> {
            Ok(Self { rows: 1, squares: i128::from(value).pow(2) })
        }

        fn add(&mut self, other: Self, copies: i64) {    // negative to take rows back
            self.rows += other.rows * copies;
            self.squares += other.squares * i128::from(copies);
        }

        fn finish(self) -> anyhow::Result<f64> {
            Ok((self.squares as f64 / self.rows as f64).sqrt())
        }
    }

    let builder = Runtime::builder(graph).aggregate::<RootMeanSquare>("rms(int) returns double precision", 1);

    let weir = builder.open().await?;
    weir.session().run("insert into t values (1), (7), (100)", &[]).await?;
    weir.session().run("delete from t where n = 100", &[]).await?;
    assert_eq!(weir.query("select * from v").rows::<(f64,)>().await?, [(5.0,)]);
    Ok(())
}

#[derive(Serialize)]
struct Order { id: u64 }

/// A queue of ten orders.
struct Client;

impl Client {
    fn fetch(&self, first: u64, most: usize) -> anyhow::Result<Vec<Order>> {
        Ok((first..10).take(most).map(|id| Order { id }).collect())
    }
}

fn connect() -> anyhow::Result<Client> {
    Ok(Client)
}

#[tokio::test]
async fn a_source_is_read() -> anyhow::Result<()> {
    struct Queue { client: Client, next: u64 }
    let graph = Graph::builder().source("orders", weir::Source::custom("queue").parse_columns("id bigint")?).build()?;

    impl Source for Queue {
        fn read(&mut self, max_rows: usize) -> anyhow::Result<Read> {
            let orders = self.client.fetch(self.next, max_rows)?;
            self.next += orders.len() as u64;
            Ok(Rows::new().insert(orders).offset("next", self.next).into())
        }
    }

    let builder = Runtime::builder(graph)
        .source("queue", 1, |start| Ok(Queue { client: connect()?, next: start.offset("next")?.unwrap_or(0) }));

    let weir = builder.open().await?;
    weir.catch_up().await?;
    assert_eq!(weir.query("select count(*), sum(id) from orders").rows::<(i64, i64)>().await?, [(10, 45)]);
    Ok(())
}
