//! Opening, idling and stopping.

use std::time::Duration;

use serde_json::json;
use weir::{ErrorKind, Runtime, View};

use crate::support::{Project, TABLE, catch_up, eventually, fill, put, refused, rows, sink, soon, view};

#[tokio::test]
async fn an_idle_graph_writes_nothing() {
    let project = Project::new();
    std::fs::write(project.path("s.csv"), "k\n1\n").unwrap();
    let jobs = view("v", "select count(*) from t join s using (k)") + &sink("out", "v");
    let graph = ["[runtime]\nbarrier_interval = '1ms'\n[sources.s]\ntype = 'file'\npath = 's.csv'\n", TABLE, &jobs];
    let weir = project.open(&graph).await.unwrap();
    put(&weir, 1, 1, 1).await;
    catch_up(&weir).await;
    let before = project.files("data");
    // An absence can only be watched for. This spans every timer that an idle graph has.
    tokio::time::sleep(Duration::from_millis(2200)).await;
    let created: Vec<_> = project.files("data").into_keys().filter(|name| !before.contains_key(name)).collect();
    assert_eq!(created, [""; 0]);
}

#[tokio::test]
async fn a_second_open_is_locked_out_until_the_first_shuts_down() {
    let (project, weir) = Project::start(&[TABLE]).await;
    put(&weir, 1, 2, 3).await;
    refused(project.open(&[TABLE]).await, ErrorKind::Locked, &[project.path("data").to_str().unwrap()]);
    let reader = Runtime::read_only(project.path("data")).await.unwrap();
    assert_eq!(rows(&reader, "select * from t").await, json!([[1, 2, 3]]));
    refused(reader.table("t").unwrap().insert([json!({"id": 2})]).await, ErrorKind::Conflict, &["reading"]);

    let clone = weir.clone();
    let weir = project.restart(weir, &[TABLE]).await;
    refused(soon(clone.table("t").unwrap().insert([json!({"id": 2})])).await, ErrorKind::Unavailable, &["shut down"]);
    assert_eq!(rows(&weir, "select * from t").await, json!([[1, 2, 3]]));
}

#[tokio::test]
async fn dropping_the_last_handle_loses_nothing_and_lets_go_of_the_store() {
    let graph = [TABLE, &view("v", "select sum(v) from t")];
    let (project, weir) = Project::start(&graph).await;
    put(&weir, 1, 2, 3).await;
    drop(weir);
    eventually(async || match project.open(&graph).await {
        Ok(weir) => {
            assert_eq!(rows(&weir, "select * from v").await, json!([[3]]));
            true
        }
        Err(error) if error.kind() == ErrorKind::Locked => false,
        Err(error) => panic!("{error}"),
    })
    .await;
}

#[tokio::test]
async fn a_damaged_store_is_refused_by_name_and_not_written_to() {
    let graph = [TABLE, &view("v", "select k, sum(v) from t group by k")];
    let (project, weir) = Project::start(&graph).await;
    fill(&weir, 0..20).await;
    put(&weir, 1, 2, 3).await;
    weir.shutdown().await.unwrap();
    for (name, bytes) in project.files("data").into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
        let (path, mut flipped) = (project.path("data").join(&name), bytes.clone());
        flipped[bytes.len() / 2] ^= 1;
        for damaged in [flipped, bytes[..bytes.len() / 2].to_vec()] {
            std::fs::write(&path, damaged).unwrap();
            let before = project.files("data");
            refused(project.open(&graph).await, ErrorKind::Corrupt, &[&name]);
            assert!(project.files("data") == before, "the store was written to");
        }
        std::fs::write(path, bytes).unwrap();
    }
    assert_eq!(rows(&project.open(&graph).await.unwrap(), "select sum(sum) from v").await, json!([[22]]));
}

/// It runs itself again alone in a process, where no other test has threads.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_shutdown_leaves_no_thread() {
    if std::env::var_os("WEIR_ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        alone.args(["--exact", "lifecycle::a_shutdown_leaves_no_thread"]).env("WEIR_ALONE", "1");
        let output = String::from_utf8(alone.output().unwrap().stdout).unwrap();
        return assert!(output.contains("1 passed"), "{output}");
    }
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let before = threads();
    let (_project, weir) = Project::start(&[TABLE, &sink("out", "t")]).await;
    fill(&weir, 0..100).await;
    weir.add_view("v", View::new("select id from t").backfill_rate(1)).await.unwrap();
    let _subscription = weir.subscribe("t").await.unwrap();
    assert!(threads() > before);
    weir.shutdown().await.unwrap();
    // The kernel lists a thread for a moment after it has been joined.
    eventually(async || threads() == before).await;
}

#[tokio::test]
async fn a_query_that_outgrows_memory_is_refused() {
    let (_project, weir) = Project::start(&["[runtime]\nmemory_limit = '16MiB'\n", TABLE]).await;
    fill(&weir, 0..300).await;
    let query = weir.query("select distinct a.id, b.id, c.id from t a, t b, t c");
    refused(soon(query.run()).await, ErrorKind::TooLarge, &["8.0 MiB", "memory_limit"]);
}
