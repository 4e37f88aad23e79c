//! The rows of `copy … from stdin`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use weir_graph::sql::statement::Name;
use weir_graph::value::from_text;

use super::Session;
use super::change::Target;
use crate::{Column, Error, Result, Type};

/// A `copy … from stdin` that is waiting for its rows.
#[derive(Debug)]
pub struct Loader {
    target: Target,
    count: u64,
    has_failed: bool,
}

impl Loader {
    /// The columns that each row gives.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.target.columns()
    }
}

impl Session {
    /// Adds rows to a `copy`, as PostgreSQL's text for each of its columns. An error names a row by its number in
    /// `lines`. The `copy` fails unless [`end_load`](Self::end_load) follows the last.
    pub fn load(&mut self, loader: &mut Loader, texts: &[StringArray], lines: &[u64]) -> Result<()> {
        self.stage(loader, texts, lines).inspect_err(|_| loader.has_failed = true)
    }

    /// Ends a `copy`, and says how many rows it took. Outside a transaction, [`finish`](Self::finish) applies them all.
    pub fn end_load(&mut self, loader: Loader) -> Result<u64> {
        if loader.has_failed || !self.is_unfinished {
            return Err(Error::invalid("the `copy` has failed, so none of its rows are applied"));
        }
        self.is_unfinished = false;
        Ok(loader.count)
    }

    fn stage(&mut self, loader: &mut Loader, texts: &[StringArray], lines: &[u64]) -> Result<()> {
        let Target { table, places } = &loader.target;
        if !self.is_unfinished {
            return Err(Error::invalid("another statement has ended the `copy`"));
        }
        if texts.len() != places.len() || texts.iter().any(|texts| texts.len() != lines.len()) {
            return Err(Error::invalid("a `copy` needs a value of each of its columns for each line"));
        }
        let place = |row: usize| format!("table `{}`, line {}", table.name, lines[row]);
        let read = |(texts, column): (&StringArray, &Column)| match column.ty {
            Type::Text => Ok(Arc::new(texts.clone()) as ArrayRef),
            _ => from_text(texts, &column.ty).map_err(|error| {
                let fault = |row| from_text(&texts.slice(row, 1), &column.ty).err().map(|error| (row, error));
                let (row, error) = (0..texts.len()).find_map(fault).unwrap_or((0, error));
                Error::invalid(format!("{}: column `{}`: {error}", place(row), column.name))
            }),
        };
        let values = texts.iter().zip(loader.columns()).map(read).collect::<Result<Vec<_>>>()?;
        self.transaction.writes.insert(table, loader.target.rows(&values, None, lines.len()), place)?;
        loader.count += lines.len() as u64;
        self.account_for_writes()
    }

    pub(super) fn loader(&self, table: &Name, columns: &[Name]) -> Result<Loader> {
        self.check_not_read_only()?;
        Ok(Loader { target: Target::new(self.find(table)?, columns, false)?, count: 0, has_failed: false })
    }
}
