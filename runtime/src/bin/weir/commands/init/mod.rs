//! `weir init`

mod kinds;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use clap::Args;
use weir::{Column, FileSource, Format, Graph, Source, Type};

use super::{column_list, quoted};
use crate::failure::{Failure, Result};
use crate::terminal;

/// Each is taken for NULL if that gives some column a type other than text.
const NULLS: [&str; 7] = ["NA", "N/A", "#N/A", "NULL", "null", "None", "\\N"];

#[derive(Args)]
pub struct Init {
    /// Files, folders or globs, each to be a source, or one for each kind of file in a folder. Save the output in the current folder, since its paths start there
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<String>,
}

impl Init {
    pub fn execute(self) -> Result {
        let (mut text, mut taken) = (String::new(), BTreeSet::from(["weir_errors".to_owned()]));
        let mut claim = |stem: &str| {
            let numbered = |number| if number == 1 { stem.to_owned() } else { format!("{stem}_{number}") };
            (1..=usize::MAX).map(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default()
        };
        let columns_of =
            |path: &str| Some(infer("files", &files_at(path)).ok()?.into_iter().map(|column| column.name).collect());
        let paths: Vec<_> = self.paths.iter().flat_map(|path| kinds::split(path, columns_of)).collect();
        let names: Vec<_> = paths.iter().map(|path| claim(&stem(path))).collect();
        for (name, path) in names.iter().zip(&paths) {
            let (files, columns) = describe(name, files_at(path))?;
            _ = writeln!(text, "[sources.{name}]\ntype = \"file\"\npath = {}", string(files.path.as_str()));
            files.format.iter().for_each(|format| _ = writeln!(text, "format = \"{format}\""));
            if files.format == Some(Format::DebeziumJson) {
                _ = writeln!(
                    text,
                    "# primary_key = [\"id\"]    # needed unless each update and delete has its whole `before`"
                );
            }
            let nulls: Vec<_> = files.null.iter().map(|null| string(null.as_str())).collect();
            if !nulls.is_empty() {
                _ = writeln!(text, "null = [{}]", nulls.join(", "));
            }
            // Escaped for TOML, but for the quotes around a name, which a long string can hold as they are.
            let line = |column| {
                string(&column_list(std::slice::from_ref(column))).replace("\\\"", "\"").replace("\"\"\"", "\"\"\\\"")
            };
            let lines: Vec<_> =
                columns.iter().map(line).map(|line| format!("  {}", &line[1..line.len() - 1])).collect();
            _ = writeln!(text, "columns = \"\"\"\n{}\n\"\"\"\n", lines.join(",\n").replace("${", "$${"));
        }
        // In such a string, SQL's own quotes need no escapes.
        let sql = format!("'''\nselect count(*) as n from {}\n'''", quoted(&names[0]));
        _ = writeln!(text, "[views.{}]\nsql = {sql}", claim(&format!("{}_count", names[0])));
        terminal::print(text)
    }
}

fn files_at(path: &str) -> FileSource {
    FileSource::new(path.replace("${", "$${"))
}

fn infer(name: &str, files: &FileSource) -> weir::Result<Vec<Column>> {
    let graph = Graph::builder().source(name, Source::new(files.clone())).build()?;
    Ok(weir::check(&graph)?.swap_remove(0).columns)
}

/// The settings that read some files best, and their columns.
fn describe(name: &str, mut files: FileSource) -> Result<(FileSource, Vec<Column>)> {
    let infer = |files: &FileSource| infer(name, files);
    let first = infer(&files);
    let mut columns = first
        .or_else(|error: weir::Error| {
            let hinted = [("debezium-json", Format::DebeziumJson), ("names no format", Format::Csv)];
            let Some((_, format)) = hinted.into_iter().find(|(hint, _)| error.message().contains(hint)) else {
                return Err(error);
            };
            files.format = Some(format);
            infer(&files)
        })
        .map_err(|error| Failure::usage(error.message()))?;
    let texts = |columns: &[Column]| columns.iter().filter(|column| column.ty == Type::Text).count();
    let mut nulls = NULLS.to_vec();
    let with = |nulls: &[&str]| infer(&files.clone().null(nulls.iter().copied())).ok();
    if let Some(best) = with(&nulls).filter(|best| texts(best) < texts(&columns)) {
        for null in NULLS {
            let others: Vec<_> = nulls.iter().copied().filter(|other| *other != null).collect();
            if with(&others).is_some_and(|columns| columns == best) {
                nulls = others;
            }
        }
        (columns, files) = (best, files.null(nulls));
    }
    Ok((files, columns))
}

/// A job's name, from the last part of `path` that has a word in it.
fn stem(path: &str) -> String {
    let name = |part: &std::ffi::OsStr| {
        let stem = part.to_string_lossy().split('.').next().unwrap_or_default().to_lowercase();
        let words: Vec<_> =
            stem.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        Some(words.join("_")).filter(|name| !name.is_empty())
    };
    let name: String = Path::new(path).iter().rev().find_map(name).unwrap_or("data".into()).chars().take(100).collect();
    if name.starts_with(|first: char| first.is_ascii_digit()) { format!("data_{name}") } else { name }
}

/// JSON's strings are TOML's too.
fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
