//! Which job feeds each sink.

use super::Request;
use crate::catalog::{Input, Job, Role, shape};
use crate::{Definition, Error, Kind, Sink, logic};

impl Request<'_> {
    /// `latest` is the latest job of the relation that the sink names.
    pub(super) fn sink(&mut self, name: &str, sink: &Sink, latest: &Input) -> Result<Job, Error> {
        let versions = self.connector_versions(&sink.clone().into())?;
        sink.connector.key(&latest.schema)?;
        if let Some(&old) = self.current.get(name) {
            match self.obstacle(old, sink, latest).or_else(|| logic::changed(&old.versions, &versions)) {
                None if !self.scope.resets(name) => {
                    self.hold(&old.inputs[0]);
                    return Ok(self.kept(old, sink.clone()));
                }
                reason => self.note_reason(name, Kind::Sink, reason),
            }
        }
        // On a view whose columns are about to change, a new sink would fail at the swap. It waits for the new ones.
        let answering = self.answering(latest);
        let input =
            if shape::same_columns(&answering.schema, &latest.schema) { answering.as_input() } else { latest.clone() };
        let job = self.created(name, sink.clone(), input.schema.clone());
        Ok(Job { inputs: vec![input], versions, ..job })
    }

    /// Why `old` cannot go on from its position, if it cannot.
    fn obstacle(&self, old: &Job, sink: &Sink, latest: &Input) -> Option<String> {
        let (Definition::Sink(was), [input]) = (&old.definition, old.inputs.as_slice()) else {
            return Some(format!("it was a {}", old.kind()));
        };
        if input.name != latest.name {
            return Some("`from` changed".into());
        }
        if !sink.connector.continues(&was.connector) {
            return Some("its destination or format changed".into());
        }
        if was.since != sink.since {
            return Some("`since` changed".into());
        }
        // From one view or source to the next, a sink is sent the difference.
        let (read, answering) = (&self.old.jobs[&input.id], self.answering(latest));
        let can_follow = read.kind() != Kind::Table
            && answering.kind() == read.kind()
            && (read.role == Role::Retired || shape::same_columns(&read.schema, &answering.schema));
        let remains = self.new.jobs.get(&input.id).is_some_and(|job| job.role != Role::Retired);
        (!remains && !can_follow).then(|| format!("the `{}` that it read is gone", input.name))
    }

    /// The relation that a sink reads, if another job with other columns is to have its name.
    pub(super) fn reshaped_input<'j>(&self, job: &'j Job) -> Option<&'j str> {
        let input = job.inputs.first().filter(|_| job.kind() == Kind::Sink)?;
        let latest = &self.new.jobs[self.latest.get(&input.name)?];
        (latest.id != input.id && !shape::same_columns(&latest.schema, &job.schema)).then_some(&input.name)
    }

    /// Keeps a sink's input, as a retired job if nothing else does.
    fn hold(&mut self, input: &Input) {
        if !self.new.jobs.contains_key(&input.id) {
            let mut job = Job::clone(&self.old.jobs[&input.id]);
            job.retire();
            self.new.insert(job);
        }
    }
}
