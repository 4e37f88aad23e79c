//! Adding a view to a graph that is running: its pace, its order, and restarts in the middle.

use serde_json::json;
use weir::{ErrorKind, JobStatus, Runtime, State, View};

use crate::support::{Project, TABLE, eventually, fill, live, put, refused, release, rows, status, until, view};

const SUMS: &str = "select k, count(*), sum(v) from t group by k";

fn done(job: &JobStatus) -> u64 {
    job.backfill.as_ref().map_or(0, |scan| scan.rows_done)
}

async fn assert_is_right(weir: &Runtime, name: &str) {
    let expected = rows(weir, &format!("{SUMS} order by k")).await;
    assert_eq!(rows(weir, &format!("select * from {name} order by k")).await, expected);
}

#[tokio::test]
async fn other_views_stay_fresh_while_one_is_held() {
    let (_project, weir) = Project::start(&[TABLE, &view("total", "select sum(v) from t")]).await;
    fill(&weir, 0..100).await;
    weir.add_view("v", View::new(SUMS).backfill_rate(0)).await.unwrap();
    put(&weir, 0, 3, 101).await;
    assert_eq!(rows(&weir, "select * from total").await, json!([[200]]));
    refused(weir.query("select * from v").run().await, ErrorKind::Conflict, &["`v`", "snapshot"]);
    let job = status(&weir, "v").await;
    assert!(job.state == State::Snapshot && job.pinned_bytes > 0 && job.waiting_on.is_some(), "{job:#?}");

    release(&weir, "v").await;
    put(&weir, 1, 4, 7).await;
    assert_is_right(&weir, "v").await;
}

#[tokio::test]
async fn a_scan_resumes_after_a_restart_at_another_parallelism() {
    for table in [TABLE, "[tables.t]\ncolumns = 'id bigint, k bigint, v bigint'\nappend_only = true\n"] {
        let (project, weir) = Project::start(&[table]).await;
        fill(&weir, 0..5000).await;
        let paced = view("v", SUMS) + "backfill.rate_limit = 300\n";
        project.apply(&weir, &[table, &paced, "parallelism = 2"]).await.unwrap();
        until(&weir, "v", |job| done(job) > 0).await;
        weir.job("v").unwrap().set_rate(Some(0)).await.unwrap();
        fill(&weir, 4990..5010).await;

        let weir = project.restart(weir, &[table, &paced, "parallelism = 5"]).await;
        let held = status(&weir, "v").await;
        assert!(done(&held) > 0 && held.backfill.as_ref().unwrap().rate_limit == Some(0), "{held:#?}");
        release(&weir, "v").await;
        assert_is_right(&weir, "v").await;
        // Of the 20 later rows, 10 may be updates.
        assert!(status(&weir, "v").await.rows_in <= 5000 - done(&held) + 30);
    }
}

#[tokio::test]
async fn inputs_are_scanned_smallest_first_or_as_ordered() {
    let small = "[tables.u]\ncolumns = 'k bigint'\n";
    let (project, weir) = Project::start(&[TABLE, small]).await;
    fill(&weir, 0..2000).await;
    weir.table("u").unwrap().insert((0..1000).map(|k| json!({"k": k}))).await.unwrap();
    let paced = |name| view(name, "select count(*) from t join u using (k)") + "backfill.rate_limit = 40\n";
    project.apply(&weir, &[TABLE, small, &paced("a"), &paced("b"), "backfill.order = ['t', 'u']"]).await.unwrap();
    for (name, first) in [("a", "u"), ("b", "t")] {
        let inputs = until(&weir, name, |job| done(job) > 0).await.backfill.unwrap().inputs;
        assert!(inputs.iter().all(|input| (input.rows_done > 0) == (input.name == first)), "{inputs:?}");
        release(&weir, name).await;
        assert_eq!(rows(&weir, &format!("select * from {name}")).await, json!([[2000]]));
    }
}

#[tokio::test]
async fn a_view_can_be_built_on_one_that_is_still_being_built() {
    let (_project, weir) = Project::start(&[TABLE]).await;
    fill(&weir, 0..100).await;
    weir.add_view("lower", View::new(SUMS).backfill_rate(0)).await.unwrap();
    put(&weir, 0, 0, 11).await;
    weir.add_view("upper", View::new("select sum(sum), max(t.v) from lower join t on t.id = lower.k")).await.unwrap();
    put(&weir, 1, 1, 21).await;
    assert!(status(&weir, "upper").await.waiting_on.unwrap().contains("`lower`"));

    release(&weir, "lower").await;
    live(&weir, "upper").await;
    assert_eq!(rows(&weir, "select * from upper").await, json!([[130, 21]]));
}

#[tokio::test]
async fn a_scan_outlives_the_retention_of_its_input() {
    let (project, weir) = Project::start(&[TABLE, "log_retention = '0s'\n"]).await;
    let created_at = fill(&weir, 0..100).await;
    weir.add_view("v", View::new(SUMS).backfill_rate(0)).await.unwrap();
    for id in 0..30 {
        put(&weir, id, id % 3, 5).await;
    }
    eventually(async || weir.subscribe("t").since(created_at - 1).await.is_err()).await;

    let weir = project.restart(weir, &[TABLE, "log_retention = '0s'\n"]).await;
    release(&weir, "v").await;
    assert_is_right(&weir, "v").await;
}
