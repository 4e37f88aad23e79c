//! From the jobs that exist and the definitions that are wanted, to the next catalog.
//!
//! 1. Each relation gets its *latest* job, which runs the wanted definition on the latest jobs of its inputs.
//!    That is an existing job if one does just so, and otherwise a new one. A change thus spreads downstream.
//! 2. A view that is no longer the latest goes on answering until the swap, if its own inputs are still there.
//! 3. A new view over one that is being rebuilt gets a version on the old one too, so that names agree at every epoch.
//! 4. Sinks are bound, and each name's fate is read off the two catalogs.

mod fates;
mod remote;
mod sinks;
mod stored;
mod views;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::order::{Node, order};
use super::{Catalog, Change, Facts, Input, Job, JobId, Owner, Role};
use crate::definition::{ERRORS_RELATION, check_jobs, find};
use crate::error::shortened;
use crate::logic::Versions;
use crate::{Definition, Error, Graph, Kind, Reason, Schema};

/// What the user asked for. Every other job is carried along as it was defined.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    Graph(&'a Graph),
    Add(&'a str),
    Reset(&'a str),
}

impl Scope<'_> {
    fn mentions(self, name: &str) -> bool {
        match self {
            Self::Graph(graph) => graph.jobs.contains_key(name),
            Self::Add(only) | Self::Reset(only) => only == name,
        }
    }

    fn resets(self, name: &str) -> bool {
        matches!(self, Self::Reset(only) if only == name)
    }
}

/// One change, while it is worked out.
pub(super) struct Request<'a> {
    scope: Scope<'a>,
    facts: &'a Facts,
    old: &'a Catalog,
    /// The old catalog's current jobs, by name.
    current: BTreeMap<&'a str, &'a Arc<Job>>,
    new: Catalog,
    /// The latest job of each name that has been bound so far.
    latest: BTreeMap<String, JobId>,
    /// Why a name that existed got a new job.
    reasons: BTreeMap<String, String>,
}

impl<'a> Request<'a> {
    pub(super) fn new(old: &'a Catalog, scope: Scope<'a>, facts: &'a Facts) -> Self {
        Self {
            scope,
            facts,
            old,
            current: old.current().map(|job| (job.name.as_str(), job)).collect(),
            new: Catalog { jobs: BTreeMap::new(), last_id: old.last_id },
            latest: BTreeMap::new(),
            reasons: BTreeMap::new(),
        }
    }

