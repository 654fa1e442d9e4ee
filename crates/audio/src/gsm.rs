//! GSM 06.10 full-rate speech (ETSI EN 300 961, section 5.3), in WAV files and in bare `.gsm` files.
//!
//! The standard fixes every rounding step, so all decoders give the same samples.

use std::sync::Arc;

use voxmill_base::Result;
use voxmill_store::Blob;

use crate::AudioInfo;
use crate::info::{cut_short, damaged, unsupported};
use crate::sink::Sink;
use crate::stream::{Opened, Scratch, Stream};
use crate::wav::{Data, Format};

/// The format tag in a WAV header.
pub(crate) const WAV_TAG: u64 = 0x31;

const FRAME_LEN: usize = 160;
const SUBFRAME_LEN: usize = 40;
/// The longest pitch lag.
const HISTORY_LEN: usize = 120;
/// The first four bits of each frame of a bare file.
const SIGNATURE: u8 = 0xd;
/// The samples decoded before a segment, over which the pitch predictor forgets where it began.
const PRE_ROLL: u64 = 16_000;
const BLOCKS_PER_FETCH: u64 = 1024;

/// For each log area ratio: its bits, and the offset and inverse slope of its quantiser.
const AREA_RATIOS: [(u32, i16, i16); 8] = [
    (6, 0, 13107),
    (6, 0, 13107),
    (5, 2048, 13107),
    (5, -2560, 13107),
    (4, 94, 19223),
    (4, -1792, 17476),
    (3, -341, 31454),
    (3, -1144, 29708),
];
const PITCH_GAINS: [i16; 4] = [3277, 11469, 21299, 32767];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Packing {
    /// Two frames in 65 bytes, from the lowest bit up.
    Wav,
    /// The signature and one frame in 33 bytes, from the highest bit down.
    Bare,
}

impl Packing {
    /// The bytes and the samples in a block.
    fn block(self) -> (u64, u64) {
        if self == Self::Wav { (65, 320) } else { (33, 160) }
    }
}

struct Gsm {
    blob: Arc<Blob>,
    offset: u64,
    packing: Packing,
}

pub(crate) fn open_wav(blob: &Arc<Blob>, format: &Format, data: Data) -> Result<Opened> {
    let (block_bytes, block_len) = Packing::Wav.block();
    if (format.channels, format.block_bytes) != (1, block_bytes) {
        return Err(unsupported("GSM 06.10 that is not mono in blocks of 65 bytes"));
    }
    let [expected, present] = [data.expected, data.present].map(|bytes| bytes / block_bytes * block_len);
    if present < expected {
        return Err(cut_short(expected, present));
    }
    let stream = Gsm { blob: Arc::clone(blob), offset: data.offset, packing: Packing::Wav };
    Ok((AudioInfo::new("gsm_ms", format.sample_rate, 1, expected)?, Box::new(stream)))
}

/// Opens a file with no header, if it starts with at least 16 frames that have the signature.
pub(crate) fn open_bare(blob: &Arc<Blob>) -> Result<Option<Opened>> {
    let ((block_bytes, block_len), head) = (Packing::Bare.block(), blob.head());
    let mut first_bytes = head.iter().step_by(block_bytes as usize).take(31);
    // The silence of raw A-law has the signature in every byte.
    let is_constant = head.iter().all(|byte| byte >> 4 == SIGNATURE || byte >> 4 == SIGNATURE ^ 8);
    if first_bytes.len() < 16 || is_constant || !first_bytes.all(|byte| byte >> 4 == SIGNATURE) {
        return Ok(None);
    }
    let size = blob.size()?;
    let len = size / block_bytes * block_len;
    if size % block_bytes != 0 {
        return Err(cut_short(len + block_len, len));
    }
    let stream = Gsm { blob: Arc::clone(blob), offset: 0, packing: Packing::Bare };
    Ok(Some((AudioInfo::new("gsm", 8000, 1, len)?, Box::new(stream))))
}

impl Stream for Gsm {
    fn decode(&mut self, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()> {
        let (block_bytes, block_len) = self.packing.block();
        let start = sink.position().saturating_sub(PRE_ROLL) / block_len;
        let end = (sink.position() + sink.remaining() as u64).div_ceil(block_len);
        let (mut synthesis, mut position) = (Synthesis::new(), (start * block_len) as i64);
        for first in (start..end).step_by(BLOCKS_PER_FETCH as usize) {
            let offset = |block: u64| self.offset + block * block_bytes;
            let range = offset(first)..offset(end.min(first + BLOCKS_PER_FETCH));
            for block in scratch.fetched.load(&self.blob, range)?.chunks_exact(block_bytes as usize) {
                let mut fields = Fields { block, bit: 0, packing: self.packing };
                if self.packing == Packing::Bare && fields.take(4) != i16::from(SIGNATURE) {
                    return Err(damaged(format!("the GSM audio is damaged at sample {position}")));
                }
                for _ in 0..block_len as usize / FRAME_LEN {
                    sink.push_interleaved(position, &synthesis.frame(&mut fields));
                    position += FRAME_LEN as i64;
                }
            }
        }
        Ok(())
    }
}

struct Fields<'a> {
    block: &'a [u8],
    bit: u32,
    packing: Packing,
}

