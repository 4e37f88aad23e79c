//! Writes and queries over HTTP, good and bad.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::harness::{BASE, Folder, assert_mentions, parse};

const WRITE: &str = "POST /api/v1/write";
const QUERY: &str = "POST /api/v1/query";

#[test]
fn a_write_shows_in_the_next_query() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    let changes = json!([
        { "table": "t", "op": "insert", "rows": [{ "id": 1 }, { "id": i64::MAX, "note": "' or ''='" }, { "id": 3 }] },
        { "table": "t", "op": "delete", "rows": [{ "id": 3 }] },
    ]);
    let epoch = server.call(WRITE, &json!({ "changes": changes }))["epoch"].take();
    let reply = server.call(QUERY, &json!({ "sql": "select id from t where note = $1", "params": ["' or ''='"] }));
    assert_eq!(reply, json!({ "epoch": epoch, "columns": [{ "name": "id", "type": "bigint" }], "rows": [[i64::MAX]] }));
    assert_eq!(folder.rows("select count(*) from t"), json!([[2]]));
    assert_mentions(&server.send("GET /metrics", &[], "").1, &["# TYPE weir_committed_epoch gauge"]);
}

#[test]
fn a_repeated_key_is_applied_once_and_no_digit_is_lost() {
    let folder = Folder::new(&format!("{BASE}[tables.exact]\ncolumns = 'n decimal(30,10)'"));
    let server = folder.start();
    let write =
        r#"{"changes": [{"table": "exact", "op": "insert", "rows": [{"n": 12345678901234567890.0123456789}]}]}"#;
    let first = server.send(WRITE, &[("Idempotency-Key", "one")], write);
    assert_eq!((first.0, &first), (200, &server.send(WRITE, &[("Idempotency-Key", "one")], write)));
    assert_eq!(server.send(WRITE, &[("Idempotency-Key", "")], write).0, 400);
    assert_eq!(server.rows("select * from exact"), json!([["12345678901234567890.0123456789"]]));
}

#[test]
fn every_refusal_is_json_and_changes_nothing() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    let after_good =
        |change: &str| format!(r#"{{"changes": [{{"table": "t", "op": "insert", "rows": [{{"id": 1}}]}}, {change}]}}"#);
    let nested = format!(r#"{{"table": "t", "op": "insert", "rows": {}{}}}"#, "[".repeat(62), "]".repeat(62));
    for (status, route, body, word) in [
        (400, WRITE, String::new(), "object"),
        (400, WRITE, "[[]]".into(), "object"),
        (400, WRITE, "{".into(), "not JSON"),
        (400, WRITE, r#"{"changes": []} x"#.into(), "trailing"),
        (400, WRITE, r#"{"changes": [], "dry_run": true}"#.into(), "dry_run"),
        (400, WRITE, after_good(r#"{"table": "t", "op": "upsert", "rows": []}"#), "upsert"),
        (400, WRITE, after_good(r#"{"table": "t", "op": "insert", "rows": [{"id": 1.5}]}"#), "1.5"),
        (400, WRITE, after_good(r#"{"table": "t", "op": "insert", "rows": [7]}"#), "object"),
        (400, WRITE, after_good(&nested), "64"),
        (400, WRITE, "[".repeat(100_000), "64"),
        (404, WRITE, after_good(r#"{"table": "nowhere", "op": "insert", "rows": []}"#), "nowhere"),
        (413, WRITE, after_good(&" ".repeat(16 << 20)), "16 MiB"),
        (400, QUERY, "{}".into(), "sql"),
        (400, QUERY, format!(r#"{{"{}": 1}}"#, "k".repeat(100_000)), "unknown field"),
        (400, QUERY, r#"{"sql": "select ntoe from t"}"#.into(), "note"),
        (405, "GET /api/v1/write", String::new(), "GET"),
        (405, "POST /healthz", String::new(), "POST"),
        (404, "GET /api/v2/jobs", String::new(), "/api/v2/jobs"),
        (400, "GET /api/v1/jobs/%ff", String::new(), "UTF-8"),
        (400, "GET /api/v1/relations/t/changes?since=soon", String::new(), "since"),
        (400, "GET /api/v1/relations/t/changes?folow=true", String::new(), "follow"),
    ] {
        let error = server.refuses(status, route, &body);
        assert!(error.contains(word) && error.len() < 1_000, "{route}: {error}");
    }
    assert_eq!(server.rows("select * from t"), json!([]));
}

#[test]
fn a_body_of_unknown_length_has_the_same_limit() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    let mut connection = TcpStream::connect(&server.address).unwrap();
    let head =
        "POST /api/v1/write HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n";
    let mebibyte = format!("100000\r\n{}\r\n", " ".repeat(1 << 20));
    write!(connection, "{head}{}1\r\n \r\n0\r\n\r\n", mebibyte.repeat(16)).unwrap();
    let mut reply = String::new();
    connection.read_to_string(&mut reply).unwrap();
    assert_mentions(&reply, &["HTTP/1.1 413", "16 MiB"]);
}

#[test]
fn a_huge_answer_is_refused() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    server.insert((0..70).map(|id| json!({ "id": id, "note": "x".repeat(1 << 10) })).collect());
    let (status, reply) = server.send(QUERY, &[], r#"{"sql": "select repeat(note, 1024) from t"}"#);
    assert_eq!(status, 413);
    assert_mentions(parse(&reply)["error"].as_str().unwrap(), &["64", "MiB"]);
}
