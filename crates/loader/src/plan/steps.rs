//! Orders a window's batches so that those of a step cost alike, and the steps are in random order.
//!
//! The order depends on the number of ranks. When that changes, the batches that remain are ordered
//! again, so the order of an epoch is a function of its [`WorldSizes`].

use voxmill_base::random::Rng;

use super::{Budget, Item, Size};

/// After this many changes of the world size in one epoch, the order stays as it is.
const MOST_CHANGES: usize = 64;
/// Attention is taken to cost as much as the rest of a model at this many times the mean batch's length.
const QUADRATIC_AT_MEANS: u128 = 3;

/// What a batch costs, in proportion, under two kinds of model.
#[derive(Clone, Copy)]
pub struct Cost {
    /// Rows times length times tokens; 0 if tokens have no budget.
    transducer: u128,
    /// Rows times length, and a part that grows with the square of the length.
    attention: u128,
}

impl Cost {
    pub fn of_each(batches: &[&[(Item, Size)]], budget: &Budget) -> Vec<Self> {
        let largest: Vec<Size> = batches.iter().map(|batch| Size::largest(batch)).collect();
        let mean_len =
            largest.iter().map(|size| u128::from(size.len)).sum::<u128>() / batches.len().max(1) as u128;
        let cost = |(batch, Size { len, tokens }): (&&[_], Size)| {
            let padded = batch.len() as u128 * u128::from(len);
            // Without a budget, tokens may or may not have been counted.
            let tokens = if budget.limits_tokens() { tokens } else { 0 };
            Self {
                transducer: padded * u128::from(tokens),
                attention: padded * (QUADRATIC_AT_MEANS * mean_len + u128::from(len)),
            }
        };
        batches.iter().zip(largest).map(cost).collect()
    }
}

/// The numbers of ranks that an epoch has run on, each with the count of batches consumed before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorldSizes {
    len: usize,
    changes: [(u64, u32); MOST_CHANGES],
}

impl Default for WorldSizes {
    fn default() -> Self {
        Self { len: 0, changes: [(0, 0); MOST_CHANGES] }
    }
}

impl WorldSizes {
    /// `None` unless an epoch can have had these `changes` by the time that `batches` are consumed.
    pub fn new(changes: &[(u64, u32)], batches: u64) -> Option<Self> {
        let mut sizes = Self { len: changes.len(), ..Self::default() };
        sizes.changes.get_mut(..changes.len())?.copy_from_slice(changes);
        let is_valid = changes.first().is_none_or(|&(from, _)| from == 0)
            && changes.is_sorted_by(|one, next| one.0 < next.0)
            && changes.iter().all(|&(from, world_size)| from <= batches && world_size > 0);
        is_valid.then_some(sizes)
    }

    pub fn changes(&self) -> &[(u64, u32)] {
        &self.changes[..self.len]
    }

    /// With `world_size` ranks from the batch `from` on.
    pub(super) fn then(mut self, from: u64, world_size: u32) -> Self {
        self.len -= usize::from(self.changes().last().is_some_and(|last| last.0 == from));
        if self.len < MOST_CHANGES && self.changes().last().is_none_or(|last| last.1 != world_size) {
            self.changes[self.len] = (from, world_size);
            self.len += 1;
        }
        self
    }

    /// The indices of `costs` in the order of dealing, for a window whose batches are numbered from `first`.
    pub(super) fn order(&self, costs: &[Cost], first: u64, rng: &Rng) -> Vec<usize> {
        let (mut order, end) = (Vec::from_iter(0..costs.len()), first + costs.len() as u64);
        let current = self.changes().partition_point(|&(from, _)| from <= first).saturating_sub(1);
        for &(from, world_size) in self.changes()[current..].iter().filter(|&&(from, _)| from < end) {
            let (start, world_size) = (from.max(first), u64::from(world_size));
            let begun = (start - from).next_multiple_of(world_size) - (start - from);
            // A step that spans two windows takes from both at one level of cost.
            let levels = [start, end].map(|boundary| rng.fork(boundary).unit());
            let (batches, mut rng) = (&mut order[(start - first) as usize..], rng.fork(start).fork(from));
            group(batches, costs, world_size as usize, begun as usize, levels, &mut rng);
        }
        order
    }
}

/// Reorders `batches` as `head` that complete a step of the window before, then whole steps, then those
/// that are left over. The two `levels`, from 0 to 1, say how costly the first and the last kind are.
fn group(
    batches: &mut [usize],
    costs: &[Cost],
    world_size: usize,
    head: usize,
    levels: [f64; 2],
    rng: &mut Rng,
) {
    let mut sorted = batches.to_vec();
    sorted.sort_unstable_by_key(|&batch| (costs[batch].transducer, costs[batch].attention, batch));
    let mut remove = |count: usize, level: f64| -> Vec<usize> {
        let places = (sorted.len() - count) / world_size + 1;
        let start = (level * places as f64) as usize * world_size;
        sorted.drain(start..start + count).collect()
    };
    let head = remove(head.min(batches.len()), levels[0]);
    let tail = remove((batches.len() - head.len()) % world_size, levels[1]);
    // Narrow bands of one cost are sorted by the other, so that steps are alike in both.
    let steps_per_band = ((sorted.len() / world_size).isqrt() / 2).max(1);
    for band in sorted.chunks_mut(steps_per_band * world_size) {
        band.sort_unstable_by_key(|&batch| (costs[batch].attention, batch));
    }
    let mut steps: Vec<&mut [usize]> = sorted.chunks_mut(world_size).collect();
    rng.shuffle(&mut steps);
    steps.iter_mut().for_each(|step| rng.shuffle(step));
    let order = head.iter().chain(steps.iter().flat_map(|step| step.iter())).chain(&tail);
    batches.iter_mut().zip(order).for_each(|(place, &batch)| *place = batch);
}
