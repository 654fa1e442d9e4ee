//! Finds the silence at the ends of a signal.

use std::ops::Range;

use crate::augment::energy;

const HOP: usize = 512;
const HOPS_PER_FRAME: usize = 4;
/// Frames of a lower mean square count as this, so digital silence has a level.
const LEAST_POWER: f64 = 1e-10;

/// The part of `samples` from the first to the last frame that is within `decibels` of the loudest,
/// as `librosa.effects.trim` finds it: frames of 2048 samples, centred every 512. Silence alone is kept whole.
pub fn without_silence(samples: &[f32], decibels: f64) -> Range<usize> {
    let hops: Vec<f64> = samples.chunks(HOP).map(energy).collect();
    let power = |frame: usize| {
        let around = frame.saturating_sub(HOPS_PER_FRAME / 2)..hops.len().min(frame + HOPS_PER_FRAME / 2);
        (hops[around].iter().sum::<f64>() / (HOP * HOPS_PER_FRAME) as f64).max(LEAST_POWER)
    };
    let frames = || 0..samples.len() / HOP + 1;
    let threshold = frames().map(power).fold(0.0, f64::max) / 10f64.powf(decibels / 10.0);
    let is_loud = |frame: &usize| power(*frame) > threshold;
    match frames().find(is_loud).zip(frames().rfind(is_loud)) {
        Some((first, last)) => first * HOP..samples.len().min((last + 1) * HOP),
        None => 0..samples.len(),
    }
}
