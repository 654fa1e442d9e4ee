//! SpecAugment (Park et al., 2019) by Lhotse's rules: time warping, then frequency and time masks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::random::Rng;
use voxmill_base::{Error, Result};

use super::sum_of;

const MAX_MASKS: usize = 1000;

/// The settings; the defaults are Lhotse's. Masks hold the utterance's mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SpecAugment {
    /// The chance that an utterance is changed at all.
    pub probability: f64,
    /// The most frames that warping moves a point by; 0 for no warping.
    pub time_warp: usize,
    /// How many bands of bins are masked.
    pub freq_masks: usize,
    /// Each band has fewer bins than this.
    pub freq_width: usize,
    /// The most runs of frames that are masked; a short utterance gets fewer.
    pub time_masks: usize,
    /// Each run has fewer frames than this.
    pub time_width: usize,
    /// The most that the runs cover together, as a share of the utterance.
    pub time_share: f64,
}

impl Default for SpecAugment {
    fn default() -> Self {
        Self {
            probability: 0.9,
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
        let are_shares = [self.probability, self.time_share].iter().all(|share| (0.0..=1.0).contains(share));
        if !are_shares || self.freq_masks.max(self.time_masks) > MAX_MASKS {
            return Err(Error::usage(format!(
                "spec_augment takes a probability and a time_share between 0 and 1, and at most {MAX_MASKS} masks of each kind"
            )));
        }
        Ok(())
    }

    /// Changes one utterance's `[frame][bin]` in place.
    pub fn apply(&self, features: &mut [f32], dim: usize, mut rng: Rng) {
        if rng.unit() >= self.probability {
            return;
        }
        let frames = features.len() / dim;
        let mut below = |bound: usize| rng.below(bound as u64) as usize;
        if self.time_warp > 0 && frames / 2 > self.time_warp {
            let from = self.time_warp + 1 + below(frames - 2 * self.time_warp - 1);
            warp(features, dim, from, from - self.time_warp + below(2 * self.time_warp + 1));
        }
        let mean = (sum_of(features, |value| value) / features.len() as f64) as f32;
        for _ in 0..self.freq_masks {
            let width = below(self.freq_width.min(dim));
            let start = below(dim - width);
            features.chunks_exact_mut(dim).for_each(|frame| frame[start..start + width].fill(mean));
        }
        // As few masks as could cover the share at their full width.
        let covered = self.time_share * frames as f64;
        let masks = self.time_masks.min((covered / self.time_width as f64).ceil() as usize);
        for _ in 0..masks {
            let width = below(self.time_width.min(covered as usize / masks));
            features[below(frames - width) * dim..][..width * dim].fill(mean);
        }
    }
}

/// Moves the boundary before frame `from` to `to`, stretching the frames on each side to fit.
fn warp(features: &mut [f32], dim: usize, from: usize, to: usize) {
    let original = features.to_vec();
    let (before, after) = features.split_at_mut(to * dim);
    stretch(&original[..from * dim], before, dim);
    stretch(&original[from * dim..], after, dim);
}

/// Interpolates along time as PyTorch's `bicubic` mode does, without aligned corners.
fn stretch(source: &[f32], target: &mut [f32], dim: usize) {
    let (frames, ratio) = (source.len() / dim, source.len() as f64 / target.len() as f64);
    for (frame, values) in target.chunks_exact_mut(dim).enumerate() {
        let position = (frame as f64 + 0.5) * ratio - 0.5;
        let [a, b, c, d] = [-1.0, 0.0, 1.0, 2.0].map(|step| {
            let neighbour = position.floor() + step;
            let row = &source[(neighbour.max(0.0) as usize).min(frames - 1) * dim..][..dim];
            (row, cubic_weight((position - neighbour).abs()) as f32)
        });
        for (bin, value) in values.iter_mut().enumerate() {
            *value = a.0[bin] * a.1 + b.0[bin] * b.1 + c.0[bin] * c.1 + d.0[bin] * d.1;
        }
    }
}

/// Keys's cubic convolution kernel, for a distance of up to 2.
fn cubic_weight(distance: f64) -> f64 {
    const A: f64 = -0.75;
    if distance <= 1.0 {
        ((A + 2.0) * distance - (A + 3.0)) * distance * distance + 1.0
    } else {
        A * (((distance - 5.0) * distance + 8.0) * distance - 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warping_moves_a_step_and_keeps_its_levels() {
        for (to, want) in [(1, [0., 1., 1., 1., 1., 1.]), (4, [0., 0., 0., 0., 1., 1.])] {
            let mut step = [0., 0., 1., 1., 1., 1.];
            warp(&mut step, 1, 2, to);
            assert!(step.iter().zip(want).all(|(got, want)| (got - want).abs() < 1e-6), "{step:?}");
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
