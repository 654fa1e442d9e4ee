//! A recording inside a Parquet or an Arrow file.
//!
//! One pass over a file finds where each of its cells is. After that, reading a cell parses nothing:
//! it takes one range of the file, unpacks that if need be, and checks the result.

mod blocks;
#[cfg_attr(not(feature = "parquet"), path = "cell/no_parquet.rs")]
pub(crate) mod parquet;
#[cfg(feature = "parquet")]
mod snappy;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use voxmill_base::{Error, Result};

pub use self::blocks::BLOCK_CACHE_BYTES;
use crate::range::{self, checksum};

/// Where a value of a table is in its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    path: Arc<Path>,
    /// The bytes of the file that must be read.
    stored: Range<u64>,
    packing: Packing,
    /// What those unpack to. For a whole column this is an estimate.
    unpacked_len: u64,
    /// The value's place among the unpacked bytes.
    value: Range<u64>,
    checksum: u64,
    samples: Option<RawSamples>,
}

/// What the stored bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Packing {
    /// The value itself.
    Plain,
    /// The few blocks of a Snappy stream that hold the value.
    Snappy,
    /// A page, with its header. `codec` is Parquet's number for it.
    Page { codec: u8 },
    /// A column of one row group, which unpacks to its values end to end.
    Column { codec: u8, value_type: u8, max_definition: u8, max_repetition: u8 },
}

/// How to read a value that is one channel of little-endian floats, with no header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawSamples {
    /// In hertz.
    pub sample_rate: u32,
    /// 4 or 8.
    pub bytes_per_sample: u8,
}

impl RawSamples {
    /// `samples` as the contents of a WAV file.
    pub fn to_wav(self, samples: &[u8]) -> Result<Bytes> {
        const FLOAT_FORMAT: u16 = 3;
        let len = u32::try_from(samples.len()).ok().filter(|len| *len < u32::MAX - 36);
        let len = len.ok_or_else(|| Error::limit("an array holds over 4 GiB of samples"))?;
        let width = u16::from(self.bytes_per_sample);
        let parts: [&[u8]; 13] = [
            b"RIFF",
            &(36 + len).to_le_bytes(),
            b"WAVEfmt ",
            &16u32.to_le_bytes(),
            &FLOAT_FORMAT.to_le_bytes(),
            &1u16.to_le_bytes(),
            &self.sample_rate.to_le_bytes(),
            &self.sample_rate.saturating_mul(width.into()).to_le_bytes(),
            &width.to_le_bytes(),
            &(8 * width).to_le_bytes(),
            b"data",
            &len.to_le_bytes(),
            samples,
        ];
        Ok(parts.concat().into())
    }
}

/// Bytes of a file that are unpacked as a whole, for any of the cells in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block<'a> {
    /// The file.
    pub path: &'a Path,
    /// The block's first byte.
    pub offset: u64,
    /// About how much memory it takes.
    pub unpacked_len: u64,
}

impl Cell {
    /// The cell whose `value` lies, as it is, at `offset`.
    pub fn plain(path: Arc<Path>, offset: u64, value: &[u8]) -> Self {
        let len = value.len() as u64;
        Self {
            path,
            stored: offset..offset + len,
            packing: Packing::Plain,
            unpacked_len: len,
            value: 0..len,
            checksum: checksum(value),
            samples: None,
        }
    }

    /// The same cell, which now reads as a WAV file of its samples.
    #[must_use]
    pub fn of_samples(self, samples: RawSamples) -> Self {
        Self { samples: Some(samples), ..self }
    }

    /// The file.
    pub fn path(&self) -> &Arc<Path> {
        &self.path
    }

    /// About where in the file the value is.
    pub fn offset(&self) -> u64 {
        self.stored.start + self.value.start
    }

    /// The value's length in bytes.
    pub fn value_len(&self) -> u64 {
        self.value.end - self.value.start
    }

    /// The value's [checksum](crate::checksum).
    pub fn checksum(&self) -> u64 {
        self.checksum
    }

