//! Runs the Rust of the README and the docs. Each block stands in one of these modules, line for line.

#[rustfmt::skip]
mod data;
#[rustfmt::skip]
mod hosts;
#[rustfmt::skip]
mod logic;
#[rustfmt::skip]
mod operator;
#[rustfmt::skip]
mod readme;
#[rustfmt::skip]
mod start;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::de::DeserializeOwned;
use weir::{Graph, Runtime, Wait};

#[test]
fn every_block_is_here() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let files = |folder| fs::read_dir(root.join(folder)).unwrap().map(|file| file.unwrap().path());
    let unindented = |text: &str| text.lines().flat_map(|line| [line.trim(), "\n"]).collect::<String>();
    let read = |file: &PathBuf| unindented(&fs::read_to_string(file).unwrap());
    let code: String = files("examples/tests/guide").map(|file| read(&file)).collect();

    let pages = files("docs").filter(|file| file.extension().is_some_and(|extension| extension == "md"));
    let mut blocks = 0;
    for page in pages.chain([root.join("README.md")]) {
        for (block, _) in read(&page).split("```rust\n").skip(1).filter_map(|rest| rest.split_once("```")) {
            assert!(code.contains(block), "no test runs this block of {}:\n{block}", page.display());
            blocks += 1;
        }
    }
    assert!(blocks > 0);
}

/// Runs `test` in an empty working directory, which it has to itself.
fn in_new_folder(test: impl FnOnce() -> anyhow::Result<()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let (_turn, folder) = (TURN.lock().unwrap_or_else(PoisonError::into_inner), tempfile::tempdir().unwrap());
    std::env::set_current_dir(folder.path()).unwrap();
    test().unwrap();
    std::env::set_current_dir(env!("CARGO_MANIFEST_DIR")).unwrap();
}

/// A query's rows in the store that a program has left.
fn stored<T: DeserializeOwned>(sql: &str) -> weir::Result<Vec<T>> {
    Runtime::read_only("shop.weir").wait()?.query(sql).rows().wait()
}

/// The graph of the first program in `docs/embedding.md`, to build on.
fn shop() -> weir::GraphBuilder {
    Graph::builder()
        .append_only_table("payments", "id bigint, card text, cents bigint")
        .view("spend", "select card, sum(cents) as cents from payments group by card")
}
