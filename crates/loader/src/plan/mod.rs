//! An epoch's batches: a pure function of lengths, budget, seed and epoch.
//!
//! The shuffled epoch is divided into windows, which are sorted and cut independently. The [`Outline`]
//! says how many batches each window gives, and is the same in every epoch. So an epoch's length is
//! fixed, and a window is cut only when its batches are needed. A [`Dealer`] then groups a window's
//! batches into steps of like cost, for the number of ranks that there are.
//!
//! Saved states point into this sequence: any change to it needs a new [`VERSION`].

mod copies;
mod cut;
mod deal;
mod epoch;
mod join;
mod mix;
mod outline;
mod padding;
mod permutation;
mod pools;
mod sort;
mod steps;
#[cfg(test)]
mod tests;
mod v1;
mod window;

use std::sync::{Arc, Mutex};

use voxmill_base::{Context, Error, Result};

pub use self::cut::Budget;
pub use self::deal::{Cursor, Dealer, Step};
pub use self::epoch::Draws;
use self::epoch::Epoch;
pub use self::join::{Joining, Part};
pub use self::mix::Mix;
pub use self::outline::Outline;
pub use self::padding::Padding;
pub use self::pools::Blocks;
pub use self::steps::WorldSizes;
use self::window::Window;

/// The version of the planning algorithm.
pub const VERSION: u32 = 2;
/// Items per window. More would make costs alike on more ranks, and take more memory.
pub const WINDOW: u64 = 1 << 18;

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

    fn largest(items: &[(Item, Self)]) -> Self {
        items.iter().fold(Self::default(), |largest, &(_, size)| largest.max(size))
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
    Steps = 12,
    Join = 13,
    Timestamps = 14,
}

/// Tells the planner how large each item is.
pub trait Sizes: Send + Sync {
    /// The size of `item`, after whatever `draws` do to its length.
    fn size(&self, item: Item, draws: &Draws) -> Size;

    /// `item` as a part of a [joined](Recipe::joining) row.
    fn part(&self, item: Item, draws: &Draws) -> Part {
        Part { kind: 0, size: self.size(item, draws) }
    }
}

/// All that plans depend on, sizes and epoch aside.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub mix: Mix,
    pub budget: Budget,
    /// If set, items are joined into rows, and batches are made of those.
    pub joining: Option<Joining>,
    /// No item or joined row is larger in either part, in any epoch.
    pub largest: Size,
    /// Whether an item's size changes from epoch to epoch.
    pub sizes_vary: bool,
    pub seed: u64,
    pub shuffle: bool,
    /// Leave out what cannot fill a last step on every rank.
    pub drop_last: bool,
    /// How many neighbouring rows are kept together, so that they can be fetched together.
    pub run: u64,
    pub window: u64,
}

impl Recipe {
    /// The rows of a full batch, if no other budget can ever limit one.
    fn batch_size(&self) -> Option<u64> {
        Some(self.budget.items).filter(|&rows| self.budget.capacity(self.largest) == rows)
    }

    /// The items of a [pool](pools), if there are pools. With a batch size, that makes whole batches.
    fn pool_len(&self) -> Option<u64> {
        self.mix.pool_len().map(|len| len.next_multiple_of(self.batch_size().unwrap_or(1)))
    }

    /// The most copies of one item that must all go to different batches.
    fn most_copies(&self) -> u64 {
        if self.joining.is_some() { 1 } else { self.mix.most_copies() }
    }

    /// Whether no item may pass another. With a batch size, only a copy does, to keep batches full.
    fn keeps_order(&self) -> bool {
        !self.shuffle && self.batch_size().is_none()
    }

    /// Whether `items` make `batches` batches of [`Recipe::batch_size`], of which the last is short.
    fn ends_short(&self, items: u64, batches: u64) -> bool {
        self.batch_size().is_some_and(|rows| !items.is_multiple_of(rows) && items.div_ceil(rows) == batches)
    }
}

/// How a version of the plan divides an epoch.
enum Division {
    V1(v1::Windows),
    V2(Arc<Outline>),
}

