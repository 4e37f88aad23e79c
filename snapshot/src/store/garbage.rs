//! Deleting the files that nothing holds, once their grace has passed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::{Name, Result, Store, Time};

/// The most files to delete in one call.
const DELETED_AT_ONCE: usize = 1000;

/// How long a reader may take to list a store that has no lock, and still find the manifest that it saw.
const MANIFEST_GRACE: Duration = Duration::from_secs(60);

impl Store {
    /// The note in which a writer that stops leaves the times at which its garbage may go.
    pub const GARBAGE: &str = "garbage";

    /// Deletes the files whose grace has passed. The caller is the writer, and holds the last manifest.
    pub async fn collect(&self, now: Time) -> Result<()> {
        let released = BTreeSet::from_iter(std::mem::take(&mut *self.shared.released.lock()));
        if matches!(released.last(), Some(Name::Runs(_))) {
            self.shared.cache.forget(|file| released.contains(&Name::Runs(file)));
        }
        released.into_iter().for_each(|name| self.doom(name, now));
        if let Some(fence) = self.shared.fence.get() {
            fence.check_if_due(now).await?;
        }
        loop {
            self.intact()?;
            let due = self.next_due(now);
            if due.is_empty() {
                return Ok(());
            }
            let names: Vec<_> = due.iter().map(|(_, name)| name.to_string()).collect();
            self.shared.storage.delete_many(&names).await?;
            let mut doomed = self.shared.doomed.lock();
            due.iter().for_each(|deleted| _ = doomed.remove(deleted));
        }
    }

    /// The files to delete next. Under a lock each goes alone, since a reader may be holding it.
    fn next_due(&self, now: Time) -> Vec<(Time, Name)> {
        let most = if self.shared.fence.get().is_some() { DELETED_AT_ONCE } else { 1 };
        self.shared.doomed.lock().iter().copied().take_while(|(time, _)| *time <= now).take(most).collect()
    }

    /// Deletes all garbage, with no grace. Readers that hold the store's lock still keep theirs.
    pub async fn collect_all(&self) -> Result<()> {
        self.collect(Time(i64::MAX)).await
    }

    /// Sets a time for the deletion of a file that was last of use at `used`.
    pub(super) fn doom(&self, name: Name, used: Time) {
        let grace = self.sizes().grace;
        let time = match name {
            Name::Manifest(_) if self.shared.fence.get().is_some() => used.plus(grace.min(MANIFEST_GRACE)),
            // A reader reads a manifest at once, and looks for a newer one if it has gone.
            Name::Manifest(_) => Time(i64::MIN),
            Name::Runs(_) => used.plus(grace),
        };
        self.shared.doomed.lock().insert((time, name));
    }

    /// Deletes what can go, as the writer stops. Readers that cannot lock keep their grace, and the next writer is
    /// told how much is left of it: else a store that is only ever run for a moment would keep its garbage for ever.
    pub async fn collect_last(&self, now: Time) -> Result<()> {
        let Some(notes) = self.storage().notes() else { return self.collect_all().await };
        self.collect(now).await?;
        let doomed: Vec<_> = self.shared.doomed.lock().iter().map(|(time, name)| (name.to_string(), *time)).collect();
        let text = postcard::to_stdvec(&doomed).expect("names and times are plain data");
        let earlier = notes.note(Self::GARBAGE).await?;
        notes.replace(Self::GARBAGE, earlier.as_ref(), text.into()).await.map(drop)
    }

    /// Takes up the times that the writer before has left.
    pub(super) async fn inherit_garbage(&self) -> Result<()> {
        let Some(notes) = self.storage().notes() else { return Ok(()) };
        let Some(note) = notes.note(Self::GARBAGE).await? else { return Ok(()) };
        // It can only bring forward the end of what is garbage anyway, so nothing is lost if it cannot be read.
        let due: BTreeMap<String, Time> = postcard::from_bytes(&note.text).unwrap_or_default();
        let sooner = |(time, name): (Time, Name)| (due.get(&name.to_string()).map_or(time, |due| time.min(*due)), name);
        let mut doomed = self.shared.doomed.lock();
        *doomed = doomed.iter().copied().map(sooner).collect();
        Ok(())
    }
}
