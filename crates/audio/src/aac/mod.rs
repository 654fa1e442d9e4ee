//! Decodes AAC-LC in mono or stereo (ISO/IEC 14496-3, subpart 4).
//!
//! A packet is a list of elements. Those with audio hold one or two [`channel`]s of 1,024 spectral lines,
//! which [`synthesis`] turns into as many samples. [`config`] reads what containers say of a stream.

mod channel;
mod codebooks;
mod config;
mod shaping;
mod standard;
mod stereo;
mod synthesis;
#[cfg(test)]
mod tests;

use fearless_simd::{Level, dispatch, prelude::*};
use voxmill_base::{Error, ErrorKind, Result};

use self::channel::{Channel, Windows};
pub(crate) use self::config::{SAMPLE_RATES, delay, program_channels, read_config, require_mono_or_stereo};
use self::standard::{BANDS, Bands};
use self::stereo::MidSide;
use self::synthesis::Synthesis;
use crate::bits::Bits;
use crate::info::{damaged, unsupported};

/// Samples per channel in a packet.
pub(crate) const PACKET_LEN: u64 = LINES as u64;
/// The packets that [`require_low_complexity`] should see. An encoder's first few may be bare silence.
pub(crate) const CHECKED_PACKETS: usize = 4;
const LINES: usize = 1024;
/// An element is read before it is known to fit its packet. None can be longer than this.
const OVERRUN_BYTES: usize = 1 << 14;

// The ids of a packet's elements.
const SINGLE: usize = 0;
const PAIR: usize = 1;
const SUBWOOFER: usize = 3;
const DATA: usize = 4;
const PROGRAM: usize = 5;
const FILL: usize = 6;
const END: usize = 7;

fn bad_packet(fault: &str) -> Error {
    damaged(format!("the AAC audio is damaged: {fault}"))
}

/// Decodes the packets of one stream, in order.
pub(crate) struct Aac {
    level: Level,
    reader: Reader,
    syntheses: Vec<Synthesis>,
    planes: Vec<Vec<f32>>,
}

impl Aac {
    pub fn new(level: Level, sample_rate: u32, channels: u16) -> Self {
        let syntheses = (0..channels).map(|_| Synthesis::new()).collect();
        let planes = vec![vec![0.0; LINES]; channels.into()];
        Self { level, reader: Reader::new(sample_rate, channels), syntheses, planes }
    }

    /// One packet, as `[channel][sample]`.
    pub fn decode(&mut self, packet: &[u8]) -> Result<&[Vec<f32>]> {
        dispatch!(self.level, simd => self.run(simd, packet))?;
        Ok(&self.planes)
    }

    #[inline(always)]
    fn run<S: Simd>(&mut self, simd: S, packet: &[u8]) -> Result<()> {
        self.reader.read(packet)?;
        let channels = self.reader.channels.iter_mut().zip(&mut self.syntheses);
        for ((channel, synthesis), plane) in channels.zip(&mut self.planes) {
            channel.filters.iter().for_each(|filter| filter.apply(simd, &mut channel.lines));
            synthesis.run(simd, channel, plane);
            // Valid fields can ask for gains that no float holds.
            if !plane.iter().fold(true, |is_sane, sample| is_sane & (sample.abs() < 1e18)) {
                return Err(bad_packet("a packet is absurdly loud"));
            }
        }
        Ok(())
    }
}

/// Fails if `packet` is HE-AAC, which headers often call AAC-LC. Decoding it as that would give the
/// lower half of the spectrum at half the rate. Damage is left for decoding to find.
pub(crate) fn require_low_complexity(packet: &[u8], sample_rate: u32, channels: u16) -> Result<()> {
    match Reader::new(sample_rate, channels).read(packet) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Err(error),
        _ => Ok(()),
    }
}

/// Turns packets into spectral lines.
struct Reader {
    bands: &'static Bands,
    channels: Vec<Channel>,
    /// The state of the generator that fills bands with noise.
    seed: u32,
    /// The packet, then at least [`OVERRUN_BYTES`].
    padded: Vec<u8>,
}

impl Reader {
    fn new(sample_rate: u32, channels: u16) -> Self {
        let bands = BANDS.iter().find(|bands| sample_rate >= bands.lowest_rate).expect("the last takes any");
        // With FFmpeg's seed, the noise is FFmpeg's too.
        Self { bands, channels: vec![Channel::new(); channels.into()], seed: 0x1f2e_3d4c, padded: Vec::new() }
    }

    #[inline(always)]
    fn read(&mut self, packet: &[u8]) -> Result<()> {
        let Self { bands, channels, seed, padded } = self;
        padded.resize(padded.len().max(packet.len() + OVERRUN_BYTES), 0);
        padded[..packet.len()].copy_from_slice(packet);
        let (mut position, mut read, end) = (0, 0, 8 * packet.len());
        while position + 3 <= end {
            let bits = &mut Bits::new(padded, position);
            let skipped_bytes = match bits.take(3) {
                id @ (SINGLE | SUBWOOFER | PAIR) => {
                    let own = read..read + 1 + usize::from(id == PAIR);
                    read = own.end;
                    bits.skip(4);
                    read_channels(bits, bands, seed, channels.get_mut(own).ok_or_else(other_channels)?)?;
                    0
                }
                DATA => {
                    let (is_aligned, count) = (bits.take(5) & 1 == 1, bits.take(8));
                    let count = count + if count == 255 { bits.take(8) } else { 0 };
                    bits.skip(if is_aligned { bits.position().wrapping_neg() as u32 % 8 } else { 0 });
                    count
                }
                PROGRAM => {
                    let program = config::program_at(packet, bits.position());
                    position = program.ok_or_else(|| bad_packet("a packet ends early"))?.1;
                    continue;
                }
                FILL => {
                    let count = bits.take(4);
                    let count = if count == 15 { 14 + bits.take(8) } else { count };
                    // The upper half of HE-AAC's spectrum is in a fill element after the channels.
                    if count > 0 && read > 0 && matches!(bits.buffer >> 60, 13 | 14) {
                        return Err(unsupported("HE-AAC"));
                    }
                    count
                }
                END => break,
                _ => return Err(unsupported("AAC with coupled channels")),
            };
            position = bits.position() + 8 * skipped_bytes;
            if position > end {
                return Err(bad_packet("a packet ends early"));
            }
        }
        if read == 0 {
            channels.fill(Channel::new());
        } else if read < channels.len() {
            return Err(other_channels());
        }
        Ok(())
    }
}

fn other_channels() -> Error {
    unsupported("audio whose number of channels changes mid-stream")
}

/// Reads an element of one channel or two.
#[inline(always)]
fn read_channels(
    bits: &mut Bits<'_>,
    bands: &'static Bands,
    seed: &mut u32,
    own: &mut [Channel],
) -> Result<()> {
    let shared = if own.len() == 2 && bits.flag() { Some(Windows::read(bits, bands)?) } else { None };
    let mid_side = shared.as_ref().map(|windows| MidSide::read(bits, windows)).transpose()?;
    for channel in own.iter_mut() {
        channel.read(bits, bands, shared, seed)?;
    }
    if let (Some(mid_side), [left, right]) = (mid_side, own) {
        mid_side.apply(left, right);
    }
    Ok(())
}
