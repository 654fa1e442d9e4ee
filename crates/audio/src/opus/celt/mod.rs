//! Opus's transform layer, for mono, with output at 16 kHz (RFC 6716, section 4.3).
//!
//! A frame's spectrum is cut into bands, and each is coded as an [`energy`] and a [`shape`] of length 1.
//! The frame does not say how many bits each band has: both ends work that out alike ([`allocation`]),
//! counting in eighths of a bit. [`synthesis`] turns the spectrum into samples.

mod allocation;
mod blocks;
mod energy;
mod pulses;
mod shape;
mod split;
mod standard;
mod synthesis;

use std::ops::Range;

use fearless_simd::prelude::*;

use self::allocation::Allocation;
use self::energy::Energies;
use self::shape::Shapes;
use self::standard::{EDGES, RESOLUTION_CHANGES};
pub(super) use self::synthesis::window;
use self::synthesis::{PitchFilter, Synthesis};
use super::range::RangeDecoder;
use super::wideband::STEP;

const MAX_BANDS: usize = 21;
/// The bands below 8 kHz.
const HEARD_BANDS: usize = 17;
/// The lines of the shortest frame, of 2.5 ms, and its samples at 48 kHz.
const SHORT_LEN: usize = 120;
const MAX_LEN: usize = 8 * SHORT_LEN;
/// One bit, in eighths.
const BIT: i32 = 8;

/// How a frame is laid out.
#[derive(Clone, Copy)]
struct Layout {
    /// The frame lasts 2.5 ms times 2^`size`.
    size: usize,
    bands: usize,
    /// Whether the frame is cut into blocks of 2.5 ms, whose lines are interleaved.
    is_transient: bool,
}

impl Layout {
    #[inline(always)]
    fn lines(self, band: usize) -> Range<usize> {
        EDGES[band] << self.size..EDGES[band + 1] << self.size
    }

    #[inline(always)]
    fn blocks(self) -> usize {
        if self.is_transient { 1 << self.size } else { 1 }
    }
}

/// What one frame leaves to the next.
pub(super) struct Celt {
    energies: Energies,
    seed: u32,
    synthesis: Synthesis,
}

impl Celt {
    pub fn new() -> Self {
        Self { energies: Energies::new(), seed: 0, synthesis: Synthesis::new() }
    }

    /// Decodes a frame that codes `bands` bands, and lasts as long as `out`.
    #[inline(never)]
    pub fn decode<S: Simd>(&mut self, simd: S, mut range: RangeDecoder<'_>, bands: usize, out: &mut [f32]) {
        simd.vectorize(
            #[inline(always)]
            || {
                let (range, size) = (&mut range, (out.len() * STEP / SHORT_LEN).ilog2() as usize);
                let is_silent = range.flag(15);
                if is_silent {
                    range.skip_rest();
                }
                let filter = PitchFilter::read(range);
                let is_transient = size > 0 && range.bits_left() >= 3 && range.flag(3);
                let layout = Layout { size, bands, is_transient };
                self.energies.read_coarse(range, layout);
                let changes = read_resolution_changes(range, layout);
                let spread = if range.bits_left() >= 4 { range.symbol_in(&[25, 23, 2, 0], 5) } else { 2 };
                let allocation = Allocation::read(range, layout);
                self.energies.read_fine(range, layout, &allocation);

                let mut lines = [0.0; MAX_LEN];
                let mut shapes = Shapes::new(simd, *range, spread, self.seed);
                let sounding = shapes.read(layout, &allocation, &changes, &mut lines);
                *range = shapes.range;
                let fills_gaps = allocation.has_gap_flag && range.plain_bits(1) == 1;
                self.energies.read_last_bits(range, layout, &allocation);
                for band in 0..bands.min(HEARD_BANDS) {
                    let lines = &mut lines[layout.lines(band)];
                    if fills_gaps {
                        let level = self.energies.gap_level(band, layout, &allocation);
                        shapes.fill_gaps(lines, size, sounding[band], level);
                    }
                    let gain = if is_silent { 0.0 } else { self.energies.gain(band) };
                    lines.iter_mut().for_each(|line| *line *= gain);
                }
                lines[layout.lines(HEARD_BANDS).start..].fill(0.0);
                self.synthesis.run(simd, &lines[..SHORT_LEN << size], layout, filter, out);
                self.energies.end_frame(layout, is_silent);
                self.seed = range.range();
            },
        );
    }
}

/// How often each band's resolution in frequency is doubled, or that in time if the count is negative.
#[inline(always)]
fn read_resolution_changes(range: &mut RangeDecoder<'_>, layout: Layout) -> [i8; MAX_BANDS] {
    let (first_rarity, rarity) = if layout.is_transient { (2, 4) } else { (4, 5) };
    let reserved = i32::from(layout.size > 0 && range.bits_left() > first_rarity);
    let (mut flags, mut flag) = ([false; MAX_BANDS], false);
    for (band, own) in flags[..layout.bands].iter_mut().enumerate() {
        let rarity = if band == 0 { first_rarity } else { rarity };
        flag ^= range.bits_left() - reserved >= rarity && range.flag(rarity as u32);
        *own = flag;
    }
    let choices = RESOLUTION_CHANGES[layout.size][usize::from(layout.is_transient)];
    let any = usize::from(flags.contains(&true));
    let is_second = reserved == 1 && choices[0][any] != choices[1][any] && range.flag(1);
    flags.map(|flag| choices[usize::from(is_second)][usize::from(flag)])
}
