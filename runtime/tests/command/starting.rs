//! A first graph: from data files to one that runs, what it says on the way, and back to a file for a spreadsheet.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::harness::{BASE, Folder, assert_mentions, finish};

#[test]
fn init_writes_a_graph_that_reads_its_files() {
    let folder = Folder::new("");
    folder.put("2026 Orders.csv", "Id;Unit Price;zip;\"say \"\"hi\"\"\"\n1;2,5;01234;x\n2;NA;99999;y\n");
    folder.put("people.jsonl", "{\"name\": \"Ada\", \"born\": \"1815-12-10\"}\n");
    let init = |paths: &[&str], status| {
        finish(Command::new(env!("CARGO_BIN_EXE_weir")).current_dir(folder.path("")).arg("init").args(paths), status)
    };
    folder.put("graph.toml", &init(&["2026 Orders.csv", "people.jsonl"], 0).0);
    folder.succeeds("run", &["--once"]);
    let orders = folder.rows("select * from data_2026_orders order by id");
    assert_eq!(orders, json!([[1, 2.5, "01234", "x"], [2, null, "99999", "y"]]));
    assert_eq!(folder.rows("select born + 1 from people"), json!([["1815-12-11"]]));
    assert_mentions(&init(&["missing.csv"], 2).1, &["missing.csv"]);
}

#[test]
fn init_gives_each_kind_of_file_in_a_folder_a_source() {
    let folder = Folder::new("");
    fs::create_dir(folder.path("shop")).unwrap();
    folder.put("shop/orders 2026-01.csv", "id,customer,total\n1,7,30\n");
    folder.put("shop/orders 2026-02.csv", "id,customer,total,note\n2,7,12,gift\n");
    folder.put("shop/customers.csv", "id,name\n7,Ada\n");
    let mut init = Command::new(env!("CARGO_BIN_EXE_weir"));
    let graph = finish(init.current_dir(folder.path("")).args(["init", "shop/"]), 0).0;
    assert_mentions(&graph, &["shop/orders*.csv", "shop/customers.csv"]);
    folder.put("graph.toml", &graph);
    folder.succeeds("run", &["--once"]);
    let spend = folder.rows("select name, sum(total) from orders join customers c on c.id = customer group by 1");
    assert_eq!(spend, json!([["Ada", 42]]));
}

#[test]
fn a_run_that_cannot_listen_applies_nothing() {
    let folder = Folder::new(BASE);
    folder.succeeds("run", &["--once"]);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    folder.set_graph(&format!("listen = '{}'", taken.local_addr().unwrap()));
    assert_mentions(&folder.fails(1, "run", &["--allow-drop", "t"]), &["in use"]);
    assert_eq!(folder.rows("select count(*) from t"), json!([[0]]));
}

#[test]
fn a_fault_in_a_query_is_shown_in_its_place_and_a_name_as_it_must_be_typed() {
    let folder = Folder::new("[tables.t]\ncolumns = '\"order id\" int'");
    folder.succeeds("run", &["--once"]);
    assert_mentions(&folder.fails(2, "query", &["select 'é',\n order_id from t"]), &["SQL:2:2", "`\"order id\"`?"]);
}

#[test]
fn each_turn_in_a_jobs_life_is_logged() {
    let folder = Folder::new(BASE);
    let server = folder.start();
    server.insert(json!([{"id": 1}]));
    server.call("PUT /api/v1/jobs/v", &json!({"sql": "select id from t"}));
    server.process.logged("create view `v`");
    server.process.logged("view `v` has finished its scan");
    server.call("PUT /api/v1/jobs/v", &json!({"sql": "select note from t"}));
    server.process.logged("the new view `v` has taken over");
    server.call("POST /api/v1/jobs/v/pause", &json!({}));
    server.process.logged("view `v` is paused");
}

#[test]
fn formulas_are_written_as_text_when_asked() {
    let sink =
        |name: &str| format!("[sinks.{name}]\nfrom = 'v'\ntype = 'file'\npath = '{name}.csv'\nmode = 'snapshot'\n");
    let view = "[views.v]\nsql = \"select '=1+1' as a, '@x' as b, -1 as n, 'a=' as c\"\n";
    let folder = Folder::new(&format!("{view}{}{}escape_formulas = true", sink("exact"), sink("safe")));
    folder.succeeds("run", &["--once"]);
    let [exact, safe] = ["exact.csv", "safe.csv"].map(|name| fs::read_to_string(folder.path(name)).unwrap());
    assert_eq!(exact, "a,b,n,c\n=1+1,@x,-1,a=\n");
    assert_eq!(safe, "a,b,n,c\n'=1+1,'@x,-1,a=\n");
    assert_eq!(folder.succeeds("query", &["select * from v", "--format", "csv", "--escape-formulas"]), safe);
}
