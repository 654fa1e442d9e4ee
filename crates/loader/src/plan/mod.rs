//! An epoch's sequence of batches: a pure integer function of lengths, budget, seed and epoch.
//!
//! The shuffled epoch is divided into windows, which are sorted and cut independently. A [`Plan`]
//! keeps only how many batches each gives, and cuts a window again when its batches are needed.
//! The windows' remainders are cut together, last.
//!
//! Saved states point into this sequence: any change to it needs a new [`VERSION`].

mod cut;
mod deal;
mod mix;
mod padding;
mod permutation;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use voxmill_base::random::Rng;
use voxmill_base::{Context, Ragged, Result};

pub use self::cut::Budget;
pub use self::deal::{Cursor, Dealer};
use self::mix::EpochItems;
pub use self::mix::Mix;
pub use self::padding::Padding;
use self::permutation::Permutation;

/// The version of the planning algorithm. Version 1 let copies of an item share a batch.
pub const VERSION: u32 = 2;
/// Items per window.
pub const WINDOW: u64 = 1 << 16;

/// One utterance or line, as an epoch draws it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    /// Which source.
    pub source: u32,
    /// Which pass over that source; a weighted epoch may hold several.
    pub pass: u32,
    /// Which of the source's items.
    pub row: u64,
}

/// What budgets count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// Samples, or a line's tokens: what batches are sorted by.
    pub len: u32,
    /// Label tokens.
    pub tokens: u32,
}

impl Size {
    /// The larger of each part.
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        Self { len: self.len.max(other.len), tokens: self.tokens.max(other.tokens) }
    }
}

/// The last part of the key of each of the loader's own draws. The numbers are part of [`VERSION`].
/// Those from 5 to 11 are taken by the streams `inputs` and `tokens`.
#[derive(Clone, Copy)]
pub enum Purpose {
    Order = 0,
    Pass = 1,
    Window = 2,
    Speed = 3,
    Crop = 4,
}

/// A seed and an epoch: what every draw of that epoch starts from. The version of its plan goes with them.
#[derive(Clone, Debug)]
pub struct Draws(Rng, u32);

impl Draws {
    pub(crate) fn new(seed: u64, epoch: u64, version: u32) -> Self {
        Self(Rng::new(&[seed, epoch]), version)
    }

    #[inline]
    pub(crate) fn of_item(&self, item: Item) -> Rng {
        self.0.fork(u64::from(item.source) << 32 | u64::from(item.pass)).fork(item.row)
    }

    #[inline]
    pub(crate) fn of(&self, item: Item, purpose: Purpose) -> Rng {
        self.of_item(item).fork(purpose as u64)
    }

    pub(crate) fn plan_version(&self) -> u32 {
        self.1
    }
}

/// Tells the planner how large each item is.
pub trait Sizes: Send + Sync {
    /// The size of `item`, after whatever `draws` do to its length.
    fn size(&self, item: Item, draws: &Draws) -> Size;
}

/// All that plans depend on, sizes and epoch aside.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub mix: Mix,
    pub budget: Budget,
    pub seed: u64,
    pub shuffle: bool,
    /// How many neighbouring rows are kept together, so that they can be fetched together.
    pub run: u64,
    pub window: u64,
}

/// One epoch's batches.
pub struct Plan {
    recipe: Recipe,
    sizes: Arc<dyn Sizes>,
    draws: Draws,
    items: EpochItems,
    /// Whether an item may come more than once, and its copies must go to different batches.
    separates_copies: bool,
    order: Option<Permutation>,
    /// The places in the order that each window covers.
    windows: Vec<Range<u64>>,
    /// The number of each window's first batch, then that of the first of `last`.
    firsts: Vec<u64>,
    last: Ragged<Item>,
}

/// The full batches of a window, and what is left over.
struct Cutting {
    items: Vec<(Item, Size)>,
    batches: Vec<Range<usize>>,
    remainder: Range<usize>,
}

impl Cutting {
    fn into_batches(self) -> Ragged<Item> {
        self.batches.into_iter().map(|batch| self.items[batch].iter().map(|&(item, _)| item)).collect()
    }
}

