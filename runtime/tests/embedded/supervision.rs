//! One job's trouble stays its own; and pausing, skipping and resetting.

use serde_json::json;
use weir::{ErrorKind, Runtime, State};

use crate::support::{
    Project, TABLE, catch_up, changes, fill, live, put, refused, rows, sink, soon, status, until, until_state, view,
};

const SOURCE: &str = "[sources.s]\ntype = 'file'\npath = 's.csv'\ncolumns = 'k bigint, w bigint'\n";

async fn with_file(text: &str, sections: &[&str]) -> (Project, Runtime) {
    let project = Project::new();
    std::fs::write(project.path("s.csv"), text).unwrap();
    let weir = project.open(sections).await.unwrap();
    (project, weir)
}

#[tokio::test]
async fn a_stuck_source_passes_barriers_until_its_record_is_skipped() {
    let joined = view("v", "select id, w from t join s using (k)");
    let (_project, weir) = with_file("k,w\n1,10\n2,oops\n3,30\n", &[TABLE, SOURCE, &joined]).await;
    let error = until_state(&weir, "s", State::Failed).await.error.unwrap();
    assert!(["s.csv", "line 3", "`w`", "oops"].iter().all(|word| error.contains(word)), "{error}");
    fill(&weir, 0..4).await;
    assert_eq!(rows(&weir, "select * from v").await, json!([[1, 10]]));

    soon(weir.job("s").unwrap().skip()).await.unwrap();
    catch_up(&weir).await;
    assert_eq!(rows(&weir, "select * from v order by id").await, json!([[1, 10], [3, 30]]));
    assert_eq!(rows(&weir, "select job, record from weir_errors").await, json!([["s", "2,oops"]]));
    refused(soon(weir.job("s").unwrap().skip()).await, ErrorKind::Conflict, &["stuck"]);
}

#[tokio::test]
async fn a_mirror_with_a_bad_record_stays_failed_while_it_is_tried_again() {
    let slow = [SOURCE, "mode = 'replace'\nrate_limit = 2"];
    let (project, weir) = with_file("k,w\n1,1\n2,2\n3,3\n4,oops\n", &slow).await;
    until_state(&weir, "s", State::Failed).await;
    // A try waits for the file to rest, and then reads it.
    for is_waiting in [true, false] {
        assert_eq!(until(&weir, "s", |job| job.waiting_on.is_some() == is_waiting).await.state, State::Failed);
    }
    std::fs::write(project.path("s.csv"), "k,w\n1,1\n").unwrap();
    until_state(&weir, "s", State::Live).await;
}

#[tokio::test]
async fn a_broken_sink_holds_nothing_up_and_recovers() {
    let project = Project::new();
    std::fs::write(project.path("out"), "a file where its folder should be").unwrap();
    let weir = project.open(&[TABLE, &view("v", "select id from t"), &sink("out", "v")]).await.unwrap();
    put(&weir, 1, 0, 0).await;
    assert!(until_state(&weir, "out", State::Failed).await.restarts > 0);
    put(&weir, 2, 0, 0).await;
    assert_eq!(rows(&weir, "select count(*) from v").await, json!([[2]]));
    assert_eq!(status(&weir, "v").await.restarts, 0);

    std::fs::remove_file(project.path("out")).unwrap();
    until_state(&weir, "out", State::Live).await;
    catch_up(&weir).await;
    assert_eq!(changes(&project.records("out")), json!([[1, [1]], [1, [2]]]));
}

#[tokio::test]
async fn a_paused_view_stays_paused_across_a_restart_and_holds_only_its_readers() {
    let views = view("v", "select id from t")
        + &view("above", "select count(*) from v")
        + &view("beside", "select sum(v) from t");
    let (project, weir) = Project::start(&[TABLE, &views]).await;
    put(&weir, 1, 0, 1).await;
    weir.job("v").unwrap().pause().await.unwrap();
    put(&weir, 2, 0, 1).await;

    let weir = project.restart(weir, &[TABLE, &views]).await;
    put(&weir, 3, 0, 1).await;
    assert_eq!(rows(&weir, "select * from beside").await, json!([[3]]));
    assert_eq!(rows(&weir, "select * from above").await, json!([[1]]));
    assert!(status(&weir, "above").await.waiting_on.unwrap().contains("`v`"));
    let held = soon(weir.catch_up()).await.unwrap();
    let held: Vec<_> = held.iter().map(|job| (&*job.name, job.state)).collect();
    assert_eq!(held, [("v", State::Paused), ("above", State::Log)]);

    weir.job("v").unwrap().resume().await.unwrap();
    live(&weir, "above").await;
    assert_eq!(rows(&weir, "select * from above").await, json!([[3]]));
    refused(weir.job("t").unwrap().pause().await, ErrorKind::Conflict, &["table"]);
}

