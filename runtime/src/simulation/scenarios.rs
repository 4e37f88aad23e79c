//! Situations that are set up on purpose. What a seed does shifts with every change to the code, and these do not.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::Int64Array;
use async_trait::async_trait;
use bytes::Bytes;
use fastrand::Rng;
use serde_json::json;
use tokio::time::sleep;
use weir_actors::{Tuning, Watch};
use weir_snapshot::{Chunk, Epoch, Error, Result, Storage};

use super::Simulation;
use super::design::{Design, KEYED, KEYLESS, SOURCE, Sink, View};
use super::disk::{Disk, is_manifest};
use super::shapes::{FILTER, LEFT_JOIN, Query, SUM, Shape, TOTAL};
use super::world::{Odds, TIGHT_STATE_BYTES, World, pick_tuning};
use crate::{Runtime, Write};

impl Simulation {
    fn staged(tuning: Tuning) -> Self {
        let design = Design { parallelism: 1, runtime: "log_retention = '1ms'".into(), ..Design::default() };
        Self::new(World::new(0, Odds::default()), tuning, design, None)
    }

    fn restart_and_finish(&self) -> std::result::Result<u64, String> {
        self.disk.restart(true);
        self.finish()
    }

    async fn change(&self, runtime: &Runtime, change: impl FnOnce(&mut Design)) {
        let mut design = self.design.borrow().clone();
        change(&mut design);
        self.apply(runtime, design).await.unwrap();
    }

    async fn put_view(&self, runtime: &Runtime, shape: Shape, keys: &str) {
        let view = View { query: Query { shape, left: KEYLESS.into(), right: KEYED.into() }, keys: keys.into() };
        self.change(runtime, |design| _ = design.views.insert("v0".into(), view)).await;
    }

    async fn put_sink(&self, runtime: &Runtime, keys: &str) {
        let sink = Sink { from: "v0".into(), keys: format!("roll = '1ms'\n{keys}"), since: None };
        self.change(runtime, |design| _ = design.sinks.insert("s0".into(), sink)).await;
    }

    async fn write_often(&self, runtime: &Runtime, times: usize) {
        for writer in (0..2).cycle().take(times) {
            self.write(runtime, writer).await;
        }
    }
}

#[test]
fn a_slow_sink_misses_nothing_of_the_view_that_it_is_moving_to() {
    let mut tuning = Tuning::default();
    (tuning.store.fold_bytes, tuning.store.small_runs) = (1, 2);
    for mode in ["", "mode = 'snapshot'"] {
        let simulation = Simulation::staged(tuning);
        simulation.process(async |runtime| {
            simulation.put_view(runtime, SUM, "").await;
            simulation.put_sink(runtime, mode).await;
            simulation.write_often(runtime, 2).await;
            runtime.catch_up().await.unwrap();

            simulation.put_view(runtime, TOTAL, "backfill.rate_limit = 5").await;
            simulation.world.is_io_held.update(|is_held| *is_held = true);
            runtime.job("v0").unwrap().live().await.unwrap();
            simulation.write_often(runtime, 6).await;
            // Long enough for every log that nobody pins to expire.
            sleep(Duration::from_secs(3)).await;
            simulation.world.is_io_held.update(|is_held| *is_held = false);
            runtime.catch_up().await.unwrap();
        });
        simulation.restart_and_finish().unwrap();
    }
}

