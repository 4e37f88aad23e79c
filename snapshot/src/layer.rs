//! Layers of sorted runs, and which of them a fold rewrites. Bases and piles are both made of them.

use crate::run::total_bytes;
use crate::term::Term;
use crate::{Key, Run, Sum};

/// Sorted runs with no two in the same range of hashes: what one fold wrote.
pub(crate) type Layer = Vec<Run>;

/// How many of the oldest `sizes` to leave alone: each is over twice all that is newer, `added` included.
/// Sizes then fall geometrically, so there are few of them, and a row is rewritten few times.
pub(crate) fn settled(sizes: impl Iterator<Item = u64> + Clone, added: u64) -> usize {
    let mut newer = sizes.clone().sum::<u64>() + added;
    let dwarfs_the_rest = |size: &u64| {
        newer -= size;
        *size > 2 * newer
    };
    sizes.take_while(dwarfs_the_rest).count()
}

/// How many of `layers` to keep when `added` bytes of `changes` are folded in, and what replaces the rest.
pub(crate) fn fold(key: &Key, layers: &[Layer], changes: impl IntoIterator<Item = Term>, added: u64) -> (usize, Sum) {
    let kept = settled(layers.iter().map(total_bytes), added);
    (kept, Sum::new(key.clone(), layers[kept..].iter().cloned().map(Term::sorted).chain(changes)))
}
