//! Opus packets, set up from an `OpusHead` (RFC 7845, section 5.1).

use opus_pure::OpusDecoder;
use voxmill_base::{Result, panics};

use crate::info::{damaged, unsupported};

/// Opus is always decoded at this rate, whatever went into the encoder.
pub(crate) const SAMPLE_RATE: u32 = 48_000;
/// The samples decoded before a segment. Six times what RFC 7845 asks for: speech modes converge slowly.
pub(crate) const PRE_ROLL: u64 = 24_000;
/// 120 ms.
const MAX_PACKET_LEN: usize = 5760;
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

/// The samples in a packet, from its table of contents (RFC 6716, section 3.1).
pub(crate) fn packet_len(packet: &[u8]) -> Option<u64> {
    let config = usize::from(packet.first()? >> 3);
    let frame_len = match config {
        ..12 => [480, 960, 1920, 2880][config % 4],
        12..16 => 480 << (config % 2),
        _ => 120 << (config % 4),
    };
    let frames = match packet[0] & 3 {
        0 => 1,
        1 | 2 => 2,
        _ => packet.get(1)? & 0x3f,
    };
    Some(frame_len * u64::from(frames)).filter(|len| (1..=MAX_PACKET_LEN as u64).contains(len))
}

/// Fails if `packet` is an `OpusHead` whose channels are not speakers.
pub(crate) fn require_speakers(packet: &[u8]) -> Result<()> {
    match packet.strip_prefix(b"OpusHead").and_then(|fields| fields.get(10)) {
        Some(family @ 2..) => Err(unsupported(format!("Opus with channel mapping family {family}"))),
        _ => Ok(()),
    }
}

/// A packet has a part for each stream. The library's own decoder of several streams assumes the
/// usual mapping, and does not read the header's.
pub(crate) struct Opus {
    /// Each with its one or two channels.
    streams: Vec<(OpusDecoder, usize)>,
    /// For each output channel, its number among the streams' channels.
    mapping: Vec<u8>,
    gain: f32,
    decoded: Vec<f32>,
    planes: Vec<Vec<f32>>,
}

impl Opus {
    pub fn new(head: &[u8]) -> Result<Self> {
        Self::from_head(head).ok_or_else(|| damaged("the Opus header is damaged"))
    }

    fn from_head(head: &[u8]) -> Option<Self> {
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
        let stream = |index| {
            let width = 1 + usize::from(index < coupled);
            Some((OpusDecoder::new(SAMPLE_RATE as i32, width).ok()?, width))
        };
        let decibels = f32::from(i16::from_le_bytes([fixed[16], fixed[17]])) / 256.0;
        Some(Self {
            streams: (0..streams).map(stream).collect::<Option<_>>()?,
            mapping: (0..channels).map(|channel| mapping[*order.get(channel).unwrap_or(&channel)]).collect(),
            gain: 10f32.powf(decibels / 20.0),
            decoded: vec![0.0; 2 * MAX_PACKET_LEN],
            planes: vec![Vec::new(); channels],
        })
    }

    /// One packet, as `[channel][sample]`.
    pub fn decode(&mut self, packet: &[u8]) -> Result<&[Vec<f32>]> {
        let decoded = panics::contain(|| self.decode_streams(packet)).flatten();
        decoded.map(|()| &self.planes[..]).ok_or_else(|| damaged("the Opus audio is damaged"))
    }

    fn decode_streams(&mut self, mut packet: &[u8]) -> Option<()> {
        let (last, mut first_channel) = (self.streams.len() - 1, 0);
        for (index, (decoder, width)) in self.streams.iter_mut().enumerate() {
            let part = if index < last { &take_delimited(&mut packet)? } else { packet };
            // An empty packet would ask for audio to be made up.
            let len =
                decoder.decode(part.first().and(Some(part))?, MAX_PACKET_LEN, &mut self.decoded).ok()?;
            for (plane, &from) in self.planes.iter_mut().zip(&self.mapping) {
                if index == 0 {
                    plane.resize(len, 0.0);
                } else if plane.len() != len {
                    return None;
                }
                if let Some(channel) = usize::from(from).checked_sub(first_channel).filter(|at| at < width) {
                    let rows = self.decoded.chunks_exact(*width);
                    plane.iter_mut().zip(rows).for_each(|(sample, row)| *sample = row[channel] * self.gain);
                }
            }
            first_channel += *width;
        }
        Some(())
    }
}

/// Takes a self-delimited packet (RFC 6716, appendix B) off `bytes`, as an ordinary one. They differ
/// in one length at the end of the header.
fn take_delimited(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    let whole = *bytes;
    let byte = |bytes: &mut &[u8]| bytes.split_off_first().map(|&byte| usize::from(byte));
    let length = |bytes: &mut &[u8]| match byte(bytes)? {
        low @ 252.. => Some(low + 4 * byte(bytes)?),
        short => Some(short),
    };
    let mut body = 0;
    let (frames, is_variable) = match byte(bytes)? & 3 {
        0 => (1, false),
        code @ (1 | 2) => (2, code == 2),
        _ => {
            let flags = byte(bytes)?;
            let mut is_padded = flags & 0x40 != 0;
            while is_padded {
                let padding = byte(bytes)?;
                (body, is_padded) = (body + padding.min(254), padding == 255);
            }
            (flags & 0x3f, flags & 0x80 != 0)
        }
    };
    for _ in 1..if is_variable { frames } else { 0 } {
        body += length(bytes)?;
    }
    let header = &whole[..whole.len() - bytes.len()];
    body += length(bytes)? * if is_variable { 1 } else { frames };
    Some([header, bytes.split_off(..body)?].concat())
}

#[cfg(test)]
mod tests {
    use super::take_delimited;

    #[test]
    fn each_framing_loses_its_extra_length() {
        let long = [7; 256];
        let cases: [(&[u8], &[u8], &[u8]); 6] = [
            (&[8], &[2], &[1, 2]),
            (&[8], &[252, 1], &long),
            (&[9], &[2], &[1, 2, 3, 4]),
            (&[10, 1], &[2], &[1, 2, 3]),
            (&[11, 0x43, 255, 0], &[0], &long[..254]),
            (&[11, 0xc3, 1, 1, 2], &[1], &[1, 2, 3, 4, 0]),
        ];
        for (header, extra, body) in cases {
            let packet = [header, extra, body, b"next"].concat();
            let mut rest = &packet[..];
            assert_eq!((take_delimited(&mut rest), rest), (Some([header, body].concat()), &b"next"[..]));
            assert_eq!(take_delimited(&mut &packet[..packet.len() - 5]), None);
        }
    }
}
