//! Starting beside a rival, and every way to stop.

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{BASE, Folder, Process, assert_mentions, finish};

#[test]
fn either_signal_stops_it_cleanly_whatever_clients_do() {
    let folder = Folder::new(BASE);
    for (id, signal) in [Signal::INT, Signal::TERM].into_iter().enumerate() {
        let mut server = folder.start();
        let mut stalled = TcpStream::connect(&server.address).unwrap();
        stalled.write_all(b"POST /api/v1/write HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{").unwrap();
        server.insert(json!([{ "id": id }]));
        server.process.signal(signal);
        assert_eq!(server.process.exit_status(), Some(0));
        assert!(!folder.path("graph.weir/running.json").exists());
        assert_eq!(folder.rows("select count(*) from t"), json!([[id + 1]]));
    }
}

#[test]
fn after_a_crash_commands_read_the_last_commit() {
    let folder = Folder::new(BASE);
    folder.start().insert(json!([{ "id": 1 }]));
    assert!(folder.path("graph.weir/running.json").exists());
    let (jobs, caveat) = finish(&mut folder.command("status", &[]), 0);
    assert!(jobs.contains("table") && caveat.contains("not running"), "{jobs}{caveat}");
    assert_mentions(&folder.fails(1, "apply", &[]), &["not running", "weir run graph.toml"]);
    assert_eq!(folder.start().rows("select id from t"), json!([[1]]));
}

#[test]
fn a_second_run_hears_of_the_lock_and_not_of_the_port() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    folder.set_graph(&BASE.replace("127.0.0.1:0", &server.address));
    let error = folder.fails(1, "run", &[]);
    assert!(error.contains("graph.weir") && !error.contains("cannot listen"), "{error}");
    folder.succeeds("apply", &[]);
}

#[test]
fn a_taken_port_is_named() {
    let rival = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = rival.local_addr().unwrap().to_string();
    let folder = Folder::new(&BASE.replace("127.0.0.1:0", &address));
    assert_mentions(&folder.fails(1, "run", &[]), &[&address, "in use", "`listen`"]);
}

#[test]
fn an_interrupted_once_is_a_failure() {
    let folder = Folder::new("[sources.s]\ntype = 'file'\npath = 's.csv'\nrate_limit = 1\n");
    folder.put("s.csv", &format!("n\n{}", "1\n".repeat(1_000)));
    let mut once = Process::spawn(&mut folder.command("run", &["--once"]));
    once.logged("running 1 job");
    assert_mentions(&folder.fails(1, "job", &["s", "pause"]), &["does not listen"]);
    once.signal(Signal::INT);
    assert_eq!(once.exit_status(), Some(1));
    once.logged("interrupted by SIGINT");
}

#[test]
fn damage_found_while_running_halts_it_with_1() {
    // An append-only table reads nothing at its start, so the damage is first met by the query.
    let folder = Folder::new(&format!("{BASE}[tables.log]\ncolumns = 'n int'\nappend_only = true"));
    let server = folder.start();
    server
        .call("POST /api/v1/write", &json!({ "changes": [{ "table": "log", "op": "insert", "rows": [{ "n": 1 }] }] }));
    server.stop();

    let mut server = folder.start();
    for file in folder.stored_files().iter().filter(|file| file.to_string_lossy().contains("runs")) {
        fs::write(file, vec![0; file.metadata().unwrap().len() as usize]).unwrap();
    }
    server.refuses(500, "POST /api/v1/query", r#"{"sql": "select n from log"}"#);
    assert_eq!(server.process.exit_status(), Some(1));
    server.process.logged("nothing more will be committed");
}

#[test]
fn a_second_signal_does_not_wait() {
    let folder = Folder::new(BASE);
    let mut server = folder.start();
    // A request whose body is still awaited keeps the first signal's stop from ending at once.
    let mut stalled = TcpStream::connect(&server.address).unwrap();
    stalled.write_all(b"POST /api/v1/write HTTP/1.1\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n").unwrap();
    stalled.peek(&mut [0]).unwrap();
    server.process.signal(Signal::TERM);
    server.process.signal(Signal::INT);
    assert_eq!(server.process.exit_status(), Some(1));
    server.process.logged("while stopping");
}
