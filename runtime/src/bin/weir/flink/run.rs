//! `weir run --engine flink`: submits the job or finds it, follows it, and stops it with a savepoint.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};
use weir::Graph;
use weir::flink::{Options, Script};
use xxhash_rust::xxh3::xxh3_64;

use super::cluster::{Cluster, Job};
use super::record::{Place, Record, Stage};
use super::{Shape, progress, submit};
use crate::failure::{Failure, Result};
use crate::signals::Stop;
use crate::terminal::{self, escape};

const POLL: Duration = Duration::from_millis(500);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// How long the JobManager may be away, as it is while another takes over.
const OUTAGE: Duration = Duration::from_secs(120);

const RECOVERY_PATH: &str = "execution.state-recovery.path";

const STILL_THERE: &str = "the job may still be running; run this again to follow it";

#[derive(Args)]
#[command(next_help_heading = "Flink")]
pub struct Submission {
    /// The address of Flink's REST API, as http://host:8081
    #[arg(long, value_name = "URL", required_if_eq("engine", "flink"))]
    cluster: Option<String>,
    /// A Python that has PyFlink [default: python3]
    #[arg(long, value_name = "PROGRAM")]
    python: Option<PathBuf>,
    #[command(flatten)]
    shape: Shape,
}

struct Follower<'a> {
    graph: &'a Graph,
    cluster: Cluster,
    place: Place,
    record: Record,
}

/// What one poll of a job leaves for the next.
struct Watch {
    reported: Instant,
    failed_at: Option<i64>,
    /// The name of the request for a savepoint.
    request: String,
    has_asked: bool,
}

enum End {
    /// By itself, or by someone else's doing; with the cause of its last failure.
    Ended(Job, Option<String>),
    /// The savepoint's path, or the cause of its failure.
    Stopped(std::result::Result<String, String>),
}

impl Submission {
    pub fn is_given(&self) -> bool {
        self.cluster.is_some() || self.python.is_some() || self.shape.is_given()
    }

    pub async fn run(&self, file: &Path, once: bool) -> Result {
        let (graph, cluster) = (Graph::from_file(file)?, Cluster::new(self.cluster.as_deref().unwrap_or_default())?);
        let (place, options) = (Place::of(file, &graph), self.shape.options(file, &graph, once)?);
        let has_given_path = options.settings.contains_key(RECOVERY_PATH);
        // A job that runs can be followed and stopped, whatever has become of its graph's files.
        let translated = match translate(&graph, options) {
            Err(failure) if !place.read()?.is_some_and(|last| last.may_be_running()) => return Err(failure),
            translated => translated,
        };
        let (slots, lock, mut stop) = (cluster.free_slots()?, place.lock()?, Stop::catch()?);
        let record = place.read()?.unwrap_or_default();
        let mut follower = Follower { graph: &graph, cluster, place, record };
        follower.find_job(has_given_path)?;
        if follower.record.stage == Stage::Stopped {
            let ((script, hash), python) = (translated?, self.python.as_deref().unwrap_or("python3".as_ref()));
            follower.adopt(hash)?;
            block_in_place(|| follower.submit(python, &lock.0, &script, slots))?;
        } else if !translated.is_ok_and(|(_, hash)| hash == follower.record.script) {
            warn!("the graph or its files have changed since the job was submitted; the job runs as it was");
        }
        info!("following job {} at {}", follower.record.job, follower.cluster.url());
        follower.follow(&mut stop, once).await
    }
}

/// The script with its secrets, and a hash of it without them.
fn translate(graph: &Graph, mut options: Options) -> Result<(Script, String)> {
    let hash = format!("{:016x}", xxh3_64(super::script(graph, &options)?.statements().concat().as_bytes()));
    graph.check_environment()?;
    options.fills_placeholders = true;
    Ok((super::script(graph, &options)?, hash))
}

