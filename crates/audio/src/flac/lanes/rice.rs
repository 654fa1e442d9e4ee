//! Rice codes, a few at a time in every lane.

use fearless_simd::prelude::*;
use voxmill_base::simd::MAX_LANES;
use voxmill_base::unrolled;

use super::bits::{funnel, leading_zeros, load_windows};
use super::{Job, gather};
use crate::flac::subframe::{Cursor, PLAIN};

/// The most codes in one read.
pub(super) const MAX_STEP: usize = 8;
/// The bits loaded for each lane, for one read.
const WINDOW_BITS: u32 = 128;

/// A [`Cursor`] for each lane.
pub(super) struct Residuals<S: Simd> {
    simd: S,
    /// One less than the position, so that aligning a window never shifts by zero.
    behind: S::u32s,
    parameter: S::u32s,
    boundary: S::u32s,
    len: S::u32s,
    partition_len: S::u32s,
    parameter_bits: S::u32s,
    /// Every bit that a residual has had, as twice its magnitude or one less.
    folded_bits: S::u32s,
}

impl<S: Simd> Residuals<S> {
    #[inline(always)]
    pub fn new(simd: S, jobs: &[Job<'_>]) -> Self {
        Self {
            simd,
            behind: gather(simd, jobs, |subframe| subframe.cursor.position - 1),
            parameter: gather(simd, jobs, |subframe| subframe.cursor.parameter),
            boundary: gather(simd, jobs, |subframe| subframe.cursor.boundary),
            len: gather(simd, jobs, |subframe| subframe.len),
            partition_len: gather(simd, jobs, |subframe| subframe.partition_len),
            parameter_bits: gather(simd, jobs, |subframe| subframe.parameter_bits),
            folded_bits: S::u32s::splat(simd, 0),
        }
    }

    /// No residual that `lane` has read is larger than this in magnitude.
    #[inline(always)]
    pub fn bound(&self, lane: usize) -> u32 {
        self.folded_bits[lane].div_ceil(2)
    }

    #[inline(always)]
    pub fn cursor(&self, lane: usize) -> Cursor {
        let (behind, parameter, boundary) = (self.behind, self.parameter, self.boundary);
        Cursor { position: behind[lane] + 1, parameter: parameter[lane], boundary: boundary[lane] }
    }

    /// The residuals of `count` samples from `index` on, and the lanes that have any left.
    ///
    /// All lanes assume plain Rice codes that fit their window. Those for which that proves wrong
    /// are read again one by one, which on LibriSpeech takes about 1% of the time.
    #[inline(always)]
    pub fn read(
        &mut self,
        bytes: &[u8],
        jobs: &[Job<'_>],
        index: u32,
        count: usize,
    ) -> ([S::i32s; MAX_STEP], S::mask32s) {
        let (simd, lanes) = (self.simd, S::u32s::LEN);
        let (zero, one) = (S::u32s::splat(simd, 0), S::u32s::splat(simd, 1));
        let mut offsets = [0; MAX_LANES];
        (self.behind >> 3).store_slice(&mut offsets[..lanes]);
        // Reloading from memory is cheaper than the lane extractions that LLVM would prefer.
        let mut words = load_windows(simd, bytes, std::hint::black_box(&offsets));

        let (mut parameter, mut boundary) = (self.parameter, self.boundary);
        let mut used = (self.behind & 7) + 1;
        let starting = boundary.simd_eq(index);
        if starting.any_true() {
            let read = (words[0] << used) >> (S::u32s::splat(simd, 32) - self.parameter_bits);
            let escapes = (read + 1).simd_eq(one << self.parameter_bits);
            parameter = starting.select(escapes.select(S::u32s::splat(simd, PLAIN), read), parameter);
            boundary += starting.select(self.partition_len, zero);
            used += starting.select(self.parameter_bits, zero);
        }
        advance(simd, &mut words, used);

        let mut values = [zero.cast_signed(); MAX_STEP];
        let (tail_bits, stop_bit) = (parameter + 1, one << parameter);
        let (mut sizes, mut folded_bits) = (zero, zero);
        unrolled!(step < MAX_STEP => if step < count {
            let zeros = leading_zeros(simd, words[0]);
            let size = zeros + tail_bits;
            let folded = (zeros << parameter) | (funnel(simd, zero, words[0], size) ^ stop_bit);
            values[step] = ((folded >> 1) ^ (zero - (folded & 1))).cast_signed();
            advance(simd, &mut words, size);
            used += size;
            sizes |= size;
            folded_bits |= folded;
        });

        // Everything here is below 2^31, and signed comparisons are the cheap ones.
        let stop = (index + count as u32) as i32;
        let live = self.len.cast_signed().simd_gt(index as i32);
        let overflowed = used.cast_signed().simd_gt(WINDOW_BITS as i32) | sizes.cast_signed().simd_gt(31);
        let wrong = (overflowed | boundary.cast_signed().simd_lt(stop)) & live;
        let advanced = (self.behind & !7) + used - 1;
        if wrong.any_true() {
            let right = live & !wrong;
            let mut cursors = [[0; MAX_LANES]; 3];
            right.select(advanced, self.behind).store_slice(&mut cursors[0][..lanes]);
            right.select(parameter, self.parameter).store_slice(&mut cursors[1][..lanes]);
            right.select(boundary, self.boundary).store_slice(&mut cursors[2][..lanes]);
            let mut rows = [[0; MAX_LANES]; MAX_STEP];
            read_singly(bytes, jobs, wrong.to_bitmask(), index, &mut cursors, &mut rows[..count]);
            folded_bits = zero;
            unrolled!(step < MAX_STEP => if step < count {
                values[step] = wrong.select(S::i32s::from_slice(simd, &rows[step][..lanes]), values[step]);
                folded_bits |= ((values[step] << 1) ^ (values[step] >> 31)).cast_unsigned();
            });
            self.behind = S::u32s::from_slice(simd, &cursors[0][..lanes]);
            self.parameter = S::u32s::from_slice(simd, &cursors[1][..lanes]);
            self.boundary = S::u32s::from_slice(simd, &cursors[2][..lanes]);
        } else {
            self.behind = live.select(advanced, self.behind);
            (self.parameter, self.boundary) = (parameter, boundary);
        }
        self.folded_bits |= live.select(folded_bits, zero);
        (values, live)
    }
}

/// Drops `count` bits from the front of each lane's window.
#[inline(always)]
fn advance<S: Simd>(simd: S, words: &mut [S::u32s; 4], count: S::u32s) {
    unrolled!(word < 3 => {
        words[word] = funnel(simd, words[word], words[word + 1], count);
    });
    words[3] <<= count;
}

/// Fills `rows` for the lanes whose bits are set in `lanes`, and moves their `cursors`.
#[cold]
#[inline(never)]
fn read_singly(
    bytes: &[u8],
    jobs: &[Job<'_>],
    mut lanes: u64,
    index: u32,
    [behind, parameter, boundary]: &mut [[u32; MAX_LANES]; 3],
    rows: &mut [[i32; MAX_LANES]],
) {
    while lanes != 0 {
        let lane = lanes.trailing_zeros() as usize;
        lanes &= lanes - 1;
        let subframe = &jobs[lane].subframe;
        let mut cursor =
            Cursor { position: behind[lane] + 1, parameter: parameter[lane], boundary: boundary[lane] };
        for (row, index) in rows.iter_mut().zip(index..subframe.len) {
            row[lane] = subframe.residual(bytes, &mut cursor, index);
        }
        (behind[lane], parameter[lane], boundary[lane]) =
            (cursor.position - 1, cursor.parameter, cursor.boundary);
    }
}
