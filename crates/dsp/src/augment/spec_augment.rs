//! SpecAugment (Park et al., 2019) by Lhotse's rules: time warping, then frequency and time masks.

use fearless_simd::{Level, dispatch, prelude::*};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::random::Rng;
use voxmill_base::{Error, Result, simd};

use super::sum_of;
use crate::lanes::square_starts;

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
    pub fn apply(&self, features: &mut [f32], dim: usize, rng: Rng) {
        // A bad VOXMILL_SIMD has been reported by whatever computed the features.
        let level = simd::level().unwrap_or(Level::baseline());
        dispatch!(level, simd => self.run(simd, features, dim, rng));
    }

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, features: &mut [f32], dim: usize, mut rng: Rng) {
        if rng.unit() >= self.probability {
            return;
        }
        let frames = features.len() / dim;
        let mut below = |bound: usize| rng.below(bound as u64) as usize;
        if self.time_warp > 0 && frames / 2 > self.time_warp {
            let from = self.time_warp + 1 + below(frames - 2 * self.time_warp - 1);
            warp(simd, features, dim, from, from - self.time_warp + below(2 * self.time_warp + 1));
        }
        let mean = (sum_of(features, |value| value) / features.len() as f64) as f32;
        for _ in 0..self.freq_masks {
            let width = below(self.freq_width.min(dim));
            let start = below(dim - width);
            for frame in features.chunks_exact_mut(dim) {
                frame[start..start + width].fill(mean);
            }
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
#[inline(always)]
fn warp<S: Simd>(simd: S, features: &mut [f32], dim: usize, from: usize, to: usize) {
    let original = features.to_vec();
    let (before, after) = features.split_at_mut(to * dim);
    stretch(simd, &original[..from * dim], before, dim);
    stretch(simd, &original[from * dim..], after, dim);
}

/// Interpolates along time as PyTorch's `bicubic` mode does, without aligned corners.
#[inline(always)]
fn stretch<S: Simd>(simd: S, source: &[f32], target: &mut [f32], dim: usize) {
    let (frames, ratio) = (source.len() / dim, source.len() as f64 / target.len() as f64);
    let lanes = S::f32s::LEN;
    for (frame, values) in target.chunks_exact_mut(dim).enumerate() {
        let position = (frame as f64 + 0.5) * ratio - 0.5;
        let (whole, part) = (position.floor() as isize, position - position.floor());
        let row = |step: isize| &source[((whole + step).max(0) as usize).min(frames - 1) * dim..][..dim];
        let (a, b, c, d) = (row(-1), row(0), row(1), row(2));
        let weights =
            [far_weight(1.0 + part), near_weight(part), near_weight(1.0 - part), far_weight(2.0 - part)];
        if dim < lanes {
            for (bin, value) in values.iter_mut().enumerate() {
                *value =
                    a[bin] * weights[0] + b[bin] * weights[1] + c[bin] * weights[2] + d[bin] * weights[3];
            }
            continue;
        }
        // Left to itself, LLVM unrolls so far that many of 80 bins fall to its slow last steps.
        for at in square_starts(dim, lanes) {
            let sum = S::f32s::from_slice(simd, &a[at..][..lanes]) * weights[0]
                + S::f32s::from_slice(simd, &b[at..][..lanes]) * weights[1]
                + S::f32s::from_slice(simd, &c[at..][..lanes]) * weights[2]
                + S::f32s::from_slice(simd, &d[at..][..lanes]) * weights[3];
            sum.store_slice(&mut values[at..][..lanes]);
        }
    }
}

/// The parameter of Keys's cubic convolution kernel.
const KEYS: f64 = -0.75;

/// The kernel at a distance of up to 1.
#[inline(always)]
fn near_weight(distance: f64) -> f32 {
    (((KEYS + 2.0) * distance - (KEYS + 3.0)) * distance * distance + 1.0) as f32
}

/// The kernel at a distance from 1 to 2.
#[inline(always)]
fn far_weight(distance: f64) -> f32 {
    (KEYS * (((distance - 5.0) * distance + 8.0) * distance - 4.0)) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warping_moves_a_step_and_keeps_its_levels() {
        for (to, want) in [(1, [0., 1., 1., 1., 1., 1.]), (4, [0., 0., 0., 0., 1., 1.])] {
            for ((_, level), dim) in simd::available().into_iter().flat_map(|level| [(level, 1), (level, 23)])
            {
                let in_each_bin =
                    |levels: [f32; 6]| levels.into_iter().flat_map(move |level| vec![level; dim]);
                let mut step: Vec<f32> = in_each_bin([0., 0., 1., 1., 1., 1.]).collect();
                dispatch!(level, simd => warp(simd, &mut step, dim, 2, to));
                assert!(
                    step.iter().zip(in_each_bin(want)).all(|(got, want)| (got - want).abs() < 1e-6),
                    "{step:?}"
                );
            }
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
