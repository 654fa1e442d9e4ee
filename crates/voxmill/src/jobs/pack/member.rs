//! An utterance's audio as a shard holds it: the file's own bytes where they will do.

use voxmill_audio::{Channels, DecodeRequest, FileFormat, Recording, encode};
use voxmill_base::{Result, ResultExt};
use voxmill_dsp::{Quality, Resampler};
use voxmill_loader::{Excerpt, RowAudio, Waveforms};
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

    /// The sum of a row's tracks.
    pub fn of_mix(audio: &RowAudio, row: usize, options: &PackOptions) -> Result<Self> {
        let (tracks, own_rate) = (audio.tracks(), audio.manifest().sample_rates()[row]);
        let (sample_rate, channels) = (options.sample_rate.unwrap_or(own_rate), audio.count_channels(row)?);
        let mut waveforms = Waveforms::new(sample_rate, Quality::High)?;
        let mut read = |channel| waveforms.read(audio, Excerpt { channel, ..audio.whole(row) });
        let samples = if channels == 1 {
            read(None)?
        } else {
            let planes = (0..channels).map(|channel| read(Some(channel))).collect::<Result<Vec<_>>>()?;
            (0..planes[0].len()).flat_map(|at| planes.iter().map(move |plane| plane[at])).collect()
        };
        let is_resampled = |track| {
            let (placement, rate) = (tracks.placement(track), tracks.recordings().sample_rates()[track]);
            rate != sample_rate
                || placement.speed != 1.0
                || placement.transforms.ratios(rate).next().is_some()
        };
        // A sum can pass full scale, which 16 bits would clip.
        let stays_exact =
            !tracks.of(row).any(is_resampled) || samples.iter().any(|sample| sample.abs() > 1.0);
        Self::encoded(&samples, channels, sample_rate, stays_exact, options)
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
        Self::encoded(
            &samples,
            channels,
            sample_rate,
            is_lossless && sample_rate == info.sample_rate,
            options,
        )
    }

    /// Unless a codec was asked for, samples that are to stay exact get floats if they need them.
    fn encoded(
        samples: &[f32],
        channels: u16,
        sample_rate: u32,
        stays_exact: bool,
        options: &PackOptions,
    ) -> Result<Self> {
        let (format, extension) = match options.codec {
            Some(Codec::Wav) => (FileFormat::Wav, "wav"),
            None if channels > 8 || stays_exact && !samples.iter().all(|&sample| fits_16_bits(sample)) => {
                (FileFormat::FloatWav, "wav")
            }
            _ => (FileFormat::Flac, "flac"),
        };
        let num_samples = samples.len() as u64 / u64::from(channels);
        Ok(Self {
            audio: encode(format, samples, channels, sample_rate)?,
            extension,
            sample_rate,
            num_samples,
        })
    }
}

fn fits_16_bits(sample: f32) -> bool {
    f32::from((sample * 32768.0) as i16) == sample * 32768.0
}
