//! A changed view is rebuilt beside the old one, and its readers get the difference.

use serde_json::json;
use weir::{Action, ErrorKind, Runtime, State};

use crate::support::{
    HELD, Project, TABLE, catch_up, changes, eventually, fate, fill, live, put, read_through, refused, rows, sink,
    soon, status, until, until_state, view,
};

const OLD: &str = "select id, v from t where id <= 2";
const NEW: &str = "select id, v from t where id >= 2";

async fn start(sections: &[&str]) -> (Project, Runtime) {
    let (project, weir) = Project::start(sections).await;
    let epoch = fill(&weir, 1..4).await;
    catch_up(&weir).await;
    assert_eq!(epoch, 1);
    (project, weir)
}

#[tokio::test]
async fn the_old_view_answers_until_it_is_swapped_with_its_dependents() {
    let above = view("above", "select sum(id * v) from v");
    let (project, weir) = start(&[TABLE, &above, &view("v", OLD)]).await;
    let changed = [TABLE, &above, &view("v", NEW), HELD];
    let fates = project.apply(&weir, &changed).await.unwrap();
    assert_eq!(fates, [fate("v", Action::Rebuild), fate("above", Action::Rebuild)]);

    let weir = project.restart(weir, &changed).await;
    put(&weir, 2, 0, 10).await;
    let both = "select min(id), min(sum) from v, above";
    assert_eq!(rows(&weir, both).await, json!([[1, 21]]));
    assert_eq!(status(&weir, "v").await.replacement.unwrap().state, State::Snapshot);

    weir.job("v").unwrap().set_rate(None).await.unwrap();
    eventually(async || {
        let found = rows(&weir, both).await;
        assert!(found == json!([[1, 21]]) || found == json!([[2, 23]]), "half a swap: {found}");
        found == json!([[2, 23]])
    })
    .await;
}

#[tokio::test]
async fn a_sink_and_a_subscriber_get_new_minus_old() {
    let out = sink("out", "v");
    let (project, weir) = start(&[TABLE, &out, &view("v", OLD)]).await;
    let mut subscription = weir.subscribe("v").since(1).await.unwrap();
    project.apply(&weir, &[TABLE, &out, &view("v", NEW)]).await.unwrap();
    live(&weir, "v").await;
    let swapped = weir.status().await.epoch;
    let difference = read_through(&mut subscription, swapped).await.unwrap();
    assert_eq!(changes(&difference), json!([[-1, [1, 1]], [1, [3, 1]]]));
    catch_up(&weir).await;

    let epoch = put(&weir, 4, 0, 1).await;
    let later = read_through(&mut subscription, epoch).await.unwrap();
    assert_eq!(later, [(epoch, 1, json!([4, 1]))]);
    catch_up(&weir).await;
    assert_eq!(project.records("out")[2..], [difference, later].concat());
    refused(weir.subscribe("v").since(1).await, ErrorKind::Expired, &[&swapped.to_string()]);
}

#[tokio::test]
async fn a_paused_sink_gets_the_difference_across_two_swaps_and_a_restart() {
    let out = sink("out", "v");
    let (project, weir) = start(&[TABLE, &out, &view("v", OLD)]).await;
    weir.job("out").unwrap().pause().await.unwrap();
    for sql in ["select id, 7::bigint as v from t", NEW] {
        project.apply(&weir, &[TABLE, &out, &view("v", sql)]).await.unwrap();
        live(&weir, "v").await;
    }
    let weir = project.restart(weir, &[TABLE, &out, &view("v", NEW)]).await;
    weir.job("out").unwrap().resume().await.unwrap();
    catch_up(&weir).await;
    assert_eq!(changes(&project.records("out")[2..]), json!([[-1, [1, 1]], [1, [3, 1]]]));
}

#[tokio::test]
async fn new_columns_end_a_subscription_and_fail_a_sink_until_it_is_reset() {
    let out = sink("out", "v");
    let (project, weir) = start(&[TABLE, &out, &view("v", OLD)]).await;
    let mut subscription = weir.subscribe("v").since(1).await.unwrap();
    project.apply(&weir, &[TABLE, &out, &view("v", "select max(id) from t")]).await.unwrap();
    refused(read_through(&mut subscription, u64::MAX).await, ErrorKind::Conflict, &["columns", "`v`"]);
    assert!(until_state(&weir, "out", State::Failed).await.error.unwrap().contains("reset"));
    assert_eq!(project.records("out").len(), 2);

    weir.job("out").unwrap().reset().await.unwrap();
    catch_up(&weir).await;
    assert_eq!(changes(&project.records("out")[2..]), json!([[1, [3]]]));
}

#[tokio::test]
async fn a_failed_view_is_mended_by_changing_it() {
    let out = sink("out", "v");
    let (project, weir) = start(&[TABLE, &out, &view("v", "select id, 10 / v as share from t")]).await;
    let mut subscription = weir.subscribe("v").since(1).await.unwrap();
    put(&weir, 1, 0, 0).await;
    assert_eq!(status(&weir, "v").await.state, State::Failed);

    project.apply(&weir, &[TABLE, &out, &view("v", "select id, 10 / nullif(v, 0) as share from t")]).await.unwrap();
    live(&weir, "v").await;
    catch_up(&weir).await;
    let difference = json!([[-1, [1, 10]], [1, [1, null]]]);
    assert_eq!(changes(&project.records("out")[3..]), difference);
    assert_eq!(changes(&read_through(&mut subscription, weir.status().await.epoch).await.unwrap()), difference);
}

#[tokio::test]
async fn a_rebuild_that_holds_errors_waits_until_they_heal() {
    let (project, weir) = start(&[TABLE, &view("v", OLD)]).await;
    put(&weir, 3, 0, 0).await;
    project.apply(&weir, &[TABLE, &view("v", "select id, 10 / v as v from t")]).await.unwrap();
    refused(soon(weir.job("v").unwrap().live()).await, ErrorKind::Conflict, &["zero"]);
    assert_eq!(rows(&weir, "select sum(v) from v").await, json!([[2]]));

    put(&weir, 3, 0, 5).await;
    until(&weir, "v", |job| job.replacement.is_none()).await;
    assert_eq!(rows(&weir, "select sum(v) from v").await, json!([[22]]));
}

#[tokio::test]
async fn reverting_cancels_the_rebuild() {
    let (project, weir) = start(&[TABLE, &view("v", OLD)]).await;
    project.apply(&weir, &[TABLE, &view("v", NEW), HELD]).await.unwrap();
    assert_eq!(project.apply(&weir, &[TABLE, &view("v", OLD)]).await.unwrap(), [fate("v", Action::CancelRebuild)]);
    put(&weir, 0, 0, 1).await;
    let job = status(&weir, "v").await;
    assert!(job.replacement.is_none() && job.snapshot_epoch == 0, "{job:#?}");
    assert_eq!(rows(&weir, "select id from v order by id").await, json!([[0], [1], [2]]));
}
