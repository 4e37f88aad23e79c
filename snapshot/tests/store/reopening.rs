//! One writer at a time, and each finds the last commit.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use weir_snapshot::{ALL, Damage, Error, Objects, Pool, Result, Storage, Store};

use crate::model::{Bag, all_columns, for_seeds};
use crate::world::{TINY, World};

#[tokio::test]
async fn a_store_goes_on_from_its_last_commit() {
    for_seeds(6, async |seed| {
        let mut world = World::new(seed).await;
        for _ in 0..6 {
            world.steps(3).await;
            let last = (world.manifest.number, world.epoch(), world.manifest.files());
            world.reopen().await;
            assert_eq!((world.manifest.number, world.epoch(), world.manifest.files()), last);
            world.store.check_newest(&world.manifest).await.unwrap();
            let contents = world.history().contents(world.epoch()).read(&world.store, ALL, &all_columns());
            assert_eq!(Bag::read(contents).await, world.contents(world.epoch()));
        }
    })
    .await;
}

#[tokio::test]
async fn a_section_comes_back_to_a_reader_that_knows_it_and_stops_one_that_does_not() {
    let mut world = World::new(0).await;
    world.manifest.sections.insert(*b"JOBS", Bytes::from("opaque"));
    world.commit().await;
    let (_, manifest) = Store::open(world.storage.clone(), Pool::inline(), TINY, &[*b"JOBS"]).await.unwrap();
    assert_eq!(manifest.unwrap().sections, world.manifest.sections);
    let refusal = Store::open(world.storage.clone(), Pool::inline(), TINY, &[]).await.err().unwrap();
    assert!(matches!(refusal, Error::Damaged { damage: Damage::UnknownSection { .. }, .. }), "{refusal}");
}

#[test]
fn a_second_writer_is_locked_out_until_the_first_lets_go() {
    let folder = tempfile::tempdir().unwrap();
    let first = Objects::exclusive(folder.path()).unwrap();
    let locked = Error::Locked { folder: folder.path().display().to_string() };
    assert_eq!(Objects::exclusive(folder.path()).err(), Some(locked.clone()));
    Objects::shared(folder.path()).unwrap();

    first.unlock();
    let second = Objects::exclusive(folder.path()).unwrap();
    assert_eq!(Objects::exclusive(folder.path()).err(), Some(locked));
    drop(second);
    Objects::exclusive(folder.path()).unwrap();
}

#[tokio::test]
async fn of_two_writers_of_one_commit_the_second_is_refused() {
    let mut world = World::new(0).await;
    let (rival, manifest) = Store::open(world.storage.clone(), Pool::inline(), TINY, &[]).await.unwrap();
    let mut manifest = manifest.unwrap();
    world.step().await;
    manifest.number += 1;
    assert!(matches!(rival.commit(&mut manifest).await, Err(Error::Exists { .. })));
}

/// Storage whose next create lands, and reports a failure.
struct Unsure {
    storage: Objects,
    is_armed: AtomicBool,
}

#[async_trait]
impl Storage for Unsure {
    fn locate(&self, name: &str) -> String {
        self.storage.locate(name)
    }

    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.storage.create(name, parts).await?;
        if self.is_armed.swap(false, Ordering::Relaxed) {
            return Err(Error::Unavailable { file: name.into(), cause: "timed out".into() });
        }
        Ok(())
    }

    async fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        self.storage.read(name, range).await
    }

    async fn list(&self) -> Result<Vec<(String, u64)>> {
        self.storage.list().await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.storage.delete(name).await
    }
}

#[tokio::test]
async fn an_unsure_create_is_read_back_or_collected() {
    let storage = Arc::new(Unsure { storage: Objects::in_memory(), is_armed: false.into() });
    let mut world = World::on(storage.clone(), TINY, None, 0).await;
    world.steps(3).await;
    world.settle().await;

    storage.is_armed.store(true, Ordering::Relaxed);
    let rows = vec![(vec![crate::model::chunk(&[((1, None, None), 1)], true)], None)];
    assert!(world.store.write_early(world.epoch().next(), rows).await.unwrap_err().is_passing());

    storage.is_armed.store(true, Ordering::Relaxed);
    world.manifest.number += 1;
    assert!(world.store.commit(&mut world.manifest).await.unwrap_err().is_passing());
    world.store.commit(&mut world.manifest).await.unwrap();
    world.collect_all().await;
    assert_eq!(world.files().await, world.needed_files());
}
