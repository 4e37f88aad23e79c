//! `weir run`

use std::net::SocketAddr;

use clap::Args;
use futures::future::OptionFuture;
use tokio::signal::unix::Signal;
use tracing::{error, info, warn};
use weir::http::{Ports, Server};
use weir::{Action, Apply, Definition, Fate, Graph, Runtime, Settings, Template, postgres};

use super::{column_list, once, quoted};
use crate::arguments::{DataDir, Target};
use crate::failure::{Failure, Result};
use crate::flink::{Engine, Submission};
use crate::running::{Announcement, Running};
use crate::signals::{self, Stop};
use crate::terminal::{counted, escape};

const DEFAULT_LISTEN: &str = "127.0.0.1:9464";

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    target: Target,
    /// Read what the sources hold now, bring every job up to date, print the views and exit
    #[arg(long)]
    once: bool,
    /// Let this relation lose its rows, if the file has changed that way; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_drop: Vec<String>,
    /// The engine that runs it
    #[arg(long, default_value = "weir")]
    engine: Engine,
    #[command(flatten)]
    flink: Submission,
}

/// A graph that is open, listening and announced.
struct Process {
    runtime: Runtime,
    server: Server,
    postgres: Option<postgres::Server>,
    running: Running,
    announcement: Option<Announcement>,
}

impl Run {
    pub async fn execute(self) -> Result {
        match self.engine {
            Engine::Flink if self.target.data_dir.is_some() || !self.allow_drop.is_empty() => {
                Err(Failure::usage("`--data-dir` and `--allow-drop` are not for `--engine flink`"))
            }
            Engine::Flink => self.flink.run(&self.target.file, self.once).await,
            Engine::Weir if self.flink.is_given() => {
                Err(Failure::usage("`--cluster`, `--python`, `--state-dir` and `--set` need `--engine flink`"))
            }
            Engine::Weir => self.run_here().await,
        }
    }

    async fn run_here(self) -> Result {
        let (graph, data_dir) = self.target.load()?;
        graph.check_environment()?;
        let mut stop = Stop::catch()?;
        let hangups = if self.once { None } else { Some(signals::hangups()?) };
        let process = tokio::select! {
            process = self.start(&graph, &data_dir) => process?,
            signal = stop.next() => return self.interrupted(signal),
        };

        let work = async {
            match hangups {
                Some(hangups) => self.apply_on(hangups, &process, &graph.runtime).await,
                None => once::catch_up(&process.runtime, &graph).await,
            }
        };
        let outcome = tokio::select! {
            summary = work => summary.map(Some),
            error = process.runtime.halted() => Err(Failure::failed(error.to_string())),
            signal = stop.next() => self.interrupted(signal).map(|()| None),
        };
        let stopped = tokio::select! {
            stopped = process.stop() => stopped,
            signal = stop.next() => Err(Failure::failed(format!("{signal} while stopping; the last commit stands"))),
        };
        let summary = outcome?;
        stopped?;
        summary.map_or(Ok(()), once::Summary::print)
    }

    async fn start(&self, graph: &Graph, data_dir: &DataDir) -> Result<Process> {
        // A second run should hear of the first, and not of its port. On S3 it takes over.
        if let (false, Ok(Some(Running { pid, .. }))) = (data_dir.is_remote, Running::find(data_dir)) {
            return Err(Failure::failed(format!("{data_dir} is locked by another Weir process, with the id {pid}")));
        }
        let mut served = graph.clone();
        if !self.once {
            served.runtime.listen.get_or_insert_with(|| DEFAULT_LISTEN.into());
        }
        // Opening applies the file, and on S3 stops the first run. One that cannot even listen must do neither.
        let (ports, postgres) = (Ports::bind(&served).await?, postgres::Port::bind(&served).await?);
        let builder = Runtime::builder(graph.clone()).data_dir(&data_dir.path).allow_drop(&self.allow_drop);
        let runtime = builder.once(self.once).open().await.map_err(|error| Failure::from(error).of_applying())?;
        log_inferred(&runtime, graph, runtime.fates()).await;

        let settings = &served.runtime;
        let status = runtime.status().await;
        let running = Running::new(status.history_id, &graph.runtime, &ports);
        // On a full disk it is better to serve reads unannounced than not to start.
        let announcement = running.announce(data_dir).inspect_err(|error| {
            warn!(
                "other commands will not find this process: cannot write {}: {error}",
                data_dir.running_file.display()
            );
        });
        info!("running {} from epoch {}", counted(status.jobs.len() as u64, "job"), status.epoch);
        let (scheme, address) = (
            if settings.tls_cert.is_some() { "https" } else { "http" },
            postgres.as_ref().map(postgres::Port::address),
        );
        log_address("listening", scheme, settings.listen.as_ref(), ports.address());
        log_address("serving metrics", scheme, settings.metrics_listen.as_ref(), ports.metrics_address());
        log_address("serving PostgreSQL's clients", "postgres", settings.postgres_listen.as_ref(), address);
        let postgres = postgres.map(|port| port.serve(&runtime));
        // Last, so that whoever sees `/readyz` answer can find the process.
        let server = ports.serve(&runtime);
        Ok(Process { runtime, server, postgres, running, announcement: announcement.ok() })
    }

