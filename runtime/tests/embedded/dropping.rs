//! A view can be dropped in any phase, and its pins go with it.

use std::time::Duration;

use serde_json::json;
use weir::{ErrorKind, Runtime, State, View};

use crate::support::{
    Project, TABLE, eventually, fill, put, read_through, refused, release, rows, soon, status, until_state, view,
};

/// Drops `v`, and checks that the graph goes on and that the log which it pinned is let go.
async fn drop_in(state: State, prepare: impl AsyncFnOnce(&Runtime)) {
    let graph = [TABLE, "log_retention = '0s'\n"];
    let (project, weir) = Project::start(&graph).await;
    fill(&weir, 0..50).await;
    weir.add_view("v", View::new("select k, sum(1 / v) from t group by k").backfill_rate(0)).await.unwrap();
    prepare(&weir).await;
    let pinned = put(&weir, 50, 0, 1).await;
    until_state(&weir, "v", state).await;

    soon(weir.job("v").unwrap().remove()).await.unwrap();
    put(&weir, 51, 0, 1).await;
    eventually(async || weir.subscribe("t").since(pinned - 1).await.is_err()).await;
    let weir = project.restart(weir, &graph).await;
    refused(weir.job("v"), ErrorKind::NotFound, &["`v`"]);
    soon(weir.add_view("v", View::new("select count(*) from t")).await.unwrap().live()).await.unwrap();
    assert_eq!(rows(&weir, "select * from v").await, json!([[52]]));
}

#[tokio::test]
async fn while_it_scans() {
    drop_in(State::Snapshot, async |weir| weir.job("v").unwrap().set_rate(Some(1)).await.unwrap()).await;
}

#[tokio::test]
async fn while_it_follows_the_log() {
    drop_in(State::Log, async |weir| {
        let on_timer = View::new("select k, sum(1 / v) from t group by k").refresh(Duration::from_secs(3600));
        weir.add_view("v", on_timer).await.unwrap();
        release(weir, "v").await;
    })
    .await;
}

#[tokio::test]
async fn while_it_is_live() {
    drop_in(State::Live, async |weir| release(weir, "v").await).await;
}

#[tokio::test]
async fn while_it_is_paused() {
    drop_in(State::Paused, async |weir| weir.job("v").unwrap().pause().await.unwrap()).await;
}

#[tokio::test]
async fn while_it_is_failed() {
    drop_in(State::Failed, async |weir| {
        release(weir, "v").await;
        put(weir, 0, 0, 0).await;
    })
    .await;
}

#[tokio::test]
async fn while_it_is_rebuilt() {
    drop_in(State::Live, async |weir| {
        release(weir, "v").await;
        weir.add_view("v", View::new("select k from t").backfill_rate(1)).await.unwrap();
        assert!(status(weir, "v").await.replacement.is_some());
    })
    .await;
}

#[tokio::test]
async fn but_not_while_a_job_reads_it() {
    let (_project, weir) = Project::start(&[TABLE, &view("v", "select k from t"), &view("w", "select k from v")]).await;
    refused(weir.job("v").unwrap().remove().await, ErrorKind::Conflict, &["`v`", "`w`"]);
    let mut subscription = weir.subscribe("w").await.unwrap();
    weir.job("w").unwrap().remove().await.unwrap();
    refused(read_through(&mut subscription, u64::MAX).await, ErrorKind::Conflict, &["dropped"]);
}
