//! Watches a table's partitions. The log has no trace of the rows that come or go with one.

use std::collections::BTreeSet;

use anyhow::Result;

use super::connection::Connection;

/// Unlike `pg_partition_tree`, this sees the catalog at the connection's snapshot. A partition that was made as one got
/// its row type in the transaction that attached it.
const LIST: &str = "
    with recursive tree(id, attached) as (
        select $1::oid, null::text
        union all select i.inhrelid, i.xmin::text from tree join pg_inherits i on i.inhparent = tree.id
            join pg_class c on c.oid = i.inhrelid and c.relispartition)
    select id, id::regclass, case when t.xmin::text <> attached then attached end
    from tree join pg_type t on t.typrelid = id where attached is not null";

/// The oids of the partitions of the table `oid`, at every level.
pub(super) fn list(sql: &mut Connection, oid: u32) -> Result<BTreeSet<u32>> {
    sql.query(LIST, &[&oid.to_string()])?.iter().flat_map(|row| row.first()).map(|oid| Ok(oid.parse()?)).collect()
}

/// Adds the new ones to those that are `known`, or says how rows have come or gone with one.
pub(super) fn follow(sql: &mut Connection, oid: u32, known: &mut BTreeSet<u32>) -> Result<Option<String>> {
    let mut found = BTreeSet::new();
    for row in sql.query(LIST, &[&oid.to_string()])? {
        let [oid, name, attached] = &row[..] else { continue };
        let oid = oid.parse()?;
        if !known.contains(&oid) && !attached.is_empty() {
            // The server has quoted the name.
            let older = format!("select 1 from {name} where age(xmin) > age($1::xid) limit 1");
            if !sql.query(&older, &[attached])?.is_empty() {
                return Ok(Some(format!("had the partition {name} attached with rows in it")));
            }
        }
        found.insert(oid);
    }
    known.extend(&found);
    Ok((*known != found).then(|| "had a partition dropped or detached".into()))
}
