//! Opus packets, set up from an `OpusHead` (RFC 7845, section 5.1).
//!
//! [`Opus`] decodes any stream at 48 kHz, through `opus-pure`. [`wideband`] decodes the usual ones at 16 kHz,
//! several times faster.

mod celt;
mod framing;
mod range;
mod silk;
#[cfg(test)]
mod tests;
mod wideband;

use opus_pure::OpusDecoder;
use voxmill_base::{Result, panics};

pub(crate) use self::framing::packet_len;
use self::framing::{MAX_PACKET_LEN, take_delimited};
pub(crate) use self::wideband::{WIDEBAND_RATE, decode_wideband};
use crate::info::{damaged, unsupported};

/// Opus counts its samples at this rate, whatever went into the encoder.
pub(crate) const SAMPLE_RATE: u32 = 48_000;
/// The samples decoded before a segment. Six times what RFC 7845 asks for: speech modes converge slowly.
pub(crate) const PRE_ROLL: u64 = 24_000;
/// In a mapping, a channel that no stream feeds.
const SILENT: u8 = 255;

/// The decoded samples before the first that counts.
pub(crate) fn pre_skip(head: &[u8]) -> u16 {
    head.get(10..12).map_or(0, |field| u16::from_le_bytes([field[0], field[1]]))
}

/// The rate at which libsndfile decodes: the lowest that Opus offers and that holds the encoder's input.
pub(crate) fn sndfile_rate(head: &[u8]) -> u32 {
    let input_rate = head.get(12..16).map_or(0, |field| crate::pcm::integer(field, false));
    [8000, 12_000, 16_000, 24_000].into_iter().find(|&rate| u64::from(rate) >= input_rate).unwrap_or(48_000)
}

/// Fails if `packet` is an `OpusHead` whose channels are not speakers.
pub(crate) fn require_speakers(packet: &[u8]) -> Result<()> {
    match packet.strip_prefix(b"OpusHead").and_then(|fields| fields.get(10)) {
        Some(family @ 2..) => Err(unsupported(format!("Opus with channel mapping family {family}"))),
        _ => Ok(()),
    }
}

/// What an `OpusHead` says of the channels.
struct Header {
    /// Each stream's channels: one or two.
    streams: Vec<usize>,
    /// For each output channel, its number among the streams' channels.
    mapping: Vec<u8>,
    gain: f32,
}

impl Header {
    fn parse(head: &[u8]) -> Option<Self> {
        let (fixed, table) = head.split_first_chunk::<19>()?;
        let channels = usize::from(fixed[9]);
        let (streams, coupled, mapping) = match (fixed[18], table) {
            (0, _) => (1, u8::from(channels == 2), &[0, 1][..]),
            (_, [streams, coupled, mapping @ ..]) => (*streams, *coupled, mapping),
            _ => return None,
        };
        let (mapping, fed) = (mapping.get(..channels)?, streams.checked_add(coupled)?);
        if streams == 0 || coupled > streams || mapping.iter().any(|&from| from >= fed && from != SILENT) {
            return None;
        }
        // Family 1 has Vorbis's order of speakers; every other format here has WAV's.
        let order: &[usize] = match (fixed[18], channels) {
            (1, 3) => &[0, 2, 1],
            (1, 5) => &[0, 2, 1, 3, 4],
            (1, 6) => &[0, 2, 1, 5, 3, 4],
            (1, 7) => &[0, 2, 1, 6, 5, 3, 4],
            (1, 8) => &[0, 2, 1, 7, 5, 6, 3, 4],
            _ => &[],
        };
        let decibels = f32::from(i16::from_le_bytes([fixed[16], fixed[17]])) / 256.0;
        Some(Self {
            streams: (0..streams).map(|index| 1 + usize::from(index < coupled)).collect(),
            mapping: (0..channels).map(|channel| mapping[*order.get(channel).unwrap_or(&channel)]).collect(),
            gain: 10f32.powf(decibels / 20.0),
        })
    }

    fn amplify(&self, samples: &mut [f32]) {
        if self.gain != 1.0 {
            samples.iter_mut().for_each(|sample| *sample *= self.gain);
        }
    }
}

/// A packet has a part for each stream. The library's own decoder of several streams assumes the
/// usual mapping, and does not read the header's.
pub(crate) struct Opus {
    header: Header,
    decoders: Vec<OpusDecoder>,
    decoded: Vec<f32>,
    planes: Vec<Vec<f32>>,
}

impl Opus {
    pub fn new(head: &[u8]) -> Result<Self> {
        Self::from_head(head).ok_or_else(|| damaged("the Opus header is damaged"))
    }

    fn from_head(head: &[u8]) -> Option<Self> {
        let header = Header::parse(head)?;
        let decoders = header.streams.iter().map(|&width| OpusDecoder::new(SAMPLE_RATE as i32, width).ok());
        Some(Self {
            decoders: decoders.collect::<Option<_>>()?,
            decoded: vec![0.0; 2 * MAX_PACKET_LEN],
            planes: vec![Vec::new(); header.mapping.len()],
            header,
        })
    }

    /// One packet, as `[channel][sample]`.
    pub fn decode(&mut self, packet: &[u8]) -> Result<&[Vec<f32>]> {
        let decoded = panics::contain(|| self.decode_streams(packet)).flatten();
        decoded.map(|()| &self.planes[..]).ok_or_else(|| damaged("the Opus audio is damaged"))
    }

    fn decode_streams(&mut self, mut packet: &[u8]) -> Option<()> {
        let (last, mut first_channel) = (self.decoders.len() - 1, 0);
        for (index, (decoder, width)) in self.decoders.iter_mut().zip(&self.header.streams).enumerate() {
            let part = if index < last { &take_delimited(&mut packet)? } else { packet };
            // An empty packet would ask for audio to be made up.
            let len =
                decoder.decode(part.first().and(Some(part))?, MAX_PACKET_LEN, &mut self.decoded).ok()?;
            for (plane, &from) in self.planes.iter_mut().zip(&self.header.mapping) {
                if index == 0 {
                    plane.resize(len, 0.0);
                } else if plane.len() != len {
                    return None;
                }
                if let Some(channel) = usize::from(from).checked_sub(first_channel).filter(|at| at < width) {
                    let rows = self.decoded.chunks_exact(*width);
                    plane.iter_mut().zip(rows).for_each(|(sample, row)| *sample = row[channel]);
                    self.header.amplify(plane);
                }
            }
            first_channel += *width;
        }
        Some(())
    }
}
