//! What a container or a first packet says of an AAC stream (ISO/IEC 14496-3, subpart 1).

use symphonia::core::io::{BitReaderLtr, FiniteBitStream, ReadBitsLtr};
use voxmill_base::Result;

use super::{PACKET_LEN, PROGRAM};
use crate::info::{damaged, unsupported};

/// By their code in a header.
pub(crate) const SAMPLE_RATES: [u32; 13] =
    [96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350];

/// Reads bits that may run out.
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

/// The channels of the program config element whose fields start at bit `position`, and the bit after it.
pub(super) fn program_at(packet: &[u8], position: usize) -> Option<(u16, usize)> {
    let mut bits = Bits::new(packet);
    bits.skip(position as u32)?;
    Some((bits.program()?, 8 * packet.len() - bits.0.bits_left() as usize))
}

/// The channels of the program config element that starts `packet`, if one does.
pub(crate) fn program_channels(packet: &[u8]) -> Option<u16> {
    packet.first().filter(|&byte| usize::from(byte >> 5) == PROGRAM)?;
    program_at(packet, 3).map(|(channels, _)| channels)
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
