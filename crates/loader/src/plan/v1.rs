//! Version 1 of the plan, so that an epoch that it began can end. Nothing here may change.
//!
//! Each window gives as many full batches as it can, in random order. The windows' remainders are cut
//! together, last.

use std::ops::Range;

use rayon::prelude::*;
use voxmill_base::{Context, Ragged, Result};

use super::epoch::{Epoch, divide};
use super::{Item, Size, cut, sort};

const WINDOW: u64 = 1 << 16;

pub struct Windows {
    /// The places in the order that each window covers.
    places: Vec<Range<u64>>,
    /// The batches that follow those of the windows.
    last: Ragged<Item>,
}

/// The full batches of a window, and what is left over.
struct Cutting {
    items: Vec<(Item, Size)>,
    batches: Vec<Range<usize>>,
    remainder: Range<usize>,
}

impl Cutting {
    fn new(epoch: &Epoch, mut items: Vec<(Item, Size)>, key: u64) -> Self {
        let (recipe, mut rng) = (&epoch.recipe, epoch.draws.of_window(key));
        if recipe.shuffle {
            items = sort::by_len(&items, sort::JITTER, recipe.run, &mut rng);
        }
        let offsets = cut::cut(&mut items, &recipe.budget, !recipe.shuffle);
        let mut batches: Vec<_> = offsets.windows(2).map(|ends| ends[0]..ends[1]).collect();
        let remainder = batches.pop().unwrap_or_default();
        if recipe.shuffle {
            rng.shuffle(&mut batches);
        }
        Self { items, batches, remainder }
    }

    fn of_window(epoch: &Epoch, places: &Range<u64>) -> Self {
        Self::new(epoch, epoch.items_at(places.clone()), places.start)
    }

    fn into_batches(self) -> Ragged<Item> {
        self.batches.into_iter().map(|batch| self.items[batch].iter().map(|&(item, _)| item)).collect()
    }
}

impl Windows {
    /// The windows, and how many batches each gives, followed by how many come last.
    pub fn new(epoch: &Epoch, context: &Context) -> Result<(Self, Vec<u64>)> {
        let (len, window) = (epoch.recipe.mix.len(), epoch.recipe.window.min(WINDOW));
        let (mut places, mut counts, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        if epoch.recipe.shuffle && len > window {
            places = divide(len, window, 1);
            let summarise = |places| {
                let cutting = Cutting::of_window(epoch, places);
                context.check().map(|()| (cutting.batches.len(), cutting.items[cutting.remainder].to_vec()))
            };
            let summaries: Vec<_> =
                context.install(|| places.par_iter().map(summarise).collect::<Result<_>>())?;
            for (batches, remainder) in summaries {
                counts.push(batches as u64);
                rest.extend(remainder);
            }
        } else {
            // To keep the order, each window starts at the remainder of the one before.
            let (mut start, mut end) = (0, window);
            while end < len {
                context.check()?;
                let cutting = Cutting::of_window(epoch, &(start..end));
                places.push(start..end);
                counts.push(cutting.batches.len() as u64);
                (start, end) = (end - cutting.remainder.len() as u64, end + window);
            }
            rest = epoch.items_at(start..len);
        }
        let mut last = Cutting::new(epoch, rest, len);
        last.batches.extend(Some(last.remainder.clone()).filter(|remainder| !remainder.is_empty()));
        counts.push(last.batches.len() as u64);
        Ok((Self { places, last: last.into_batches() }, counts))
    }

    pub fn batches(&self, epoch: &Epoch, index: usize) -> Ragged<Item> {
        match self.places.get(index) {
            Some(places) => Cutting::of_window(epoch, places).into_batches(),
            None => self.last.clone(),
        }
    }
}