#[tokio::test]
async fn a_paused_source_reads_nothing() {
    let (project, weir) = with_file("k,w\n1,10\n", &[TABLE, SOURCE]).await;
    catch_up(&weir).await;
    weir.job("s").unwrap().pause().await.unwrap();
    std::fs::write(project.path("s.csv"), "k,w\n1,10\n2,20\n").unwrap();
    let weir = project.restart(weir, &[TABLE, SOURCE]).await;
    put(&weir, 1, 0, 0).await;
    assert_eq!(soon(weir.catch_up()).await.unwrap()[0].state, State::Paused);
    assert_eq!(rows(&weir, "select sum(w) from s").await, json!([[10]]));

    weir.job("s").unwrap().resume().await.unwrap();
    catch_up(&weir).await;
    assert_eq!(rows(&weir, "select sum(w) from s").await, json!([[30]]));
}

#[tokio::test]
async fn a_reset_source_is_read_again_and_its_views_follow() {
    let (project, weir) = with_file("k,w\n1,10\n2,20\n", &[SOURCE, &view("v", "select sum(w) from s")]).await;
    catch_up(&weir).await;
    std::fs::write(project.path("s.csv"), "k,w\n1,7\n").unwrap();
    until_state(&weir, "s", State::Failed).await;
    assert_eq!(rows(&weir, "select * from v").await, json!([[30]]));

    weir.job("s").unwrap().reset().await.unwrap();
    catch_up(&weir).await;
    assert_eq!(rows(&weir, "select * from v").await, json!([[7]]));
}

#[tokio::test]
async fn a_reset_view_sends_its_sink_nothing_and_a_reset_sink_sends_everything() {
    let (project, weir) = Project::start(&[TABLE, &view("v", "select id from t"), &sink("out", "v")]).await;
    let epoch = put(&weir, 1, 0, 0).await;
    weir.job("v").unwrap().reset().await.unwrap();
    catch_up(&weir).await;
    assert_eq!(status(&weir, "v").await.snapshot_epoch, epoch);
    assert_eq!(changes(&project.records("out")), json!([[1, [1]]]));

    weir.job("out").unwrap().reset().await.unwrap();
    catch_up(&weir).await;
    assert_eq!(changes(&project.records("out")), json!([[1, [1]], [1, [1]]]));
}

#[tokio::test]
async fn a_reset_source_sends_its_sinks_the_difference_in_later_epochs() {
    let jobs = view("v", "select count(*) from s") + &sink("rows", "s") + &sink("counts", "v");
    let (project, weir) = with_file("k,w\n1,10\n", &[SOURCE, &jobs]).await;
    catch_up(&weir).await;
    let (before, sent) = (weir.status().await.epoch, project.records("counts").len());
    weir.job("s").unwrap().reset().await.unwrap();
    catch_up(&weir).await;
    assert_eq!(project.records("rows").iter().map(|(_, diff, _)| diff).sum::<i64>(), 1);
    assert!(project.records("counts")[sent..].iter().all(|(epoch, ..)| *epoch > before));
}

#[tokio::test]
async fn a_pause_outlives_a_rebuild() {
    let (project, weir) = Project::start(&[TABLE, &view("v", "select id from t")]).await;
    weir.job("v").unwrap().pause().await.unwrap();
    project.apply(&weir, &[TABLE, &view("v", "select k from t")]).await.unwrap();
    assert_eq!(until(&weir, "v", |job| job.replacement.is_none()).await.state, State::Paused);
}

#[tokio::test]
async fn only_a_source_can_skip() {
    let (_project, weir) = Project::start(&[TABLE, &view("v", "select id from t"), &sink("out", "v")]).await;
    for name in ["t", "v", "out"] {
        refused(soon(weir.job(name).unwrap().skip()).await, ErrorKind::Conflict, &["not a source"]);
    }
}