/// One epoch's batches.
pub struct Plan {
    epoch: Epoch,
    division: Division,
    /// The number of each window's first batch, and then the number of batches.
    firsts: Vec<u64>,
    /// The window that was cut last. Nothing waits for this lock, so a fork cannot leave one stuck.
    latest: Mutex<Option<(usize, Arc<Window>)>>,
}

impl Plan {
    /// The plan of epoch `number`, as the current [`VERSION`] makes it.
    pub fn new(outline: &Arc<Outline>, number: u64, context: &Context) -> Result<Self> {
        let (mut epoch, mut counts, mut only) = (outline.epoch(number), outline.quotas.clone(), None);
        if outline.is_tight {
            (counts, only) = outline.count(&epoch, context)?;
            if let Some(trial) = outline.stand_in(number).filter(|_| counts != outline.quotas) {
                epoch = epoch.with_batches_of(trial);
                (counts, only) = outline.count(&epoch, context)?;
            }
        }
        if let extra @ 1.. = counts.iter().sum::<u64>() - outline.quotas.iter().sum::<u64>() {
            context.note(format!(
                "epoch {number} drew such long rows that it has {extra} more batches than the others; read the loader's length again"
            ));
        }
        let plan = Self::from_counts(epoch, Division::V2(Arc::clone(outline)), &counts);
        Ok(Self { latest: Mutex::new(only.map(|window| (0, Arc::new(window)))), ..plan })
    }

    /// The plan that version 1 made of `number`, for the states that point into it.
    pub fn v1(recipe: &Recipe, sizes: Arc<dyn Sizes>, number: u64, context: &Context) -> Result<Self> {
        let epoch = Epoch::new(recipe, sizes, number, 1);
        let (windows, counts) = v1::Windows::new(&epoch, context)?;
        Ok(Self::from_counts(epoch, Division::V1(windows), &counts))
    }

    fn from_counts(epoch: Epoch, division: Division, counts: &[u64]) -> Self {
        let mut firsts = vec![0];
        counts.iter().for_each(|count| firsts.push(firsts[firsts.len() - 1] + count));
        Self { epoch, division, firsts, latest: Mutex::default() }
    }

    /// How many batches the epoch has, for all ranks together.
    pub fn len(&self) -> u64 {
        self.firsts[self.firsts.len() - 1]
    }

    pub fn draws(&self) -> &Draws {
        &self.epoch.draws
    }

    /// The size of a row of these items.
    pub fn size(&self, row: &[Item]) -> Size {
        match &self.epoch.recipe.joining {
            Some(joining) => joining.size_of_row(row.iter().map(|&item| self.epoch.part(item).size)),
            None => self.epoch.size(row[0]),
        }
    }

    /// How many rows the epoch has: its items, unless they are joined.
    pub fn rows(&self) -> u64 {
        match &self.division {
            Division::V1(_) => self.epoch.recipe.mix.len(),
            Division::V2(outline) => outline.rows(),
        }
    }

    /// Whether the order of the batches depends on the number of ranks.
    pub fn is_grouped(&self) -> bool {
        self.epoch.recipe.shuffle && matches!(self.division, Division::V2(_))
    }

    fn window(&self, index: usize) -> Result<Arc<Window>> {
        let latest = self.latest.try_lock().ok().and_then(|latest| latest.clone());
        if let Some((_, window)) = latest.filter(|(cut, _)| *cut == index) {
            return Ok(window);
        }
        let window = Arc::new(match &self.division {
            Division::V1(windows) => Window::in_order(windows.batches(&self.epoch, index)),
            Division::V2(outline) => outline.cut(&self.epoch, index),
        });
        if window.batches.len() as u64 != self.firsts[index + 1] - self.firsts[index] {
            return Err(Error::limit("a part of this epoch drew rows too long for its share of the batches")
                .with_remedy("go on to the next epoch with set_epoch, and report this as a bug"));
        }
        if let Ok(mut latest) = self.latest.try_lock() {
            *latest = Some((index, Arc::clone(&window)));
        }
        Ok(window)
    }
}
