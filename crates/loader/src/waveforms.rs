//! From manifest rows to mono samples at one rate.

use voxmill_audio::{Decoder, Request};
use voxmill_base::{Result, Samples};
use voxmill_corpus::Manifest;
use voxmill_dsp::{Quality, Resampler};
use voxmill_store::{Bytes, Fetcher, Location};

use crate::buffer::Pages;
use crate::run::{Stages, timed};

/// Clips are decoded together until they hold this many samples: enough FLAC frames to fill the
/// lanes several times over, and few enough to still be in cache when they are used.
const GROUP_SAMPLES: usize = 1 << 19;

/// A stretch of audio to decode.
#[derive(Clone, Debug)]
pub struct Clip {
    request: Request,
    rate: u32,
    len: usize,
}

impl Clip {
    /// A row of a probed manifest.
    pub fn of_row(manifest: &Manifest, row: usize) -> Result<Self> {
        let (rate, len) = (manifest.sample_rates()[row], manifest.num_samples()[row] as usize);
        Ok(Self { request: manifest.request(row)?, rate, len })
    }

    /// A random part, as long as `len` samples at `rate` or a little longer; all, if it is shorter.
    /// `draw(n)` is uniform below `n`.
    pub(crate) fn part(mut self, len: usize, rate: u32, draw: impl FnOnce(u64) -> u64) -> Self {
        let len = Resampler::converted_len(len as u64, rate, self.rate);
        if let Some(spare @ 1..) = (self.len as u64).checked_sub(len) {
            self.request.start.0 += draw(spare + 1);
            (self.request.len, self.request.whole, self.len) = (Some(Samples(len)), false, len as usize);
        }
        self
    }

    /// Reads the first channel where the manifest names none, not the mean of all.
    pub(crate) fn unmixed(mut self) -> Self {
        self.request.channel.get_or_insert(0);
        self
    }
}

/// Decodes and resamples clips through reused scratch space. Keep one per thread.
pub struct Waveforms {
    sample_rate: u32,
    quality: Quality,
    decoder: Decoder,
    decoded: Pages,
    resampled: Pages,
    seconds: Stages,
}

impl Waveforms {
    /// Delivers audio at `sample_rate`.
    pub fn new(sample_rate: u32, quality: Quality) -> Result<Self> {
        let (decoded, resampled) = Default::default();
        Ok(Self {
            sample_rate,
            quality,
            decoder: Decoder::new()?,
            decoded,
            resampled,
            seconds: Stages::default(),
        })
    }

    /// Calls `each` with every clip's index and its samples or its fault, in order, until it fails.
    ///
    /// Audio whose stated length overruns its file within the tolerance comes that much shorter.
    pub fn for_each(
        &mut self,
        clips: &[Clip],
        each: impl FnMut(usize, Result<&mut [f32]>) -> Result<()>,
    ) -> Result<()> {
        self.for_each_fetched(clips, None, each)
    }

    /// As [`Waveforms::for_each`], given a fetcher of the clips' locations if one has been begun.
    pub(crate) fn for_each_fetched(
        &mut self,
        clips: &[Clip],
        fetcher: Option<Fetcher>,
        mut each: impl FnMut(usize, Result<&mut [f32]>) -> Result<()>,
    ) -> Result<()> {
        let locations = clips.iter().map(|clip| clip.request.location.clone());
        let mut fetcher = fetcher.unwrap_or_else(|| Fetcher::new(locations));
        let mut next = 0;
        while next < clips.len() {
            let (mut end, mut total) = (next, 0);
            while end < clips.len() && total < GROUP_SAMPLES {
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
                let (from, to) = (clips[index].rate, self.sample_rate);
                let samples = timed(&mut self.seconds.resample, || {
                    convert(&mut out[..result?], (from, to), self.quality, &mut self.resampled)
                });
                each(index, samples)?;
            }
            next = end;
        }
        Ok(())
    }

    pub(crate) fn sample_rate(&self) -> u32 {
        self.sample_rate
    }

    /// Adds the time spent since the last call to `seconds`.
    pub(crate) fn report(&mut self, seconds: &mut Stages) {
        let spent = std::mem::take(&mut self.seconds);
        seconds.read += spent.read;
        seconds.decode += spent.decode;
        seconds.resample += spent.resample;
    }
}

fn decode(
    decoder: &mut Decoder,
    clips: &[Clip],
    fetcher: &mut Fetcher,
    outs: &mut [&mut [f32]],
    seconds: &mut Stages,
) -> Vec<Result<usize>> {
    let mut failures = Vec::new();
    let request = |(index, (clip, fetched)): (usize, (&Clip, Result<Location>))| {
        let location = fetched.unwrap_or_else(|error| {
            failures.push((index, error));
            Location::Memory { name: Default::default(), bytes: Bytes::new() }
        });
        Request { location, ..clip.request }
    };
    let requests: Vec<_> =
        timed(&mut seconds.read, || clips.iter().zip(fetcher).enumerate().map(request).collect());
    let mut results = timed(&mut seconds.decode, || decoder.decode(&requests, outs));
    failures.into_iter().for_each(|(index, error)| results[index] = Err(error));
    let fetching = decoder.take_fetch_time().as_secs_f64();
    seconds.read += fetching;
    seconds.decode -= fetching;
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
