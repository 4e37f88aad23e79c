//! The coordinator: the root supervisor. It issues barriers, decides what each commit holds, and starts and stops jobs.
//!
//! [`protocol`] decides, [`actor`] carries that out, and [`commit`] makes it durable. On its way a commit takes in any
//! [`swap`] or [`edit`] of the graph, and lets go of what [`retention`] does not keep. [`recovery`] reads it back.

mod actor;
mod commit;
mod compactor;
mod edit;
mod idempotency;
mod milestones;
mod protocol;
mod recovery;
mod retention;
mod swap;
pub(crate) mod timeline;

use weir_actors::times::COORDINATOR;

pub(crate) use self::actor::{Coordinator, Health, Tidy};
pub(crate) use self::edit::Edit;
pub(crate) use self::idempotency::KeyDigest;
#[cfg(test)]
pub(crate) use self::idempotency::Keys;
pub(crate) use self::protocol::{Event, PendingWrite, Reply};
pub(crate) use self::recovery::{SECTIONS, create, read, recover};
pub(crate) use self::retention::pinned_bytes;
pub(crate) use self::swap::is_fit_to_swap;
