//! A complex FFT of any size that transforms a separate signal in each SIMD lane.
//!
//! It works in place and never reorders: callers put inputs at [`Fft::input_slots`] and find
//! outputs at [`Fft::output_slots`].

mod butterfly;
mod power;
mod real;

use std::f64::consts::TAU;

use fearless_simd::prelude::*;
use voxmill_base::unrolled;

pub use self::butterfly::Complex;
use self::butterfly::{Root, rotate};
pub use self::power::{Buffer, Layout, PowerSpectrum};
use crate::lanes::align_stack;

/// Other prime factors take a path that is quadratic in the factor.
const ODD_RADICES: [usize; 5] = [3, 5, 7, 9, 11];

#[derive(Clone, Debug)]
pub struct Fft {
    stages: Vec<Stage>,
    input_slots: Vec<u32>,
    output_slots: Vec<u32>,
}

/// One decimation in frequency: each block becomes `radix` blocks of `columns` points.
#[derive(Clone, Debug)]
struct Stage {
    radix: usize,
    columns: usize,
    /// Slots from one new block to the next.
    stride: usize,
    block_starts: Vec<usize>,
    roots: Vec<Root>,
    /// `[column][row]`.
    twiddles: Vec<Root>,
}

/// `exp(-2 pi i numerator / denominator)`.
fn root(numerator: usize, denominator: usize) -> Root {
    let (sin, cos) = (-TAU * numerator as f64 / denominator as f64).sin_cos();
    [cos as f32, sin as f32]
}

fn radices(size: usize) -> Vec<usize> {
    let twos = size.trailing_zeros() as usize;
    // As few passes as radix 16 allows, and those alike: 512 is 8 x 8 x 8.
    let passes = twos.div_ceil(4);
    let mut radices: Vec<usize> = (0..passes).map(|pass| 1 << ((twos + pass) / passes)).collect();
    let (mut rest, mut factor) = (size >> twos, 3);
    while rest.is_multiple_of(9) {
        radices.push(9);
        rest /= 9;
    }
    while rest > 1 {
        if rest.is_multiple_of(factor) {
            radices.push(factor);
            rest /= factor;
        } else {
            factor += 2;
        }
    }
    radices
}

impl Fft {
    pub fn new(size: usize) -> Self {
        let mut stages: Vec<Stage> = Vec::new();
        // In frequency order, the slot where each of the blocks made so far starts.
        let (mut starts, mut len) = (vec![0], size);
        for radix in radices(size) {
            let columns = len / radix;
            // A gap after each of the first blocks keeps their points out of one cache set.
            let stride = columns + usize::from(stages.is_empty());
            let mut block_starts = starts.clone();
            block_starts.sort_unstable();
            starts =
                (0..radix).flat_map(|row| starts.iter().map(move |start| start + row * stride)).collect();
            let roots = (0..radix).map(|j| root(j, radix)).collect();
            let twiddles = (0..len).map(|i| root((i / radix) * (i % radix), len)).collect();
            stages.push(Stage { radix, columns, stride, block_starts, roots, twiddles });
            len = columns;
        }
        let first_columns = stages.first().map_or(1, |stage| stage.columns);
        let input_slots = (0..size).map(|i| (i + i / first_columns) as u32).collect();
        Self { stages, input_slots, output_slots: starts.into_iter().map(|slot| slot as u32).collect() }
    }

    /// Whether every factor of `size` has a butterfly of its own.
    pub fn is_fast(size: usize) -> bool {
        radices(size).iter().all(|radix| radix.is_power_of_two() || ODD_RADICES.contains(radix))
    }

    /// The length of the buffer that [`Fft::run`] takes. Its last slot is never used.
    pub fn slots(&self) -> usize {
        self.input_slots[self.input_slots.len() - 1] as usize + 2
    }

    pub fn input_slots(&self) -> &[u32] {
        &self.input_slots
    }

    pub fn output_slots(&self) -> &[u32] {
        &self.output_slots
    }

