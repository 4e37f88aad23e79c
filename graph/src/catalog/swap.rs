//! The end of a rebuild: names move to the replacements, and then sinks follow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Catalog, JobId, Role};

impl Catalog {
    /// The replacements that must take their names in one commit, each group in order of id.
    ///
    /// Two belong together if one reads the other, or if the views that they replace do: neither an old view nor a
    /// new one may be left with an input from the other side of the swap.
    pub fn swap_groups(&self) -> Vec<Vec<JobId>> {
        // From both versions of a view to its replacement.
        let mut replacements = BTreeMap::new();
        for job in self.jobs.values() {
            if let Role::Replacement { of } = job.role {
                replacements.extend([(of, job.id), (job.id, job.id)]);
            }
        }
        let mut links: BTreeMap<JobId, Vec<JobId>> = replacements.values().map(|&id| (id, Vec::new())).collect();
        for (version, &reader) in &replacements {
            for &read in self.jobs[version].inputs.iter().filter_map(|input| replacements.get(&input.id)) {
                links.entry(reader).or_default().push(read);
                links.entry(read).or_default().push(reader);
            }
        }
        let mut groups = Vec::new();
        while let Some((first, mut linked)) = links.pop_first() {
            let mut group = BTreeSet::from([first]);
            while let Some(id) = linked.pop() {
                group.insert(id);
                linked.extend(links.remove(&id).unwrap_or_default());
            }
            groups.push(group.into_iter().collect());
        }
        groups
    }

    /// This catalog after one of its [swap groups](Self::swap_groups) has taken its names.
    /// The old views are retired if a sink reads them, and otherwise removed.
    #[must_use]
    pub fn swapped(&self, group: &[JobId]) -> Self {
        let mut catalog = self.clone();
        for id in group {
            let Some(job) = catalog.jobs.get_mut(id) else { continue };
            let Role::Replacement { of } = job.role else { continue };
            let job = Arc::make_mut(job);
            (job.role, job.paused) = (Role::Current, job.paused || self.jobs.get(&of).is_some_and(|old| old.paused));
            catalog.jobs.entry(of).and_modify(|old| Arc::make_mut(old).retire());
        }
        catalog.swept()
    }

    /// This catalog once `sink` has moved on from a retired view to the relation `to`.
    #[must_use]
    pub fn retargeted(&self, sink: JobId, to: JobId) -> Self {
        let Some(relation) = self.jobs.get(&to) else { return self.clone() };
        self.with_job(sink, |sink| sink.inputs = vec![relation.as_input()]).swept()
    }
}
