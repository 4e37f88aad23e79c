//! Whatever is done to a stored file, the result is an error that names it: never a wrong row, and never a panic.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use weir_snapshot::{
    ALL, Compaction, Damage, Draft, Epoch, Error, Key, Manifest, Name, Objects, Owner, Pile, PileId, Pool, Result,
    Storage, Store,
};

use crate::model::{Bag, Row, all_columns, chunk, read};
use crate::world::{RELATION, TINY, World};

/// A small store with a base, joined runs and fresh ones, and no garbage.
async fn settled() -> World {
    let mut world = World::keyed(1).await;
    world.steps(6).await;
    world.settle().await;
    world.collect_all().await;
    world
}

/// Each file's name and bytes.
async fn files(world: &World) -> Vec<(String, Bytes)> {
    let mut files = Vec::new();
    for (name, size) in world.storage.list().await.unwrap() {
        files.push((name.clone(), world.storage.read(&name, 0..size).await.unwrap()));
    }
    assert!(files.len() > 3);
    files
}

async fn replace(storage: &dyn Storage, name: &str, bytes: Option<Bytes>) {
    storage.delete(name).await.unwrap();
    if let Some(bytes) = bytes {
        storage.create(name, vec![bytes]).await.unwrap();
    }
}

async fn open(world: &World) -> Result<(Store, Manifest)> {
    let (store, manifest) = Store::open(world.storage.clone(), Pool::inline(), TINY, &[]).await?;
    Ok((store, manifest.expect("a damaged store is not taken for a new one")))
}

/// The contents and the log, which between them cover every run.
async fn read_all(store: &Store, manifest: &Manifest) -> Result<(Bag, Vec<(Row, i64)>)> {
    let history = &manifest.histories[&RELATION];
    let contents = read(history.contents(manifest.epoch).read(store, ALL, &all_columns())).await?;
    let log = read(history.read_log(store, Epoch(0)..=manifest.epoch, &all_columns())).await?;
    Ok((contents.into_iter().collect(), log))
}

fn damage_to(name: &str, error: Error) -> Damage {
    match error {
        Error::Damaged { file, damage } if file.ends_with(name) => damage,
        other => panic!("{name} is damaged, but the error is: {other}"),
    }
}

#[tokio::test]
async fn a_flipped_bit_is_found_by_a_check_and_by_any_read_that_meets_it() {
    let mut world = settled().await;
    let expected = (world.contents(world.epoch()), world.log(Epoch(0)..=world.epoch()));
    for (name, bytes) in files(&world).await {
        for at in (0..bytes.len()).step_by(bytes.len() / 40 + 1).chain([bytes.len() - 1]) {
            let mut flipped = bytes.to_vec();
            flipped[at] ^= 1 << world.random.u8(..8);
            replace(&*world.storage, &name, Some(flipped.into())).await;
            let error = match open(&world).await {
                Err(error) => error,
                Ok((store, mut manifest)) => {
                    // The bit may be in a run that is dead.
                    match read_all(&store, &manifest).await {
                        Ok(found) => assert_eq!(found, expected, "{name}, byte {at}"),
                        Err(error) => assert_eq!(damage_to(&name, error), Damage::Checksum),
                    }
                    let error = store.check_newest(&manifest).await.unwrap_err();
                    manifest.number += 1;
                    assert_eq!(store.commit(&mut manifest).await, Err(error.clone()), "nothing more is written");
                    assert_eq!(store.collect(manifest.time).await, Err(error.clone()), "nothing is deleted");
                    error
                }
            };
            damage_to(&name, error);
        }
        replace(&*world.storage, &name, Some(bytes)).await;
    }
}

#[tokio::test]
async fn a_damaged_run_is_not_moved_to_a_file_that_would_pass_a_check() {
    for is_in_index in [false, true] {
        let mut world = World::new(0).await;
        let draft = |rows: i64| {
            let mut draft = Draft::default();
            draft.push(Epoch(0), chunk(&(0..rows).map(|key| ((key, None, None), 1)).collect::<Vec<_>>(), true));
            (draft, None)
        };
        // The first run of the file is dead, and the last is due to be moved.
        let mut pile = Pile::new(Key::Row);
        pile.append(world.store.write(&[draft(1000), draft(2)]).await.unwrap().remove(1));
        let from_end = if is_in_index { 1 } else { pile.bytes() };
        world.manifest.piles.insert(PileId(Owner(2), 0), Arc::new(pile));
        world.commit().await;

        let file = world.manifest.files()[0];
        let name = file.name().to_string();
        let mut bytes = world.storage.read(&name, 0..file.bytes).await.unwrap().to_vec();
        bytes[(file.bytes - from_end) as usize] ^= 1;
        replace(&*world.storage, &name, Some(bytes.into())).await;

        let round = Compaction::plan(&world.manifest, &BTreeMap::new(), &TINY, world.manifest.time).unwrap();
        assert_eq!(damage_to(&name, round.run(&world.store).await.unwrap_err()), Damage::Checksum);
    }
}

#[tokio::test]
async fn a_file_that_is_cut_extended_or_removed_is_refused_on_opening() {
    let world = settled().await;
    for (name, bytes) in files(&world).await {
        for length in [0, 1, bytes.len() / 2, bytes.len() - 1] {
            replace(&*world.storage, &name, Some(bytes.slice(..length))).await;
            assert!(matches!(damage_to(&name, open(&world).await.err().unwrap()), Damage::Truncated { .. }));
        }
        replace(&*world.storage, &name, Some([&bytes[..], &[0]].concat().into())).await;
        assert!(matches!(damage_to(&name, open(&world).await.err().unwrap()), Damage::TrailingBytes { .. }));

        replace(&*world.storage, &name, None).await;
        let named = if name.ends_with(".manifest") { "*.manifest" } else { &name };
        assert_eq!(damage_to(named, open(&world).await.err().unwrap()), Damage::Missing);
        replace(&*world.storage, &name, Some(bytes)).await;
    }
}

#[tokio::test]
async fn a_file_that_is_cut_or_removed_under_an_open_store_fails_the_read() {
    let (folder, mut world) = (tempfile::tempdir().unwrap(), settled().await);
    let (stored, on_disk) = (files(&world).await, Arc::new(Objects::exclusive(folder.path()).unwrap()));
    stored.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    world.storage = on_disk;
    for (name, bytes) in stored.iter().filter(|(name, _)| name.ends_with(".runs")) {
        let path = folder.path().join(name);
        let (store, manifest) = open(&world).await.unwrap();
        std::fs::write(&path, &bytes[..10]).unwrap();
        assert!(matches!(damage_to(name, read_all(&store, &manifest).await.unwrap_err()), Damage::Truncated { .. }));
        std::fs::remove_file(&path).unwrap();
        assert_eq!(damage_to(name, read_all(&store, &manifest).await.unwrap_err()), Damage::Missing);
        std::fs::write(&path, bytes).unwrap();
    }
}

#[tokio::test]
async fn damage_is_not_papered_over_with_an_older_manifest() {
    let world = settled().await;
    let (_, older) = files(&world).await.into_iter().find(|(name, _)| name.ends_with(".manifest")).unwrap();
    let newest = Name::Manifest(world.manifest.number + 1).to_string();
    for bytes in [Bytes::from("WEIR"), older] {
        replace(&*world.storage, &newest, Some(bytes)).await;
        damage_to(&newest, open(&world).await.err().unwrap());
    }
}
