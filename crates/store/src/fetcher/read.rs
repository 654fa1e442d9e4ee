//! One of a fetcher's reads, from its planning to its outcome.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use voxmill_base::Result;

use crate::Location;
use crate::disk::{OpenFiles, SMALL_FILE, Task};
use crate::range::Piece;
use crate::remote::{Object, Pending};

/// Ranges share a read if no more than this lies between them.
const MAX_GAP: u64 = 32 << 10;
/// The most that neighbours make up. A local read is kept small enough to stay in the CPU's cache.
pub const MAX_REMOTE_SPAN: u64 = 8 << 20;
const MAX_LOCAL_SPAN: u64 = 512 << 10;

pub enum Read {
    Remote(PathBuf, Range<u64>, Request<Result<Pending<Piece>>, Result<Bytes>>),
    Local(PathBuf, Range<u64>, Request<Task<Result<Bytes>>, Result<Bytes>>),
    /// Opens a local file, or a range with no checksum. The decoder may want only a part of it.
    Opening(Location, Request<Task<Option<Location>>, Option<Location>>),
}

/// A read that may have been begun, and its outcome once that has been waited for.
pub struct Request<Begun, Outcome> {
    begun: Option<Begun>,
    outcome: Option<Outcome>,
}

impl<Begun, Outcome: Clone> Request<Begun, Outcome> {
    pub const NONE: Self = Self { begun: None, outcome: None };

    fn begin(&mut self, begin: impl FnOnce() -> Begun) {
        if self.outcome.is_none() {
            self.begun.get_or_insert_with(begin);
        }
    }

    fn outcome(&mut self, finish: impl FnOnce(Option<Begun>) -> Outcome) -> Outcome {
        self.outcome.get_or_insert_with(|| finish(self.begun.take())).clone()
    }
}

impl Read {
    /// Grows to cover `range` of `path`, if that lies close enough.
    pub fn absorb(&mut self, path: &Path, range: &Range<u64>) -> bool {
        let (own_path, own, limit) = match self {
            Self::Remote(path, range, _) => (path, range, MAX_REMOTE_SPAN),
            Self::Local(path, range, _) => (path, range, MAX_LOCAL_SPAN),
            Self::Opening(..) => return false,
        };
        let fits = own_path.as_os_str() == path.as_os_str()
            && (own.start..=own.end.saturating_add(MAX_GAP)).contains(&range.start)
            && range.end - own.start <= limit;
        if fits {
            own.end = own.end.max(range.end);
        }
        fits
    }

    /// About how much memory it takes once it has been begun.
    pub fn bytes(&self, files: &OpenFiles) -> u64 {
        match self {
            Self::Remote(_, range, _) | Self::Local(_, range, _) => range.end - range.start,
            Self::Opening(..) => files.usual_bytes(),
        }
    }

    pub fn begin(&mut self, files: &OpenFiles, reads_disk_ahead: bool) {
        match self {
            Self::Remote(url, range, request) => {
                request.begin(|| Object::at(url).map(|object| object.get(Some(range.clone()))));
            }
            _ if !reads_disk_ahead => {}
            Self::Local(path, range, request) => request.begin(|| {
                let (files, path, range) = (files.clone(), path.clone(), range.clone());
                Task::begin(move || files.read(&path, range))
            }),
            Self::Opening(location, request) => request.begin(|| {
                let (files, location) = (files.clone(), location.clone());
                Task::begin(move || files.open(&location, SMALL_FILE))
            }),
        }
    }

    /// What there is of `range`, which lies in this read.
    pub fn slice(&mut self, range: Range<u64>, files: &OpenFiles) -> Result<Bytes> {
        let (first, bytes) = match self {
            Self::Remote(_, own, request) => {
                (own.start, request.outcome(|begun| Ok(begun.expect("the first is begun")?.wait()?.bytes))?)
            }
            Self::Local(path, own, request) => {
                let here = || files.read(path, own.clone());
                (own.start, request.outcome(|begun| begun.map_or_else(here, |task| task.wait()?))?)
            }
            Self::Opening(..) => unreachable!("only ranges are planned to be in a span"),
        };
        let place = |offset: u64| (offset - first).min(bytes.len() as u64) as usize;
        Ok(bytes.slice(place(range.start)..place(range.end)))
    }

    /// `location`, which is this read's, as far as it has been opened.
    pub fn opened(&mut self, location: Location, files: &OpenFiles) -> Result<Location> {
        let Self::Opening(_, request) = self else { unreachable!("it was planned to be opened") };
        if let Some(task) = request.begun.take() {
            request.outcome = Some(task.wait()?);
        }
        Ok(request.outcome.clone().flatten().unwrap_or_else(|| files.through(location)))
    }
}
