//! The low-pass filters. Time is in samples of the lower of the two rates.

use std::f64::consts::PI;

use super::Quality;

/// With these, the passband droops under 0.01 dB at 90% of Nyquist, and everything from Nyquist
/// up is 125 dB down.
const HIGH_HALF_WIDTH: f64 = 80.0;
const HIGH_CUTOFF: f64 = 0.944;
const KAISER_BETA: f64 = 13.6;
/// torchaudio's defaults: six zero crossings under a Hann window.
const FAST_CROSSINGS: f64 = 6.0;
const FAST_CUTOFF: f64 = 0.99;

/// How far the filter reaches on each side.
pub fn half_width(quality: Quality) -> f64 {
    match quality {
        Quality::High => HIGH_HALF_WIDTH,
        Quality::Fast => FAST_CROSSINGS / FAST_CUTOFF,
    }
}

/// The impulse response, whose integral is 1.
pub fn impulse(quality: Quality, time: f64) -> f64 {
    let position = time / half_width(quality);
    if position.abs() >= 1.0 {
        return 0.0;
    }
    let (cutoff, window) = match quality {
        Quality::High => (
            HIGH_CUTOFF,
            bessel_i0(KAISER_BETA * (1.0 - position * position).sqrt()) / bessel_i0(KAISER_BETA),
        ),
        Quality::Fast => (FAST_CUTOFF, (position * PI / 2.0).cos().powi(2)),
    };
    window * if time == 0.0 { cutoff } else { (PI * cutoff * time).sin() / (PI * time) }
}

/// The high-quality filter's gain in the bins below Nyquist of a transform of `size` points.
pub fn high_gains(size: usize) -> Vec<f64> {
    // The filter is band-limited, so samples at twice the rate describe it fully.
    let taps: Vec<f64> =
        (0..2 * HIGH_HALF_WIDTH as usize).map(|i| impulse(Quality::High, i as f64 / 2.0)).collect();
    let gain = |bin: usize| {
        let share_of_nyquist = 2.0 * bin as f64 / size as f64;
        if share_of_nyquist < 2.0 * HIGH_CUTOFF - 1.0 {
            return 1.0;
        }
        let terms =
            taps.iter().enumerate().map(|(i, tap)| tap * (PI * share_of_nyquist * i as f64 / 2.0).cos());
        terms.sum::<f64>() - taps[0] / 2.0
    };
    (0..size.div_ceil(2)).map(gain).collect()
}

fn bessel_i0(x: f64) -> f64 {
    let mut term = 1.0;
    1.0 + (1..32)
        .map(|k| {
            term *= (x / f64::from(2 * k)).powi(2);
            term
        })
        .sum::<f64>()
}
