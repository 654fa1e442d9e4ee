//! Linear prediction in every lane, two taps per multiplication.

use fearless_simd::prelude::*;
use voxmill_base::unrolled;

use super::bits::add_products;
use super::rice::MAX_STEP;
use super::{Job, TILE, gather};
use crate::flac::subframe::{MAX_ORDER, Subframe};

/// Turns residuals into a tile of samples, `[sample][lane]`.
pub(super) trait Predictor<S: Simd> {
    /// The samples in one step: as many as usually fit a lane's window of bits.
    const STEP: usize;
    /// The samples in each 32-bit word of the tile.
    const PER_WORD: usize;

    fn new(simd: S, jobs: &[Job<'_>]) -> Self;
    /// Puts in samples that were decoded elsewhere.
    fn set(&mut self, row: usize, samples: S::i32s);
    /// Computes `STEP` rows from `row` on. Lanes that are not `live` may hold anything.
    fn step(&mut self, row: usize, residuals: &[S::i32s; MAX_STEP], live: S::mask32s);
    fn word(&self, index: usize) -> S::i32s;
    /// Keeps the last rows as the history of the next tile.
    fn next_tile(&mut self);
    /// Not zero in lanes where a sample did not fit: in an invalid stream or, rarely, in the rows
    /// that a last step computes past the end.
    fn out_of_range(&self) -> S::u32s;
    /// Whether samples that seem in range really are, given that no residual is larger than `bound`.
    fn is_exact(subframe: &Subframe, bound: u32) -> bool;
}

/// 16-bit values of a tile and its history. A word has one in its high half, and the one before it
/// in its low half.
struct Pairs<S: Simd>([S::i32s; MAX_ORDER + TILE]);

impl<S: Simd> Pairs<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self([S::i32s::splat(simd, 0); MAX_ORDER + TILE])
    }

    /// Sets a row to the low halves of `values`.
    #[inline(always)]
    fn set(&mut self, row: usize, values: S::i32s) {
        let before = (self.0[MAX_ORDER + row - 1].cast_unsigned() >> 16).cast_signed();
        self.0[MAX_ORDER + row] = (values << 16) | before;
    }

    /// Adds the weighted `order` values before `row` to `sum`, the newest last as it is ready last.
    #[inline(always)]
    fn weigh(&self, simd: S, row: usize, weights: &Weights<S>, order: usize, mut sum: S::i32s) -> S::i32s {
        unrolled!(age < MAX_ORDER / 2 => if age < order / 2 {
            let pair = order / 2 - 1 - age;
            sum = add_products(simd, sum, self.0[MAX_ORDER + row - 1 - 2 * pair], weights[pair]);
        });
        sum
    }

    #[inline(always)]
    fn next_tile(&mut self) {
        unrolled!(pair < MAX_ORDER / 2 => {
            (self.0[2 * pair], self.0[2 * pair + 1]) = (self.0[TILE + 2 * pair], self.0[TILE + 2 * pair + 1]);
        });
    }
}

/// Coefficients, paired like [`Pairs`].
type Weights<S> = [<S as Simd>::i32s; MAX_ORDER / 2];

