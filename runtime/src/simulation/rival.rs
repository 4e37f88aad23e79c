//! Two writers on storage that has no lock, as S3 has none.
//!
//! The old one is cut off before or after any call to storage. Its actors go on, but its calls and their answers are
//! held up. A successor opens the store, commits and collects. Then all that was held up goes through.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::ensure;
use async_trait::async_trait;
use bytes::Bytes;
use fastrand::Rng;
use futures::FutureExt;
use futures::future::join;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{sleep, timeout};
use weir_actors::{Connectors, Watch};
use weir_connectors::{Offsets, Sink, Source};
use weir_graph::Job;
use weir_snapshot::{Error, Note, Notes, Result, Storage};

use super::Simulation;
use super::design::{Design, KEYED};
use super::disk::{Disk, is_manifest};
use super::outside::Flaky;
use super::world::{Odds, World, pick_tuning};
use crate::{ErrorKind, Runtime, Write};

/// Longer than any grace period here, and a round of collection.
const UNTIL_COLLECTED: Duration = Duration::from_secs(3);

/// How long an old writer that is awake may take to halt.
const UNTIL_HALTED: Duration = Duration::from_secs(30);

type SharedNotes = Arc<Mutex<BTreeMap<String, Note>>>;

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Connected,
    CutOff,
    /// Connected again, as a writer that has been fenced.
    Awake,
}

/// One process's way to the storage and the connectors.
#[derive(Clone)]
struct Link {
    disk: Arc<Disk>,
    notes: SharedNotes,
    flaky: Flaky,
    reach: Arc<Watch<Reach>>,
    /// How many more points it passes before it is cut off. They count from its claim: before that it is no writer.
    points_left: Arc<AtomicU64>,
    has_claimed: Arc<Watch<bool>>,
    /// How many manifests it has created since it woke, in places that the collector had cleared.
    late_manifests: Arc<AtomicU64>,
}

impl Link {
    fn cut_off(&self) {
        self.reach.update(|reach| *reach = Reach::CutOff);
    }

    async fn until(&self, wanted: Reach) {
        self.reach.wait(|reach| *reach == wanted).await;
    }

    async fn point(&self) {
        if self.has_claimed.get() && self.reach.get() == Reach::Connected && self.points_left.fetch_sub(1, Relaxed) == 0
        {
            self.cut_off();
        }
        self.reach.wait(|reach| *reach != Reach::CutOff).await;
    }

    async fn call<T>(&self, call: impl Future<Output = T>) -> T {
        self.point().await;
        let answer = call.await;
        self.point().await;
        answer
    }

    /// The stand-ins for sinks know of one writer only, so an old one never reaches them again.
    fn reach_outside(&self) -> anyhow::Result<()> {
        ensure!(self.reach.get() == Reach::Connected, "a simulated outage");
        Ok(())
    }
}

#[async_trait]
impl Storage for Link {
    fn locate(&self, name: &str) -> String {
        name.into()
    }

    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        let create = async {
            let is_late = is_manifest(name) && self.reach.get() == Reach::Awake;
            let created = self.disk.create(name, parts).await;
            self.late_manifests.fetch_add(u64::from(is_late && created.is_ok()), Relaxed);
            if matches!(created, Err(Error::Exists { .. })) && !is_manifest(name) {
                self.flaky.world.fail(format!("two writers chose the name {name}"));
            }
            created
        };
        self.call(create).await
    }

    async fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        let read = async {
            match is_manifest(name) || self.reach.get() != Reach::Connected {
                true => self.disk.read_if_there(name, range).await,
                false => self.disk.read(name, range).await,
            }
        };
        self.call(read).await
    }

    async fn list(&self) -> Result<Vec<(String, u64)>> {
        self.call(self.disk.list()).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.call(self.disk.delete(name)).await
    }

    fn notes(&self) -> Option<&dyn Notes> {
        Some(self)
    }
}

