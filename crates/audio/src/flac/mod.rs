//! FLAC: frames are found and checked first ([`index`]), then decoded side by side ([`lanes`]).

mod decode;
pub(crate) mod encode;
mod header;
mod index;
mod lanes;
mod subframe;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use voxmill_base::Result;
use voxmill_store::Blob;

pub(crate) use self::decode::Batch;
pub(crate) use self::header::{Header, StreamInfo, crc16};
use self::index::{Frame, Index};
use crate::AudioInfo;
use crate::info::damaged;
use crate::sink::Sink;
use crate::stream::{self, Opened, Scratch};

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

impl stream::Stream for Stream {
    fn fetch(&mut self, range: Range<u64>, scratch: &mut Scratch) -> Result<()> {
        let index = Index::new(&self.blob, &self.info, self.metadata)?;
        self.frames = index.fetch(range, self.total, &mut scratch.fetched)?;
        Ok(())
    }

    fn decode(&mut self, scratch: &mut Scratch, sink: &mut Sink<'_>) -> Result<()> {
        if self.info.channels() > 1 {
            return decode::decode_channels(self, scratch, sink);
        }
        let mut batch = Batch::default();
        batch.add(0, self, sink);
        batch.decode(scratch).pop().map_or(Ok(()), |(_, error)| Err(error))
    }

    fn as_flac(&self) -> Option<&Stream> {
        Some(self)
    }
}
