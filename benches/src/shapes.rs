//! Graphs of extreme shapes, beside one with a single small view: very many views, a long chain, and very wide rows.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, Value};
use tokio::time::Instant;
use weir::{Graph, Runtime};

use crate::measure::Samples;
use crate::report::{Row, Unit, heading};

const WRITES: i64 = 50;

#[derive(Clone, Copy)]
struct Shape {
    views: usize,
    is_chain: bool,
    columns: usize,
}

pub async fn run(folder: &Path) -> Result<()> {
    let least = Shape { views: 1, is_chain: false, columns: 1 };
    let baseline = least.measure(folder).await?;
    heading("Graphs of extreme shapes", "One view of one column");
    for (name, shape) in [
        ("500 views", Shape { views: 500, ..least }),
        ("A chain of 50", Shape { views: 50, is_chain: true, ..least }),
        ("1,000 columns", Shape { columns: 1000, ..least }),
    ] {
        let seconds = shape.measure(folder).await?;
        for (stage, what) in ["the first start", "a write, median", "a restart"].into_iter().enumerate() {
            Row::new(format_args!("{name}: {what}"), Unit::Time, seconds[stage], baseline[stage]).print();
        }
    }
    Ok(())
}

impl Shape {
    /// Each view sums every column of its input by `k`.
    fn graph(self) -> Result<Graph> {
        let each = |text: fn(usize) -> String| (0..self.columns).map(text).collect::<Vec<_>>().join(", ");
        let (columns, sums) = (each(|n| format!("c{n} bigint")), each(|n| format!("sum(c{n}) as c{n}")));
        let mut graph = Graph::builder().table("t", &format!("k bigint, {columns}"));
        for view in 0..self.views {
            let input = view.checked_sub(1).filter(|_| self.is_chain).map_or("t".into(), |last| format!("v{last}"));
            graph = graph.view(format!("v{view}"), format!("select k, {sums} from {input} group by k"));
        }
        Ok(graph.build()?)
    }

    async fn measure(self, folder: &Path) -> Result<[f64; 3]> {
        let (store, mut writes, start) = (tempfile::tempdir_in(folder)?, Samples::default(), Instant::now());
        let weir = Runtime::open(store.path(), self.graph()?).await?;
        let first_start = start.elapsed().as_secs_f64();
        let names = (0..self.columns).map(|n| format!("c{n}")).chain(["k".into()]);
        let row: Map<_, _> = names.map(|name| (name, Value::from(1))).collect();
        for _ in 0..WRITES {
            let start = Instant::now();
            weir.table("t")?.insert([&row]).await?;
            writes.push_since(start);
        }
        weir.shutdown().await?;

        let start = Instant::now();
        let weir = Runtime::open(store.path(), self.graph()?).await?;
        let restart = start.elapsed().as_secs_f64();
        weir.table("t")?.insert([&row]).await?;
        for view in 0..self.views {
            let found: Vec<(i64,)> = weir.query(format!("select c{} from v{view}", self.columns - 1)).rows().await?;
            ensure!(found == [(WRITES + 1,)], "the view v{view} is wrong: {found:?}");
        }
        weir.shutdown().await?;
        Ok([first_start, writes.median(), restart])
    }
}
