//! Temporal noise shaping: a recursive filter that runs along the spectrum, and so shapes the signal's
//! envelope in time.

use std::f32::consts::PI;
use std::ops::Range;

use fearless_simd::{f32x16, prelude::*};
use voxmill_base::Result;

use super::channel::{SHORT_LINES, Windows};
use super::standard::Bands;
use super::{LINES, bad_packet};
use crate::bits::Bits;

const MAX_ORDER: usize = 12;
/// The taps that are applied one line at a time.
const NEAR_TAPS: usize = 4;

#[derive(Clone)]
pub(super) struct Filter {
    lines: Range<usize>,
    runs_down: bool,
    /// The nearest line's first.
    taps: [f32; MAX_ORDER],
}

impl Filter {
    /// Replaces `filters` with those of all of a channel's windows.
    #[inline(always)]
    pub fn read_all(
        bits: &mut Bits<'_>,
        windows: &Windows,
        bands: &Bands,
        filters: &mut Vec<Self>,
    ) -> Result<()> {
        filters.clear();
        bits.refill();
        if !bits.flag() {
            return Ok(());
        }
        let is_short = windows.is_short();
        let [count_bits, len_bits, order_bits] = if is_short { [1, 4, 3] } else { [2, 6, 5] };
        let limit = bands.shaped[usize::from(is_short)].min(windows.bands);
        for window in 0..if is_short { 8 } else { 1 } {
            bits.refill();
            let (count, mut bottom) = (bits.take(count_bits), windows.edges.len() - 1);
            let resolution = if count > 0 { 3 + bits.take(1) as u32 } else { 0 };
            for _ in 0..count {
                bits.refill();
                let (top, len, order) = (bottom, bits.take(len_bits), bits.take(order_bits));
                bottom = top.saturating_sub(len);
                if order > MAX_ORDER {
                    return Err(bad_packet("a filter is too long"));
                }
                if order > 0 {
                    let [start, end] =
                        [bottom, top].map(|band| window * SHORT_LINES + windows.edges[band.min(limit)]);
                    let runs_down = bits.flag();
                    filters.push(Self {
                        lines: start..end,
                        runs_down,
                        taps: read_taps(bits, order, resolution),
                    });
                }
            }
        }
        Ok(())
    }

    /// Each line waits for the one before it, so the nearest taps are scalar. For the rest, an older line
    /// adds its share to all the coming ones at once, which are the lanes of one vector.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, lines: &mut [f32; LINES]) {
        let lines = &mut lines[self.lines.clone()];
        if self.runs_down {
            lines.reverse();
        }
        let far_taps = f32x16::from_fn(simd, |lane| self.taps.get(NEAR_TAPS + lane).copied().unwrap_or(0.0));
        let zero = f32x16::splat(simd, 0.0);
        let (mut near, mut oldest, mut coming) = ([0.0; NEAR_TAPS], 0.0, zero);
        for line in lines.iter_mut() {
            coming += far_taps * oldest;
            *line =
                (0..NEAR_TAPS).rev().fold(*line - coming[0], |line, age| line - self.taps[age] * near[age]);
            coming = coming.slide::<1>(zero);
            (oldest, near) = (near[3], [*line, near[0], near[1], near[2]]);
        }
        if self.runs_down {
            lines.reverse();
        }
    }
}

/// The taps are coded as reflection coefficients, whose arcsines have `resolution` bits.
#[inline(always)]
fn read_taps(bits: &mut Bits<'_>, order: usize, resolution: u32) -> [f32; MAX_ORDER] {
    let (width, mut taps) = (resolution - bits.take(1) as u32, [0.0; MAX_ORDER]);
    bits.refill();
    for last in 0..order {
        let code = (bits.take(width) as i32) << (32 - width) >> (32 - width);
        let steps = (1 << resolution) + if code < 0 { 1 } else { -1 };
        let (reflection, old) = ((PI * code as f32 / steps as f32).sin(), taps);
        taps.iter_mut()
            .zip(old[..last].iter().rev())
            .for_each(|(tap, mirrored)| *tap += reflection * mirrored);
        taps[last] = reflection;
    }
    taps
}
