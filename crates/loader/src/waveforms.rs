//! From manifest rows to samples.

use std::path::PathBuf;

use voxmill_audio::{DecodeRequest, Decoded, Decoder};
use voxmill_base::{Result, Samples};
use voxmill_corpus::Manifest;
use voxmill_dsp::{Quality, Resampler};
use voxmill_store::disk::OpenFiles;
use voxmill_store::{Bytes, Fetcher, Location};

use crate::StreamChannels;
use crate::buffer::Pages;
use crate::run::{Stages, timed};

/// Clips are decoded together until they hold this many samples: enough FLAC frames to fill the
/// lanes several times over, and few enough to still be in cache when they are used.
const GROUP_SAMPLES: usize = 1 << 19;

/// A stretch of audio to decode.
#[derive(Clone, Debug)]
pub struct Clip {
    request: DecodeRequest,
    rate: u32,
    len: usize,
    /// Whether all channels are wanted, and not one or their mean.
    is_multichannel: bool,
    /// The rate that it will be resampled to, if it may come at any.
    final_rate: Option<u32>,
}

/// A decoded clip.
pub(crate) struct ClipAudio<'a> {
    /// `[sample][channel]`.
    pub samples: &'a mut [f32],
    pub channels: usize,
    /// The clip's own, unless it was asked [for another](Clip::for_rate).
    pub rate: u32,
}

impl Clip {
    /// A row of a probed manifest.
    pub fn of_row(manifest: &Manifest, row: usize) -> Result<Self> {
        let (rate, len) = (manifest.sample_rates()[row], manifest.num_samples()[row] as usize);
        Ok(Self { request: manifest.request(row)?, rate, len, is_multichannel: false, final_rate: None })
    }

    /// What it has of the `len` samples from its own sample `first`.
    pub(crate) fn range(mut self, first: u64, len: u64) -> Self {
        let len = len.min((self.len as u64).saturating_sub(first));
        if len < self.len as u64 {
            self.request.start.0 += if len > 0 { first } else { 0 };
            (self.request.len, self.request.whole, self.len) = (Some(Samples(len)), false, len as usize);
        }
        self
    }

    pub(crate) fn of_channels(mut self, channels: StreamChannels) -> Self {
        match channels {
            StreamChannels::Mean => {}
            StreamChannels::All => (self.request.channel, self.is_multichannel) = (None, true),
            StreamChannels::One(channel) => self.request.channel = Some(channel),
        }
        self
    }

    /// Lets the decoder deliver it at another rate, where that is a faster way to `rate`.
    pub(crate) fn for_rate(self, rate: Option<u32>) -> Self {
        Self { final_rate: rate, ..self }
    }

    /// The one channel that is read, if not all or their mean.
    pub(crate) fn channel(&self) -> Option<u16> {
        self.request.channel
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn rate(&self) -> u32 {
        self.rate
    }

    pub(crate) fn name(&self) -> PathBuf {
        self.request.location.name().into_owned()
    }
}

/// Decodes clips through reused scratch space.
pub(crate) struct ClipDecoder {
    decoder: Decoder,
    decoded: Pages,
    /// For the calls that bring no fetcher.
    files: OpenFiles,
    seconds: Stages,
}

impl ClipDecoder {
    pub fn new() -> Result<Self> {
        let (decoded, files, seconds) = Default::default();
        Ok(Self { decoder: Decoder::new()?, decoded, files, seconds })
    }

    /// Calls `each` with every clip's index, and its audio or its fault, in order, until it fails.
    /// `fetcher` is empty, or has been begun for the clips' locations.
    pub fn for_each(
        &mut self,
        clips: &[Clip],
        fetcher: Option<Fetcher>,
        mut each: impl FnMut(usize, Result<ClipAudio<'_>>) -> Result<()>,
    ) -> Result<()> {
        let locations = clips.iter().map(|clip| clip.request.location.clone());
        let mut fetcher = fetcher.unwrap_or_else(|| Fetcher::sharing(&self.files)).of(locations);
        let mut next = 0;
        while next < clips.len() {
            if clips[next].is_multichannel {
                let location = timed(&mut self.seconds.read, || fetcher.next().expect("it has each clip"));
                let request = location.map(|location| DecodeRequest { location, ..clips[next].request });
                match timed(&mut self.seconds.decode, || self.decoder.decode_channels(&request?)) {
                    Ok((mut samples, channels)) => {
                        each(next, Ok(ClipAudio { samples: &mut samples, channels, rate: clips[next].rate }))?
                    }
                    Err(error) => each(next, Err(error))?,
                }
                next += 1;
                continue;
            }
            let (mut end, mut total) = (next, 0);
            while end < clips.len() && total < GROUP_SAMPLES && !clips[end].is_multichannel {
                (end, total) = (end + 1, total + clips[end].len);
            }
            let mut rest = self.decoded.at_least(total)?;
            let mut outs: Vec<&mut [f32]> = clips[next..end]
                .iter()
                .map(|clip| rest.split_off_mut(..clip.len).expect("they were summed"))
                .collect();
            let results =
                decode(&mut self.decoder, &clips[next..end], &mut fetcher, &mut outs, &mut self.seconds);
            for ((index, out), result) in (next..end).zip(outs).zip(results) {
                match result {
                    Ok(Decoded { len, sample_rate: rate }) => {
                        each(index, Ok(ClipAudio { samples: &mut out[..len], channels: 1, rate }))?
                    }
                    Err(error) => each(index, Err(error))?,
                }
            }
            next = end;
        }
        Ok(())
    }

    /// Adds the time spent since the last call to `seconds`.
    pub fn report(&mut self, seconds: &mut Stages) {
        let (spent, fetching) =
            (std::mem::take(&mut self.seconds), self.decoder.take_fetch_time().as_secs_f64());
        seconds.read += spent.read + fetching;
        seconds.decode += spent.decode - fetching;
    }
}

fn decode(
    decoder: &mut Decoder,
    clips: &[Clip],
    fetcher: &mut Fetcher,
    outs: &mut [&mut [f32]],
    seconds: &mut Stages,
) -> Vec<Result<Decoded>> {
    let mut failures = Vec::new();
    let request = |(index, (clip, fetched)): (usize, (&Clip, Result<Location>))| {
        let location = fetched.unwrap_or_else(|error| {
            failures.push((index, error));
            Location::Memory { name: Default::default(), bytes: Bytes::new() }
        });
        DecodeRequest { location, ..clip.request }
    };
    let requests: Vec<_> =
        timed(&mut seconds.read, || clips.iter().zip(fetcher).enumerate().map(request).collect());
    let mut results = timed(&mut seconds.decode, || {
        decoder.decode_for_rates(&requests, |index| clips[index].final_rate, outs)
    });
    failures.into_iter().for_each(|(index, error)| results[index] = Err(error));
    results
}

/// `samples` at another rate, in `scratch`; themselves if the rates are equal.
pub(crate) fn convert<'a>(
    samples: &'a mut [f32],
    (from, to): (u32, u32),
    quality: Quality,
    scratch: &'a mut Pages,
) -> Result<&'a mut [f32]> {
    if from == to {
        return Ok(samples);
    }
    let resampler = Resampler::new(from, to, quality)?;
    let output = scratch.at_least(resampler.output_len(samples.len()))?;
    resampler.resample_into(samples, output);
    Ok(output)
}
