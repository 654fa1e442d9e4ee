//! FLAC: frames are found and checked first, then decoded.

mod encode;
mod header;
mod index;

use std::ops::Range;
use std::sync::Arc;

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::CODEC_ID_FLAC;
use voxmill_base::{Error, Result};
use voxmill_store::Blob;

pub(crate) use self::encode::encode;
use self::header::StreamInfo;
use self::index::{Frame, Index};
use crate::codec::Codec;
use crate::info::damaged;
use crate::sink::Sink;
use crate::stream::{self, Opened, Scratch};
use crate::{AudioInfo, Channels};

pub(crate) struct Stream {
    blob: Arc<Blob>,
    /// The offset of the first metadata block.
    metadata: u64,
    info: StreamInfo,
    total: u64,
    frames: Vec<Frame>,
}

/// Opens the stream whose `fLaC` marker is at `start`.
pub(crate) fn open(blob: &Arc<Blob>, start: u64) -> Result<Opened> {
    let metadata = start + 4;
    let info = match blob.get(metadata, 38)?.split_last_chunk() {
        Some(([0 | 0x80, 0, 0, 34], body)) => StreamInfo(*body),
        _ => return Err(damaged("the FLAC header is truncated or damaged")),
    };
    let total = match info.num_samples() {
        0 => Index::new(blob, &info, metadata)?.measure()?,
        total => total,
    };
    let stream = Stream { blob: Arc::clone(blob), metadata, info, total, frames: Vec::new() };
    Ok((AudioInfo::new("flac", info.sample_rate().into(), info.channels().into(), total)?, Box::new(stream)))
}

fn general_codec(info: &StreamInfo) -> Result<Codec> {
    Codec::new(AudioCodecParameters::new().for_codec(CODEC_ID_FLAC).with_extra_data(info.0.into()))
}

impl stream::Stream for Stream {
    fn fetch(&mut self, range: Range<u64>, scratch: &mut Scratch) -> Result<()> {
        let index = Index::new(&self.blob, &self.info, self.metadata)?;
        self.frames = index.fetch(range, self.total, &mut scratch.fetched)?;
        Ok(())
    }

    fn decode(&mut self, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()> {
        let mut codec = general_codec(&self.info)?;
        for frame in &self.frames {
            let planes = codec.decode(&scratch.fetched.bytes()[frame.bytes.clone()], self.info.channels())?;
            sink.push_planar(frame.first as i64, planes);
        }
        Ok(())
    }

    fn as_flac(&self) -> Option<&Stream> {
        Some(self)
    }
}

/// Mono frames of several recordings.
#[derive(Default)]
pub(crate) struct Batch<'a>(Vec<(usize, StreamInfo, Vec<Frame>, Sink<'a>)>);

impl<'a> Batch<'a> {
    pub fn add(&mut self, owner: usize, stream: &Stream, start: u64, out: &'a mut [f32]) {
        self.0.push((owner, stream.info, stream.frames.clone(), Sink::new(out, start, 1, Channels::All)));
    }

    pub fn decode(self, scratch: &Scratch, mut fail: impl FnMut(usize, Error)) {
        for (owner, info, frames, mut sink) in self.0 {
            let done = general_codec(&info).and_then(|mut codec| {
                frames.iter().try_for_each(|frame| {
                    let planes = codec.decode(&scratch.fetched.bytes()[frame.bytes.clone()], 1)?;
                    sink.push_planar(frame.first as i64, planes);
                    Ok(())
                })
            });
            done.unwrap_or_else(|error| fail(owner, error));
        }
    }
}
