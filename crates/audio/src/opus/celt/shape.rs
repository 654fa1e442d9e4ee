//! The shape of each CELT band: a vector of length 1 (RFC 6716, section 4.3.4).
//!
//! A band with many bits is halved, again and again, until each run of lines fits one codeword of
//! [`pulses`]. A run with no bits is *folded*: copied from a lower band, or made of noise.

use fearless_simd::prelude::*;

use super::allocation::Allocation;
use super::blocks::Blocks;
use super::pulses::{self, CODEBOOK, Codebook, MAX_LINES};
use super::split::{RIGHT_ANGLE, SPLITS, Splits};
use super::standard::LOG_WIDTHS;
use super::{BIT, HEARD_BANDS, Layout, MAX_BANDS, MAX_LEN};
use crate::opus::range::RangeDecoder;

/// The highest `spread`. With it, long blocks are filled with noise and not from a lower band.
const MOST_SPREAD: usize = 3;

/// Reads the shapes of one frame.
pub(super) struct Shapes<'a, S> {
    simd: S,
    pub range: RangeDecoder<'a>,
    codebook: &'static Codebook,
    splits: &'static Splits,
    spread: usize,
    seed: u32,
    band: usize,
    /// Whether the band's lines are needed, or only its bits must be passed.
    is_needed: bool,
    /// The eighths of a bit that the frame has left, by the encoder's count.
    left: i32,
}

/// A band or a part of one.
#[derive(Clone, Copy)]
struct Run<'a> {
    /// In eighths.
    bits: i32,
    /// The frame's size, less one for each halving.
    size: i32,
    blocks: usize,
    /// The length of its vector.
    gain: f32,
    /// What to fold from; noise if `None`.
    source: Option<&'a [f32]>,
    /// A bit for each block in which the source is not empty.
    source_mask: u32,
}

