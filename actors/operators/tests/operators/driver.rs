//! Runs a whole plan on one thread, with several chains to a fragment, and checks the contract of every step.

use std::collections::BTreeMap;

use weir_graph::Schema;
use weir_graph::plan::{Origin, Plan, Route};
use weir_operators::{Chain, Output, TableId};
use weir_snapshot::{CHUNK_BYTES, CHUNK_ROWS, Chunk, Key, owner};

use crate::value::{Bag, Row, add, chunk, rows};

pub fn plan(sql: &str, tables: &[(&str, &Schema)]) -> Plan {
    let schemas = tables.iter().map(|(name, schema)| (name.to_string(), (*schema).clone())).collect();
    weir_graph::sql::plan_view(sql, &schemas).unwrap_or_else(|error| panic!("{sql}: {error}"))
}

pub struct Driver {
    plan: Plan,
    schemas: BTreeMap<String, Schema>,
    chains: Vec<Vec<Chain>>,
    state: BTreeMap<(usize, TableId), Vec<Chunk>>,
    turn: usize,
    /// The sum of the result's changes.
    pub rows: Bag,
    pub errors: Bag,
    /// How many rows of result and of state have been emitted, before any cancel.
    pub rows_emitted: usize,
    pub state_emitted: usize,
}

impl Driver {
    pub fn view(sql: &str, tables: &[(&str, &Schema)]) -> Self {
        Self::new(plan(sql, tables), tables)
    }

    /// Maintains a table, whose writes go to `t`.
    pub fn table(schema: &Schema) -> Self {
        Self::new(Plan::for_changes(schema), &[("t", schema)])
    }

    fn new(plan: Plan, tables: &[(&str, &Schema)]) -> Self {
        let mut driver = Self {
            plan,
            schemas: tables.iter().map(|(name, schema)| (name.to_string(), (*schema).clone())).collect(),
            chains: Vec::new(),
            state: BTreeMap::new(),
            turn: 0,
            rows: Bag::new(),
            errors: Bag::new(),
            rows_emitted: 0,
            state_emitted: 0,
        };
        driver.restart(1, false);
        driver
    }

    pub fn push(&mut self, table: &str, changes: &[(Row, i64)]) {
        // A slice, as most chunks are.
        let padded = [&changes[..changes.len().min(1)], changes].concat();
        let changes = chunk(&self.schemas[table], &padded).slice(padded.len() - changes.len(), changes.len());
        self.send(|origin| match origin {
            Origin::Relation { name, columns } if name == table => Some(changes.project(columns)),
            Origin::Changes => Some(changes.clone()),
            _ => None,
        });
    }

    pub fn flush(&mut self) {
        for fragment in 0..self.chains.len() {
            for actor in 0..self.chains[fragment].len() {
                self.chains[fragment][actor].flush();
                self.drain(fragment, actor);
            }
        }
    }

    pub fn commit(&mut self, table: &str, changes: &[(Row, i64)]) {
        self.push(table, changes);
        self.flush();
    }

    /// Replaces the chains with new ones, restored from the state as of the last flush.
    pub fn restart(&mut self, actors: usize, reverse_tables: bool) {
        self.chains.clear();
        for (index, fragment) in self.plan.fragments.iter().enumerate() {
            let actors = if fragment.single { 1 } else { actors };
            let mut chains: Vec<_> = (0..actors).map(|_| Chain::new(&fragment.steps)).collect();
            let mut tables = Chain::tables(&fragment.steps);
            if reverse_tables {
                tables.reverse();
            }
            for table in tables {
                let Some(stored) = self.state.get(&(index, table.id)) else { continue };
                let shares = shares(&Chunk::concat(stored).consolidated(), &table.key, actors);
                chains.iter_mut().zip(shares).for_each(|(chain, share)| chain.restore(table.id, &share));
            }
            if let (Origin::Changes, Route::Hash(key)) = (&fragment.edges[0].from, &fragment.edges[0].route) {
                let contents = chunk(&self.plan.schema, &Vec::from_iter(self.rows.clone()));
                let shares = shares(&contents, key, actors);
                chains.iter_mut().zip(shares).for_each(|(chain, share)| chain.restore_own(&share));
            }
            self.chains.push(chains);
        }
    }

    pub fn stored_rows(&self) -> usize {
        self.state.values().map(|stored| Chunk::concat(stored).consolidated().len()).sum()
    }

    pub fn memory_bytes(&self) -> usize {
        self.chains.iter().flatten().map(Chain::memory_bytes).sum()
    }

    fn send(&mut self, changes: impl Fn(&Origin) -> Option<Chunk>) {
        for fragment in 0..self.chains.len() {
            for edge in self.plan.fragments[fragment].edges.clone() {
                let Some(changes) = changes(&edge.from) else { continue };
                let actors = self.chains[fragment].len();
                self.turn += 1;
                let shares: Vec<_> = match &edge.route {
                    Route::Any => vec![(self.turn % actors, changes)],
                    Route::Hash(key) => shares(&changes, key, actors).into_iter().enumerate().collect(),
                };
                for (actor, share) in shares {
                    self.chains[fragment][actor].push(edge.port, share);
                    self.drain(fragment, actor);
                }
            }
        }
    }

    fn drain(&mut self, fragment: usize, actor: usize) {
        while let Some(output) = self.chains[fragment][actor].step() {
            if let Output::Rows(chunk) | Output::Errors(chunk) | Output::State(_, chunk) = &output {
                assert!((1..=CHUNK_ROWS).contains(&chunk.len()) && chunk.bytes() <= 2 * CHUNK_BYTES);
                assert!(!chunk.weights().contains(&0));
            }
            match output {
                Output::Rows(changes) if fragment + 1 == self.chains.len() => {
                    let types = changes.columns().iter().map(|column| column.data_type().clone());
                    assert!(types.eq(self.plan.schema.columns.iter().map(|column| column.ty.arrow())));
                    self.rows_emitted += changes.len();
                    add(&mut self.rows, rows(&changes));
                }
                Output::Rows(changes) => self.send(|origin| {
                    matches!(origin, Origin::Fragment(from) if *from == fragment).then(|| changes.clone())
                }),
                Output::Errors(changes) => add(&mut self.errors, rows(&changes)),
                Output::State(table, changes) => {
                    self.state_emitted += changes.len();
                    self.state.entry((fragment, table)).or_default().push(changes);
                }
                Output::Nothing => {}
            }
        }
    }
}

fn shares(rows: &Chunk, key: &[usize], actors: usize) -> Vec<Chunk> {
    let hashes = Key::Columns(key.to_vec()).hashes(rows);
    let mask = |actor| hashes.iter().map(|hash| owner(*hash, actors) == actor).collect::<Vec<_>>();
    (0..actors).map(|actor| rows.filter(&mask(actor).into())).collect()
}
