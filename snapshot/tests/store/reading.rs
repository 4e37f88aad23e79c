//! Every way to read a relation gives what was written, whatever compaction has done to it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use futures::TryStreamExt;
use weir_snapshot::{ALL, Epoch, History, Key, Projection, hash_columns, owned_hashes};

use crate::model::{Bag, all_columns, for_seeds, read, rows};
use crate::world::{KEYS, World};

#[tokio::test]
async fn contents_at_every_epoch() {
    for_seeds(9, async |seed| {
        let mut world = World::new(seed).await;
        for _ in 0..15 {
            world.step().await;
            world.keep.contents_at.extend(world.random.bool().then_some(world.manifest.epoch));
        }
        for epoch in (0..=world.epoch().0).map(Epoch) {
            let (contents, expected) = (world.history().contents(epoch), world.contents(epoch));
            assert_eq!(Bag::read(contents.read(&world.store, ALL, &all_columns())).await, expected, "at {epoch}");
            assert_eq!(contents.count(&world.store).await.unwrap(), expected.count(), "at {epoch}");
        }
    })
    .await;
}

#[tokio::test]
async fn the_log_keeps_its_order_and_its_epochs() {
    for_seeds(9, async |seed| {
        let mut world = World::new(seed).await;
        for _ in 0..20 {
            world.step().await;
            let first = world.some_epoch(Epoch(1));
            let last = world.some_epoch(first);
            let parts = world.history().read_log(&world.store, first..=last, &all_columns());
            let parts: Vec<_> = parts.try_collect().await.unwrap();
            let epochs = parts.into_iter().flat_map(|part| part.into_epochs());
            let found = epochs.flat_map(|(epoch, chunk)| rows(&chunk).into_iter().map(move |row| (epoch.0, row)));
            let written = |epoch: u64| world.written[epoch as usize].iter().map(move |row| (epoch, row.clone()));
            assert_eq!(found.collect::<Vec<_>>(), (first.0..=last.0).flat_map(written).collect::<Vec<_>>());

            let (change, expected) = (world.history().change(first..=last), world.change(first..=last));
            assert_eq!(Bag::read(change.read(&world.store, ALL, &all_columns())).await, expected);
            assert_eq!(change.count(&world.store).await.unwrap(), expected.count());
        }
    })
    .await;
}

#[tokio::test]
async fn a_scan_resumes_from_any_cursor_across_compaction_and_restarts() {
    for_seeds(12, async |seed| {
        let mut world = World::new(seed).await;
        world.steps(4 + seed as usize).await;
        let (epoch, mut cursor, mut scanned) = (world.epoch(), world.history().start(), Vec::new());
        world.keep.contents_at.push(epoch);
        while let Some(mut part) =
            world.history().scan(&world.store, epoch, cursor, &all_columns()).try_next().await.unwrap()
        {
            for _ in 0..world.random.usize(1..4) {
                if !part.is_empty() {
                    scanned.extend(rows(&cursor.take(&mut part, world.random.usize(..12))));
                }
            }
            match world.random.u8(..8) {
                0 => world.reopen().await,
                1 => world.settle().await,
                2 | 3 => world.step().await,
                _ => {}
            }
        }
        if world.history().is_append_only() {
            assert_eq!(scanned, world.log(Epoch(0)..=epoch));
        } else {
            scanned.sort();
            assert_eq!(scanned, world.contents(epoch).0.into_iter().collect::<Vec<_>>());
        }
    })
    .await;
}

#[tokio::test]
async fn a_row_written_before_a_column_was_added_cancels_with_its_wide_retraction() {
    for_seeds(9, async |seed| {
        let mut world = World::new(seed).await;
        for _ in 0..15 {
            world.step().await;
            let found = world.history().contents(world.epoch()).collect(&world.store).await.unwrap();
            let mut found = rows(&found);
            found.sort();
            assert_eq!(found, world.contents(world.epoch()).0.into_iter().collect::<Vec<_>>());
        }
    })
    .await;
}

