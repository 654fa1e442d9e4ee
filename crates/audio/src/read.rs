//! Reads a recording, or a segment of it, in one call.

use std::ops::Range;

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
    let mut excerpt = Excerpt::open(location, options)?;
    let samples = excerpt.read(0..excerpt.len)?;
    Ok(Audio { samples, channels: excerpt.channels, sample_rate: excerpt.sample_rate })
}

/// The part of a recording that [`ReadOptions`] ask for.
pub(crate) struct Excerpt<'a> {
    recording: Recording<'a>,
    wanted: Channels,
    start: u64,
    /// In samples at `source_rate`.
    pub len: u64,
    pub source_rate: u32,
    /// The rate of the samples that are delivered.
    pub sample_rate: u32,
    pub channels: u16,
}

impl<'a> Excerpt<'a> {
    pub fn open(location: &'a Location, options: &ReadOptions) -> Result<Self> {
        let start = options.start;
        if let Some(stop) = options.stop.filter(|&stop| stop < start) {
            return Err(Error::usage(format!("stop ({stop}) is before start ({start})")));
        }
        let recording = Recording::open(location)?;
        let info = recording.info();
        let len = info.clamp(Samples(start), options.stop.map(|stop| Samples(stop - start)));
        let len = len.map_err(|error| error.in_file(location.name()))?.0;
        let wanted =
            options.channel.map_or(if options.mono { Channels::Mean } else { Channels::All }, Channels::One);
        let (source_rate, sample_rate) = (info.sample_rate, options.sample_rate.unwrap_or(info.sample_rate));
        if sample_rate != source_rate {
            // A rate that cannot be had is refused before any decoding.
            Resampler::new(source_rate, sample_rate, Quality::High)?;
        }
        let channels = wanted.count(info.channels) as u16;
        Ok(Self { recording, wanted, start, len, source_rate, sample_rate, channels })
    }

    /// Its length at `sample_rate`.
    pub fn converted_len(&self) -> u64 {
        Resampler::converted_len(self.len, self.source_rate, self.sample_rate)
    }

    /// Decodes and resamples `range`, which counts from the excerpt's start at `source_rate`.
    pub fn read(&mut self, range: Range<u64>) -> Result<Vec<f32>> {
        let range = self.start + range.start..self.start + range.end;
        let (samples, rate) = self.recording.read_for_rate(range, self.wanted, Some(self.sample_rate))?;
        if rate == self.sample_rate {
            return Ok(samples);
        }
        let resampler = Resampler::new(rate, self.sample_rate, Quality::High)?;
        Ok(resampler.resample_interleaved(&samples, self.channels.into()))
    }
}
