//! Large and deep statements are planned or refused, on a thread's default 2 MiB of stack.

use super::answer;
use crate::sql::references;

fn refused(sql: &str, limit: &str) {
    let _ = references(sql);
    let answer = answer(sql);
    assert!(answer.starts_with("error: ") && answer.contains(limit), "{answer:.200}");
}

fn nest(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn long_text() {
    refused(&format!("select {}1", "v + ".repeat(70_000)), "256 KiB");
    refused(&format!("select concat({}1)", "repeat('abcdefgh', 2000000), ".repeat(5_000)), "500000");
}

#[test]
fn deep_expressions() {
    refused(&format!("select {}", nest("(", "1", ")", 50_000)), "128");
    refused(&format!("select {}1", "1+".repeat(130_000)), "128");
    refused(&format!("select {}+", "1+".repeat(130_000)), "syntax");
    refused(&format!("select 1{}", "::int".repeat(50_000)), "128");
    refused(&format!("select 1::int{}", "[]".repeat(100_000)), "array");
    refused(&format!("select {}true", "not ".repeat(50_000)), "128");
    refused(&format!("select {}", nest("case when true then ", "1", " end", 5_000)), "128");
    assert_eq!(answer(&format!("select {}v from a where id = 1", "v + ".repeat(127))), "1280");
    assert_eq!(
        answer(&format!("select {} from a where id = 1", nest("case when v > 1 then ", "v / 2", " end", 126))),
        "5"
    );
    assert_eq!(answer(&format!("select {} from a where id = 1", nest("nullif(", "v", ", 1)", 10))), "10");
    refused(&format!("select {} from a", nest("nullif(", "v", ", 1)", 100)), "500000");
}

#[test]
fn deep_queries() {
    assert_eq!(answer(&nest("select x + 1 as x from (", "select 0 as x", ") t", 127)), "127");
    refused(&nest("select * from (", "select 1", ") t", 129), "128");
    refused(&format!("select * from {}", nest("(", "a join b on", ")", 100)), "syntax");
    refused(&format!("select {}", nest("cast(", "1 +", " as int)", 100)), "syntax");
    for open in [
        "ceil(",
        "position(",
        "trim(",
        "substring(",
        "not (",
        "1 in (",
        "(select ",
        "exists (select ",
        "date(",
        "interval (",
        "coalesce(",
        "extract(year from ",
        "position(1 in ",
        "overlay(",
        "convert(",
        "current_time(",
    ] {
        refused(&format!("select {}", nest(open, "1 +", ")", 60)), "syntax");
    }
    for open in ["case when ", "case ", "not ", "interval ", "array[", "- ", "case when not "] {
        refused(&format!("select {}", nest(open, "1 + ,", "", 60)), "syntax");
    }
    let chain: Vec<_> = (1..2_000).map(|n| format!("t{n} as (select * from t{})", n - 1)).collect();
    refused(&format!("with t0 as (select 1), {} select * from t1999", chain.join(", ")), "128");
}

#[test]
fn long_chains() {
    assert_eq!(answer(&format!("select id from a where {}v = 10", "v = 1 or ".repeat(20_000))), "1");
    assert_eq!(answer(&format!("select id from a where v in ({}10)", "1, ".repeat(20_000))), "1");
    assert_eq!(answer(&format!("select count(*) from ({}select 1) t", "select 1 union all ".repeat(999))), "1000");
    refused(&format!("{}select 1", "select 1 union ".repeat(15_000)), "1024");
    let joins = |count| (0..count).map(|n| format!(" join a t{n} using (id)")).collect::<String>();
    assert_eq!(answer(&format!("select count(*) from a{}", joins(127))), "5");
    refused(&format!("select count(*) from a{}", joins(5_000)), "128");
    refused(&format!("select {}1", "1, ".repeat(1_600)), "1600");
}

#[test]
fn exponential_reuse() {
    let doubling: Vec<_> =
        (1..60).map(|n| format!("t{n} as (select * from t{0} union all select * from t{0})", n - 1)).collect();
    refused(&format!("with t0 as (select 1), {} select * from t59", doubling.join(", ")), "1024");
}