    /// The change after which exactly `jobs` exist.
    pub(super) fn reconcile(mut self, mut jobs: BTreeMap<String, Definition>) -> Result<Change, Error> {
        let base_dir = if let Scope::Graph(graph) = self.scope { &graph.base_dir } else { Path::new("") };
        check_jobs(&mut jobs, base_dir)?;
        let nodes = order(&jobs)?;
        let (sinks, relations): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| jobs[node.name].kind() == Kind::Sink);
        for node in &relations {
            self.bind(node, &jobs)?;
        }
        self.keep_old_views();
        for node in &relations {
            self.add_interim_view(node.name);
        }
        for node in &sinks {
            self.bind(node, &jobs)?;
        }
        self.refuse_losses()?;
        self.name_remotely()?;
        let fates = self.fates(nodes.iter().map(|node| node.name));
        Ok(Change { catalog: self.new.swept(), fates })
    }

    /// Gives a name its latest job.
    fn bind(&mut self, node: &Node, jobs: &BTreeMap<String, Definition>) -> Result<(), Error> {
        let (name, definition) = (node.name, &jobs[node.name]);
        let job = self.inputs(node, jobs).and_then(|inputs| {
            let definition = with_order_resolved(definition.clone(), &inputs)?;
            let job = match &definition {
                Definition::Source(source) => self.source(name, source),
                Definition::Table(table) => self.table(name, table),
                Definition::View(view) => self.view(name, view, inputs),
                Definition::Sink(sink) => self.sink(name, sink, &inputs[0]),
            };
            job.and_then(check_retain)
        });
        match job {
            Ok(job) => {
                self.latest.insert(name.to_owned(), job.id);
                self.new.insert(job);
                Ok(())
            }
            Err(error) if self.scope.mentions(name) => Err(error.in_job(definition.kind(), name)),
            // Without this way out, a job that only the API can drop could keep a stopped graph from starting.
            Err(_) if matches!(self.scope, Scope::Graph(_)) && self.facts.allow_drop.contains(name) => Ok(()),
            Err(error) => Err(error
                .about("this change would break it")
                .in_job(definition.kind(), name)
                .with_help(match self.scope {
                    Scope::Graph(_) => {
                        format!("it was made through the API: change it there, or pass --allow-drop {name}")
                    }
                    Scope::Add(_) | Scope::Reset(_) => format!("change or drop `{name}` first"),
                })
                .because(Reason::Conflict)),
        }
    }

    /// The latest jobs of the relations that a job reads.
    fn inputs(&self, node: &Node, jobs: &BTreeMap<String, Definition>) -> Result<Vec<Input>, Error> {
        let input = |name: &String| {
            let error = match (jobs.get(name).map(Definition::kind), self.latest.get(name)) {
                (Some(Kind::Sink), _) => Error::new(format!("`{name}` is a sink, and cannot be read")),
                (_, Some(id)) => return Ok(self.new.jobs[id].as_input()),
                _ if name == ERRORS_RELATION => Error::new(format!("`{name}` can be queried, but no job can read it")),
                _ => {
                    let others = jobs.iter().filter(|(other, job)| job.kind() != Kind::Sink && *other != node.name);
                    Error::new(format!("unknown relation `{}`", shortened(name)))
                        .suggest(name, others.map(|(other, _)| other.as_str()))
                }
            };
            Err(match &jobs[node.name] {
                Definition::View(view) => super::query::at_input(error, view, name),
                _ => error.under("from"),
            })
        };
        node.reads.iter().map(input).collect()
    }

    /// The version of the program's connector that a source or a sink uses, if it uses one.
    fn connector_versions(&self, definition: &Definition) -> Result<Versions, Error> {
        let name = definition.custom_connector();
        name.map_or_else(|| Ok(Versions::new()), |name| self.facts.logic.connector(definition.kind(), name))
    }

    fn owner(&self, name: &str) -> Owner {
        match self.scope {
            Scope::Graph(graph) if graph.jobs.contains_key(name) => Owner::File,
            _ => self.current.get(name).map_or(Owner::Api, |job| job.owner),
        }
    }

    /// A job with a new id.
    fn created(&mut self, name: &str, definition: impl Into<Definition>, schema: Schema) -> Job {
        let definition: Definition = definition.into();
        // A view must be built before it can be paused, so it takes a pause over at its swap.
        let is_paused = |old: &&Arc<Job>| old.paused && old.kind() == definition.kind() && old.kind() != Kind::View;
        Job {
            paused: self.current.get(name).is_some_and(is_paused),
            id: self.new.next_id(),
            name: name.to_owned(),
            definition,
            owner: self.owner(name),
            role: Role::Current,
            schema,
            inputs: Vec::new(),
            fingerprint: 0,
            versions: Versions::new(),
            remote_name: None,
            rate_override: None,
        }
    }

    /// An existing job, with the wanted settings.
    fn kept(&self, job: &Job, definition: impl Into<Definition>) -> Job {
        let mut job = Job { role: Role::Current, ..job.clone() };
        job.redefine(definition.into(), self.owner(&job.name));
        job
    }

    /// Notes why the job that has this name, if any, will not do.
    fn note_reason(&mut self, name: &str, kind: Kind, reason: Option<String>) {
        let Some(old) = self.current.get(name) else { return };
        let reason = match old.kind() {
            old_kind if old_kind != kind => format!("it was a {old_kind}"),
            _ if self.scope.resets(name) => "it was reset".into(),
            _ => reason.unwrap_or_default(),
        };
        self.reasons.insert(name.to_owned(), reason);
    }
}

/// Checks that `backfill.order` names inputs, and spells them as they are defined.
fn with_order_resolved(mut definition: Definition, inputs: &[Input]) -> Result<Definition, Error> {
    let Some(order) = definition.backfill_mut().map(|backfill| &mut backfill.order) else { return Ok(definition) };
    let names = inputs.iter().map(|input| input.name.as_str());
    for index in 0..order.len() {
        let error = match find(&order[index], names.clone()).map(|position| &inputs[position].name) {
            Some(name) if order[..index].contains(name) => Error::new(format!("`backfill.order` names `{name}` twice")),
            Some(name) => {
                order[index].clone_from(name);
                continue;
            }
            None => Error::new(format!("`backfill.order` names `{}`, which is not an input", shortened(&order[index])))
                .suggest(&order[index], names),
        };
        return Err(error.under(index).under("order").under("backfill"));
    }
    Ok(definition)
}

fn check_retain(job: Job) -> Result<Job, Error> {
    if job.retain().is_none() || job.schema.append_only {
        return Ok(job);
    }
    let help = match job.kind() {
        Kind::Table => "set append_only = true on a table with no primary key",
        Kind::Source => "a source is append-only unless it has a primary key, or its input can take rows back",
        Kind::View | Kind::Sink => "a view is append-only if its inputs are, and it never takes a row back",
    };
    Err(Error::new("`retain` is only for append-only relations").with_help(help).under("retain"))
}
