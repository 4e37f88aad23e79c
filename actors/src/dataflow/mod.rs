//! A plan, running: an actor for each copy of each fragment, and the edges between them.

mod actor;
mod align;
mod edge;
mod host;
mod inlets;
mod outbox;
mod tables;
mod worker;

use std::sync::Arc;

use tokio::sync::{Notify, mpsc};
use weir_graph::JobId;
use weir_graph::plan::{Edge, Fragment, Origin, Plan, Route};
use weir_operators::Chain;
use weir_snapshot::{Chunk, Epoch, owned_hashes};

use self::actor::{FragmentActor, Leash};
use self::align::Aligner;
pub(crate) use self::edge::Message;
use self::edge::{Inbox, Outlet, Receiver};
use self::host::{ActorHost, Purpose};
pub(crate) use self::inlets::Inlets;
use self::outbox::Outbox;
use self::tables::Tables;
use self::worker::Worker;
use crate::{Committed, Fault, Handle, Harvest, Shared};

/// The running actors of a plan. Dropping it stops them.
pub(crate) struct Dataflow {
    leash: Leash,
    faults: mpsc::UnboundedReceiver<Fault>,
}

impl Drop for Dataflow {
    fn drop(&mut self) {
        self.leash.stopped.update(|stopped| *stopped = true);
    }
}

/// The way out of a job's dataflow: from each actor, one harvest for each barrier.
pub(crate) type Harvests = Vec<mpsc::UnboundedReceiver<Harvest>>;

/// The way out of a query's dataflow.
pub(crate) struct Results {
    pub inbox: Inbox,
    /// How many barriers end it.
    pub senders: usize,
    pub errors: mpsc::UnboundedReceiver<Chunk>,
}

/// What the actors of one dataflow have in common.
pub(crate) struct Layout<'a> {
    pub shared: &'a Arc<Shared>,
    pub job: JobId,
    pub handle: &'a Arc<Handle>,
    pub plan: &'a Plan,
    pub parallelism: usize,
    /// Whether a scan whose state does not fit may be taken in the order of that state.
    pub reorders: bool,
}

impl Dataflow {
    /// Starts the actors of a job, on its state in `committed`.
    pub fn for_job(layout: &Layout<'_>, committed: &Committed) -> (Self, Inlets, Harvests) {
        let (history, position) = (committed.history(layout.job), committed.position(layout.job));
        let scanning = position.is_none().then(|| committed.progress[&layout.job].snapshot_epoch);
        let (tail, lookup_key) = (layout.handle.tail.lock().clone(), history.and_then(|history| history.lookup_key()));
        let markers = committed.progress[&layout.job].markers;
        Self::start(layout, position, Some(markers), &mut [], |fragment, chain, outlet| Purpose::Job {
            outlet,
            outbox: Outbox::new(tail.clone(), scanning, lookup_key.clone()),
            tables: Tables::new(layout.job, fragment, chain.tables()),
        })
    }

    /// Starts the actors of a query.
    pub fn for_query(layout: &Layout<'_>) -> (Self, Inlets, Results) {
        let (mut collector, (sender, errors)) = ([Receiver::new()], mpsc::unbounded_channel());
        let (dataflow, inlets, _) = Self::start(layout, None, None, &mut collector, |_, _, outlet| Purpose::Query {
            outlet: outlet.expect("the last fragment sends to the collector"),
            errors: sender.clone(),
        });
        let [collector] = collector;
        (dataflow, inlets, Results { senders: collector.ports.len(), inbox: collector.inbox, errors })
    }

    /// The first fault of any of its actors.
    pub async fn fault(&mut self) -> Fault {
        self.faults.recv().await.expect("the leash holds a sender")
    }

    /// Lays the edges and launches the actors. The last fragment sends to `collector`, if there is one.
    /// A job has had some number of `markers`, and a query has none.
    fn start(
        layout: &Layout<'_>,
        last_epoch: Option<Epoch>,
        markers: Option<u64>,
        collector: &mut [Receiver],
        mut equip: impl FnMut(usize, &Chain, Option<Outlet>) -> Purpose,
    ) -> (Self, Inlets, Harvests) {
        let (fragments, edge_bytes) = (&layout.plan.fragments, layout.shared.edge_bytes(layout.parallelism));
        let is_table_or_source = matches!(fragments[0].edges[..], [Edge { from: Origin::Changes, .. }]);
        let width = |fragment: &Fragment| if fragment.single { 1 } else { layout.parallelism };
        let mut receivers: Vec<Vec<_>> =
            fragments.iter().map(|fragment| (0..width(fragment)).map(|_| Receiver::new()).collect()).collect();
        let mut outlets: Vec<Vec<Outlet>> = fragments.iter().map(|_| Vec::new()).collect();
        let mut inlets = Inlets::new(last_epoch);
        for (fragment, receivers) in fragments.iter().zip(&mut receivers) {
            for edge in &fragment.edges {
                let mut connect = || Outlet::connect(receivers, edge.port, edge.route.clone(), edge_bytes);
                match edge.from {
                    Origin::Fragment(sender) => outlets[sender].resize_with(width(&fragments[sender]), connect),
                    _ => inlets.add(edge.from.clone(), connect()),
                }
            }
        }
        if let (false, Some(last), Some(outlets)) = (collector.is_empty(), fragments.last(), outlets.last_mut()) {
            outlets.resize_with(width(last), || Outlet::connect(collector, 0, Route::Any, edge_bytes));
        }

        let (fault_sender, faults) = mpsc::unbounded_channel();
        let leash = Leash { stopped: Arc::default(), faults: fault_sender };
        let mut harvests = Vec::new();
        for (index, (receivers, outlets)) in receivers.into_iter().zip(outlets).enumerate() {
            let (actors, mut outlets) = (receivers.len(), outlets.into_iter());
            for (actor, receiver) in receivers.into_iter().enumerate() {
                let (chain, bell) = (Chain::new(&fragments[index].steps), Arc::new(Notify::new()));
                let open_account = || layout.shared.memory.open(markers.map(|_| bell.clone()));
                let host = ActorHost {
                    shared: layout.shared.clone(),
                    job: layout.job,
                    handle: layout.handle.clone(),
                    counters: layout.handle.actors.lock().entry((index, actor)).or_default().clone(),
                    faults: leash.faults.clone(),
                    owned: owned_hashes(actor, actors),
                    purpose: equip(index, &chain, outlets.next()),
                    accounts: fragments[index].steps.iter().map(|_| open_account()).collect(),
                    uncommitted: (!is_table_or_source).then(open_account),
                    epoch: last_epoch.unwrap_or_default(),
                    is_scanning: last_epoch.is_none() && layout.reorders,
                    is_refused: false,
                };
                let (sender, harvest) = mpsc::unbounded_channel();
                harvests.push(harvest);
                let (aligner, Receiver { inbox, ports, .. }) =
                    (Aligner::new(receiver.ports.len(), last_epoch), receiver);
                let worker = Worker {
                    host,
                    chain,
                    inbox,
                    ports,
                    aligner,
                    harvests: sender,
                    bell,
                    markers: markers.unwrap_or(0),
                };
                FragmentActor::launch(worker, layout.job.0 as usize + index + actor, leash.clone());
            }
        }
        (Self { leash, faults }, inlets, harvests)
    }
}
