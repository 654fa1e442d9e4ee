//! Recordings that a source holds itself, as Hugging Face's tables do.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use voxmill_base::{Result, ResultExt};
use voxmill_store::{Cell, Location, checksum};

/// A recording that has no file of its own.
#[derive(Clone, Debug, PartialEq)]
pub enum Embedded {
    /// What its file would hold.
    Memory(Bytes),
    /// A cell of a Parquet or an Arrow file, which is read when it is needed.
    Stored(Arc<StoredClip>),
}

/// What one pass over a file learnt of one recording in it.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredClip {
    /// Where it is.
    pub cell: Cell,
    /// `None` if that could not be read.
    pub header: Option<ClipHeader>,
}

/// The numbers in a recording's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClipHeader {
    /// In hertz.
    pub sample_rate: u32,
    /// The rate at which libsndfile counts its samples.
    pub sndfile_rate: u32,
    /// At least one.
    pub channels: u16,
    /// Per channel.
    pub num_samples: u64,
}

impl Embedded {
    /// `None` for no bytes.
    pub fn of_bytes(bytes: Bytes) -> Option<Self> {
        (!bytes.is_empty()).then_some(Self::Memory(bytes))
    }

    /// Where it is. `name` is what errors call bytes in memory.
    pub fn location(&self, name: &str) -> Location {
        match self {
            Self::Memory(bytes) => Location::Memory { name: name.into(), bytes: bytes.clone() },
            Self::Stored(clip) => Location::Cell(clip.cell.clone()),
        }
    }

    /// What its file would hold.
    pub fn read(&self) -> Result<Bytes> {
        match self {
            Self::Memory(bytes) => Ok(bytes.clone()),
            Self::Stored(clip) => clip.cell.read().in_file(clip.cell.path()),
        }
    }

    /// The cell, if the recording is in a file.
    pub fn cell(&self) -> Option<&Cell> {
        if let Self::Stored(clip) = self { Some(&clip.cell) } else { None }
    }

    /// The header, if it is known without reading.
    pub fn header(&self) -> Option<ClipHeader> {
        if let Self::Stored(clip) = self { clip.header } else { None }
    }

    /// Equal for two recordings only if one is a clone of the other.
    pub fn address(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.as_ptr().addr(),
            Self::Stored(clip) => Arc::as_ptr(clip).addr(),
        }
    }

    /// Whether it [reads](Embedded::read) as `bytes`. Its checksum mostly tells without a read.
    pub fn is(&self, bytes: &[u8]) -> bool {
        self.cell().is_some_and(|cell| cell.checksum() == checksum(bytes))
            || self.read().is_ok_and(|own| own == bytes)
    }

    /// A checksum of the contents. No file is read for it.
    pub fn checksum(&self) -> u64 {
        match self {
            Self::Memory(bytes) => checksum(bytes),
            Self::Stored(clip) => clip.cell.checksum(),
        }
    }
}

impl StoredClip {
    /// The length of [`StoredClip::to_bytes`].
    pub const BYTES: usize = 80;

    /// All but the path, for a cache.
    pub fn to_bytes(&self) -> Vec<u8> {
        let header = self.header.map_or([0; 3], |header| {
            let rates = u64::from(header.sample_rate) << 32 | u64::from(header.sndfile_rate);
            [rates, header.channels.into(), header.num_samples]
        });
        self.cell.to_words().into_iter().chain(header).flat_map(u64::to_le_bytes).collect()
    }

    /// The recording in `path` whose [`StoredClip::to_bytes`] these are.
    pub fn from_bytes(path: &Arc<Path>, bytes: &[u8]) -> Option<Self> {
        let words: &[[u8; 8]; Self::BYTES / 8] = bytes.as_chunks().0.try_into().ok()?;
        let [cell @ .., rates, channels, num_samples] = words.map(u64::from_le_bytes);
        let (sample_rate, sndfile_rate) = ((rates >> 32) as u32, rates as u32);
        let header = ClipHeader { sample_rate, sndfile_rate, channels: channels as u16, num_samples };
        let header = (sample_rate > 0 && sndfile_rate > 0).then_some(header);
        Some(Self { cell: Cell::from_words(Arc::clone(path), cell)?, header })
    }
}

/// A recording for some rows of a table. It ends at the last row that has one.
#[derive(Clone, Debug, Default)]
pub struct Recordings(pub Vec<Option<Embedded>>);

impl Recordings {
    /// The row's recording.
    #[inline]
    pub fn get(&self, row: usize) -> Option<&Embedded> {
        self.0.get(row)?.as_ref()
    }

    /// Whether no row has one.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn push(&mut self, row: usize, recording: Embedded) {
        self.0.resize(row, None);
        self.0.push(Some(recording));
    }

    pub(crate) fn append(&mut self, row: usize, other: Self) {
        if !other.is_empty() {
            self.0.resize(row, None);
            self.0.extend(other.0);
        }
    }
}
