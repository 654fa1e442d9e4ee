//! Small discrete Fourier transforms of real signals, held in registers.
//!
//! The spectrum of `N` real points is packed in `N` values: the real part of bin `k` is at `k`, and
//! its imaginary part at `N - k`. Bins 0 and `N / 2` are real.

use std::f64::consts::TAU;

use fearless_simd::prelude::*;
use voxmill_base::unrolled;

use super::butterfly::{self, Complex, Root, rotate};

/// The sizes that [`transform`] takes, best first.
pub const RADICES: [usize; 5] = [32, 25, 16, 8, 1];

const ROOTS_OF_5: [Root; 5] = roots();
const ROOTS_OF_25: [Root; 25] = roots();
const ROOTS_OF_32: [Root; 32] = roots();

/// `exp(-2 pi i k / N)` for each `k`, by its series: as constants, roots take up no registers.
const fn roots<const N: usize>() -> [Root; N] {
    let mut roots = [[0.0; 2]; N];
    let mut k = 0;
    while k < N {
        let angle = -TAU * k as f64 / N as f64;
        let (mut sum, mut order) = ([1.0, 0.0], 40.0);
        while order > 0.0 {
            sum = [1.0 - sum[1] * angle / order, sum[0] * angle / order];
            order -= 1.0;
        }
        roots[k] = [sum[0] as f32, sum[1] as f32];
        k += 1;
    }
    roots
}

/// Replaces `RADIX` values that lie `stride` apart with their packed spectrum.
///
/// Each value and its index first go through `shape`. Points from `FILLED` on count as zero and are
/// not read; only radix 32 can have such points, and at most 16.
#[inline(always)]
pub fn transform<S: Simd, const RADIX: usize, const FILLED: usize>(
    values: &mut [S::f32s],
    stride: usize,
    shape: impl Fn(S::f32s, usize) -> S::f32s,
) {
    let points = Points::<S, _, RADIX, FILLED> { values, stride, shape };
    match RADIX {
        1 => values[0] = points.get(0),
        8 => join::<S, 4>(points.four(0), points.four(1), values, stride),
        16 => join::<S, 8>(points.eight(0), points.eight(1), values, stride),
        25 => {
            let parts = [points.five(0), points.five(1), points.five(2), points.five(3), points.five(4)];
            join_fives::<S>(&parts, values, stride);
        }
        _ => join::<S, 16>(points.sixteen(0), points.sixteen(1), values, stride),
    }
}

/// The input of a transform. A method named for a number gives the packed spectrum of that many
/// points, evenly spread over the `RADIX` from `first` on.
struct Points<'a, S: Simd, F, const RADIX: usize, const FILLED: usize> {
    values: &'a [S::f32s],
    stride: usize,
    shape: F,
}

impl<S: Simd, F, const RADIX: usize, const FILLED: usize> Points<'_, S, F, RADIX, FILLED>
where
    F: Fn(S::f32s, usize) -> S::f32s,
{
    #[inline(always)]
    fn get(&self, point: usize) -> S::f32s {
        (self.shape)(self.values[point * self.stride], point * self.stride)
    }

    #[inline(always)]
    fn two(&self, first: usize) -> [S::f32s; 2] {
        let a = self.get(first);
        if first + RADIX / 2 >= FILLED {
            return [a, a];
        }
        let b = self.get(first + RADIX / 2);
        [a + b, a - b]
    }

    #[inline(always)]
    fn four(&self, first: usize) -> [S::f32s; 4] {
        let (even, odd) = (self.two(first), self.two(first + RADIX / 4));
        [even[0] + odd[0], even[1], even[0] - odd[0], -odd[1]]
    }

    #[inline(always)]
    fn five(&self, first: usize) -> [S::f32s; 5] {
        five::<S>([
            self.get(first),
            self.get(first + 5),
            self.get(first + 10),
            self.get(first + 15),
            self.get(first + 20),
        ])
    }

    #[inline(always)]
    fn eight(&self, first: usize) -> [S::f32s; 8] {
        let (even, odd) = (self.four(first), self.four(first + RADIX / 8));
        let mut spectrum = [even[0]; 8];
        join::<S, 4>(even, odd, &mut spectrum, 1);
        spectrum
    }

    #[inline(always)]
    fn sixteen(&self, first: usize) -> [S::f32s; 16] {
        let (even, odd) = (self.eight(first), self.eight(first + RADIX / 16));
        let mut spectrum = [even[0]; 16];
        join::<S, 8>(even, odd, &mut spectrum, 1);
        spectrum
    }
}

