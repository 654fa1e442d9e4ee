//! What Symphonia's AAC decoder leaves to its caller: the configuration, the encoder's delay, and
//! telling HE-AAC from the AAC-LC that it is built on (ISO/IEC 14496-3, subparts 1 and 4).

use symphonia::core::codecs::audio::well_known::CODEC_ID_AAC;
use symphonia::core::io::{BitReaderLtr, FiniteBitStream, ReadBitsLtr};
use voxmill_base::Result;

use crate::codec::{Codec, parameters};
use crate::info::{damaged, unsupported};

/// Samples per channel in a packet.
pub(crate) const PACKET_LEN: u64 = 1024;
/// The packets that [`require_low_complexity`] should see. An encoder's first few may be bare silence.
pub(crate) const CHECKED_PACKETS: usize = 4;
/// By their code in a header.
pub(crate) const SAMPLE_RATES: [u32; 13] =
    [96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350];

// The ids of a packet's elements.
const DATA: u32 = 4;
const PROGRAM: u32 = 5;
const FILL: u32 = 6;
const END: u32 = 7;

struct Bits<'a>(BitReaderLtr<'a>);

impl<'a> Bits<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self(BitReaderLtr::new(bytes))
    }

    fn take(&mut self, count: u32) -> Option<u32> {
        self.0.read_bits_leq32(count).ok()
    }

    fn skip(&mut self, count: u32) -> Option<()> {
        self.0.ignore_bits(count).ok()
    }

    /// Skips a field of `count` bits that is there only if the next bit is set.
    fn skip_optional(&mut self, count: u32) -> Option<()> {
        let is_present = self.take(1)?;
        self.skip(is_present * count)
    }

    /// Reads a program config element, and returns its number of channels.
    fn program(&mut self) -> Option<u16> {
        self.skip(10)?;
        let speakers = self.take(4)? + self.take(4)? + self.take(4)?;
        let (subwoofers, data, couplings) = (self.take(2)?, self.take(3)?, self.take(4)?);
        [4, 4, 3].into_iter().try_for_each(|mixdown| self.skip_optional(mixdown))?;
        let mut channels = subwoofers;
        for _ in 0..speakers {
            // The top bit marks a pair.
            channels += 1 + (self.take(5)? >> 4);
        }
        self.skip(4 * (subwoofers + data) + 5 * couplings)?;
        self.0.realign();
        let comment_bytes = self.take(8)?;
        self.skip(8 * comment_bytes).map(|()| channels as u16)
    }

    /// The bytes in the fill element whose id has just been read.
    fn fill_bytes(&mut self) -> Option<u32> {
        match self.take(4)? {
            15 => Some(14 + self.take(8)?),
            count => Some(count),
        }
    }
}

/// The sample rate and channels in an `AudioSpecificConfig`, if it is AAC-LC's.
pub(crate) fn read_config(config: &[u8]) -> Result<(u32, u16)> {
    let mut bits = Bits::new(config);
    let bad = || damaged("the AAC configuration is missing or damaged");
    match bits.take(5).ok_or_else(bad)? {
        2 => {}
        1 => return Err(unsupported("AAC Main")),
        4 => return Err(unsupported("AAC-LTP")),
        5 | 29 => return Err(unsupported("HE-AAC")),
        23 => return Err(unsupported("AAC-LD")),
        31 => return Err(unsupported("AAC-ELD or xHE-AAC")),
        other => return Err(unsupported(format!("MPEG-4 audio of object type {other}"))),
    }
    let mut read = || {
        let sample_rate = match bits.take(4)? {
            15 => bits.take(24)?,
            code => *SAMPLE_RATES.get(code as usize)?,
        };
        let (layout, is_short) = (bits.take(4)?, bits.take(1)? == 1);
        bits.skip_optional(14)?;
        bits.skip(1)?;
        let channels = if layout == 0 { bits.program().unwrap_or(0) } else { layout as u16 };
        Some((sample_rate, channels, is_short))
    };
    match read().ok_or_else(bad)? {
        (.., true) => Err(unsupported("AAC with packets of 960 samples")),
        (sample_rate, channels, _) => Ok((sample_rate, require_mono_or_stereo(channels)?)),
    }
}

