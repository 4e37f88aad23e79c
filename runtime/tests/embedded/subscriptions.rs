//! Following a relation's changes.

use serde_json::json;
use weir::{Event, State, Write};

use crate::support::{Project, TABLE, catch_up, put, read_through, sink, soon, status, view};

#[tokio::test]
async fn the_contents_come_first_and_then_net_changes_with_retractions_first() {
    let (_project, weir) = Project::start(&[TABLE]).await;
    put(&weir, 1, 0, 1).await;
    let first = put(&weir, 1, 0, 2).await;
    let mut subscription = weir.subscribe("t").await.unwrap();
    assert_eq!(read_through(&mut subscription, first).await.unwrap(), [(first, 1, json!([1, 0, 2]))]);

    let inserts = [json!({"id": 2}), json!({"id": 1, "v": 3}), json!({"id": 1, "v": 4})];
    let next = weir.write(Write::new().insert("t", inserts).delete("t", [json!({"id": 2})])).await.unwrap();
    let expected = [(next, -1, json!([1, 0, 2])), (next, 1, json!([1, null, 4]))];
    assert_eq!(read_through(&mut subscription, next).await.unwrap(), expected);

    weir.shutdown().await.unwrap();
    assert!(soon(futures::StreamExt::next(&mut subscription)).await.is_none());
}

#[tokio::test]
async fn one_that_does_not_follow_ends_by_saying_how_far_it_came() {
    let (_project, weir) = Project::start(&[TABLE]).await;
    let epoch = put(&weir, 1, 2, 3).await;
    let (row, end) = (r#"{"epoch":1,"diff":1,"row":{"id":1,"k":2,"v":3}}"#, r#"{"epoch":1}"#);
    for (since, expected) in [(None, vec![row, end]), (Some(0), vec![row, end]), (Some(epoch), vec![end])] {
        let subscription = weir.subscribe("t").since(since).follow(false).await.unwrap();
        let events: Vec<_> = soon(futures::TryStreamExt::try_collect(subscription)).await.unwrap();
        let text = String::from_utf8(events.iter().flat_map(Event::to_json_lines).collect()).unwrap();
        assert_eq!(text.lines().collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn readers_of_a_failed_view_hold_and_then_get_the_whole_span() {
    let views = view("shares", "select id, 10 / v as share from t") + &view("v", "select sum(share) from shares");
    let (project, weir) = Project::start(&[TABLE, &views, &sink("out", "v")]).await;
    let before = put(&weir, 1, 0, 1).await;
    let mut subscription = weir.subscribe("v").since(before).await.unwrap();
    put(&weir, 2, 0, 0).await;
    let failed = put(&weir, 3, 0, 2).await;
    let job = status(&weir, "v").await;
    assert_eq!((job.state, job.epoch), (State::Failed, failed));

    let healed = put(&weir, 2, 0, 5).await;
    let expected = [(healed, -1, json!([10])), (healed, 1, json!([17]))];
    assert_eq!(read_through(&mut subscription, healed).await.unwrap(), expected);
    catch_up(&weir).await;
    assert_eq!(project.records("out").into_iter().filter(|record| record.0 > before).collect::<Vec<_>>(), expected);
}
