//! The manifest's opaque sections, and reading the last commit from them.

use std::sync::Arc;

use weir_actors::{Committed, Environment};
use weir_snapshot::{Damage, Manifest, Name, Pool, Result, Sizes, Storage, Store, Tag};

/// The catalog, as JSON.
const JOBS: Tag = *b"JOBS";
/// Each job's progress, as postcard.
const PROGRESS: Tag = *b"PROG";

pub(crate) const SECTIONS: [Tag; 2] = [JOBS, PROGRESS];

/// Opens a store and reads its last commit, if it has one. Nothing is written.
pub(crate) async fn recover(storage: Arc<dyn Storage>, pool: Pool, sizes: Sizes) -> Result<(Store, Option<Committed>)> {
    let (store, manifest) = Store::open(storage, pool, sizes, &SECTIONS).await?;
    let committed = manifest.map(|manifest| read(&store, manifest)).transpose()?;
    Ok((store, committed))
}

/// The commit that a manifest of `store` holds.
pub(crate) fn read(store: &Store, manifest: Manifest) -> Result<Committed> {
    let name = Name::Manifest(manifest.number);
    decode(manifest).map_err(|damage| store.damaged(name, damage))
}

/// Makes the first commit of a new store. It names no run, so a folder with runs and no manifest is known to be damaged.
pub(crate) async fn create(store: &Store, environment: &Environment) -> Result<Committed> {
    let mut committed = Committed::default();
    committed.manifest.history_id = fastrand::Rng::with_seed(environment.seed).u64(..);
    committed.manifest.time = (environment.clock)();
    encode(&mut committed, true);
    store.commit(&mut committed.manifest).await?;
    Ok(committed)
}

/// Brings the manifest's sections up to date with the rest of `committed`.
pub(super) fn encode(committed: &mut Committed, has_new_catalog: bool) {
    let sections = &mut committed.manifest.sections;
    if has_new_catalog {
        sections.insert(JOBS, serde_json::to_vec(&committed.catalog).expect("a catalog is plain data").into());
    }
    sections.insert(PROGRESS, postcard::to_stdvec(&committed.progress).expect("progress is plain data").into());
}

fn decode(manifest: Manifest) -> Result<Committed, Damage> {
    let section = |tag| manifest.sections.get(&tag).ok_or_else(|| Damage::malformed("a section is missing"));
    let catalog = serde_json::from_slice(section(JOBS)?).map_err(Damage::malformed)?;
    let (progress, rest) = postcard::take_from_bytes(section(PROGRESS)?).map_err(Damage::malformed)?;
    let is_whole = rest.is_empty();
    let committed = Committed { manifest, catalog, progress };
    if !is_whole || !committed.catalog.jobs.keys().eq(committed.progress.keys()) {
        return Err(Damage::malformed("its jobs and their progress do not match"));
    }
    Ok(committed)
}