    /// Not inlined, so that its callers share one copy of the butterflies.
    #[inline(never)]
    pub fn run<S: Simd>(&self, simd: S, buffer: &mut [Complex<S>]) {
        for stage in &self.stages {
            match stage.radix {
                2 => stage.run::<S, 2>(simd, buffer),
                3 => stage.run::<S, 3>(simd, buffer),
                4 => stage.run::<S, 4>(simd, buffer),
                5 => stage.run::<S, 5>(simd, buffer),
                7 => stage.run::<S, 7>(simd, buffer),
                8 => stage.run::<S, 8>(simd, buffer),
                9 => stage.run::<S, 9>(simd, buffer),
                11 => stage.run::<S, 11>(simd, buffer),
                16 => stage.run::<S, 16>(simd, buffer),
                _ => simd.vectorize(
                    #[inline(always)]
                    || stage.run_any_radix::<S>(buffer),
                ),
            }
        }
    }
}

impl Stage {
    fn run<S: Simd, const RADIX: usize>(&self, simd: S, buffer: &mut [Complex<S>]) {
        let roots: &[Root; RADIX] = self.roots[..].try_into().expect("the stage is of this radix");
        let (stride, twiddles) = (self.stride, self.twiddles.as_chunks::<RADIX>().0);
        simd.vectorize(
            #[inline(always)]
            || {
                let mut points = [[S::f32s::splat(simd, 0.0); 2]; 16];
                align_stack(simd);
                if stride == 1 {
                    for &start in &self.block_starts {
                        let block = &mut buffer[start..][..RADIX];
                        unrolled!(row < RADIX => points[row] = block[row]);
                        let spectrum = butterfly::transform::<S, RADIX>(points, roots);
                        unrolled!(row < RADIX => block[row] = spectrum[row]);
                    }
                    return;
                }
                for &start in &self.block_starts {
                    for (column, twiddles) in twiddles.iter().enumerate() {
                        let block = &mut buffer[start + column..];
                        unrolled!(row < RADIX => points[row] = block[row * stride]);
                        let spectrum = butterfly::transform::<S, RADIX>(points, roots);
                        unrolled!(row < RADIX => {
                            block[row * stride] =
                                if row == 0 { spectrum[0] } else { rotate::<S>(spectrum[row], &twiddles[row]) }
                        });
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn run_any_radix<S: Simd>(&self, buffer: &mut [Complex<S>]) {
        let mut points = Vec::with_capacity(self.radix);
        for &start in &self.block_starts {
            for (column, twiddles) in self.twiddles.chunks_exact(self.radix).enumerate() {
                let block = &mut buffer[start + column..];
                points.clear();
                points.extend(block.iter().step_by(self.stride).take(self.radix).copied());
                for (row, twiddle) in twiddles.iter().enumerate() {
                    let mut sum = points[0];
                    for (j, &point) in points.iter().enumerate().skip(1) {
                        let term = rotate::<S>(point, &self.roots[j * row % self.radix]);
                        sum = [sum[0] + term[0], sum[1] + term[1]];
                    }
                    block[row * self.stride] = rotate::<S>(sum, twiddle);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<S: Simd>(simd: S, size: usize) {
        let (fft, signal) = (Fft::new(size), crate::noise(2 * size));
        let splat = |value| S::f32s::splat(simd, value);
        let mut buffer = vec![[splat(0.0); 2]; fft.slots()];
        for (&slot, point) in fft.input_slots().iter().zip(signal.chunks(2)) {
            buffer[slot as usize] = [splat(point[0]), splat(point[1])];
        }
        fft.run(simd, &mut buffer);
        for (k, &slot) in fft.output_slots().iter().enumerate() {
            let (mut re, mut im) = (0.0, 0.0);
            for (j, point) in signal.chunks(2).enumerate() {
                let (sin, cos) = (-TAU * (j * k) as f64 / size as f64).sin_cos();
                re += f64::from(point[0]) * cos - f64::from(point[1]) * sin;
                im += f64::from(point[0]) * sin + f64::from(point[1]) * cos;
            }
            let [got_re, got_im] = buffer[slot as usize];
            let error = (f64::from(got_re[1]) - re).hypot(f64::from(got_im[1]) - im);
            assert!(error < 1e-6 * (size as f64).sqrt(), "size {size}, bin {k}: off by {error}");
        }
    }

    #[test]
    fn matches_the_definition_at_every_level() {
        for (_, level) in voxmill_base::simd::available() {
            for size in (1..=40).chain([128, 200, 256, 441, 512, 551]) {
                fearless_simd::dispatch!(level, simd => check(simd, size));
            }
        }
    }
}
