//! The tests that run the simulator.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::design::{Design, KEYED, KEYLESS, Sink, View};
use super::shapes::{LEFT_JOIN, Query, SUM};
use super::world::{Odds, World, pick_tuning};
use super::{Simulation, simulate};

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn report(test: &str, seed: u64, why: &str) -> String {
    format!(
        "seed {seed}: {why}\nReplay it with: WEIR_SEED={seed} cargo test --workspace --lib simulation::tests::{test}"
    )
}

#[test]
fn seeds() {
    run_seeds("seeds", 24, simulate);
}

#[test]
fn time_seeds() {
    run_seeds("time_seeds", 10, super::time::simulate);
}

/// Runs `few` seeds; or `WEIR_SEED` alone; or for `WEIR_SECONDS` on all cores, from `WEIR_SEED` on.
#[allow(clippy::disallowed_methods, reason = "the real clock says only when to stop")]
fn run_seeds(test: &str, few: u64, simulate: fn(u64) -> Result<u64, String>) {
    let (first, seconds) = (setting("WEIR_SEED"), setting("WEIR_SECONDS"));
    let deadline = seconds.map(|seconds| std::time::Instant::now() + Duration::from_secs(seconds));
    let count = if seconds.is_some() { u64::MAX } else { first.map_or(few, |_| 1) };
    let (started, failures) = (AtomicU64::new(0), Mutex::new(Vec::new()));
    let next = || {
        let goes_on =
            failures.lock().is_empty() && deadline.is_none_or(|deadline| std::time::Instant::now() < deadline);
        let number = started.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |number| {
            (goes_on && number < count).then_some(number + 1)
        });
        number.ok().map(|number| first.unwrap_or(0) + number)
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let failure = simulate(seed).err();
                    failures.lock().extend(failure.map(|why| (seed, why)));
                }
            });
        }
    });
    println!("{} seeds ran", started.into_inner());
    if let Some((seed, why)) = failures.into_inner().into_iter().min() {
        panic!("{}", report(test, seed, &why));
    }
}

#[test]
fn a_seed_replays_exactly() {
    let traces: Vec<_> = (100..104).map(simulate).collect();
    assert_eq!(traces, (100..104).map(simulate).collect::<Vec<_>>());
    assert!(traces.iter().all(Result::is_ok) && traces[0] != traces[1], "{traces:?}");
}

/// A create, a backfill, a swap and a compaction. One call fails, and if the flag is set the power goes with it.
/// It returns how many calls there were before the store was reopened and checked.
fn one_life(doomed_call: Option<(u64, bool)>) -> Result<u64, String> {
    let mut tuning = pick_tuning(&mut fastrand::Rng::with_seed(0));
    (tuning.store.small_runs, tuning.store.fold_bytes, tuning.step_rows) = (2, 1, 2);
    (tuning.store.sort_bytes, tuning.store.merge_bytes, tuning.early_write_bytes) = (1 << 20, 1 << 20, 1 << 20);
    let mut design = Design { parallelism: 1, ..Design::default() };
    let simulation = Simulation::new(World::new(1, Odds::default()), tuning, design.clone(), doomed_call);
    simulation.process(async |runtime| {
        for shape in [SUM, LEFT_JOIN] {
            simulation.write(runtime, 0).await;
            simulation.write(runtime, 1).await;
            let query = Query { shape, left: KEYED.into(), right: KEYLESS.into() };
            design.views.insert("v0".into(), View { query, keys: String::new() });
            design.sinks.insert("s0".into(), Sink { from: "v0".into(), keys: "roll = '1ms'".into(), since: None });
            simulation.tolerate(simulation.apply(runtime, design.clone()).await);
            simulation.tolerate(runtime.catch_up().await.map(drop));
        }
    });
    let calls = simulation.disk.calls();
    simulation.disk.restart(true);
    simulation.finish().map(|_| calls)
}

#[test]
fn each_storage_call_fails_in_turn() {
    let calls = one_life(None).unwrap();
    assert!(calls > 50, "{calls} calls cannot be all of that life");
    for (call, loses_power) in (1..=calls).flat_map(|call| [(call, false), (call, true)]) {
        one_life(Some((call, loses_power)))
            .unwrap_or_else(|why| panic!("call {call} of {calls}, power lost: {loses_power}: {why}"));
    }
}
