//! SpecAugment (Park et al., 2019): time warping, then frequency and time masks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::random::Rng;
use voxmill_base::{Error, Result};

use super::sum_of;

const MAX_MASKS: usize = 1000;

/// The settings; the defaults are those of icefall's recipes. Masks hold the utterance's mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SpecAugment {
    /// The most frames that warping moves a point by; 0 for no warping.
    pub time_warp: usize,
    /// How many bands of bins are masked.
    pub freq_masks: usize,
    /// The widest band, in bins.
    pub freq_width: usize,
    /// How many runs of frames are masked.
    pub time_masks: usize,
    /// The longest run, in frames.
    pub time_width: usize,
    /// The most that the runs cover together, as a share of the utterance.
    pub time_share: f64,
}

impl Default for SpecAugment {
    fn default() -> Self {
        Self {
            time_warp: 80,
            freq_masks: 2,
            freq_width: 27,
            time_masks: 10,
            time_width: 100,
            time_share: 0.15,
        }
    }
}

impl SpecAugment {
    /// Refuses settings that make no sense.
    pub fn validate(&self) -> Result<()> {
        if !(0.0..=1.0).contains(&self.time_share) || self.freq_masks.max(self.time_masks) > MAX_MASKS {
            return Err(Error::usage(format!(
                "spec_augment takes a time_share between 0 and 1, and at most {MAX_MASKS} masks of each kind"
            )));
        }
        Ok(())
    }

    /// Changes one utterance's `[frame][bin]` in place.
    pub fn apply(&self, features: &mut [f32], dim: usize, mut rng: Rng) {
        let frames = features.len() / dim;
        let mut draw = |most: usize| rng.below(most as u64 + 1) as usize;
        if self.time_warp > 0 && frames / 2 > self.time_warp {
            let from = self.time_warp + 1 + draw(frames - 2 * self.time_warp - 2);
            warp(features, dim, from, from - self.time_warp + draw(2 * self.time_warp));
        }
        let mean = (sum_of(features, |value| value) / features.len() as f64) as f32;
        for _ in 0..self.freq_masks {
            let width = draw(self.freq_width.min(dim));
            let start = draw(dim - width);
            features.chunks_exact_mut(dim).for_each(|frame| frame[start..start + width].fill(mean));
        }
        for _ in 0..self.time_masks {
            let width =
                draw(self.time_width.min((frames as f64 * self.time_share) as usize / self.time_masks));
            features[draw(frames - width) * dim..][..width * dim].fill(mean);
        }
    }
}

/// Moves frame `from` to `to`, stretching both sides linearly. The first and last frames stay.
fn warp(features: &mut [f32], dim: usize, from: usize, to: usize) {
    let last = features.len() / dim - 1;
    let mut blended = vec![0.0; dim];
    let mut redo = |frame: usize| {
        let source = if frame <= to {
            (frame * from) as f64 / to as f64
        } else {
            last as f64 - ((last - frame) * (last - from)) as f64 / (last - to) as f64
        };
        let below = (source as usize).min(last - 1);
        let (weight, (before, after)) =
            ((source - below as f64) as f32, features[below * dim..].split_at(dim));
        blended
            .iter_mut()
            .zip(before.iter().zip(after))
            .for_each(|(value, (a, b))| *value = a + weight * (b - a));
        features[frame * dim..][..dim].copy_from_slice(&blended);
    };
    // Every source lies on the same side of its frame, so one direction never reads a changed one.
    if from > to { (1..last).for_each(&mut redo) } else { (1..last).rev().for_each(&mut redo) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warping_a_ramp_bends_it_at_one_point() {
        for (from, to, want) in
            [(4, 2, [0.0, 2.0, 4.0, 4.5, 5.0, 5.5, 6.0]), (2, 4, [0.0, 0.5, 1.0, 1.5, 2.0, 4.0, 6.0])]
        {
            let mut ramp = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
            warp(&mut ramp, 1, from, to);
            assert_eq!(ramp, want);
        }
    }

    #[test]
    fn masks_stay_within_their_limits() {
        let settings = SpecAugment { time_warp: 0, ..Default::default() };
        for frames in (0..400).step_by(7) {
            let clean = crate::noise(frames * 80);
            let mut masked = clean.clone();
            settings.apply(&mut masked, 80, Rng::new(&[frames as u64]));
            let changed = |(a, b): (&[f32], &[f32])| a.iter().zip(b).filter(|(a, b)| a != b).count();
            let counts: Vec<usize> = masked.chunks(80).zip(clean.chunks(80)).map(changed).collect();
            assert!(counts.iter().all(|&bins| bins <= 54 || bins == 80));
            assert!(counts.iter().filter(|&&bins| bins == 80).count() as f64 <= 0.15 * frames as f64);
            SpecAugment::default().apply(&mut masked, 80, Rng::new(&[frames as u64]));
        }
    }
}
