//! A recording of any format, opened.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use voxmill_base::{Error, ErrorKind, Result, Samples};
use voxmill_dsp::Resampler;
use voxmill_store::{Blob, Location};

use crate::info::check_read_size;
use crate::opus::WIDEBAND_RATE;
use crate::stream::{Opened, Scratch, Stream};
use crate::{AudioInfo, Channels, command, sniff};

/// The format and exact length of a recording. For FLAC and WAV this reads only the header.
pub fn probe(location: &Location) -> Result<AudioInfo> {
    Ok(Recording::open(location)?.info)
}

fn open_stream(location: &Location) -> Result<(Arc<Blob>, Opened)> {
    if let Location::Command { line, folder, allowed } = location {
        match command::open(line, folder) {
            // The program itself may know the format.
            Some(Err(error)) if *allowed && error.kind() == ErrorKind::Unsupported => {}
            Some(result) => return result,
            None => {}
        }
    }
    let blob = Arc::new(location.open()?);
    let opened = sniff::open(&blob);
    blob.check_reads().and(opened).map(|opened| (blob, opened))
}

/// An open recording, from which any number of segments can be read.
pub struct Recording<'a> {
    location: &'a Location,
    info: AudioInfo,
    pub(crate) blob: Arc<Blob>,
    pub(crate) stream: Box<dyn Stream>,
}

impl<'a> Recording<'a> {
    /// Reads the header. A recording with no samples is an error.
    pub fn open(location: &'a Location) -> Result<Self> {
        let open = || {
            let (blob, (info, stream)) = open_stream(location)?;
            if info.num_samples == Samples(0) {
                return Err(Error::malformed("the file has an audio header but no samples")
                    .with_remedy("record it again, or leave it out"));
            }
            Ok(Self { location, info, blob, stream })
        };
        open().map_err(|error| error.in_file(location.name()))
    }

    /// Its format and length.
    pub fn info(&self) -> AudioInfo {
        self.info
    }

    /// Decodes the samples of `range`, which must lie within the recording, as `[sample][channel]`.
    pub fn read(&mut self, range: Range<u64>, channels: Channels) -> Result<Vec<f32>> {
        self.read_for_rate(range, channels, None).map(|(samples, _)| samples)
    }

    /// As [`Recording::read`], for a caller that will resample to `rate`. Returns the samples' rate too.
    pub(crate) fn read_for_rate(
        &mut self,
        range: Range<u64>,
        channels: Channels,
        rate: Option<u32>,
    ) -> Result<(Vec<f32>, u32)> {
        thread_local!(static SCRATCH: RefCell<Result<Scratch>> = RefCell::new(Scratch::new()));
        SCRATCH.with_borrow_mut(|scratch| {
            let scratch = scratch.as_mut().map_err(|error| error.clone())?;
            let samples = self.fetch(range.clone(), channels, scratch).and_then(|len| {
                if let Some(len) = self.wideband_len(len, rate) {
                    let mut samples = vec![0.0; len];
                    if self.stream.decode_wideband(scratch.level, range.start, &mut samples).is_some() {
                        return Ok((samples, WIDEBAND_RATE));
                    }
                }
                let mut samples = vec![0.0; len];
                self.stream.fill(&self.info, range.start, channels, scratch, &mut samples)?;
                Ok((samples, self.info.sample_rate))
            });
            scratch.reset();
            samples.map_err(|error| error.in_file(self.location.name()))
        })
    }

    /// The length of `len` samples at [`WIDEBAND_RATE`], if decoding at that rate should be tried on the way
    /// to `rate`. Only a rate that divides it ends up with the same length by both ways.
    pub(crate) fn wideband_len(&self, len: usize, rate: Option<u32>) -> Option<usize> {
        let AudioInfo { codec, channels, sample_rate, .. } = self.info;
        let suits = codec == "opus" && channels == 1 && len > 0 && WIDEBAND_RATE.is_multiple_of(rate?);
        suits.then(|| Resampler::converted_len(len as u64, sample_rate, WIDEBAND_RATE) as usize)
    }

    /// Checks and fetches a segment, and returns the size of its output.
    pub(crate) fn fetch(
        &mut self,
        range: Range<u64>,
        channels: Channels,
        scratch: &mut Scratch,
    ) -> Result<usize> {
        let AudioInfo { channels: available, num_samples: Samples(total), .. } = self.info;
        channels.check(available)?;
        if range.start > range.end || range.end > total {
            return Err(Error::usage(format!("samples {range:?} are not within the audio's 0..{total}")));
        }
        let len = check_read_size(range.end - range.start, channels.count(available))?;
        if len > 0 {
            let fetched = self.stream.fetch(range, scratch);
            self.blob.check_reads().and(fetched)?;
        }
        Ok(len)
    }
}

/// The samples of `range` at each vector level.
#[cfg(test)]
pub(crate) fn read_at_every_level(file: &[u8], range: Range<u64>) -> Vec<Result<Vec<f32>>> {
    let location = Location::Memory { name: "test".into(), bytes: file.to_vec().into() };
    let read = |(_, level)| {
        let (mut recording, mut scratch) =
            (Recording::open(&location)?, Scratch { level, ..Scratch::new()? });
        let mut out = vec![0.0; recording.fetch(range.clone(), Channels::All, &mut scratch)?];
        let info = recording.info();
        recording.stream.fill(&info, range.start, Channels::All, &mut scratch, &mut out).map(|()| out)
    };
    voxmill_base::simd::available().into_iter().map(read).collect()
}
