//! Reads a range of a file or an object in one go, and checks it.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use voxmill_base::{Error, Result};

use crate::disk::Descriptor;
use crate::is_remote;
use crate::remote::Object;

/// The most memory that is set aside for bytes that have only been promised.
pub(crate) const MAX_RESERVED_BYTES: u64 = 16 << 20;

/// Some bytes of an object.
#[derive(Default)]
pub(crate) struct Piece {
    pub bytes: Bytes,
    /// The size of the whole object; 0 if it ends before the range begins.
    pub object_size: u64,
    /// A hash of its ETag and the time of its last change, unless the server tells neither.
    pub version: Option<u64>,
}

/// The checksum of [`Location::Range`](crate::Location::Range): CRC-64/NVME, as in S3.
///
/// Its library picks a vector level at run time, which that of XXH3 does not.
pub fn checksum(bytes: &[u8]) -> u64 {
    crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Nvme, bytes)
}

/// The bytes of `range`; fewer if the file ends sooner.
pub(crate) fn read(path: &Path, range: Range<u64>) -> Result<Bytes> {
    if is_remote(path) {
        return Ok(Object::at(path)?.get(Some(range)).wait()?.bytes);
    }
    Ok(Descriptor::open(path)?.read(range)?)
}

pub(crate) fn cut_short(end: u64) -> Error {
    Error::malformed(format!("the file is cut short: it ends before byte {end}"))
        .with_remedy("copy or pack it again")
}

/// `bytes`, if they are all of `range` and have the `expected` checksum.
pub(crate) fn verified(bytes: Bytes, range: Range<u64>, expected: Option<u64>) -> Result<Bytes> {
    if (bytes.len() as u64) < range.end - range.start {
        return Err(cut_short(range.end));
    }
    if expected.is_some_and(|expected| checksum(&bytes) != expected) {
        return Err(Error::malformed("the bytes do not match their checksum")
            .with_remedy("the shard is damaged: copy it again, or remove it and rerun voxmill pack"));
    }
    Ok(bytes)
}
