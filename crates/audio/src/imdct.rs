//! The inverse modified discrete cosine transform (MDCT) of AAC and of Opus's CELT layer.
//!
//! A block of `N` spectral lines stands for `2 N` samples, whose outer quarters only mirror the middle
//! half. So [`Imdct::run`] gives the middle half. Those of successive blocks are laid end to end, and
//! [`overlap`] then turns the stretch around each join into finished samples.

use std::f64::consts::PI;
use std::sync::Arc;

use fearless_simd::prelude::*;
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};
use voxmill_base::simd::MAX_LANES;

/// A transform of one size, by a complex FFT of half that size between two rotations.
pub(crate) struct Imdct {
    fft: Arc<dyn Fft<f32>>,
    /// The cosines, then the sines, of the rotations. Each carries the square root of the scale.
    rotation: [Vec<f32>; 2],
}

impl Imdct {
    /// For blocks of `lines`, an even number of at least 32. The samples are multiplied by `scale`.
    pub fn new(lines: usize, scale: f64) -> Self {
        let angles = (0..lines / 2).map(|k| -PI * (k as f64 + 0.125) / lines as f64);
        let rotation = [f64::cos, f64::sin]
            .map(|part| angles.clone().map(|angle| (part(angle) * scale.sqrt()) as f32).collect());
        Self { fft: FftPlanner::new().plan_fft_forward(lines / 2), rotation }
    }

    /// Fills `middle`, which is as long as `lines`. `room` is scratch space.
    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, lines: &[f32], middle: &mut [f32], room: &mut Vec<Complex32>) {
        let (half, lanes) = (lines.len() / 2, S::f32s::LEN);
        let needed = half + self.fft.get_inplace_scratch_len();
        room.resize(needed.max(room.len()), Complex32::ZERO);
        let (points, scratch) = room.split_at_mut(half);
        // The last vector may overlap the one before it.
        let starts = (0..half.div_ceil(lanes)).map(|vector| (vector * lanes).min(half - lanes));
        for at in starts.clone() {
            let (real, _) = split(simd, &lines[2 * at..]);
            let (_, imaginary) = split(simd, &lines[2 * (half - lanes - at)..]);
            let mut parts = [0.0; 2 * MAX_LANES];
            join::<S>(self.rotate(simd, (real, imaginary.reverse()), at), &mut parts);
            for (point, &[real, imaginary]) in points[at..][..lanes].iter_mut().zip(parts.as_chunks().0) {
                *point = Complex32::new(real, imaginary);
            }
        }
        self.fft.process_with_scratch(points, scratch);
        for at in starts {
            let mirrored = half - lanes - at;
            let (_, even) = self.rotate(simd, load(simd, &points[at..]), at);
            let (odd, _) = self.rotate(simd, load(simd, &points[mirrored..]), mirrored);
            join::<S>((even, -odd.reverse()), &mut middle[2 * at..]);
        }
    }

    /// Rotates the points from number `at` on.
    #[inline(always)]
    fn rotate<S: Simd>(&self, simd: S, (real, imaginary): Parts<S>, at: usize) -> Parts<S> {
        let cosine = S::f32s::from_slice(simd, &self.rotation[0][at..][..S::f32s::LEN]);
        let sine = S::f32s::from_slice(simd, &self.rotation[1][at..][..S::f32s::LEN]);
        (real.mul_sub(cosine, imaginary * sine), imaginary.mul_add(cosine, real * sine))
    }
}

/// The values at even places, and those at odd places.
type Parts<S> = (<S as Simd>::f32s, <S as Simd>::f32s);

#[inline(always)]
fn split<S: Simd>(simd: S, values: &[f32]) -> Parts<S> {
    let (first, second) = values[..2 * S::f32s::LEN].split_at(S::f32s::LEN);
    S::f32s::from_slice(simd, first).deinterleave(S::f32s::from_slice(simd, second))
}

#[inline(always)]
fn join<S: Simd>((even, odd): Parts<S>, values: &mut [f32]) {
    let (first, second) = values[..2 * S::f32s::LEN].split_at_mut(S::f32s::LEN);
    let (early, late) = even.interleave(odd);
    early.store_slice(first);
    late.store_slice(second);
}

#[inline(always)]
fn load<S: Simd>(simd: S, points: &[Complex32]) -> Parts<S> {
    let mut parts = [0.0; 2 * MAX_LANES];
    for (parts, point) in parts.as_chunks_mut().0.iter_mut().zip(&points[..S::f32s::LEN]) {
        *parts = [point.re, point.im];
    }
    split(simd, &parts)
}

/// Finishes `samples`, whose first half ends one block and whose second half starts the next.
/// `window` is the rising slope of the window, and as long as `samples`.
#[inline(always)]
pub(crate) fn overlap(samples: &mut [f32], window: &[f32]) {
    let half = window.len() / 2;
    let ((before, after), (low, high)) = (samples[..2 * half].split_at_mut(half), window.split_at(half));
    let (after, high) = (&mut after[..half], &high[..half]);
    for early in 0..half {
        let late = half - 1 - early;
        let (old, new) = (before[early], after[late]);
        before[early] = high[late] * old - low[early] * new;
        after[late] = low[early] * old + high[late] * new;
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use voxmill_base::random::Rng;

    use super::*;

    #[test]
    fn the_transform_is_the_sum_of_cosines() {
        for size in [120, 128, 240, 480, 960, 1024] {
            let mut rng = Rng::new(&[size as u64]);
            let lines: Vec<f32> = (0..size).map(|_| rng.unit() as f32 - 0.5).collect();
            let expected = (0..size).map(|n| {
                let phase = PI * ((n + size) as f64 + 0.5) / size as f64;
                (0..size).map(|k| f64::from(lines[k]) * (phase * (k as f64 + 0.5)).cos()).sum::<f64>() / 4.0
            });
            let expected: Vec<f64> = expected.collect();
            for (name, level) in voxmill_base::simd::available() {
                let (imdct, mut middle) = (Imdct::new(size, 0.25), vec![0.0; size]);
                dispatch!(level, simd => imdct.run(simd, &lines, &mut middle, &mut Vec::new()));
                let is_close = |(found, expected): (&f32, &f64)| (f64::from(*found) - expected).abs() < 1e-5;
                assert!(middle.iter().zip(&expected).all(is_close), "{size} lines with {name}");
            }
        }
    }
}