/// Writes the spectrum of `2 * HALF` points, from those of its even and its odd points.
#[inline(always)]
fn join<S: Simd, const HALF: usize>(
    even: [S::f32s; HALF],
    odd: [S::f32s; HALF],
    spectrum: &mut [S::f32s],
    stride: usize,
) {
    spectrum[0] = even[0] + odd[0];
    spectrum[HALF * stride] = even[0] - odd[0];
    spectrum[HALF / 2 * stride] = even[HALF / 2];
    spectrum[3 * HALF / 2 * stride] = -odd[HALF / 2];
    unrolled!(before < HALF / 2 - 1 => {
        let k = before + 1;
        // With the root as cos * (1 + i tan), a butterfly is six fused multiply-adds, not eight steps.
        let [cos, sin] = ROOTS_OF_32[k * 16 / HALF];
        let turned = [(-odd[HALF - k]).mul_add(sin / cos, odd[k]), odd[k].mul_add(sin / cos, odd[HALF - k])];
        spectrum[k * stride] = turned[0].mul_add(cos, even[k]);
        spectrum[(HALF - k) * stride] = (-turned[0]).mul_add(cos, even[k]);
        spectrum[(2 * HALF - k) * stride] = turned[1].mul_add(cos, even[HALF - k]);
        spectrum[(HALF + k) * stride] = turned[1].mul_sub(cos, even[HALF - k]);
    });
}

#[inline(always)]
fn five<S: Simd>([a, b, c, d, e]: [S::f32s; 5]) -> [S::f32s; 5] {
    let (sums, differences) = ([b + e, c + d], [b - e, c - d]);
    let [_, [cos1, sin1], [cos2, sin2], ..] = ROOTS_OF_5;
    [
        a + sums[0] + sums[1],
        sums[1].mul_add(cos2, sums[0].mul_add(cos1, a)),
        sums[1].mul_add(cos1, sums[0].mul_add(cos2, a)),
        differences[0].mul_sub(sin2, differences[1] * sin1),
        differences[0].mul_add(sin1, differences[1] * sin2),
    ]
}

/// Writes the spectrum of 25 points, from the five spectra of every fifth point.
#[inline(always)]
fn join_fives<S: Simd>(parts: &[[S::f32s; 5]; 5], spectrum: &mut [S::f32s], stride: usize) {
    let fifths = five::<S>([parts[0][0], parts[1][0], parts[2][0], parts[3][0], parts[4][0]]);
    for (j, value) in fifths.into_iter().enumerate() {
        spectrum[5 * j * stride] = value;
    }
    join_fives_from::<S>(1, parts, spectrum, stride);
    join_fives_from::<S>(2, parts, spectrum, stride);
}

/// Writes bins `k`, `k + 5` and so on. Those past the middle are stored as their mirror images.
#[inline(always)]
fn join_fives_from<S: Simd>(k: usize, parts: &[[S::f32s; 5]; 5], spectrum: &mut [S::f32s], stride: usize) {
    let mut points: [Complex<S>; 16] = [[parts[0][k], parts[0][5 - k]]; 16];
    for j in 1..5 {
        points[j] = rotate::<S>([parts[j][k], parts[j][5 - k]], &ROOTS_OF_25[j * k]);
    }
    let bins = butterfly::transform::<S, 5>(points, &ROOTS_OF_5);
    unrolled!(j < 5 => {
        let (bin, [re, im]) = ((k + 5 * j) % 25, bins[j]);
        (spectrum[bin * stride], spectrum[(25 - bin) * stride]) = if j < 3 { (re, im) } else { (-im, re) };
    });
}
