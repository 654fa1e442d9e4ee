//! Deals a plan's batches to ranks, a step at a time.
//!
//! A step is a function of the cursor and the world size alone, and always takes a prefix of what
//! remains. So a cursor is the whole checkpoint, and any number of ranks can go on from it.

use std::sync::Arc;

use voxmill_base::Ragged;

use super::{Item, Plan};

/// A place in a plan: all before it has been consumed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// Whole batches.
    pub batches: u64,
    /// Items of the next batch, which only the re-cut steps at the end leave.
    pub items: usize,
}

/// Reads a plan's batches, keeping one window of them.
pub struct Dealer {
    plan: Arc<Plan>,
    window: (u64, Ragged<Item>),
}

impl Dealer {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self { plan, window: Default::default() }
    }

    pub fn batch(&mut self, number: u64) -> &[Item] {
        if !(self.window.0..self.window.0 + self.window.1.len() as u64).contains(&number) {
            self.window = self.plan.window_of(number);
        }
        self.window.1.row((number - self.window.0) as usize)
    }

    pub fn steps_left(&self, cursor: Cursor, world_size: usize) -> u64 {
        (self.plan.len() - cursor.batches).div_ceil(world_size as u64)
    }

    /// The cursor `steps` steps on; there must be that many.
    pub fn skip(&mut self, mut cursor: Cursor, steps: u64, world_size: usize) -> Cursor {
        let plain = steps.min(self.steps_left(cursor, world_size).saturating_sub(2));
        if plain > 0 {
            cursor = Cursor { batches: cursor.batches + plain * world_size as u64, items: 0 };
        }
        (plain..steps).fold(cursor, |cursor, _| self.step(cursor, 0, world_size).1)
    }

    /// The items that `rank` gets in the step at `cursor`, and the cursor after that step.
    pub fn step(&mut self, cursor: Cursor, rank: usize, world_size: usize) -> (Vec<Item>, Cursor) {
        let (steps, left) = (self.steps_left(cursor, world_size), self.plan.len() - cursor.batches);
        let mut rest_of = |batch: usize| {
            self.batch(cursor.batches + batch as u64)[if batch == 0 { cursor.items } else { 0 }..].to_vec()
        };
        if steps > 2 || left.is_multiple_of(world_size as u64) {
            return (rest_of(rank), Cursor { batches: cursor.batches + world_size as u64, items: 0 });
        }
        // Parts of a batch fit any budget that the batch fits, so splitting is all it takes.
        let batches: Vec<Vec<Item>> = (0..left as usize).map(rest_of).collect();
        let (mut mine, mut after, mut dealt) = (Vec::new(), cursor, 0);
        for (batch, parts) in batches.iter().zip(part_counts(&batches, steps as usize * world_size)) {
            for part in 0..parts.min(world_size - dealt) {
                let items = &batch[part * batch.len() / parts..(part + 1) * batch.len() / parts];
                if dealt == rank {
                    mine = items.to_vec();
                }
                dealt += 1;
                after = match part + 1 == parts {
                    true => Cursor { batches: after.batches + 1, items: 0 },
                    false => Cursor { items: after.items + items.len(), ..after },
                };
            }
        }
        (mine, after)
    }
}

/// Into how many parts to split each batch so as to have `wanted` in all, or as near as there are
/// items for. The batch with the most items to a part is split further.
fn part_counts(batches: &[Vec<Item>], wanted: usize) -> Vec<usize> {
    let mut parts = vec![1; batches.len()];
    for _ in batches.len()..wanted {
        let divisible = (0..batches.len()).filter(|&batch| parts[batch] < batches[batch].len());
        let fullest =
            divisible.max_by(|&a, &b| (batches[a].len() * parts[b]).cmp(&(batches[b].len() * parts[a])));
        let Some(batch) = fullest else { break };
        parts[batch] += 1;
    }
    parts
}
