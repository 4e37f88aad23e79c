//! A store and a backup that were written in format 1 must open whole, with no view rebuilt, and go on from their state.
//!
//! If this fails, a stored layout has changed. Migrate it or give it a new fingerprint; never rewrite the fixture.

mod lives;
mod logic;

use serde_json::{Value, json};
use weir::{Action, Runtime, State};

use self::lives::{World, copy_folder, fixture};
use crate::support::status;

#[tokio::test]
async fn format_1_opens_and_goes_on() {
    let [stored, restored, fresh] = [(); 3].map(|()| World::new());
    copy_folder(&fixture("store"), &stored.project.path("data"));
    // Reading a folder takes a lock in it.
    copy_folder(&fixture("backup"), &restored.project.path("backup"));
    weir::restore(restored.project.path("backup"), restored.project.path("data")).await.unwrap();
    fresh.first_life().await;
    let expected = fresh.second_life(&fresh.reopen().await).await;

    for world in [stored, restored] {
        let weir = world.reopen().await;
        // The broker has another port.
        let changed = weir.fates().iter().filter(|fate| fate.action != Action::Keep && fate.name != "messages");
        assert_eq!(changed.collect::<Vec<_>>(), [] as [&weir::Fate; 0]);
        assert_eq!(status(&weir, "ratios").await.state, State::Failed);
        for name in ["scanning", "evicting"] {
            let scan = status(&weir, name).await.backfill.unwrap();
            assert!(0 < scan.rows_done && scan.rows_done < scan.rows_total, "{scan:?}");
        }

        let found = world.second_life(&weir).await;
        for (name, rows) in &expected {
            assert!(!rows.is_empty() && found[name] == *rows, "{name} has {:?}, not {rows:?}", found[name]);
        }
        let rows = |name: &str| Value::from(found[name].clone());
        assert_eq!(rows("ratios"), json!([[1002, 25, 2]]));
        assert_eq!(rows("evicting"), json!([[30_001, 30_002]]));
        assert_eq!(rows("rebuilt"), json!([[37]]));
        assert_eq!(rows("closed"), json!([["2026-01-01T00:00:00", 30], ["2026-01-01T00:01:00", 110]]));
        assert_eq!(rows("counted"), json!([[1], [2], [3]]));
        assert_eq!(rows("names"), json!([[1, "one"], [2, "two"], [3, "three"], [4, "four"]]));
        assert_eq!(rows("tallies"), json!([[1, 10], [1, 115], [1, 40], [1, 80], [2, 20], [2, 70], [4, 5]]));
    }
}

/// How the fixture was made, and how that of a later format is to be. It overwrites nothing.
#[tokio::test]
#[ignore = "writes the fixture"]
async fn write_the_fixture() {
    let world = World::new();
    world.first_life().await;
    copy_folder(&world.project.path("data"), &fixture("store"));
    Runtime::read_only(fixture("store")).await.unwrap().backup(fixture("backup")).await.unwrap();
}
