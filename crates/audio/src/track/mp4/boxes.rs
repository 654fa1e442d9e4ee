//! The boxes that an MP4 file is made of, and the fields in them (ISO/IEC 14496-12).

use voxmill_base::{Error, Result};

use crate::info::damaged;
use crate::pcm::integer;

pub(super) type Name = [u8; 4];

pub(super) fn bad_tables() -> Error {
    damaged("the MP4 file is damaged: its tables are incomplete")
}

/// The name, the header's size and the whole size of the box that starts `bytes`. A size of zero
/// means all the rest.
pub(super) fn header(bytes: &[u8]) -> Option<(Name, u64, u64)> {
    let (&[a, b, c, d, name @ ..], rest) = bytes.split_first_chunk::<8>()?;
    match u32::from_be_bytes([a, b, c, d]) {
        1 => Some((name, 16, u64::from_be_bytes(*rest.first_chunk()?).max(16))),
        size @ (0 | 8..) => Some((name, 8, size.into())),
        _ => None,
    }
}

/// The bodies of the boxes called `name` that lie directly in `bytes`.
pub(super) fn children<'a>(mut bytes: &'a [u8], name: &'a Name) -> impl Iterator<Item = &'a [u8]> {
    std::iter::from_fn(move || {
        loop {
            let (found, header_size, size) = header(bytes)?;
            let size = if size == 0 { bytes.len() } else { size.min(bytes.len() as u64) as usize };
            let body = &bytes.split_off(..size)?[header_size as usize..];
            if found == *name {
                return Some(body);
            }
        }
    })
}

/// The body of the first box at `path`.
pub(super) fn find<'a>(bytes: &'a [u8], path: &[&'static Name]) -> Option<&'a [u8]> {
    path.iter().try_fold(bytes, |bytes, name| children(bytes, name).next())
}

/// Reads the fields of a box in order.
pub(super) struct Fields<'a> {
    pub rest: &'a [u8],
    pub version: u64,
    pub flags: u64,
}

impl<'a> Fields<'a> {
    pub fn plain(body: &'a [u8]) -> Self {
        Self { rest: body, version: 0, flags: 0 }
    }

    /// For a box that starts with a version and flags.
    pub fn full(body: &'a [u8]) -> Result<Self> {
        let mut fields = Self::plain(body);
        (fields.version, fields.flags) = (fields.take(1)?, fields.take(3)?);
        Ok(fields)
    }

    /// For the full box at `path`, which must be there.
    pub fn at(bytes: &'a [u8], path: &[&'static Name]) -> Result<Self> {
        Self::full(find(bytes, path).ok_or_else(bad_tables)?)
    }

    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(bad_tables)
    }

    /// An integer of `len` bytes.
    pub fn take(&mut self, len: usize) -> Result<u64> {
        self.bytes(len).map(|bytes| integer(bytes, true))
    }

    /// An integer that is there only if `flag` is set.
    pub fn take_if(&mut self, flag: u64, len: usize) -> Result<Option<u64>> {
        (self.flags & flag != 0).then(|| self.take(len)).transpose()
    }

    /// The bytes in a time, which is twice as wide in version 1 of a box.
    pub fn time_bytes(&self) -> usize {
        if self.version == 1 { 8 } else { 4 }
    }

    /// In a header box, the field after the two dates: a track's id, or the ticks in a second.
    pub fn after_dates(&mut self) -> Result<u64> {
        self.bytes(2 * self.time_bytes())?;
        self.take(4)
    }

    /// A count, then that many rows of `row_bytes`.
    pub fn table(&mut self, row_bytes: usize) -> Result<std::slice::ChunksExact<'a, u8>> {
        let count = self.take(4)? as usize;
        Ok(self.bytes(count.saturating_mul(row_bytes))?.chunks_exact(row_bytes))
    }
}
