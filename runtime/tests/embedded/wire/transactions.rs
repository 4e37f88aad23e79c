//! What a transaction sees, and what others see of it.

use futures::FutureExt;
use weir::sql::{Statement, Then};

use super::raw::{Raw, tags};
use super::{Served, ask, assert_refused};
use crate::support::{TABLE, fill, put, read_through, view};

const BAG: &str = "[tables.bag]\ncolumns = 'a int'\n";

#[tokio::test]
async fn its_writes_are_its_own_until_they_commit_in_one_epoch() {
    let served = Served::start(&[TABLE, BAG, &view("n", "select count(*) from t")]).await;
    let (client, other) = (served.connect().await, served.connect().await);
    ask(&client, "insert into bag values (1), (1), (2)").await;
    let before = fill(&served.weir, 1..4).await;

    for sql in [
        "begin",
        "insert into t values (3, 0, 30), (4, 0, 40), (5, 0, 50)",
        "update t set v = v + 1 where id in (1, 4)",
        "delete from t where id in (2, 5)",
        "insert into bag values (1), (3)",
        "update bag set a = a + 1 where a < 3",
    ] {
        ask(&client, sql).await;
    }
    let both = "select id, v from t union all select 0, a from bag order by 1, 2";
    let after = ["0|2", "0|2", "0|2", "0|3", "0|3", "1|2", "3|30", "4|41"];
    assert_eq!(ask(&client, both).await, after);
    assert_eq!(client.query_one("select v from t where id = $1", &[&3_i64]).await.unwrap().get::<_, i64>(0), 30);
    assert_eq!(ask(&other, both).await, ["0|1", "0|1", "0|2", "1|1", "2|1", "3|1"]);
    ask(&client, "commit").await;
    assert_eq!(ask(&other, both).await, after);

    let (last, mut epochs) = (served.weir.status().await.epoch, Vec::new());
    for table in ["t", "bag"] {
        let mut changes = served.weir.subscribe(table).since(before).await.unwrap();
        epochs.extend(read_through(&mut changes, last).await.unwrap().into_iter().map(|(epoch, ..)| epoch));
    }
    epochs.dedup();
    assert_eq!(epochs.len(), 1);
}

#[tokio::test]
async fn what_is_rolled_back_or_fails_is_never_applied() {
    let served = Served::start(&[TABLE, &view("n", "select count(*) from t")]).await;
    let client = served.connect().await;
    ask(&client, "begin; set application_name = 'x'; insert into t values (1); rollback").await;
    assert_eq!(ask(&client, "show application_name").await, [""]);
    for (sql, state, words) in [
        ("select * from n", "0A000", "this transaction's writes"),
        ("create table u (a int)", "25001", "transaction"),
        ("set transaction read only; delete from t", "25006", "read-only"),
        ("selec", "42601", "selec"),
    ] {
        ask(&client, "begin; insert into t values (2)").await;
        assert_refused(&client, sql, state, words).await;
        assert_refused(&client, "select 1", "25P02", "rolled back").await;
        ask(&client, "commit").await;
    }
    ask(&served.connect().await, "begin; insert into t values (3)").await;
    assert_refused(&client, "begin isolation level serializable", "0A000", "isolation").await;

    ask(&client, "begin; insert into t values (4); savepoint s; insert into t values (5)").await;
    assert_refused(&client, "select 1 / 0", "22012", "zero").await;
    ask(&client, "rollback to s; set local statement_timeout = '1h'; insert into t values (6); release s; commit")
        .await;
    assert_eq!(ask(&client, "select id from t order by 1; show statement_timeout").await, ["4", "6", "0"]);
}

#[tokio::test]
async fn it_fails_if_a_row_that_it_changes_has_changed() {
    let served = Served::start(&[TABLE, BAG]).await;
    let (client, other) = (served.connect().await, served.connect().await);
    fill(&served.weir, 1..3).await;
    ask(&client, "begin; update t set v = v + 1 where id = 1").await;
    put(&served.weir, 2, 0, 7).await;
    ask(&client, "commit; begin; update t set v = v + 1 where id = 1").await;
    put(&served.weir, 1, 0, 9).await;
    assert_refused(&client, "commit", "40001", "`t`").await;
    assert_eq!(ask(&client, "select v from t order by id").await, ["9", "7"]);

    ask(&client, "insert into bag values (1); commit; begin; update bag set a = 2").await;
    ask(&other, "update bag set a = 3").await;
    assert_refused(&client, "commit", "40001", "`bag`").await;
    assert_eq!(ask(&client, "select * from bag").await, ["3"]);
}

#[tokio::test]
async fn all_before_a_sync_is_one_transaction() {
    let served = Served::start(&[TABLE]).await;
    let mut raw = Raw::log_in(served.address).await;
    let bind = |id: u8| [&b"\0\0\0\0\0\x01\0\0\0\x01"[..], &[id], b"\0\0"].concat();
    let (parse, execute, sync) =
        ((b'P', &b"\0insert into t values ($1)\0\0\0"[..]), (b'E', &[0; 5][..]), (b'S', &[][..]));
    for (second, replies, count) in [(b'x', "12C2EZ", "0"), (b'2', "12C2C2CZ", "3")] {
        raw.send(&[
            parse,
            (b'B', &bind(b'1')),
            execute,
            (b'B', &bind(second)),
            execute,
            (b'B', &bind(b'3')),
            execute,
            sync,
        ])
        .await;
        assert_eq!(tags(&raw.through('Z').await), replies);
        assert_eq!(ask(&served.connect().await, "select count(*) from t").await, [count]);
    }
}

#[tokio::test]
async fn a_statement_that_is_dropped_fails_its_transaction() {
    let served = Served::start(&[TABLE]).await;
    let (mut session, endless) = (served.weir.session(), "select count(*) from generate_series(1, 1000000000000)");
    let [insert, endless] = &Statement::parse(&format!("insert into t values (1); {endless}")).unwrap()[..] else {
        panic!()
    };
    session.execute(insert, &[], Then::More).await.unwrap();
    assert!(session.run_parsed(std::slice::from_ref(endless), &[], 100).now_or_never().is_none());
    session.finish().await.unwrap();
    assert_eq!(ask(&served.connect().await, "select count(*) from t").await, ["0"]);
}

#[tokio::test]
async fn a_row_is_not_moved_onto_one_that_came_meanwhile() {
    let served = Served::start(&[TABLE]).await;
    let client = served.connect().await;
    put(&served.weir, 1, 0, 10).await;
    ask(&client, "begin; update t set id = 2 where id = 1").await;
    put(&served.weir, 2, 0, 20).await;
    assert_refused(&client, "commit", "40001", "another write").await;
    assert_eq!(ask(&client, "select id, v from t order by id").await, ["1|10", "2|20"]);
}
