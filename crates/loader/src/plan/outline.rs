//! How many batches each window gives, in every epoch.
//!
//! How many a window needs changes a little with what an epoch draws. So its quota comes from trials,
//! which cut it as the first few epochs would, and every epoch then cuts it into just that many.
//!
//! - Where only the number of rows limits a batch, the quota is a division, with no trial.
//! - Where a window holds the same rows in every epoch, the quota needs hardly any margin: an epoch
//!   that does not fit takes the batches of a trial, which do.
//! - Where the rows themselves are drawn, nothing can stand in for them. The quota is then
//!   [`DRAWN_MARGIN`] standard deviations above the mean.
//!
//! With concatenation, the number of rows that a window's items are joined into is fixed first, in the
//! same way.

use std::sync::Arc;

use rayon::prelude::*;
use voxmill_base::spelling::option_name;
use voxmill_base::{Context, Error, Result};

use super::epoch::{Epoch, divide};
use super::sort::JITTER;
use super::window::{Extent, Sorted, Window};
use super::{Joining, Recipe, Sizes, VERSION};

/// Margins, in standard deviations of a window's count of batches.
const DRAWN_MARGIN: f64 = 6.0;
const FIXED_MARGIN: f64 = 2.0;
/// About how many items all trials cut together, with drawn rows and with fixed ones.
const DRAWN_TRIAL_ITEMS: u64 = 1 << 18;
const FIXED_TRIAL_ITEMS: u64 = 1 << 16;
const MOST_TRIALS: u64 = 32;
/// This many trials show the deviation by themselves.
const TELLING_TRIALS: u64 = 16;
/// In a window of this many batches, a few rare long items cannot use up the margin.
const MANY_BATCHES: u64 = 256;

/// What all epochs of a loader share.
pub struct Outline {
    recipe: Recipe,
    sizes: Arc<dyn Sizes>,
    windows: Vec<Extent>,
    /// The batches of each window.
    pub(super) quotas: Vec<u64>,
    /// Whether an epoch is cut before it begins, to see that it fits.
    pub(super) is_tight: bool,
    /// How many of the first epochs were tried.
    trials: u64,
}

/// One cut of a window into batches, or one joining of it into rows.
struct Trial {
    count: f64,
    /// The variance of that count, were the window's items drawn anew, one by one.
    variance: f64,
}

/// How many batches or rows a window needs.
struct Estimate {
    most: f64,
    mean: f64,
    margin: f64,
}

impl Estimate {
    /// For a window that is `share` of the length of the one that was tried.
    fn quota(&self, share: f64) -> u64 {
        (self.most * share).ceil().max(self.mean * share + self.margin) as u64
    }
}

