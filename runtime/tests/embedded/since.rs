//! Starting a sink or a subscription from the log.

use serde_json::json;
use weir::ErrorKind;

use crate::support::{Project, TABLE, catch_up, eventually, put, refused, sink};

#[allow(clippy::disallowed_methods, reason = "a time between two writes is the thing under test")]
fn now_plus(seconds: i64) -> String {
    (chrono::Utc::now() + chrono::TimeDelta::seconds(seconds)).to_rfc3339()
}

#[tokio::test]
async fn a_sink_starts_after_an_epoch_a_time_or_now() {
    let (project, weir) = Project::start(&[TABLE]).await;
    let first = put(&weir, 1, 0, 0).await;
    put(&weir, 2, 0, 0).await;
    let time = now_plus(0);
    put(&weir, 3, 0, 0).await;
    let starts =
        [("zero", "0".into()), ("epoch", first.to_string()), ("time", format!("'{time}'")), ("now", "'now'".into())];
    let sinks = starts.map(|(name, since): (_, String)| format!("{}since = {since}\n", sink(name, "t"))).concat();
    project.apply(&weir, &[TABLE, &sinks]).await.unwrap();
    put(&weir, 4, 0, 0).await;

    // Each start was settled at creation, and is not worked out again.
    let weir = project.restart(weir, &[TABLE, &sinks]).await;
    catch_up(&weir).await;
    for (name, from) in [("zero", 1), ("epoch", 2), ("time", 3), ("now", 4)] {
        let expected: Vec<_> = (from..=4).map(|id| (first + id - 1, 1, json!([id, 0, 0]))).collect();
        assert_eq!(project.records(name), expected, "{name}");
    }
}

#[tokio::test]
async fn a_start_outside_the_log_is_refused_with_the_range_that_exists() {
    let graph = [TABLE, "log_retention = '0s'\n"];
    let (project, weir) = Project::start(&graph).await;
    put(&weir, 1, 0, 0).await;
    let last = put(&weir, 2, 0, 0).await;
    eventually(async || weir.subscribe("t").since(last - 1).await.is_err()).await;
    for since in ["0".into(), "99".into(), format!("'{}'", now_plus(-3600)), format!("'{}'", now_plus(3600))] {
        let applied = project.apply(&weir, &[&graph.concat(), &sink("out", "t"), &format!("since = {since}")]).await;
        refused(applied, ErrorKind::Invalid, &["`out`", &format!("{last} to {last}")]);
        assert!(weir.job("out").is_err());
    }
    refused(weir.subscribe("t").since(0).await, ErrorKind::Expired, &[&last.to_string()]);
    refused(weir.subscribe("t").since(99).await, ErrorKind::Invalid, &["future", &format!("{last} to {last}")]);
}
