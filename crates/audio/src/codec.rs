//! Symphonia's decoders, a packet at a time.

use symphonia::core::audio::{Channels, Position};
use symphonia::core::codecs::audio::well_known::CODEC_ID_VORBIS;
use symphonia::core::codecs::audio::{AudioCodecId, AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as SymphoniaError;
use symphonia::core::packet::PacketRef;
use voxmill_base::{Result, panics};

use crate::info::{damaged, unsupported};

/// A decoder that leaves all trimming to its caller.
pub(crate) struct Codec {
    decoder: Box<dyn AudioDecoder>,
    planes: Vec<Vec<f32>>,
}

impl Codec {
    pub fn new(parameters: &AudioCodecParameters) -> Result<Self> {
        let options = AudioDecoderOptions::default().gapless(false);
        let decoder = guarded(|| symphonia::default::get_codecs().make_audio_decoder(parameters, &options))?;
        Ok(Self { decoder, planes: Vec::new() })
    }

    /// This decoder as new, if it suits `parameters`. The Vorbis files of a corpus have the same
    /// codebooks, which take as long to build as seconds of audio to decode.
    pub fn again(mut self, parameters: &AudioCodecParameters) -> Option<Self> {
        let own = self.decoder.codec_params();
        let suits =
            [own.codec, parameters.codec] == [CODEC_ID_VORBIS; 2] && own.extra_data == parameters.extra_data;
        suits.then(|| {
            self.decoder.reset();
            self
        })
    }

    /// One packet as `[channel][sample]`, which must have `channels` planes.
    pub fn decode(&mut self, packet: &[u8], channels: u16) -> Result<&[Vec<f32>]> {
        let packet = PacketRef::new(0, Default::default(), Default::default(), packet);
        guarded(|| {
            self.decoder.decode_ref(&packet).map(|audio| audio.copy_to_vecs_planar(&mut self.planes))
        })?;
        if self.planes.len() != usize::from(channels) {
            return Err(unsupported("audio whose number of channels changes mid-stream"));
        }
        Ok(&self.planes)
    }
}

/// What a decoder is made from, where the codec has no configuration of its own.
pub(crate) fn parameters(codec: AudioCodecId, sample_rate: u32, channels: u16) -> AudioCodecParameters {
    let mut parameters = AudioCodecParameters::new();
    parameters.for_codec(codec).with_sample_rate(sample_rate);
    parameters.channels = Position::from_count(channels.into()).map(Channels::Positioned);
    parameters
}

/// Calls into Symphonia. Its errors become ours, and so does a panic on bad data.
pub(crate) fn guarded<T>(call: impl FnOnce() -> Result<T, SymphoniaError>) -> Result<T> {
    let result = panics::contain(call).ok_or_else(|| damaged("the audio is damaged"))?;
    result.map_err(|error| match error {
        SymphoniaError::IoError(error) => error.into(),
        SymphoniaError::Unsupported(feature) => unsupported(format!("this audio ({feature})")),
        SymphoniaError::ResetRequired => unsupported("a chain of several streams in one file"),
        error => damaged(format!("the audio is truncated or damaged ({error})")),
    })
}
