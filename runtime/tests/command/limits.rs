//! The limits on SQL, subscribers and the log. Those on bodies and answers are with the requests.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::harness::{BASE, Folder, assert_mentions, until};

#[test]
fn sql_past_a_limit_is_refused_with_its_number() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    for (sql, limit) in [
        (format!("select '{}'", "x".repeat(256 << 10)), "256"),
        (format!("select {}1{}", "(".repeat(200), ")".repeat(200)), "128"),
        (format!("select {}1", "1, ".repeat(1_600)), "1600"),
    ] {
        for route in ["POST /api/v1/query", "PUT /api/v1/jobs/v"] {
            assert_mentions(&server.refuses(400, route, &json!({ "sql": sql }).to_string()), &[limit]);
        }
    }
}

#[test]
fn an_epoch_older_than_the_log_is_gone() {
    let folder = Folder::new(&format!("log_retention = '1ms'\n{BASE}"));
    let server = folder.start();
    let first = server.insert(json!([{ "id": 1 }]));
    let route = format!("GET /api/v1/relations/t/changes?since={first}");
    until("the log expires", || {
        server.insert(json!([{ "id": 2 }]));
        server.send(&route, &[], "").0 != 200
    });
    assert_mentions(&server.refuses(410, &route, ""), &["`t`", "oldest"]);
}

#[test]
fn subscribers_past_the_limit_wait_for_one_to_leave() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: Some(most.unwrap_or(u64::MAX).min(8_192)), maximum: most }).unwrap();
    let folder = Folder::new(BASE);
    let server = folder.start();
    let subscribe = |_| {
        let mut connection = TcpStream::connect(&server.address).unwrap();
        connection
            .write_all(b"GET /api/v1/relations/t/changes?follow=true HTTP/1.1\r\nHost: localhost\r\n\r\n")
            .unwrap();
        assert_eq!(BufReader::new(&connection).lines().next().unwrap().unwrap(), "HTTP/1.1 200 OK");
        connection
    };
    let mut subscribers: Vec<_> = (0..1_024).map(subscribe).collect();
    assert_mentions(&server.refuses(429, "GET /api/v1/relations/t/changes", ""), &["1024"]);
    server.insert(json!([{ "id": 1 }]));
    subscribers.pop();
    until("a seat is free", || server.send("GET /api/v1/relations/t/changes", &[], "").0 == 200);
}
