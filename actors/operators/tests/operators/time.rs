//! Thresholds and sessions.

use fastrand::Rng;
use weir_graph::plan::{
    Bound, Edge, Expr, Fragment, Origin, Partitions, Plan, Route, Session, SortKey, Step, Threshold, Watermark,
};
use weir_graph::{Column, Schema, Type};

use crate::driver::{Driver, plan};
use crate::host::Pressure;
use crate::property::{check_plan, for_each_seed};
use crate::value::{Bag, Int, Null, Row, add, bag, schema};

const GAP: i128 = 4;

fn events() -> Schema {
    schema(&[("k", Type::Bigint), ("at", Type::Timestamptz)])
}

fn event(k: i128, at: i128) -> Row {
    vec![Int(k), Int(at)]
}

fn any_event(rng: &mut Rng) -> Row {
    vec![Int(rng.i128(0..3)), if rng.u8(..10) == 0 { Null } else { Int(rng.i128(0..60)) }]
}

fn edge(name: &str, columns: &[usize], route: Route, port: usize) -> Edge {
    Edge { from: Origin::Relation { name: name.into(), columns: columns.into() }, route, port }
}

fn types() -> Vec<arrow::datatypes::DataType> {
    events().columns.iter().map(|column| column.ty.arrow()).collect()
}

fn watermark() -> Watermark {
    Watermark(vec![("t".into(), 0)])
}

/// Compares `t.at` with `bound`, which for [`Bound::Input`] is `u.at`.
fn threshold(keeps_above: bool, keeps_equal: bool, bound: Bound) -> Plan {
    let edges = vec![edge("t", &[0, 1], Route::Any, 0), edge("u", &[1], Route::Any, 1)];
    let steps = vec![Step::Threshold(Threshold { input: types(), column: 1, keeps_above, keeps_equal, bound })];
    Plan { schema: events(), fragments: vec![Fragment { edges, steps, single: true, names: vec![] }], watermark: None }
}

fn sessions(watermark: Option<Watermark>) -> Plan {
    let order = vec![SortKey { column: 1, descending: false, nulls_first: false }];
    let rows = Partitions { input: types(), key: vec![0], order, append_only: false, expiry: None };
    let steps = vec![Step::Session(Session { rows, gap: GAP as i64, watermark })];
    let edges = vec![edge("t", &[0, 1], Route::Hash(vec![0]), 0)];
    let mut schema = events();
    schema.columns.extend(["start", "end"].map(|name| Column::new(name, Type::Timestamptz)));
    Plan { schema, fragments: vec![Fragment { edges, steps, single: false, names: vec![] }], watermark: None }
}

fn drive(plan: Plan) -> Driver {
    Driver::new(plan, &[("t", &events()), ("u", &events())])
}

/// An expression of the one column `now`.
fn of_now(expr: &str) -> Expr {
    let plan = plan(&format!("select {expr} as bound from t"), &[("t", &schema(&[("now", Type::Timestamptz)]))]);
    let Some(Step::Project(exprs)) = plan.fragments[0].steps.last() else { panic!("{plan}") };
    exprs[0].clone()
}

fn kept(table: &Bag, bound: Option<i128>, above: bool, equal: bool) -> Bag {
    let keeps = |(at, bound): (i128, i128)| if at == bound { equal } else { (at > bound) == above };
    bag(table.clone().into_iter().filter(|(row, _)| row[1].int().zip(bound).is_some_and(keeps)))
}

fn in_sessions(table: &Bag) -> Bag {
    let placed = table.iter().filter_map(|(row, copies)| {
        let times: Vec<_> =
            table.keys().filter(|other| other[0] == row[0]).filter_map(|other| other[1].int()).collect();
        let reach = |from: i128, near: fn(i128, i128) -> bool| {
            std::iter::successors(Some(from), |at| times.iter().copied().find(|other| near(*at, *other))).last()
        };
        let first = reach(row[1].int()?, |at, other| other < at && at - other < GAP)?;
        let last = reach(first, |at, other| other > at && other - at < GAP)?;
        Some(([&row[..], &[Int(first), Int(last + GAP)]].concat(), *copies))
    });
    bag(placed)
}

