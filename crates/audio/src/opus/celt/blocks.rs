//! Trades a band's resolution in time for that in frequency, or the reverse (RFC 6716, section 4.3.4.5).
//!
//! A spectrum has its blocks' lines interleaved. A band is coded with the blocks one after another, and
//! perhaps more or fewer of them than the frame has. Masks here have a bit for each block that is not empty.

use std::f32::consts::FRAC_1_SQRT_2;

use super::pulses::MAX_LINES;

/// How one band is coded.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    /// The frame's blocks.
    own: usize,
    /// How often pairs of blocks are merged.
    merges: usize,
    /// How often each block is divided in two.
    divisions: usize,
}

impl Blocks {
    /// For a band of `lines`, whose resolution in frequency is to be doubled `change` times.
    #[inline(always)]
    pub fn new(own: usize, lines: usize, change: i8) -> Self {
        let possible = (lines.trailing_zeros() - own.trailing_zeros()) as usize;
        Self { own, merges: change.max(0) as usize, divisions: ((-change).max(0) as usize).min(possible) }
    }

    /// The number of blocks that are coded.
    #[inline(always)]
    pub fn coded(self) -> usize {
        self.own >> self.merges << self.divisions
    }

    /// Whether the band is coded as it lies in the spectrum.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.own << self.divisions == 1
    }

    /// From the spectrum's form to the coded one.
    #[inline(always)]
    pub fn to_coded(self, lines: &mut [f32]) {
        (0..self.merges).for_each(|level| haar(lines, 1 << level));
        (0..self.divisions).for_each(|level| haar(lines, self.own << level));
        self.reorder(lines, |lines, before, interleaved, apart| lines[apart] = before[interleaved]);
    }

    #[inline(always)]
    pub fn to_spectrum(self, lines: &mut [f32]) {
        self.reorder(lines, |lines, before, interleaved, apart| lines[interleaved] = before[apart]);
        (0..self.divisions).rev().for_each(|level| haar(lines, self.own << level));
        (0..self.merges).for_each(|level| haar(lines, 1 << level));
    }

    #[inline(always)]
    pub fn mask_to_coded(self, mut mask: u32) -> u32 {
        for _ in 0..self.merges {
            mask = (0..4).fold(0, |merged, pair| merged | u32::from(mask >> (2 * pair) & 3 != 0) << pair);
        }
        (0..self.divisions).fold(mask, |mask, level| mask | mask << (self.own << level))
    }

    #[inline(always)]
    pub fn mask_to_spectrum(self, mut mask: u32) -> u32 {
        mask = (0..self.divisions).rev().fold(mask, |mask, level| mask | mask >> (self.own << level));
        for _ in 0..self.merges {
            mask = (0..4).fold(0, |divided, pair| divided | (3 * (mask >> pair & 1)) << (2 * pair));
        }
        mask & ((1 << self.own) - 1)
    }

    /// Calls `shift` with the lines, a copy of them, and each line's place in the two orders.
    #[inline(always)]
    fn reorder(self, lines: &mut [f32], shift: impl Fn(&mut [f32], &[f32], usize, usize)) {
        /// The blocks made of one long block are coded in order of time. These are their places: for
        /// 2 blocks, then 4, 8 and 16.
        const IN_TIME: [usize; 30] =
            [1, 0, 3, 0, 2, 1, 7, 0, 4, 3, 6, 1, 5, 2, 15, 0, 8, 7, 12, 3, 11, 4, 14, 1, 9, 6, 13, 2, 10, 5];
        if self.coded() == 1 {
            return;
        }
        let (blocks, mut before) = (self.own << self.divisions, [0.0; MAX_LINES]);
        before[..lines.len()].copy_from_slice(lines);
        let len = lines.len() >> blocks.trailing_zeros();
        for block in 0..blocks {
            let place = if self.own == 1 { IN_TIME[blocks - 2 + block] } else { block };
            (0..len).for_each(|line| shift(lines, &before, line * blocks + block, place * len + line));
        }
    }
}

/// Replaces lines that lie `distance` apart by their sum and their difference.
#[inline(always)]
fn haar(lines: &mut [f32], distance: usize) {
    for pair in 0..lines.len() / 2 {
        let at = pair + (pair & !(distance - 1));
        let (low, high) = (FRAC_1_SQRT_2 * lines[at], FRAC_1_SQRT_2 * lines[at + distance]);
        (lines[at], lines[at + distance]) = (low + high, low - high);
    }
}
