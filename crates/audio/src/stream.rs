//! What each format implements, and the memory that they share.

use std::ops::Range;

use fearless_simd::Level;
use voxmill_base::{Result, simd};
use voxmill_store::Blob;

use crate::codec::Codec;
use crate::info::{check_read_size, cut_short};
use crate::sink::Sink;
use crate::{AudioInfo, Channels, flac, mix};

/// An opened recording of some format.
pub(crate) trait Stream: Send {
    /// Gets what is needed to decode `range`, which is not empty, and fails unless the file really
    /// holds that much. The output is allocated only after this.
    fn fetch(&mut self, _range: Range<u64>, _scratch: &mut Scratch) -> Result<()> {
        Ok(())
    }

    /// Fills `sink` with the range last fetched.
    fn decode(&mut self, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()>;

    /// Fills `out` with the range last fetched, which begins at `start`, as one channel at
    /// [`WIDEBAND_RATE`](crate::opus::WIDEBAND_RATE). `None` unless the codec can decode it at that rate.
    fn decode_wideband(&self, _level: Level, _start: u64, _out: &mut [f32]) -> Option<()> {
        None
    }

    /// The stream as FLAC, whose frames can share vector lanes with other files'.
    fn as_flac(&self) -> Option<&flac::Stream> {
        None
    }
}

impl dyn Stream {
    /// Decodes what was fetched, from sample `start` on, and fails unless that fills `out`.
    pub fn fill(
        &mut self,
        info: &AudioInfo,
        start: u64,
        wanted: Channels,
        scratch: &mut Scratch,
        out: &mut [f32],
    ) -> Result<()> {
        let mut sink = Sink::new(out, start, info.channels, wanted);
        if sink.remaining() > 0 {
            self.decode(scratch, &mut sink)?;
        }
        if sink.remaining() > 0 {
            return Err(cut_short(info.num_samples.0, sink.position()));
        }
        match sink.mixed_energy() {
            Some(energy) if mix::may_have_cancelled(out, energy, info.channels) => {
                self.remix(info, start, scratch, out)
            }
            _ => Ok(()),
        }
    }

    /// Decodes every channel of the samples whose mean is in `out`, and mixes them anew if they cancel.
    #[cold]
    fn remix(&mut self, info: &AudioInfo, start: u64, scratch: &mut Scratch, out: &mut [f32]) -> Result<()> {
        // Ordinary channels can be opposed for a moment, so at least a second is judged.
        let margin = u64::from(info.sample_rate).saturating_sub(out.len() as u64);
        let judged =
            start.saturating_sub(margin)..(start + out.len() as u64 + margin).min(info.num_samples.0);
        let channels = usize::from(info.channels);
        let size = check_read_size(judged.end - judged.start, channels)?;
        self.fetch(judged.clone(), scratch)?;
        let mut samples = vec![0.0; size];
        self.fill(info, judged.start, Channels::All, scratch, &mut samples)?;
        if let Some(weights) = mix::weights_if_cancelled(&samples, channels) {
            for (out, row) in
                out.iter_mut().zip(samples.chunks_exact(channels).skip((start - judged.start) as usize))
            {
                *out = row.iter().zip(&weights).map(|(sample, weight)| sample * weight).sum();
            }
        }
        Ok(())
    }
}

/// A stream with what its header says.
pub(crate) type Opened = (AudioInfo, Box<dyn Stream>);

/// Memory that is reused from one call to the next.
pub(crate) struct Scratch {
    pub level: Level,
    pub fetched: Arena,
    pub samples: Vec<f32>,
    /// The last decoder that a container used.
    pub codec: Option<Codec>,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        Ok(Self { level: simd::level()?, fetched: Arena::default(), samples: Vec::new(), codec: None })
    }

    /// Forgets the last call, and gives back what only an unusually long one needed.
    pub fn reset(&mut self) {
        const KEPT_BYTES: usize = 16 << 20;
        self.fetched.used = 0;
        if self.fetched.bytes.len() > KEPT_BYTES {
            self.fetched.bytes = Vec::new();
        }
    }
}

/// The encoded bytes of every recording in a call, end to end.
#[derive(Default)]
pub(crate) struct Arena {
    /// Never shortened, so that reuse need not zero it.
    bytes: Vec<u8>,
    used: usize,
}

impl Arena {
    /// Readable bytes after the last that is kept, for vector loads.
    const PADDING: usize = 32;

    /// Reads a range of `blob` to just after the bytes that are kept.
    pub fn load(&mut self, blob: &Blob, range: Range<u64>) -> Result<&[u8]> {
        let end = self.used + range.end.saturating_sub(range.start) as usize;
        if self.bytes.len() < end + Self::PADDING {
            self.bytes.resize(end + Self::PADDING, 0);
        }
        blob.read_exact_at(range.start, &mut self.bytes[self.used..end])?;
        Ok(&self.bytes[self.used..end])
    }

    /// Keeps the first `len` bytes of the last load, and returns their place in [`Arena::bytes`].
    pub fn keep(&mut self, len: usize) -> usize {
        self.used += len;
        self.used - len
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