/// Inserts and deletes of rows that are no older than `floor`, with some eviction and restarts around them.
fn change(rng: &mut Rng, driver: &mut Driver, table: &mut Bag, floor: i128) {
    if rng.u8(..3) == 0 {
        driver.restart(rng.usize(1..4));
    }
    let deleted = table.iter().filter(|(row, _)| row[1].int().is_none_or(|at| at >= floor) && rng.u8(..5) == 0);
    let mut changes: Vec<_> = deleted.map(|(row, _)| (row.clone(), -1)).collect();
    for _ in 0..rng.usize(..10) {
        let mut row = any_event(rng);
        row[1] = row[1].int().map_or(Null, |at| Int(floor + at / 2));
        changes.push((row, rng.i64(1..3)));
    }
    rng.shuffle(&mut changes);
    changes.chunks(rng.usize(1..8)).for_each(|changes| driver.push("t", changes));
    add(table, changes);
}

#[test]
fn a_bound_from_an_input_moves_either_way() {
    for_each_seed(|rng| {
        let (above, equal) = (rng.bool(), rng.bool());
        let (mut driver, mut table, mut bound) =
            (drive(threshold(above, equal, Bound::Input)), Bag::new(), None::<Row>);
        driver.pressure = Pressure::random(rng);
        for _ in 0..20 {
            change(rng, &mut driver, &mut table, 0);
            for _ in 0..rng.usize(..3) {
                let old = std::mem::replace(&mut bound, (rng.u8(..6) > 0).then(|| any_event(rng)));
                bound.iter().for_each(|new| driver.push("u", &[(new.clone(), 1)]));
                old.into_iter().for_each(|old| driver.push("u", &[(old, -1)]));
            }
            driver.flush();
            assert_eq!(driver.rows, kept(&table, bound.as_ref().and_then(|row| row[1].int()), above, equal));
        }
    });
}

#[test]
fn a_moving_bound_touches_only_the_rows_that_it_crosses() {
    let mut driver = drive(threshold(true, false, Bound::Input));
    driver.push("t", &(0..5_000).map(|at| (event(0, at), 1)).collect::<Vec<_>>());
    driver.commit("u", &[(event(0, 2_000), 1)]);
    let (rows, state) = (driver.rows_emitted, driver.work.state_emitted);
    driver.commit("u", &[(event(0, 2_000), -1), (event(0, 2_500), 1), (event(0, 2_500), -1), (event(0, 1_997), 1)]);
    assert_eq!(driver.rows_emitted - rows, 3);
    assert!(driver.work.state_emitted - state <= 6, "only the bound is stored again");
}

#[test]
fn a_bound_that_follows_the_clock_asks_for_each_crossing_and_forgets_what_it_has_passed() {
    let expr = of_now("now - interval '5 microseconds'");
    for_each_seed(|rng| {
        let (above, equal) = (rng.bool(), rng.bool());
        let (mut driver, mut table) = (drive(threshold(above, equal, Bound::Now(expr.clone()))), Bag::new());
        driver.pressure = Pressure::random(rng);
        for _ in 0..20 {
            change(rng, &mut driver, &mut table, 0);
            driver.moment.now += rng.i64(0..5);
            driver.flush();
            let at = |now: i64| kept(&table, Some(i128::from(now) - 5), above, equal);
            let now = driver.moment.now;
            assert_eq!(driver.rows, at(now));
            assert_eq!(driver.wake_at, (now..100).find(|later| at(*later) != at(now)));
        }
        driver.moment.now = 100;
        driver.flush();
        assert_eq!((driver.wake_at, driver.stored_rows()), (None, 1), "the bound is all that is left");
    });
}

