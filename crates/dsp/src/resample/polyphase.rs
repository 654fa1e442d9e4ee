//! Resamples a block by direct convolution: for the short filter, and for awkward ratios.

use fearless_simd::prelude::*;
use voxmill_base::{Error, Result};

use super::{Blocks, Quality, Ratio, kernel};
use crate::fft::Complex;

const MAX_WEIGHTS: usize = 1 << 25;
/// Long enough that the overlap is small, short enough for the first-level cache.
const BLOCK_SAMPLES: usize = 128;

#[derive(Clone, Debug)]
pub struct Polyphase {
    ratio: Ratio,
    taps: usize,
    /// `[phase][tap]`.
    weights: Vec<f32>,
}

impl Polyphase {
    pub fn new(ratio: Ratio, quality: Quality) -> Result<(Self, Blocks)> {
        let Ratio { from, to } = ratio;
        let to_lower_rate = from.min(to) as f64 / from as f64;
        let side = (kernel::half_width(quality) / to_lower_rate).ceil() as usize;
        let taps = 2 * side;
        if taps * to > MAX_WEIGHTS {
            return Err(Error::limit(format!("the ratio of rates {from}:{to} needs too large a filter"))
                .with_remedy("use rates with a larger common divisor"));
        }
        // Tap 0 of output `phase` is the input `side - 1` before the one at or below its time.
        let weight = |index: usize| {
            let (phase, tap) = (index / taps, index % taps);
            let offset = tap as f64 - (side - 1) as f64 - (phase * from % to) as f64 / to as f64;
            (kernel::impulse(quality, offset * to_lower_rate) * to_lower_rate) as f32
        };
        let periods = BLOCK_SAMPLES.max(taps).div_ceil(from.min(to));
        let lens = [periods * from + taps, periods * to];
        let blocks = Blocks {
            first_input: 1 - side as isize,
            first_output: 0,
            hop: periods * from,
            input_slots: (0..lens[0] as u32).collect(),
            output_slots: (0..lens[1] as u32).collect(),
            buffer_lens: lens,
        };
        Ok((Self { ratio, taps, weights: (0..to * taps).map(weight).collect() }, blocks))
    }

    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, input: &[Complex<S>], output: &mut [Complex<S>]) {
        let Ratio { from, to } = self.ratio;
        let (whole, part) = (from / to, from % to);
        let (mut start, mut fraction) = (0, 0);
        for (point, weights) in output.iter_mut().zip(self.weights.chunks_exact(self.taps).cycle()) {
            // Even and odd taps are summed apart, to halve the chain of dependent additions.
            let mut sums = [S::f32s::splat(simd, 0.0); 4];
            for ([a, b], &[first, second]) in input[start..].as_chunks().0.iter().zip(weights.as_chunks().0) {
                sums = [
                    a[0].mul_add(first, sums[0]),
                    a[1].mul_add(first, sums[1]),
                    b[0].mul_add(second, sums[2]),
                    b[1].mul_add(second, sums[3]),
                ];
            }
            *point = [sums[0] + sums[2], sums[1] + sums[3]];
            let carry = usize::from(fraction + part >= to);
            (start, fraction) = (start + whole + carry, fraction + part - carry * to);
        }
    }
}
