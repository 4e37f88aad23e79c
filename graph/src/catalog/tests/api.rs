use super::{Store, TABLE, allowing, sink, view};
use crate::{Catalog, Error, Facts, Owner, Reason, View};

impl Store {
    fn add(&mut self, name: &str, sql: &str) -> Result<String, Error> {
        let change = self.0.add(name, View::new(sql).into(), &Facts::default())?;
        Ok(self.take(change))
    }

    fn reset(&mut self, name: &str) -> Result<String, Error> {
        let change = self.0.reset(name, &Facts::default())?;
        Ok(self.take(change))
    }
}

#[test]
fn adding_is_idempotent_and_another_query_rebuilds() {
    let mut store = Store::with(&[TABLE]);
    assert_eq!(store.add("a", "select id from t").unwrap(), "create a");
    assert_eq!(store.add("a", "select id from t").unwrap(), "");
    assert_eq!(store.add("a", "select k from t").unwrap(), "rebuild a");
    assert_eq!(store.add("b", "select 1 as one").unwrap(), "create b");
    assert_eq!(store.0.remove("a").unwrap().catalog.jobs.len(), 2);
}

#[test]
fn refusals_say_what_kind_they_are() {
    let mut store = Store::with(&[TABLE, &view("v", "select id from t"), &sink("out", "t")]);
    assert_eq!(store.add("t", "select 1").unwrap_err().reason(), Reason::Conflict);
    assert_eq!(store.add("V", "select 1").unwrap_err().reason(), Reason::Conflict);
    assert_eq!(store.add("a b", "select 1").unwrap_err().reason(), Reason::Invalid);
    assert_eq!(store.add("a", "select nothing from t").unwrap_err().reason(), Reason::Invalid);
    assert_eq!(store.reset("t").unwrap_err().reason(), Reason::Invalid);
    assert_eq!(store.reset("nothing").unwrap_err().reason(), Reason::NotFound);
    assert_eq!(store.0.remove("nothing").unwrap_err().reason(), Reason::NotFound);
    let error = store.0.remove("t").unwrap_err();
    assert_eq!((error.reason(), error.message.as_str()), (Reason::Conflict, "table `t` is read by `out`, `v`"));
}

#[test]
fn a_file_rebuilds_but_never_breaks_or_drops_what_the_api_made() {
    let mut store = Store::with(&[TABLE, &view("v", "select id from t")]);
    store.add("a", "select id from v").unwrap();
    assert_eq!(store.apply(&[TABLE, &view("v", "select id from t")]), "");
    assert_eq!(store.apply(&[TABLE, &view("v", "select id, k from t")]), "rebuild v, rebuild a");
    let breaking = view("v", "select k from t");
    let error = store.try_apply(&[TABLE, &breaking], &Facts::default()).unwrap_err();
    assert!(error.message.starts_with("view `a`: this change would break it"), "{error}");
    assert_eq!(store.try_apply(&[TABLE, &breaking], &allowing(&["a"])).unwrap(), "rebuild v, drop a");
}

#[test]
fn a_file_takes_over_what_it_names() {
    let mut store = Store::with(&[TABLE]);
    store.add("a", "select id from t").unwrap();
    assert_eq!(store.apply(&[TABLE, &view("a", "select id from t")]), "update a");
    assert_eq!(store.0.named("a").unwrap().owner, Owner::File);
    assert!(store.try_apply(&[TABLE], &Facts::default()).is_err());
}

#[test]
fn a_reset_reaches_downstream_and_outlives_applying_the_same_file() {
    let source = "sources.s = { type = 'file', path = 'in', columns = 'n int' }";
    let lines = [source, &view("v", "select n from s"), &view("w", "select n from v"), &sink("out", "s")];
    let mut store = Store::with(&lines);
    assert_eq!(store.reset("out").unwrap(), "replace out");
    assert_eq!(store.reset("v").unwrap(), "rebuild v, rebuild w");
    assert_eq!(store.apply(&lines), "");
    assert_eq!(store.0.swap_groups().len(), 1);
    assert_eq!(store.reset("s").unwrap(), "replace s, replace v, replace w");
}

#[test]
fn a_rate_set_by_hand_holds_until_the_files_own_changes() {
    let paced = |rate: u64| view("v", "select id from t") + &format!("views.v.backfill.rate_limit = {rate}");
    for rate in [None, Some(0), Some(7)] {
        let mut store = Store::with(&[TABLE, &paced(10)]);
        let stored = serde_json::to_string(&store.0.with_job(store.id("v"), |job| job.rate_override = Some(rate)));
        store.0 = serde_json::from_str::<Catalog>(&stored.unwrap()).unwrap();
        store.apply(&[TABLE, &paced(10), "views.v.parallelism = 3"]);
        assert_eq!(store.0.named("v").unwrap().backfill_rate(), rate);
        store.apply(&[TABLE, &paced(20)]);
        assert_eq!(store.0.named("v").unwrap().backfill_rate(), Some(20));
    }
}
