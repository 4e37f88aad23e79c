//! Opening a store at its last commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::file::Lease;
use crate::{Damage, Error, Manifest, Name, Pool, Result, Sizes, Storage, Store, Tag};

/// How much of its newest files a store checks whole when it opens. The rest is checked block by block, when read.
const CHECKED_ON_OPENING: u64 = 64 << 20;

/// How often to look again when the newest manifest is collected between the listing and the read.
const OPEN_ATTEMPTS: usize = 20;

impl Store {
    /// Opens a store and writes nothing. It returns the last commit, if there ever was one.
    /// `known` are the opaque sections that the caller understands.
    pub async fn open(
        storage: Arc<dyn Storage>,
        pool: Pool,
        sizes: Sizes,
        known: &[Tag],
    ) -> Result<(Self, Option<Manifest>)> {
        let mut attempt = 1;
        loop {
            let store = Self::new(storage.clone(), pool.clone(), sizes);
            match store.recover(known).await {
                Err(error) if error.is_missing() && attempt < OPEN_ATTEMPTS => attempt += 1,
                Ok(Some(manifest)) if !store.is_genuine(&manifest).await? => {
                    if attempt >= OPEN_ATTEMPTS {
                        return Err(Error::Unavailable {
                            file: store.location(),
                            cause: "its writer keeps changing".into(),
                        });
                    }
                    attempt += 1;
                }
                recovered => return Ok((store, recovered?)),
            }
        }
    }

    /// The last commit, if there is one, with no look at the files that it names.
    pub async fn last_manifest(&self, known: &[Tag]) -> Result<Option<Manifest>> {
        self.read_last_manifest(&self.list().await?, known).await
    }

    async fn read_last_manifest(&self, sizes: &BTreeMap<Name, u64>, known: &[Tag]) -> Result<Option<Manifest>> {
        let Some((&name, &size)) = sizes.range(..Name::Runs(0)).next_back() else { return Ok(None) };
        let bytes = self.read(name, 0..size).await?;
        let manifest = Manifest::decode(&bytes, known).map_err(|damage| self.damaged(name, damage))?;
        if name != Name::Manifest(manifest.number) {
            return Err(self.damaged(name, Damage::malformed("it holds another commit than its name says")));
        }
        Ok(Some(manifest))
    }

    pub(super) async fn recover(&self, known: &[Tag]) -> Result<Option<Manifest>> {
        let mut sizes = self.list().await?;
        let Some(mut manifest) = self.read_last_manifest(&sizes, known).await? else {
            // The first manifest is written before any run, so this was a store.
            let lost = Error::Damaged { file: self.shared.storage.locate("*.manifest"), damage: Damage::Missing };
            return if sizes.is_empty() { Ok(None) } else { Err(lost) };
        };
        let unused = if let Some((Name::Runs(last), _)) = sizes.last_key_value() { last + 1 } else { 0 };
        self.shared.next_file.store(unused.max(manifest.next_file), Ordering::Relaxed);

        let mut leases = BTreeMap::new();
        sizes.remove(&Name::Manifest(manifest.number));
        for file in manifest.files() {
            match sizes.remove(&file.name()) {
                Some(found) => {
                    Damage::check_length(found, file.bytes).map_err(|damage| self.damaged(file.name(), damage))?
                }
                // A listing can miss a file that was created while it was being made.
                None => drop(self.read(file.name(), file.bytes.saturating_sub(1)..file.bytes).await?),
            }
            leases.insert(file.number, Lease::new(file, &self.shared.released));
        }
        manifest.runs_mut().for_each(|run| run.lease = leases[&run.lease.file.number].clone());
        sizes.into_keys().for_each(|garbage| self.doom(garbage, manifest.time));
        Ok(Some(manifest))
    }

    /// Checks the newest files of `manifest` against their checksums, as far as that takes no time to speak of.
    pub async fn check_newest(&self, manifest: &Manifest) -> Result<()> {
        let mut budget = CHECKED_ON_OPENING;
        for file in manifest.files().iter().rev() {
            if let Some(left) = budget.checked_sub(file.bytes) {
                budget = left;
                self.check(file).await?;
            }
        }
        Ok(())
    }
}
