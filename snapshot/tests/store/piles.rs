//! Keyed state holds the sum of what was appended, whenever it is folded.

use std::sync::Arc;

use weir_snapshot::{ALL, Draft, Epoch, Key, Owner, Pile, PileId};

use crate::model::{Bag, Row, all_columns, chunk, for_seeds};
use crate::world::World;

const PILE: PileId = PileId(Owner(2), 0);

async fn append(world: &mut World, changes: &[(Row, i64)]) {
    let mut draft = Draft::default();
    draft.push(Epoch(0), chunk(changes, true));
    let runs = world.store.write(&[(draft, None)]).await.unwrap().remove(0);
    let pile = world.manifest.piles.entry(PILE).or_insert_with(|| Arc::new(Pile::new(Key::Columns(vec![0]))));
    Arc::make_mut(pile).append(runs);
    world.commit().await;
}

#[tokio::test]
async fn appends_during_a_fold_are_kept() {
    for_seeds(6, async |seed| {
        let (mut world, mut written, mut edits) = (World::new(seed).await, Vec::new(), None);
        for _ in 0..40 {
            let random = &mut world.random;
            let changes = (0..random.usize(..40)).map(|_| ((random.i64(0..200), None, None), random.i64(-2..3)));
            let changes: Vec<_> = changes.filter(|(_, weight)| *weight != 0).collect();
            append(&mut world, &changes).await;
            written.extend(changes);
            match (world.random.u8(..8), edits.take()) {
                (0, _) => world.reopen().await,
                (_, None) => edits = world.compact().await,
                (1..4, waiting) => edits = waiting,
                (_, Some(edits)) => edits.apply(&mut world.manifest),
            }
            let (pile, expected) = (&world.manifest.piles[&PILE], Bag::from_iter(written.clone()));
            assert_eq!(Bag::read(pile.contents().read(&world.store, ALL, &all_columns())).await, expected);
            assert_eq!(pile.rows(), expected.count());
        }
    })
    .await;
}

#[tokio::test]
async fn state_that_cancels_takes_no_room() {
    let mut world = World::new(0).await;
    for weight in [2, -1, -1] {
        append(&mut world, &[((1, None, None), weight), ((2, Some("b".into()), None), weight)]).await;
    }
    world.settle().await;
    assert_eq!(world.manifest.piles[&PILE].bytes(), 0);
}

#[tokio::test]
async fn what_is_dropped_during_a_round_stays_dropped() {
    let mut world = World::keyed(0).await;
    world.steps(3).await;
    for key in 0..4 {
        append(&mut world, &[((key, None, None), 1)]).await;
    }
    let edits = world.compact().await.unwrap();
    world.manifest.piles.clear();
    world.manifest.histories.clear();
    edits.apply(&mut world.manifest);
    assert!(world.manifest.piles.is_empty() && world.manifest.histories.is_empty());
}
