//! One channel of an AAC packet: its windows, how each band is coded, and its spectral lines.

use std::ops::Range;

use voxmill_base::Result;

use super::codebooks::{CODEBOOKS, Codebooks};
use super::shaping::Filter;
use super::standard::Bands;
use super::{LINES, bad_packet};
use crate::bits::Bits;
use crate::huffman::POWERS;
use crate::info::unsupported;

/// The lines of each of a packet's eight short windows.
pub(super) const SHORT_LINES: usize = 128;
/// The most bands in all of a packet's groups: 15 in each of eight, or 51 in one.
pub(super) const MAX_BANDS: usize = 120;

// What a band's codebook can be besides 1 to 11, which are Huffman codes.
const ZEROS: u8 = 0;
const RESERVED: u8 = 12;
pub(super) const NOISE: u8 = 13;
/// The band is a multiple of the other channel's, with the sign changed. The next codebook keeps the sign.
pub(super) const INVERTED_COPY: u8 = 14;

/// How a packet divides its time and its spectrum.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    /// Whether the window rises in a short slope, and whether it falls in one. With both, there are eight.
    pub has_short_slopes: [bool; 2],
    /// Whether it falls as a Kaiser-Bessel window does, and not as a sine.
    pub is_kaiser: bool,
    /// The line at which each band of a window starts, and the end of the last.
    pub edges: &'static [usize],
    /// The bands that are coded.
    pub bands: usize,
    /// Successive windows may be a group, and share their bands' codebooks and gains.
    pub groups: usize,
    group_starts: [u8; 9],
}

impl Windows {
    #[inline(always)]
    pub fn read(bits: &mut Bits<'_>, all_bands: &'static Bands) -> Result<Self> {
        bits.refill();
        let (is_reserved, sequence, is_kaiser) = (bits.flag(), bits.take(2), bits.flag());
        let (has_short_slopes, is_short) = ([sequence >= 2, sequence == 1 || sequence == 2], sequence == 2);
        let (edges, bands) =
            (all_bands.edges[usize::from(is_short)], bits.take(if is_short { 4 } else { 6 }));
        let (mut groups, mut group_starts) = (1, [0, 1, 0, 0, 0, 0, 0, 0, 0]);
        for window in 1..if is_short { 8 } else { 1 } {
            groups += usize::from(!bits.flag());
            group_starts[groups] = window + 1;
        }
        if is_reserved || bands >= edges.len() {
            return Err(bad_packet("a packet's windows are not valid"));
        }
        if !is_short && bits.flag() {
            return Err(unsupported("AAC with prediction"));
        }
        Ok(Self { has_short_slopes, is_kaiser, edges, bands, groups, group_starts })
    }

    #[inline(always)]
    pub fn is_short(&self) -> bool {
        self.has_short_slopes == [true; 2]
    }

    #[inline(always)]
    fn windows(&self, group: usize) -> Range<usize> {
        self.group_starts[group].into()..self.group_starts[group + 1].into()
    }