impl Follower<'_> {
    /// Learns what became of the last run's job, if there was one. It is then either running or stopped.
    fn find_job(&mut self, has_given_path: bool) -> Result {
        let anew = self.how_to_start_anew();
        if self.record.may_be_running() {
            let cluster = Cluster::new(&self.record.cluster)?;
            let job = if has_given_path {
                cluster.job(&self.record.job).unwrap_or(None)
            } else {
                cluster.job(&self.record.job)?
            };
            match job {
                Some(job) if job.has_ended() => self.note_end(&cluster, &job)?,
                Some(_) if cluster.url() == self.cluster.url() => self.record.stage = Stage::Running,
                Some(_) => return Err(Failure::failed(format!("the job is still running at {}", cluster.url()))),
                None if self.record.stage == Stage::Submitting || has_given_path => self.record.stage = Stage::Stopped,
                None => {
                    let help = format!("give its last checkpoint with `--set {RECOVERY_PATH}=…`; {anew}");
                    return Err(Failure::failed(format!("Flink no longer knows job {}", self.record.job)).help(help));
                }
            }
        }
        if self.record.stage == Stage::Finished {
            return Err(Failure::failed("the job has read all its input, and Flink cannot go on from that").help(anew));
        }
        Ok(())
    }

    /// Makes the script with this hash the job's, unless there is state of another.
    fn adopt(&mut self, hash: String) -> Result {
        if self.record.script != hash && self.record.resume_from.is_some() {
            let message = "the script has changed since its job was stopped, and Flink's state fits only the old one";
            let causes = "it follows the graph file, `--once`, and the layout and inferred columns of files";
            return Err(
                Failure::usage(message).help(format!("{causes}: undo the change; or, {}", self.how_to_start_anew()))
            );
        }
        self.record.script = hash;
        Ok(())
    }

    fn how_to_start_anew(&self) -> String {
        format!("to start from nothing, remove {} and what the job has written", self.place.folder().display())
    }

    fn submit(&mut self, python: &Path, lock: &File, script: &Script, free_slots: u64) -> Result {
        let (record, mut settings) = (&mut self.record, script.settings().clone());
        record.job = fresh_id()?;
        record.savepoints.clone_from(&settings["execution.checkpointing.savepoint-dir"]);
        // A path that was given is recorded only once Flink has started from it.
        let resume_from = settings.get(RECOVERY_PATH).or(record.resume_from.as_ref()).cloned();
        (record.cluster, record.stage) = (self.cluster.url(), Stage::Submitting);
        settings.entry("parallelism.default".into()).or_insert(free_slots.max(1).to_string());
        settings.extend(resume_from.clone().map(|path| (RECOVERY_PATH.into(), path)));
        let (host, port) = (self.cluster.host.trim_matches(['[', ']']), self.cluster.port.to_string());
        let own = [
            ("execution.target", "remote"),
            ("rest.address", host),
            ("rest.port", &port),
            ("$internal.pipeline.job-id", &record.job),
        ];
        settings.extend(own.map(|(key, value)| (key.into(), value.into())));

        resume_from.iter().for_each(|path| info!("going on from {}", escape(path)));
        info!("submitting the job, which Flink may take a minute to plan");
        self.place.write(record)?;
        submit::submit(python, lock, &settings, &script.statements()).map_err(|cause| {
            let jars = script.jars().collect::<Vec<_>>().join(", ");
            let help = format!("the job needs {jars}; name the files with `--set pipeline.jars=file:///…`");
            Failure::failed(self.graph.hide_variables(&cause)).detailed((!jars.is_empty()).then_some(&help), None)
        })?;
        self.record.stage = Stage::Running;
        self.place.write(&self.record)
    }

    async fn follow(&mut self, stop: &mut Stop, once: bool) -> Result {
        let mut watch = Watch { reported: Instant::now(), failed_at: None, request: fresh_id()?, has_asked: false };
        let (mut interrupted, mut lost) = (None, None::<Instant>);
        loop {
            match block_in_place(|| self.poll(&mut watch, interrupted.is_some())) {
                Ok(Some(End::Ended(job, cause))) => return self.end(&job, cause),
                Ok(Some(End::Stopped(outcome))) => return self.stopped(outcome, interrupted.unwrap_or_default(), once),
                Ok(None) => lost = None,
                Err(failure) if lost.is_some_and(|since| since.elapsed() > OUTAGE) => {
                    return Err(failure.help(STILL_THERE));
                }
                Err(_) if lost.is_none() => {
                    warn!("Flink does not answer about the job; trying for {} s", OUTAGE.as_secs());
                    lost = Some(Instant::now());
                }
                Err(_) => {}
            }
            tokio::select! {
                () = sleep(POLL) => {}
                signal = stop.next() => match interrupted.replace(signal) {
                    None => info!("stopping with a savepoint on {signal}"),
                    Some(_) => return Err(Failure::failed(format!("{signal} while stopping")).help(STILL_THERE)),
                },
            }
        }
    }

    /// Asks Flink once. After an error it may be called again.
    fn poll(&self, watch: &mut Watch, must_stop: bool) -> Result<Option<End>> {
        let id = &self.record.job;
        if watch.has_asked {
            return Ok(self.cluster.savepoint(id, &watch.request)?.map(End::Stopped));
        }
        let (job, cause) = self.look(&mut watch.failed_at)?;
        if job.has_ended() {
            return Ok(Some(End::Ended(job, cause)));
        }
        if watch.reported.elapsed() >= PROGRESS_INTERVAL {
            info!("{}", progress::line(&job));
            watch.reported = Instant::now();
        }
        // Flink takes a savepoint only while every task runs.
        let is_steady = job.vertices.iter().all(|task| matches!(task.status.as_str(), "RUNNING" | "FINISHED"));
        if must_stop && job.state == "RUNNING" && is_steady {
            self.cluster.stop(id, &self.record.savepoints, &watch.request)?;
            watch.has_asked = true;
        }
        Ok(None)
    }

    /// The job, and the cause of its last failure. One that Flink is recovering from is logged, once.
    fn look(&self, failed_at: &mut Option<i64>) -> Result<(Job, Option<String>)> {
        let id = &self.record.job;
        let job = self.cluster.job(id)?.ok_or_else(|| Failure::failed(format!("Flink no longer knows job {id}")))?;
        let Some((time, cause)) = self.cluster.last_failure(id)? else { return Ok((job, None)) };
        let cause = self.graph.hide_variables(&cause);
        if failed_at.replace(time) != Some(time) && !job.has_ended() {
            warn!("the job restarts from its last checkpoint, after {}", escape(&cause));
        }
        Ok((job, Some(cause)))
    }

    fn stopped(&mut self, savepoint: std::result::Result<String, String>, signal: &str, once: bool) -> Result {
        let failed =
            |cause: String| Failure::failed(format!("the savepoint failed: {}", self.graph.hide_variables(&cause)));
        let path = savepoint.map_err(|cause| failed(cause).help(STILL_THERE))?;
        info!("stopped, with the savepoint {}", escape(&path));
        (self.record.stage, self.record.resume_from) = (Stage::Stopped, Some(path));
        self.place.write(&self.record)?;
        let unfinished = Failure::failed(format!("interrupted by {signal} before the job had read all its input"));
        if once { Err(unfinished.help("run it again to go on from the savepoint")) } else { Ok(()) }
    }

    fn end(&mut self, job: &Job, cause: Option<String>) -> Result {
        self.note_end(&Cluster::new(&self.record.cluster)?, job)?;
        let again = "run it again to go on from the last checkpoint";
        match job.state.as_str() {
            "FINISHED" => terminal::print(progress::table(job)),
            "FAILED" => {
                Err(Failure::failed(format!("the job failed on Flink: {}", cause.unwrap_or_default())).help(again))
            }
            _ => Err(Failure::failed("the job was cancelled on Flink").help(again)),
        }
    }

    /// A job that someone else stopped with a savepoint is `FINISHED` too.
    fn note_end(&mut self, cluster: &Cluster, job: &Job) -> Result {
        let last = cluster.last_checkpoint(&job.jid)?;
        let is_saved = last
            .as_ref()
            .is_some_and(|path| path.rsplit('/').next().is_some_and(|name| name.starts_with("savepoint-")));
        self.record.stage = if job.state == "FINISHED" && !is_saved { Stage::Finished } else { Stage::Stopped };
        self.record.resume_from = last.or(self.record.resume_from.take());
        self.place.write(&self.record)
    }
}

/// Chosen here, so that the job can be found again whenever this process is killed.
fn fresh_id() -> Result<String> {
    let mut bytes = [0; 16];
    let read = File::open("/dev/urandom").and_then(|mut file| std::io::Read::read_exact(&mut file, &mut bytes));
    read.map(|()| format!("{:032x}", u128::from_le_bytes(bytes)))
        .map_err(|error| Failure::failed(format!("cannot make a job's id: {error}")))
}
