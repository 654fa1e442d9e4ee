//! Where an utterance's bytes are.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use voxmill_base::{Error, Result, option};

use crate::{Blob, Cell, command, range};

/// Where some bytes are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// A whole file, or the object at a URL.
    File(PathBuf),
    /// Part of a file, such as a member of a tar archive.
    Range {
        /// The file.
        path: PathBuf,
        /// The first byte.
        offset: u64,
        /// The number of bytes.
        len: u64,
        /// Their [checksum](crate::checksum), which opening verifies.
        checksum: Option<u64>,
    },
    /// A value in a Parquet or an Arrow file, which opening verifies.
    Cell(Cell),
    /// Bytes that are already here.
    Memory {
        /// What errors call them.
        name: PathBuf,
        /// The bytes.
        bytes: Bytes,
    },
    /// What a shell command prints, as in Kaldi's `wav.scp`.
    Command {
        /// The command, without the final `|`.
        line: String,
        /// Where its relative paths start; empty for the working folder.
        folder: PathBuf,
        /// Whether the user lets it run.
        allowed: bool,
    },
    /// A local file or a range of one, as a [`Fetcher`](crate::Fetcher) yields it. No manifest has one.
    Opened(Opened),
}

/// A location that has been opened ahead of need.
#[derive(Clone, Debug)]
pub struct Opened(Arc<(PathBuf, Blob)>);

impl Opened {
    pub(crate) fn new(name: PathBuf, blob: Blob) -> Self {
        Self(Arc::new((name, blob)))
    }
}

impl PartialEq for Opened {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Opened {}

impl Location {
    /// What errors call this place.
    pub fn name(&self) -> Cow<'_, Path> {
        match self {
            Self::File(path) | Self::Memory { name: path, .. } => path.into(),
            Self::Range { path, offset, .. } => PathBuf::from(format!("{}:{offset}", path.display())).into(),
            Self::Cell(cell) => PathBuf::from(format!("{}:{}", cell.path().display(), cell.offset())).into(),
            Self::Command { line, .. } => PathBuf::from(format!("{line} |")).into(),
            Self::Opened(Opened(opened)) => opened.0.as_path().into(),
        }
    }

    /// Opens a file and reads its first bytes, or runs a command to its end.
    pub fn open(&self) -> Result<Blob> {
        let blob = match self {
            Self::File(path) => Blob::open(path, 0, None),
            Self::Range { path, offset, len, checksum: None } => Blob::open(path, *offset, Some(*len)),
            Self::Range { path, offset, len, checksum } => {
                let bytes = *offset..offset.saturating_add(*len);
                let read = range::read(path, bytes.clone());
                read.and_then(|read| range::verified(read, bytes, *checksum)).map(Blob::from)
            }
            Self::Cell(cell) => cell.read().map(Blob::from),
            Self::Memory { bytes, .. } => Ok(bytes.clone().into()),
            Self::Opened(Opened(opened)) => Ok(opened.1.share()),
            Self::Command { line, folder, allowed: true } => command::run(line, folder),
            Self::Command { .. } => Err(Error::unsupported("this command would have to be run").with_remedy(
                format!("pass {} if you trust the manifest", option("allow_commands").set(true)),
            )),
        };
        blob.map_err(|error| error.in_file(self.name()))
    }
}

impl From<PathBuf> for Location {
    fn from(path: PathBuf) -> Self {
        Self::File(path)
    }
}

impl From<&Path> for Location {
    fn from(path: &Path) -> Self {
        Self::File(path.to_owned())
    }
}
