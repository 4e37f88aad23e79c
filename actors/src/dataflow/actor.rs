//! The actix shell around a [`Worker`]. It is stopped by a flag and not along an edge, so data cannot delay that.

use std::sync::Arc;

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, WrapFuture};
use tokio::sync::mpsc;

use super::worker::Worker;
use crate::{Fault, Watch};

/// What the actors of one dataflow share with whoever started them.
#[derive(Clone)]
pub(crate) struct Leash {
    pub stopped: Arc<Watch<bool>>,
    pub faults: mpsc::UnboundedSender<Fault>,
}

pub(crate) struct FragmentActor {
    /// Taken by the future that runs it.
    worker: Option<Box<Worker>>,
    live: bool,
    leash: Leash,
}

impl FragmentActor {
    /// Starts an actor in the lane where the worker's job belongs.
    pub fn launch(worker: Box<Worker>, leash: Leash) {
        let live = worker.handle.is_live();
        let arbiters = &worker.shared.environment.lane(live).arbiters;
        let arbiter = arbiters[worker.seat % arbiters.len()].clone();
        Self::start_in_arbiter(&arbiter, move |_| Self { worker: Some(worker), live, leash });
    }
}

impl Actor for FragmentActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Self::Context) {
        let Some(mut worker) = self.worker.take() else { return };
        let (live, leash) = (self.live, self.leash.clone());
        let life = async move {
            let outcome = tokio::select! {
                biased;
                () = leash.stopped.wait(|stopped| *stopped) => return,
                outcome = Fault::catch(worker.run(live)) => outcome,
            };
            match outcome {
                // A thread cannot get its priority back, so it is the worker that moves.
                Ok(()) => Self::launch(worker, leash),
                Err(fault) => drop(leash.faults.send(fault)),
            }
        };
        context.spawn(life.into_actor(self).map(|(), _, context| context.stop()));
    }
}
