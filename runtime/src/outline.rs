//! A job's columns and plan in words, of a graph that is checked or one that runs.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use weir_actors::BuiltIn;
use weir_graph::logic::Logic;
use weir_graph::plan::{Edge, Fragment, Origin};
use weir_graph::{Catalog, Column, Definition, Facts, Graph, Job, Kind};

use crate::job::find;
use crate::{Result, Runtime, apply};

/// What a job runs. It is kept apart from the job's status, which is read far more often than a plan changes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outline {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: Kind,
    /// The relations that it reads.
    pub inputs: Vec<String>,
    /// Its columns.
    #[serde(serialize_with = "names")]
    pub columns: Vec<Column>,
    /// Whether those are inferred from a source's data.
    pub inferred: bool,
    /// A view's query.
    pub sql: Option<String>,
    /// Its fragments, numbered as in its status. A sink has none.
    pub fragments: Vec<FragmentOutline>,
    #[serde(skip)]
    text: String,
}

/// Its fragments, as `weir explain` prints them.
impl fmt::Display for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn names<S: Serializer>(columns: &[Column], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(columns.iter().map(|column| &column.name))
}

/// A chain of operators between two exchanges.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FragmentOutline {
    /// Where its rows come from.
    pub edges: Vec<EdgeOutline>,
    /// Its operators, in order.
    pub steps: Vec<StepOutline>,
}

/// One input of a fragment.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EdgeOutline {
    /// Where it comes from, and how it spreads rows over the actors.
    pub text: String,
    /// The relation that sends its rows, if one does.
    pub relation: Option<String>,
    /// The fragment of the same job that sends its rows, if one does.
    pub fragment: Option<usize>,
}

/// One operator.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepOutline {
    /// What it does.
    pub text: String,
    /// What it keeps, if nothing bounds that.
    pub unbounded_state: Option<String>,
}

/// Checks a graph as a new store would, and outlines its jobs, each after those it reads. It writes nothing, and
/// blocks while it samples the files of sources that declare no columns.
pub fn check(graph: &Graph) -> Result<Vec<Outline>> {
    check_with(graph, &Arc::default())
}

pub(crate) fn check_with(graph: &Graph, logic: &Arc<Logic>) -> Result<Vec<Outline>> {
    new_catalog(graph, logic)?.jobs.values().map(|job| of_job(job, logic)).collect()
}

/// What `graph` would make of a new store.
pub(crate) fn new_catalog(graph: &Graph, logic: &Arc<Logic>) -> Result<Catalog> {
    let mut facts = Facts { logic: logic.clone(), ..Facts::default() };
    let connectors = BuiltIn::new(graph.base_dir.clone(), true);
    Ok(apply::plan(&Catalog::default(), graph, &mut facts, &connectors)?.catalog)
}

impl Runtime {
    /// Outlines the job of that name.
    pub fn outline(&self, name: &str) -> Result<Outline> {
        of_job(find(&self.committed().catalog, name)?, &self.inner.shared.environment.logic)
    }
}

fn of_job(job: &Job, logic: &Logic) -> Result<Outline> {
    let plan = (job.kind() != Kind::Sink).then(|| job.plan(logic)).transpose()?;
    Ok(Outline {
        name: job.name.clone(),
        kind: job.kind(),
        inputs: job.inputs.iter().map(|input| input.name.clone()).collect(),
        columns: job.schema.columns.clone(),
        inferred: matches!(&job.definition, Definition::Source(source) if source.columns.is_none()),
        sql: match &job.definition {
            Definition::View(view) if view.operator.is_none() => Some(view.sql.clone()),
            _ => None,
        },
        fragments: plan.iter().flat_map(|plan| &plan.fragments).map(of_fragment).collect(),
        text: plan.map(|plan| plan.to_string()).unwrap_or_default(),
    })
}

fn of_fragment(fragment: &Fragment) -> FragmentOutline {
    let edge = |edge: &Edge| EdgeOutline {
        text: fragment.describe_edge(edge),
        relation: if let Origin::Relation { name, .. } = &edge.from { Some(name.clone()) } else { None },
        fragment: if let Origin::Fragment(number) = edge.from { Some(number) } else { None },
    };
    let steps = fragment.steps.iter().zip(fragment.describe());
    FragmentOutline {
        edges: fragment.edges.iter().map(edge).collect(),
        steps: steps
            .map(|(step, text)| StepOutline { text, unbounded_state: step.unbounded_state().map(Into::into) })
            .collect(),
    }
}
