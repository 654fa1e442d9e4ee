//! Reads a long range of a file or an object from start to end, in few requests and bounded memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use voxmill_base::Result;

use crate::disk::OpenFiles;
use crate::range::{self, MAX_RESERVED_BYTES, cut_short};
use crate::remote::{Object, Pending};
use crate::{files, is_remote};

const REMOTE_STEP: u64 = 8 << 20;
const REQUESTS_AHEAD: usize = 3;
/// What is read from a disk for a header.
const LOCAL_STEP: u64 = 4 << 10;

/// The bytes of a range, in order.
pub struct Sequence {
    path: PathBuf,
    object: Option<Object>,
    /// Keeps a local file open.
    files: OpenFiles,
    /// What has not been read or asked for.
    unread: Range<u64>,
    requests: VecDeque<(Pending<range::Piece>, u64)>,
    /// What has arrived and not been taken, and the place of its first byte.
    ready: Bytes,
    position: u64,
}

impl Sequence {
    /// Nothing is read yet.
    pub fn new(path: &Path, range: Range<u64>) -> Result<Self> {
        let object = is_remote(path).then(|| Object::at(path)).transpose()?;
        let (files, requests, ready) = Default::default();
        Ok(Self {
            path: path.to_owned(),
            object,
            files,
            position: range.start,
            unread: range,
            requests,
            ready,
        })
    }

    /// All of a file.
    pub fn of_file(path: &Path) -> Result<Self> {
        Self::new(path, 0..files::size(path)?)
    }

    /// The place in the file of the next byte.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// How many bytes are left.
    pub fn remaining(&self) -> u64 {
        self.unread.end.saturating_sub(self.position)
    }

    /// The next `len` bytes, which must be there.
    pub fn take(&mut self, len: usize) -> Result<Bytes> {
        let end = self.position.saturating_add(len as u64);
        if len as u64 > self.remaining() {
            return Err(cut_short(end));
        }
        if self.ready.len() < len {
            let mut bytes = Vec::with_capacity(len.min(MAX_RESERVED_BYTES as usize));
            while bytes.len() < len {
                if self.ready.is_empty() {
                    self.ready = self.next_piece((len - bytes.len()) as u64)?;
                }
                bytes.extend_from_slice(&self.ready.split_to(self.ready.len().min(len - bytes.len())));
            }
            self.position = end;
            return Ok(bytes.into());
        }
        self.position = end;
        Ok(self.ready.split_to(len))
    }

    fn next_piece(&mut self, wanted: u64) -> Result<Bytes> {
        let mut next_range = |len: u64| {
            let start = self.unread.start;
            self.unread.start = self.unread.end.min(start.saturating_add(len));
            Some(start..self.unread.start).filter(|range| !range.is_empty())
        };
        let (piece, len) = match &self.object {
            None => {
                let range = next_range(wanted.clamp(LOCAL_STEP, 1 << 20)).unwrap_or_default();
                (self.files.read(&self.path, range.clone())?, range.end - range.start)
            }
            Some(object) => {
                while self.requests.len() < REQUESTS_AHEAD
                    && let Some(range) = next_range(REMOTE_STEP)
                {
                    self.requests.push_back((object.get(Some(range.clone())), range.end - range.start));
                }
                let (request, len) = self.requests.pop_front().ok_or_else(|| cut_short(self.unread.end))?;
                (request.wait()?.bytes, len)
            }
        };
        (len > 0 && piece.len() as u64 == len).then_some(piece).ok_or_else(|| cut_short(self.unread.end))
    }
}

/// Where `part` starts in `whole`, if it is a slice of that very memory.
pub fn offset_in(whole: &[u8], part: &[u8]) -> Option<usize> {
    let offset = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (offset + part.len() <= whole.len()).then_some(offset)
}
