//! Which job maintains each view, and which one answers to its name during a rebuild.

use std::sync::Arc;

use super::{Request, Scope};
use crate::catalog::{Input, Job, Role, query, shape};
use crate::logic::{self, Versions};
use crate::plan::Plan;
use crate::{Error, Kind, View};

impl Request<'_> {
    pub(super) fn view(&mut self, name: &str, view: &View, inputs: Vec<Input>) -> Result<Job, Error> {
        if let Some(&current) = self.current.get(name) {
            let replacement = self.old.replacement(current.id);
            // The replacement comes first, or applying the same file would cancel a reset.
            let mut candidates = replacement.into_iter().chain([current]).filter(|_| !self.scope.resets(name));
            if let Some(job) = candidates.find(|job| self.misfit(job, view, &inputs).is_none()) {
                return Ok(self.kept(job, view.clone()));
            }
            let reason = self.misfit(replacement.unwrap_or(current), view, &inputs);
            self.note_reason(name, Kind::View, reason);
        }
        let (plan, versions) = query::plan(view, &inputs, &self.facts.logic)?;
        Ok(self.created_view(name, view, inputs, plan, versions))
    }

    fn created_view(&mut self, name: &str, view: &View, inputs: Vec<Input>, plan: Plan, versions: Versions) -> Job {
        Job { inputs, versions, fingerprint: plan.fingerprint(), ..self.created(name, view.clone(), plan.schema) }
    }

    /// Why `job` does not maintain this view of these inputs, if it does not.
    fn misfit(&self, job: &Job, view: &View, inputs: &[Input]) -> Option<String> {
        let Some(old) = job.view().filter(|old| query::same(&old.sql, &view.sql)) else {
            return Some("its query changed".into());
        };
        if (&old.operator, &old.from, &old.key) != (&view.operator, &view.from, &view.key) {
            return Some("its `operator`, `from` or `key` changed".into());
        }
        if let Some(input) = inputs.iter().find(|input| !job.reads(input.id)) {
            return Some(format!("it reads `{}`", input.name));
        }
        if old.emit != view.emit {
            return Some("`emit` changed".into());
        }
        if let Some(input) = self.lost_watermark(job).or_else(|| self.gained_watermark(job, view, inputs)) {
            return Some(format!("the watermark of `{input}` changed"));
        }
        // A graph is applied at every start, and so meets any new planner first: other changes need not plan again.
        if old.sql == view.sql && !matches!(self.scope, Scope::Graph(_)) && job.versions.is_empty() {
            return None;
        }
        let planned = query::plan(view, &job.inputs, &self.facts.logic).ok();
        let new_version = planned.as_ref().and_then(|(_, versions)| logic::changed(&job.versions, versions));
        let fits = planned.is_some_and(|(plan, _)| job.has_layout_of(&plan));
        new_version.or_else(|| (!fits).then(|| "its plan changed".into()))
    }

    /// An input whose watermark `job` relies on, and which is no longer on that column. What `job` has let go of on
    /// its word may be needed again, so it cannot take in another epoch.
    fn lost_watermark(&self, job: &Job) -> Option<String> {
        let has_changed = |input: &Input| {
            self.new.jobs.get(&input.id).is_some_and(|now| now.schema.watermark != input.schema.watermark)
        };
        self.relied_on(job.view()?, &job.inputs, has_changed)
    }

    /// An input with a watermark that `job` was planned without, and that a new plan would put to use.
    fn gained_watermark(&self, job: &Job, view: &View, inputs: &[Input]) -> Option<String> {
        self.relied_on(view, inputs, |input| {
            job.inputs.iter().any(|old| old.id == input.id && old.schema.watermark != input.schema.watermark)
        })
    }

    /// The first input that `has_changed` and whose watermark the view relies on. With no such change it plans nothing.
    fn relied_on(&self, view: &View, inputs: &[Input], has_changed: impl Fn(&Input) -> bool) -> Option<String> {
        let mut changed = inputs.iter().filter(|input| has_changed(input)).peekable();
        changed.peek()?;
        let (plan, _) = query::plan(view, inputs, &self.facts.logic).ok()?;
        let relied_on = plan.relies_on_watermarks();
        changed.find(|input| relied_on.contains(input.name.as_str())).map(|input| input.name.clone())
    }

    /// Lets each view that has a successor answer until the swap, if all of its inputs remain.
    pub(super) fn keep_old_views(&mut self) {
        // In order of id, so inputs are decided before their readers.
        for old in self.old.current() {
            let Some(latest) = self.latest.get(&old.name).map(|id| &self.new.jobs[id]) else { continue };
            let (Some(old_view), Some(view)) = (old.view(), latest.view()) else { continue };
            if latest.id == old.id {
                continue;
            }
            if let Some(lost) = old.inputs.iter().find(|input| !self.new.jobs.contains_key(&input.id)) {
                self.reasons.insert(old.name.clone(), format!("the `{}` that it read is gone", lost.name));
                continue;
            }
            if let Some(input) = self.lost_watermark(old) {
                self.reasons.insert(old.name.clone(), format!("the watermark of `{input}` that it relied on is gone"));
                continue;
            }
            let view = view.clone().with_rows_of(old_view);
            let kept = self.kept(old, settings_for(old, view));
            self.put_before_latest(kept);
        }
    }

    /// Gives a new view over views that are being rebuilt a version that reads those that answer now.
    /// If it needs their new columns it cannot have one, and reads the replacements under its own name.
    pub(super) fn add_interim_view(&mut self, name: &str) {
        let Some(latest) = self.latest.get(name).map(|id| Arc::clone(&self.new.jobs[id])) else { return };
        let Some(view) = latest.view() else { return };
        let inputs: Vec<Input> = latest.inputs.iter().map(|input| self.answering(input).as_input()).collect();
        if latest.role != Role::Current || self.old.jobs.contains_key(&latest.id) || inputs == latest.inputs {
            return;
        }
        let Ok((plan, versions)) = query::plan(view, &inputs, &self.facts.logic) else { return };
        if shape::same_columns(&plan.schema, &latest.schema) {
            let mut job = self.created_view(name, view, inputs, plan, versions);
            job.definition = settings_for(&job, view.clone()).into();
            self.put_before_latest(job);
        }
    }

    /// The job that has this input's name now: itself, or the view that it is to replace.
    pub(super) fn answering(&self, input: &Input) -> &Arc<Job> {
        let job = &self.new.jobs[&input.id];
        match job.role {
            Role::Replacement { of } => &self.new.jobs[&of],
            Role::Current | Role::Retired => job,
        }
    }

    /// Gives `job` its name, and makes the latest job of that name its replacement.
    fn put_before_latest(&mut self, job: Job) {
        let latest = self.new.jobs.entry(self.latest[&job.name]);
        latest.and_modify(|latest| Arc::make_mut(latest).role = Role::Replacement { of: job.id });
        self.new.insert(job);
    }
}

/// `view` without the settings that only its other version can take.
fn settings_for(job: &Job, mut view: View) -> View {
    view.backfill.order.retain(|name| job.inputs.iter().any(|input| input.name == *name));
    view.retain = view.retain.filter(|_| job.schema.append_only);
    view
}
