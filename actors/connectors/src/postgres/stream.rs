//! The thread that reads a slot, and leaves each table's changes at the hub. It connects again for as long as it lives.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::changes::TableChanges;
use super::connection::{Connection, Copied, POLL, SILENCE};
use super::hub::{Hub, Member, Standing};
use super::pgoutput::{self, Message, show_lsn};
use super::slot::{self, Snapshot};
use super::table::Table;
use super::{Lsn, partitions, quoted};

/// With this much waiting for a barrier, the stream waits too.
pub(super) const BACKLOG_BYTES: usize = 12 << 20;

/// Small transactions are gathered for this long, so that they are decoded together.
const GATHERING: Duration = Duration::from_millis(10);

/// How often the server is told what may be forgotten, and asked how far it has come.
const STATUS_INTERVAL: Duration = Duration::from_millis(500);

/// How often the catalog is asked whether the tables are still the ones that were copied.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

const RETRY_POLLS: usize = 10;

pub(super) fn run(hub: &Hub) {
    while !hub.stop.is_set() {
        let standing = match Stream::open(hub).and_then(|mut stream| stream.follow()) {
            Ok(stuck) => stuck,
            Err(error) => Standing::Failed(format!("{error:#}")),
        };
        let mut state = hub.state();
        state.rewind();
        state.standing = standing;
        drop(state);
        (0..RETRY_POLLS).take_while(|_| !hub.stop.is_set()).for_each(|_| std::thread::sleep(POLL));
    }
}

struct Stream<'a> {
    hub: &'a Hub,
    connection: Connection,
    sql: Connection,
    tables: Vec<TableChanges<'a>>,
    /// The end of the log at the start. Transactions before it may be from before a column was added.
    start_end: Lsn,
    /// The transaction that is being read.
    current: Option<Lsn>,
    /// The tables described since the last change. For a change to a partition, that is its table and then itself.
    described: Vec<u32>,
    /// Every transaction before this has been read.
    read: Lsn,
    last_handed_in: Instant,
    last_status: Instant,
    last_heard: Instant,
    last_checked: Instant,
}

impl<'a> Stream<'a> {
    fn open(hub: &'a Hub) -> Result<Self> {
        let mut sql = Connection::open(&hub.url, &hub.stop)?;
        let start_end = slot::log_end(&mut sql)?;
        let find = |member: &Member| find_table(&mut sql, member).with_context(|| format!("source `{}`", member.name));
        let tables = hub.members.iter().map(find).collect::<Result<Vec<_>>>()?;
        let read = prepare(hub, &mut sql, &tables, start_end)?;
        let mut connection = Connection::replication(&hub.url, &hub.stop)?;
        let (slot, from) = (&hub.slot, show_lsn(read));
        connection.start_copy(&format!(
            "START_REPLICATION SLOT {} LOGICAL {from} (proto_version '1', publication_names '{slot}')",
            quoted(slot)
        ))?;
        let tables: Vec<_> = tables
            .into_iter()
            .enumerate()
            .map(|(place, table)| TableChanges::new(hub, place, table))
            .collect::<Result<_>>()?;
        tables.iter().try_for_each(|table| table.check_unchanged(&mut sql))?;
        let (mut state, now) = (hub.state(), Instant::now());
        (state.reached, state.goal) = (Some(read), state.goal.max(start_end));
        // A bad row is known to be behind it only once it has read on.
        if !matches!(state.standing, Standing::Stuck(..)) {
            state.standing = Standing::Streaming;
        }
        Ok(Self {
            hub,
            connection,
            sql,
            tables,
            start_end,
            current: None,
            described: Vec::new(),
            read,
            last_handed_in: now,
            last_status: now,
            last_heard: now,
            last_checked: now,
        })
    }

    /// Reads until a bad row is met.
    fn follow(&mut self) -> Result<Standing> {
        self.send_status()?;
        loop {
            // If the job is stopping, this is the last chance to tell the server of its commit.
            let is_due = self.step().inspect_err(|_| drop(self.send_status()))?;
            if is_due && let Some(stuck) = self.hand_in()? {
                return Ok(stuck);
            }
        }
    }

    /// Takes one message, and says whether what has been read should be handed in.
    fn step(&mut self) -> Result<bool> {
        let message = match self.connection.copied()? {
            Copied::Data(data) => Message::parse(data).context("the server sent a damaged change")?,
            Copied::Done => bail!("the server ended the stream"),
            Copied::Quiet => {
                ensure!(self.last_heard.elapsed() < SILENCE, "the server has been silent for {SILENCE:?}");
                return Ok(true);
            }
        };
        let lsn = self.current.unwrap_or(self.read);
        match message {
            Message::Keepalive { sent, wants_reply } => {
                self.read = self.read.max(self.current.map_or(sent, |_| 0));
                self.last_heard = Instant::now();
                if wants_reply {
                    self.send_status()?;
                }
            }
            Message::Begin { commit } => self.current = Some(commit),
            Message::Commit { end } => {
                (self.current, self.read, self.last_heard) = (None, self.read.max(end), Instant::now())
            }
            Message::Relation { oid, columns } => {
                self.described.push(oid);
                for table in self.tables.iter().filter(|table| table.is(oid)) {
                    table.check(&mut self.sql)?;
                }
                self.tables
                    .iter_mut()
                    .filter(|table| table.is(oid))
                    .try_for_each(|table| table.describe(&columns, lsn, self.start_end))?;
            }
            Message::Change { oid, old, new } => {
                if let [.., _, partition] = std::mem::take(&mut self.described)[..] {
                    let mut tables = self.tables.iter().filter(|table| table.is(oid));
                    tables.try_for_each(|table| table.check_partition(partition, lsn))?;
                }
                self.tables
                    .iter_mut()
                    .filter(|table| table.is(oid))
                    .try_for_each(|table| table.add(lsn, old.as_ref(), new.as_ref()))?;
                if self.tables.iter().any(TableChanges::is_full) {
                    self.last_heard = Instant::now();
                    return Ok(true);
                }
            }
            Message::Truncate { oids } => {
                self.described.clear();
                self.tables
                    .iter_mut()
                    .filter(|table| oids.iter().any(|oid| table.is(*oid)))
                    .for_each(|table| table.truncate(lsn));
                return Ok(true);
            }
            Message::Other => {}
        }
        Ok(self.current.is_none() && self.last_handed_in.elapsed() >= GATHERING)
    }

