//! File sinks, in every format and mode.

use serde_json::{Value, json};
use weir::Runtime;

use crate::support::{Project, TABLE, catch_up, changes, eventually, fill, put, release, rows, sink};

/// A source that reads back what a sink has written.
fn reader(path: &str) -> String {
    format!("[sources.back]\ntype = 'file'\npath = '{path}'\n")
}

#[tokio::test]
async fn each_format_gives_each_change_once_across_a_restart() {
    let sinks =
        ["json", "csv", "parquet", "debezium-json"].map(|name| format!("{}format = '{name}'\n", sink(name, "t")));
    let graph = [TABLE, &sinks.concat()];
    let (project, weir) = Project::start(&graph).await;
    assert_eq!(put(&weir, 1, 2, 3).await, 1);
    let weir = project.restart(weir, &graph).await;
    assert_eq!(put(&weir, 1, 2, 4).await, 2);
    weir.shutdown().await.unwrap();

    let (old, new) = (json!({"id": 1, "k": 2, "v": 3}), json!({"id": 1, "k": 2, "v": 4}));
    assert_eq!(
        project.records("json"),
        [(1, 1, json!([1, 2, 3])), (2, -1, json!([1, 2, 3])), (2, 1, json!([1, 2, 4]))]
    );
    let header = "id,k,v,_epoch,_diff";
    assert_eq!(project.lines("csv"), [header, "1,2,3,1,1", header, "1,2,3,2,-1", "1,2,4,2,1"]);
    let envelopes = [
        json!({"before": null, "after": old, "op": "c", "source": {"epoch": 1}}),
        json!({"before": old, "after": null, "op": "d", "source": {"epoch": 2}}),
        json!({"before": null, "after": new, "op": "c", "source": {"epoch": 2}}),
    ];
    assert_eq!(project.lines("debezium-json"), envelopes.map(|envelope| envelope.to_string()));

    let weir = Runtime::in_memory(project.graph(&[&reader("parquet/*.parquet")])).await.unwrap();
    catch_up(&weir).await;
    let expected = json!([[1, 2, 3, 1, 1], [1, 2, 3, 2, -1], [1, 2, 4, 2, 1]]);
    assert_eq!(rows(&weir, "select * from back order by _epoch, _diff").await, expected);
}

#[tokio::test]
async fn a_snapshot_is_replaced_whole() {
    let snapshot =
        |format| format!("[sinks.{format}]\nfrom = 't'\ntype = 'file'\nmode = 'snapshot'\npath = 'now/t.{format}'\n");
    let (project, weir) = Project::start(&[TABLE, &["json", "csv", "parquet"].map(snapshot).concat()]).await;
    let text = |name: &str| String::from_utf8(project.files("now").remove(name).unwrap()).unwrap();
    catch_up(&weir).await;
    assert_eq!((text("t.csv"), text("t.json")), ("id,k,v\n".into(), String::new()));
    for v in [3, 4] {
        put(&weir, 1, 2, v).await;
        catch_up(&weir).await;
        assert_eq!(text("t.csv"), format!("id,k,v\n1,2,{v}\n"));
        assert_eq!(text("t.json"), format!("{}\n", json!({"id": 1, "k": 2, "v": v})));
    }
    assert_eq!(project.files("now").len(), 3);
    let back = Runtime::in_memory(project.graph(&[&reader("now/t.parquet")])).await.unwrap();
    catch_up(&back).await;
    assert_eq!(rows(&back, "select * from back").await, json!([[1, 2, 4]]));
}

#[tokio::test]
async fn a_clean_stop_writes_what_a_long_roll_has_left() {
    let (project, weir) = Project::start(&[TABLE, &sink("out", "t").replace("0s", "1h")]).await;
    for id in 0..10 {
        put(&weir, id, 0, 0).await;
    }
    weir.shutdown().await.unwrap();
    assert_eq!(changes(&project.records("out")), (0..10).map(|id| json!([1, [id, 0, 0]])).collect::<Value>());
    assert!(project.files("out").len() <= 2);
}

#[tokio::test]
async fn a_paced_sink_resumes_its_scan_and_repeats_no_row() {
    let (project, weir) = Project::start(&[TABLE]).await;
    fill(&weir, 0..2000).await;
    let graph = [TABLE, &sink("out", "t"), "backfill.rate_limit = 100"];
    project.apply(&weir, &graph).await.unwrap();
    eventually(async || !project.records("out").is_empty()).await;
    put(&weir, 2000, 0, 0).await;

    let weir = project.restart(weir, &graph).await;
    release(&weir, "out").await;
    catch_up(&weir).await;
    let mut ids: Vec<_> = project.records("out").iter().map(|(_, diff, row)| diff * row[0].as_i64().unwrap()).collect();
    ids.sort_unstable();
    assert_eq!(ids, (0..=2000).collect::<Vec<_>>());
}
