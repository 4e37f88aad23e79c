//! The shapes of plans.

use super::{plan_query, schemas, view};
use crate::plan::Plan;

#[test]
fn plans_as_text() {
    let views = [
        "select id, v * 2 + 1 as x, upper(s) as u from a where v > 0 or s like 'a%'",
        "select count(*) from a",
        "select k, sum(v) as total, max(s) from a where id % 2 = 0 group by k having count(*) > 1 and k > 0",
        "select a.k, sum(f) as f from a, c, b where a.k = b.k and b.w = c.k and s = 'x' group by a.k",
        "select a.id, w from a left join b on a.k = b.k + 1 and w > 0 and v < w",
        "select a.id from a join b using (k) where w <> 0 and v / w > 1",
        "select k from a union all select 1 union all select f from c",
    ];
    let mut report: String = views.iter().map(|sql| format!("> {sql}\n{}\n", view(sql))).collect();
    report.extend(schemas().iter().map(|(name, schema)| format!("> {name}\n{}\n", Plan::for_changes(schema))));
    insta::assert_snapshot!(report);
}

#[test]
fn keys_and_append_only_are_derived() {
    for (sql, key, append_only) in [
        ("select v, id from a where k > 0", Some(vec![1]), false),
        ("select id + 1 from a", None, false),
        ("select count(*), k from c group by k", Some(vec![1]), false),
        ("select count(*) from c group by k", None, false),
        ("select a.id, w from a left join b on a.k = b.id", Some(vec![0]), false),
        ("select a.id, w from a join b using (k)", None, false),
        ("select a.id, b.id as other from a join b using (k)", Some(vec![0, 1]), false),
        ("select id from a union all select id from b", None, false),
        ("select x.f from c x join c y using (k) union all select 1", None, true),
        ("select x.f from c x left join c y using (k)", None, false),
    ] {
        let schema = view(sql).schema;
        assert_eq!((schema.key, schema.append_only), (key, append_only), "{sql}");
    }
    let one_shot = |sql| plan_query(sql, &[]).unwrap().plan.schema.append_only;
    assert!(one_shot("select max(v) from a join b using (k)"));
    assert!(!one_shot("select v from a left join b using (k)"));
}

#[test]
fn the_fingerprint_follows_the_layout_of_state() {
    let fingerprint = |sql| view(sql).fingerprint();
    let stored = fingerprint("select k, sum(v) from a join b using (k) group by k");
    assert_eq!(stored, 13_438_450_498_582_735_409, "stores made before this change will no longer fit their plans");
    assert_eq!(stored, fingerprint("select k as g, sum(x.v) as total from a x join b using (k) group by 1"));
    assert_ne!(fingerprint("select sum(k) from a group by v"), fingerprint("select sum(v) from a group by k"));
    let ranked = |by| format!("select * from (select k, {by}() over (order by v) as r from a) t where r < 9");
    assert_ne!(view(&ranked("rank")).fingerprint(), view(&ranked("dense_rank")).fingerprint());
    assert_ne!(stored, fingerprint("select k, count(v) from a join b using (k) group by k"));
    assert_ne!(stored, fingerprint("select k, sum(v) from a left join b using (k) group by k"));
    assert_ne!(stored, fingerprint("select k, sum(v) from a join c using (k) group by k"));
}
