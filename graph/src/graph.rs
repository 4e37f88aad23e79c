//! A whole graph: its settings and its jobs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Definition, Error, Settings};

/// The jobs that a user wants, and the settings to run them with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Graph {
    /// What holds for the whole graph.
    pub runtime: Settings,
    /// Every source, table, view and sink, by name.
    pub jobs: BTreeMap<String, Definition>,
    /// What paths are relative to: the graph file's folder, or else empty, for the working directory.
    pub base_dir: PathBuf,
}

impl Graph {
    /// Where the data is kept.
    pub fn data_dir(&self) -> Result<Option<PathBuf>, Error> {
        self.runtime.data_dir.as_ref().map(|dir| Ok(self.base_dir.join(dir.expand()?))).transpose()
    }
}
