//! `weir tail`, and the route behind it.

use serde_json::{Value, json};

use crate::harness::{BASE, Folder, Process, assert_mentions, parse};

#[test]
fn the_log_reads_the_same_by_every_way() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    let first = server.insert(json!([{ "id": 1, "note": "old" }]));
    let second = server.insert(json!([{ "id": 1, "note": "new" }]));
    let assert_update = |text: String| {
        let lines: Vec<Value> = text.lines().map(parse).collect();
        let expected = [(-1, "old"), (1, "new")]
            .map(|(diff, note)| json!({ "epoch": second, "diff": diff, "row": { "id": 1, "note": note } }));
        assert!(lines.iter().filter(|line| line.get("row").is_some()).eq(&expected), "{text}");
        let last = lines.last().unwrap();
        assert!(last.get("row").is_none() && last["epoch"].as_u64() >= Some(second), "{text}");
    };
    let since = first.to_string();
    assert_update(server.send(&format!("GET /api/v1/relations/t/changes?since={since}"), &[], "").1);
    assert_update(folder.succeeds("tail", &["t", "--since", &since, "--no-follow"]));
    server.refuses(400, "GET /api/v1/relations/t/changes?since=1000000", "");
    assert_mentions(&folder.fails(2, "tail", &["nowhere"]), &["nowhere"]);
    server.stop();
    assert_update(folder.succeeds("tail", &["t", "--since", &since]));
}

#[test]
fn tail_follows_until_the_graph_stops() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    server.insert(json!([{ "id": 1 }]));
    let mut tail = Process::spawn(&mut folder.command("tail", &["t"]));
    tail.printed(r#""row":{"id":1,"note":null}"#);
    let epoch = server.insert(json!([{ "id": 2 }]));
    assert_eq!(parse(&tail.printed("row")), json!({ "epoch": epoch, "diff": 1, "row": { "id": 2, "note": null } }));
    server.stop();
    assert_eq!(tail.exit_status(), Some(0));
}

#[test]
fn tail_says_where_to_go_on_after_a_crash() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    let epoch = server.insert(json!([{ "id": 1 }]));
    let mut tail = Process::spawn(&mut folder.command("tail", &["t"]));
    tail.printed(&format!(r#"{{"epoch":{epoch}}}"#));
    drop(server);
    assert_eq!(tail.exit_status(), Some(1));
    tail.logged(&format!("--since {epoch}"));
}