    /// Leaves what has been read at the hub, and waits until that has room for more. A bad row ends it all.
    fn hand_in(&mut self) -> Result<Option<Standing>> {
        if self.last_checked.elapsed() >= CHECK_INTERVAL {
            self.tables.iter().try_for_each(|table| table.check(&mut self.sql))?;
            self.last_checked = Instant::now();
        }
        let bad = self.tables.iter_mut().map(TableChanges::hand_in).collect::<Result<Vec<_>>>()?;
        let first_bad =
            bad.into_iter().enumerate().filter_map(|(place, bad)| Some((place, bad?))).min_by_key(|(_, (lsn, _))| *lsn);
        let mut state = self.hub.state();
        if let Some((place, (lsn, stuck))) = first_bad {
            state.reached = state.reached.max(Some(lsn));
            return Ok(Some(Standing::Stuck(place, stuck)));
        }
        if state.reached < Some(self.read) {
            (state.reached, state.standing) = (Some(self.read), Standing::Streaming);
        }
        drop(state);
        self.last_handed_in = Instant::now();
        loop {
            let state = self.hub.state();
            let is_short = self.read < state.goal;
            let is_held = self.hub.backlog(&state) >= BACKLOG_BYTES || (self.hub.once && !is_short);
            drop(state);
            if self.hub.stop.is_set() || self.last_status.elapsed() >= if is_short { POLL } else { STATUS_INTERVAL } {
                self.send_status()?;
            }
            ensure!(!self.hub.stop.is_set(), "the job is stopping");
            if !is_held {
                return Ok(None);
            }
            std::thread::sleep(GATHERING);
            self.last_heard = Instant::now();
        }
    }

    fn send_status(&mut self) -> Result<()> {
        self.last_status = Instant::now();
        let held = self.hub.state().held().unwrap_or(0).min(self.read);
        self.connection.send_copied(&pgoutput::status(self.read, held, true))
    }
}

/// Finds a source's table, and checks that it still fits. That comes before it is published, which could otherwise
/// make the server refuse its updates.
fn find_table(sql: &mut Connection, member: &Member) -> Result<Table> {
    let table = Table::find(sql, &member.table)?;
    let names = table.names_of(&member.rules.columns).context("reset the source, or change its `columns`")?;
    let own: BTreeSet<_> = member.rules.key.iter().map(|column| &names[*column]).collect();
    let theirs: BTreeSet<_> =
        table.identity()?.into_iter().flatten().map(|column| &table.columns[column].name).collect();
    ensure!(
        own == theirs,
        "its key is {own:?}, but that of {} is {theirs:?}; reset the source, or change its `primary_key`",
        table.name
    );
    if table.is_partitioned {
        partitions::check_fit(sql, &table)?;
    }
    Ok(table)
}

/// Sees to it that the slot and the publication are there, and returns where to read from.
fn prepare(hub: &Hub, sql: &mut Connection, tables: &[Table], log_end: Lsn) -> Result<Lsn> {
    let state = hub.state();
    let begun: Vec<_> = (0..tables.len()).filter(|place| state.seats[*place].progress.is_some()).collect();
    let from = state.reached.or(state.held());
    drop(state);
    let (slot, published) = (&hub.slot, slot::published(sql, &hub.slot)?);
    let reset = |places: &[usize]| {
        let names: Vec<_> = places.iter().map(|place| format!("`{}`", hub.members[*place].name)).collect();
        format!(
            "so changes are missing\nhelp: copy the tables again, with `weir job FILE NAME reset` for {}",
            names.join(", ")
        )
    };
    if let Some(from) = from {
        match slot::confirmed(sql, slot)? {
            None => bail!("the replication slot {slot} is gone, or has lost its log, {}", reset(&begun)),
            Some(at) if at > from => bail!(
                "the replication slot {slot} is at {}, ahead of the store at {}, {}",
                show_lsn(at),
                show_lsn(from),
                reset(&begun)
            ),
            Some(_) if from > log_end => bail!(
                "the server's log ends at {}, behind the store at {}, {}",
                show_lsn(log_end),
                show_lsn(from),
                reset(&begun)
            ),
            Some(_) => {}
        }
    }
    if let Some(place) = begun.iter().find(|place| !published.contains(&tables[**place].oid)) {
        bail!("{} was dropped or taken out of the publication {slot}, {}", tables[*place].name, reset(&[*place]));
    }
    if published != tables.iter().map(|table| table.oid).collect() {
        slot::publish(sql, slot, tables.iter())?;
    }
    if let Some(from) = from {
        return Ok(from);
    }
    // Nothing has been read from any slot of this name.
    slot::drop_slot(sql, slot)?;
    let snapshot = Arc::new(Snapshot::of_new_slot(&hub.url, slot, false, &hub.stop)?);
    hub.state()
        .seats
        .iter_mut()
        .for_each(|seat| (seat.held, seat.snapshot) = (Some(snapshot.lsn), Some(snapshot.clone())));
    Ok(snapshot.lsn)
}
