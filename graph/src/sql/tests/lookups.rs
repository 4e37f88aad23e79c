//! Which queries read a relation by its key.

use arrow::array::AsArray;
use arrow::datatypes::Int32Type;
use serde_json::json;

use super::plan_query;

/// The keys to look up in `a`, or none if it is scanned.
fn keys(sql: &str) -> Option<Vec<Option<i32>>> {
    let params = &[json!(7)][..sql.matches("$1").count()];
    let keys = plan_query(sql, params).unwrap().lookups.remove("a")?;
    let mut keys: Vec<_> = keys.iter().flat_map(|key| key[0].as_primitive::<Int32Type>()).collect();
    keys.sort_unstable();
    Some(keys)
}

#[test]
fn a_key_comes_in_its_own_type() {
    for condition in ["id = 7", "7::bigint = id", "id = 7.0", "id = 7::real", "v > 0 and id = $1", "id = 3 + 4"] {
        assert_eq!(keys(&format!("select * from a where {condition}")), Some(vec![Some(7)]), "{condition}");
    }
    assert_eq!(keys("select * from a where id = '8'"), Some(vec![Some(8)]));
    assert_eq!(keys("select * from a where id = 3000000000"), Some(vec![None]));
}

#[test]
fn every_read_must_give_a_key() {
    assert_eq!(keys("select count(*) from a join b using (k) where a.id = 1"), Some(vec![Some(1)]));
    assert_eq!(keys("select 1 from a x, a y where x.id = 1 and y.id = 2"), Some(vec![Some(1), Some(2)]));
    assert_eq!(keys("select 1 from a x, a y where x.id = 1"), None);
    assert_eq!(keys("select k from a where id = 1 union all select k from a"), None);
    assert_eq!(keys("select 1 from a left join b on a.id = 1"), None);
}

#[test]
fn a_condition_that_several_keys_could_meet_is_a_scan() {
    for condition in
        ["id > 7", "id = 7 or v = 1", "id = v", "k = 7", "id::real = 7", "id::boolean = true", "id / 2 = 3"]
    {
        assert_eq!(keys(&format!("select * from a where {condition}")), None, "{condition}");
    }
}
