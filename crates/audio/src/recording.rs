//! A recording of any format, opened.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use voxmill_base::{Error, Result, Samples};
use voxmill_store::{Blob, Location};

use crate::info::cut_short;
use crate::sink::Sink;
use crate::stream::{Scratch, Stream};
use crate::{AudioInfo, Channels, MAX_SAMPLES_PER_READ, sniff};

/// The format and exact length of a recording. For FLAC and WAV this reads only the header.
pub fn probe(location: &Location) -> Result<AudioInfo> {
    Ok(Recording::open(location)?.info)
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
            let blob = Arc::new(location.open()?);
            let (info, stream) = sniff::open(&blob)?;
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
        thread_local!(static SCRATCH: RefCell<Result<Scratch>> = RefCell::new(Scratch::new()));
        SCRATCH.with_borrow_mut(|scratch| {
            let scratch = scratch.as_mut().map_err(|error| error.clone())?;
            let samples = self.fetch(range.clone(), channels, scratch).and_then(|len| {
                let mut samples = vec![0.0; len];
                self.decode(range.start, channels, scratch, &mut samples).map(|()| samples)
            });
            scratch.reset();
            samples.map_err(|error| error.in_file(self.location.name()))
        })
    }

    /// Checks and fetches a segment, and returns the size of its output.
    pub(crate) fn fetch(
        &mut self,
        range: Range<u64>,
        channels: Channels,
        scratch: &mut Scratch,
    ) -> Result<usize> {
        let AudioInfo { channels: available, num_samples: Samples(total), .. } = self.info;
        if let Channels::One(channel) = channels
            && channel >= available
        {
            return Err(Error::malformed(format!(
                "there is no channel {channel}: the audio has {available}"
            ))
            .with_remedy("count channels from 0"));
        }
        if range.start > range.end || range.end > total {
            return Err(Error::usage(format!("samples {range:?} are not within the audio's 0..{total}")));
        }
        let len = (range.end - range.start).saturating_mul(channels.count(available) as u64);
        if len > MAX_SAMPLES_PER_READ {
            let message = format!("{len} samples are past the limit of {MAX_SAMPLES_PER_READ} for one read");
            return Err(Error::limit(message).with_remedy("read it in segments"));
        }
        if len > 0 {
            self.stream.fetch(range, scratch)?;
        }
        Ok(len as usize)
    }

    /// Decodes what was fetched.
    pub(crate) fn decode(
        &mut self,
        start: u64,
        channels: Channels,
        scratch: &mut Scratch,
        out: &mut [f32],
    ) -> Result<()> {
        let mut sink = Sink::new(out, start, self.info.channels, channels);
        if sink.remaining() > 0 {
            self.stream.decode(scratch, &mut sink)?;
        }
        if sink.remaining() > 0 {
            return Err(cut_short(self.info.num_samples.0, sink.position()));
        }
        Ok(())
    }
}
