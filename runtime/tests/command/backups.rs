//! `weir backup`, `weir verify` and `weir restore`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::harness::{Folder, assert_mentions, finish, until};

const GRAPH: &str = "listen = '127.0.0.1:0'\n[tables.t]\ncolumns = 'id bigint primary key'\n[views.v]\nsql = 'select count(*) as n from t'\n";
const SINK: &str = "[sinks.out]\nfrom = 't'\ntype = 'file'\npath = 'out'\nroll = '1ms'\n";

fn weir(status: i32, verb: &str, paths: &[&Path]) -> String {
    let (stdout, stderr) = finish(Command::new(env!("CARGO_BIN_EXE_weir")).arg(verb).args(paths), status);
    stdout + &stderr
}

fn back_up(project: &Folder, status: i32, folder: &Path) -> String {
    weir(status, "backup", &[&project.path("graph.toml"), folder])
}

fn restore(project: &Folder, status: i32, folder: &Path) -> String {
    weir(status, "restore", &[folder, &project.path("graph.toml")])
}

/// The files that hold anything.
fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.metadata().is_ok_and(|file| file.len() > 0)).collect()
}

#[test]
fn a_second_backup_copies_only_what_is_new_and_restores_whole() {
    let (project, copy) = (Folder::new(GRAPH), Folder::new(GRAPH));
    let (server, backup) = (project.start(), project.path("backup"));
    server.insert(json!([{"id": 1}, {"id": 2}]));
    back_up(&project, 0, &backup);
    assert_mentions(&back_up(&project, 0, &backup), &["copied 0 B in 0 files"]);
    server.insert(json!([{"id": 3}]));
    assert_mentions(&back_up(&project, 0, &backup), &["epoch 2", "in 1 file\n"]);
    server.insert(json!([{"id": 4}]));

    assert_mentions(&weir(0, "verify", &[&backup]), &["epoch 2"]);
    restore(&copy, 0, &backup);
    assert_eq!(copy.rows("select n from v"), json!([[3]]));
    assert_mentions(&restore(&copy, 1, &backup), &["not empty"]);
    assert_mentions(&back_up(&copy, 1, &backup), &["another store"]);
    for taken in ["", "graph.weir"] {
        assert_mentions(&back_up(&copy, 1, &copy.path(taken)), &["neither empty nor a backup"]);
    }
}

#[test]
fn an_interrupted_backup_leaves_the_last_one_whole_and_is_mended_by_the_next() {
    let project = Folder::new(GRAPH);
    let (server, backup) = (project.start(), project.path("backup"));
    server.insert(json!([{"id": 1}]));
    back_up(&project, 0, &backup);
    server.insert(json!([{"id": 2}]));
    server.stop();
    let runs = files(&project.path("graph.weir"))
        .into_iter()
        .filter(|file| file.extension().is_some_and(|kind| kind == "runs"));
    let newest = runs.max().unwrap();
    fs::write(backup.join(newest.file_name().unwrap()), vec![0; newest.metadata().unwrap().len() as usize]).unwrap();

    assert_mentions(&weir(0, "verify", &[&backup]), &["epoch 1"]);
    back_up(&project, 0, &backup);
    assert_mentions(&weir(0, "verify", &[&backup]), &["epoch 2"]);
}

#[test]
fn a_damaged_backup_is_named_and_restores_nothing() {
    let (project, copy) = (Folder::new(GRAPH), Folder::new(GRAPH));
    let (server, backup) = (project.start(), project.path("backup"));
    server.insert(json!([{"id": 1}]));
    back_up(&project, 0, &backup);
    for file in files(&backup) {
        let (whole, name) = (fs::read(&file).unwrap(), file.file_name().unwrap().to_str().unwrap());
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        let harms = [(flipped, "checksum"), (whole[1..].to_vec(), name), ([&whole[..], b"x"].concat(), "trailing")];
        for (harmed, cause) in harms {
            fs::write(&file, harmed).unwrap();
            assert_mentions(&weir(1, "verify", &[&backup]), &[name, cause]);
            assert_mentions(&restore(&copy, 1, &backup), &[name, cause]);
            assert_eq!(fs::read_dir(copy.path("graph.weir")).into_iter().flatten().count(), 0);
        }
        fs::write(&file, whole).unwrap();
    }
}

#[test]
fn a_sink_and_a_subscriber_that_are_ahead_of_a_restored_store_are_held() {
    let project = Folder::new(&[GRAPH, SINK].concat());
    let (server, backup) = (project.start(), project.path("backup"));
    server.insert(json!([{"id": 1}]));
    back_up(&project, 0, &backup);
    server.insert(json!([{"id": 2}]));
    let history = server.call("GET /api/v1/jobs", &json!(null))["history_id"].as_str().unwrap().to_owned();
    server.stop();
    fs::remove_dir_all(project.path("graph.weir")).unwrap();
    restore(&project, 0, &backup);

    let server = project.start();
    server.insert(json!([{"id": 3}]));
    server.refuses(410, &format!("GET /api/v1/relations/t/changes?since=2&history_id={history}"), "");
    server.until_state("out", "failed");
    assert_mentions(server.job("out")["error"].as_str().unwrap(), &["ahead of the store", "reset"]);
    fs::remove_dir_all(project.path("out")).unwrap();
    project.succeeds("job", &["out", "reset"]);
    let published =
        || files(&project.path("out")).into_iter().filter(|file| file.extension().is_some_and(|kind| kind != "staged"));
    until("the sink has sent both rows", || {
        let sent: String = published().map(|file| fs::read_to_string(file).unwrap()).collect();
        sent.contains(r#"{"id":1}"#) && sent.contains(r#"{"id":3}"#)
    });
}
