//! The README's program.

use weir::{Graph, Runtime};

#[derive(serde::Serialize)]
struct Order { id: i64, customer: &'static str, total: i64 }

#[tokio::main]
async fn main() -> weir::Result<()> {
    let graph = Graph::builder()
        .table("orders", "id bigint primary key, customer text, total bigint")
        .view("spend", "select customer, sum(total) as total from orders group by customer")
        .build()?;
    let weir = Runtime::open("shop.weir", graph).await?;

    weir.table("orders")?.insert([Order { id: 1, customer: "Ada", total: 30 }]).await?;
    for (customer, total) in weir.query("select * from spend").rows::<(String, i64)>().await? {
        println!("{customer} has spent {total}");
    }
    weir.shutdown().await
}

#[test]
fn its_order_is_replaced_on_each_run() {
    crate::in_new_folder(|| {
        main()?;
        main()?;
        assert_eq!(crate::stored::<(String, i64)>("select * from spend")?, [("Ada".into(), 30)]);
        Ok(())
    });
}
