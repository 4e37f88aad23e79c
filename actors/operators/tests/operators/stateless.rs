use weir_graph::{Schema, Type};

use crate::driver::Driver;
use crate::property::{check, pick};
use crate::value::{Bag, Int, Null, Value, add, bag, schema, text};

fn pairs() -> Schema {
    schema(&[("a", Type::Bigint), ("b", Type::Bigint)])
}

#[test]
fn filter_and_project_match_recomputation() {
    let row = |rng: &mut _| (0..2).map(|_| pick(rng, [Null, Int(0), Int(1), Int(2), Int(7)])).collect();
    check("select b / (a - 7) as c from t where b <> 0 and a / b >= 1", &pairs(), row, |t, _| {
        let (mut rows, mut errors) = (Bag::new(), 0);
        for (row, weight) in t {
            match (row[0].int(), row[1].int()) {
                (Some(7), Some(1..)) => errors += weight,
                (Some(a), Some(b @ 1..)) if a / b >= 1 => add(&mut rows, [(vec![Int(b / (a - 7))], *weight)]),
                _ => {}
            }
        }
        (rows, errors)
    });
}

#[test]
fn failing_rows_are_found_among_many_and_cancel_one_by_one() {
    let mut driver = Driver::view("select a from t where a / b >= 0", &[("t", &pairs())]);
    let row = |a: i128| vec![Int(a), Int(a % 50)];
    driver.commit("t", &(0..10_000).map(|a| (row(a), 1)).collect::<Vec<_>>());
    assert_eq!(driver.rows, bag((0..10_000).filter(|a| a % 50 != 0).map(|a| (vec![Int(a)], 1))));
    assert_eq!(driver.errors.len(), 200);

    (1..200).for_each(|index| driver.commit("t", &[(row(index * 50), -1)]));
    let [(error, 1)] = &Vec::from_iter(driver.errors)[..] else { panic!("one error is left") };
    assert!(matches!(&error[0], Value::Text(message) if message.contains("zero")), "{error:?}");
    assert_eq!(error[1], text("(0, 0)"));
}
