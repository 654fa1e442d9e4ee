//! Cuts one window of an epoch into a given number of batches.

use std::ops::Range;

use voxmill_base::Ragged;

use super::copies::Copies;
use super::epoch::Epoch;
use super::sort::{self, JITTER};
use super::steps::Cost;
use super::{Budget, Item, Recipe, Size, cut, join};

/// How often a smaller budget is tried, to make more batches that are all a little smaller.
const SPREADING_TRIES: usize = 4;
/// A window that lacks at most one batch in this many gets them by splitting.
const SPLITS_ONE_IN: usize = 256;

/// A window's batches, before they are grouped into steps.
pub struct Window {
    pub batches: Ragged<Item>,
    /// The cost of each batch that may be moved. Later batches stay where they are.
    pub costs: Vec<Cost>,
    /// How many such batches are in each [pool](super::pools). A batch moves only within its own.
    pub pools: Vec<usize>,
    /// The parts of each joined row. An item of `batches` then stands for one of these rows: its
    /// `source` is the window's index, and its `row` is the row's.
    pub joined: Option<Ragged<Item>>,
}

/// Where a window is in its epoch.
#[derive(Clone, Debug)]
pub struct Extent {
    pub index: usize,
    /// The places in the epoch's order that it covers.
    pub places: Range<u64>,
    /// How many rows those make in every epoch: one each, unless they are joined.
    pub rows: u64,
}

impl Extent {
    /// About how many rows the items of one pool make, if there are pools.
    fn pool_rows(&self, recipe: &Recipe) -> Option<u64> {
        let rows = (recipe.pool_len()? * self.rows).div_ceil(self.places.end - self.places.start);
        Some(rows.next_multiple_of(recipe.batch_size().unwrap_or(1)))
    }

    /// The window's rows as items, and the parts of each if they are joined.
    pub fn items(&self, epoch: &Epoch) -> (Vec<(Item, Size)>, Option<Ragged<Item>>) {
        let Some(joining) = &epoch.recipe.joining else { return (epoch.items_at(self.places.clone()), None) };
        let rows = join::spread(&epoch.joined_at(self.places.clone(), joining), self.rows as usize);
        let items = rows.rows().zip(0..).map(|(parts, row)| {
            let size = joining.size_of_row(parts.iter().map(|(_, part)| part.size));
            (Item { source: self.index as u32, pass: 0, row }, size)
        });
        (items.collect(), Some(rows.rows().map(|parts| parts.iter().map(|&(item, _)| item)).collect()))
    }
}

/// A window's items, in the order in which they are cut.
pub struct Sorted {
    pub items: Vec<(Item, Size)>,
    copies: Option<Copies>,
    keeps_order: bool,
}

impl Sorted {
    pub fn new(epoch: &Epoch, extent: &Extent, items: &[(Item, Size)], jitter: u64) -> Self {
        let (recipe, mut rng) = (&epoch.recipe, epoch.draws.of_window(extent.places.start));
        let mut items = items.to_vec();
        if recipe.shuffle {
            let mut sort = |items: &[(Item, Size)]| {
                let items = sort::by_len(items, jitter, recipe.run, &mut rng);
                match recipe.budget.limits_tokens() {
                    true => sort::by_tokens(&items, &recipe.budget, jitter, recipe.run, &mut rng),
                    false => items,
                }
            };
            items = match extent.pool_rows(recipe) {
                None => sort(&items),
                Some(len) => items.chunks(len as usize).flat_map(sort).collect(),
            };
            // The short batch ends the epoch and may be dropped, so it must not hold the shortest items.
            if let Some(rows) = recipe.batch_size() {
                let (len, short) = (items.len() as u64, items.len() as u64 % rows);
                items[rng.below(len - short + 1) as usize..].rotate_left(short as usize);
            }
        }
        let copies = (recipe.most_copies() > 1).then(|| Copies::find(&items)).flatten();
        Self { items, copies, keeps_order: recipe.keeps_order() }
    }

    /// In batches that are as full as `budget` allows.
    pub fn cut(&self, budget: &Budget) -> Ragged<(Item, Size)> {
        let mut items = self.items.clone();
        let offsets = match &self.copies {
            Some(copies) => copies.cut(&mut items, budget, self.keeps_order),
            None => cut::cut(&mut items, budget, self.keeps_order),
        };
        Ragged::from_parts(offsets, items).expect("a cut covers its items")
    }

    /// Cuts again with smaller budgets, for a count nearer to `quota` than that of `best`, and not over it.
    fn spread(&self, mut best: Ragged<(Item, Size)>, budget: &Budget, quota: usize) -> Ragged<(Item, Size)> {
        let (mut share, mut count, spare) = (1.0, best.len(), quota / SPLITS_ONE_IN);
        for _ in 0..SPREADING_TRIES {
            if best.len() + spare >= quota {
                break;
            }
            share *= count as f64 / (quota - spare / 2) as f64;
            let batches = self.cut(&budget.scaled(share));
            count = batches.len();
            if (best.len() + 1..=quota).contains(&count) {
                best = batches;
            }
        }
        best
    }
}

impl Window {
    pub fn in_order(batches: Ragged<Item>) -> Self {
        Self { batches, costs: Vec::new(), pools: Vec::new(), joined: None }
    }

    /// The rows of `extent` in `quota` batches, or in more if they cannot be made to fit.
    pub fn new(epoch: &Epoch, extent: &Extent, quota: u64) -> Self {
        let (recipe, quota) = (&epoch.recipe, quota as usize);
        let (items, joined) = extent.items(epoch);
        let mut sorted = Sorted::new(epoch, extent, &items, JITTER);
        let mut full = sorted.cut(&recipe.budget);
        // Less jitter makes less padding, and so fewer batches.
        for jitter in [JITTER / 2, 0] {
            if full.len() > quota && recipe.shuffle {
                sorted = Sorted::new(epoch, extent, &items, jitter);
                full = sorted.cut(&recipe.budget);
            }
        }
        let full = sorted.spread(full, &recipe.budget, quota);
        let lens: Vec<usize> = full.rows().map(<[_]>::len).collect();
        let parts = full.rows().zip(cut::part_counts(&lens, quota));
        let batches: Vec<_> = parts.flat_map(|(batch, parts)| cut::split(batch, parts)).collect();
        let mut movable = if recipe.shuffle { batches.len() } else { 0 };
        if recipe.ends_short(items.len() as u64, batches.len() as u64) {
            while movable > 0 && (batches[movable - 1].len() as u64) < recipe.budget.items {
                movable -= 1;
            }
        }
        let (pool_len, mut pools, mut before) = (extent.pool_rows(recipe).unwrap_or(u64::MAX), Vec::new(), 0);
        for batch in &batches[..movable] {
            let pool = ((before + batch.len() as u64 / 2) / pool_len) as usize;
            pools.resize(pool + 1, 0);
            pools[pool] += 1;
            before += batch.len() as u64;
        }
        pools.retain(|len| *len > 0);
        Self {
            pools,
            costs: Cost::of_each(&batches[..movable], &recipe.budget),
            batches: batches.into_iter().map(|batch| batch.iter().map(|&(item, _)| item)).collect(),
            joined,
        }
    }
}
