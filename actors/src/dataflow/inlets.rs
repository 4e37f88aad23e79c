//! The way into a dataflow, for a job's feed or a query.

use std::sync::Arc;

use weir_graph::Schema;
use weir_graph::plan::{Moment, Origin};
use weir_snapshot::{Chunk, Epoch, Projection};

use super::edge::{Barrier, Outlet};

/// The edges by which rows and barriers enter a dataflow.
pub(crate) struct Inlets {
    outlets: Vec<(Origin, Outlet)>,
    last_epoch: Option<Epoch>,
}

impl Inlets {
    /// None so far, of a dataflow that has ended `last_epoch`.
    pub fn new(last_epoch: Option<Epoch>) -> Self {
        Self { outlets: Vec::new(), last_epoch }
    }

    pub fn add(&mut self, origin: Origin, outlet: Outlet) {
        self.outlets.push((origin, outlet));
    }

    /// Which columns of the relation `name` any edge takes, given all that it has.
    pub fn projection(&self, name: &str, schema: &Schema) -> Projection {
        Projection::Columns(
            self.columns(name).into_iter().map(|column| (column, schema.columns[column].ty.arrow())).collect(),
        )
    }

    /// Sends rows of the relation `name`, read through its [`Inlets::projection`].
    pub async fn send_relation(&mut self, name: &str, epoch: Epoch, rows: &Chunk) {
        let read = self.columns(name);
        for (origin, outlet) in &mut self.outlets {
            let Some(columns) = columns_of(origin, name) else { continue };
            let columns: Vec<_> = columns.iter().map(|column| read.partition_point(|other| other < column)).collect();
            for rows in rows.project(&columns).split() {
                outlet.send(epoch, rows).await;
            }
        }
    }

    /// Sends a table's writes or a source's records.
    pub async fn send_changes(&mut self, epoch: Epoch, rows: &Chunk) {
        for (_, outlet) in self.outlets.iter_mut().filter(|(origin, _)| matches!(origin, Origin::Changes)) {
            for rows in rows.split() {
                outlet.send(epoch, rows).await;
            }
        }
    }

    /// Sends the plan's constant rows.
    pub async fn send_values(&mut self, epoch: Epoch) {
        for (origin, outlet) in &mut self.outlets {
            let Origin::Values(batch) = origin else { continue };
            for rows in Chunk::inserts(batch.clone()).split() {
                outlet.send(epoch, rows).await;
            }
        }
    }

    /// Sends a barrier on every edge, before any later row is sent on any.
    pub fn send_barrier(&mut self, epoch: Epoch, moment: Arc<Moment>) {
        let previous = self.last_epoch.replace(epoch);
        self.broadcast(&Barrier { epoch, previous, is_marker: false, moment, resumes: None });
    }

    /// The same for a scan marker. See [`Barrier::resumes`].
    pub fn send_marker(&mut self, epoch: Epoch, moment: Arc<Moment>, resumes: Option<u32>) {
        self.broadcast(&Barrier { epoch, previous: self.last_epoch, is_marker: true, moment, resumes });
    }

    fn broadcast(&self, barrier: &Barrier) {
        self.outlets.iter().for_each(|(_, outlet)| outlet.send_barrier(barrier));
    }

    fn columns(&self, name: &str) -> Vec<usize> {
        let mut columns: Vec<_> =
            self.outlets.iter().filter_map(|(origin, _)| columns_of(origin, name)).flatten().copied().collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }
}

fn columns_of<'a>(origin: &'a Origin, relation: &str) -> Option<&'a [usize]> {
    match origin {
        Origin::Relation { name, columns } if name == relation => Some(columns),
        _ => None,
    }
}
