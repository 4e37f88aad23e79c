//! Runs the example programs. The flights graph is run by the tests of the `weir` command.

use std::process::Command;

fn output(command: &mut Command) -> Vec<String> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn embedding_prints_the_view_and_its_change() {
    let folder = tempfile::tempdir().unwrap();
    let embedding = || Command::new(env!("CARGO_BIN_EXE_embedding"));
    let runs = [
        (output(&mut embedding()), "opened with 0 orders"),
        (output(embedding().arg(folder.path())), "opened with 0 orders"),
        (output(embedding().arg(folder.path())), "opened with 2 orders"),
    ];
    for (lines, opening) in runs {
        assert_eq!(lines[..3], [opening, "Ada spent 42 on 2 order(s)", "Grace spent 45 on 1 order(s)"]);
        let changes: Vec<_> = lines[3..].iter().map(|line| line.split_once(',').unwrap().1).collect();
        let expected = [
            r#""diff":-1,"row":{"customer":"Ada","orders":2,"total":42}}"#,
            r#""diff":1,"row":{"customer":"Ada","orders":1,"total":100}}"#,
        ];
        assert_eq!(changes, expected);
    }
}

#[test]
fn live_backfill_scans_under_writes_and_misses_none() {
    let lines = output(Command::new(env!("CARGO_BIN_EXE_live-backfill")).args(["6000", "3000"]));
    assert!(lines[1].starts_with("snapshot") && lines[1].contains("of 6000"), "{lines:#?}");
    let numbers: Vec<u64> = lines.last().unwrap().split(' ').filter_map(|word| word.parse().ok()).collect();
    assert!(matches!(numbers[..], [all, new] if new > 0 && all == 6_000 + new), "{lines:#?}");
}
