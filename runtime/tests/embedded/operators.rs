//! The program's keyed operators.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;
use weir::{Action, Builder, ErrorKind, Operator, Runtime, State};

use crate::support::{Project, TABLE, fate, live, put, refused, rows, soon, status, until, until_state, view};

const EVENTS: &str = "[tables.events]\ncolumns = 'k bigint, v bigint'\nappend_only = true\n";

#[derive(Serialize, Deserialize)]
struct Value {
    v: i64,
}

#[derive(Serialize)]
struct Step {
    v: i64,
    previous: Option<i64>,
}

/// Gives each value with the one before it. It panics on a negative one for as long as it is broken.
#[derive(Clone, Default)]
struct Steps {
    is_broken: Arc<AtomicBool>,
    /// What each state is padded with.
    padding: usize,
}

impl Operator for Steps {
    type Input = Value;
    type State = (Option<i64>, String);
    type Output = Step;
    const COLUMNS: &str = "v bigint not null, previous bigint";
    const APPEND_ONLY: bool = true;

    fn insert(&self, (last, padding): &mut Self::State, Value { v }: Value, steps: &mut Vec<Step>) -> Result<()> {
        assert!(v >= 0 || !self.is_broken.load(Ordering::Relaxed), "{v} is negative");
        steps.push(Step { v, previous: last.replace(v) });
        *padding = "x".repeat(self.padding);
        Ok(())
    }
}

#[derive(Deserialize)]
enum Entry {
    Credit(Value),
    Debit { v: i64 },
}

/// What the first input comes to less the second, times a factor.
struct Balance(i64);

impl Entry {
    fn amount(self) -> i64 {
        match self {
            Self::Credit(Value { v }) => v,
            Self::Debit { v } => -v,
        }
    }
}

impl Operator for Balance {
    type Input = Entry;
    type State = i64;
    type Output = Value;
    const COLUMNS: &str = "v int";

    fn insert(&self, balance: &mut i64, entry: Entry, _: &mut Vec<Value>) -> Result<()> {
        *balance += entry.amount();
        Ok(())
    }

    fn retract(&self, balance: &mut i64, entry: Entry, _: &mut Vec<Value>) -> Result<()> {
        *balance -= entry.amount();
        Ok(())
    }

    fn current(&self, balance: &i64) -> Vec<Value> {
        vec![Value { v: balance * self.0 }]
    }
}

fn wired(name: &str, operator: &str, from: &str, key: &str) -> String {
    format!("[views.{name}]\noperator = '{operator}'\nfrom = {from}\nkey = {key}\n")
}

fn builder(project: &Project, sections: &[&str], steps: Steps, version: u32) -> Builder {
    let builder = Runtime::builder(project.graph(sections)).data_dir(project.path("data"));
    builder.operator("steps", 1, steps).operator("balance", version, Balance(version.into()))
}

async fn open(project: &Project, sections: &[&str]) -> Runtime {
    soon(builder(project, sections, Steps::default(), 1).open()).await.unwrap()
}

async fn append(weir: &Runtime, values: impl Iterator<Item = i64>, keys: i64) {
    soon(weir.table("events").unwrap().insert(values.map(|v| json!({"k": v % keys, "v": v})))).await.unwrap();
}

/// Checks that a view of `steps` has each of `count` ascending values once, after the one before it of its key.
async fn check_steps(weir: &Runtime, name: &str, count: i64, keys: i64) {
    live(weir, name).await;
    let expected = format!("case when v >= {keys} then v - {keys} end");
    let sql = format!(
        "select count(*), sum(v), count(*) filter (where k <> v % {keys} or previous is distinct from {expected}) from {name}"
    );
    assert_eq!(rows(weir, &sql).await, json!([[count, count * (count - 1) / 2, 0]]), "{name}");
}

