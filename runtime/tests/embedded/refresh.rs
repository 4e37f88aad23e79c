//! A view on a timer stays in the log, and answers at its own epoch.

use serde_json::json;
use weir::{Action, ErrorKind, State};

use crate::support::{Project, TABLE, catch_up, fate, live, put, refused, rows, until, view};

#[tokio::test]
async fn it_catches_up_on_its_timer() {
    let (_project, weir) = Project::start(&[TABLE, &view("v", "select count(*) from t"), "refresh = '50ms'"]).await;
    for id in 1..4 {
        let epoch = put(&weir, id, 0, 0).await;
        assert_eq!(until(&weir, "v", |job| job.epoch == epoch).await.state, State::Log);
        assert_eq!(rows(&weir, "select * from v").await, json!([[id]]));
    }
}

#[tokio::test]
async fn between_refreshes_it_can_only_be_read_alone() {
    let count = view("v", "select count(*) from t");
    let (project, weir) = Project::start(&[TABLE, &count, "refresh = '1h'"]).await;
    let refreshed = put(&weir, 1, 0, 0).await;
    catch_up(&weir).await;
    put(&weir, 2, 0, 0).await;
    let answer = weir.query("select * from v").run().await.unwrap();
    assert_eq!((answer.epoch, rows(&weir, "select * from v").await), (refreshed, json!([[1]])));
    refused(weir.query("select * from v, t").run().await, ErrorKind::Conflict, &["`v`", "behind"]);

    assert_eq!(project.apply(&weir, &[TABLE, &count]).await.unwrap(), [fate("v", Action::Update)]);
    live(&weir, "v").await;
    assert_eq!(rows(&weir, "select * from v").await, json!([[2]]));
}

#[tokio::test]
async fn a_new_reader_does_not_wait_for_the_timer() {
    let slow = view("slow", "select id from t") + "refresh = '1h'\n";
    let (project, weir) = Project::start(&[TABLE, &slow]).await;
    let first = put(&weir, 1, 0, 0).await;
    until(&weir, "slow", |job| job.epoch == first).await;
    put(&weir, 2, 0, 0).await;
    project.apply(&weir, &[TABLE, &slow, &view("n", "select count(*) from slow")]).await.unwrap();
    live(&weir, "n").await;
    assert_eq!(rows(&weir, "select * from n").await, json!([[2]]));
}
