//! Keeps the rows of a compressed block near each other in an epoch.
//!
//! Some rows can be read only by unpacking a whole page or row group. A group of items that has such
//! rows is taken a block at a time, in a random order of blocks, and every other group is shuffled row
//! by row. The epoch is then divided into *pools*, each with its share of every group. A pool's blocks
//! fit in memory together; it is sorted and cut by itself, and its batches are dealt before the next's.

use std::ops::Range;

use voxmill_base::Ragged;
use voxmill_base::random::Rng;

/// The members of a group, as `[block][member]`.
#[derive(Debug)]
pub struct Blocks {
    pub members: Ragged<u32>,
    /// What all the blocks unpack to.
    pub bytes: u64,
}

impl Blocks {
    /// The members, with those of a block together.
    pub(super) fn shuffled(&self, mut rng: Rng) -> Vec<u32> {
        let mut blocks: Vec<&[u32]> = self.members.rows().collect();
        rng.shuffle(&mut blocks);
        let mut members = Vec::with_capacity(self.members.values().len());
        for block in blocks {
            let start = members.len();
            members.extend_from_slice(block);
            rng.shuffle(&mut members[start..]);
        }
        members
    }
}

/// `places` in pools of `len`.
pub fn divide(places: &Range<u64>, len: u64) -> impl Iterator<Item = Range<u64>> {
    let end = places.end;
    places.clone().step_by(len as usize).map(move |start| start..end.min(start + len))
}

/// The indices, among an epoch's items group after group, of those at `places` of an order that takes
/// from each group at an even pace.
pub fn interleaved(quotas: &[u64], mut places: Range<u64>) -> impl Iterator<Item = u64> {
    let (mut first, mut left) = (0, quotas.iter().sum::<u64>());
    quotas.iter().flat_map(move |&quota| {
        // Each group takes its share of the places that those before it have left.
        let taken = |place: u64| (u128::from(place) * u128::from(quota) / u128::from(left.max(1))) as u64;
        let own = taken(places.start)..taken(places.end);
        places = places.start - own.start..places.end - own.end;
        let indices = first + own.start..first + own.end;
        (first, left) = (first + quota, left - quota);
        indices
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pools_cover_the_epoch_and_take_evenly_from_each_group() {
        let quotas = [700, 0, 3, 297];
        let pools: Vec<Vec<u64>> =
            divide(&(0..1000), 64).map(|pool| interleaved(&quotas, pool).collect()).collect();
        for pool in &pools[..15] {
            assert_eq!(pool.len(), 64);
            assert!((44..=45).contains(&pool.iter().filter(|index| **index < 700).count()));
        }
        let mut all = pools.concat();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..1000));
    }
}
