//! Nothing that is pinned goes, and nothing that is not stays.

use std::time::Duration;

use weir_snapshot::{ALL, Cursor, Epoch, Keep};

use crate::model::{Bag, all_columns, for_seeds, read};
use crate::world::World;

const RETENTION: Duration = Duration::from_secs(4);

/// The rows from where a scan starts, which for an append-only relation is its floor.
fn expected(world: &World, start: Cursor, epoch: Epoch) -> Bag {
    world.change(if let Cursor::At(floor, _) = start { floor } else { Epoch(0) }..=epoch)
}

async fn assert_log_is_whole(world: &World, since: Epoch) {
    let epochs = since.next()..=world.epoch();
    let found = read(world.history().read_log(&world.store, epochs.clone(), &all_columns())).await.unwrap();
    assert_eq!(found, world.log(epochs), "after {since}");
}

#[tokio::test]
async fn what_is_pinned_stays_readable() {
    for_seeds(12, async |seed| {
        let mut world = World::new(seed).await;
        let (mut scans, mut position) = (Vec::<(Epoch, Cursor)>::new(), Epoch(0));
        for _ in 0..30 {
            match world.random.u8(..8) {
                0 => scans.push((world.epoch(), world.history().start())),
                1 if !scans.is_empty() => drop(scans.remove(0)),
                2 | 3 => position = world.some_epoch(position),
                _ => {}
            }
            let pin =
                |(epoch, start): &(Epoch, Cursor)| if let Cursor::At(floor, _) = start { *floor } else { epoch.next() };
            let log_from = scans.iter().map(pin).chain([position.next()]).min();
            let contents_at = scans.iter().map(|(epoch, _)| *epoch).collect();
            world.keep = Keep { retention: Some(RETENTION), log_from, contents_at };
            world.step().await;

            assert_log_is_whole(&world, log_from.unwrap().previous()).await;
            assert_log_is_whole(&world, world.history().oldest_since()).await;
            for (epoch, start) in scans.iter().copied().chain([(world.epoch(), world.history().start())]) {
                let rows = read(world.history().scan(&world.store, epoch, start, &all_columns())).await.unwrap();
                assert_eq!(Bag::from_iter(rows), expected(&world, start, epoch), "at {epoch}");
                let count = world.history().scanned(epoch, start).count(&world.store).await.unwrap();
                assert_eq!(count, expected(&world, start, epoch).count(), "at {epoch}");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn the_log_is_offered_for_its_retention_and_not_much_longer() {
    for_seeds(6, async |seed| {
        let mut world = World::new(seed).await;
        world.keep.retention = Some(Duration::from_secs(8));
        // The epoch of each commit. They are a second apart.
        let mut epochs = vec![Epoch(0); 12];
        for _ in 0..30 {
            world.step().await;
            world.settle().await;
            epochs.push(world.epoch());
            let (oldest, seconds_ago) = (world.history().oldest_since(), |ago: usize| epochs[epochs.len() - 1 - ago]);
            assert!(oldest <= seconds_ago(8), "{oldest} of {epochs:?}");
            assert_eq!(world.log(oldest.next()..=seconds_ago(11)), [], "{oldest} of {epochs:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn once_the_pins_are_gone_only_the_contents_stay() {
    for_seeds(9, async |seed| {
        let mut world = World::new(seed).await;
        world.steps(5).await;
        world.keep = Keep { retention: Some(RETENTION), log_from: Some(Epoch(1)), contents_at: vec![world.epoch()] };
        world.steps(20).await;
        world.wait(RETENTION);
        world.settle().await;
        let pinned = world.history().bytes();

        world.keep = Keep { retention: Some(RETENTION), ..Keep::default() };
        world.commit().await;
        world.settle().await;
        world.collect_all().await;
        let history = world.history();
        assert_eq!(history.log_bytes_from(Epoch(0)), 0);
        assert!(history.bytes() < pinned / 2, "{} of {pinned} bytes", history.bytes());
        assert!(history.trimmed(&world.keep, world.manifest.time).is_none());
        assert_eq!(world.files().await, world.needed_files());

        let kept = if history.is_append_only() { Bag::default() } else { world.contents(world.epoch()) };
        assert_eq!(Bag::read(history.contents(world.epoch()).read(&world.store, ALL, &all_columns())).await, kept);
        assert_eq!((history.is_empty(), history.is_trimmed()), (history.is_append_only(), history.is_append_only()));
    })
    .await;
}
