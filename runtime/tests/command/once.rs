//! `weir run --once`, and reading what it leaves.

use std::process::Stdio;

use serde_json::json;

use crate::harness::{Folder, assert_mentions, finish, parse};

const GRAPH: &str = "[sources.pay]\ntype = 'file'\npath = 'pay.csv'\n";
const VIEW: &str = "[views.v]\nsql = 'select name, amount from pay'\n";

fn paid(csv: &str) -> Folder {
    let folder = Folder::new(&format!("{GRAPH}{VIEW}"));
    folder.put("pay.csv", csv);
    folder
}

#[test]
fn it_logs_inferred_columns_and_prints_each_view() {
    let folder = paid("name,amount\nb,20\n\"a\x1b[2J\nz\",1000\n,3\n");
    let (summary, log) = finish(&mut folder.command("run", &["--once"]), 0);
    assert_mentions(&log, &["inferred the columns of `pay`: name text, amount bigint"]);
    assert!(!log.contains("listening") && !log.contains('\x1b'), "{log}");
    let expected = [
        r"v: 3 rows",
        r" name          │ amount",
        r"───────────────┼────────",
        r" a\u001b[2J\nz │   1000",
        r" b             │     20",
        r" NULL          │      3",
    ];
    assert_eq!(summary.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_query_is_written_in_each_format() {
    let folder = paid("name,amount\n\"a,b\",1\n\"\",2\n,3\n");
    assert_mentions(&folder.fails(1, "query", &["select 1"]), &["no store", "weir run"]);
    assert!(!folder.path("graph.weir").exists());
    folder.succeeds("run", &["--once"]);

    let query = |format| folder.succeeds("query", &["--format", format, "-- all\nselect * from v order by amount"]);
    assert_eq!(query("csv"), "name,amount\n\"a,b\",1\n\"\",2\n,3\n");
    assert_eq!(query("table").lines().count(), 5);
    let reply = parse(&query("json"));
    assert_eq!(reply["columns"], json!([{ "name": "name", "type": "text" }, { "name": "amount", "type": "bigint" }]));
    assert_eq!(reply["rows"], json!([["a,b", 1], ["", 2], [null, 3]]));
    assert_mentions(&folder.fails(2, "query", &["select amuont from v"]), &["amuont", "amount"]);
}

#[test]
fn a_failed_job_is_named_and_the_rest_is_kept() {
    let folder = Folder::new(&format!("{GRAPH}columns = 'name text, amount int'\n{VIEW}"));
    folder.put("pay.csv", "name,amount\na,1\nb,dozen\nc,3\n");
    assert_mentions(&folder.fails(1, "run", &["--once"]), &["source `pay` failed", "pay.csv", "line 3", "dozen"]);
    assert_eq!(folder.rows("select name from v"), json!([["a"]]));

    folder.set_graph(&format!("{GRAPH}columns = 'name text, amount int'\non_error = 'skip'\n{VIEW}"));
    assert_mentions(&finish(&mut folder.command("run", &["--once"]), 0).1, &["`pay` skipped 1 record", "weir_errors"]);
}

#[test]
fn a_scan_at_rate_zero_is_named_and_not_waited_for() {
    let folder = paid("name,amount\na,1\n");
    folder.succeeds("run", &["--once"]);
    folder.set_graph(&format!("{GRAPH}{VIEW}[views.held]\nsql = 'select name from pay'\nbackfill.rate_limit = 0\n"));
    assert_mentions(&folder.fails(1, "run", &["--once"]), &["view `held` is paused"]);
}

#[test]
fn rows_are_dropped_only_when_allowed() {
    let folder = paid("name,amount\na,1\n");
    folder.succeeds("run", &["--once"]);
    folder.set_graph(GRAPH);
    assert_mentions(&folder.fails(2, "run", &["--once"]), &["--allow-drop"]);
    assert_eq!(folder.rows("select amount from v"), json!([[1]]));
    folder.succeeds("run", &["--once", "--allow-drop", "v"]);
    folder.fails(2, "query", &["select * from v"]);
}

#[test]
fn a_stdout_sink_has_stdout_to_itself() {
    let folder = paid("name,amount\na,1\n");
    folder.set_graph(&format!("{GRAPH}{VIEW}[sinks.out]\nfrom = 'v'\ntype = 'stdout'\n"));
    let (records, log) = finish(&mut folder.command("run", &["--once"]), 0);
    let rows: Vec<_> = records.lines().map(|line| parse(line)["row"].take()).filter(|row| !row.is_null()).collect();
    assert_eq!(rows, [json!({ "name": "a", "amount": 1 })]);
    assert_mentions(&log, &["v: 1 row"]);
}

#[test]
fn closed_pipes_are_no_error() {
    let folder = paid("name,amount\na,1\n");
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let commands: [(_, &[_]); 5] =
        [("run", &["--once"]), ("query", &["select * from v"]), ("tail", &["v"]), ("status", &[]), ("explain", &[])];
    for (verb, arguments) in commands {
        finish(folder.command(verb, arguments).stdout(closed()).stderr(closed()), 0);
    }
}
