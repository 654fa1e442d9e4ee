//! Opus packets, set up from an `OpusHead` (RFC 7845, section 5.1).

#![expect(unsafe_code, reason = "libopus, translated to Rust, keeps its C interface")]

use std::ptr::NonNull;

use unsafe_libopus::{
    OpusMSDecoder, opus_multistream_decode_float, opus_multistream_decoder_create,
    opus_multistream_decoder_destroy,
};
use voxmill_base::Result;

use crate::codec::guarded;
use crate::info::damaged;

/// Opus is always decoded at this rate, whatever went into the encoder.
const SAMPLE_RATE: i32 = 48_000;
/// 120 ms.
const MAX_PACKET_LEN: usize = 5760;

/// The decoded samples before the first that counts.
pub(super) fn pre_skip(head: &[u8]) -> u16 {
    head.get(10..12).map_or(0, |field| u16::from_le_bytes([field[0], field[1]]))
}

pub(super) struct Opus {
    decoder: NonNull<OpusMSDecoder>,
    channels: usize,
    samples: Vec<f32>,
    gain: f32,
}

impl Opus {
    pub fn new(head: &[u8]) -> Result<Self> {
        let bad = || damaged("the Opus header is damaged");
        let (fixed, table) = head.split_first_chunk::<19>().ok_or_else(bad)?;
        let channels = usize::from(fixed[9]);
        let (streams, coupled, mapping) = match (fixed[18], table) {
            (0, _) => (1, i32::from(channels == 2), &[0, 1][..]),
            (_, [streams, coupled, mapping @ ..]) => (i32::from(*streams), i32::from(*coupled), mapping),
            _ => return Err(bad()),
        };
        let mapping = mapping.get(..channels).ok_or_else(bad)?;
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
        // SAFETY: `mapping` has `channels` entries. The library checks the numbers, and returns null.
        let decoder = unsafe {
            opus_multistream_decoder_create(
                SAMPLE_RATE,
                channels as i32,
                streams,
                coupled,
                mapping.as_ptr(),
                &mut 0,
            )
        };
        let (decoder, samples) =
            (NonNull::new(decoder).ok_or_else(bad)?, vec![0.0; MAX_PACKET_LEN * channels]);
        Ok(Self { decoder, channels, samples, gain: 10f32.powf(decibels / 20.0) })
    }

    /// One packet, as `[sample][channel]`.
    pub fn decode(&mut self, packet: &[u8]) -> Result<&[f32]> {
        let bad = || damaged("the Opus audio is damaged");
        // An empty packet would ask for audio to be made up.
        let size = i32::try_from(packet.len()).ok().filter(|&size| size > 0).ok_or_else(bad)?;
        let (decoder, out) = (self.decoder.as_ptr(), self.samples.as_mut_ptr());
        // SAFETY: the decoder is live, `packet` has `size` bytes, and `out` has room for every channel.
        let decode = || unsafe {
            opus_multistream_decode_float(decoder, packet.as_ptr(), size, out, MAX_PACKET_LEN as i32, 0)
        };
        let len = usize::try_from(guarded(|| Ok(decode()))?).map_err(|_| bad())?;
        let samples = &mut self.samples[..len * self.channels];
        samples.iter_mut().for_each(|sample| *sample *= self.gain);
        Ok(samples)
    }
}

impl Drop for Opus {
    fn drop(&mut self) {
        // SAFETY: the decoder came from `opus_multistream_decoder_create`, and is not used again.
        unsafe { opus_multistream_decoder_destroy(self.decoder.as_ptr()) }
    }
}
