//! What the graph did before it was stored, and what it does after.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use weir::{Kind, Runtime, View, Write};

use super::logic;
use crate::kafka::Cluster;
use crate::support::{Project, catch_up, live, release, rows, soon, until, until_rows};

/// 2026-01-01T00:00:00Z, after the Unix epoch.
const START: Duration = Duration::from_secs(1_767_225_600);
const FIRST_LIFE: Duration = Duration::from_hours(1);

/// A folder with the graph's inputs, and the broker that it reads.
pub struct World {
    pub project: Project,
    cluster: Cluster,
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/embedded/format-1").join(name)
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

impl World {
    pub fn new() -> Self {
        let world = Self { project: Project::new(), cluster: Cluster::new(2) };
        copy_folder(&fixture("inputs"), &world.project.path("inputs"));
        world.cluster.send(1, "a", Some(r#"{"n": 1}"#));
        world
    }

    async fn open(&self, since_start: Duration, memory_limit: Option<u64>, count_to: i64) -> Runtime {
        let messages = self.cluster.section("sources.messages", "columns = 'n int'");
        let mut graph = self.project.graph(&[&fs::read_to_string(fixture("graph.toml")).unwrap(), &messages]);
        graph.runtime.memory_limit = memory_limit;
        let builder = logic::register(Runtime::builder(graph), count_to).data_dir(self.project.path("data"));
        soon(builder.manual_clock(SystemTime::UNIX_EPOCH + START + since_start).open()).await.unwrap()
    }

    /// Makes the store, and stops. Memory is short, so that a scan has to set its input aside.
    pub async fn first_life(&self) {
        let weir = self.open(Duration::ZERO, Some(1 << 20), 2).await;
        run(&weir, "before.sql").await;
        soon(weir.write(keyed_write())).await.unwrap();
        // Enough commits for logs and piles to be folded, and then one more that is not.
        for minute in 0..20 {
            weir.session().run(&format!("update t set d = {minute} where id = 3"), &[]).await.unwrap();
            weir.advance_clock(FIRST_LIFE / 20).await.unwrap();
        }
        until_rows(&weir, "select count(*) from messages", json!([[1]])).await;
        soon(weir.catch_up()).await.unwrap();

        let scanning = View::new("select k, count(*), max(s) from t group by k").backfill_rate(100);
        weir.add_view("scanning", scanning).await.unwrap();
        hold_past(&weir, "scanning", 0).await;
        let counts = "select count(*), sum(n) from (select id, count(*) as n from many group by id) counts";
        weir.add_view("evicting", View::new(counts).backfill_rate(5_000)).await.unwrap();
        let evicted = until(&weir, "evicting", |job| job.evictions > 0).await;
        hold_past(&weir, "evicting", evicted.backfill.map_or(0, |scan| scan.rows_done + 2_500)).await;
        weir.add_view("rebuilt", View::new("select count(*) from u")).await.unwrap();
        live(&weir, "rebuilt").await;
        weir.add_view("rebuilt", View::new("select sum(v) from u").backfill_rate(0)).await.unwrap();
        weir.job("paused").unwrap().pause().await.unwrap();
        weir.session().run("insert into u values (5, 7)", &[]).await.unwrap();
        weir.shutdown().await.unwrap();
    }

    /// Opens the store again, with more in each source.
    pub async fn reopen(&self) -> Runtime {
        let append = |name: &str, line: &str| {
            writeln!(File::options().append(true).open(self.project.path(name)).unwrap(), "{line}").unwrap()
        };
        append("inputs/names.csv", "2,two");
        append("inputs/rates.csv", "0,5");
        append("inputs/visits.jsonl", r#"{"at": "2026-01-01 00:01:00"}"#);
        self.cluster.send(1, "b", Some(r#"{"n": 2}"#));
        // The sink's consumer has taken what there was.
        drop(fs::remove_dir_all(self.project.path("changes")));
        self.open(FIRST_LIFE, None, 3).await
    }

    /// Changes what every operator holds. Returns each relation's rows, and what the sinks have sent.
    pub async fn second_life(&self, weir: &Runtime) -> BTreeMap<String, Vec<Value>> {
        run(weir, "after.sql").await;
        soon(weir.write(keyed_write())).await.unwrap();
        weir.advance_clock(Duration::from_mins(30)).await.unwrap();
        weir.job("paused").unwrap().resume().await.unwrap();
        for name in ["scanning", "evicting", "rebuilt"] {
            release(weir, name).await;
        }
        until_rows(weir, "select sum(n) from messages", json!([[3]])).await;
        until_rows(weir, "select count(*) from rates", json!([[3]])).await;
        catch_up(weir).await;

        let mut found = BTreeMap::new();
        for job in weir.status().await.jobs.into_iter().filter(|job| job.kind != Kind::Sink) {
            let Value::Array(rows) = rows(weir, &format!("table \"{}\"", job.name)).await else { unreachable!() };
            found.insert(job.name, rows);
        }
        let errors = rows(weir, "select job, record from weir_errors order by 1, 2").await;
        let mut net = BTreeMap::<_, i64>::new();
        for (_, diff, row) in self.project.records("changes") {
            *net.entry(row.to_string()).or_default() += diff;
        }
        net.retain(|_, diff| *diff != 0);
        found.insert("the rest".into(), vec![errors, json!(net), json!(self.project.lines("current"))]);
        found.values_mut().for_each(|rows| rows.sort_by_key(Value::to_string));
        found
    }
}

async fn run(weir: &Runtime, script: &str) {
    for sql in fs::read_to_string(fixture(script)).unwrap().lines() {
        soon(weir.session().run(sql, &[])).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }
}

/// Holds a scan once it has committed more than `rows`.
async fn hold_past(weir: &Runtime, name: &str, rows: u64) {
    until(weir, name, |job| job.backfill.as_ref().is_none_or(|scan| scan.rows_done > rows)).await;
    weir.job(name).unwrap().set_rate(Some(0)).await.unwrap();
}

fn keyed_write() -> Write {
    Write::new().insert("u", [json!({"k": 6, "v": 6})]).idempotency_key("once")
}
