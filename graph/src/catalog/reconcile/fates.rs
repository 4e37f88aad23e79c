//! What a change does to each name, and whether it may.

use super::Request;
use crate::catalog::{Action, Fate, Job, Role};
use crate::{Error, Kind, Reason};

impl Request<'_> {
    /// Refuses the change if it loses rows of any relation that `allow_drop` does not name.
    pub(super) fn refuse_losses(&self) -> Result<(), Error> {
        let at_risk = self.old.current().filter(|old| !self.facts.allow_drop.contains(&old.name));
        let losses: Vec<_> = at_risk.filter_map(|old| Some((old, self.loss(old)?))).collect();
        let Some((first, _)) = losses.first() else { return Ok(()) };
        let causes =
            losses.iter().map(|(old, cause)| format!("{} `{}` would lose rows: {cause}", old.kind(), old.name));
        let flags = losses.iter().map(|(old, _)| format!("--allow-drop {}", old.name));
        let kind = self.latest.get(&first.name).map_or(first.kind(), |id| self.new.jobs[id].kind());
        Err(Error::new(causes.collect::<Vec<_>>().join("; "))
            .with_help(format!("if that is what you want, pass {}", flags.collect::<Vec<_>>().join(" ")))
            .because(Reason::Conflict)
            .under(&first.name)
            .under(format_args!("{kind}s")))
    }

    /// Why `old`'s rows would be lost, if they would.
    fn loss(&self, old: &Job) -> Option<String> {
        let latest = self.latest.get(&old.name).map(|id| &self.new.jobs[id]);
        match (old.kind(), latest) {
            (Kind::Sink, _) => None,
            (_, None) => Some("it is no longer in the graph".into()),
            (_, Some(latest)) if self.old.jobs.contains_key(&latest.id) => None,
            (kind, Some(latest)) if latest.kind() != kind => Some(format!("it becomes a {}", latest.kind())),
            (Kind::View, Some(latest)) => {
                let trimmed = latest.inputs.iter().find(|input| self.facts.trimmed.contains(&input.id))?;
                Some(format!("it would be rebuilt from `{}`, which `retain` has trimmed", trimmed.name))
            }
            _ if self.scope.resets(&old.name) => None,
            // A connector's new version asks for just what a reset does.
            (_, Some(latest)) if latest.versions.keys().eq(old.versions.keys()) && latest.versions != old.versions => {
                None
            }
            _ => self.reasons.get(&old.name).cloned(),
        }
    }

    /// The fates of `names`, then of the jobs that are dropped. Those that were only carried along are left out.
    pub(super) fn fates<'n>(&self, names: impl Iterator<Item = &'n str>) -> Vec<Fate> {
        let remaining = names.filter_map(|name| self.latest.get(name)).map(|id| {
            let latest = &self.new.jobs[id];
            let (action, reason) = self.action(latest);
            Fate { name: latest.name.clone(), kind: latest.kind(), action, reason }
        });
        let dropped = self.old.current().filter(|old| !self.latest.contains_key(&old.name));
        let dropped =
            dropped.map(|old| Fate { name: old.name.clone(), kind: old.kind(), action: Action::Drop, reason: None });
        remaining.filter(|fate| fate.action != Action::Keep || self.scope.mentions(&fate.name)).chain(dropped).collect()
    }

    fn action(&self, latest: &Job) -> (Action, Option<String>) {
        let Some(current) = self.current.get(latest.name.as_str()) else { return (Action::Create, None) };
        let reason = self.reasons.get(&latest.name).cloned();
        if self.new.jobs.get(&current.id).is_none_or(|job| job.role == Role::Retired) {
            return (Action::Replace, reason);
        }
        let Some(before) = self.old.jobs.get(&latest.id) else { return (Action::Rebuild, reason) };
        if latest.id == current.id && self.old.replacement(current.id).is_some() {
            return (Action::CancelRebuild, None);
        }
        let action = if **before == *latest { Action::Keep } else { Action::Update };
        let added = &latest.schema.columns[before.schema.columns.len()..];
        let reason = if latest.id != current.id {
            Some("its rebuild goes on".into())
        } else if !added.is_empty() {
            Some(format!("it gains {}", crate::error::listed(added.iter().map(|column| &column.name))))
        } else if let Some(input) = self.reshaped_input(latest) {
            Some(format!("the columns of `{input}` change, so it fails until it is reset"))
        } else {
            (before.owner != latest.owner).then(|| "the graph file takes it over".into())
        };
        (action, reason)
    }
}
