//! From a granule's bits to its spectral lines.

use voxmill_base::Result;

use super::LINES;
use super::huffman::Huffman;
use super::side::{Granule, SHORT};
use super::standard::{PREEMPHASIS, band_widths};
use crate::bits::Bits;
use crate::info::damaged;

const PAIRS: usize = LINES / 2;
/// A short block has 13 bands, each in three windows.
const MAX_BANDS: usize = 39;
/// Gains are written this many at a time.
const CHUNK: usize = 16;

pub(super) type ScaleFactors = [u8; MAX_BANDS];

/// The scale factor bands of one sample rate.
pub(super) struct Bands {
    /// The pair at which each band starts, and then the end: in a long block, and in a short one.
    edges: [Vec<usize>; 2],
    gains: [f32; PAIRS + CHUNK],
}

impl Bands {
    pub fn new(sample_rate: u32) -> Self {
        let (long, short) = band_widths(sample_rate);
        let edges = [long.to_vec(), short.map(|width| [width; 3]).concat()].map(|widths| {
            let ends = widths.into_iter().scan(0, |end, width| {
                *end += usize::from(width / 2);
                Some(*end)
            });
            [0].into_iter().chain(ends).collect()
        });
        Self { edges, gains: [0.0; PAIRS + CHUNK] }
    }

    /// Reads a granule into `lines`, which are zero, and returns a count past which they still are.
    /// `factors` holds those of the channel's last granule.
    #[inline(always)]
    pub fn read(
        &mut self,
        huffman: &Huffman,
        mut bits: Bits<'_>,
        granule: &Granule,
        factors: &mut ScaleFactors,
        lines: &mut [f32; LINES],
    ) -> Result<usize> {
        let (end, is_short) = (bits.position() + granule.bits, granule.block_type == SHORT);
        read_scale_factors(&mut bits, granule, factors);
        if bits.position() > end {
            return Err(damaged("the MP3 audio is damaged: a frame's scale factors overrun it"));
        }
        let edges = &self.edges[usize::from(is_short)];
        for (band, (edges, &factor)) in edges.windows(2).zip(&*factors).enumerate() {
            let (window, emphasis) = match is_short {
                true => (granule.window_gains[band % 3], 0),
                false => (0, PREEMPHASIS[band] * u8::from(granule.preemphasis)),
            };
            let gain = power_of_two(granule.gain + window - granule.step * i32::from(factor + emphasis));
            for at in (edges[0]..edges[1]).step_by(CHUNK) {
                self.gains[at..at + CHUNK].fill(gain);
            }
        }
        bits.refill();
        let (pairs, mut start) = (lines.as_chunks_mut::<2>().0, 0);
        let [second, third] = granule.region_bands.map(|band| *edges.get(band).unwrap_or(&PAIRS));
        for (table, stop) in granule.tables.into_iter().zip([second, third, PAIRS]) {
            let stop = stop.min(granule.pairs);
            huffman.read_pairs(&mut bits, end, table, &mut pairs[start..stop], &self.gains[start..]);
            start = stop;
        }
        let more =
            huffman.read_quads(&mut bits, end, granule.quad_table, &mut pairs[start..], &self.gains[start..]);
        Ok(2 * (start + more))
    }

    /// Puts a short block's lines in order of frequency, then window, and returns the new `used`.
    #[inline(always)]
    pub fn interleave_windows(&self, lines: &mut [f32; LINES], used: usize) -> usize {
        let (coded, mut end) = (*lines, 0);
        for edges in self.edges[1].windows(4).step_by(3).take_while(|edges| 2 * edges[0] < used) {
            let (start, width) = (2 * edges[0], 2 * (edges[1] - edges[0]));
            end = start + 3 * width;
            for (at, windows) in (start..).zip(lines[start..end].as_chunks_mut().0) {
                *windows = [coded[at], coded[at + width], coded[at + 2 * width]];
            }
        }
        end
    }
}

#[inline(always)]
fn read_scale_factors(bits: &mut Bits<'_>, granule: &Granule, factors: &mut ScaleFactors) {
    let mut start = 0;
    for ((count, width), reused) in granule.runs.into_iter().zip(granule.reused) {
        if !reused {
            // At most 18 factors of 3 bits, or 12 of 4.
            bits.refill();
            for factor in &mut factors[start..start + count] {
                *factor = bits.take(width) as u8;
            }
        }
        start += count;
    }
    // The highest band has no factor.
    factors[start..start + 3].fill(0);
}

/// 2^(`quarters` / 4).
#[inline(always)]
fn power_of_two(quarters: i32) -> f32 {
    const ROOTS: [f32; 4] = [1.0, 1.189_207_1, std::f32::consts::SQRT_2, 1.681_792_9];
    f32::from_bits(ROOTS[(quarters & 3) as usize].to_bits().wrapping_add_signed(quarters >> 2 << 23))
}