impl Fields<'_> {
    /// The next field, of at most 8 bits.
    fn take(&mut self, count: u32) -> i16 {
        let (byte, shift) = (self.bit as usize / 8, self.bit % 8);
        let pair = [self.block[byte], self.block.get(byte + 1).copied().unwrap_or(0)];
        self.bit += count;
        let value = match self.packing {
            Packing::Wav => u16::from_le_bytes(pair) >> shift,
            Packing::Bare => u16::from_be_bytes(pair) >> (16 - shift - count),
        };
        (value & ((1 << count) - 1)) as i16
    }
}

/// The rounded product of two fractions of 15 bits.
fn scale(a: i16, b: i16) -> i16 {
    ((i32::from(a) * i32::from(b) + (1 << 14)) >> 15).min(i16::MAX.into()) as i16
}

/// What the decoder carries from one frame to the next.
struct Synthesis {
    /// The end of the last frame's excitation, then this frame's.
    excitation: [i16; HISTORY_LEN + FRAME_LEN],
    lag: usize,
    area_ratios: [i16; 8],
    lattice: [i16; 9],
    emphasis: i16,
}

impl Synthesis {
    fn new() -> Self {
        Self { excitation: [0; _], lag: SUBFRAME_LEN, area_ratios: [0; _], lattice: [0; _], emphasis: 0 }
    }

    fn frame(&mut self, fields: &mut Fields<'_>) -> [f32; FRAME_LEN] {
        let new = AREA_RATIOS.map(|(bits, offset, slope)| {
            let code = (fields.take(bits) - (1 << (bits - 1))) << 10;
            scale(slope, code.saturating_sub(2 * offset)).saturating_mul(2)
        });
        let old = std::mem::replace(&mut self.area_ratios, new);
        self.excitation.copy_within(FRAME_LEN.., 0);
        for start in (HISTORY_LEN..HISTORY_LEN + FRAME_LEN).step_by(SUBFRAME_LEN) {
            self.excite(fields, start);
        }
        // The filter moves from the last frame's shape to this one's in three steps.
        let mut out = [0.0; FRAME_LEN];
        for (step, span) in [0..13, 13..27, 27..40, 40..FRAME_LEN].into_iter().enumerate() {
            let reflections = std::array::from_fn(|index| {
                let (old, new) = (old[index], new[index]);
                let quarters = (old >> 2) + (new >> 2);
                reflection([quarters + (old >> 1), (old >> 1) + (new >> 1), quarters + (new >> 1), new][step])
            });
            for index in span {
                out[index] =
                    f32::from(self.filter(self.excitation[HISTORY_LEN + index], &reflections)) / 32768.0;
            }
        }
        out
    }

    /// Fills the subframe at `start` with an echo of the past excitation, plus 13 coded pulses.
    fn excite(&mut self, fields: &mut Fields<'_>, start: usize) {
        let lag = fields.take(7) as usize;
        if (SUBFRAME_LEN..=HISTORY_LEN).contains(&lag) {
            self.lag = lag;
        }
        let gain = PITCH_GAINS[fields.take(2) as usize];
        for index in start..start + SUBFRAME_LEN {
            self.excitation[index] = scale(gain, self.excitation[index - self.lag]);
        }
        let (grid, peak) = (fields.take(2) as usize, fields.take(6));
        // The peak is a small float. Its mantissa is normalised to 8..16.
        let mut exponent = ((peak >> 3) - 1).max(0);
        let mut mantissa = peak - (exponent << 3);
        while mantissa < 8 {
            (mantissa, exponent) = (mantissa << 1 | 1, exponent - 1);
        }
        let (factor, shift) = (((i32::from(mantissa) + 1) * 2048 - 1) as i16, 6 - exponent);
        for sample in self.excitation[start + grid..].iter_mut().step_by(3).take(13) {
            let pulse = scale(factor, (2 * fields.take(3) - 7) << 12);
            *sample = sample.saturating_add(pulse.saturating_add(1 << shift >> 1) >> shift);
        }
    }

    /// One sample through the vocal tract's lattice filter, and de-emphasis.
    fn filter(&mut self, mut sample: i16, reflections: &[i16; 8]) -> i16 {
        for (stage, &reflection) in reflections.iter().enumerate().rev() {
            sample = sample.saturating_sub(scale(reflection, self.lattice[stage]));
            self.lattice[stage + 1] = self.lattice[stage].saturating_add(scale(reflection, sample));
        }
        self.lattice[0] = sample;
        self.emphasis = sample.saturating_add(scale(self.emphasis, 28180));
        self.emphasis.saturating_mul(2) & !7
    }
}

/// The reflection coefficient of a log area ratio.
fn reflection(area_ratio: i16) -> i16 {
    let magnitude = match area_ratio.saturating_abs() {
        small @ ..11059 => small << 1,
        middle @ ..20070 => middle + 11059,
        large => (large >> 2).saturating_add(26112),
    };
    magnitude * area_ratio.signum()
}
