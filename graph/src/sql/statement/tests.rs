use std::time::Duration;

use super::*;
use crate::Emit;

fn only(text: &str) -> Command {
    let [statement] = &parse(text).unwrap()[..] else { panic!("not one statement: {text}") };
    statement.command.clone()
}

#[test]
fn only_a_bare_semicolon_parts_statements() {
    let text = ";select 'é;' -- ;\n;; /* ; */ select $$;$$, \"a;\" >=-$2;";
    let found: Vec<_> = parse(text).unwrap().into_iter().map(|statement| statement.command).collect();
    let select = |sql: &str, parameters, start| Command::Select(Select { sql: sql.into(), parameters, start });
    assert_eq!(found, [select("select 'é;'", 0, Some((1, 2))), select("select $$;$$, \"a;\" >=-$2", 2, Some((2, 12)))]);
    assert!(parse(" -- nothing\n;").unwrap().is_empty());
}

#[test]
fn a_change_is_a_query_of_its_rows() {
    let rows = |text| if let Command::Change(change) = only(text) { change.rows.sql } else { panic!("{text}") };
    assert_eq!(rows("insert into t (a) (select 1) returning a"), "(select 1)");
    assert_eq!(rows("insert into t table u"), "table u");
    assert_eq!(
        rows("update t x set a = b is distinct from c, d = default where e -- why\n or f"),
        "select \"x\".*, (b is distinct from c), null from public.t as \"x\" where (e -- why\n or f)"
    );
    assert_eq!(
        rows("delete from \"T\" using u where u.a = 1"),
        r#"select "T".* from public."T" as "T" where exists (select from u where (u.a = 1))"#
    );
}

#[test]
fn risingwaves_clauses_are_read() {
    let text = "create table t (at timestamp, watermark for at as at - interval '5' second, n int) append only";
    let Command::CreateTable { table, .. } = only(text) else { panic!() };
    assert!(table.append_only && table.columns.len() == 2);
    assert_eq!(table.watermark.unwrap().delay, Duration::from_secs(5));

    let text = "create materialized view v with (backfill_rate_limit = 7) as select 1 emit on window close";
    let Command::CreateView { view, .. } = only(text) else { panic!() };
    assert_eq!((&*view.sql, view.backfill.rate_limit, view.emit), ("select 1", Some(7), Emit::OnClose));
}

#[test]
fn what_cannot_be_honoured_is_named() {
    for (text, cause) in [
        ("selec 1", "expected a statement, found `selec`"),
        ("vacuum", "`vacuum` is not supported"),
        ("create index on t (a)", "`create index` is not supported"),
        ("create temporary table t (a int)", "`create temporary` is not supported"),
        ("create table t (a int default 1)", "found `default`"),
        ("create table t (a int) with (connector = 'kafka')", "`connector` is not supported"),
        ("create table t (a timestamp, watermark for a as a - interval '1 month')", "no months"),
        ("create view v as select 1 with no data", "found `with`"),
        ("insert into t values (1) on conflict do nothing", "`on conflict` is not supported"),
        ("update t set a = unnest(b)", "set-returning"),
        ("delete from t where a) or (true", "found `)`"),
        ("begin isolation level serializable", "isolation level is not supported"),
        ("commit and chain", "found `and`"),
        ("copy t from 'rows.csv'", "a file or a program"),
        ("copy t from stdin (format csv, force_null (a))", "`force_null` is not supported"),
        ("explain analyze select 1", "options is not supported"),
        ("explain explain select 1", "expected a statement"),
        ("select $70000", "65535"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.message.contains(cause) && error.position.is_some(), "{text}: {error}");
    }
}

#[test]
fn no_part_of_a_statement_panics() {
    let whole = "create table if not exists t (a int, watermark for a as (a - interval '1s')) append only \
        with (retain = '1d');\
        update only t as x set a = (select 1), b = 2 from u where c returning *;\
        copy t (a) to stdout with csv null as '';\
        alter view v set backfill_rate_limit to -1; set local a.b = -1, 'x';\
        copy (subscribe t since 1) to stdout (header)";
    assert_eq!(parse(whole).unwrap().len(), 6);
    for end in 0..whole.len() {
        _ = (parse(&whole[..end]), parse(&whole[end..]));
    }
}
