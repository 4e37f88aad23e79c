//! What each kind of change to the graph does.

use serde_json::json;
use weir::{Action, Apply, ErrorKind, View, Write};

use crate::support::{
    Project, TABLE, catch_up, eventually, fate, fill, live, put, refused, rows, sink, soon, status, view,
};

#[tokio::test]
async fn a_new_section_is_created_and_a_dry_run_only_says_so() {
    let (project, weir) = Project::start(&[TABLE]).await;
    let epoch = put(&weir, 1, 2, 3).await;
    let graph = [TABLE, &view("v", "select k from t"), &sink("out", "v")];
    let fates = [fate("v", Action::Create), fate("out", Action::Create)];
    assert_eq!(project.apply_with(&weir, &graph, Apply::new().dry_run(true)).await.unwrap(), fates);
    refused(weir.job("v"), ErrorKind::NotFound, &["`v`"]);

    assert_eq!(project.apply(&weir, &graph).await.unwrap(), fates);
    catch_up(&weir).await;
    assert_eq!(project.records("out"), [(epoch, 1, json!([2]))]);
    assert_eq!(project.apply(&weir, &graph).await.unwrap(), []);
}

#[tokio::test]
async fn a_new_nullable_column_is_added_in_place() {
    let all = view("v", "select * from t");
    let (project, weir) = Project::start(&[TABLE, &all]).await;
    fill(&weir, 0..3).await;
    let wider = TABLE.replace("v bigint", "v bigint, note text");
    assert_eq!(project.apply(&weir, &[&wider, &all]).await.unwrap(), [fate("t", Action::Update)]);
    let write = Write::new().insert("t", [json!({"id": 1, "note": "new"})]).delete("t", [json!({"id": 2})]);
    weir.write(write).await.unwrap();

    let weir = project.restart(weir, &[&wider, &all]).await;
    assert_eq!(rows(&weir, "select * from t order by id").await, json!([[0, 0, 1, null], [1, null, null, "new"]]));
    assert_eq!(rows(&weir, "select * from v order by id").await, json!([[0, 0, 1], [1, null, null]]));
}

#[tokio::test]
async fn settings_and_layout_are_applied_in_place() {
    let (project, weir) = Project::start(&[TABLE, &view("v", "select k, sum(10 / v) from t group by k")]).await;
    fill(&weir, 0..20).await;
    let settings = "parallelism = 7\non_error = 'skip'\nlog_retention = '5m'\nbackfill.rate_limit = 0\n";
    let graph = [TABLE, &view("v", "SELECT k,\n  SUM(10/v)  FROM t GROUP BY k"), settings];
    assert_eq!(project.apply(&weir, &graph).await.unwrap(), [fate("v", Action::Update)]);
    live(&weir, "v").await;
    put(&weir, 0, 0, 0).await;
    assert_eq!(rows(&weir, "select * from v where k < 2 order by k").await, json!([[0, 10], [1, 20]]));
    let job = status(&weir, "v").await;
    assert_eq!((job.snapshot_epoch, job.fragments.last().unwrap().actors.len()), (0, 7));
}

#[tokio::test]
async fn removing_a_relation_must_be_allowed_by_name() {
    let (project, weir) = Project::start(&[TABLE, &view("v", "select k from t")]).await;
    let other = [TABLE, &view("w", "select v from t")];
    refused(project.apply(&weir, &other).await, ErrorKind::Conflict, &["`v`", "allow"]);
    refused(project.apply_with(&weir, &other, Apply::new().allow_drop(["t"])).await, ErrorKind::Conflict, &["`v`"]);
    assert!(weir.job("v").is_ok() && weir.job("w").is_err(), "a refused change makes none of its parts");

    let fates = project.apply_with(&weir, &other, Apply::new().allow_drop(["v"])).await.unwrap();
    assert_eq!(fates, [fate("w", Action::Create), fate("v", Action::Drop)]);
}

#[tokio::test]
async fn changing_a_column_or_the_key_must_be_allowed_by_name() {
    let count = view("v", "select count(*) from t");
    for changed in
        [TABLE.replace("v bigint", "v text"), TABLE.replace(" primary key, k bigint", ", k bigint primary key")]
    {
        let (project, weir) = Project::start(&[TABLE, &count]).await;
        fill(&weir, 0..5).await;
        weir.shutdown().await.unwrap();
        refused(project.open(&[&changed, &count]).await, ErrorKind::Conflict, &["`t`", "allow"]);
        let weir = project.open(&[TABLE, &count]).await.unwrap();
        assert_eq!(rows(&weir, "select * from v").await, json!([[5]]));

        project.apply_with(&weir, &[&changed, &count], Apply::new().allow_drop(["t"])).await.unwrap();
        live(&weir, "v").await;
        put(&weir, 1, 1, 1).await;
        assert_eq!(rows(&weir, "select * from v").await, json!([[1]]));
    }
}

#[tokio::test]
async fn a_rebuild_over_trimmed_input_must_be_allowed_by_name() {
    let table = "[tables.t]\ncolumns = 'id bigint, k bigint, v bigint'\nappend_only = true\nretain = '1ms'\n";
    let (project, weir) = Project::start(&[table, &view("v", "select count(*) as n from t")]).await;
    fill(&weir, 0..5).await;
    eventually(async || rows(&weir, "select * from t").await == json!([])).await;
    let changed = [table, &view("v", "select count(v) as n from t")];
    refused(project.apply(&weir, &changed).await, ErrorKind::Conflict, &["`v`", "allow"]);
    assert_eq!(rows(&weir, "select * from v").await, json!([[5]]));

    project.apply_with(&weir, &changed, Apply::new().allow_drop(["v"])).await.unwrap();
    live(&weir, "v").await;
    assert_eq!(rows(&weir, "select * from v").await, json!([[0]]));
}

#[tokio::test]
async fn a_graph_leaves_alone_the_views_that_were_added_to_it() {
    let (project, weir) = Project::start(&[TABLE]).await;
    for _ in 0..2 {
        soon(weir.add_view("v", View::new("select k from t")).await.unwrap().live()).await.unwrap();
    }
    assert_eq!(project.apply(&weir, &[TABLE]).await.unwrap(), []);
    let weir = project.restart(weir, &[TABLE]).await;
    put(&weir, 1, 2, 3).await;
    assert_eq!(rows(&weir, "select * from v").await, json!([[2]]));
}
