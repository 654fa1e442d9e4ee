//! How long each utterance is by the time it is in a batch, and whether the budget can hold it.

use voxmill_base::{Context, Error, Result, Seconds};
use voxmill_dsp::{Extractor, Resampler};

use super::source::Source;
use super::{LoaderOptions, Speech};
use crate::plan::{Budget, Draws, Item, Purpose, Size, Sizes};

/// Speed factors are whole numbers of this many parts.
pub const FULL_SPEED: u32 = 1000;
/// Run boundaries move and these do not, so one run in this many is cut. Part of the plan's version.
const RUNS_PER_SPEED: u64 = 4;
/// Stored features are taken to have Kaldi's usual frame shift, 10 ms.
const STORED_FRAMES_PER_SECOND: u32 = 100;

/// What changes an utterance's length. Lengths are samples at `sample_rate`.
pub struct Timing {
    pub sample_rate: u32,
    speeds: Vec<u32>,
    /// This many neighbouring rows draw one speed.
    rows_per_speed: u64,
    pub crop: Option<u64>,
    /// The features pad every utterance to this length, and take none longer. Otherwise 0.
    padded_to: u64,
}

impl Timing {
    pub fn new(options: &LoaderOptions, extractor: Option<&Extractor>) -> Self {
        let mut timing = Self {
            sample_rate: options.extraction().sample_rate,
            speeds: options
                .speed
                .iter()
                .map(|factor| (factor * f64::from(FULL_SPEED)).round() as u32)
                .collect(),
            rows_per_speed: 1,
            crop: None,
            padded_to: extractor.and_then(Extractor::padded_samples).unwrap_or(0) as u64,
        };
        timing.crop = options.crop.map(|seconds| timing.samples(seconds));
        timing
    }

    /// Neighbours at different speeds go to different batches, so a few runs in a row share a speed.
    pub fn keep_runs_together(&mut self, run: u64) {
        self.rows_per_speed = if run > 1 { RUNS_PER_SPEED * run } else { 1 };
    }

    fn samples(&self, seconds: f64) -> u64 {
        Seconds(seconds).to_samples(self.sample_rate).map_or(u64::MAX, |samples| samples.0)
    }

    pub fn budget(&self, options: &LoaderOptions) -> Budget {
        Budget {
            padded_len: options.max_duration.map_or(u64::MAX, |seconds| self.samples(seconds)),
            padded_tokens: options.max_tokens.unwrap_or(u64::MAX),
            items: options.max_utterances.unwrap_or(u64::MAX),
            quadratic_len: options.quadratic_duration.map(|seconds| self.samples(seconds).max(1)),
        }
    }

    #[inline]
    pub fn speed(&self, item: Item, draws: &Draws) -> u32 {
        match self.speeds.len() as u64 {
            0 => FULL_SPEED,
            choices => {
                let neighbours = Item { row: item.row / self.rows_per_speed, ..item };
                self.speeds[draws.of(neighbours, Purpose::Speed).below(choices) as usize]
            }
        }
    }

    #[inline]
    pub fn len(&self, source: &Source, row: usize, speed: u32) -> u64 {
        let convert = |len, from, to| if from == to { len } else { Resampler::converted_len(len, from, to) };
        let (len, rate) = match source.stored_frames.get(row) {
            Some(&frames) => (frames.into(), STORED_FRAMES_PER_SECOND),
            None => (source.manifest.num_samples()[row], source.manifest.sample_rates()[row]),
        };
        convert(convert(len, rate, self.sample_rate), speed, FULL_SPEED).min(self.crop.unwrap_or(u64::MAX))
    }

    #[inline]
    fn size(&self, source: &Source, row: usize, speed: u32) -> Size {
        let len = self.len(source, row, speed).max(self.padded_to);
        Size { len: u32::try_from(len).unwrap_or(u32::MAX), tokens: source.token_count(row) }
    }
}

impl Sizes for Speech {
    #[inline]
    fn size(&self, item: Item, draws: &Draws) -> Size {
        self.timing.size(
            &self.sources[item.source as usize],
            item.row as usize,
            self.timing.speed(item, draws),
        )
    }
}

impl Speech {
    /// Refuses utterances that no batch can hold at the slowest speed, and notes those that are too
    /// short for a frame at the fastest.
    pub(super) fn check_lengths(&self, source: &Source, budget: &Budget, context: &Context) -> Result<()> {
        let (timing, manifest) = (&self.timing, &source.manifest);
        let [slowest, fastest] = [timing.speeds.iter().min(), timing.speeds.iter().max()]
            .map(|speed| speed.copied().unwrap_or(FULL_SPEED));
        let longest = if timing.padded_to > 0 { timing.padded_to } else { u64::from(u32::MAX - 1) };
        let is_over = |&row: &usize| {
            let size = timing.size(source, row, slowest);
            u64::from(size.len) > longest || !budget.holds(1, size)
        };
        let mut over = (0..manifest.len()).filter(is_over);
        if let Some(row) = over.next() {
            let (size, seconds) =
                (timing.size(source, row, slowest), |len| len as f64 / f64::from(timing.sample_rate));
            let at_speed = if slowest == FULL_SPEED {
                String::new()
            } else {
                format!(" at speed {}", f64::from(slowest) / 1e3)
            };
            let lasts = format!(
                "lasts {:.2} s{at_speed}",
                seconds(timing.len(source, row, slowest).max(timing.padded_to))
            );
            let (fault, remedy) = if u64::from(size.len) > longest {
                (
                    format!("{lasts}, and these features take at most {} s", seconds(longest)),
                    "cut them into segments",
                )
            } else if u64::from(size.tokens) > budget.padded_tokens {
                (
                    format!("has {} tokens, over the budget of {}", size.tokens, budget.padded_tokens),
                    "raise --max-tokens",
                )
            } else {
                let cost = if budget.quadratic_len.is_some() { " with its quadratic cost" } else { "" };
                (
                    format!("{lasts}, over the budget of {} s{cost}", seconds(budget.padded_len)),
                    "raise --max-duration",
                )
            };
            let error = Error::limit(format!(
                "{fault} ({} of {} utterances are too large)",
                1 + over.count(),
                manifest.len()
            ));
            return Err(manifest
                .locate(row, error.with_remedy(format!("{remedy}, or drop them with `voxmill filter`"))));
        }
        let Some(extractor) = &self.extractor else { return Ok(()) };
        let one_frame = (1..).find(|&len| extractor.num_frames(len) > 0).unwrap_or(0) as u64;
        let mut short = (0..manifest.len()).filter(|&row| timing.len(source, row, fastest) < one_frame);
        if let Some(row) = short.next() {
            let (count, id) = (1 + short.count(), manifest.id(row));
            context.note(format!(
                "{count} utterances, such as {id:?}, are shorter than a frame: their input length is 0"
            ));
        }
        Ok(())
    }
}
