//! Decodes many mono segments at once, into the caller's memory.

use std::time::Duration;

use voxmill_base::{Error, Result, Samples};
use voxmill_store::Location;

use crate::opus::WIDEBAND_RATE;
use crate::sink::Sink;
use crate::stream::Scratch;
use crate::{AudioInfo, Channels, OVERRUN_TOLERANCE, Recording, flac};

/// One channel of a segment of a recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodeRequest {
    /// The recording.
    pub location: Location,
    /// The first sample.
    pub start: Samples,
    /// How many samples; `None` for all the rest.
    pub len: Option<Samples>,
    /// Whether `len` is said to be all of the recording, so that a longer one is the wrong one.
    pub whole: bool,
    /// The channel, counted from 0; `None` for the mean of all.
    pub channel: Option<u16>,
    /// The rate that the recording must have.
    pub sample_rate: Option<u32>,
}

impl DecodeRequest {
    /// The whole of a recording, mixed to mono.
    pub fn new(location: Location) -> Self {
        Self { location, start: Samples(0), len: None, whole: false, channel: None, sample_rate: None }
    }

    /// How many samples of a recording like `info` this asks for; an error if it cannot be that one.
    pub fn len_in(&self, info: &AudioInfo) -> Result<Samples> {
        if let Some(expected) = self.sample_rate.filter(|&rate| rate != info.sample_rate) {
            return Err(stale(format!("expected audio at {expected} Hz, found {} Hz", info.sample_rate)));
        }
        let len = info.clamp(self.start, self.len)?;
        let unused = Samples(info.num_samples.0 - len.0).to_seconds(info.sample_rate);
        if self.whole && unused > OVERRUN_TOLERANCE {
            return Err(stale(format!("expected {} samples, found {}", len.0, info.num_samples.0)));
        }
        Ok(len)
    }

    fn channels(&self) -> Channels {
        self.channel.map_or(Channels::Mean, Channels::One)
    }
}

fn stale(message: String) -> Error {
    Error::malformed(message).with_remedy("restore the audio, or correct the manifest")
}

/// What [`Decoder::decode_for_rates`] wrote at the start of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoded {
    /// How many samples.
    pub len: usize,
    /// Their rate, in hertz.
    pub sample_rate: u32,
}

/// Scratch space for decoding. Keep one per thread.
pub struct Decoder {
    scratch: Scratch,
    fetch_time: Duration,
}

impl Decoder {
    /// Fails only if `VOXMILL_SIMD` is wrong.
    pub fn new() -> Result<Self> {
        Ok(Self { scratch: Scratch::new()?, fetch_time: Duration::ZERO })
    }

    /// Decodes each request into its slice of `outs`, and returns how many samples each got.
    ///
    /// A slice has the length that the caller expects. If the recording ends a little sooner (see
    /// [`AudioInfo::clamp`](crate::AudioInfo::clamp)) the rest is zeroed; any other mismatch is an
    /// error. After an error the slice's contents are arbitrary.
    ///
    /// FLAC frames of all the requests share vector lanes, so 20 s or more of audio a call is best.
    /// Panics unless there is one slice per request.
    pub fn decode(&mut self, requests: &[DecodeRequest], outs: &mut [&mut [f32]]) -> Vec<Result<usize>> {
        let results = self.decode_for_rates(requests, |_| None, outs);
        results.into_iter().map(|result| result.map(|decoded| decoded.len)).collect()
    }

    /// As [`Decoder::decode`], for a caller that will resample. `rate` gives the rate that is wanted in the
    /// end, by a request's index.
    ///
    /// Mono Opus that is wanted at 16 or 8 kHz usually comes at 16 kHz, which is faster. Slices still have
    /// their length at the recording's own rate.
    pub fn decode_for_rates(
        &mut self,
        requests: &[DecodeRequest],
        rate: impl Fn(usize) -> Option<u32>,
        outs: &mut [&mut [f32]],
    ) -> Vec<Result<Decoded>> {
        assert_eq!(requests.len(), outs.len(), "one slice per request");
        let mut batch = flac::Batch::default();
        let mut results = Vec::with_capacity(requests.len());
        for (index, (request, out)) in requests.iter().zip(outs).enumerate() {
            results.push(Recording::open(&request.location).and_then(|mut recording| {
                let result = self.begin(index, request, rate(index), &mut recording, out, &mut batch);
                self.fetch_time += recording.blob.fetch_time();
                result
            }));
        }
        for (index, error) in batch.decode(&self.scratch) {
            results[index] = Err(error);
        }
        self.scratch.reset();
        let named = results.into_iter().zip(requests);
        named
            .map(|(result, request)| result.map_err(|error| error.in_file(request.location.name())))
            .collect()
    }

    /// Decodes every channel of a request, or the one that it names. Returns `[sample][channel]`, and
    /// the number of channels.
    pub fn decode_channels(&mut self, request: &DecodeRequest) -> Result<(Vec<f32>, usize)> {
        let mut recording = Recording::open(&request.location)?;
        let (info, start) = (recording.info(), request.start.0);
        let len = request.len_in(&info).map_err(|error| error.in_file(request.location.name()))?;
        let wanted = request.channel.map_or(Channels::All, Channels::One);
        let samples = recording.read(start..start + len.0, wanted)?;
        self.fetch_time += recording.blob.fetch_time();
        Ok((samples, wanted.count(info.channels)))
    }

    /// The part of the time in [`Decoder::decode`] that went to waiting for bytes, since last asked.
    pub fn take_fetch_time(&mut self) -> Duration {
        std::mem::take(&mut self.fetch_time)
    }

    /// Decodes one request, or leaves its frames in `batch`.
    fn begin<'a>(
        &mut self,
        index: usize,
        request: &DecodeRequest,
        rate: Option<u32>,
        recording: &mut Recording<'_>,
        out: &'a mut [f32],
        batch: &mut flac::Batch<'a>,
    ) -> Result<Decoded> {
        let (info, start) = (recording.info(), request.start);
        let len = request.len_in(&info)?;
        if len != info.clamp(start, Some(Samples(out.len() as u64)))? {
            return Err(stale(format!("expected {} samples, found {}", out.len(), len.0)));
        }
        let len = recording.fetch(start.0..start.0 + len.0, request.channels(), &mut self.scratch)?;
        if let Some(len) = recording.wideband_len(len, rate)
            && recording.stream.decode_wideband(self.scratch.level, start.0, &mut out[..len]).is_some()
        {
            return Ok(Decoded { len, sample_rate: WIDEBAND_RATE });
        }
        let (out, overrun) = out.split_at_mut(len);
        overrun.fill(0.0);
        match recording.stream.as_flac() {
            Some(stream) if info.channels == 1 => {
                batch.add(index, stream, &mut Sink::new(out, start.0, 1, Channels::All))
            }
            _ => recording.stream.fill(&info, start.0, request.channels(), &mut self.scratch, out)?,
        }
        Ok(Decoded { len, sample_rate: info.sample_rate })
    }
}