#[async_trait]
impl Notes for Link {
    async fn note(&self, name: &str) -> Result<Option<Note>> {
        self.call(async { self.disk.begin(name).await.map(|()| self.notes.lock().get(name).cloned()) }).await
    }

    async fn replace(&self, name: &str, earlier: Option<&Note>, text: Bytes) -> Result<bool> {
        let replace = async {
            self.disk.begin(name).await?;
            let mut notes = self.notes.lock();
            if notes.get(name) != earlier {
                return Ok(false);
            }
            notes.insert(name.into(), Note { version: format!("{text:?}"), text });
            self.has_claimed.update(|has_claimed| *has_claimed = true);
            // As if it had been sent twice, and the second had found the first in its way.
            Ok(!self.flaky.world.strikes(|odds| odds.storage_error))
        };
        self.call(replace).await
    }
}

impl Connectors for Link {
    fn infer(&self, source: &weir_graph::Source) -> anyhow::Result<weir_graph::Schema> {
        self.flaky.infer(source)
    }

    fn capture(
        &self,
        job: &Job,
        partners: &[Arc<Job>],
        number: u64,
        offsets: &Offsets,
    ) -> anyhow::Result<Arc<dyn weir_connectors::Capture>> {
        self.flaky.capture(job, partners, number, offsets)
    }

    fn source(&self, job: &Job, offsets: &Offsets) -> anyhow::Result<Box<dyn Source>> {
        self.flaky.source(job, offsets)
    }

    fn sink(&self, job: &Job, receipt: Option<&[u8]>) -> anyhow::Result<Box<dyn Sink>> {
        self.reach_outside()?;
        Ok(Box::new(LinkedSink(self.clone(), self.flaky.sink(job, receipt)?)))
    }
}

struct LinkedSink(Link, Box<dyn Sink>);

impl Sink for LinkedSink {
    fn write(&mut self, changes: &weir_connectors::Changes) -> anyhow::Result<()> {
        self.1.write(changes)
    }

    fn stage(&mut self, through: u64) -> anyhow::Result<Vec<u8>> {
        self.0.reach_outside().and_then(|()| self.1.stage(through))
    }

    fn publish(&mut self, receipt: &[u8]) -> anyhow::Result<()> {
        self.0.reach_outside().and_then(|()| self.1.publish(receipt))
    }
}

impl Simulation {
    fn link(&self, notes: &SharedNotes, points: u64) -> Link {
        Link {
            disk: self.disk.clone(),
            notes: notes.clone(),
            flaky: self.connectors(),
            reach: Arc::new(Watch::new(Reach::Connected)),
            points_left: Arc::new(points.into()),
            has_claimed: Arc::default(),
            late_manifests: Arc::default(),
        }
    }

    /// Works until it is cut off, and then tries a write. It returns the last commit that it has believed in.
    async fn old_writer(&self, link: &Link, actions: u32) -> Option<u64> {
        let runtime = match self.open(Arc::new(link.clone()), Arc::new(link.clone())).await {
            Ok(runtime) => runtime,
            Err(_) if link.reach.get() == Reach::Awake => return None,
            Err(error) => {
                self.refused(error);
                link.cut_off();
                return None;
            }
        };
        let actions = Cell::new(actions);
        tokio::select! {
            biased;
            () = link.reach.wait(|reach| *reach != Reach::Connected) => {}
            () = self.keep_busy(&runtime, &actions).boxed_local() => link.cut_off(),
        }
        // The last checks would find this row, which no writer of theirs accounts for.
        let write = runtime.write(Write::new().insert(KEYED, [json!({ "k": 99, "v": 1 })]));
        if let Ok(epoch) = write.await {
            self.world.fail(format!("a writer that was fenced acknowledged epoch {epoch}"));
        }
        link.until(Reach::Awake).await;
        match timeout(UNTIL_HALTED, runtime.halted()).await {
            Ok(error) if error.kind() == ErrorKind::Locked && error.message().contains("taken over") => {}
            other => self.world.fail(format!("a writer that was fenced did not say so: {other:?}")),
        }
        Some(runtime.committed().manifest.number)
    }

