//! One `memory_limit` for the process.
//!
//! What passes through (edges, tails, sorts, the cache) has fixed bounds, which [`Tuning::within`] scales to the limit.
//! What operators and actors hold shares the rest. Each holder has an account here, and when their sum is too large
//! the largest and least used are told to shed.
//!
//! [`Tuning::within`]: crate::Tuning::within

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The most that is set aside for what passes through.
const PASSING_BYTES: u64 = 2 << 30;

/// What no share counts: the program's code, its threads, and what the allocator keeps of small blocks.
const PROGRAM_BYTES: u64 = 64 << 20;

/// What passes through is sized for this limit at least. The program itself takes as much, so less would save nothing.
const LEAST_PASSING_LIMIT: u64 = 32 << 20;

/// The most that an operator gathers for one piece of work.
const MOST_ALLOWED: u64 = 64 << 20;

/// An account that has been idle for this many reports by others is as good to shed as one of twice its size.
const AGING: u64 = 256;

/// The accounts of all that is held in memory.
pub struct Memory {
    books: Mutex<Books>,
    cores: u64,
    /// A bound on what is held, whatever the limit.
    most: u64,
}

#[derive(Default)]
struct Books {
    limit: u64,
    accounts: BTreeMap<u64, Entry>,
    /// Counts accounts opened and reports made.
    clock: u64,
    total: u64,
    /// How much of the total has been told to go.
    leaving: u64,
    /// How much of it cannot be shed.
    fixed: u64,
}

struct Entry {
    bytes: u64,
    used_at: u64,
    must_shed: bool,
    /// Wakes its owner to shed. A query has none, as it stores nothing to come back to.
    bell: Option<Arc<Notify>>,
}

impl Memory {
    pub(crate) fn new(cores: usize, most: u64) -> Self {
        Self { books: Mutex::new(Books { limit: u64::MAX, ..Books::default() }), cores: cores as u64, most }
    }

    /// What the whole process may take.
    fn limit(&self) -> u64 {
        self.books.lock().limit
    }

    /// The limit that sets the bounds of what passes through.
    pub(crate) fn passing_limit(&self) -> u64 {
        shared_out(self.limit()).max(LEAST_PASSING_LIMIT)
    }

    /// What all queries together may hold.
    pub fn for_queries(&self) -> u64 {
        self.budget().max(self.limit() / 2)
    }

    /// What all accounts together may hold.
    fn budget(&self) -> u64 {
        self.budget_within(self.limit())
    }

    pub(crate) fn set_limit(&self, limit: u64) {
        let mut books = self.books.lock();
        books.limit = limit;
        books.make_room(self.budget_within(limit));
    }

    /// See [`weir_operators::Host::allowance`].
    pub(crate) fn allowance(&self) -> usize {
        (self.budget() / (3 * self.cores)).min(MOST_ALLOWED) as usize
    }

    /// By how much the accounts could grow.
    pub(crate) fn room(&self) -> u64 {
        let books = self.books.lock();
        self.budget_within(books.limit).saturating_sub(books.total)
    }

    /// A new account. One with no `bell` cannot shed, and must give up when it holds too much.
    pub fn open(self: &Arc<Self>, bell: Option<Arc<Notify>>) -> Account {
        let mut books = self.books.lock();
        books.clock += 1;
        let number = books.clock;
        books.accounts.insert(number, Entry { bytes: 0, used_at: number, must_shed: false, bell });
        Account { memory: self.clone(), number, bytes: 0 }
    }

    fn budget_within(&self, limit: u64) -> u64 {
        let limit = shared_out(limit);
        // A vector that grows is in memory twice for a moment, and an allocator keeps some of what is freed.
        ((limit - (limit / 8 * 5).min(PASSING_BYTES)) / 4 * 3).min(self.most)
    }
}

/// The part of `limit` that is divided into shares.
fn shared_out(limit: u64) -> u64 {
    limit - PROGRAM_BYTES.min(limit / 4)
}

impl Books {
    fn set(&mut self, number: u64, bytes: u64) -> bool {
        let Some(entry) = self.accounts.get_mut(&number) else { return false };
        let before = std::mem::replace(&mut entry.bytes, bytes);
        let must_shed = std::mem::take(&mut entry.must_shed);
        entry.used_at = self.clock;
        self.total = self.total + bytes - before;
        self.leaving -= if must_shed { before } else { 0 };
        self.fixed = if entry.bell.is_none() { self.fixed + bytes - before } else { self.fixed };
        must_shed
    }

    fn make_room(&mut self, budget: u64) {
        while self.total - self.leaving > budget {
            let clock = self.clock;
            // What is this small would only come straight back.
            let is_worth_it =
                |entry: &&mut Entry| entry.bell.is_some() && !entry.must_shed && entry.bytes > budget / 1024;
            let candidates = self.accounts.values_mut().filter(is_worth_it);
            let Some(victim) = candidates.max_by_key(|entry| entry.bytes.saturating_mul(AGING + clock - entry.used_at))
            else {
                return;
            };
            victim.must_shed = true;
            victim.bell.iter().for_each(|bell| bell.notify_one());
            self.leaving += victim.bytes;
        }
    }
}

/// What one holder has in memory.
pub struct Account {
    memory: Arc<Memory>,
    number: u64,
    bytes: u64,
}

impl Account {
    /// What it holds.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Notes what it holds, and says whether that is too much. Then it must shed, or if it cannot, give up.
    pub fn report(&mut self, bytes: u64) -> bool {
        if std::mem::replace(&mut self.bytes, bytes) == 0 && bytes == 0 {
            return false;
        }
        let mut books = self.memory.books.lock();
        let budget = self.memory.budget_within(books.limit);
        books.clock += 1;
        if books.set(self.number, bytes) {
            return true;
        }
        books.make_room(budget);
        if books.accounts[&self.number].bell.is_none() {
            return books.fixed > budget.max(books.limit / 2);
        }
        // Those who were told to shed may be waiting for something. Meanwhile nothing large grows much.
        books.set(self.number, bytes) || (books.total > budget + budget / 8 && bytes > budget / 8)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let mut books = self.memory.books.lock();
        books.set(self.number, 0);
        books.accounts.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn accounts<const N: usize>(memory: &Arc<Memory>) -> [(Account, Arc<Notify>); N] {
        std::array::from_fn(|_| Arc::new(Notify::new())).map(|bell| (memory.open(Some(bell.clone())), bell))
    }

    #[test]
    fn an_idle_holder_is_woken_to_make_room_for_a_busy_one() {
        let memory = Arc::new(Memory::new(1, 10_000));
        let [(mut idle, bell), (mut busy, _)] = accounts(&memory);
        assert!(!idle.report(4000));
        assert!((0..1000).all(|_| !busy.report(5000)));
        assert!(!busy.report(6500));
        assert!(bell.notified().now_or_never().is_some() && idle.report(4000));
        assert!(!idle.report(0));
        assert_eq!(memory.room(), 3500);
        assert!(busy.report(10_001));
    }

    #[test]
    fn queries_push_out_state_and_are_refused_only_for_their_own_size() {
        let memory = Arc::new(Memory::new(1, 10_000));
        memory.set_limit(20_000);
        let [(mut state, _)] = accounts(&memory);
        let (mut first, mut second) = (memory.open(None), memory.open(None));
        assert!(!state.report(4000) && !first.report(6000));
        assert!(state.report(4000));
        assert!(second.report(6000));
        drop(first);
        assert!(!second.report(6000));
    }
}
