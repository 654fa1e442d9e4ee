//! An utterance's audio as a shard holds it: the file's own bytes where they will do.

use voxmill_audio::{Channels, DecodeRequest, FileFormat, Recording, encode};
use voxmill_base::{Result, ResultExt};
use voxmill_dsp::{Quality, Resampler};
use voxmill_store::Location;

use super::{Codec, PackOptions};

pub struct Member {
    pub audio: Vec<u8>,
    pub extension: &'static str,
    pub sample_rate: u32,
    pub num_samples: u64,
}

impl Member {
    /// The utterance alone: one channel, if it names one.
    pub fn of(request: &DecodeRequest, options: &PackOptions) -> Result<Self> {
        Self::unnamed(request, options).in_file(request.location.name())
    }

    fn unnamed(request: &DecodeRequest, options: &PackOptions) -> Result<Self> {
        let mut recording = Recording::open(&request.location)?;
        let (info, start) = (recording.info(), request.start.0);
        let len = request.len_in(&info)?.0;
        let sample_rate = options.sample_rate.unwrap_or(info.sample_rate);
        let is_whole =
            len == info.num_samples.0 && request.channel.is_none_or(|only| (only, info.channels) == (0, 1));
        let is_as_wanted = sample_rate == info.sample_rate
            && options.codec.is_none_or(|codec| codec == Codec::Flac && info.codec == "flac");
        // What a command reads may be more than it prints.
        if is_whole && is_as_wanted && !matches!(request.location, Location::Command { .. }) {
            let audio = request.location.open()?.get(0, usize::MAX)?.into_owned();
            return Ok(Self { extension: info.extension(&audio), audio, sample_rate, num_samples: len });
        }

        let channels = if request.channel.is_some() { 1 } else { info.channels };
        let mut samples =
            recording.read(start..start + len, request.channel.map_or(Channels::All, Channels::One))?;
        if sample_rate != info.sample_rate {
            let resampler = Resampler::new(info.sample_rate, sample_rate, Quality::High)?;
            samples = resampler.resample_interleaved(&samples, channels.into());
        }
        let is_lossless = matches!(info.codec, "flac" | "alac") || info.codec.starts_with("pcm_");
        let stays_exact = is_lossless && options.codec.is_none() && sample_rate == info.sample_rate;
        let audio = match options.codec {
            Some(Codec::Wav) => encode(FileFormat::Wav, &samples, channels, sample_rate)?,
            None if channels > 8 || stays_exact && !samples.iter().all(|&sample| fits_16_bits(sample)) => {
                encode(FileFormat::FloatWav, &samples, channels, sample_rate)?
            }
            _ => encode(FileFormat::Flac, &samples, channels, sample_rate)?,
        };
        let num_samples = samples.len() as u64 / u64::from(channels);
        Ok(Self { extension: info.extension(&audio), audio, sample_rate, num_samples })
    }
}

fn fits_16_bits(sample: f32) -> bool {
    f32::from((sample * 32768.0) as i16) == sample * 32768.0
}
