//! Opus packets, set up from an `OpusHead` (RFC 7845, section 5.1).

use ruopus::MultistreamDecoder;
use voxmill_base::Result;

use crate::codec::guarded;
use crate::info::damaged;

/// Opus is always decoded at this rate, whatever went into the encoder.
const SAMPLE_RATE: u32 = 48_000;

/// The decoded samples before the first that counts.
pub(super) fn pre_skip(head: &[u8]) -> u16 {
    head.get(10..12).map_or(0, |field| u16::from_le_bytes([field[0], field[1]]))
}

pub(super) struct Opus {
    decoder: MultistreamDecoder,
    gain: f32,
}

impl Opus {
    pub fn new(head: &[u8]) -> Result<Self> {
        let bad = || damaged("the Opus header is damaged");
        let (fixed, table) = head.split_first_chunk::<19>().ok_or_else(bad)?;
        let channels = usize::from(fixed[9]);
        let (streams, coupled, mapping) = match (fixed[18], table) {
            (0, _) => (1, usize::from(channels == 2), &[0, 1][..]),
            (_, [streams, coupled, mapping @ ..]) => (usize::from(*streams), usize::from(*coupled), mapping),
            _ => return Err(bad()),
        };
        let mapping = mapping.get(..channels).ok_or_else(bad)?;
        let is_mapped = |&source: &u8| source == 255 || usize::from(source) < streams + coupled;
        if streams == 0 || coupled > streams || streams + coupled > 255 || !mapping.iter().all(is_mapped) {
            return Err(bad());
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
        let mapping: Vec<_> =
            (0..channels).map(|channel| mapping[*order.get(channel).unwrap_or(&channel)]).collect();
        let decibels = f32::from(i16::from_le_bytes([fixed[16], fixed[17]])) / 256.0;
        let decoder = MultistreamDecoder::with_rate(SAMPLE_RATE, streams, coupled, &mapping);
        Ok(Self { decoder, gain: 10f32.powf(decibels / 20.0) })
    }

    /// One packet, as `[sample][channel]`.
    pub fn decode(&mut self, packet: &[u8]) -> Result<Vec<f32>> {
        let decoded = guarded(|| Ok(self.decoder.decode_packet(packet)))?;
        let mut samples = decoded.map_err(|error| damaged(format!("the Opus audio is damaged ({error})")))?;
        samples.iter_mut().for_each(|sample| *sample *= self.gain);
        Ok(samples)
    }
}