impl Plan {
    /// `version` is [`VERSION`], or the earlier one that began this epoch.
    pub fn new(
        recipe: &Recipe,
        sizes: Arc<dyn Sizes>,
        epoch: u64,
        version: u32,
        context: &Context,
    ) -> Result<Self> {
        let items = recipe.mix.epoch(recipe.seed, epoch, recipe.run);
        let (len, draws) = (recipe.mix.len(), Draws::new(recipe.seed, epoch, version));
        let mut plan = Self {
            recipe: recipe.clone(),
            sizes,
            separates_copies: version > 1 && items.may_repeat(),
            items,
            order: recipe
                .shuffle
                .then(|| Permutation::new(len, recipe.run, draws.0.fork(Purpose::Order as u64))),
            draws,
            windows: Vec::new(),
            firsts: vec![0],
            last: Ragged::default(),
        };
        let rest = if len <= recipe.window {
            plan.items_at(0..len)
        } else if recipe.shuffle {
            plan.count_shuffled_windows(context)?
        } else {
            plan.count_ordered_windows(context)?
        };
        let mut last = plan.cut(rest, len);
        last.batches.extend(Some(last.remainder.clone()).filter(|remainder| !remainder.is_empty()));
        plan.last = last.into_batches();
        Ok(plan)
    }

    fn count_shuffled_windows(&mut self, context: &Context) -> Result<Vec<(Item, Size)>> {
        let len = self.recipe.mix.len();
        let step = len.div_ceil(len.div_ceil(self.recipe.window));
        let windows: Vec<_> =
            (0..len).step_by(step as usize).map(|start| start..len.min(start + step)).collect();
        let summarise = |window: &Range<u64>| {
            let cutting = self.cut_window(window.clone());
            context.check().map(|()| (cutting.batches.len(), cutting.items[cutting.remainder].to_vec()))
        };
        let summaries: Vec<_> =
            context.install(|| windows.par_iter().map(summarise).collect::<Result<_>>())?;
        let mut rest = Vec::new();
        for (window, (batches, remainder)) in windows.into_iter().zip(summaries) {
            self.push_window(window, batches);
            rest.extend(remainder);
        }
        Ok(rest)
    }

    /// To keep the order, each window starts at the remainder of the one before.
    fn count_ordered_windows(&mut self, context: &Context) -> Result<Vec<(Item, Size)>> {
        let (len, mut start, mut end) = (self.recipe.mix.len(), 0, self.recipe.window);
        while end < len {
            context.check()?;
            let cutting = self.cut_window(start..end);
            self.push_window(start..end, cutting.batches.len());
            (start, end) = (end - cutting.remainder.len() as u64, end + self.recipe.window);
        }
        Ok(self.items_at(start..len))
    }

    fn push_window(&mut self, window: Range<u64>, batches: usize) {
        self.firsts.push(self.firsts[self.windows.len()] + batches as u64);
        self.windows.push(window);
    }

    fn items_at(&self, places: Range<u64>) -> Vec<(Item, Size)> {
        // Two passes, so that the second's cache misses overlap.
        let item = |place| self.items.get(self.order.as_ref().map_or(place, |order| order.get(place)));
        let items: Vec<Item> = places.map(item).collect();
        items.into_iter().map(|item| (item, self.size(item))).collect()
    }

    fn cut_window(&self, window: Range<u64>) -> Cutting {
        self.cut(self.items_at(window.clone()), window.start)
    }

    fn cut(&self, mut items: Vec<(Item, Size)>, key: u64) -> Cutting {
        let (recipe, mut rng) = (&self.recipe, self.draws.0.fork(key).fork(Purpose::Window as u64));
        if recipe.shuffle {
            items = cut::sort(&items, recipe.run, &mut rng);
        }
        let cut = if self.separates_copies { cut::cut_separating_copies } else { cut::cut };
        let offsets = cut(&mut items, &recipe.budget, !recipe.shuffle);
        let mut batches: Vec<_> = offsets.windows(2).map(|ends| ends[0]..ends[1]).collect();
        let remainder = batches.pop().unwrap_or_default();
        if recipe.shuffle {
            rng.shuffle(&mut batches);
        }
        Cutting { items, batches, remainder }
    }

    /// How many batches the epoch has, for all ranks together.
    pub fn len(&self) -> u64 {
        self.firsts[self.windows.len()] + self.last.len() as u64
    }

    pub fn draws(&self) -> &Draws {
        &self.draws
    }

    pub fn size(&self, item: Item) -> Size {
        self.sizes.size(item, &self.draws)
    }

    /// The window that holds `batch`: the number of its first batch, and its batches.
    fn window_of(&self, batch: u64) -> (u64, Ragged<Item>) {
        let index = self.firsts.partition_point(|&first| first <= batch) - 1;
        let batches = self.windows.get(index).map(|window| self.cut_window(window.clone()).into_batches());
        (self.firsts[index], batches.unwrap_or_else(|| self.last.clone()))
    }
}
