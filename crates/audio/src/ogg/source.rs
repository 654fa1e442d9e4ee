//! A blob as the seekable reader that Symphonia wants.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use symphonia::core::io::{MediaSource, MediaSourceStream};
use voxmill_base::Result;
use voxmill_store::Blob;

use super::pages::Patch;

struct Source {
    patch: Option<Patch>,
    blob: Arc<Blob>,
    size: u64,
    position: u64,
}

pub(super) fn from_blob(blob: &Arc<Blob>, patch: Option<Patch>) -> Result<MediaSourceStream<'static>> {
    let source = Source { patch, blob: Arc::clone(blob), size: blob.size()?, position: 0 };
    Ok(MediaSourceStream::new(Box::new(source), Default::default()))
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.blob.read_at(self.position, buffer)?;
        if let Some(Patch { offset, header }) = self.patch {
            for at in
                offset.max(self.position)..(offset + header.len() as u64).min(self.position + read as u64)
            {
                buffer[(at - self.position) as usize] = header[(at - offset) as usize];
            }
        }
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for Source {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidData)?;
        Ok(self.position)
    }
}

impl MediaSource for Source {
    fn is_seekable(&self) -> bool {
        true
    }

    fn byte_len(&self) -> Option<u64> {
        Some(self.size)
    }
}