#[tokio::test]
async fn state_is_kept_across_restarts_backfilled_in_order_and_rescaled() {
    let (project, first) = (Project::new(), wired("first", "steps", "['events']", "['k']"));
    let weir = open(&project, &[EVENTS, &first, "parallelism = 1\n"]).await;
    for start in (0..300).step_by(100) {
        append(&weir, start..start + 100, 7).await;
    }
    let id = status(&weir, "first").await.id;
    weir.shutdown().await.unwrap();

    let (second, whole) =
        (wired("second", "steps", "['Events']", "['K']"), wired("whole", "steps", "['events']", "[]"));
    let weir = open(&project, &[EVENTS, &first, "parallelism = 5\n", &second, &whole]).await;
    append(&weir, 300..400, 7).await;
    check_steps(&weir, "first", 400, 7).await;
    check_steps(&weir, "second", 400, 7).await;
    live(&weir, "whole").await;
    assert_eq!(rows(&weir, "select count(*) from whole where previous = v - 1").await, json!([[399]]));
    let rescaled = status(&weir, "first").await;
    assert_eq!((rescaled.id, rescaled.fragments[0].actors.len(), rescaled.rows_in), (id, 5, 100));
}

#[tokio::test]
async fn state_outgrows_the_memory_limit_live_and_in_a_backfill() {
    const KEYS: i64 = 6_000;
    let (project, limit) = (Project::new(), "[runtime]\nmemory_limit = '16MiB'\n");
    let (first, second) =
        (wired("first", "steps", "['events']", "['k']"), wired("second", "steps", "['events']", "['k']"));
    let steps = Steps { padding: 3_000, ..Steps::default() };
    let weir = builder(&project, &[limit, EVENTS, &first], steps, 1).open().await.unwrap();
    for start in (0..3 * KEYS).step_by(1_500) {
        append(&weir, start..start + 1_500, KEYS).await;
    }
    project.apply(&weir, &[limit, EVENTS, &first, &second]).await.unwrap();
    for name in ["first", "second"] {
        check_steps(&weir, name, 3 * KEYS, KEYS).await;
        let status = status(&weir, name).await;
        assert!(status.evictions > 0 && status.memory_bytes < 16 << 20, "{status:#?}");
    }
}

#[tokio::test]
async fn current_rows_follow_two_inputs_and_a_new_version_rebuilds_them() {
    let project = Project::new();
    let views = wired("balance", "balance", "['t', 'events']", "['k']") + &view("total", "select sum(v) from balance");
    let graph = [TABLE, EVENTS, &views];
    let weir = open(&project, &graph).await;
    put(&weir, 1, 1, 10).await;
    put(&weir, 2, 2, 5).await;
    append(&weir, [1, 5].into_iter(), 3).await;
    assert_eq!(rows(&weir, "select * from balance").await, json!([[1, 9]]));
    put(&weir, 2, 1, 20).await;
    assert_eq!(rows(&weir, "select * from balance order by k").await, json!([[1, 29], [2, -5]]));
    weir.shutdown().await.unwrap();

    let weir = builder(&project, &graph, Steps::default(), 2).open().await.unwrap();
    let changed = weir.fates().iter().filter(|fate| fate.action != Action::Keep);
    let changed: Vec<_> = changed.map(|changed| fate(&changed.name, changed.action)).collect();
    assert_eq!(changed, [fate("balance", Action::Rebuild), fate("total", Action::Rebuild)]);
    live(&weir, "total").await;
    assert_eq!(rows(&weir, "select * from total").await, json!([[48]]));

    let swapped = views.replace("'t', 'events'", "'events', 't'");
    project.apply(&weir, &[TABLE, EVENTS, &swapped]).await.unwrap();
    live(&weir, "total").await;
    assert_eq!(rows(&weir, "select * from total").await, json!([[-48]]));
}

