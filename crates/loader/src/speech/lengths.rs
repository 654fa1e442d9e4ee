//! How much of the budgets each row takes, and whether a batch can hold it.

use voxmill_base::spelling::option_name;
use voxmill_base::{Context, Error, Result};

use super::{Named, Speech};
use crate::Example;
use crate::plan::{Budget, Draws, Item, Part, Size, Sizes, VERSION};
use crate::timing::{FULL_SPEED, converted};

/// The least length that a stream pads every row to, in samples at `clock`.
pub fn fixed_len(streams: &[Named], clock: u32) -> Option<u64> {
    let aligned = streams.iter().filter_map(|named| named.needs.audio.as_ref()).filter(|need| need.aligned);
    aligned.filter_map(|need| Some(converted(need.fixed_samples?, need.sample_rate, clock))).min()
}

impl Sizes for Speech {
    #[inline]
    fn size(&self, item: Item, draws: &Draws) -> Size {
        let example = self.example(item, draws);
        let size = self.size_of(&example);
        match &example.source.archives {
            Some(archives) if draws.plan_version() == 1 => {
                let (len, rate) = archives.length_in_first_plan(example.row());
                Size { len: converted(len, rate, self.timing.clock).try_into().unwrap_or(u32::MAX), ..size }
            }
            _ => size,
        }
    }

    fn part(&self, item: Item, draws: &Draws) -> Part {
        let example = self.example(item, draws);
        let len = example.num_samples(self.timing.clock).try_into().unwrap_or(u32::MAX);
        // Without a limit, tokens may or may not have been counted.
        let joiner = self.joiner.as_ref().expect("only a loader that concatenates has parts");
        let tokens = if joiner.limits.most.tokens < u32::MAX { self.size_of(&example).tokens } else { 0 };
        Part { kind: joiner.kind(&example), size: Size { len, tokens } }
    }
}

impl Speech {
    #[inline]
    fn size_of(&self, example: &Example<'_>) -> Size {
        let len = example.num_samples(self.timing.clock).max(self.fixed_len.unwrap_or(0));
        let counted = self.streams.iter().filter(|named| named.needs.counts_as_tokens);
        let tokens = counted.filter_map(|named| named.stream.len(example)).max().unwrap_or(0);
        Size { len: len.try_into().unwrap_or(u32::MAX), tokens: tokens.try_into().unwrap_or(u32::MAX) }
    }

    /// Refuses utterances that no batch can hold at the slowest speed, and notes those that are too
    /// short for a frame at the fastest. Returns the largest of each part of a size.
    pub(super) fn check_lengths(&self, source: usize, budget: &Budget, context: &Context) -> Result<Size> {
        let (draws, [slowest, fastest]) = (Draws::new(0, 0, VERSION), self.timing.speed_range());
        let (item, source) = (Item { source: source as u32, pass: 0, row: 0 }, &self.sources[source]);
        let at = |row: usize, speed| Example {
            source,
            timing: &self.timing,
            draws: &draws,
            item: Item { row: row as u64, ..item },
            speed,
            rest: &[],
        };
        let (manifest, longest) = (&source.manifest, self.fixed_len.unwrap_or(u64::from(u32::MAX - 1)));
        let is_over = |size: Size| u64::from(size.len) > longest || !budget.holds(1, size);
        let size = |row: usize| self.size_of(&at(row, slowest));
        let largest = (0..manifest.len()).map(size).fold(Size::default(), Size::max);
        let mut over = (0..manifest.len()).filter(|&row| is_over(size(row)));
        if is_over(largest)
            && let Some(row) = over.next()
        {
            let (fault, remedy) = self.describe_excess(&at(row, slowest), longest, budget);
            let error = Error::limit(format!(
                "{fault} ({} of {} utterances are too large)",
                1 + over.count(),
                manifest.len()
            ));
            return Err(manifest
                .locate(row, error.with_remedy(format!("{remedy}, or drop them with `voxmill filter`"))));
        }
        let mut needs = self.streams.iter().filter_map(|named| named.needs.audio.as_ref());
        let Some(need) = needs.find(|need| need.aligned && need.fewest_samples > 0) else {
            return Ok(largest);
        };
        let mut short = (0..manifest.len())
            .filter(|&row| at(row, fastest).own_samples(need.sample_rate) < need.fewest_samples);
        if let Some(row) = short.next().filter(|_| self.timing.short != crate::Short::Repeat) {
            let (count, id) = (1 + short.count(), manifest.id(row));
            context.note(format!(
                "{count} utterances, such as {id:?}, are shorter than a frame: their input length is 0"
            ));
        }
        Ok(largest)
    }

    /// Why no batch can hold `example`, and what would help.
    fn describe_excess(&self, example: &Example<'_>, longest: u64, budget: &Budget) -> (String, String) {
        let (size, seconds) = (self.size_of(example), |len: u64| len as f64 / f64::from(self.timing.clock));
        let len = example.num_samples(self.timing.clock).max(self.fixed_len.unwrap_or(0));
        let at_speed = if example.speed == FULL_SPEED {
            String::new()
        } else {
            format!(" at speed {}", example.speed())
        };
        let lasts = format!("lasts {:.2} s{at_speed}", seconds(len));
        if len > longest {
            (
                format!("{lasts}, and these features take at most {} s", seconds(longest)),
                "cut them into segments".into(),
            )
        } else if u64::from(size.tokens) > budget.padded_tokens {
            (
                format!("has {} tokens, over the budget of {}", size.tokens, budget.padded_tokens),
                format!("raise {}", option_name("max_tokens")),
            )
        } else {
            let cost = if budget.quadratic_len.is_some() { " with its quadratic cost" } else { "" };
            (
                format!("{lasts}, over the budget of {} s{cost}", seconds(budget.padded_len)),
                format!("raise {}", option_name("max_duration")),
            )
        }
    }
}
