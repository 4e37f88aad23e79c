//! What a commit has to write.

use crate::encoder::{Encoded, Layout};
use crate::{Chunk, Epoch, Key, Marked, Result, Run, Store};

/// Rows on their way to one log or one pile, in order.
#[derive(Clone, Debug, Default)]
pub struct Draft(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Rows(Vec<(Epoch, Chunk)>),
    Sorted(Marked),
    Written(Run),
}

impl Draft {
    /// Adds rows of `epoch`, which is no earlier than any before it.
    pub fn push(&mut self, epoch: Epoch, rows: Chunk) {
        match self.0.last_mut() {
            _ if rows.is_empty() => {}
            Some(Piece::Rows(earlier)) => earlier.push((epoch, rows)),
            _ => self.0.push(Piece::Rows(vec![(epoch, rows)])),
        }
    }

    /// Adds changes to a pile that are sorted by its key already, and will be stored so.
    pub fn push_sorted(&mut self, rows: Marked) {
        self.0.extend((!rows.is_empty()).then_some(Piece::Sorted(rows)));
    }

    /// Adds rows that are in storage already.
    pub fn push_run(&mut self, run: Run) {
        self.0.push(Piece::Written(run));
    }

    /// Adds all of `later`.
    pub fn append(&mut self, later: Self) {
        for piece in later.0 {
            match piece {
                Piece::Rows(rows) => rows.into_iter().for_each(|(epoch, rows)| self.push(epoch, rows)),
                other => self.0.push(other),
            }
        }
    }

    /// The epoch of its last rows, if it is for a log.
    pub fn last_epoch(&self) -> Option<Epoch> {
        match self.0.last()? {
            Piece::Rows(rows) => rows.last().map(|(epoch, _)| *epoch),
            Piece::Written(run) => Some(Epoch(run.last_mark())),
            Piece::Sorted(_) => None,
        }
    }

    /// Whether it holds no rows.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Store {
    /// Puts all of `drafts` in storage, with at most one new file, and returns the runs of each.
    /// Rows can be looked up by the key that comes with their draft.
    pub async fn write(&self, drafts: &[(Draft, Option<Key>)]) -> Result<Vec<Vec<Run>>> {
        let pieces = drafts.iter().flat_map(|(draft, key)| draft.0.iter().map(|piece| (piece.clone(), key.clone())));
        let (pieces, sizes): (Vec<_>, _) = (pieces.collect(), self.sizes());
        let encode = move |(piece, key)| match piece {
            Piece::Rows(rows) => {
                let marked = rows.into_iter().map(|(epoch, rows)| Marked::uniform(rows, epoch.0));
                Some(Encoded::new(marked.collect(), &Layout::Log(key), &sizes))
            }
            Piece::Sorted(rows) => Some(Encoded::new(vec![rows], &Layout::Sorted, &sizes)),
            Piece::Written(_) => None,
        };
        let mut written = self.pack(move || pieces.into_iter().filter_map(encode).collect()).await?.into_iter();
        let mut run = |piece: &Piece| match piece {
            Piece::Rows(_) | Piece::Sorted(_) => written.next().expect("each piece became a run"),
            Piece::Written(run) => run.clone(),
        };
        Ok(drafts.iter().map(|(draft, _)| draft.0.iter().map(&mut run).collect()).collect())
    }
}