#[inline(always)]
fn weights<S: Simd>(simd: S, jobs: &[Job<'_>]) -> Weights<S> {
    let mut weights = [S::i32s::splat(simd, 0); MAX_ORDER / 2];
    for (pair, weight) in weights.iter_mut().enumerate() {
        let pack = |taps: &[i16]| (taps[2 * pair] as u32) << 16 | u32::from(taps[2 * pair + 1] as u16);
        *weight = gather(simd, jobs, |subframe| pack(&subframe.coefficients)).cast_signed();
    }
    weights
}

/// For samples of up to 16 bits.
///
/// The residual joins the sum before the shift. That total is the sample times at most 2^15, so it
/// fits 32 bits and is exact however the terms wrap on the way.
pub(super) struct Narrow<S: Simd, const ORDER: usize> {
    simd: S,
    pairs: Pairs<S>,
    weights: Weights<S>,
    shift: S::i32s,
    /// Half the range of a total.
    bias: S::i32s,
    /// Every bit that a biased total has had.
    seen: S::i32s,
}

impl<S: Simd, const ORDER: usize> Predictor<S> for Narrow<S, ORDER> {
    const STEP: usize = 8;
    const PER_WORD: usize = 2;

    #[inline(always)]
    fn new(simd: S, jobs: &[Job<'_>]) -> Self {
        Self {
            simd,
            pairs: Pairs::new(simd),
            weights: weights(simd, jobs),
            shift: gather(simd, jobs, |subframe| subframe.shift).cast_signed(),
            bias: gather(simd, jobs, |subframe| 1 << (subframe.bits - 1 + subframe.shift)).cast_signed(),
            seen: S::i32s::splat(simd, 0),
        }
    }

    #[inline(always)]
    fn set(&mut self, row: usize, samples: S::i32s) {
        self.pairs.set(row, samples);
    }

    #[inline(always)]
    fn step(&mut self, row: usize, residuals: &[S::i32s; MAX_STEP], live: S::mask32s) {
        let mut seen = S::i32s::splat(self.simd, 0);
        // The mask changes nothing, but spares each shift a test of its count.
        let (weights, shift, bias) = (self.weights, self.shift & 31, self.bias);
        unrolled!(step < Self::STEP => {
            let total = self.pairs.weigh(self.simd, row + step, &weights, ORDER, residuals[step] << shift);
            self.pairs.set(row + step, total >> shift);
            seen |= total + bias;
        });
        self.seen = live.select(self.seen | seen, self.seen);
    }

    #[inline(always)]
    fn word(&self, index: usize) -> S::i32s {
        self.pairs.0[MAX_ORDER + 2 * index + 1]
    }

    #[inline(always)]
    fn next_tile(&mut self) {
        self.pairs.next_tile();
    }

    #[inline(always)]
    fn out_of_range(&self) -> S::u32s {
        (self.seen & -(self.bias << 1)).cast_unsigned()
    }

    /// In an invalid frame, a total can wrap all the way round and back into range. That takes a true
    /// total and a wrapped one that are 2^32 apart.
    #[inline(always)]
    fn is_exact(subframe: &Subframe, bound: u32) -> bool {
        let weight: u64 = subframe.coefficients.iter().map(|tap| u64::from(tap.unsigned_abs())).sum();
        let largest_sample = 1 << (subframe.bits - 1);
        let largest_total = weight * largest_sample + (u64::from(bound) << subframe.shift);
        largest_total + (largest_sample << subframe.shift) < 1 << 32
    }
}

/// For samples of up to 25 bits, whose sums need more than 32: the low 12 bits of each sample and
/// the rest are weighed apart.
pub(super) struct Wide<S: Simd> {
    simd: S,
    samples: [S::i32s; TILE],
    high: Pairs<S>,
    low: Pairs<S>,
    weights: Weights<S>,
    /// The part of the shift that falls within the low bits.
    low_shift: S::i32s,
    high_shift: S::i32s,
    bias: S::i32s,
    seen: S::i32s,
    zero: S::i32s,
}

const LOW_BITS: u32 = 12;

impl<S: Simd> Predictor<S> for Wide<S> {
    const STEP: usize = 4;
    const PER_WORD: usize = 1;

    #[inline(always)]
    fn new(simd: S, jobs: &[Job<'_>]) -> Self {
        let zero = S::i32s::splat(simd, 0);
        Self {
            simd,
            samples: [zero; TILE],
            high: Pairs::new(simd),
            low: Pairs::new(simd),
            weights: weights(simd, jobs),
            low_shift: gather(simd, jobs, |subframe| subframe.shift.min(LOW_BITS)).cast_signed(),
            high_shift: gather(simd, jobs, |subframe| subframe.shift.saturating_sub(LOW_BITS)).cast_signed(),
            bias: gather(simd, jobs, |subframe| 1 << (subframe.bits - 1)).cast_signed(),
            seen: zero,
            zero,
        }
    }

    #[inline(always)]
    fn set(&mut self, row: usize, samples: S::i32s) {
        self.samples[row] = samples;
        self.high.set(row, samples >> LOW_BITS);
        self.low.set(row, samples & ((1 << LOW_BITS) - 1));
    }

    #[inline(always)]
    fn step(&mut self, row: usize, residuals: &[S::i32s; MAX_STEP], live: S::mask32s) {
        let (mut seen, raise) = (self.zero, -self.low_shift + LOW_BITS as i32);
        unrolled!(step < Self::STEP => {
            let high = self.high.weigh(self.simd, row + step, &self.weights, MAX_ORDER, self.zero);
            let low = self.low.weigh(self.simd, row + step, &self.weights, MAX_ORDER, self.zero);
            let samples = residuals[step] + (((high << raise) + (low >> self.low_shift)) >> self.high_shift);
            self.set(row + step, samples);
            seen |= samples + self.bias;
        });
        self.seen = live.select(self.seen | seen, self.seen);
    }

    #[inline(always)]
    fn word(&self, index: usize) -> S::i32s {
        self.samples[index]
    }

    #[inline(always)]
    fn next_tile(&mut self) {
        self.high.next_tile();
        self.low.next_tile();
    }

    #[inline(always)]
    fn out_of_range(&self) -> S::u32s {
        (self.seen & -(self.bias << 1)).cast_unsigned()
    }

    /// The weighed sums cannot wrap. A sample can, but only at 32 bits, as it does in Symphonia.
    #[inline(always)]
    fn is_exact(_: &Subframe, _: u32) -> bool {
        true
    }
}
