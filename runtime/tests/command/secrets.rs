//! What comes from the environment is used, and is neither stored nor shown.

use std::fs;

use serde_json::json;

use crate::harness::{BASE, Folder, TOKEN, assert_mentions, finish};

#[test]
fn a_sources_options_are_used_and_not_stored() {
    let folder = Folder::new(
        "[sources.s]\ntype = 'file'\npath = '${TEST_TOKEN}/s.csv'\ncolumns = 'n int, day date'\n\
         null = '${TEST_TOKEN}'\ndate_format = '%d/%m/%Y ${TEST_TOKEN}'",
    );
    fs::create_dir(folder.path(TOKEN)).unwrap();
    folder.put(&format!("{TOKEN}/s.csv"), &format!("n,day\n{TOKEN},03/02/2026 {TOKEN}\n"));
    let (stdout, stderr) = finish(&mut folder.command("run", &["--once", "--log-level", "trace"]), 0);
    assert!(!stdout.contains(TOKEN) && !stderr.contains(TOKEN), "{stdout}{stderr}");
    assert_eq!(folder.rows("select * from s"), json!([[null, "2026-02-03"]]));
    let stored: Vec<u8> = folder.stored_files().iter().flat_map(|file| fs::read(file).unwrap()).collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("${TEST_TOKEN}") && !stored.contains(TOKEN));
}

#[test]
fn no_refusal_shows_a_value() {
    let (source, view) = ("[sources.s]\ntype = 'file'\npath = 's.csv'\n", "[views.v]\nsql = 'select id from t'\n");
    let sink = "[sinks.out]\ntype = 'stdout'\n";
    let of_source = ["columns", "primary_key", "date_format", "delimiter", "format", "header", "skip_rows", "retain"];
    let others = [(view, "backfill.order"), (view, "parallelism"), (view, "on_error"), (sink, "from")];
    for (section, key) in of_source.map(|key| (source, key)).into_iter().chain(others) {
        let folder = Folder::new(&format!("{BASE}{section}{key} = '${{TEST_TOKEN}}'"));
        folder.put("s.csv", "n\n1\n");
        let error = folder.fails(2, "validate", &[]);
        assert!(error.contains("${TEST_TOKEN}") && !error.contains(TOKEN), "{key}: {error}");
    }
}

#[test]
fn a_variable_can_pick_a_name_that_the_file_declares() {
    let folder = Folder::new(&format!("{BASE}[sinks.out]\ntype = 'stdout'\nfrom = '${{PICKED}}'"));
    assert_mentions(&finish(folder.command("explain", &[]).env("PICKED", "t"), 0).0, &["reads: t"]);
}