    /// What must be unpacked to read the cell, if that is much more than the cell. Such cells are
    /// cheap only if they are read at about the same time as the others of their block.
    pub fn block(&self) -> Option<Block<'_>> {
        let block = Block { path: &self.path, offset: self.stored.start, unpacked_len: self.unpacked_len };
        matches!(self.packing, Packing::Page { .. } | Packing::Column { .. }).then_some(block)
    }

    pub(crate) fn stored(&self) -> Range<u64> {
        self.stored.clone()
    }

    /// The checksum and the length of what [`Cell::read`] gives, if those are known.
    pub(crate) fn cache_key(&self) -> Option<(u64, u64)> {
        self.samples.is_none().then(|| (self.checksum, self.value_len()))
    }

    /// The recording. It is an error if the file no longer has what it had when the cell was found.
    pub fn read(&self) -> Result<Bytes> {
        let read = || range::read(&self.path, self.stored());
        let Some(block) = self.block() else { return self.decode(read()?) };
        let unpack = || self.unpack(read()?);
        self.take_from(&blocks::get(block, unpack)?).or_else(|_| {
            // The cache may hold the block of an earlier file of this name.
            blocks::forget(block);
            self.take_from(&blocks::get(block, unpack)?)
        })
    }

    /// The recording in `stored`, which was read from the file.
    pub(crate) fn decode(&self, stored: Bytes) -> Result<Bytes> {
        self.take_from(&self.unpack(stored)?)
    }

    fn unpack(&self, stored: Bytes) -> Result<Bytes> {
        match self.packing {
            _ if stored.len() as u64 != self.stored.end - self.stored.start => Err(changed()),
            Packing::Plain => Ok(stored),
            packing => parquet::unpack(packing, stored, self.unpacked_len),
        }
    }

    fn take_from(&self, unpacked: &Bytes) -> Result<Bytes> {
        let value = unpacked.get(self.value.start as usize..self.value.end as usize);
        let value = value.filter(|value| checksum(value) == self.checksum).ok_or_else(changed)?;
        match self.samples {
            Some(samples) => samples.to_wav(value),
            // A slice would keep the whole block in memory.
            None if self.block().is_some() => Ok(Bytes::copy_from_slice(value)),
            None => Ok(unpacked.slice_ref(value)),
        }
    }

    /// All but the path, for a cache.
    pub fn to_words(&self) -> [u64; 7] {
        let packing = match self.packing {
            Packing::Plain => [0; 5],
            Packing::Snappy => [1, 0, 0, 0, 0],
            Packing::Page { codec } => [2, codec, 0, 0, 0],
            Packing::Column { codec, value_type, max_definition, max_repetition } => {
                [3, codec, value_type, max_definition, max_repetition]
            }
        };
        let (rate, width) = self.samples.map_or((0, 0), |raw| (raw.sample_rate, raw.bytes_per_sample));
        let [a, b, c, d, e] = packing;
        [
            self.stored.start,
            self.stored.end,
            self.unpacked_len,
            self.value.start,
            self.value_len() << 32 | u64::from(rate),
            self.checksum,
            u64::from_le_bytes([a, b, c, d, e, width, 0, 0]),
        ]
    }

    /// The cell of `path` whose [`Cell::to_words`] these are.
    pub fn from_words(path: Arc<Path>, words: [u64; 7]) -> Option<Self> {
        let [start, end, unpacked_len, value_start, len_and_rate, checksum, kinds] = words;
        let [kind, codec, value_type, max_definition, max_repetition, width, ..] = kinds.to_le_bytes();
        let packing = match kind {
            0 => Packing::Plain,
            1 => Packing::Snappy,
            2 => Packing::Page { codec },
            3 => Packing::Column { codec, value_type, max_definition, max_repetition },
            _ => return None,
        };
        let samples = RawSamples { sample_rate: len_and_rate as u32, bytes_per_sample: width };
        let value = value_start..value_start.checked_add(len_and_rate >> 32)?;
        let samples = (width > 0).then_some(samples);
        (start <= end).then_some(Self {
            path,
            stored: start..end,
            packing,
            unpacked_len,
            value,
            checksum,
            samples,
        })
    }
}

fn changed() -> Error {
    Error::malformed("the shard is damaged, or was replaced after it was opened")
        .with_remedy("restore it, or open the dataset again")
}
