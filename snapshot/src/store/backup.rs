//! Copying a commit to other storage. A backup is a store that holds one commit: its files, and then its manifest.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use xxhash_rust::xxh64::Xxh64;

use crate::{Damage, Error, FileInfo, Manifest, Name, Result, Store};

/// How much of a file is in memory at once.
const PART_BYTES: u64 = 4 << 20;

/// How many files are worked on at once, so that one is read while another is synced.
const FILES_AT_ONCE: usize = 4;

/// What a copy came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copied {
    /// The files of runs that were not there already.
    pub files: usize,
    /// Their size.
    pub bytes: u64,
}

impl Store {
    /// Checks all of a file against its checksum.
    pub(super) async fn check(&self, file: &FileInfo) -> Result<()> {
        self.parts(*file).try_for_each(async |_| Ok(())).await
    }

    /// Checks every file of `manifest`.
    pub async fn check_all(&self, manifest: &Manifest) -> Result<()> {
        let checks = manifest.files().into_iter().map(|file| async move { self.check(&file).await });
        stream::iter(checks).buffered(FILES_AT_ONCE).try_collect().await
    }

    /// Makes `manifest` the one commit in `target`, and checks each file on the way. `earlier` is the commit that is
    /// there now, if any. It stays whole until the new one is, and the files that they share are not copied again.
    pub async fn copy_to(&self, target: &Self, manifest: &Manifest, earlier: Option<&Manifest>) -> Result<Copied> {
        let (storage, mut present) = (target.storage(), target.list().await?);
        let vouched: BTreeMap<_, _> =
            earlier.iter().flat_map(|earlier| earlier.files()).map(|file| (file.number, file)).collect();
        let copies = manifest.files().into_iter().map(|file| {
            let (name, size, vouched) =
                (file.name().to_string(), present.remove(&file.name()), vouched.get(&file.number));
            async move {
                match (vouched, size == Some(file.bytes)) {
                    (Some(other), _) if *other != file => return Err(Error::Exists { file: storage.locate(&name) }),
                    (Some(_), true) => return Ok(None),
                    // A copy that was interrupted left it.
                    (None, true) if target.matches(&file).await? => return Ok(None),
                    _ if size.is_some() => storage.delete(&name).await?,
                    _ => {}
                }
                storage.create_in_parts(&name, self.parts(file)).await.map(|()| Some(file.bytes))
            }
        });
        // After an error no copy begins, and those under way are waited for: one might land after a clearing up.
        let has_failed = AtomicBool::new(false);
        let copies = copies.take_while(|_| !has_failed.load(Ordering::Relaxed));
        let copies = copies.map(|copy| copy.inspect_err(|_| has_failed.store(true, Ordering::Relaxed)));
        let sizes: Vec<_> = stream::iter(copies).buffered(FILES_AT_ONCE).collect().await;
        let sizes = sizes.into_iter().collect::<Result<Vec<_>>>()?;

        let name = Name::Manifest(manifest.number);
        if present.remove(&name).is_none() {
            storage.create(&name.to_string(), vec![manifest.encode()]).await?;
        }
        // Manifests sort first, so none outlives a file that it names.
        storage.delete_many(&present.keys().map(Name::to_string).collect::<Vec<_>>()).await?;
        Ok(Copied { files: sizes.iter().flatten().count(), bytes: sizes.iter().flatten().sum() })
    }

    /// Deletes every manifest and every file of runs.
    pub async fn clear(&self) -> Result<()> {
        let names: Vec<_> = self.list().await?.keys().map(Name::to_string).collect();
        self.storage().delete_many(&names).await
    }

    async fn matches(&self, file: &FileInfo) -> Result<bool> {
        match self.check(file).await {
            Err(Error::Damaged { .. }) => Ok(false),
            checked => checked.map(|()| true),
        }
    }

    /// The bytes of a file. If they do not match its checksum, an error comes in place of the last part.
    fn parts(&self, file: FileInfo) -> BoxStream<'static, Result<bytes::Bytes>> {
        let next = move |(store, start, mut checksum): (Self, u64, Xxh64)| async move {
            if start == file.bytes {
                return Ok(None);
            }
            let end = file.bytes.min(start + PART_BYTES);
            let part = store.read(file.name(), start..end).await?;
            let hashed = store.pool().run(move || {
                checksum.update(&part);
                (part, checksum)
            });
            let (part, checksum) = hashed.await;
            if end == file.bytes && checksum.digest() != file.checksum {
                return Err(store.damaged(file.name(), Damage::Checksum));
            }
            Ok(Some((part, (store, end, checksum))))
        };
        stream::try_unfold((self.clone(), 0, Xxh64::new(0)), next).boxed()
    }
}
