//! A file goes once nothing holds it and its grace has passed, and never before.

use std::time::Duration;

use weir_snapshot::{ALL, Name};

use crate::model::{Bag, all_columns, chunk};
use crate::world::{TINY, World};

#[tokio::test]
async fn a_dropped_relation_goes_when_its_grace_ends() {
    let mut world = World::keyed(0).await;
    world.steps(5).await;
    world.settle().await;
    world.collect_all().await;
    let runs = world.needed_files().split_off(1);
    world.manifest.histories.clear();
    world.commit().await;

    world.wait(TINY.grace - Duration::from_micros(1));
    world.commit().await;
    assert_eq!(world.files().await[1..], runs);
    world.wait(Duration::from_micros(1));
    world.commit().await;
    assert_eq!(world.files().await, [Name::Manifest(world.manifest.number)]);
}

#[tokio::test]
async fn a_reader_holds_its_files_for_as_long_as_it_likes() {
    let mut world = World::keyed(1).await;
    world.keep.retention = Some(Duration::ZERO);
    world.steps(5).await;
    let (held, expected) = (world.history().contents(world.epoch()), world.contents(world.epoch()));
    world.steps(30).await;
    world.settle().await;
    world.collect_all().await;
    assert_eq!(Bag::read(held.read(&world.store, ALL, &all_columns())).await, expected);
    assert_ne!(world.files().await, world.needed_files());

    drop(held);
    world.collect_all().await;
    assert_eq!(world.files().await, world.needed_files());
}

#[tokio::test]
async fn what_a_crash_left_uncommitted_goes_and_its_number_is_not_used_again() {
    let mut world = World::new(0).await;
    let early = vec![(vec![chunk(&[((1, None, None), 1)], true)], None)];
    let _never_committed = world.store.write_early(world.epoch().next(), early).await.unwrap();
    let orphan = *world.files().await.last().unwrap();

    world.reopen().await;
    world.steps(2).await;
    assert!(world.files().await.contains(&orphan) && !world.needed_files().contains(&orphan));
    world.settle().await;
    world.collect_all().await;
    assert_eq!(world.files().await, world.needed_files());
}
