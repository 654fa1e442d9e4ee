//! From an AAC channel's spectral lines to its samples.

use std::f64::consts::{FRAC_PI_2, PI};
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use rustfft::num_complex::Complex32;

use super::LINES;
use super::channel::{Channel, SHORT_LINES};
use crate::imdct::{Imdct, overlap};

/// What long blocks, or short ones, are made with.
struct Size {
    transform: Imdct,
    /// The rising slopes of the sine window and of the Kaiser-Bessel window.
    slopes: [Vec<f32>; 2],
}

/// Long, then short.
static SIZES: LazyLock<[Size; 2]> = LazyLock::new(|| {
    [(LINES, 4.0), (SHORT_LINES, 6.0)].map(|(len, alpha)| {
        let sine = (0..len).map(|n| (FRAC_PI_2 * (n as f64 + 0.5) / len as f64).sin() as f32).collect();
        Size {
            transform: Imdct::new(len, 1.0 / (32768 * len) as f64),
            slopes: [sine, kaiser_slope(len, alpha)],
        }
    })
});

/// The square root of a Kaiser window's running sum.
fn kaiser_slope(len: usize, alpha: f64) -> Vec<f32> {
    let kaiser = |n: usize| {
        let square = (PI * alpha / len as f64).powi(2) * (n * (len - n)) as f64;
        // The series of the Bessel function I0.
        (1..40).rev().fold(1.0, |sum, term| 1.0 + sum * square / f64::from(term * term))
    };
    let mut sums: Vec<f64> = (0..=len).map(kaiser).collect();
    (1..=len).for_each(|n| sums[n] += sums[n - 1]);
    sums[..len].iter().map(|sum| (sum / sums[len]).sqrt() as f32).collect()
}

pub(super) struct Synthesis {
    /// The end of the last packet's blocks, then this packet's.
    signal: [f32; LINES / 2 + LINES],
    /// How the last window fell.
    was_short: bool,
    was_kaiser: bool,
    room: Vec<Complex32>,
}

impl Synthesis {
    pub fn new() -> Self {
        Self { signal: [0.0; _], was_short: false, was_kaiser: false, room: Vec::new() }
    }

    #[inline(always)]
    pub fn run<S: Simd>(&mut self, simd: S, Channel { windows, lines, .. }: &Channel, out: &mut [f32]) {
        let len = if windows.is_short() { SHORT_LINES } else { LINES };
        let transform = &SIZES[usize::from(windows.is_short())].transform;
        for (start, lines) in (LINES / 2..).step_by(len).zip(lines.chunks_exact(len)) {
            transform.run(simd, lines, &mut self.signal[start..][..len], &mut self.room);
            let is_short = self.was_short || windows.has_short_slopes[0];
            let slope = &SIZES[usize::from(is_short)].slopes[usize::from(self.was_kaiser)];
            overlap(&mut self.signal[start - slope.len() / 2..], slope);
            (self.was_short, self.was_kaiser) = (windows.has_short_slopes[1], windows.is_kaiser);
        }
        out.copy_from_slice(&self.signal[..LINES]);
        self.signal.copy_within(LINES.., 0);
    }
}
