//! `weir apply` and SIGHUP.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{BASE, Folder, assert_mentions, finish};

const VIEW: &str = "[views.v]\nsql = 'select count(*) as n from t'\n";

#[test]
fn apply_prints_fates_and_a_dry_run_changes_nothing() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    server.insert(json!([{ "id": 1 }]));
    folder.set_graph(&format!("{BASE}{VIEW}"));
    assert_eq!(folder.succeeds("apply", &["--dry-run"]), "keep table `t`\ncreate view `v`\n");
    server.refuses(404, "GET /api/v1/jobs/v", "");
    assert_eq!(folder.succeeds("apply", &[]), "keep table `t`\ncreate view `v`\n");
    server.until_state("v", "live");
    assert_eq!(server.rows("select n from v"), json!([[1]]));

    folder.set_graph(BASE);
    assert_mentions(&folder.fails(2, "apply", &[]), &["--allow-drop"]);
    assert_mentions(&folder.succeeds("apply", &["--allow-drop", "v"]), &["drop view `v`"]);
}

#[test]
fn a_refusal_from_the_process_is_shown_in_its_line() {
    let folder = Folder::new(BASE);
    let _server = folder.start();
    folder.set_graph(&format!("{BASE}[views.v]\nsql = 'select ntoe from t'\n"));
    assert_eq!(folder.fails(2, "apply", &[]), folder.fails(2, "validate", &[]));
}

#[test]
fn paths_are_the_files_own_and_a_new_address_is_only_warned_of() {
    let source = "[sources.s]\ntype = 'file'\npath = 's.csv'\n";
    let folder = Folder::new(&format!("{BASE}{source}"));
    folder.put("s.csv", "n\n1\n");
    let _server = folder.start_with(&["--data-dir", "elsewhere"]);
    folder.set_graph(&format!("metrics_listen = '127.0.0.1:0'\n{BASE}{source}"));
    let (fates, log) = finish(&mut folder.command("apply", &["--data-dir", "elsewhere"]), 0);
    assert_mentions(&fates, &["keep source `s`"]);
    assert_mentions(&log, &["`metrics_listen` has changed"]);
}

#[test]
fn sighup_applies_the_file_or_logs_why_not() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    folder.set_graph(&format!("{BASE}[views.v]\nsql = 'select ntoe from t'\n"));
    server.process.signal(Signal::HUP);
    assert_mentions(&server.process.logged("was not applied"), &["graph.toml:6:", "ntoe", "`note`"]);

    folder.set_graph(&format!("{BASE}{VIEW}"));
    server.process.signal(Signal::HUP);
    server.process.logged("create view `v`");
    server.until_state("v", "live");
    server.stop();
}
