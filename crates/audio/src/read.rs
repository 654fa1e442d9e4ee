//! Reads a recording, or a segment of it, in one call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result, Samples};
use voxmill_dsp::{Quality, Resampler};
use voxmill_store::Location;

use crate::{Channels, Recording};

/// Which part of a recording to read, and at what rate.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// The first sample, at the file's own rate
    pub start: u64,
    /// The sample to stop before, at the file's own rate; the end if not given
    pub stop: Option<u64>,
    /// Resample to this rate, in hertz
    pub sample_rate: Option<u32>,
    /// Keep only this channel, counted from 0
    pub channel: Option<u16>,
    /// Average the channels into one
    pub mono: bool,
}

/// Decoded audio.
#[derive(Clone, Debug, PartialEq)]
pub struct Audio {
    /// `[sample][channel]`; integers are scaled to `[-1, 1)`.
    pub samples: Vec<f32>,
    /// At least one.
    pub channels: u16,
    /// Samples per second.
    pub sample_rate: u32,
}

/// Decodes a recording. `stop` is subject to [`AudioInfo::clamp`](crate::AudioInfo::clamp).
pub fn read(location: &Location, options: &ReadOptions) -> Result<Audio> {
    let start = options.start;
    if let Some(stop) = options.stop.filter(|&stop| stop < start) {
        return Err(Error::usage(format!("stop ({stop}) is before start ({start})")));
    }
    let mut recording = Recording::open(location)?;
    let info = recording.info();
    let len = info.clamp(Samples(start), options.stop.map(|stop| Samples(stop - start)));
    let len = len.map_err(|error| error.in_file(location.name()))?;
    let wanted =
        options.channel.map_or(if options.mono { Channels::Mean } else { Channels::All }, Channels::One);
    let mut samples = recording.read(start..start + len.0, wanted)?;
    let (channels, sample_rate) =
        (wanted.count(info.channels), options.sample_rate.unwrap_or(info.sample_rate));
    if sample_rate != info.sample_rate {
        let resampler = Resampler::new(info.sample_rate, sample_rate, Quality::High)?;
        samples = resampler.resample_interleaved(&samples, channels);
    }
    Ok(Audio { samples, channels: channels as u16, sample_rate })
}
