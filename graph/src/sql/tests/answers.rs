//! What queries give. The answers in the two text files are PostgreSQL 15's, on the same rows.

use serde_json::json;

use super::{answer, answer_with, plan_query};
use crate::sql::{normalize, references};

/// Each line is `input => answer`, where `error` stands for any.
fn check(cases: &str, answer: impl Fn(&str) -> String) {
    let mut wrong = Vec::new();
    for (input, expected) in cases.lines().map(|line| line.split_once(" =>").unwrap()) {
        let actual = answer(input);
        if actual.trim() != expected.trim() && !(expected == " error" && actual.starts_with("error: ")) {
            wrong.push(format!("{input} gave {actual}, not{expected}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn expressions_match_postgresql() {
    check(include_str!("expressions.txt"), |expr| answer(&format!("select {expr}")));
}

#[test]
fn queries_match_postgresql() {
    check(include_str!("queries.txt"), answer);
}

/// PostgreSQL divides first, and fails on a row that has no match.
#[test]
fn a_join_guards_the_conditions_after_it() {
    assert_eq!(answer("select a.id from a join c on a.id = c.k + 2 where 10 / v < 0"), "3; 3");
}

#[test]
fn errors_are_in_plain_words() {
    let cases = "1 / 0 => error: division by zero
9223372036854775807 + 1 => error: bigint out of range
('12,5' || 'O')::int => error: cannot cast \"12,5O\" to int
300.5::decimal(3,1) => error: decimal(3,1) out of range: 300.5
sqrt(-1) => error: sqrt: cannot take square root of a negative number
exp(1000) => error: exp(1000) is out of range
repeat('ab', 9000000) => error: repeat: the result is longer than the limit of 16 MiB
lpad('a', 2000000000) => error: lpad: the result is longer than the limit of 16 MiB
replace(repeat('a', 9000), 'a', repeat('b', 9000)) => error: replace: the result is longer than the limit of 16 MiB";
    check(cases, |expr| answer(&format!("select {expr}")));
}

#[test]
fn types_and_default_names() {
    let sql = "select count(*), count(*), sum(v), avg(v), sum(v * 1.50), avg(v / 2.0), min(s), 1 + 1, 3000000000, \
        null, date '2026-01-02' - date '2026-01-01', 1::text, max(v)::real, upper('a'), case when true then 1 end from a";
    let columns = plan_query(sql, &[]).unwrap().columns;
    let columns: Vec<_> = columns.iter().map(|column| format!("{} {}", column.name, column.ty)).collect();
    assert_eq!(
        columns.join(", "),
        "count bigint, count bigint, sum bigint, avg double precision, sum decimal(38,2), avg decimal(38,16), \
        min text, ?column? int, ?column? bigint, ?column? text, ?column? int, text text, max real, upper text, case int"
    );
}

#[test]
fn unquoted_names_match_in_any_case() {
    assert_eq!(answer(r#"select k, "Unit Price", f from file join c using (k)"#), "1,30,7; 1,30,7");
    assert_eq!(super::view("select k from FILE").schema.columns[0].name, "K");
    assert_eq!(answer(r#"select "k" from file"#), "error: unknown column `k`");
}

#[test]
fn parameters_stay_values_and_take_their_types_from_their_use() {
    assert_eq!(answer_with("select count(*) from a where s = $1", &[json!("' or ''='")]), "0");
    assert_eq!(answer_with("select id from a where v > $1 and k = $2", &[json!(0.5), json!("1")]), "1");
    assert_eq!(answer_with("select id from a where s <> $1 order by id limit $2", &[json!(7), json!(2)]), "1; 2");
    assert_eq!(
        answer_with("select date '2026-01-02' > $1, 1.50 = $2", &[json!("2026-01-01"), json!("1.504")]),
        "true,false"
    );
    assert_eq!(answer_with("select v + $1 from a where id = 1", &[json!(null)]), "null");
    assert_eq!(answer_with("select id from a where k = $1", &[json!("x")]), "error: cannot cast \"x\" to int");
    assert_eq!(answer_with("select $2", &[json!(1)]), "error: there is no value for the parameter `$2`");
    assert!(answer_with("select 1", &[json!(1)]).starts_with("error"));
}

#[test]
fn references_leave_out_with_queries() {
    let sql = r#"with a as (select * from A), g as (select * from a) select * from g, (select * from "B" join c on true) x
        union all select * from public.c"#;
    assert_eq!(references(sql).unwrap(), ["a", "B", "c"]);
}

#[test]
fn normalizing_ignores_only_layout_comments_and_case() {
    let same = |a, b| normalize(a).unwrap() == normalize(b).unwrap();
    assert!(same("SELECT K+1 -- one more\n  FROM A;", "select k + 1 /* ! */ from a"));
    assert!(!same("select 'A'", "select 'a'"));
    assert!(!same("select 'a  b'", "select 'a b'"));
    assert!(!same(r#"select "K""#, r#"select "k""#));
    assert!(!same("select 'a'' , ''b'", "select 'a' , 'b'"));
}
