//! The planner, tested by running its plans naively.

mod answers;
mod explain;
mod limits;
mod lookups;
mod naive;
mod refusals;

use std::collections::BTreeMap;

use super::{Parameter, Request, Result, plan_view};
use crate::logic::Logic;
use crate::plan::{Plan, Query};
use crate::{Column, Schema, Type};

/// `a` has a primary key, `c` is append-only, and `File` has names as a CSV header may give them.
fn schemas() -> BTreeMap<String, Schema> {
    let table = |names: &[&str], key: Option<Vec<usize>>, append_only| {
        let column = |name: &&str| Column {
            nullable: *name != "id",
            ..Column::new(*name, if *name == "s" { Type::Text } else { Type::Int })
        };
        Schema { columns: names.iter().map(column).collect(), key, append_only, watermark: None }
    };
    BTreeMap::from([
        ("a".to_owned(), table(&["id", "k", "v", "s"], Some(vec![0]), false)),
        ("b".to_owned(), table(&["id", "k", "w"], Some(vec![0]), false)),
        ("c".to_owned(), table(&["k", "f"], None, true)),
        ("File".to_owned(), table(&["K", "Unit Price"], None, true)),
    ])
}

fn rows_of(relation: &str) -> &'static str {
    match relation {
        "a" => "values (1, 1, 10, 'x'), (2, 1, 0, 'y'), (3, 2, -5, 'x'), (4, null, 2, null), (5, 3, null, 'z')",
        "b" => "values (1, 1, 2), (2, 2, 0), (3, 2, 5), (4, null, 1), (5, 9, 0)",
        "c" => "values (1, 7), (1, 7), (2, null), (5, 1)",
        _ => "values (1, 30)",
    }
}

fn view(sql: &str) -> Plan {
    plan_view(sql, &schemas()).unwrap()
}

fn plan_query(sql: &str, params: &[serde_json::Value]) -> Result<Query> {
    let parameters: Vec<_> = params.iter().cloned().map(Parameter::Json).collect();
    Ok(Request { parameters: &parameters, ..Request::new(sql, &schemas(), &Logic::default()) }.plan()?.query)
}

/// A query's rows as `1,x; 2,null`, sorted unless it has an order; or `error: ` and the message.
fn answer_with(sql: &str, params: &[serde_json::Value]) -> String {
    let query = plan_query(sql, params).map_err(|error| error.message);
    let rows = query.and_then(|query| naive::query(&query).map_err(|error| error.0));
    rows.map_or_else(|message| format!("error: {message}"), |rows| rows.join("; "))
}

fn answer(sql: &str) -> String {
    answer_with(sql, &[])
}