#[test]
fn a_bound_that_cannot_be_worked_out_is_one_error() {
    let mut driver = drive(threshold(true, false, Bound::Now(of_now("now + interval '300000 years'"))));
    for _ in 0..2 {
        driver.commit("t", &[(event(0, 1), 1)]);
        driver.restart(1);
    }
    assert_eq!((driver.rows.len(), driver.errors.values().sum::<i64>()), (0, 1));
}

#[test]
fn a_watermark_lets_each_row_through_once_when_it_is_final() {
    for_each_seed(|rng| {
        let mut driver = drive(threshold(false, false, Bound::Watermark(watermark())));
        driver.pressure = Pressure::random(rng);
        let (mut table, mut floor) = (Bag::new(), None);
        for epoch in 0..20 {
            change(rng, &mut driver, &mut table, floor.unwrap_or(0));
            floor = (epoch > 2).then(|| floor.unwrap_or(0) + rng.i128(0..8));
            driver.moment.watermarks.extend(floor.map(|floor| ("t".into(), floor as i64)));
            driver.flush();
            assert_eq!(driver.rows, kept(&table, floor, false, false));
            assert_eq!(driver.rows_emitted, driver.rows.len());
        }
    });
}

#[test]
fn sessions_merge_and_split() {
    check_plan("sessions", |_| sessions(None), &events(), any_event, |table, _| (in_sessions(table), 0));
}

#[test]
fn closed_sessions_are_let_go() {
    for_each_seed(|rng| {
        let (mut driver, mut table, mut floor) = (drive(sessions(Some(watermark()))), Bag::new(), 0);
        driver.pressure = Pressure::random(rng);
        for _ in 0..30 {
            change(rng, &mut driver, &mut table, floor);
            floor += rng.i128(0..10);
            driver.moment.watermarks.insert("t".into(), floor as i64);
            driver.flush();
            assert_eq!(driver.rows, in_sessions(&table));
            assert_eq!(driver.stored_rows(), driver.rows.keys().filter(|row| row[3] > Int(floor)).count());
        }
    });
}

#[test]
fn memory_does_not_grow_with_the_sessions_that_have_closed() {
    let (mut driver, mut sizes) = (drive(sessions(Some(watermark()))), Vec::new());
    for round in 0..100 {
        driver.moment.watermarks.insert("t".into(), round as i64 * 10);
        driver.commit("t", &(0..100).map(|k| (event(round * 100 + k, round * 10), 1)).collect::<Vec<_>>());
        sizes.push(driver.memory_bytes());
    }
    assert!(sizes.iter().all(|size| *size < 5 * sizes[0]), "{sizes:?}");
}

#[test]
fn a_session_is_emitted_once_a_flush_and_not_again_while_its_bounds_stay() {
    let mut driver = drive(sessions(None));
    (0..50).for_each(|at| driver.push("t", &[(event(0, at * 2), 1)]));
    driver.flush();
    assert_eq!(driver.rows_emitted, 50);
    driver.commit("t", &[(event(0, 31), 1)]);
    assert_eq!(driver.rows_emitted, 51);
}

#[test]
fn a_key_with_more_sessions_than_fit_holds_only_those_that_are_touched() {
    let mut driver = drive(sessions(None));
    driver.pressure = Pressure { allowance: 5_000, limit: 20_000, ..Pressure::none() };
    for batch in 0..40 {
        driver.commit("t", &(0..25).map(|n| (event(0, (batch * 25 + n) * 2 * GAP), 1)).collect::<Vec<_>>());
    }
    driver.commit("t", &[(event(0, GAP - 1), 1), (event(0, GAP + 1), 1)]);
    let first = driver.rows.keys().filter(|row| row[2..] == [Int(0), Int(3 * GAP)]).count();
    assert_eq!((driver.rows.len(), first), (1002, 4));
    assert!(driver.work.peak_bytes < 40_000, "{:?}", driver.work);
}
