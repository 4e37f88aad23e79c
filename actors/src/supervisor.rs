//! A job's supervisor: it starts the job's actors, feeds them, collects their barriers and reports their faults.
//!
//! It lives for one incarnation. A restart gets a new supervisor and new actors, which start from the last commit and
//! inherit nothing; `actix::Supervisor` would keep the old state and the old mailbox.

use std::convert::Infallible;
use std::sync::Arc;

use actix::{
    Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, Recipient, WrapFuture,
};
use tokio::sync::{mpsc, oneshot};
use weir_graph::{Definition, Job, JobId, Kind};
use weir_snapshot::{Chunk, Epoch, Store};

use crate::dataflow::{Dataflow, Harvests, Layout};
use crate::feed::{self, Feed, Step};
use crate::tail::Tail;
use crate::{Activity, Committed, Fault, Handle, Seal, Shared, sink};

/// What the coordinator tells a table or a source.
#[derive(Debug)]
pub enum Order {
    /// End this epoch, with these writes in it.
    Barrier(Epoch, Vec<Chunk>),
    /// Whether to read. A source starts out not reading, and passes barriers either way.
    Read(bool),
    /// Set aside the record that the source is stuck on. The reply says whether there was one.
    Skip(oneshot::Sender<bool>),
}

/// What a supervisor tells the coordinator.
#[derive(Debug)]
pub struct Report {
    /// Whose supervisor it is.
    pub job: JobId,
    /// Which start of the job. What an earlier one says is stale.
    pub incarnation: u64,
    /// What happened.
    pub news: News,
}

impl Message for Report {
    type Result = ();
}

/// See [`Report`].
#[derive(Debug)]
pub enum News {
    /// A step is ready to commit.
    Sealed(Seal),
    /// A source has put something in this epoch.
    Changed(Epoch),
    /// A source wants this epoch ended at once.
    Due(Epoch),
    /// The job has stopped.
    Failed(Fault),
}

/// One start of a job.
pub struct Incarnation {
    /// The runtime.
    pub shared: Arc<Shared>,
    /// The job.
    pub job: Arc<Job>,
    /// Its handle.
    pub handle: Arc<Handle>,
    /// Greater than that of any earlier start.
    pub number: u64,
    /// How many actors run each fragment.
    pub parallelism: usize,
    /// Where its reports go.
    pub coordinator: Recipient<Report>,
}

impl Incarnation {
    pub(crate) fn report(&self, news: News) {
        self.coordinator.do_send(Report { job: self.job.id, incarnation: self.number, news });
    }

    /// The store, working in the lane where the job belongs.
    pub(crate) fn store(&self) -> Store {
        self.shared.store_for(&self.handle)
    }

    pub(crate) fn note<R>(&self, change: impl FnOnce(&mut Activity) -> R) -> R {
        change(&mut self.handle.activity.lock())
    }
}

/// A running job. Dropping it stops the job.
pub struct Supervised {
    supervisor: Addr<Supervisor>,
    orders: mpsc::UnboundedSender<Order>,
}

impl Supervised {
    /// Starts a job from `committed`, with its supervisor on the caller's arbiter.
    pub fn start(mut incarnation: Incarnation, committed: Arc<Committed>) -> Self {
        if let Some(relay) = &incarnation.shared.environment.relay {
            incarnation.coordinator = relay(incarnation.coordinator);
        }
        // Done before this returns, so that a reader which is started next cannot find the old tail.
        *incarnation.handle.tail.lock() = Arc::new(Tail::after(committed.position(incarnation.job.id)));
        incarnation.note(|activity| {
            *activity =
                Activity { fault: activity.fault.take(), idle_reads: activity.idle_reads, ..Activity::default() }
        });
        let (orders, received) = mpsc::unbounded_channel();
        let supervisor = Supervisor::create(|context| {
            let life = async move {
                let Err(fault) = Fault::catch(run(&incarnation, committed, received)).await;
                incarnation.report(News::Failed(fault));
            };
            context.spawn(life.into_actor(&Supervisor).map(|(), _, context| context.stop()));
            Supervisor
        });
        Self { supervisor, orders }
    }

    /// Passes on an order. If the job has just failed it is lost, and its next start is told again.
    pub fn order(&self, order: Order) {
        drop(self.orders.send(order));
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.supervisor.do_send(Stop);
    }
}

struct Supervisor;

impl Actor for Supervisor {
    type Context = Context<Self>;
}

struct Stop;

impl Message for Stop {
    type Result = ();
}

impl Handler<Stop> for Supervisor {
    type Result = ();

    fn handle(&mut self, _: Stop, context: &mut Self::Context) {
        context.stop();
    }
}

async fn run(
    incarnation: &Incarnation,
    committed: Arc<Committed>,
    orders: mpsc::UnboundedReceiver<Order>,
) -> Result<Infallible, Fault> {
    let Incarnation { shared, job, handle, parallelism, .. } = incarnation;
    if job.kind() == Kind::Sink {
        return sink::run(incarnation, committed).await;
    }
    let plan = job.plan(&shared.environment.logic).map_err(anyhow::Error::from)?;
    // The program's operators are promised each key's rows in order.
    let is_ordered = matches!(&job.definition, Definition::View(view) if view.operator.is_some());
    let reorders = !is_ordered && job.definition.backfill().is_none_or(|backfill| backfill.locality);
    let layout = Layout { shared, job: job.id, handle, plan: &plan, parallelism: *parallelism, reorders };
    let tail = handle.tail.lock().clone();
    let (mut dataflow, inlets, harvests) = Dataflow::for_job(&layout, &committed);
    let (steps, sent) = mpsc::unbounded_channel();
    tokio::select! {
        biased;
        fault = dataflow.fault() => Err(fault),
        never = collect(incarnation, &tail, sent, harvests) => Ok(never),
        fed = feed::run(Feed::new(incarnation, &plan, inlets, steps), committed, orders) => fed,
    }
}

/// Seals each step once every actor has passed its barrier.
async fn collect(
    incarnation: &Incarnation,
    tail: &Tail,
    mut steps: mpsc::UnboundedReceiver<Step>,
    mut harvests: Harvests,
) -> Infallible {
    'steps: while let Some(Step { mut seal, has_barrier }) = steps.recv().await {
        for actor in harvests.iter_mut().filter(|_| has_barrier) {
            // An actor that has gone has reported a fault.
            let Some(harvest) = actor.recv().await else { break 'steps };
            seal.harvest.append(harvest);
        }
        let (position, watermark) = (seal.phase.position(), seal.watermark);
        incarnation.report(News::Sealed(seal));
        position.into_iter().for_each(|epoch| tail.seal(epoch, watermark));
    }
    std::future::pending().await
}