    /// Opens the store, as often as faults make that take.
    async fn successor(&self, notes: &SharedNotes) -> Runtime {
        loop {
            let link = self.link(notes, u64::MAX);
            match self.open(Arc::new(link.clone()), Arc::new(link.clone())).await {
                Ok(runtime) => return runtime,
                Err(error) => self.refused(error),
            }
            link.cut_off();
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// One takeover, from a writer that is cut off after `points`. It returns how many late manifests there were.
    fn rivalry(&self, points: u64, actions: u32) -> u64 {
        let notes = SharedNotes::default();
        let (old, has_ended, last_shared) = (self.link(&notes, points), Watch::new(false), Cell::new(0));
        let first = async {
            // What lands after it was cut off may be adopted by its successor, but its own check comes too late.
            if let Some(believed) = self.old_writer(&old, actions).await.filter(|number| *number > last_shared.get()) {
                self.world.fail(format!("a writer that was fenced believed in its commit {believed}"));
            }
            has_ended.update(|has_ended| *has_ended = true);
        };
        let second = async {
            old.until(Reach::CutOff).await;
            last_shared.set(self.audit.lock().last.manifest.number);
            let runtime = self.successor(&notes).await;
            let life = async {
                self.keep_busy(&runtime, &Cell::new(actions / 2)).boxed_local().await;
                self.write(&runtime, 0).await;
                // Mostly the old one wakes to find its last manifest's successors gone, but not always.
                sleep(UNTIL_COLLECTED * self.world.roll(|dice| dice.u32(..4).min(1))).await;
                if old.has_claimed.get() {
                    old.reach.update(|reach| *reach = Reach::Awake);
                }
                has_ended.wait(|has_ended| *has_ended).await;
                self.keep_busy(&runtime, &Cell::new(actions / 2)).boxed_local().await;
                self.tolerate(runtime.shutdown().await);
            };
            tokio::select! {
                biased;
                error = runtime.halted() => self.world.fail(format!("the successor halted: {error}")),
                () = life => {}
            }
        };
        self.run(join(first.boxed_local(), second.boxed_local()).map(drop));
        self.disk.restart(false);
        old.late_manifests.load(Relaxed)
    }
}

/// Runs one seed. It returns a hash of all that it did, and how many late manifests there were.
fn simulate(seed: u64, points: u64) -> Result<(u64, u64), String> {
    let mut dice = Rng::with_seed(seed);
    // An object store neither fills up nor fails to sync.
    let odds = Odds { full_disk: 0, failed_sync: 0, ..Odds::pick(&mut dice) };
    let (tuning, design) = (pick_tuning(&mut dice), Design::pick(&mut dice));
    let simulation = Simulation::new(World::new(dice.u64(..), odds), tuning, design, None);
    let late_manifests = simulation.rivalry(points, dice.u32(2..8));
    Ok((simulation.finish()?, late_manifests))
}

/// Each of the first points in turn, which are those of opening, and then later ones. `WEIR_RIVALS` is how many.
#[test]
fn an_old_writer_that_wakes_acknowledges_nothing() {
    let count = std::env::var("WEIR_RIVALS").map_or(32, |count| count.parse().expect("WEIR_RIVALS must be a number"));
    let run = |seed: u64| {
        let points = if seed < 20 { seed } else { Rng::with_seed(seed).u64(20..200) };
        simulate(seed, points).unwrap_or_else(|why| panic!("seed {seed}, cut off after {points} points: {why}")).1
    };
    assert!((0..count).map(run).sum::<u64>() > 0, "no old writer got as far as to create a manifest");
}

#[test]
fn a_takeover_replays_exactly() {
    assert_eq!(simulate(7, 60).unwrap(), simulate(7, 60).unwrap());
}