pub(crate) fn require_mono_or_stereo(channels: u16) -> Result<u16> {
    match channels {
        0 => Err(unsupported("AAC that does not state its channels")),
        1 | 2 => Ok(channels),
        _ => Err(unsupported("AAC with more than two channels")),
    }
}

/// The channels of the program config element that starts `packet`, if one does, and the rest.
pub(crate) fn split_program(packet: &[u8]) -> Option<(u16, &[u8])> {
    let mut bits = Bits::new(packet);
    bits.take(3).filter(|&id| id == PROGRAM)?;
    let channels = bits.program()?;
    Some((channels, &packet[packet.len() - bits.0.bits_left() as usize / 8..]))
}

/// The samples to drop from a stream whose container does not say. As in FFmpeg, that is one
/// packet's if FAAC has signed the first, at whatever bit, and otherwise none.
pub(crate) fn delay(first_packet: &[u8]) -> u64 {
    let is_signed = (0..8).any(|shift| {
        let bytes =
            first_packet.windows(2).map(|pair| (u16::from_be_bytes([pair[0], pair[1]]) >> shift) as u8);
        memchr::memmem::find(&bytes.collect::<Vec<_>>(), b"libfaac ").is_some()
    });
    if is_signed { PACKET_LEN } else { 0 }
}

/// Fails if `packet` is HE-AAC, which headers often call AAC-LC. Decoding it as that would give the
/// lower half of the spectrum at half the rate.
///
/// The upper half is in a fill element after the channels' data, whose size only decoding tells. So
/// this looks for bits that read as such an element and lead to the packet's end. They really are
/// one if the packet still decodes when it is ended just before them.
pub(crate) fn require_low_complexity(packet: &[u8], sample_rate: u32, channels: u16) -> Result<()> {
    // The largest packet that the standard allows for two channels.
    let packet = &packet[..packet.len().min(1536)];
    for (byte, window) in packet.windows(2).enumerate() {
        let window = u32::from(u16::from_be_bytes([window[0], window[1]]));
        for bit in (0..8).filter(|bit| window >> (13 - bit) & 7 == FILL) {
            if is_band_replication(&packet[byte..], bit) != Some(true) {
                continue;
            }
            let end = (window & !(0xffff >> bit) | END << (13 - bit)) as u16;
            let shortened = [&packet[..byte], &end.to_be_bytes()].concat();
            let decode = |packet: &[u8]| {
                let mut codec = Codec::new(&parameters(CODEC_ID_AAC, sample_rate, channels)).ok()?;
                codec.decode(packet, channels).ok().map(<[_]>::to_vec)
            };
            if decode(&shortened).is_some_and(|samples| Some(samples) == decode(packet)) {
                return Err(unsupported("HE-AAC"));
            }
        }
    }
    Ok(())
}

/// Whether the fill element at `bit` holds spectral band replication, with no audio after it.
fn is_band_replication(bytes: &[u8], bit: u32) -> Option<bool> {
    let mut bits = Bits::new(bytes);
    bits.skip(bit + 3)?;
    let mut rest = (8 * bits.fill_bytes()?).checked_sub(4)?;
    bits.take(4).filter(|kind| matches!(kind, 13 | 14))?;
    loop {
        bits.skip(rest)?;
        rest = 8 * match bits.take(3)? {
            FILL => bits.fill_bytes()?,
            DATA => {
                let (is_aligned, count) = (bits.take(5)? & 1 == 1, bits.take(8)?);
                let count = count + if count == 255 { bits.take(8)? } else { 0 };
                if is_aligned {
                    bits.0.realign();
                }
                count
            }
            END => {
                bits.0.realign();
                let padding = &bytes[bytes.len() - bits.0.bits_left() as usize / 8..];
                return Some(padding.iter().all(|&byte| byte == 0));
            }
            _ => return None,
        };
    }
}
