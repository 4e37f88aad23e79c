//! Merges lanes of rows that each ascend by mark, holding only a share of each in memory.

use std::collections::VecDeque;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::consolidate::consolidate;
use crate::run::non_empty;
use crate::{Marked, Result, Rows, Store};

/// Consolidated rows that ascend by mark. No part is empty.
pub(crate) struct Lane {
    held: VecDeque<Marked>,
    held_bytes: usize,
    /// How much to hold. With shares in proportion to their sizes, all lanes reach about the same mark.
    share: usize,
    rest: Option<Rows>,
}

impl Lane {
    pub fn new(rows: Rows, share: usize) -> Self {
        Self { held: VecDeque::new(), held_bytes: 0, share: share.max(1), rest: Some(rows) }
    }

    /// Rows that are in memory already.
    pub fn of(mut rows: Marked, share: usize) -> Self {
        let step = (rows.chunk.len() * share / rows.chunk.bytes().max(1)).max(1);
        let parts =
            std::iter::from_fn(move || (!rows.is_empty()).then(|| Ok(rows.split_to(step.min(rows.chunk.len())))));
        Self::new(stream::iter(parts).boxed(), share)
    }

    /// The mark below which it has given all its rows, if it has more.
    fn horizon(&self) -> Option<u64> {
        self.rest.as_ref().and(self.held.back()?.marks.last().copied())
    }

    /// Reads until it holds its share and more than one mark, so that some of it can be taken.
    async fn fill(&mut self) -> Result<()> {
        while (self.held_bytes < self.share || self.horizon() == self.held.front().map(|rows| rows.marks[0]))
            && let Some(rest) = &mut self.rest
        {
            match rest.try_next().await? {
                Some(rows) => {
                    self.held_bytes += rows.chunk.bytes();
                    self.held.push_back(rows);
                }
                None => self.rest = None,
            }
        }
        Ok(())
    }

    fn take_through(&mut self, last: u64, slices: &mut Vec<Marked>) {
        while let Some(rows) = self.held.pop_front_if(|rows| rows.marks[rows.marks.len() - 1] <= last) {
            slices.push(rows);
        }
        if let Some(rows) = self.held.front_mut().filter(|rows| rows.marks[0] <= last) {
            slices.push(rows.split_to(rows.count_through(last)));
        }
        self.held_bytes = self.held.iter().map(|rows| rows.chunk.bytes()).sum();
    }
}

/// The sum of `lanes`. No two of its parts share a mark.
pub(crate) fn merge(lanes: Vec<Lane>, store: &Store) -> Rows {
    /// Merging less than this costs less than handing it to another thread.
    const FEW_ROWS: usize = 512;
    let (pool, depth) = (store.pool().clone(), store.depth());
    let merges = gather(lanes).map_ok(move |(slices, lanes)| {
        let (pool, rows) = (pool.clone(), slices.iter().map(|rows| rows.chunk.len()).sum::<usize>());
        let is_quick = slices.len() == 1 || rows < FEW_ROWS;
        let merge = move || {
            if lanes == 1 {
                return Marked::concat(&slices);
            }
            let (chunk, marks) = Marked::unordered(&slices);
            consolidate(&chunk, &marks)
        };
        async move { Ok(if is_quick { merge() } else { pool.run(merge).await }) }
    });
    non_empty(merges.try_buffered(depth))
}

/// For one range of marks after another, the slices of `lanes` that fall in it, and how many lanes gave any.
fn gather(lanes: Vec<Lane>) -> BoxStream<'static, Result<(Vec<Marked>, usize)>> {
    let gathered = stream::try_unfold(lanes, |mut lanes| async move {
        for lane in &mut lanes {
            lane.fill().await?;
        }
        lanes.retain(|lane| !lane.held.is_empty());
        let last = lanes.iter().filter_map(Lane::horizon).min().map_or(u64::MAX, |horizon| horizon - 1);
        let (mut slices, mut givers) = (Vec::new(), 0);
        for lane in lanes.iter_mut().filter(|lane| lane.held[0].marks[0] <= last) {
            lane.take_through(last, &mut slices);
            givers += 1;
        }
        Ok((givers > 0).then_some(((slices, givers), lanes)))
    });
    gathered.boxed()
}
