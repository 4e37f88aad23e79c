//! What is stored follows the bytes kept, and not the number of commits.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::BooleanArray;
use futures::FutureExt;
use weir_snapshot::{ALL, Chunk, Draft, Epoch, Key, Name, Objects, Owner, Pile, PileId, Sizes};

use crate::model::{Bag, all_columns, chunk};
use crate::world::World;

async fn manifest_bytes(world: &World) -> u64 {
    let (name, files) = (Name::Manifest(world.manifest.number).to_string(), world.storage.list().await.unwrap());
    files.into_iter().find(|(file, _)| *file == name).unwrap().1
}

/// Commits a row at a time, and checks the size of the manifest and the number of files all the way.
async fn stays_small(key: Option<Key>, retention: Option<Duration>) {
    const COMMITS: i64 = 2000;
    let sizes = Sizes { fold_bytes: 16 << 10, small_runs: 8, grace: Duration::ZERO, ..Sizes::default() };
    let mut world = World::on(Arc::new(Objects::in_memory()), sizes, key, 0).await;
    world.keep.retention = retention;
    for key in 0..COMMITS {
        let mut draft = Draft::default();
        world.manifest.epoch = world.epoch().next();
        draft.push(world.epoch(), chunk(&[((key, None, None), 1)], true));
        world.append(draft).await;
        world.settle().await;
        let (files, bytes) = (world.files().await.len(), manifest_bytes(&world).await);
        assert!(files <= 2 * COMMITS.ilog2() as usize + 8, "{files} files after {key} commits");
        assert!(bytes < 2000, "a manifest of {bytes} bytes after {key} commits");
    }
    let contents = world.history().contents(world.epoch()).read(&world.store, ALL, &all_columns());
    assert_eq!(Bag::read(contents).await, (0..COMMITS).map(|key| ((key, None, None), 1)).collect());
}

#[tokio::test]
async fn an_append_only_log_has_few_runs() {
    stays_small(None, None).await;
}

#[tokio::test]
async fn a_keyed_relation_has_few_runs_and_layers() {
    stays_small(Some(Key::Columns(vec![0])), Some(Duration::from_secs(600))).await;
}

#[tokio::test]
async fn a_log_that_is_short_of_a_fold_gets_one_when_it_has_waited_and_lookups_say_when_it_is_too_long() {
    let sizes = Sizes { fold_bytes: 64 << 10, sort_bytes: 4 << 10, ..Sizes::default() };
    let mut world = World::on(Arc::new(Objects::in_memory()), sizes, Some(Key::Columns(vec![0])), 0).await;
    let mut draft = Draft::default();
    world.manifest.epoch = Epoch(1);
    draft.push(Epoch(1), chunk(&(0..500).map(|key| ((key, None, None), 1)).collect::<Vec<_>>(), true));
    world.append(draft).await;
    let strains = |world: &World| {
        drop(world.history().contents(Epoch(1)).read(&world.store, 0..=0, &all_columns()));
        world.store.strained().now_or_never().is_some()
    };
    world.settle().await;
    assert!(world.history().folded_through().is_none() && strains(&world));

    world.wait(Duration::from_secs(5));
    world.settle().await;
    assert!(world.history().folded_through() == Some(Epoch(1)) && !strains(&world));
}

#[tokio::test]
async fn a_file_that_is_mostly_dead_is_rewritten() {
    let mut world = World::new(0).await;
    let draft = |rows: i64| {
        let mut draft = Draft::default();
        draft.push(world.epoch(), chunk(&(0..rows).map(|key| ((key, None, None), 1)).collect::<Vec<_>>(), true));
        (draft, None)
    };
    let mut runs = world.store.write(&[draft(1000), draft(2)]).await.unwrap();
    let (id, mut pile) = (PileId(Owner(2), 0), Pile::new(Key::Row));
    pile.append(runs.remove(1));
    drop(runs);
    world.manifest.piles.insert(id, Arc::new(pile));
    world.commit().await;
    let [before] = world.manifest.files()[..] else { panic!("one write makes one file") };

    world.settle().await;
    world.collect_all().await;
    let ([after], pile) = (&world.manifest.files()[..], &world.manifest.piles[&id]) else { panic!("one run is left") };
    assert!(after.bytes == pile.bytes() && after.bytes < before.bytes / 10, "{before:?} became {after:?}");
    assert_eq!(Bag::read(pile.contents().read(&world.store, ALL, &all_columns())).await.count(), 2);
    assert_eq!(world.files().await, world.needed_files());
}

#[tokio::test]
async fn joining_comes_to_rest_though_rows_are_far_smaller_stored_than_in_memory() {
    let sizes = Sizes { run_bytes: 4 << 10, file_bytes: 32 << 10, small_runs: 2, ..Sizes::default() };
    let mut world = World::on(Arc::new(Objects::in_memory()), sizes, None, 0).await;
    for _ in 0..20 {
        let mut draft = Draft::default();
        world.manifest.epoch = world.epoch().next();
        draft.push(
            world.epoch(),
            Chunk::from_columns(vec![Arc::new(BooleanArray::from(vec![true; 5000]))], vec![1; 5000]),
        );
        world.append(draft).await;
        world.settle().await;
    }
    assert_eq!(world.history().contents(world.epoch()).count(&world.store).await.unwrap(), 100_000);
}