#[tokio::test]
async fn a_projection_gives_its_columns_in_its_order() {
    for_seeds(6, async |seed| {
        let mut world = World::new(seed).await;
        world.steps(12).await;
        let (history, epoch, expected) = (world.history(), world.epoch(), world.contents(world.epoch()));
        for wanted in [&[][..], &[2], &[2, 0, 2]] {
            let projection = Projection::Columns(wanted.iter().map(|index| (*index, DataType::Int64)).collect());
            let parts = history.scan(&world.store, epoch, history.start(), &projection);
            let (mut count, mut sums) = (0, vec![0; wanted.len()]);
            for part in parts.try_collect::<Vec<_>>().await.unwrap() {
                count += part.chunk.net_rows();
                assert_eq!(part.chunk.columns().len(), wanted.len());
                for (sum, column) in sums.iter_mut().zip(part.chunk.columns()) {
                    let values = column.as_primitive::<Int64Type>().iter().zip(part.chunk.weights());
                    *sum += values.map(|(value, weight)| value.unwrap_or(-7) * weight).sum::<i64>();
                }
            }
            let sum = |index: &usize| -> i64 {
                expected
                    .0
                    .iter()
                    .map(|(row, weight)| if *index == 0 { row.0 } else { row.2.unwrap_or(-7) } * weight)
                    .sum()
            };
            assert_eq!((count, sums), (expected.count(), wanted.iter().map(sum).collect()));
        }
    })
    .await;
}

#[tokio::test]
async fn a_lookup_gives_the_rows_of_one_key() {
    for_seeds(4, async |seed| {
        let mut world = World::keyed(seed).await;
        for _ in 0..4 {
            world.steps(4).await;
            let (contents, all) = (world.history().contents(world.epoch()), world.contents(world.epoch()));
            for key in -3..KEYS {
                let hash = hash_columns([&(Arc::new(Int64Array::from(vec![key])) as ArrayRef)], 1)[0];
                let expected = all.0.clone().into_iter().filter(|(row, _)| row.0 == key).collect();
                assert_eq!(Bag::read(contents.read(&world.store, hash..=hash, &all_columns())).await, expected);
            }
        }
    })
    .await;
}

#[tokio::test]
async fn each_row_falls_to_one_actor_at_any_parallelism() {
    for_seeds(6, async |seed| {
        let mut world = World::new(seed).await;
        world.steps(10).await;
        let (contents, actors) = (world.history().contents(world.epoch()), world.random.usize(1..12));
        let mut found = Vec::new();
        for actor in 0..actors {
            found.extend(read(contents.read(&world.store, owned_hashes(actor, actors), &all_columns())).await.unwrap());
        }
        found.sort();
        assert_eq!(found, world.contents(world.epoch()).0.into_iter().collect::<Vec<_>>());
    })
    .await;
}

#[tokio::test]
async fn contents_can_be_worked_back_from_later_ones() {
    for_seeds(9, async |seed| {
        let mut world = World::new(seed).await;
        world.steps(15).await;
        let (epoch, last) = (world.some_epoch(Epoch(0)), world.epoch());
        let earlier = world.history().contents(last).minus(world.history().change(epoch.next()..=last));
        assert_eq!(Bag::read(earlier.read(&world.store, ALL, &all_columns())).await, world.contents(epoch));
        assert_eq!(earlier.count(&world.store).await.unwrap(), world.contents(epoch).count());
    })
    .await;
}

#[tokio::test]
async fn relations_with_different_keys_can_be_subtracted() {
    for_seeds(9, async |seed| {
        let mut world = World::new(seed).await;
        world.steps(10).await;
        world.settle().await;
        let (old, old_rows) = (world.history().contents(world.epoch()), world.contents(world.epoch()));

        let key = [None, Some(Key::Row), Some(Key::Columns(vec![0]))][seed as usize / 3 % 3].clone();
        world.replace_relation(History::new(key, world.epoch()));
        world.steps(10).await;
        let (new, new_rows) = (world.history().contents(world.epoch()), world.contents(world.epoch()));
        let difference = new.minus(old);
        assert_eq!(Bag::read(difference.read(&world.store, ALL, &all_columns())).await, new_rows.minus(old_rows));
    })
    .await;
}
