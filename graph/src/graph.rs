//! A whole graph: its settings and its jobs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::definition::{check_jobs, check_location};
use crate::file::GraphFile;
use crate::{Definition, Error, GraphBuilder, Settings};

/// Keeps a data file that is given by mistake from being read whole.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The jobs that a user wants, and the settings to run them with.
///
/// Loading one checks each job alone. Queries and the names that jobs read are checked by
/// [`Catalog::apply`](crate::Catalog::apply), once every source's columns are known.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Graph {
    /// What holds for the whole graph.
    pub runtime: Settings,
    /// Every source, table, view and sink, by name.
    pub jobs: BTreeMap<String, Definition>,
    /// What paths are relative to: the graph file's folder, or else empty, for the working directory.
    pub base_dir: PathBuf,
    #[serde(skip)]
    file: Option<GraphFile>,
}

impl Graph {
    /// Starts a graph in code.
    pub fn builder() -> GraphBuilder {
        GraphBuilder::default()
    }

    /// Reads a graph file. Its `base_dir` is absolute, and the same from any working directory.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let unreadable = |cause: &dyn std::fmt::Display| Error::new(format!("cannot read {}: {cause}", path.display()));
        if path.is_dir() {
            return Err(unreadable(&"it is a folder, and a graph file is wanted here"));
        }
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(&error))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(unreadable(&"a graph file may have at most 16 MiB"));
        }
        let text = String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            unreadable(&format_args!("line {} is not UTF-8", valid.split(|&byte| byte == b'\n').count()))
        })?;
        let folder = Path::new(".").join(path.parent().unwrap_or(path));
        Self::load(GraphFile::new(path, &text), folder.canonicalize().map_err(|error| unreadable(&error))?)
    }

    /// Reads the text of the graph file at `path`, which is not opened.
    pub fn from_toml(text: &str, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::load(GraphFile::new(path, text), path.parent().map(Path::to_owned).unwrap_or_default())
    }

    fn load(file: GraphFile, base_dir: PathBuf) -> Result<Self, Error> {
        let (runtime, jobs) = file.read()?;
        Self { runtime, jobs, base_dir, file: Some(file) }.checked()
    }

    /// Where the data is kept: `data_dir`, or else beside the graph file, under its name with `.weir`.
    /// An `s3://` URL is given as it is.
    pub fn data_dir(&self) -> Result<Option<PathBuf>, Error> {
        let Some(template) = &self.runtime.data_dir else {
            return Ok(self.file.as_ref().map(|file| self.base_dir.join(file.default_data_dir())));
        };
        let in_settings = |error: Error| self.locate(error.in_settings());
        let path = template.expand().map_err(|error| in_settings(error.under("data_dir")))?;
        check_location("data_dir", &path).map_err(in_settings)?;
        Ok(Some(if path.starts_with("s3://") { path.into() } else { self.base_dir.join(path) }))
    }

    /// Where data that is on S3 is cached: `cache_dir`, or else beside the graph file, under its name with `.cache`.
    pub fn cache_dir(&self) -> Result<Option<PathBuf>, Error> {
        let Some(template) = &self.runtime.cache_dir else {
            let beside = |file: &GraphFile| self.base_dir.join(file.default_data_dir().with_extension("cache"));
            return Ok(self.file.as_ref().map(beside));
        };
        let path = template.expand().map_err(|error| self.locate(error.under("cache_dir").in_settings()))?;
        Ok(Some(self.base_dir.join(path)))
    }

    /// Fails on the first environment variable that running this graph needs and this process lacks.
    pub fn check_environment(&self) -> Result<(), Error> {
        for (key, template) in self.runtime.templates() {
            template.expand().map_err(|error| self.locate(error.under(key).in_settings()))?;
        }
        for (name, definition) in &self.jobs {
            for (key, template) in definition.templates() {
                template.expand().map_err(|error| self.locate(error.under(key).in_job(definition.kind(), name)))?;
            }
        }
        Ok(())
    }

    /// `text`, with `${NAME}` in place of the value of each environment variable that a job reads.
    pub fn hide_variables(&self, text: &str) -> String {
        let names = self.jobs.values().flat_map(Definition::templates).flat_map(|(_, template)| template.variables());
        let mut values: Vec<_> =
            names.filter_map(|name| Some((std::env::var(&name).ok()?, format!("${{{name}}}")))).collect();
        // A password may be shown apart from its URL.
        let password = |url: &str| Some(url.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?.1.to_owned());
        values.extend(values.clone().into_iter().filter_map(|(url, name)| Some((password(&url)?, name))));
        values.retain(|(value, _)| !value.is_empty());
        values.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        values.iter().fold(text.to_owned(), |text, (value, name)| text.replace(value, name))
    }

    /// An error about one job, such as a source whose files cannot be read, placed at its section of the file.
    #[doc(hidden)]
    pub fn error_in(&self, name: &str, error: Error) -> Error {
        match self.jobs.get(name) {
            Some(definition) => self.locate(error.in_job(definition.kind(), name)),
            None => error,
        }
    }

    pub(crate) fn checked(mut self) -> Result<Self, Error> {
        self.runtime.check().map_err(|error| self.locate(error.in_settings()))?;
        check_jobs(&mut self.jobs, &self.base_dir).map_err(|error| self.locate(error))?;
        Ok(self)
    }

    pub(crate) fn locate(&self, error: Error) -> Error {
        match &self.file {
            Some(file) => file.locate(error),
            None => error,
        }
    }
}

/// Graphs are equal if they say the same, however it was written.
impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        (&self.runtime, &self.jobs, &self.base_dir) == (&other.runtime, &other.jobs, &other.base_dir)
    }
}
