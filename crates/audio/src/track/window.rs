//! Serves many small reads, in rising order, from a few large ones.

use std::borrow::Cow;

use voxmill_base::Result;
use voxmill_store::Blob;

const PIECE_BYTES: u64 = 1 << 17;

pub(super) struct Window<'a> {
    blob: &'a Blob,
    /// Nothing past this offset is read ahead.
    end: u64,
    start: u64,
    bytes: Cow<'a, [u8]>,
}

impl<'a> Window<'a> {
    pub fn new(blob: &'a Blob, end: u64) -> Self {
        Self { blob, end, start: 0, bytes: blob.head().into() }
    }

    /// Up to `len` bytes from `offset` on; fewer only at the end of the file.
    pub fn get(&mut self, offset: u64, len: u64) -> Result<&[u8]> {
        if offset < self.start || offset.saturating_add(len) > self.start + self.bytes.len() as u64 {
            let ahead = PIECE_BYTES.min(self.end.saturating_sub(offset));
            (self.start, self.bytes) = (offset, self.blob.get(offset, len.max(ahead) as usize)?);
        }
        let rest = &self.bytes[(offset - self.start) as usize..];
        Ok(&rest[..rest.len().min(len as usize)])
    }
}
