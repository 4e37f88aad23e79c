//! States that a backfill cannot be in. Each test drives the situation that would lead to one.

use serde_json::json;
use weir::{ErrorKind, State};

use crate::support::{
    HELD, Project, TABLE, catch_up, changes, fill, live, put, read_through, refused, release, rows, sink, status,
    until, view,
};

const OTHER: &str = "[tables.u]\ncolumns = 'k bigint primary key, name text'\n";

#[tokio::test]
async fn a_recovered_job_has_one_snapshot_epoch_for_all_its_inputs() {
    let (project, weir) = Project::start(&[TABLE, OTHER]).await;
    weir.table("u").unwrap().insert([json!({"k": 1, "name": "then"})]).await.unwrap();
    let created_at = fill(&weir, 0..20).await;
    let graph = [TABLE, OTHER, &view("v", "select name, sum(v) from t join u using (k) group by name"), HELD];
    project.apply(&weir, &graph).await.unwrap();
    weir.table("u").unwrap().insert([json!({"k": 1, "name": "now"})]).await.unwrap();
    let last = put(&weir, 1, 1, 10).await;

    let weir = project.restart(weir, &graph).await;
    assert_eq!(status(&weir, "v").await.snapshot_epoch, created_at);
    release(&weir, "v").await;
    let records = read_through(&mut weir.subscribe("v").since(created_at).await.unwrap(), last).await.unwrap();
    assert_eq!(changes(&records), json!([[-1, ["then", 2]], [1, ["now", 2]], [-1, ["now", 2]], [1, ["now", 11]]]));
}

#[tokio::test]
async fn a_job_with_no_input_has_a_snapshot_epoch() {
    let (project, weir) = Project::start(&[TABLE]).await;
    let created_at = put(&weir, 1, 1, 1).await;
    let graph = [TABLE, &view("v", "select 1 as one union all select 2")];
    project.apply(&weir, &graph).await.unwrap();
    live(&weir, "v").await;

    let weir = project.restart(weir, &graph).await;
    let epoch = put(&weir, 2, 2, 2).await;
    let job = status(&weir, "v").await;
    assert_eq!((job.snapshot_epoch, job.epoch, job.state), (created_at, epoch, State::Live));
    assert_eq!(rows(&weir, "select * from v order by 1").await, json!([[1], [2]]));
}

#[tokio::test]
async fn no_later_barrier_reaches_a_job_that_is_scanning() {
    let (project, weir) = Project::start(&[TABLE]).await;
    let created_at = fill(&weir, 0..1000).await;
    let graph = [TABLE, &view("v", "select count(*), sum(v) from t"), "backfill.rate_limit = 20\n"];
    project.apply(&weir, &graph).await.unwrap();
    until(&weir, "v", |job| job.backfill.as_ref().is_some_and(|scan| scan.rows_done > 0)).await;
    let mut last = created_at;
    for id in 0..20 {
        last = put(&weir, id * 50, 0, 2).await;
        let job = status(&weir, "v").await;
        assert_eq!((job.state, job.backfill.unwrap().rows_total), (State::Snapshot, 1000));
    }
    release(&weir, "v").await;
    let records = read_through(&mut weir.subscribe("v").since(created_at).await.unwrap(), last).await.unwrap();
    let step = |n: u64| [(created_at + n, -1, json!([1000, 999 + n])), (created_at + n, 1, json!([1000, 1000 + n]))];
    assert_eq!(records, (1..=20).flat_map(step).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_start_from_the_log_needs_no_barriers_but_the_log_itself() {
    let (project, weir) = Project::start(&[TABLE]).await;
    let (first, second) = (put(&weir, 1, 1, 1).await, put(&weir, 2, 2, 2).await);
    weir.shutdown().await.unwrap();
    // This process has seen none of those epochs' barriers.
    let weir = project.open(&[TABLE, &sink("out", "t"), &format!("since = {first}")]).await.unwrap();
    catch_up(&weir).await;
    assert_eq!(project.records("out"), [(second, 1, json!([2, 2, 2]))]);
}

#[tokio::test]
async fn a_manifest_with_bytes_added_or_missing_says_which() {
    let (project, weir) = Project::start(&[TABLE]).await;
    put(&weir, 1, 1, 1).await;
    weir.shutdown().await.unwrap();
    let (name, bytes) = project.files("data").into_iter().rfind(|(name, _)| name.ends_with(".manifest")).unwrap();
    let (longer, shorter) = ([&bytes[..], b"more"].concat(), bytes[..bytes.len() - 30].to_vec());
    for (damaged, cause) in [(longer, "trailing bytes"), (shorter, "truncated")] {
        std::fs::write(project.path("data").join(&name), damaged).unwrap();
        refused(project.open(&[TABLE]).await, ErrorKind::Corrupt, &[&name, cause]);
    }
}
