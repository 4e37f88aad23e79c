//! A deterministic simulation of the whole runtime.
//!
//! The real actors, coordinator and storage code run on one thread, under a paused clock. A seed picks the graph, the
//! data, the bounds, what is done to it and what goes wrong. Only the disk and the connectors are stand-ins.

mod audit;
mod design;
mod disk;
mod logic;
mod naive;
mod outside;
mod rival;
mod scenarios;
mod schedule;
mod shapes;
mod tests;
mod time;
mod world;
mod writer;

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Once};
use std::time::Duration;

use actix::{Arbiter, System};
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::sleep;
use weir_actors::{Connectors, Tuning};
use weir_graph::Facts;
use weir_snapshot::Storage;

use self::audit::Audit;
use self::design::Design;
use self::disk::Disk;
use self::outside::{Flaky, Outside};
use self::world::{Odds, World};
use self::writer::{WRITERS, Writer};
use crate::{ErrorKind, Runtime};

struct Simulation {
    world: Arc<World>,
    disk: Arc<Disk>,
    audit: Arc<Mutex<Audit>>,
    outside: Arc<Mutex<Outside>>,
    tuning: Tuning,
    /// The graph file, as it were: what the next process opens with.
    design: RefCell<Design>,
    writers: RefCell<[Writer; WRITERS]>,
}

/// Runs one seed, and returns a hash of all that it did.
fn simulate(seed: u64) -> Result<u64, String> {
    let mut dice = Rng::with_seed(seed);
    let (odds, tuning, design) = (Odds::pick(&mut dice), world::pick_tuning(&mut dice), Design::pick(&mut dice));
    let simulation = Simulation::new(World::new(dice.u64(..), odds), tuning, design, None);
    let actions_left = Cell::new(dice.u32(5..25));
    while actions_left.get() > 0 && simulation.world.verdict().is_ok() {
        let lifetime = Duration::from_millis(dice.u64(0..2500));
        let is_killed = dice.u8(..4) > 0;
        actions_left.update(|left| left - 1);
        simulation.process(async |runtime| {
            tokio::select! {
                biased;
                () = sleep(lifetime) => {}
                () = simulation.keep_busy(runtime, &actions_left) => {}
            }
            if !is_killed {
                simulation.tolerate(runtime.shutdown().await);
            }
        });
        simulation.disk.restart(dice.bool());
    }
    simulation.finish()
}

thread_local! {
    /// The world that is being simulated on this thread.
    static WORLD: RefCell<Option<Arc<World>>> = const { RefCell::new(None) };
}

impl Simulation {
    fn new(world: Arc<World>, tuning: Tuning, design: Design, doomed_call: Option<(u64, bool)>) -> Self {
        // A supervisor would catch a failed assertion and restart its job, and the run would pass.
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let usual = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                WORLD.with_borrow(|world| world.iter().for_each(|world| world.fail(panic.to_string())));
                usual(panic);
            }));
        });
        let outside = Arc::<Mutex<Outside>>::default();
        let audit = Arc::new(Mutex::new(Audit::new(outside.clone(), tuning.epoch_bytes)));
        let disk = Disk::new(world.clone(), audit.clone(), doomed_call);
        let simulation =
            Self { world, disk, audit, outside, tuning, design: RefCell::default(), writers: RefCell::default() };
        simulation.want(design);
        simulation
    }

    /// Makes `design` the graph to run, and returns the one before.
    fn want(&self, design: Design) -> Design {
        self.audit
            .lock()
            .queries
            .extend(design.views.values().map(|view| (view.query.to_string(), view.query.clone())));
        self.design.replace(design)
    }

    fn all_names(&self) -> Vec<String> {
        self.audit.lock().jobs.values().map(|known| known.name.clone()).collect()
    }

    fn connectors(&self) -> Flaky {
        Flaky { world: self.world.clone(), outside: self.outside.clone() }
    }

    /// One process: it opens the store, and is gone without warning when `life` ends, or it halts or is killed.
    fn process(&self, life: impl AsyncFnOnce(&Runtime)) {
        self.run(async {
            let runtime = match self.open(self.disk.clone(), Arc::new(self.connectors())).await {
                Ok(runtime) => runtime,
                Err(error) => return self.refused(error),
            };
            tokio::select! {
                biased;
                error = runtime.halted() => self.tolerate(Err(error)),
                () = life(&runtime) => {}
            }
        });
    }

    /// Lets time pass until `live` ends or a fault kills it. Every actor that it started is gone with it.
    fn run(&self, live: impl Future<Output = ()>) {
        let paused = || tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        WORLD.set(Some(self.world.clone()));
        System::with_tokio_rt(paused).block_on(async {
            self.world.boot();
            tokio::select! {
                biased;
                () = self.world.is_killed.wait(|is_killed| *is_killed) => {}
                () = sleep(Duration::from_hours(1)) => self.world.fail("a call never returned".into()),
                () = live => {}
            }
            self.world.halt();
        });
        WORLD.set(None);
    }

    async fn open(&self, storage: Arc<dyn Storage>, connectors: Arc<dyn Connectors>) -> crate::Result<Runtime> {
        let environment = self.world.environment(connectors, self.tuning);
        let graph = Arc::new(self.design.borrow().graph());
        let facts = Facts { allow_drop: self.all_names().into_iter().collect(), ..Facts::default() };
        Box::pin(crate::builder::open_in(environment, Arbiter::current(), None, storage, graph, facts)).await
    }

    /// Takes note that the store could not be opened.
    fn refused(&self, error: crate::Error) {
        if error.kind() == ErrorKind::Invalid {
            // The log has moved on since a sink was designed.
            self.design.borrow_mut().sinks.values_mut().for_each(|sink| sink.since = None);
        }
        self.tolerate(Err(error));
    }

    /// Writes, reads and changes the graph, all at once, until the actions are used up.
    async fn keep_busy(&self, runtime: &Runtime, actions_left: &Cell<u32>) {
        let think =
            |most: u64| sleep(Duration::from_millis(self.world.roll(|dice| dice.u64(..most) * u64::from(dice.bool()))));
        let write = async |writer| loop {
            self.write(runtime, writer).await;
            think(500).await;
        };
        let subscribe = async {
            loop {
                self.tolerate(self.subscribe(runtime).await);
                sleep(Duration::from_millis(100)).await;
            }
        };
        let act = async {
            while actions_left.get() > 0 {
                actions_left.update(|left| left - 1);
                think(400).await;
                self.act(runtime).await;
            }
        };
        tokio::select! {
            biased;
            () = act => {}
            () = write(0) => {}
            () = write(1) => {}
            () = subscribe => {}
        }
    }

    /// Ends the faults, and sees the graph settle.
    fn finish(&self) -> Result<u64, String> {
        self.world.end_faults();
        let is_settled = Cell::new(false);
        // The first try may only find that a sink's `since` has expired, or meet the one call that is to fail.
        for _ in 0..3 {
            if !is_settled.get() && self.world.verdict().is_ok() {
                self.process(async |runtime| {
                    self.world.check(self.settle(runtime).await);
                    is_settled.set(true);
                });
                self.disk.restart(true);
            }
        }
        let trace = self
            .world
            .verdict()
            .map_err(|why| format!("{why}\n\nThe last graph was:\n{}", self.design.borrow().toml()))?;
        if is_settled.get() { Ok(trace) } else { Err("it cannot be opened, though the faults have stopped".into()) }
    }
}