#[test]
fn a_sink_retracts_nothing_of_a_view_that_was_swapped_out_before_it_was_built() {
    let simulation = Simulation::staged(Tuning::default());
    simulation.process(async |runtime| {
        simulation.write_often(runtime, 20).await;
        simulation.put_view(runtime, FILTER, "backfill.rate_limit = 2").await;
        simulation.put_sink(runtime, "since = 'now'").await;
        let half_built = runtime.committed().catalog.named("v0").unwrap().id;
        while runtime.committed().history(half_built).unwrap().is_empty() {
            sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(runtime.committed().position(half_built), None);
        // The same pace keeps the old view from finishing, and the source has nothing to scan.
        simulation.change(runtime, |design| design.views.get_mut("v0").unwrap().query.left = SOURCE.into()).await;
        runtime.catch_up().await.unwrap();
        let delivered = simulation.outside.lock().deliveries.values().flat_map(|sink| &sink.files).count();
        assert_eq!(delivered, 0);
    });
    simulation.restart_and_finish().unwrap();
}

/// Once it is set, it holds up manifests, and fails to sync all else.
struct Trap {
    disk: Arc<Disk>,
    is_set: Watch<bool>,
    has_caught: Watch<bool>,
}

#[async_trait]
impl Storage for Trap {
    fn locate(&self, name: &str) -> String {
        name.into()
    }

    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        if self.is_set.get() && is_manifest(name) {
            self.has_caught.update(|has_caught| *has_caught = true);
            self.is_set.wait(|is_set| !is_set).await;
        } else if self.is_set.get() && self.has_caught.get() {
            return Err(Error::NotDurable { file: name.into(), cause: "a simulated failure".into() });
        }
        self.disk.create(name, parts).await
    }

    async fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        self.disk.read(name, range).await
    }

    async fn list(&self) -> Result<Vec<(String, u64)>> {
        self.disk.list().await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.disk.delete(name).await
    }
}

#[test]
fn a_commit_is_not_acknowledged_if_the_sync_of_another_file_fails_meanwhile() {
    let simulation = Simulation::staged(Tuning::default());
    let trap = Arc::new(Trap { disk: simulation.disk.clone(), is_set: Watch::default(), has_caught: Watch::default() });
    let connectors = Arc::new(simulation.connectors());
    simulation.run(async {
        let runtime = simulation.open(trap.clone(), connectors).await.unwrap();
        trap.is_set.update(|is_set| *is_set = true);
        let write = runtime.write(Write::new().insert(KEYED, [json!({ "k": 1, "v": 1 })]));
        let other_file = async {
            trap.has_caught.wait(|has_caught| *has_caught).await;
            let rows = Chunk::from_columns(vec![Arc::new(Int64Array::from(vec![1]))], vec![1]);
            runtime.inner.shared.store.write_early(Epoch(1), vec![(vec![rows], None)]).await.unwrap_err();
            trap.is_set.update(|is_set| *is_set = false);
        };
        let error = tokio::join!(biased; write, other_file).0.unwrap_err();
        assert!(error.to_string().contains("a simulated failure"), "{error}");
    });
    simulation.world.verdict().unwrap();
}

/// Builds a join and writes to it. It returns how often that evicted, and whether the scan deferred any input.
fn join_within(state_bytes: u64, keys: &str) -> (u64, bool) {
    let tuning = Tuning { state_bytes, ..pick_tuning(&mut Rng::with_seed(0)) };
    let simulation = Simulation::staged(tuning);
    let (evictions, has_deferred) = (Cell::new(0), Cell::new(false));
    simulation.process(async |runtime| {
        simulation.write_often(runtime, 20).await;
        simulation.put_view(runtime, LEFT_JOIN, &format!("backfill.rate_limit = 20\n{keys}")).await;
        let (view, shared) = (runtime.committed().catalog.named("v0").unwrap().id, &runtime.inner.shared);
        let is_deferring = |last: &Arc<weir_actors::Committed>| last.deferred(view).next().is_some();
        shared.committed.wait(|last| is_deferring(last) || last.position(view).is_some()).await;
        has_deferred.set(is_deferring(&shared.committed.get()));
        runtime.catch_up().await.unwrap();
        simulation.write_often(runtime, 4).await;
        evictions.set(shared.handle(view).evictions.get());
    });
    simulation.restart_and_finish().unwrap();
    (evictions.get(), has_deferred.get())
}

#[test]
fn the_limits_that_seeds_pick_evict_state_and_defer_input() {
    assert_eq!(join_within(u64::MAX, ""), (0, false));
    for state_bytes in &TIGHT_STATE_BYTES[..2] {
        let found = ["", "backfill.locality = false"].map(|keys| join_within(*state_bytes, keys));
        assert!(matches!(found, [(1.., true), (1.., false)]), "{state_bytes} bytes: {found:?}");
    }
}
