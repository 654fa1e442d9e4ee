//! Open files, and the keeping of shards open from one member to the next.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytes::Bytes;
use voxmill_base::Result;

use super::budget::{KEPT_FILES, Permit};
use super::{SMALL_FILE, timed, timed_read};
use crate::location::Opened;
use crate::range::{self, MAX_RESERVED_BYTES};
use crate::{Blob, Location, is_remote};

const MAX_SHARDS: usize = 128;
/// A file that is read ahead is reckoned to take at least this much memory, in case the next are larger.
const LEAST_FILE_BYTES: u64 = 128 << 10;

/// An open file, which any number of threads read by position.
#[derive(Debug)]
pub struct Descriptor {
    pub file: File,
    permit: OnceLock<Option<Permit>>,
}

impl Descriptor {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { file: timed(|| File::open(path))?, permit: OnceLock::new() })
    }

    /// Whether the limit on open files has room for this one to stay open.
    pub fn may_be_kept(&self) -> bool {
        self.permit.get_or_init(|| KEPT_FILES.take()).is_some()
    }

    /// Reads until `buffer` is full or the file ends.
    pub fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        timed_read(buffer.len(), || {
            let mut filled = 0;
            while filled < buffer.len() {
                let (rest, first) = (&mut buffer[filled..], offset + filled as u64);
                #[cfg(unix)]
                let read = std::os::unix::fs::FileExt::read_at(&self.file, rest, first);
                #[cfg(windows)]
                let read = std::os::windows::fs::FileExt::seek_read(&self.file, rest, first);
                match read {
                    Ok(0) => break,
                    Ok(read) => filled += read,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(filled)
        })
    }

    /// The bytes of `range`; fewer if the file ends sooner.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut len = range.end - range.start;
        if len > MAX_RESERVED_BYTES {
            len = len.min(self.file.metadata()?.len().saturating_sub(range.start));
        }
        let mut bytes = vec![0; len as usize];
        let filled = self.fill(range.start, &mut bytes)?;
        bytes.truncate(filled);
        Ok(bytes.into())
    }
}

/// The shards that one piece of work, such as an epoch, has read from most recently. Clones share them.
///
/// They close when the last clone is dropped, so later work sees a file that has been replaced.
#[derive(Clone, Default)]
pub struct OpenFiles(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// The least recently used is first.
    shards: Mutex<Vec<(PathBuf, Arc<Shard>)>>,
    /// A moving average of the bytes that came with opening a file ahead; 0 before the first.
    usual_bytes: AtomicU64,
}

/// Threads that want a shard at the same time wait for one opening.
type Shard = OnceLock<Result<Arc<Descriptor>>>;

impl OpenFiles {
    fn shards(&self) -> MutexGuard<'_, Vec<(PathBuf, Arc<Shard>)>> {
        self.0.shards.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn shard(&self, path: &Path) -> Result<Arc<Descriptor>> {
        let mut shards = self.shards();
        let entry = match shards.iter().rposition(|(known, _)| known.as_os_str() == path.as_os_str()) {
            Some(at) => shards.remove(at),
            None => (path.to_owned(), Arc::default()),
        };
        let oldest = (shards.len() == MAX_SHARDS).then(|| shards.remove(0));
        let shard = Arc::clone(&entry.1);
        shards.push(entry);
        // Closing a file may wait for the server too, so it is done without the lock.
        drop((shards, oldest));
        let opened = shard.get_or_init(|| Ok(Arc::new(Descriptor::open(path)?))).clone();
        if !opened.as_ref().is_ok_and(|descriptor| descriptor.may_be_kept()) {
            let mut shards = self.shards();
            shards.retain(|(_, other)| !Arc::ptr_eq(other, &shard));
            // This makes room for the next one.
            let oldest = (opened.is_ok() && !shards.is_empty()).then(|| shards.remove(0));
            drop((shards, oldest));
        }
        opened
    }

    /// The bytes of `range` in a local file; fewer if it ends sooner.
    pub(crate) fn read(&self, path: &Path, range: Range<u64>) -> Result<Bytes> {
        // A file server refuses the descriptor of a file that has been replaced.
        self.shard(path)?.read(range.clone()).or_else(|_| range::read(path, range))
    }

    /// A local file or a range of one, opened, and in memory if it has at most `whole_up_to` bytes.
    /// `None` if that fails, or if it would stay open past the limit: whoever reads it then opens it.
    pub(crate) fn open(&self, location: &Location, whole_up_to: u64) -> Option<Location> {
        let blob = match location {
            Location::File(path) => Blob::of_file(Descriptor::open(path).ok()?.into(), 0, None, whole_up_to),
            Location::Range { path, offset, len, checksum: None } => {
                Blob::of_file(self.shard(path).ok()?, *offset, Some(*len), whole_up_to)
            }
            Location::Range { path, offset, len, checksum } => {
                let bytes = *offset..offset.saturating_add(*len);
                range::verified(self.read(path, bytes.clone()).ok()?, bytes, *checksum).map(Blob::from)
            }
            _ => return None,
        };
        let blob = blob.ok().filter(Blob::may_be_kept)?;
        if whole_up_to > 0 {
            let (usual, bytes) = (self.usual_bytes(), blob.size().ok()?.min(SMALL_FILE));
            self.0.usual_bytes.store((63 * usual + bytes) / 64, Relaxed);
        }
        Some(Location::Opened(Opened::new(location.name().into_owned(), blob)))
    }

    /// What to open in place of `location`, so that a member of a local shard does not open the shard again.
    pub fn through(&self, location: Location) -> Location {
        match &location {
            Location::Range { path, .. } if !is_remote(path) => self.open(&location, 0).unwrap_or(location),
            _ => location,
        }
    }

    /// How much memory to reckon for a file that is opened ahead.
    pub(crate) fn usual_bytes(&self) -> u64 {
        match self.0.usual_bytes.load(Relaxed) {
            0 => SMALL_FILE / 2,
            bytes => bytes.max(LEAST_FILE_BYTES),
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_shard_is_opened_once_and_only_the_latest_stay_open() {
        let (folder, files) = (tempfile::tempdir().unwrap(), OpenFiles::default());
        let read_and_remove = |number: usize| {
            let path = folder.path().join(number.to_string());
            std::fs::write(&path, "members").unwrap();
            assert_eq!(files.read(&path, 0..3).unwrap(), "mem");
            std::fs::remove_file(&path).unwrap();
            path
        };
        let first = read_and_remove(0);
        assert_eq!(files.clone().read(&first, 3..99).unwrap(), "bers");
        assert!(OpenFiles::default().read(&first, 0..3).is_err());
        (1..=MAX_SHARDS).for_each(|number| drop(read_and_remove(number)));
        assert!(files.read(&first, 0..3).is_err());
        // A failure is not remembered.
        read_and_remove(0);
    }
}
