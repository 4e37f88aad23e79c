//! Random sequences of every kind of change keep the catalog whole.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::allowing;
use crate::{Catalog, Definition, Graph, JobId, Kind, Role, Sink, Table, View};

const RELATIONS: [&str; 6] = ["t", "u", "a", "b", "c", "d"];
const SINKS: [&str; 2] = ["x", "y"];

fn pick<'a>(rng: &mut Rng, names: &[&'a str]) -> &'a str {
    names[rng.usize(..names.len())]
}

fn definition(rng: &mut Rng, name: &str) -> Definition {
    let (one, other) = (pick(rng, &RELATIONS), pick(rng, &RELATIONS));
    if SINKS.contains(&name) {
        return Sink::file(one, name).into();
    }
    if RELATIONS[..2].contains(&name) || rng.u8(..20) == 0 {
        return pick(rng, &["n int", "n int, m int", "n bigint"]).parse::<Table>().unwrap().into();
    }
    let sql = match rng.u8(..5) {
        0 => format!("select * from {one}"),
        1 => format!("select n, n as m from {one}"),
        2 => format!("select m as n from {one}"),
        3 => format!("select n from {one} union all select n from {other}"),
        _ => format!("select n from {one}"),
    };
    View::new(sql).into()
}

fn assert_whole(catalog: &Catalog, before: &Catalog) {
    let mut names = BTreeSet::new();
    for (&id, job) in &catalog.jobs {
        match before.jobs.get(&id) {
            None => assert!(id.0 > before.last_id && id.0 <= catalog.last_id, "id {id} was reused"),
            Some(old) => {
                assert!(job.schema.columns.starts_with(&old.schema.columns) && job.kind() == old.kind());
                assert!(job.kind() == Kind::Sink || job.role == Role::Retired || job.inputs == old.inputs);
                assert!(old.role != Role::Retired || job.role == Role::Retired, "{id} came back");
            }
        }
        match job.role {
            Role::Current => assert!(names.insert(&job.name)),
            Role::Replacement { of } => {
                assert_eq!(catalog.named(&job.name).unwrap().id, of);
                assert_eq!(catalog.replacement(of).unwrap().id, id);
            }
            Role::Retired => assert!(catalog.readers(id).next().is_some() && job.kind() == Kind::View),
        }
        for input in &job.inputs {
            let read = catalog.jobs.get(&input.id).unwrap_or_else(|| panic!("{id} reads {}, which is gone", input.id));
            assert!(read.name == input.name && catalog.named(&input.name).is_some());
            assert!(read.schema.columns.starts_with(&input.schema.columns));
            if job.kind() == Kind::View {
                assert!(input.id < id && read.role != Role::Retired);
                let is_left_behind = catalog.replacement(input.id).is_some() && catalog.replacement(id).is_none();
                assert!(!is_left_behind, "{id} would lose its input at a swap");
            }
        }
    }
}

fn run(seed: u64) -> usize {
    let mut rng = Rng::with_seed(seed);
    let facts = allowing(&RELATIONS);
    let (mut catalog, mut accepted) = (Catalog::default(), 0);
    let mut files = vec![BTreeMap::new()];
    for _ in 0..150 {
        let name = if rng.u8(..5) == 0 { pick(&mut rng, &SINKS) } else { pick(&mut rng, &RELATIONS) };
        let next = match rng.u8(..20) {
            0 => catalog.remove(name).map(|change| change.catalog),
            1 => catalog.reset(name, &facts).map(|change| change.catalog),
            2..=4 => catalog.add(name, definition(&mut rng, name), &facts).map(|change| change.catalog),
            5 | 6 => Ok(rng.choice(catalog.swap_groups()).map_or(catalog.clone(), |group| catalog.swapped(&group))),
            7 => Ok(match catalog.named(pick(&mut rng, &SINKS)) {
                Some(sink) => catalog.retargeted(sink.id, catalog.named(&sink.inputs[0].name).unwrap().id),
                None => catalog.clone(),
            }),
            step => {
                let mut graph = Graph::default();
                graph.jobs = files[files.len() - 1].clone();
                match step {
                    8 | 9 => graph.jobs = files[files.len().saturating_sub(2)].clone(),
                    10 => drop(graph.jobs.remove(name)),
                    _ => drop(graph.jobs.insert(name.to_owned(), definition(&mut rng, name))),
                }
                catalog.apply(&graph, &facts).map(|change| {
                    assert_eq!(change.catalog.apply(&graph, &allowing(&[])).unwrap().catalog, change.catalog);
                    assert_settles_on(&change.catalog, &graph);
                    files.push(graph.jobs);
                    change.catalog
                })
            }
        };
        if let Ok(next) = next {
            assert_whole(&next, &catalog);
            accepted += usize::from(!next.swap_groups().is_empty());
            catalog = next;
        }
    }
    assert_eq!(serde_json::from_str::<Catalog>(&serde_json::to_string(&catalog).unwrap()).unwrap(), catalog);
    accepted
}

/// Once every rebuild is swapped, each name has the file's definition, over the jobs that its inputs' names point at.
fn assert_settles_on(catalog: &Catalog, graph: &Graph) {
    let settled = catalog.swap_groups().iter().fold(catalog.clone(), |catalog, group| catalog.swapped(group));
    for (name, definition) in &graph.jobs {
        let job = settled.named(name).unwrap();
        assert_eq!(job.definition, *definition);
        let named = |name: &str| -> JobId { settled.named(name).unwrap().id };
        assert!(job.kind() == Kind::Sink || job.inputs.iter().all(|input| input.id == named(&input.name)));
    }
}

#[test]
fn no_sequence_of_changes_leaves_a_job_without_its_inputs() {
    let only = std::env::var("WEIR_SEED").ok().map(|seed| seed.parse().unwrap());
    let mut steps_during_rebuilds = 0;
    for seed in only.map_or(0..=11, |seed| seed..=seed) {
        println!("replay with: WEIR_SEED={seed} cargo test -p weir-graph random_changes");
        steps_during_rebuilds += run(seed);
    }
    assert!(only.is_some() || steps_during_rebuilds > 100, "only {steps_during_rebuilds} steps met a rebuild");
}
