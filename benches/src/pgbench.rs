//! pgbench's prepared lookups by key: in a view over Weir's PostgreSQL port, beside PostgreSQL on an indexed table.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::sync::oneshot;
use weir::postgres::Port;
use weir::{Graph, Runtime};

use crate::measure::Samples;
use crate::postgres::{Server, pgbench, psql};
use crate::report::{Row, Unit, heading};

const ROUNDS: usize = 3;

/// pgbench fails if a lookup finds no row, or the wrong total.
const SCRIPT: &str = r"\set id random(1, :rows)
select total from spend where customer = :id \gset
\set checked 1 / (case when :total = :id % 997 then 1 else 0 end)
";

#[derive(clap::Args)]
pub struct Options {
    /// How many rows the view and the table have
    #[arg(long, default_value = "1000000", value_parser = clap::value_parser!(u32).range(1..))]
    rows: u32,
    /// How long each of three rounds lasts, for each server and each number of clients
    #[arg(long, default_value = "5", value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

pub async fn run(options: &Options, folder: &Path) -> Result<()> {
    let (theirs, scratch) = (Server::start()?, tempfile::tempdir_in(folder)?);
    let weir = Runtime::open(scratch.path().join("store"), Graph::builder().build()?).await?;
    let (ours, _serving) = serve(&weir).await?;

    let rows = format!("select n, n % 997 from generate_series(1, {}) as n", options.rows);
    theirs.run(&format!("create table spend (customer bigint primary key, total bigint); insert into spend {rows}"))?;
    theirs.run("vacuum analyze spend")?;
    theirs.run("checkpoint")?;
    let view = "create materialized view spend as select customer, sum(total) as total from orders group by customer";
    psql(
        &ours,
        &format!("create table orders (customer bigint, total bigint) append only; insert into orders {rows}; {view}"),
    )?;
    let count = psql(&ours, "select count(*) from spend")?;
    ensure!(count == options.rows.to_string(), "the view has {count} rows");

    let script = scratch.path().join("lookup.sql");
    fs::write(&script, SCRIPT)?;
    let rate = |url: &str, clients: u32, seconds: u32| {
        let (script, rows) = (format!("--file={}", script.display()), format!("--define=rows={}", options.rows));
        let (clients, threads) = (format!("--client={clients}"), format!("--jobs={}", clients.min(2)));
        pgbench(
            url,
            &["--no-vacuum", "--protocol=prepared", &script, &rows, &clients, &threads, &format!("--time={seconds}")],
        )
    };
    // Each server's caches are filled first.
    [&ours, &theirs.url].into_iter().try_for_each(|url| rate(url, 8, options.seconds).map(drop))?;
    heading(format_args!("pgbench, prepared lookups by key in {} rows", options.rows), "PostgreSQL");
    for clients in [1, 8] {
        let (mut our_rates, mut their_rates) = (Samples::default(), Samples::default());
        for _ in 0..ROUNDS {
            our_rates.push(rate(&ours, clients, options.seconds)?);
            their_rates.push(rate(&theirs.url, clients, options.seconds)?);
        }
        let (our_rate, their_rate) = (our_rates.median(), their_rates.median());
        let row = Row::new(format_args!("Clients: {clients}"), Unit::RowsPerSecond, our_rate, their_rate);
        row.target("at least 0.5", our_rate >= their_rate / 2.0).print();
    }
    Ok(weir.shutdown().await?)
}

/// Serves on threads like the `weir` binary's until the sender is dropped, and gives the URL.
async fn serve(weir: &Runtime) -> Result<(String, oneshot::Sender<()>)> {
    let ((bound, address), (serving, stopped), weir) = (oneshot::channel(), oneshot::channel::<()>(), weir.clone());
    let executor = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    std::thread::spawn(move || {
        executor.block_on(async {
            let mut graph = Graph::default();
            graph.runtime.postgres_listen = Some("127.0.0.1:0".into());
            let port = Port::bind(&graph).await;
            _ = bound.send(port.as_ref().map(|port| port.as_ref().map(Port::address)).map_err(Clone::clone));
            let _server = port.ok().flatten().map(|port| port.serve(&weir));
            _ = stopped.await;
        });
    });
    Ok((format!("postgres://weir@{}/weir", address.await??.context("no port was bound")?), serving))
}
