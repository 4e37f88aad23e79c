//! Watches a table's partitions. The log has no trace of the rows that come or go with one.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::connection::Connection;
use super::table::Table;

/// Each partition's oid, and the transaction that attached it: one that leaves and comes back is another.
pub(super) type Partitions = BTreeSet<(u32, u32)>;

/// What is said of a table that has lost one.
pub(super) const GONE: &str = "had a partition dropped or detached";

/// Unlike `pg_partition_tree`, this sees the catalog at the connection's snapshot.
const TREE: &str = "
    with recursive tree(id, attached) as (
        select $1::oid, null::text
        union all select i.inhrelid, i.xmin::text from tree join pg_inherits i on i.inhparent = tree.id
            join pg_class c on c.oid = i.inhrelid and c.relispartition)";

/// One that was created as a partition got its row type in the transaction that attached it.
const LIST: &str = "
    select id, attached, id::regclass, t.xmin::text = attached
    from tree join pg_type t on t.typrelid = id where attached is not null";

/// A partition's changes are logged by its own replica identity, whatever that of the table is.
const UNFIT: &str = "
    , members as (
        select c.*, id, attached, (
            select array_agg(attname order by attname) from pg_index i
                join pg_attribute a on attrelid = indrelid and attnum = any (indkey)
            where indrelid = id and case relreplident when 'i' then indisreplident when 'n' then false else indisprimary end
        ) as key from tree join pg_class c on c.oid = id)
    select id::regclass, relkind = 'r' and relpersistence = 'p' from members
    where relkind <> 'p' and (relkind <> 'r' or relpersistence <> 'p'
        or relreplident <> 'f' and (key = (select key from members where attached is null)) is not true)";

/// The partitions of `table`, at every level.
pub(super) fn list(sql: &mut Connection, table: &Table) -> Result<Partitions> {
    let rows = sql.query(&format!("{TREE}{LIST}"), &[&table.oid.to_string()])?;
    rows.iter()
        .filter_map(|row| row.first_chunk())
        .map(|[oid, attached]| Ok((oid.parse()?, attached.parse()?)))
        .collect()
}

/// Fails if a partition's changes cannot be followed. Publishing such a one can make the server refuse its updates.
pub(super) fn check_fit(sql: &mut Connection, table: &Table) -> Result<()> {
    match &sql.query(&format!("{TREE}{UNFIT}"), &[&table.oid.to_string()])?.concat()[..] {
        [name, is_logged, ..] if is_logged == "t" => {
            bail!(
                "the partition {name} lacks the table's key in the log; run: alter table {name} replica identity full"
            )
        }
        [name, ..] => bail!("the partition {name} is unlogged or foreign, so its changes cannot be followed"),
        [] => Ok(()),
    }
}

/// Adds the new ones to those that are `known`, or says how rows have come or gone with one.
pub(super) fn follow(sql: &mut Connection, table: &Table, known: &mut Partitions) -> Result<Option<String>> {
    let mut found = Partitions::new();
    for row in sql.query(&format!("{TREE}{LIST}"), &[&table.oid.to_string()])? {
        let [oid, attached, name, was_created] = &row[..] else { continue };
        let partition = (oid.parse()?, attached.parse()?);
        if !known.contains(&partition) && was_created == "f" && has_older_rows(sql, table, oid, attached)? {
            return Ok(Some(format!("had the partition {name} attached with rows in it")));
        }
        found.insert(partition);
    }
    known.extend(&found);
    Ok((*known != found).then(|| GONE.into()))
}

/// It is asked of the table, since the partition may have another owner.
fn has_older_rows(sql: &mut Connection, table: &Table, oid: &str, transaction: &str) -> Result<bool> {
    let bounds =
        sql.query("select coalesce(pg_get_partition_constraintdef($1::oid), 'true')", &[oid])?.concat().concat();
    let older =
        format!("select from {} where ({bounds}) and tableoid = $1::oid and age(xmin) > age($2::xid)", table.name);
    Ok(!sql.query(&format!("select 1 where exists ({older})"), &[oid, transaction])?.is_empty())
}
