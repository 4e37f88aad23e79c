//! The protocol by example. Each test plays the jobs' part by hand, and records what the coordinator makes of it.
//! In a trace, `<` is what the coordinator is told, and `>` is what it does.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;
use weir_actors::{Committed, Fault, News, Order, Phase, Report, Seal};
use weir_graph::{Facts, Graph, JobId, Role, Settings};
use weir_snapshot::{Epoch, Objects, Pool, Sizes, Store, Time};

use super::{Action, Edit, Event, Keys, Now, PendingWrite, Proposal, Protocol};

const TABLE: &str = "[tables.t]\ncolumns = 'n int'\n";
const VIEW: &str = "[views.v]\nsql = 'select n from t'\n";
const READER: &str = "[views.w]\nsql = 'select count(*) as n from v'\n";
const PATIENCE: Duration = Duration::from_secs(3);

struct Script {
    protocol: Protocol,
    store: Store,
    now: Now,
    proposal: Option<Proposal>,
    incarnations: BTreeMap<JobId, u64>,
    /// How the trace names each job. A rebuild of `v` is `v'`.
    labels: BTreeMap<JobId, String>,
    trace: String,
}

impl Script {
    /// A graph in which `views` are live, with an empty trace.
    async fn new(graph: &str, views: &[&str]) -> Self {
        let (store, _) =
            Store::open(Arc::new(Objects::in_memory()), Pool::inline(), Sizes::default(), &[]).await.unwrap();
        let now = Now { instant: Instant::now(), time: Time(0) };
        let protocol = Protocol::new(Arc::default(), Keys::default(), Settings::default(), 2, PATIENCE, now);
        let (proposal, incarnations, labels, trace) = Default::default();
        let mut script = Self { protocol, store, now, proposal, incarnations, labels, trace };
        script.tell("open", Event::Open(oneshot::channel().0));
        script.apply(graph).await;
        for view in views {
            script.seal(view, 0);
            script.commit().await;
        }
        script.trace.clear();
        script
    }

    fn note(&mut self, comment: &str) {
        _ = writeln!(self.trace, "\n# {comment}");
    }

    fn tell(&mut self, what: &str, event: Event) {
        _ = writeln!(self.trace, "< {what}");
        self.protocol.step(event, self.now);
        self.advance();
    }

    fn wait(&mut self, time: Duration) {
        _ = writeln!(self.trace, "< {time:?} pass");
        self.now.instant += time;
        self.advance();
    }

    async fn apply(&mut self, graph: &str) {
        let from = self.protocol.committed.catalog.clone();
        let catalog = from.apply(&Graph::from_toml(graph, "graph.toml").unwrap(), &Facts::default()).unwrap().catalog;
        for job in catalog.jobs.values() {
            self.labels.entry(job.id).or_insert(format!(
                "{}{}",
                job.name,
                if job.role == Role::Current { "" } else { "'" }
            ));
        }
        let edit = Edit { from, catalog: Arc::new(catalog), settings: None, since: BTreeMap::new() };
        self.tell("apply", Event::Edit(edit, oneshot::channel().0));
        self.commit().await;
    }

    fn write(&mut self) {
        self.tell("write", Event::Write(PendingWrite::new(BTreeMap::new(), None, oneshot::channel().0)));
    }

    fn id(&self, label: &str) -> JobId {
        *self.labels.iter().find(|(_, other)| *other == label).unwrap().0
    }

    fn report(&mut self, label: &str, what: &str, news: News) {
        let job = self.id(label);
        self.tell(
            &format!("{label} {what}"),
            Event::Report(Report { job, incarnation: self.incarnations[&job], news }),
        );
    }

    fn seal(&mut self, label: &str, epoch: u64) {
        self.report(label, &format!("seals {epoch}"), News::Sealed(Seal::new(Phase::Log { position: Epoch(epoch) })));
    }

    fn mark(&mut self, label: &str) {
        let phase = self.protocol.committed.progress[&self.id(label)].phase.clone();
        self.report(label, "seals a scan marker", News::Sealed(Seal::new(phase)));
    }

    async fn commit(&mut self) {
        let proposal = self.proposal.take().unwrap_or_else(|| panic!("no commit was asked for:\n{}", self.trace));
        let committed = proposal.commit(&self.store, |_, _| (), || false).await.unwrap();
        self.tell(&format!("committed: {}", self.describe(&committed)), Event::Committed(Arc::new(committed)));
    }

    fn describe(&self, committed: &Committed) -> String {
        let job = |(id, progress): (&JobId, &weir_actors::Progress)| match progress.phase.position() {
            Some(position) => format!("{} at {position}", self.labels[id]),
            None => format!("{} scanning as of {}", self.labels[id], progress.snapshot_epoch),
        };
        committed.progress.iter().map(job).collect::<Vec<_>>().join(", ")
    }

