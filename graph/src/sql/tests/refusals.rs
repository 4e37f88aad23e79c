//! What a view's author is told.

use std::fmt::Write;

use super::schemas;
use crate::sql::plan_view;

const VIEWS: &[&str] = &[
    "",
    "select k from a where",
    "select 'open",
    "select 1; select 2",
    "delete from a",
    "select k,\n  idd from a",
    "select x.k from a",
    "select k from a, b",
    "select * from fille",
    "select * from a, a",
    "select * from weir_errors",
    "select uper(s) from a",
    "select left(s) from a",
    "select s + 1 from a",
    "select * from a where s = k",
    "select * from a where k",
    "select * from a where k = 'one'",
    "select sum(s) from a",
    "select k, v from a group by k",
    "select k from a where count(*) > 1",
    "select sum(max(v)) from a",
    "select count(*) from a group by 1",
    "select count(*), count(v) from a",
    "select k from a union all select k, w from b",
    "select k from a where k = $1",
    "select random()",
    "select now()",
    "select current_date",
    "select k from a order by k limit 3",
    "select distinct on (k) k from a",
    "select * from a full join b using (k)",
    "select * from a where k in (select k from b)",
    "select * from a where exists (select 1)",
    "select (select 1)",
    "select k from a except select k from b",
    "select rank() over (order by k) from a",
    "select string_agg(s, ',' order by k) from a",
    "select k from a group by rollup (k)",
    "with recursive t as (select 1) select * from t",
    "with unread as (select nothing from a) select 1",
    "select * from tumble(a, k, interval '1 second')",
    "select s::jsonb from a",
    "select s->>'x' from a",
];

#[test]
fn each_names_its_place_and_cause() {
    let mut report = String::new();
    for sql in VIEWS {
        let error = plan_view(sql, &schemas()).expect_err(sql);
        let place = error.position.map(|(line, column)| format!("{line}:{column} ")).unwrap_or_default();
        let help = error.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
        writeln!(report, "> {sql}\n{place}{error}{help}").unwrap();
    }
    insta::assert_snapshot!(report);
}
