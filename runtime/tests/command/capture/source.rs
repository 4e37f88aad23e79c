//! Each kind of value and of change.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::{Database, assert_fails, graph, source};
use crate::harness::{Folder, assert_mentions, finish, until};

/// Text that does not compress, and so is stored out of line.
const TOASTED: &str = "(select string_agg(md5(n::text), '') from generate_series(1, 500) n)";

#[test]
#[ignore = "needs PostgreSQL"]
fn values_are_the_same_from_the_copy_and_from_the_log() {
    let values = r#"true, -2, 1.5, 'NaN', 12.50, 1e-9, E'a\tb\n\\N', '\x00ff', '2026-02-03', '13:05:00.25',
        '2026-02-03 13:05+01', '1 year 2 days 03:04:05', '{"a": [1]}', '{"x,y",NULL}', '00000000-0000-0000-0000-000000000001', 'ok'"#;
    let database = Database::new(&format!(
        "create type mood as enum ('ok');
        alter database postgres set datestyle = 'German'; alter database postgres set timezone = 'Asia/Kolkata';
        create table t (id int primary key, a bool, b smallint, c real, d float8, e numeric(6,2), f numeric, g text,
            h bytea, i date, j time, k timestamptz, l interval, m jsonb, n text[], o uuid, p mood);
        insert into t values (1, {values})"
    ));
    let folder = database.graph(&[&source("t")]);
    let weir = folder.start();
    weir.until_rows("select count(*) from t", &json!([[1]]));
    database.run(&format!("insert into t values (2, {values}); insert into t values (3)"));
    let row = |id| {
        json!([
            id, true, -2, 1.5, "NaN", "12.50", "0.000000001", "a\tb\n\\N", "\\x00ff", "2026-02-03", "13:05:00.25",
            "2026-02-03T12:05:00Z", "P1Y2DT3H4M5S", {"a": [1]}, ["x,y", null], "00000000-0000-0000-0000-000000000001", "ok"
        ])
    };
    weir.until_rows("select * from t where a order by id", &json!([row(1), row(2)]));
    weir.until_rows("select id, g, n from t where a is null", &json!([[3, null, null]]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_kind_of_change_is_followed() {
    let database = Database::new(&format!(
        "create table keyed (id int primary key, n int, big text);
        create table plain (like keyed); alter table plain replica identity full;
        create table parted (like keyed including all) partition by range (id);
        create table low partition of parted for values from (0) to (10); create table high partition of parted default;
        insert into keyed select n, 0, {TOASTED} from generate_series(1, 3) n;
        insert into plain table keyed; insert into plain table keyed; insert into parted table keyed"
    ));
    let tables = ["keyed", "plain", "parted"];
    let folder = database.graph(&tables.map(source).each_ref().map(String::as_str));
    let weir = folder.start();
    for change in [
        "select from @",
        "update @ set n = n + 1",
        "update @ set id = 20 where id = 1",
        "insert into @ values (4, 0, (select max(big) from @)); update @ set n = 7 where id = 4",
        "delete from @ where (tableoid, ctid) in (select tableoid, ctid from @ where id = 2 limit 1)",
        "insert into @ values (5, 0); truncate @; insert into @ values (6, 0)",
        "begin; insert into @ values (7); savepoint s; insert into @ values (8); rollback to s; commit",
    ] {
        for table in tables {
            database.run(&change.replace('@', table));
            database.until_same(&weir, &format!("select id, n, md5(big) from {table} order by id"));
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_that_come_or_go_with_a_partition_fail_the_source_and_a_new_partition_does_not() {
    let database = Database::new(
        "create table t (id int primary key) partition by list (id); create table one partition of t for values in (1);
        create table three (like t); create table four (like t); insert into t values (1); insert into four values (4)",
    );
    let folder = database.graph(&[&source("t")]);
    folder.succeeds("run", &["--once"]);
    database.run(
        "create table two partition of t for values in (2); alter table t attach partition three for values in (3)",
    );
    database.run("insert into t values (2), (3)");
    folder.succeeds("run", &["--once"]);
    assert_eq!(folder.rows("select id from t order by id"), json!([[1], [2], [3]]));

    database.run("drop table two");
    let weir = folder.start();
    assert_fails(&weir, "t", &["partition dropped or detached", "reset"]);
    folder.succeeds("job", &["t", "reset"]);
    database.until_same(&weir, "select id from t order by id");
    database.run("alter table t attach partition four for values in (4)");
    assert_fails(&weir, "t", &["four attached with rows", "reset"]);
    drop(weir);
    for change in [
        "alter table t detach partition one; delete from one; alter table t attach partition one for values in (1)",
        "create table five partition of t for values in (5); insert into t values (5); drop table five",
    ] {
        let weir = folder.start();
        folder.succeeds("job", &["t", "reset"]);
        database.until_same(&weir, "select id from t order by id");
        drop(weir);
        folder.succeeds("run", &["--once"]);
        database.run(change);
        assert_mentions(&folder.fails(1, "run", &["--once"]), &["partition dropped or detached"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_partition_that_cannot_be_followed_is_refused_before_it_is_published() {
    let database = Database::new(
        "create table t (n int) partition by list (n); alter table t replica identity full;
        create table one partition of t default; insert into t values (1)",
    );
    let folder = database.graph(&[&source("t")]);
    for (change, cause) in [
        ("select", "one replica identity full"),
        ("update t set n = 2; alter table one add primary key (n)", "one replica identity full"),
        ("alter table one replica identity full, set unlogged", "unlogged"),
    ] {
        database.run(change);
        assert_mentions(&folder.fails(1, "run", &["--once"]), &[cause]);
    }
    database.run("alter table one set logged");
    folder.succeeds("run", &["--once"]);
    assert_eq!(folder.rows("select n from t"), json!([[2]]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_single_run_finishes_a_copy_that_was_begun_before() {
    let database = Database::new("create table t (id int primary key); insert into t select generate_series(1, 400)");
    let folder = database.graph(&[&source("t"), "rate_limit = 1\n"]);
    let weir = folder.start();
    weir.until_rows("select count(*) > 0 from t", &json!([[true]]));
    drop(weir);
    folder.set_graph(&graph(&[&source("t")]));
    folder.succeeds("run", &["--once"]);
    assert_eq!(folder.rows("select count(*) from t"), json!([[400]]));
    database.run("alter table t add z int default 3");
    folder.succeeds("run", &["--once"]);
    assert_eq!(folder.rows("select sum(z) from t"), json!([[1200]]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_larger_than_memory_is_one_epoch_over_all_its_tables() {
    let database =
        Database::new("create table a (id int primary key, pad text); create table b (like a including all)");
    let both = "[views.counts]\nsql = 'select (select count(*) from a) as a, (select count(*) from b) as b'\n";
    let folder = database.graph(&["memory_limit = '32MiB'\n", &source("a"), &source("b"), both]);
    let weir = folder.start();
    database.run("insert into a values (0); insert into b values (0)");
    weir.until_rows("select * from counts", &json!([[1, 1]]));
    let since = weir.job("counts")["epoch"].to_string();
    database.run("insert into a select n, repeat('x', 1000) from generate_series(1, 40000) n; insert into b select * from a where id > 0");
    weir.until_rows("select * from counts", &json!([[40001, 40001]]));
    let changes = folder.succeeds("tail", &["counts", "--no-follow", "--since", &since]);
    assert_eq!(changes.matches("\"diff\"").count(), 2, "{changes}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_column_and_a_table_can_be_added_while_it_runs() {
    let database = Database::new("create table t (id int primary key); create table u (like t including all)");
    let folder = database.graph(&[&source("t"), "columns = 'id int primary key'\n"]);
    let weir = folder.start();
    database.run("insert into t values (1); insert into u values (1)");
    database.until_same(&weir, "select id from t");
    database.run("alter table t add v text default 'old'; insert into t values (2, 'new')");
    database.until_same(&weir, "select id from t order by id");

    folder.set_graph(&graph(&[&source("t"), "columns = 'id int primary key, v text'\n", &source("u")]));
    folder.succeeds("apply", &[]);
    database.run("insert into t values (3, 'newer'); insert into u values (2)");
    database.until_same(&weir, "select id, v from t order by id");
    database.until_same(&weir, "select id from u order by id");
    assert_eq!(database.run("select count(*) from pg_replication_slots where not temporary"), "1");

    database.run("alter table t drop v; insert into t values (4)");
    assert_fails(&weir, "t", &["column `v`"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_whose_updates_would_break_is_refused_before_it_is_published() {
    let database = Database::new("create table t (n int); insert into t values (1)");
    let error = database.graph(&[&source("t")]).fails(2, "run", &["--once"]);
    assert_mentions(&error, &["replica identity full"]);
    database.run("update t set n = 2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_and_scram_are_checked_and_the_password_is_never_shown() {
    let database = Database::new(
        "create table t (id int primary key); insert into t values (1);
        create user reader superuser password 'hunter2'; ",
    );
    let openssl = |arguments: &str| finish(database.as_owner("openssl").args(arguments.split(' ')), 0);
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    openssl(&format!("{new} -subj /CN=root -keyout data/root.key -out data/root.crt"));
    openssl(&format!("{new} -subj /CN=other -keyout data/other.key -out data/other.crt"));
    openssl(&format!(
        "{new} -subj /CN=server -keyout data/server.key -out data/server.crt -CA data/root.crt -CAkey data/root.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    ));
    database.run("alter system set ssl = on");
    let rules = "host all weir 127.0.0.1/32 trust\nhostssl all reader 127.0.0.1/32 scram-sha-256\n";
    fs::write(database.path("pg_hba.conf"), rules).unwrap();
    database.kill();
    database.start();

    let folder = |password: &str, root: &str| {
        let (user, root) = (database.url().replace("weir@", &format!("reader:{password}@")), database.path(root));
        let url = format!("{user}?sslmode=verify-full&sslrootcert={}", root.display());
        Folder::new(&graph(&[&source("t")])).with_variable("DB", &url)
    };
    let good = folder("hunter2", "root.crt");
    good.succeeds("run", &["--once"]);
    assert_eq!(good.rows("select * from t"), json!([[1]]));
    assert!(
        good.stored_files().iter().all(|file| !String::from_utf8_lossy(&fs::read(file).unwrap()).contains("hunter2"))
    );
    for (password, root, cause) in [("hunter3", "root.crt", "password"), ("hunter2", "other.crt", "certificate")] {
        let error = folder(password, root).fails(2, "run", &["--once"]);
        assert!(error.contains(cause) && !error.contains("hunter"), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_example_keeps_its_table() {
    let (database, example) =
        (Database::new("select"), Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/postgres-cdc"));
    finish(Command::new("psql").arg(database.url()).arg("--file").arg(example.join("shop.sql")), 0);
    let folder = Folder::new("").with_variable("SHOP_DB", &database.url());
    folder.set_graph(&format!("listen = '127.0.0.1:0'\n{}", fs::read_to_string(example.join("shop.toml")).unwrap()));
    let _weir = folder.start();
    database.run("insert into orders (customer, total) values (2, 100)");
    until("the table is there", || database.run("select to_regclass('spend')") == "spend");
    until("it is up to date", || {
        database.run("select name, orders, total from spend order by 1") == "Ada|2|42.50\nGrace|2|145.00"
    });
}