fn len(window: &Extent) -> u64 {
    window.places.end - window.places.start
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// The sum of the squares of the values' distances from their mean.
fn scatter(values: &[f64]) -> f64 {
    let mean = mean(values.iter().copied());
    values.iter().map(|value| (value - mean) * (value - mean)).sum()
}

impl Outline {
    pub fn new(recipe: &Recipe, sizes: Arc<dyn Sizes>, context: &Context) -> Result<Self> {
        // Windows hold whole batches of the largest items, so with a batch size only the last ends short.
        let unit = recipe.budget.capacity(recipe.largest).min(recipe.mix.len()).max(1);
        let extent = |(index, places): (_, std::ops::Range<u64>)| Extent {
            index,
            rows: places.end - places.start,
            places,
        };
        let windows =
            divide(recipe.mix.len(), recipe.window, unit).into_iter().enumerate().map(extent).collect();
        let mut outline =
            Self { recipe: recipe.clone(), sizes, windows, quotas: Vec::new(), is_tight: false, trials: 0 };
        let Some(first) = outline.windows.first().map(len) else { return Ok(outline) };
        let varies = recipe.shuffle || outline.is_drawn() || recipe.sizes_vary;
        outline.trials = match outline.is_drawn() {
            true => (DRAWN_TRIAL_ITEMS / first).clamp(2, MOST_TRIALS),
            false if varies => (FIXED_TRIAL_ITEMS / first).clamp(1, MOST_TRIALS),
            false => 1,
        };
        if let Some(joining) = &recipe.joining {
            context.install(|| outline.lower_rows(joining, context))?;
        }
        outline.quotas = outline.windows.iter().map(|window| outline.enough(window)).collect();
        if recipe.batch_size().is_none() {
            let needed = context.install(|| outline.needed(Self::try_cutting, context))?;
            outline.quotas.iter_mut().zip(needed).for_each(|(quota, needed)| *quota = needed.min(*quota));
        }
        let is_estimated = recipe.joining.is_some() || recipe.batch_size().is_none();
        let is_large = recipe.shuffle && outline.windows.len() > 1 && outline.quotas[0] >= MANY_BATCHES;
        // Blocks may differ in the lengths of their rows more than trials show.
        outline.is_tight = is_estimated && varies && (!is_large || recipe.pool_len().is_some());
        outline.refuse_short_batches()?;
        Ok(outline)
    }

    /// How many rows an epoch has.
    pub(super) fn rows(&self) -> u64 {
        self.windows.iter().map(|window| window.rows).sum()
    }

    /// `drop_last` promises full batches, which cannot be had if there are more copies than batches.
    fn refuse_short_batches(&self) -> Result<()> {
        let recipe = &self.recipe;
        let Some(rows) = recipe.batch_size().filter(|_| recipe.drop_last) else { return Ok(()) };
        if self.quotas.iter().sum::<u64>() <= self.rows().div_ceil(rows) {
            return Ok(());
        }
        let message = format!(
            "{} cannot give full batches of {rows}: a row comes up to {} times in an epoch, \
             and its copies never share a batch",
            option_name("drop_last"),
            recipe.mix.most_copies()
        );
        Err(Error::usage(message).with_remedy("make batches smaller, or repeat rare rows less often"))
    }

    /// A count of batches that holds the window even if each of its items is the largest.
    fn enough(&self, window: &Extent) -> u64 {
        let recipe = &self.recipe;
        if recipe.keeps_order() && recipe.most_copies() > 1 {
            return window.rows;
        }
        let expected = self.expected_copies(window);
        let copies = recipe.most_copies().min((expected + 8.0 * expected.sqrt() + 8.0) as u64);
        window.rows.div_ceil(recipe.budget.capacity(recipe.largest)).max(copies).min(window.rows)
    }

    /// How many copies of the most repeated item fall in the window, on average.
    fn expected_copies(&self, window: &Extent) -> f64 {
        let share = if self.recipe.shuffle { len(window) as f64 / self.recipe.mix.len() as f64 } else { 1.0 };
        self.recipe.mix.most_copies() as f64 * share
    }

    /// Whether a window holds other rows from epoch to epoch.
    fn is_drawn(&self) -> bool {
        self.recipe.mix.varies() || (self.recipe.shuffle && self.windows.len() > 1)
    }

    /// Lowers each window's count of rows to what trials show that its items can be joined into.
    fn lower_rows(&mut self, joining: &Joining, context: &Context) -> Result<()> {
        let needed =
            self.needed(|outline, window, epoch| outline.try_joining(joining, window, epoch), context)?;
        let (last, batch_size) = (self.windows.len() - 1, self.recipe.batch_size().unwrap_or(1));
        for (window, needed) in self.windows.iter_mut().zip(needed) {
            let unit = if window.index == last { 1 } else { batch_size };
            window.rows = window.rows.min(needed.next_multiple_of(unit));
        }
        Ok(())
    }

    /// For each window, a count that `trial` will hardly ever exceed.
    fn needed(
        &self,
        trial: impl Fn(&Self, &Extent, &Epoch) -> Trial + Sync,
        context: &Context,
    ) -> Result<Vec<u64>> {
        let estimate = |window: &Extent| {
            let trial = |number| context.check().map(|()| trial(self, window, &self.epoch(number)));
            let trials: Result<Vec<_>> = (0..self.trials).into_par_iter().map(trial).collect();
            trials.map(|trials| self.estimate(window, &trials))
        };
        if !self.recipe.shuffle {
            return self.windows.par_iter().map(|window| Ok(estimate(window)?.quota(1.0))).collect();
        }
        // Shuffled windows are alike, so the first speaks for all.
        let (first, estimate) = (self.windows[0].rows as f64, estimate(&self.windows[0])?);
        Ok(self.windows.iter().map(|window| estimate.quota(window.rows as f64 / first)).collect())
    }

    /// The variance of a count to which each item adds its share.
    fn variance(&self, shares: impl Iterator<Item = f64>) -> f64 {
        if self.is_drawn() { scatter(&Vec::from_iter(shares)) } else { 0.0 }
    }

    fn try_joining(&self, joining: &Joining, window: &Extent, epoch: &Epoch) -> Trial {
        let rows = epoch.joined_at(window.places.clone(), joining);
        // An item that is joined to none takes a whole row, whatever its length.
        let shares = rows.rows().flat_map(|parts| {
            let weights = parts.iter().map(|(_, part)| joining.weight(part.size) as f64);
            let sum: f64 = weights.clone().sum();
            weights.map(move |weight| weight / sum)
        });
        Trial { count: rows.len() as f64, variance: self.variance(shares) }
    }

    fn try_cutting(&self, window: &Extent, epoch: &Epoch) -> Trial {
        let (sorted, budget) =
            (Sorted::new(epoch, window, &window.items(epoch).0, JITTER), &self.recipe.budget);
        let shares = sorted.items.iter().map(|&(_, size)| 1.0 / budget.capacity(size) as f64);
        Trial { count: sorted.cut(budget).len() as f64, variance: self.variance(shares) }
    }

    fn estimate(&self, window: &Extent, trials: &[Trial]) -> Estimate {
        let counts: Vec<f64> = trials.iter().map(|trial| trial.count).collect();
        let (recipe, batches) = (&self.recipe, mean(counts.iter().copied()));
        let deviation = if self.trials >= TELLING_TRIALS {
            (scatter(&counts) / (self.trials - 1) as f64).sqrt()
        } else if !recipe.shuffle {
            // Unsorted batches differ in size by about a quarter.
            if self.is_drawn() || recipe.sizes_vary { batches.sqrt() / 4.0 } else { 0.0 }
        } else if self.is_drawn() {
            // Runs and blocks are drawn whole. A copy, or an item longer than any in the trials, can add a batch.
            let of_items = mean(trials.iter().map(|trial| trial.variance))
                * recipe.run.max(recipe.mix.block_len()) as f64;
            let of_copies = if self.windows.len() > 1 { self.expected_copies(window) } else { 0.0 };
            (of_items + of_copies + 1.0).sqrt()
        } else {
            batches / 1000.0
        };
        let margin = match self.is_drawn() {
            // The mean is uncertain too, and trials that all agree may have missed a rare count.
            true => DRAWN_MARGIN * (1.0 + 1.0 / self.trials as f64).sqrt() * deviation.max(0.25),
            false => FIXED_MARGIN * deviation,
        };
        Estimate { most: counts.into_iter().fold(0.0, f64::max), mean: batches, margin }
    }

    pub(super) fn epoch(&self, number: u64) -> Epoch {
        Epoch::new(&self.recipe, Arc::clone(&self.sizes), number, VERSION)
    }

    /// A trial with the same rows as the epoch `number`, if there is one.
    pub(super) fn stand_in(&self, number: u64) -> Option<Epoch> {
        (!self.is_drawn()).then(|| self.epoch(number % self.trials))
    }

    pub(super) fn cut(&self, epoch: &Epoch, index: usize) -> Window {
        Window::new(epoch, &self.windows[index], self.quotas[index])
    }

    /// How many batches each window of `epoch` gives; and the window, if there is only one.
    pub(super) fn count(&self, epoch: &Epoch, context: &Context) -> Result<(Vec<u64>, Option<Window>)> {
        if self.windows.len() == 1 {
            let window = self.cut(epoch, 0);
            return Ok((vec![window.batches.len() as u64], Some(window)));
        }
        let count = |index| context.check().map(|()| self.cut(epoch, index).batches.len() as u64);
        let counts =
            context.install(|| (0..self.windows.len()).into_par_iter().map(count).collect::<Result<_>>());
        Ok((counts?, None))
    }
}
