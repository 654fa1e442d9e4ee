//! Deals a plan's batches to ranks, a step at a time.
//!
//! A step always takes a prefix of what remains of the order. So a cursor, with the world sizes that
//! made that order, is the whole checkpoint, and any number of ranks can go on from it.

use std::sync::Arc;

use voxmill_base::{Ragged, Result};

use super::window::Window;
use super::{Item, Plan, WorldSizes, cut};

/// A place in a plan: all before it has been consumed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// Whole batches.
    pub batches: u64,
    /// Items of the next batch, which only the re-cut steps at the end leave.
    pub items: usize,
}

/// One rank's part of a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// Each stands for a row, whose [parts](Dealer::parts) are the items to load.
    pub items: Vec<Item>,
    pub after: Cursor,
    /// The items of all ranks that the epoch leaves out, if this is its last step.
    pub dropped: u64,
}

/// Deals from a cursor on, keeping one window of batches.
pub struct Dealer {
    plan: Arc<Plan>,
    cursor: Cursor,
    world_size: usize,
    world_sizes: WorldSizes,
    /// A window's index, its batches, and the order of those that are moved.
    window: Option<(usize, Arc<Window>, Vec<usize>)>,
}

impl Dealer {
    /// `earlier` are the world sizes by which the epoch came to `cursor`.
    pub fn new(plan: Arc<Plan>, cursor: Cursor, earlier: WorldSizes, world_size: usize) -> Self {
        // A batch that is partly consumed must keep its place.
        let regroups = plan.is_grouped() && cursor.items == 0;
        let world_sizes = if regroups { earlier.then(cursor.batches, world_size as u32) } else { earlier };
        Self { plan, cursor, world_size, world_sizes, window: None }
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    pub fn world_sizes(&self) -> WorldSizes {
        self.world_sizes
    }

    pub fn batch(&mut self, number: u64) -> Result<&[Item]> {
        let index = self.plan.firsts.partition_point(|&first| first <= number) - 1;
        let first = self.plan.firsts[index];
        let kept = match self.window.take().filter(|(kept, ..)| *kept == index) {
            Some(kept) => kept,
            None => {
                let window = self.plan.window(index)?;
                let (mut order, rng) = (Vec::with_capacity(window.costs.len()), self.plan.draws().of_steps());
                for len in &window.pools {
                    let start = order.len();
                    let own =
                        self.world_sizes.order(&window.costs[start..][..*len], first + start as u64, &rng);
                    order.extend(own.into_iter().map(|batch| start + batch));
                }
                (index, window, order)
            }
        };
        let ((_, window, order), place) = (self.window.insert(kept), (number - first) as usize);
        Ok(window.batches.row(order.get(place).copied().unwrap_or(place)))
    }

    /// The items that each of a batch's `rows` is made of.
    pub fn parts(&self, rows: &[Item]) -> Result<Ragged<Item>> {
        let Some(first) = rows.first().filter(|_| self.plan.epoch.recipe.joining.is_some()) else {
            return Ok(rows.iter().map(|&item| [item]).collect());
        };
        let window = match &self.window {
            Some((index, window, _)) if *index == first.source as usize => Arc::clone(window),
            _ => self.plan.window(first.source as usize)?,
        };
        let joined = window.joined.as_ref().expect("a plan that joins does so in every window");
        Ok(rows.iter().map(|row| joined.row(row.row as usize).iter().copied()).collect())
    }

    /// What is not yet consumed of the batch that is `ahead` of the cursor.
    fn rest_of(&mut self, ahead: u64) -> Result<&[Item]> {
        let consumed = if ahead == 0 { self.cursor.items } else { 0 };
        Ok(&self.batch(self.cursor.batches + ahead)?[consumed..])
    }

    /// The items from the batch that is `ahead` of the cursor to the epoch's end.
    fn items_from(&mut self, ahead: u64) -> Result<u64> {
        (ahead..self.batches_left()).map(|ahead| Ok(self.rest_of(ahead)?.len() as u64)).sum()
    }

    fn batches_left(&self) -> u64 {
        self.plan.len() - self.cursor.batches
    }

    pub fn steps_left(&self) -> u64 {
        let (recipe, world_size) = (&self.plan.epoch.recipe, self.world_size as u64);
        if !recipe.drop_last {
            return self.batches_left().div_ceil(world_size);
        }
        let short = recipe.ends_short(self.plan.rows(), self.plan.len());
        self.batches_left().saturating_sub(short.into()) / world_size
    }

    /// Goes `steps` steps on; there must be that many.
    pub fn skip(&mut self, steps: u64) -> Result<()> {
        let plain = steps.min(self.steps_left().saturating_sub(2));
        self.pass(plain);
        (plain..steps).try_for_each(|_| self.step(0).map(drop))
    }

    fn pass(&mut self, steps: u64) {
        if steps > 0 {
            self.cursor = Cursor { batches: self.cursor.batches + steps * self.world_size as u64, items: 0 };
        }
    }

    /// Goes to the epoch's end, and counts the items that were left.
    pub fn drop_rest(&mut self) -> Result<u64> {
        let left = self.batches_left();
        let parts_of = |ahead| {
            let rows = self.rest_of(ahead)?.to_vec();
            Ok(self.parts(&rows)?.values().len() as u64)
        };
        let dropped = (0..left).map(parts_of).sum();
        self.cursor = Cursor { batches: self.plan.len(), items: 0 };
        dropped
    }

    /// Takes the next step, which there must be.
    pub fn step(&mut self, rank: usize) -> Result<Step> {
        let items = if self.takes_whole_batches()? {
            let items = self.rest_of(rank as u64)?.to_vec();
            self.pass(1);
            items
        } else {
            self.split_step(rank)?
        };
        let dropped = if self.steps_left() == 0 { self.drop_rest()? } else { 0 };
        Ok(Step { items, after: self.cursor, dropped })
    }

    fn takes_whole_batches(&mut self) -> Result<bool> {
        let (world_size, left) = (self.world_size as u64, self.batches_left());
        if self.plan.epoch.recipe.drop_last || left.is_multiple_of(world_size) || self.steps_left() > 2 {
            return Ok(true);
        }
        // Splitting would spoil a step of like costs, so it is left to the last, if that has items enough.
        Ok(self.plan.is_grouped() && self.items_from(world_size)? >= world_size)
    }

    /// One of the last two steps, in which batches are split until every rank has one.
    fn split_step(&mut self, rank: usize) -> Result<Vec<Item>> {
        let left = self.batches_left();
        let rest_of = |ahead| self.rest_of(ahead).map(<[Item]>::to_vec);
        let batches = (0..left).map(rest_of).collect::<Result<Vec<_>>>()?;
        let lens: Vec<usize> = batches.iter().map(Vec::len).collect();
        let counts = cut::part_counts(&lens, self.steps_left() as usize * self.world_size);
        let parts = batches.iter().zip(counts).flat_map(|(batch, count)| {
            cut::split(batch, count).zip(1..).map(move |(items, number)| (items, number == count))
        });
        let mut mine = Vec::new();
        for (taker, (items, ends_batch)) in parts.take(self.world_size).enumerate() {
            if taker == rank {
                mine = items.to_vec();
            }
            self.cursor = match ends_batch {
                true => Cursor { batches: self.cursor.batches + 1, items: 0 },
                false => Cursor { items: self.cursor.items + items.len(), ..self.cursor },
            };
        }
        Ok(mine)
    }
}