    fn interrupted(&self, signal: &str) -> Result {
        info!("stopping on {signal}");
        if self.once {
            let failure = Failure::failed(format!("interrupted by {signal} before every job had caught up"));
            return Err(failure.help("run it again to go on from the last commit"));
        }
        Ok(())
    }

    /// Applies the file again on each SIGHUP. `--allow-drop` was for the file as it stood at the start.
    async fn apply_on(&self, mut hangups: Signal, process: &Process, started_with: &Settings) -> ! {
        loop {
            hangups.recv().await;
            let applied = async {
                let graph = Graph::from_file(&self.target.file)?;
                let fates = process.runtime.apply(&graph, Apply::new()).await?;
                Ok::<_, weir::Error>((graph, fates))
            };
            let file = self.target.file.display();
            match applied.await {
                Ok((graph, fates)) => {
                    log_inferred(&process.runtime, &graph, &fates).await;
                    process.running.warn_of_changes(&graph.runtime);
                    if graph.runtime.token != started_with.token || graph.runtime.data_dir != started_with.data_dir {
                        warn!("`token` or `data_dir` has changed, which takes effect at the next start");
                    }
                    let of_store = |s: &Settings| (s.cache_dir.clone(), s.cache_size, s.commit_spacing, s.grace_period);
                    if of_store(&graph.runtime) != of_store(started_with) {
                        warn!("a setting for data on S3 has changed, which takes effect at the next start");
                    }
                    info!("applied {file}");
                }
                Err(error) => error!("{file} was not applied: {}", escape(&error.to_string().replace('\n', "; "))),
            }
        }
    }
}

impl Process {
    async fn stop(self) -> Result {
        // Once the store's lock is free, the file may be the next process's.
        drop(self.announcement);
        let postgres = OptionFuture::from(self.postgres.map(postgres::Server::stop));
        let (stopped, ..) = tokio::join!(self.runtime.shutdown(), self.server.stop(), postgres);
        stopped.map_err(|error| Failure::failed(error.to_string()))
    }
}

/// Logs the columns that were found for new sources that declare none.
async fn log_inferred(runtime: &Runtime, graph: &Graph, fates: &[Fate]) {
    for fate in fates {
        if matches!(fate.action, Action::Create | Action::Replace)
            && matches!(graph.jobs.get(&fate.name), Some(Definition::Source(source)) if source.columns.is_none())
            && let Ok(answer) = runtime.query(format!("select * from {} limit 0", quoted(&fate.name))).run().await
        {
            info!("inferred the columns of `{}`: {}", escape(&fate.name), escape(&column_list(&answer.columns)));
        }
    }
}

/// Logs the port that was taken, unless it came from the environment, whose values are never shown.
fn log_address(doing: &str, scheme: &str, written: Option<&Template>, bound: Option<SocketAddr>) {
    match written.zip(bound) {
        Some((written, _)) if written.as_str().contains("${") => info!("{doing} on {written}"),
        Some((_, bound)) => info!("{doing} on {scheme}://{bound}"),
        None => {}
    }
}
