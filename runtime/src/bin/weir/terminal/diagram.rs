//! Plans as Mermaid and DOT: a box for each job, and in it a node for each fragment.
//!
//! Identifiers are made from numbers, so that names appear only inside quoted labels.

use std::fmt::Write;

use weir::{FragmentOutline, Outline};

use super::{clip, escape};

const LINE_CHARS: usize = 100;

pub fn mermaid(jobs: &[Outline]) -> String {
    // Labels are read as HTML and as Markdown, so all but the plainest characters become entities.
    let quote = |line: &str| -> String {
        let is_plain = |character: char| character.is_alphanumeric() || " ,.()=_".contains(character);
        let spell = |character| if is_plain(character) { character.into() } else { format!("#{};", character as u32) };
        line.chars().map(spell).collect::<Vec<String>>().concat()
    };
    let mut text = String::from("flowchart TD\n");
    for (number, job) in jobs.iter().enumerate() {
        _ = writeln!(text, "  subgraph j{number}[\"{} {}\"]", job.kind, quote(&job.name));
        for (index, lines) in labels(job).iter().enumerate() {
            let label = lines.iter().map(|line| quote(line)).collect::<Vec<_>>().join("<br>");
            _ = writeln!(text, "    {}[\"{label}\"]", node(number, index));
        }
        text += "  end\n";
    }
    text.extend(arrows(jobs).iter().map(|(from, to)| format!("  {from} --> {to}\n")));
    text
}

pub fn dot(jobs: &[Outline]) -> String {
    let quote = |line: &str| line.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    let mut text = String::from("digraph weir {\n  node [shape=box];\n");
    for (number, job) in jobs.iter().enumerate() {
        _ = writeln!(text, "  subgraph cluster_{number} {{\n    label=\"{} {}\";", job.kind, quote(&job.name));
        for (index, lines) in labels(job).iter().enumerate() {
            let label: String = lines.iter().map(|line| quote(line) + r"\l").collect();
            _ = writeln!(text, "    {} [label=\"{label}\"];", node(number, index));
        }
        text += "  }\n";
    }
    text.extend(arrows(jobs).iter().map(|(from, to)| format!("  {from} -> {to};\n")));
    text + "}\n"
}

fn node(job: usize, fragment: usize) -> String {
    format!("j{job}f{fragment}")
}

/// The lines of each of a job's nodes. A sink has no fragments, and gets one node.
fn labels(job: &Outline) -> Vec<Vec<String>> {
    let label = |(number, fragment): (usize, &FragmentOutline)| {
        let mut lines = vec![format!("fragment {number}")];
        lines.extend(fragment.edges.iter().map(|edge| edge.text.clone()));
        for step in &fragment.steps {
            lines.push(step.text.clone());
            lines.extend(step.unbounded_state.iter().map(|state| format!("(state grows without bound: {state})")));
        }
        lines.iter().map(|line| clip(&escape(line), LINE_CHARS).into_owned()).collect()
    };
    if job.fragments.is_empty() {
        vec![vec!["write".into()]]
    } else {
        job.fragments.iter().enumerate().map(label).collect()
    }
}

fn arrows(jobs: &[Outline]) -> Vec<(String, String)> {
    let output_of = |name: &String| {
        let number = jobs.iter().position(|job| job.name == *name)?;
        Some(node(number, jobs[number].fragments.len().saturating_sub(1)))
    };
    let mut arrows = Vec::new();
    for (number, job) in jobs.iter().enumerate() {
        if job.fragments.is_empty() {
            arrows.extend(job.inputs.iter().filter_map(output_of).map(|from| (from, node(number, 0))));
        }
        for (index, fragment) in job.fragments.iter().enumerate() {
            for edge in &fragment.edges {
                let from =
                    edge.fragment.map(|sender| node(number, sender)).or_else(|| output_of(edge.relation.as_ref()?));
                arrows.extend(from.map(|from| (from, node(number, index))));
            }
        }
    }
    arrows
}
