//! What the loader does to every row's timeline: a change of speed, and a crop.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::Seconds;
use voxmill_dsp::Resampler;

use crate::plan::{Draws, Item, Purpose};

/// Speed factors are whole numbers of this many parts.
pub const FULL_SPEED: u32 = 1000;
/// Neighbouring rows of a packed source share a speed factor, so that they stay one read. The groups
/// are fixed while reads shift each epoch, so about one read in this many spans two groups. It is
/// part of the plan's version.
const RUNS_PER_SPEED: u64 = 4;
/// Crops start on a frame of every stream, unless such places are further apart than this.
const COARSEST_GRID_SECONDS: f64 = 0.25;

/// What a crop does with a row that is shorter than it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Short {
    /// Leave it as it is.
    #[default]
    Keep,
    /// Add silence. Its length is still the real one.
    Pad,
    /// Repeat it from its start.
    Repeat,
}

/// The time from one frame to the next, as an exact fraction of a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    ticks: u128,
    per_second: u128,
}

pub fn gcd(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Period {
    /// `samples` samples at `rate` hertz. Neither may be 0.
    pub fn of_samples(samples: u64, rate: u64) -> Self {
        let common = gcd(samples.into(), rate.into());
        Self { ticks: u128::from(samples) / common, per_second: u128::from(rate) / common }
    }

    /// A frame at `rate` frames a second, which is taken to seven decimals.
    pub fn of_rate(rate: f64) -> Self {
        Self::of_samples(10_000_000, ((rate * 1e7).round() as u64).max(1))
    }

    fn seconds(self) -> f64 {
        self.ticks as f64 / self.per_second as f64
    }

    /// The shortest period that is a whole number of both; if that is too long, `self`.
    pub(crate) fn and(self, other: Self) -> Self {
        let ticks = self.ticks / gcd(self.ticks, other.ticks) * other.ticks;
        let both = Self { ticks, per_second: gcd(self.per_second, other.per_second) };
        if both.seconds() <= COARSEST_GRID_SECONDS.max(self.seconds()).max(other.seconds()) {
            both
        } else {
            self
        }
    }

    /// How many whole periods fit in `samples` at `rate`.
    pub(crate) fn count_in(self, samples: u64, rate: u32) -> u64 {
        (u128::from(samples) * self.per_second / (self.ticks * u128::from(rate))) as u64
    }

    /// The sample at `rate` that is nearest to the end of `count` periods.
    pub(crate) fn samples(self, count: u64, rate: u32) -> u64 {
        ((u128::from(count) * self.ticks * u128::from(rate) + self.per_second / 2) / self.per_second) as u64
    }
}

/// `len` samples at the rate `from`, counted at the rate `to`.
#[inline]
pub fn converted(len: u64, from: u32, to: u32) -> u64 {
    if from == to { len } else { Resampler::converted_len(len, from, to) }
}

/// The nearest count of samples; `u64::MAX` for a time that is too long to count.
#[inline]
pub fn samples(seconds: f64, rate: u32) -> u64 {
    Seconds(seconds).to_samples(rate).map_or(u64::MAX, |samples| samples.0)
}

/// Asks that a row that is heard in part hold only whole segments, so that all its speech has labels.
#[derive(Clone, Copy, Debug)]
pub struct WholeSegments {
    /// The chance that it may end inside one all the same, since it has timestamps to say so.
    pub chance_of_cut_end: f64,
}

/// The loader's settings for time, which every stream follows.
pub struct Timing {
    /// The rate at which budgets count samples: that of the first stream of audio.
    pub clock: u32,
    /// The rates of all streams of audio that follow a crop, and the clock.
    pub rates: Vec<u32>,
    pub speeds: Vec<u32>,
    /// This many neighbouring rows draw one speed.
    pub rows_per_speed: u64,
    /// In seconds, after the change of speed.
    pub crop: Option<f64>,
    pub short: Short,
    /// What the start of a crop is a multiple of, where several streams must start together.
    pub grid: Option<Period>,
    pub whole_segments: Option<WholeSegments>,
}

impl Timing {
    /// Neighbours at different speeds go to different batches, so a few runs in a row share a speed.
    pub fn rows_per_speed(run: u64) -> u64 {
        if run > 1 { RUNS_PER_SPEED * run } else { 1 }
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

    /// The slowest and the fastest speed.
    pub fn speed_range(&self) -> [u32; 2] {
        [self.speeds.iter().min(), self.speeds.iter().max()].map(|speed| speed.copied().unwrap_or(FULL_SPEED))
    }

    /// How many samples at the row's own `rate` fill a crop in every stream, once played at `speed`.
    pub fn samples_for_crop(&self, rate: u32, speed: u32) -> Option<u64> {
        let seconds = self.crop?;
        let needed =
            |&heard: &u32| converted(converted(samples(seconds, heard), FULL_SPEED, speed), heard, rate);
        self.rates.iter().map(needed).max()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_serves_both_streams_unless_it_would_be_too_coarse() {
        let (fbank, mel) = (Period::of_samples(160, 16000), Period::of_samples(256, 22050));
        assert_eq!(fbank.and(Period::of_rate(12.5)), Period::of_samples(2, 25));
        assert_eq!(mel.and(Period::of_rate(22050.0 / 256.0)), mel);
        assert_eq!(mel.and(Period::of_rate(50.0)), mel);
        assert_eq!((mel.count_in(48000, 48000), mel.samples(86, 48000)), (86, 47926));
    }
}
