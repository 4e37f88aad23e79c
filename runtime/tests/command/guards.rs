//! Who is answered, and whom commands talk to.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use crate::harness::{BASE, Folder, TOKEN, assert_mentions, finish, parse};

const WRITE: &str = r#"{"changes": [{"table": "t", "op": "insert", "rows": [{"id": 1}]}]}"#;

#[test]
fn another_sites_page_is_refused() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    for header in [("Origin", "http://elsewhere.example"), ("Origin", "null"), ("Host", "elsewhere.example")] {
        let (status, reply) = server.send("POST /api/v1/write", &[header], WRITE);
        assert!(status == 403 && parse(&reply)["error"].as_str().unwrap().contains(header.0), "{reply}");
    }
    assert_eq!(server.rows("select * from t"), json!([]));
    assert_eq!(server.send("POST /api/v1/write", &[("Origin", &format!("http://{}", server.address))], WRITE).0, 200);
}

#[test]
fn a_token_guards_all_but_health_and_is_never_stored() {
    let folder = Folder::new(&format!("token = '${{TEST_TOKEN}}'\n{BASE}"));
    let server = folder.start();
    for route in
        ["GET /", "GET /metrics", "GET /api/v1/jobs", "POST /api/v1/write", "POST /api/v1/apply", "GET /nowhere"]
    {
        server.refuses(401, route, "");
        assert_eq!(server.send(route, &[("Authorization", "Bearer wrong")], "").0, 401);
    }
    assert_eq!((server.send("GET /healthz", &[], "").0, server.send("GET /readyz", &[], "").0), (200, 200));
    let (status, page) = server.send("GET /", &[("Accept", "text/html")], "");
    assert!(status == 401 && page.contains(r#"type="password""#));
    let headers = [("Authorization", &*format!("Bearer {TOKEN}")), ("Host", "weir.example")];
    assert_eq!(server.send("POST /api/v1/write", &headers, WRITE).0, 200);

    assert_eq!(folder.succeeds("apply", &[]), "keep table `t`\n");
    assert_mentions(&finish(folder.command("status", &[]).env("TEST_TOKEN", "wrong"), 1).1, &["`token`"]);
    finish(folder.command("query", &["select * from t"]).env_remove("TEST_TOKEN"), 0);
    for file in folder.stored_files() {
        let bytes = fs::read(file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(TOKEN));
    }
}

#[test]
fn a_token_that_is_unset_or_empty_stops_the_start() {
    let folder = Folder::new(&format!("token = '${{TEST_TOKEN}}'\n{BASE}"));
    assert_mentions(&finish(folder.command("run", &[]).env_remove("TEST_TOKEN"), 2).1, &["TEST_TOKEN"]);
    assert_mentions(&finish(folder.command("run", &[]).env("TEST_TOKEN", ""), 2).1, &["token", "empty"]);
}

#[test]
fn the_metrics_port_has_nothing_else() {
    let folder = Folder::new(&format!("metrics_listen = '127.0.0.1:0'\n{BASE}"));
    let mut server = folder.start();
    server.address = server.process.logged_address("serving metrics on");
    for route in ["GET /metrics", "GET /healthz", "GET /readyz"] {
        assert_eq!(server.send(route, &[], "").0, 200);
    }
    server.refuses(404, "POST /api/v1/write", WRITE);
    server.refuses(404, "GET /", "");
}

#[test]
fn a_copied_folder_does_not_lead_to_the_originals_process() {
    let (original, copy) = (Folder::new(BASE), Folder::new(BASE));
    let _server = original.start();
    fs::create_dir(copy.path("graph.weir")).unwrap();
    fs::copy(original.path("graph.weir/running.json"), copy.path("graph.weir/running.json")).unwrap();
    assert_mentions(&copy.fails(1, "job", &["t", "pause"]), &["not running"]);
}

#[test]
fn a_server_of_another_store_is_told_nothing() {
    let (one, other) = (Folder::new(BASE), Folder::new(&format!("{BASE}[views.v]\nsql = 'select id from t'")));
    let (server, stranger) = (one.start(), other.start());
    let announcement = fs::read_to_string(one.path("graph.weir/running.json")).unwrap();
    one.put("graph.weir/running.json", &announcement.replace(&server.address, &stranger.address));
    assert_mentions(&one.fails(1, "job", &["v", "pause"]), &["is not the one"]);
    assert_eq!(stranger.job("v")["state"], "live");
}

#[test]
fn a_proxy_in_the_environment_is_not_used() {
    let (folder, proxy) = (Folder::new(BASE), TcpListener::bind("127.0.0.1:0").unwrap());
    let _server = folder.start();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    let mut status = folder.command("status", &[]);
    finish(status.env("ALL_PROXY", &url).env("HTTP_PROXY", &url).env_remove("NO_PROXY").env_remove("no_proxy"), 0);
    proxy.set_nonblocking(true).unwrap();
    assert_eq!(proxy.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
