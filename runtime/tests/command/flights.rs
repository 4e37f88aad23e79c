//! The flights example. The files in `flights/` are DuckDB 2.0's answers to its views' queries, with
//! `integer_division` set, in the order of their first two columns.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{assert_mentions, finish};

#[test]
fn the_views_match_duckdb_and_a_second_run_reads_nothing_twice() {
    let (root, data) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let weir = |verb: &str, arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
        command.arg(verb).arg(root.join("../examples/flights/flights.toml")).arg("--data-dir").arg(data.path());
        finish(command.args(arguments), 0)
    };
    for read in ["read 7,937 rows", "read 0 rows"] {
        let (summary, log) = weir("run", &["--once"]);
        assert_mentions(&log, &[read]);
        for view in ["airline_delays", "busy_routes", "delays_by_hour", "makers", "routes"] {
            let expected = fs::read_to_string(root.join(format!("tests/command/flights/{view}.csv"))).unwrap();
            let (rows, _) = weir("query", &[&format!("select * from {view} order by 1, 2"), "--format", "csv"]);
            assert_eq!(rows, expected, "{view}");
            assert_mentions(&summary, &[&format!("{view}: {} rows", expected.lines().count() - 1)]);
        }
    }
}
