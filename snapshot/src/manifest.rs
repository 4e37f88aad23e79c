//! The manifest: all that a commit is. Whatever it does not name is not in the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::container::{self, Section};
use crate::{Damage, Epoch, FileInfo, History, Pile, Run, Tag, Time};

/// The section that holds the manifest's own fields. Their order, and that of all they contain, is part of the format.
const RUNS: Tag = *b"RUNS";

/// Names a relation, and whatever else belongs to the job that maintains it. None is ever used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Owner(pub u64);

/// Names one of an owner's piles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PileId(pub Owner, pub u32);

/// One commit. Cloning it is cheap, and holds every file that it names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// Counts commits, of which several can have one epoch.
    pub number: u64,
    /// Tells this store from others, and from what it was before a restore.
    pub history_id: u64,
    /// The id of the writer that made it, where there is no lock.
    pub(crate) writer: u64,
    /// The last epoch committed.
    pub epoch: Epoch,
    /// When this manifest was written.
    pub time: Time,
    /// No file of runs has a number this great.
    pub(crate) next_file: u64,
    /// Each relation.
    pub histories: BTreeMap<Owner, Arc<History>>,
    /// All keyed state.
    pub piles: BTreeMap<PileId, Arc<Pile>>,
    /// Definitions, phases and whatever else must change together with the rows. The store does not look inside.
    #[serde(skip)]
    pub sections: BTreeMap<Tag, Bytes>,
}

impl Manifest {
    /// Every file of runs that it names, in the order of their numbers.
    pub fn files(&self) -> Vec<FileInfo> {
        let files: BTreeMap<_, _> = self.runs().map(|run| (run.lease.file.number, run.lease.file)).collect();
        files.into_values().collect()
    }

    /// The piles of `owner`.
    pub fn piles_of(&self, owner: Owner) -> impl Iterator<Item = &Arc<Pile>> {
        self.piles.range(PileId(owner, 0)..=PileId(owner, u32::MAX)).map(|(_, pile)| pile)
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> {
        let relations = self.histories.values().flat_map(|history| history.runs());
        relations.chain(self.piles.values().flat_map(|pile| pile.runs()))
    }

    pub(crate) fn runs_mut(&mut self) -> impl Iterator<Item = &mut Run> {
        let relations = self.histories.values_mut().flat_map(|history| Arc::make_mut(history).runs_mut());
        relations.chain(self.piles.values_mut().flat_map(|pile| Arc::make_mut(pile).runs_mut()))
    }

    pub(crate) fn encode(&self) -> Bytes {
        let runs = postcard::to_stdvec(self).expect("a manifest can be written to memory");
        let own = Section { tag: RUNS, required: true, body: &runs };
        let others = self.sections.iter().map(|(tag, body)| Section { tag: *tag, required: true, body });
        container::encode(&[own].into_iter().chain(others).collect::<Vec<_>>())
    }

    /// Reads a manifest whose opaque sections are `known` to the caller.
    pub(crate) fn decode(file: &Bytes, known: &[Tag]) -> Result<Self, Damage> {
        let mut sections = container::decode(file, |tag| *tag == RUNS || known.contains(tag))?;
        let runs = sections.remove(&RUNS).ok_or_else(|| Damage::malformed("it has no section of runs"))?;
        Ok(Self { sections, ..postcard::from_bytes(&runs).map_err(Damage::malformed)? })
    }
}