    /// Calls `each` with a band's number over all groups and its lines in one window, in coding order.
    #[inline(always)]
    pub fn for_each_band(&self, mut each: impl FnMut(usize, Range<usize>)) {
        for group in 0..self.groups {
            for (band, edges) in (group * self.bands..).zip(self.edges[..=self.bands].windows(2)) {
                for start in self.windows(group).map(|window| window * SHORT_LINES) {
                    each(band, start + edges[0]..start + edges[1]);
                }
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Channel {
    pub windows: Windows,
    /// For each band of each group.
    pub codebooks: [u8; MAX_BANDS],
    pub gains: [f32; MAX_BANDS],
    /// One window's after another.
    pub lines: [f32; LINES],
    /// What is still to be applied to `lines`.
    pub filters: Vec<Filter>,
}

/// A line that is larger than its code says: its place, and by how many steps.
type Pulse = (usize, usize);

impl Channel {
    /// Silence.
    pub fn new() -> Self {
        let has_short_slopes = [false; 2];
        let windows = Windows {
            has_short_slopes,
            is_kaiser: false,
            edges: &[0],
            bands: 0,
            groups: 0,
            group_starts: [0; _],
        };
        Self { windows, codebooks: [ZEROS; _], gains: [0.0; _], lines: [0.0; _], filters: Vec::new() }
    }

    /// `shared` are the windows of both channels of a pair, if they have the same. `seed` makes noise.
    #[inline(always)]
    pub fn read(
        &mut self,
        bits: &mut Bits<'_>,
        bands: &'static Bands,
        shared: Option<Windows>,
        seed: &mut u32,
    ) -> Result<()> {
        let codebooks = &**CODEBOOKS;
        bits.refill();
        let level = bits.take(8) as i32;
        self.windows = shared.map_or_else(|| Windows::read(bits, bands), Ok)?;
        self.read_codebooks(bits)?;
        self.read_gains(bits, codebooks, level)?;
        let pulses = self.read_pulses(bits)?;
        Filter::read_all(bits, &self.windows, bands, &mut self.filters)?;
        bits.refill();
        if bits.flag() {
            return Err(unsupported("AAC with gain control"));
        }
        let mut coded = [0.0; LINES];
        self.read_lines(bits, codebooks, &mut coded)?;
        for (place, steps) in pulses {
            let size = POWERS[(coded[place].abs().powf(0.75).round() as usize + steps).min(POWERS.len() - 1)];
            coded[place] = if coded[place] > 0.0 { size } else { -size };
        }
        self.scale(&coded, seed);
        Ok(())
    }

    #[inline(always)]
    fn read_codebooks(&mut self, bits: &mut Bits<'_>) -> Result<()> {
        let Windows { bands, groups, .. } = self.windows;
        let (len_bits, mut sections) = (if self.windows.is_short() { 3 } else { 5 }, 0);
        for group in 0..groups {
            let mut rest = &mut self.codebooks[group * bands..][..bands];
            while !rest.is_empty() {
                bits.refill();
                let (codebook, mut len) = (bits.take(4) as u8, 0);
                while len <= rest.len() {
                    let more = bits.take(len_bits);
                    len += more;
                    if more + 1 < 1 << len_bits {
                        break;
                    }
                }
                // Sections may be empty, so only counting them ends this.
                sections += 1;
                let section = rest.split_off_mut(..len).filter(|_| codebook != RESERVED && sections <= 512);
                section.ok_or_else(|| bad_packet("a packet's sections are not valid"))?.fill(codebook);
            }
        }
        Ok(())
    }

    /// Each kind of band has a level of its own, which moves in steps of 1.5 dB.
    #[inline(always)]
    fn read_gains(&mut self, bits: &mut Bits<'_>, codebooks: &Codebooks, mut level: i32) -> Result<()> {
        let (mut noise_level, mut copy_level, mut is_first_noise) = (level + 10, 100, true);
        let bands = self.windows.groups * self.windows.bands;
        for (gain, &codebook) in self.gains[..bands].iter_mut().zip(&self.codebooks) {
            let own = match codebook {
                ZEROS => 0,
                NOISE => {
                    bits.refill();
                    let is_plain = std::mem::take(&mut is_first_noise);
                    noise_level +=
                        if is_plain { bits.take(9) as i32 - 256 } else { codebooks.read_step(bits) };
                    noise_level.clamp(0, 255)
                }
                INVERTED_COPY.. => {
                    copy_level -= codebooks.read_step(bits);
                    copy_level.clamp(0, 255)
                }
                _ => {
                    level += codebooks.read_step(bits);
                    level
                }
            };
            *gain = *codebooks.gains.get(own as usize).ok_or_else(|| bad_packet("a gain is out of range"))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn read_pulses(&self, bits: &mut Bits<'_>) -> Result<Vec<Pulse>> {
        bits.refill();
        let mut pulses = Vec::new();
        if bits.flag() {
            let (count, band) = (1 + bits.take(2), bits.take(6));
            let mut place = self.windows.edges.get(band).copied().unwrap_or(LINES);
            for _ in 0..count {
                place += bits.take(5);
                pulses.push((place, bits.take(4)));
            }
            if place >= LINES || self.windows.is_short() {
                return Err(bad_packet("a pulse is out of place"));
            }
        }
        Ok(pulses)
    }

    /// Fills `coded` in coding order, without the gains. Bands of one codebook are read in one run.
    #[inline(always)]
    fn read_lines(&self, bits: &mut Bits<'_>, codebooks: &Codebooks, mut coded: &mut [f32]) -> Result<()> {
        let Windows { edges, bands, groups, .. } = self.windows;
        for group in 0..groups {
            let mut band = 0;
            for section in self.codebooks[group * bands..][..bands].chunk_by(|a, b| a == b) {
                let len = (edges[band + section.len()] - edges[band]) * self.windows.windows(group).len();
                let lines = coded.split_off_mut(..len).expect("the groups have 1,024 lines at most");
                codebooks
                    .read_lines(bits, section[0], lines)
                    .ok_or_else(|| bad_packet("a line is too large"))?;
                band += section.len();
            }
        }
        Ok(())
    }

    /// Puts the coded lines in their places with their gains, and makes the noise.
    #[inline(always)]
    fn scale(&mut self, coded: &[f32; LINES], seed: &mut u32) {
        let Self { windows, codebooks, gains, lines, .. } = self;
        let mut coded = coded.as_chunks::<4>().0.iter();
        lines.fill(0.0);
        windows.for_each_band(
            #[inline(always)]
            |band, place| {
                let (lines, gain) = (&mut lines[place], gains[band]);
                // Every band has a multiple of four lines.
                for (lines, coded) in lines.as_chunks_mut().0.iter_mut().zip(&mut coded) {
                    *lines = coded.map(|line| line * gain);
                }
                if codebooks[band] == NOISE {
                    fill_with_noise(lines, gain, seed);
                }
            },
        );
    }
}

/// `length` is the square root of the noise's energy.
fn fill_with_noise(lines: &mut [f32], length: f32, seed: &mut u32) {
    let mut energy = 0.0;
    for line in lines.iter_mut() {
        *seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        *line = *seed as i32 as f32;
        energy += *line * *line;
    }
    let scale = length / energy.sqrt();
    lines.iter_mut().for_each(|line| *line *= scale);
}
