//! `weir status`, `weir job`, and the routes behind them.

use serde_json::{Value, json};

use crate::harness::{BASE, Folder, Process, assert_mentions, parse, until};

#[test]
fn a_view_is_added_paced_and_dropped() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    server.insert((0..1_500).map(|id| json!({ "id": id })).collect());
    let view = json!({ "sql": "select count(*) as n from t", "backfill": { "rate_limit": 0 } });
    assert_eq!(server.call("PUT /api/v1/jobs/v", &view)["state"], "snapshot");
    server.refuses(409, "POST /api/v1/query", r#"{"sql": "select * from v"}"#);
    assert_mentions(&folder.fails(1, "query", &["select * from v"]), &["`v`"]);
    assert_mentions(&folder.succeeds("status", &[]), &["snapshot", "0% 0 of 1,500, held at rate 0"]);

    for bad in ["{}", r#"{"rate_limit": -1}"#, r#"{"rate_limit": "fast"}"#, r#"{"rate": 1}"#] {
        server.refuses(400, "PATCH /api/v1/jobs/v", bad);
    }
    assert_eq!(server.job("v")["backfill"]["rate_limit"], 0);
    assert_mentions(&folder.succeeds("job", &["v", "rate", "1"]), &["at 1/s"]);
    server.call("PATCH /api/v1/jobs/v", &json!({ "rate_limit": null }));
    server.until_state("v", "live");
    assert_eq!(server.rows("select n from v"), json!([[1_500]]));

    assert_mentions(
        &server.refuses(400, "PUT /api/v1/jobs/w", r#"{"sql": "select 1", "paralelism": 2}"#),
        &["parallelism"],
    );
    server.call("PUT /api/v1/jobs/w", &json!({ "sql": "select n from v" }));
    assert_mentions(&server.refuses(409, "DELETE /api/v1/jobs/v", ""), &["`w`"]);
    server.call("DELETE /api/v1/jobs/w", &Value::Null);
    server.refuses(404, "DELETE /api/v1/jobs/w", "");
}

#[test]
fn a_job_is_paused_resumed_and_reset() {
    let folder = Folder::new(&format!("{BASE}[views.v]\nsql = 'select count(*) as n from t'"));
    let server = folder.start();
    let watch = Process::spawn(&mut folder.command("status", &["--watch", "--format", "json"]));
    watch.printed(r#""state":"live""#);
    assert_eq!(folder.succeeds("job", &["v", "pause"]), "view `v`: paused\n");
    watch.printed(r#""state":"paused""#);
    server.insert(json!([{ "id": 1 }]));
    server.stop();
    assert_mentions(&folder.fails(1, "run", &["--once"]), &["view `v` is paused"]);

    let server = folder.start();
    folder.succeeds("job", &["v", "resume"]);
    server.until_state("v", "live");
    let born = server.job("v")["snapshot_epoch"].take();
    folder.succeeds("job", &["v", "reset"]);
    until("the view is rebuilt", || server.job("v")["snapshot_epoch"] != born);
    server.until_state("v", "live");
    assert_eq!(server.rows("select n from v"), json!([[1]]));
    assert_mentions(&folder.fails(2, "job", &["no/such job", "pause"]), &["no/such job"]);
    server.refuses(404, "POST /api/v1/jobs/v/stop", "");
}

#[test]
fn status_shows_what_a_source_is_stuck_on_and_skip_passes_it() {
    let folder = Folder::new(&format!("{BASE}[sources.s]\ntype = 'file'\npath = 's.csv'\ncolumns = 'n int'"));
    folder.put("s.csv", "n\n1\noops\n3\n");
    let server = folder.start();
    server.until_state("s", "failed");
    assert_mentions(&folder.succeeds("status", &[]), &["failed", "s: error: ", "line 3", "oops"]);
    let status = parse(&folder.succeeds("status", &["--format", "json"]));
    assert_eq!(status["jobs"].as_array().unwrap().len(), 2);

    folder.succeeds("job", &["s", "skip"]);
    until("the source goes on", || server.rows("select sum(n) from s") == json!([[4]]));
}