    fn advance(&mut self) {
        for action in self.protocol.advance(self.now) {
            let line = match action {
                Action::Start { job, incarnation, .. } => {
                    self.incarnations.insert(job.id, incarnation);
                    format!("start {}, incarnation {incarnation}", self.labels[&job.id])
                }
                Action::Stop(job) => format!("stop {}", self.labels[&job]),
                Action::Flag(job, Some(epoch)) => format!("{} is live after {epoch}", self.labels[&job]),
                Action::Flag(job, None) => format!("{} is not live", self.labels[&job]),
                Action::Order(job, Order::Barrier(epoch, _)) => format!("barrier {epoch} to {}", self.labels[&job]),
                Action::Commit(proposal) => {
                    let swap = if proposal.swaps.is_empty() { "" } else { ", and swap" };
                    format!("commit epoch {}{swap}", self.proposal.insert(*proposal).epoch)
                }
                _ => continue,
            };
            _ = writeln!(self.trace, "    > {line}");
        }
    }
}

#[tokio::test]
async fn backfill() {
    let mut script = Script::new(TABLE, &[]).await;
    script.write();
    script.seal("t", 1);
    script.commit().await;
    script.note("The view's snapshot epoch is in the commit that creates it.");
    script.apply(&[TABLE, VIEW].concat()).await;
    script.note("While it scans, writes do not wait for it. Its markers are committed in no epoch of their own.");
    script.write();
    script.seal("t", 2);
    script.mark("v");
    script.commit().await;
    script.commit().await;
    script.note("The scan ends with barrier 1, and the log takes it from there.");
    script.seal("v", 1);
    script.commit().await;
    script.seal("v", 2);
    script.commit().await;
    script.note("Now the commit waits for it.");
    script.write();
    script.seal("t", 3);
    script.seal("v", 3);
    script.commit().await;
    insta::assert_snapshot!(script.trace);
}

#[tokio::test]
async fn handover() {
    let mut script = Script::new(&[TABLE, VIEW, READER].concat(), &["v", "w"]).await;
    script.note("A changed view is rebuilt beside the old one, and so is its reader.");
    script.apply(&[TABLE, "[views.v]\nsql = 'select n from t where n > 0'\n", READER].concat()).await;
    script.seal("v'", 0);
    script.commit().await;
    script.note("Once all of them are live, the swap gets an epoch of its own.");
    script.seal("w'", 0);
    script.commit().await;
    ["t", "v", "w", "v'", "w'"].into_iter().for_each(|job| script.seal(job, 1));
    script.commit().await;
    insta::assert_snapshot!(script.trace);
}

#[tokio::test]
async fn restart() {
    let mut script = Script::new(&[TABLE, VIEW, READER].concat(), &["v", "w"]).await;
    script.write();
    script.seal("t", 1);
    script.seal("v", 1);
    script.note("A fault stops the job and whatever has read its tail. The epoch commits without them.");
    script.report("v", "panics", News::Failed(Fault::Panic(String::new())));
    script.commit().await;
    script.note("The job starts again after a backoff. What its last incarnation still had to say is ignored.");
    let stale = Report {
        job: script.id("v"),
        incarnation: 1,
        news: News::Sealed(Seal::new(Phase::Log { position: Epoch(1) })),
    };
    script.wait(Duration::from_millis(50));
    script.tell("v seals 1, as incarnation 1", Event::Report(stale));
    script.seal("v", 1);
    script.commit().await;
    script.seal("w", 1);
    script.commit().await;
    insta::assert_snapshot!(script.trace);
}

#[tokio::test]
async fn full_disk() {
    let mut script = Script::new(&[TABLE, VIEW].concat(), &["v"]).await;
    script.write();
    script.seal("t", 1);
    script.seal("v", 1);
    script.note("A write that does not fit is given up, and the jobs go back to the last commit.");
    script.tell("no room for the runs", Event::Abandoned(crate::Error::new(crate::ErrorKind::Full, "full")));
    script.note("Writes are refused until a commit has got through.");
    script.write();
    script.commit().await;
    script.write();
    insta::assert_snapshot!(script.trace);
}

#[tokio::test]
async fn slow_view() {
    let mut script = Script::new(&[TABLE, VIEW, READER].concat(), &["v", "w"]).await;
    script.write();
    script.seal("t", 1);
    script.note("A view that has all its input and holds the barrier loses the flag, and so does its reader.");
    script.wait(PATIENCE);
    script.commit().await;
    script.note("It goes on working, and earns the flag again by catching up.");
    script.seal("v", 1);
    script.seal("w", 1);
    script.commit().await;
    insta::assert_snapshot!(script.trace);
}
