//! What it costs to watch a graph, and to back it up.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tokio::time::Instant;
use weir::http::Ports;
use weir::{Graph, Runtime, Settings, Table};

use crate::measure::Samples;
use crate::report::{Row, Unit, heading};

const VIEWS: u64 = 10;
const BATCH_ROWS: u64 = 20_000;
const WINDOW: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// How many seconds to write for while watched, and as many again while not
    #[arg(long, default_value = "30", value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// How many times to back up
    #[arg(long, default_value = "5", value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
}

#[derive(Serialize)]
struct Event {
    id: u64,
    amount: u64,
}

pub async fn run(options: &Options, folder: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(folder)?;
    let store = scratch.path().join("store");
    let events = Graph::builder().job("events", "id bigint, amount bigint".parse::<Table>()?.append_only(true));
    let add_view = |graph: weir::GraphBuilder, n| {
        graph.view(format!("v{n}"), format!("select id % {n} as k, sum(amount) from events group by 1"))
    };
    let weir = Runtime::open(&store, (1..=VIEWS).fold(events, add_view).build()?).await?;
    watch(&weir, options.seconds).await?;
    weir.shutdown().await?;
    back_up(&store, options.rounds, scratch.path()).await
}

/// Writes flat out, and in every other second makes the calls that Prometheus and an open dashboard make.
async fn watch(weir: &Runtime, seconds: u64) -> Result<()> {
    let ports = Ports::bind(&Graph::builder().settings(Settings::default().listen("127.0.0.1:0")).build()?).await?;
    let address = ports.address().context("it was told to listen")?;
    let (server, events) = (ports.serve(weir), weir.table("events")?);
    let [mut watched, mut unwatched, mut looks]: [Samples; 3] = Default::default();
    for window in 0..2 * seconds {
        let look = (window % 2 == 0).then(|| tokio::task::spawn_blocking(move || look(address)));
        let (start, mut batches) = (Instant::now(), 0);
        while start.elapsed() < WINDOW {
            events.insert((0..BATCH_ROWS).map(|id| Event { id, amount: window })).await?;
            batches += 1;
        }
        let times = if look.is_some() { &mut watched } else { &mut unwatched };
        times.push(start.elapsed().as_secs_f64() / f64::from(batches));
        if let Some(look) = look {
            looks.push(look.await??.as_secs_f64());
        }
    }
    server.stop().await;
    heading(format_args!("Writes of {BATCH_ROWS} rows under {VIEWS} views, watched once a second"), "Unwatched");
    Row::new("Time for a write, median", Unit::Time, watched.median(), unwatched.median())
        .target("under 1.02 times", watched.median() < 1.02 * unwatched.median())
        .print();
    Row::new("One scrape and one poll, beside a second", Unit::Time, looks.median(), 1.0).print();
    Ok(())
}

fn look(address: SocketAddr) -> Result<Duration> {
    let start = Instant::now();
    for path in ["/metrics", "/api/v1/jobs"] {
        let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut reply)?;
        ensure!(reply.starts_with("HTTP/1.1 200"), "{path}: {reply}");
    }
    Ok(start.elapsed())
}

async fn back_up(store: &Path, rounds: u64, folder: &Path) -> Result<()> {
    let run = |command: &mut Command| {
        command.status().map_err(Into::into).and_then(|status| {
            ensure!(status.success(), "{command:?}: {status}");
            Ok(())
        })
    };
    let ([mut backups, mut copies], mut bytes): ([Samples; 2], _) = Default::default();
    for _ in 0..rounds {
        let scratch = tempfile::tempdir_in(folder)?;
        run(&mut Command::new("sync"))?;
        let start = Instant::now();
        run(Command::new("cp").arg("-r").arg(store).arg(scratch.path().join("copy")))?;
        run(&mut Command::new("sync"))?;
        copies.push_since(start);
        let start = Instant::now();
        bytes = Runtime::read_only(store).await?.backup(scratch.path().join("backup")).await?.copied_bytes;
        backups.push_since(start);
        weir::verify(scratch.path().join("backup")).await?;
    }
    heading(format_args!("A backup of {} MB, median of {rounds} rounds", bytes / 1_000_000), "cp -r and sync");
    Row::new("Time", Unit::Time, backups.median(), copies.median())
        .target("at most 2 times", backups.median() <= 2.0 * copies.median())
        .print();
    Ok(())
}