impl<'a, S: Simd> Shapes<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, range: RangeDecoder<'a>, spread: usize, seed: u32) -> Self {
        Self {
            simd,
            range,
            codebook: &CODEBOOK,
            splits: &SPLITS,
            spread,
            seed,
            band: 0,
            is_needed: true,
            left: 0,
        }
    }

    /// Fills the bands of `lines`. Returns for each a mask of the blocks that are not empty.
    #[inline(always)]
    pub fn read(
        &mut self,
        layout: Layout,
        allocation: &Allocation,
        changes: &[i8; MAX_BANDS],
        lines: &mut [f32; MAX_LEN],
    ) -> [u32; MAX_BANDS] {
        // The bands so far, scaled so that each line's mean square is 1.
        let (mut sources, mut source) = ([0.0; MAX_LEN], [0.0; MAX_LINES]);
        let (mut masks, mut surplus) = ([0; MAX_BANDS], allocation.surplus);
        // Folding takes the lines just below this band, the last whose neighbour below had a bit a line.
        let (mut fold_below, mut was_rich) = (0, true);
        for band in 0..layout.bands {
            let (place, left_before) = (layout.lines(band), self.range.eighths_left());
            let (len, start) = (place.len(), place.start);
            self.left = left_before - BIT * i32::from(allocation.has_gap_flag) - 1;
            // The higher bands matter only through the noise that they draw before gaps are filled.
            (self.band, self.is_needed) = (band, band < HEARD_BANDS || allocation.has_gap_flag);
            let bits = match allocation.coded.saturating_sub(band).min(3) as i32 {
                0 => 0,
                sharing => {
                    (allocation.shape_bits[band] + surplus / sharing).min(self.left + 1).clamp(0, 16383)
                }
            };
            if start >= len && (was_rich || fold_below == 0) {
                fold_below = band;
            }
            let blocks = Blocks::new(layout.blocks(), len, changes[band]);
            let mut run = Run {
                bits,
                size: layout.size as i32,
                blocks: blocks.coded(),
                gain: 1.0,
                source: None,
                source_mask: (1 << layout.blocks()) - 1,
            };
            let may_fold = self.spread != MOST_SPREAD || layout.blocks() > 1 || changes[band] < 0;
            if fold_below > 0 && may_fold && self.is_needed {
                let from = layout.lines(fold_below).start.saturating_sub(len);
                let overlaps = |lower: &usize| layout.lines(*lower).start < from + len;
                let lower =
                    (0..band).rev().take_while(|&lower| layout.lines(lower).end > from).filter(overlaps);
                run.source_mask = lower.fold(0, |mask, lower| mask | masks[lower]);
                run.source = Some(&sources[from..from + len]);
                if !blocks.is_plain() {
                    source[..len].copy_from_slice(&sources[from..from + len]);
                    blocks.to_coded(&mut source[..len]);
                    run.source = Some(&source[..len]);
                }
            }
            let lines = &mut lines[place];
            if len == 1 {
                lines[0] = if self.left >= BIT && self.range.plain_bits(1) == 1 { -1.0 } else { 1.0 };
                masks[band] = 1;
            } else {
                run.source_mask = blocks.mask_to_coded(run.source_mask);
                masks[band] = blocks.mask_to_spectrum(self.read_run(lines, run));
            }
            if self.is_needed {
                blocks.to_spectrum(lines);
                let scale = (len as f32).sqrt();
                sources[start..].iter_mut().zip(lines).for_each(|(source, line)| *source = scale * *line);
            }
            surplus += allocation.shape_bits[band] - (left_before - self.range.eighths_left());
            was_rich = bits > BIT * len as i32;
        }
        masks
    }

    /// Returns a mask of the blocks that are not empty.
    #[inline(always)]
    fn read_run(&mut self, lines: &mut [f32], run: Run<'_>) -> u32 {
        let costs = self.codebook.costs(self.band, run.size);
        if run.size >= 0 && run.bits > costs.of(costs.steps()) + 11 && lines.len() > 2 {
            return self.read_halves(lines, run);
        }
        let mut step = costs.nearest_step(run.bits);
        while step > 0 && costs.of(step) > self.left {
            step -= 1;
        }
        self.left -= costs.of(step);
        if step == 0 {
            return if self.is_needed { self.fold(lines, run) } else { 0 };
        }
        let pulses = pulses::pulses_at(step);
        let index = self.range.below(self.codebook.vectors(lines.len(), pulses));
        if !self.is_needed {
            return 0;
        }
        let scale = run.gain / self.codebook.write(self.simd, index, pulses, lines).sqrt();
        let mask = match run.blocks {
            1 => 1,
            blocks => lines.chunks_exact(lines.len() / blocks).rev().fold(0, |mask, block| {
                mask << 1 | u32::from(block.iter().fold(false, |any, &line| any | (line != 0.0)))
            }),
        };
        lines.iter_mut().for_each(|line| *line *= scale);
        if self.spread > 0 && 2 * pulses < lines.len() {
            pulses::smear(lines, run.blocks, pulses, self.spread);
        }
        mask
    }

    #[inline(never)]
    fn read_halves(&mut self, lines: &mut [f32], run: Run<'_>) -> u32 {
        self.simd.vectorize(
            #[inline(always)]
            || {
                let (len, size, blocks) = (lines.len() / 2, run.size - 1, run.blocks.div_ceil(2));
                let (log_lines, left_before) =
                    (LOG_WIDTHS[self.band] + BIT * size, self.range.eighths_left());
                let split =
                    self.splits.read(&mut self.range, run.bits, len as i32, log_lines, run.blocks > 1);
                let cost = left_before - self.range.eighths_left();
                let mut imbalance = split.imbalance(len as i32);
                if run.blocks > 1 && split.angle % RIGHT_ANGLE != 0 {
                    // A loud block masks the noise in the one after it far better than in the one before.
                    imbalance = match split.angle > RIGHT_ANGLE / 2 {
                        true => imbalance - (imbalance >> (4 - size)),
                        false => (imbalance + ((BIT * len as i32) >> (5 - size))).min(0),
                    };
                }
                let all_bits = run.bits - cost;
                let first_bits = ((all_bits - imbalance) / 2).min(all_bits).max(0);
                let mut bits = [first_bits, all_bits - first_bits];
                self.left -= cost;

                // The half with more bits goes first, and hands on what it does not use.
                let (mut half, mut mask) = (usize::from(bits[0] < bits[1]), 0);
                for _ in 0..2 {
                    let (gain, left_before) = (split.gains[half], self.left);
                    let source_mask =
                        if run.blocks == 1 { run.source_mask } else { run.source_mask >> (half * blocks) };
                    let part = Run {
                        bits: bits[half],
                        size,
                        blocks,
                        gain: run.gain * gain,
                        source: run.source.map(|source| &source[half * len..]),
                        source_mask: if gain == 0.0 { 0 } else { source_mask },
                    };
                    mask |= self.read_run(&mut lines[half * len..][..len], part) << (half * (run.blocks / 2));
                    let unused = bits[half] - (left_before - self.left);
                    half ^= 1;
                    bits[half] += if split.gains[half] == 0.0 { 0 } else { (unused - 3 * BIT).max(0) };
                }
                mask
            },
        )
    }

    #[inline(always)]
    fn random(&mut self) -> u32 {
        self.seed = self.seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        self.seed
    }

    /// `size` or its negative.
    #[inline(always)]
    fn random_sign(&mut self, size: f32) -> f32 {
        f32::from_bits(size.to_bits() ^ (!self.random() & 0x8000) << 16)
    }

    fn fold(&mut self, lines: &mut [f32], run: Run<'_>) -> u32 {
        let all = (1 << run.blocks) - 1;
        if run.source_mask & all == 0 {
            lines.fill(0.0);
            return 0;
        }
        for (number, line) in lines.iter_mut().enumerate() {
            *line = match run.source {
                Some(source) => source[number] + self.random_sign(1.0 / 256.0),
                None => (self.random() as i32 >> 20) as f32,
            };
        }
        normalize(lines, run.gain);
        if run.source.is_some() { run.source_mask & all } else { all }
    }

    /// Puts noise of `level` in the empty ones of a band's 2^`size` blocks.
    pub fn fill_gaps(&mut self, lines: &mut [f32], size: usize, mask: u32, level: f32) {
        for block in (0..1 << size).filter(|block| mask >> block & 1 == 0) {
            lines[block..].iter_mut().step_by(1 << size).for_each(|line| *line = self.random_sign(level));
        }
        if mask.count_ones() < 1 << size {
            normalize(lines, 1.0);
        }
    }
}

fn normalize(lines: &mut [f32], length: f32) {
    let scale = length / (1e-15 + lines.iter().map(|line| line * line).sum::<f32>()).sqrt();
    lines.iter_mut().for_each(|line| *line *= scale);
}
