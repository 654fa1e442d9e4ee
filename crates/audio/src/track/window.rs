//! Serves many small reads, in rising order, from a few large ones.

use std::borrow::Cow;

use voxmill_base::Result;
use voxmill_store::Blob;

const PIECE_BYTES: u64 = 1 << 17;
const NARROW_PIECE_BYTES: u64 = 1 << 13;

pub(super) struct Window<'a> {
    blob: &'a Blob,
    /// Nothing past this offset is read ahead.
    end: u64,
    start: u64,
    bytes: Cow<'a, [u8]>,
    piece_bytes: u64,
}

impl<'a> Window<'a> {
    pub fn new(blob: &'a Blob, end: u64) -> Self {
        Self { blob, end, start: 0, bytes: blob.head().into(), piece_bytes: PIECE_BYTES }
    }

    /// For a few rows of a table. `known` is the file's bytes from `start` on, which need not be read again.
    pub fn narrow(blob: &'a Blob, start: u64, known: &'a [u8]) -> Self {
        Self { blob, end: u64::MAX, start, bytes: known.into(), piece_bytes: NARROW_PIECE_BYTES }
    }

    /// Moves the offset past which nothing is read ahead.
    pub fn read_up_to(&mut self, end: u64) {
        self.end = end;
    }

    /// Up to `len` bytes from `offset` on; fewer only at the end of the file.
    pub fn get(&mut self, offset: u64, len: u64) -> Result<&[u8]> {
        if offset < self.start || offset.saturating_add(len) > self.start + self.bytes.len() as u64 {
            let ahead = self.piece_bytes.min(self.end.saturating_sub(offset));
            (self.start, self.bytes) = (offset, self.blob.get(offset, len.max(ahead) as usize)?);
        }
        let rest = &self.bytes[(offset - self.start) as usize..];
        Ok(&rest[..rest.len().min(len as usize)])
    }
}
