//! One epoch's draws, and its items in their shuffled order.

use std::ops::Range;
use std::sync::Arc;

use voxmill_base::Ragged;
use voxmill_base::random::Rng;

use super::mix::EpochItems;
use super::permutation::Permutation;
use super::{Item, Joining, Part, Purpose, Recipe, Size, Sizes, pools};

/// A seed and an epoch: what every draw of that epoch starts from.
#[derive(Clone, Debug)]
pub struct Draws {
    own: Rng,
    /// For the draws that decide which items share a batch. It is `own`, unless another epoch stands in.
    batching: Rng,
    plan_version: u32,
}

#[inline]
fn of_item(rng: &Rng, item: Item) -> Rng {
    rng.fork(u64::from(item.source) << 32 | u64::from(item.pass)).fork(item.row)
}

impl Draws {
    pub(crate) fn new(seed: u64, epoch: u64, plan_version: u32) -> Self {
        let own = Rng::new(&[seed, epoch]);
        Self { batching: own.clone(), own, plan_version }
    }

    #[inline]
    pub(crate) fn of_item(&self, item: Item) -> Rng {
        of_item(&self.own, item)
    }

    #[inline]
    pub(crate) fn of(&self, item: Item, purpose: Purpose) -> Rng {
        let start = if matches!(purpose, Purpose::Speed) { &self.batching } else { &self.own };
        of_item(start, item).fork(purpose as u64)
    }

    pub(super) fn of_window(&self, key: u64) -> Rng {
        self.batching.fork(key).fork(Purpose::Window as u64)
    }

    pub(super) fn of_joins(&self, key: u64) -> Rng {
        self.batching.fork(key).fork(Purpose::Join as u64)
    }

    pub(super) fn of_steps(&self) -> Rng {
        self.own.fork(Purpose::Steps as u64)
    }

    pub(crate) fn plan_version(&self) -> u32 {
        self.plan_version
    }
}

/// An epoch's items. Any stretch of their order can be had alone.
pub struct Epoch {
    pub recipe: Recipe,
    pub draws: Draws,
    sizes: Arc<dyn Sizes>,
    items: EpochItems,
    order: Option<Permutation>,
}

impl Epoch {
    pub fn new(recipe: &Recipe, sizes: Arc<dyn Sizes>, number: u64, version: u32) -> Self {
        let draws = Draws::new(recipe.seed, number, version);
        let order = || Permutation::new(recipe.mix.len(), recipe.run, draws.own.fork(Purpose::Order as u64));
        Self {
            recipe: recipe.clone(),
            sizes,
            items: recipe.mix.epoch(recipe.seed, number, recipe.run),
            order: recipe.shuffle.then(order),
            draws,
        }
    }

    /// With the batches and the speeds of `other`. Their order, and all other draws, are still its own.
    pub fn with_batches_of(self, other: Self) -> Self {
        Self { draws: Draws { own: self.draws.own, ..other.draws }, ..other }
    }

    pub fn size(&self, item: Item) -> Size {
        self.sizes.size(item, &self.draws)
    }

    pub fn part(&self, item: Item) -> Part {
        self.sizes.part(item, &self.draws)
    }

    pub fn items_at(&self, places: Range<u64>) -> Vec<(Item, Size)> {
        self.measured(places, |item| self.size(item))
    }

    /// The items at `places`, in as few rows as `joining` finds. A row is of one pool.
    pub fn joined_at(&self, places: Range<u64>, joining: &Joining) -> Ragged<(Item, Part)> {
        let mut rng = self.draws.of_joins(places.start);
        let items = self.measured(places, |item| self.part(item));
        let pools = items.chunks(self.recipe.pool_len().map_or(usize::MAX, |len| len as usize));
        Ragged::concat(&Vec::from_iter(
            pools.map(|pool| joining.join(pool, self.recipe.shuffle.then_some(&mut rng))),
        ))
    }

    fn measured<T>(&self, places: Range<u64>, measure: impl Fn(Item) -> T) -> Vec<(Item, T)> {
        // Two passes, so that the second's cache misses overlap.
        let item = |place| self.items.get(self.order.as_ref().map_or(place, |order| order.get(place)));
        let items: Vec<Item> = match self.recipe.pool_len() {
            None => places.map(item).collect(),
            Some(len) => {
                let indices = pools::divide(&places, len).flat_map(|pool| self.recipe.mix.interleaved(pool));
                indices.map(|index| self.items.get(index)).collect()
            }
        };
        items.into_iter().map(|item| (item, measure(item))).collect()
    }
}

/// `0..len` in the fewest windows of at most `window` places. All but the last are of one length, which
/// is rounded up to a multiple of `unit`.
pub fn divide(len: u64, window: u64, unit: u64) -> Vec<Range<u64>> {
    let step = len.div_ceil(len.div_ceil(window).max(1)).max(1).next_multiple_of(unit);
    (0..len).step_by(step as usize).map(|start| start..len.min(start + step)).collect()
}
