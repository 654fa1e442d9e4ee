//! A frame's side information: where each granule's bits are, and how they are coded.

use voxmill_base::Result;

use crate::bits::{Bits, PADDING};
use crate::info::damaged;
use crate::mpeg::header::Header;

pub(super) const SHORT: usize = 2;

/// One channel of one granule.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Granule {
    /// The bits of its scale factors and Huffman codes.
    pub bits: usize,
    /// The pairs of lines that are coded as pairs; those after them are coded in fours.
    pub pairs: usize,
    /// In quarters of a doubling.
    pub gain: i32,
    pub window_gains: [i32; 3],
    /// Long, starting, [`SHORT`] or stopping.
    pub block_type: usize,
    /// For each of four runs of scale factors: how many, and the bits of each.
    pub runs: [(usize, u32); 4],
    /// The runs that are those of the granule before.
    pub reused: [bool; 4],
    pub preemphasis: bool,
    /// A scale factor counts this many quarters of a doubling.
    pub step: i32,
    /// The Huffman tables of the three regions of pairs, and that of the fours.
    pub tables: [usize; 3],
    pub quad_table: usize,
    /// The bands at which the second and third regions start.
    pub region_bands: [usize; 2],
}

pub(super) struct Side {
    /// How many bytes before the frame's own its coded samples start.
    pub reach_back: usize,
    pub mid_side: bool,
    /// `[granule][channel]`.
    pub granules: [[Granule; 2]; 2],
}

/// The widths in bits that depend on the version and the channels.
struct Layout {
    granules: usize,
    reach_back: u32,
    private: u32,
    reuse: u32,
    runs: u32,
}

impl Layout {
    fn of(header: &Header) -> Self {
        let channels = u32::from(header.shape.channels);
        match header.shape.frame_len {
            1152 => Self { granules: 2, reach_back: 9, private: 7 - 2 * channels, reuse: 4, runs: 4 },
            _ => Self { granules: 1, reach_back: 8, private: channels, reuse: 0, runs: 9 },
        }
    }
}

/// The two bits that say how joint stereo is coded: mid and side, then intensity.
fn joint_stereo(frame: &[u8]) -> u8 {
    if frame[3] >> 6 == 1 { frame[3] >> 4 & 3 } else { 0 }
}

/// Whether the lanes take this frame: it has no intensity stereo, and no mixed blocks.
pub(in crate::mpeg) fn is_plain(frame: &[u8], header: &Header) -> bool {
    let (layout, channels) = (Layout::of(header), usize::from(header.shape.channels));
    let Some(side) = frame.get(header.side_info()).filter(|_| header.overhead <= header.size) else {
        return false;
    };
    let first =
        (layout.reach_back + layout.private + layout.runs) as usize + layout.reuse as usize * channels + 29;
    let granule_bits = if layout.granules == 2 { 59 } else { 63 };
    let bit = |at: usize| side[at / 8] << (at % 8) >> 7;
    let mut switches = (0..layout.granules * channels).map(|index| first + index * granule_bits);
    joint_stereo(frame) & 1 == 0 && switches.all(|at| bit(at) & bit(at + 3) == 0)
}

impl Side {
    /// `frame` is whole, and [`is_plain`].
    #[inline(always)]
    pub fn parse(frame: &[u8], header: &Header) -> Result<Self> {
        let (layout, channels) = (Layout::of(header), usize::from(header.shape.channels));
        let (mut padded, side) = ([0; 32 + PADDING], &frame[header.side_info()]);
        padded[..side.len()].copy_from_slice(side);
        let bits = &mut Bits::new(&padded, 0);
        let reach_back = bits.take(layout.reach_back);
        bits.skip(layout.private);
        let reuse = [bits.take(layout.reuse), bits.take(layout.reuse * (channels as u32 - 1))];
        let mut granules = [[Granule::default(); 2]; 2];
        for (number, granule) in granules[..layout.granules].iter_mut().enumerate() {
            for (channel, reuse) in granule[..channels].iter_mut().zip(reuse) {
                *channel = Granule::parse(bits, &layout, number * reuse)?;
            }
        }
        Ok(Self { reach_back, mid_side: joint_stereo(frame) & 2 != 0, granules })
    }
}

impl Granule {
    #[inline(always)]
    fn parse(bits: &mut Bits<'_>, layout: &Layout, reuse: usize) -> Result<Self> {
        bits.refill();
        let mut granule = Self {
            bits: bits.take(12),
            pairs: bits.take(9),
            gain: bits.take(8) as i32 - 210,
            ..Self::default()
        };
        let (runs, switches) = (bits.take(layout.runs) as u32, bits.flag());
        bits.refill();
        if switches {
            granule.block_type = bits.take(3) >> 1;
            granule.tables = [bits.take(5), bits.take(5), 0];
            granule.window_gains = [(); 3].map(|()| -8 * bits.take(3) as i32);
            granule.region_bands = [if granule.block_type == SHORT { 9 } else { 8 }, usize::MAX];
        } else {
            granule.tables = [(); 3].map(|()| bits.take(5));
            let first = bits.take(4) + 1;
            granule.region_bands = [first, first + bits.take(3) + 1];
        }
        if granule.pairs > 288 || (switches && granule.block_type == 0) {
            return Err(damaged("the MP3 audio is damaged: a frame's side information is invalid"));
        }
        let is_short = granule.block_type == SHORT;
        let (counts, widths) = scale_factor_runs(layout.granules == 2, runs);
        granule.runs = std::array::from_fn(|run| (counts[usize::from(is_short)][run], widths[run]));
        granule.reused = std::array::from_fn(|run| !is_short && reuse << run & 8 != 0);
        granule.preemphasis = if layout.granules == 2 { bits.flag() } else { runs >= 500 };
        (granule.step, granule.quad_table) = (2 << bits.take(1), bits.take(1));
        Ok(granule)
    }
}

/// The lengths of the four runs in a long block and in a short one, and the bits of their factors.
#[inline(always)]
fn scale_factor_runs(is_mpeg1: bool, code: u32) -> ([[usize; 4]; 2], [u32; 4]) {
    const USUAL: [[usize; 4]; 2] = [[6, 5, 5, 5], [9; 4]];
    const MPEG1_WIDTHS: [u32; 16] = [0, 1, 2, 3, 30, 11, 12, 13, 21, 22, 23, 31, 32, 33, 42, 43];
    match code {
        _ if is_mpeg1 => {
            let digits = MPEG1_WIDTHS[code as usize];
            (USUAL, [digits / 10, digits / 10, digits % 10, digits % 10])
        }
        ..400 => (USUAL, [code / 80, code / 16 % 5, code / 4 % 4, code % 4]),
        400..500 => ([[6, 5, 7, 3], [9, 9, 12, 6]], [(code - 400) / 20, code / 4 % 5, code % 4, 0]),
        _ => ([[11, 10, 0, 0], [18, 18, 0, 0]], [(code - 500) / 3, (code - 500) % 3, 0, 0]),
    }
}