#[tokio::test]
async fn a_panic_fails_that_view_alone_and_it_goes_on_exactly_when_that_is_mended() {
    let (project, steps) = (Project::new(), Steps { is_broken: Arc::new(true.into()), padding: 0 });
    let views = wired("steps", "steps", "['events']", "[]") + &view("n", "select count(*) from events");
    let weir = builder(&project, &[EVENTS, &views], steps.clone(), 1).open().await.unwrap();
    append(&weir, [1, -2].into_iter(), 1).await;
    assert_eq!(until_state(&weir, "steps", State::Failed).await.error.unwrap(), "`steps` panicked: -2 is negative");
    append(&weir, [3].into_iter(), 1).await;
    assert_eq!(rows(&weir, "select * from n").await, json!([[3]]));
    assert_eq!(status(&weir, "n").await.restarts, 0);

    steps.is_broken.store(false, Ordering::Relaxed);
    until_state(&weir, "steps", State::Live).await;
    assert_eq!(rows(&weir, "select * from steps order by v").await, json!([[-2, 1], [1, null], [3, -2]]));
}

#[tokio::test]
async fn a_row_that_does_not_fit_is_an_error_of_that_row() {
    let (project, strict) = (Project::new(), wired("strict", "balance", "['t']", "[]"));
    let (lenient, steps) = (wired("lenient", "balance", "['t']", "[]"), wired("steps", "steps", "['t']", "[]"));
    let weir = open(&project, &[TABLE, &strict, &lenient, "on_error = 'skip'\n", &steps]).await;
    weir.table("t").unwrap().insert([json!({"id": 1}), json!({"id": 2, "v": 4})]).await.unwrap();
    refused(weir.query("select * from strict").run().await, ErrorKind::Conflict, &["`balance`", "column `v`"]);
    assert_eq!(rows(&weir, "select * from lenient").await, json!([[4]]));
    put(&weir, 1, 0, 1).await;
    assert_eq!(rows(&weir, "select * from strict").await, json!([[5]]));

    put(&weir, 2, 0, 1 << 40).await;
    for (name, cause) in [("steps", "no `retract`"), ("strict", "its output does not fit `COLUMNS`: column `v`")] {
        until(&weir, name, |job| job.error.as_ref().is_some_and(|error| error.contains(cause))).await;
    }
}

#[test]
fn bad_wiring_is_refused_at_its_place() {
    let (project, texts) = (Project::new(), "[tables.texts]\ncolumns = 'k text'\n");
    let check = |view: &str| {
        let graph = weir::Graph::from_toml(&[view, TABLE, texts].concat(), project.path("graph.toml"))?;
        Runtime::builder(graph).operator("steps", 1, Steps::default()).check()
    };
    for (view, words) in [
        (wired("v", "step", "['t']", "[]"), [":2:", "did you mean `steps`"]),
        (wired("v", "fraud", "['t']", "[]"), ["unknown operator `fraud`", "registers it"]),
        (wired("v", "steps", "['tt']", "[]"), [":3:", "unknown relation `tt`"]),
        (wired("v", "steps", "['v']", "[]"), [":3:", "cycle"]),
        (wired("v", "steps", "['t', 'T']", "[]"), [":3:", "twice"]),
        (wired("v", "steps", "[]", "[]"), ["view `v`", "needs `from`"]),
        (wired("v", "steps", "['t']", "['kk']"), [":4:", "`t` has no column `kk`"]),
        (wired("v", "steps", "['t']", "['v']"), [":4:", "both the key and the operator"]),
        (wired("v", "steps", "['t', 'texts']", "['k']"), [":4:", "bigint in `t`, and text in `texts`"]),
        (wired("v", "steps", "['t']", "[]") + "sql = 'select 1'\n", ["view `v`", "not both"]),
        (view("v", "select 1") + "key = ['k']\n", [":3:", "is for an `operator`"]),
    ] {
        refused(check(&view), ErrorKind::Invalid, &words);
    }
    let plan = check(&wired("v", "steps", "['t']", "['k']")).unwrap().pop().unwrap().to_string();
    assert!(plan.contains("hashed by k") && plan.contains("operator steps version 1"), "{plan}");
}
