//! An opened location, read by position.

use std::borrow::Cow;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use voxmill_base::{Error, Result};

use crate::is_remote;
use crate::range::cut_short;
use crate::remote::Object;

/// The most that is taken from a command or a pipe, whose output must be held in memory.
pub const MAX_PIPED_BYTES: u64 = 4 << 30;

/// Enough for the usual audio headers.
const HEAD_BYTES: usize = 1024;
/// A request costs far more than its bytes.
const REMOTE_HEAD_BYTES: u64 = 64 << 10;

/// Equal for two blobs only if they are the same part of the same, unchanged file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity([u64; 6]);

pub(crate) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The bytes of a [`Location`](crate::Location), fetched as they are asked for.
#[derive(Debug)]
pub struct Blob {
    /// The first bytes; all of them if there is no `file`.
    head: Bytes,
    /// The file, and where in it the blob starts.
    file: Option<(Backing, u64)>,
    /// Asked of the system only when needed, since a header scan can do without.
    size: OnceLock<u64>,
    fetch_nanos: AtomicU64,
}

#[derive(Debug)]
enum Backing {
    File(File),
    /// With the first read that failed, after which no other is tried.
    Object(Object, OnceLock<Error>, Option<Identity>),
}

impl From<Bytes> for Blob {
    fn from(head: Bytes) -> Self {
        Self { size: (head.len() as u64).into(), head, file: None, fetch_nanos: 0.into() }
    }
}

impl Blob {
    pub(crate) fn open(path: &Path, offset: u64, len: Option<u64>) -> Result<Self> {
        if is_remote(path) {
            return Self::open_object(path, offset, len);
        }
        let began = Instant::now();
        let file = File::open(path)?;
        if let Some(end) = len.map(|len| offset.saturating_add(len))
            && end > file.metadata()?.len()
        {
            return Err(cut_short(end));
        }
        let mut head = vec![0; len.map_or(HEAD_BYTES, |len| len.min(HEAD_BYTES as u64) as usize)];
        let blob = match fill(&file, offset, &mut head) {
            Err(error) if error.kind() == io::ErrorKind::NotSeekable => return Self::drain(file),
            Err(error) => return Err(error.into()),
            Ok(read) if read < HEAD_BYTES => Bytes::from(head).slice(..read).into(),
            Ok(_) => Self {
                head: head.into(),
                file: Some((Backing::File(file), offset)),
                size: len.map(OnceLock::from).unwrap_or_default(),
                fetch_nanos: 0.into(),
            },
        };
        blob.count_time(began);
        Ok(blob)
    }

    fn open_object(url: &Path, offset: u64, len: Option<u64>) -> Result<Self> {
        let (object, began) = (Object::at(url)?, Instant::now());
        let head_len = len.unwrap_or(u64::MAX).min(REMOTE_HEAD_BYTES);
        let head = object.get(Some(offset..offset.saturating_add(head_len))).wait()?;
        if let Some(end) = len.map(|len| offset.saturating_add(len)).filter(|end| *end > head.object_size) {
            return Err(cut_short(end));
        }
        let size = len.unwrap_or(head.object_size);
        // No device has the number that stands first.
        let identity = head
            .version
            .map(|version| Identity([u64::MAX, hash(url), version, head.object_size, offset, size]));
        let file = Some((Backing::Object(object, OnceLock::new(), identity), offset));
        let blob = Self { head: head.bytes, file, size: size.into(), fetch_nanos: 0.into() };
        blob.count_time(began);
        Ok(blob)
    }

    /// Reads a pipe to its end.
    pub(crate) fn drain(pipe: impl Read) -> Result<Self> {
        let (began, mut bytes) = (Instant::now(), Vec::new());
        if pipe.take(MAX_PIPED_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_PIPED_BYTES {
            return Err(Error::limit(format!("more than {} GiB came through a pipe", MAX_PIPED_BYTES >> 30))
                .with_remedy("save it as a file"));
        }
        let blob = Self::from(Bytes::from(bytes));
        blob.count_time(began);
        Ok(blob)
    }

    /// The bytes that came with opening: at least the first 1,024, or all there are.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// The number of bytes.
    pub fn size(&self) -> Result<u64> {
        if let (None, Some((Backing::File(file), _))) = (self.size.get(), &self.file) {
            let size = file.metadata()?.len();
            return Ok(*self.size.get_or_init(|| size));
        }
        Ok(self.size.get().copied().unwrap_or_default())
    }

    /// A key under which to keep what was learnt from these bytes, if they are a file's or an object's.
    pub fn identity(&self) -> Option<Identity> {
        if let Some((Backing::Object(.., identity), _)) = &self.file {
            return *identity;
        }
        #[cfg(unix)]
        if let Some((Backing::File(file), start)) = &self.file {
            use std::os::unix::fs::MetadataExt;
            let stat = file.metadata().ok()?;
            let (seconds, nanos) = (stat.ctime() as u64, stat.ctime_nsec() as u64);
            return Some(Identity([stat.dev(), stat.ino(), seconds, nanos, *start, self.size().ok()?]));
        }
        None
    }

    /// Fills `buffer` from `offset` on, and returns the count, which is short only at the end.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let left = self.size()?.saturating_sub(offset);
        let len = left.min(buffer.len() as u64) as usize;
        match &self.file {
            _ if len == 0 => {}
            Some((file, start)) if offset + len as u64 > self.head.len() as u64 => {
                let began = Instant::now();
                let first = start + offset;
                let read = match file {
                    Backing::File(file) => fill(file, first, &mut buffer[..len])?,
                    Backing::Object(object, failure, _) => {
                        self.check_reads()?;
                        let piece = object.get(Some(first..first + len as u64)).wait();
                        (&piece.map_err(|error| failure.get_or_init(|| error).clone())?.bytes[..])
                            .read(buffer)?
                    }
                };
                self.count_time(began);
                return Ok(read);
            }
            _ => buffer[..len].copy_from_slice(&self.head[offset as usize..][..len]),
        }
        Ok(len)
    }

    /// Fails if a read from a store has. A parser may take that for the end of the file, or for damage.
    pub fn check_reads(&self) -> Result<()> {
        match &self.file {
            Some((Backing::Object(_, failure, _), _)) => failure.get().cloned().map_or(Ok(()), Err),
            _ => Ok(()),
        }
    }

    /// Fills all of `buffer` from `offset` on.
    pub fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if self.read_at(offset, buffer)? < buffer.len() {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok(())
    }

    /// Up to `len` bytes from `offset` on; fewer only at the end.
    pub fn get(&self, offset: u64, len: usize) -> Result<Cow<'_, [u8]>> {
        if offset.saturating_add(len as u64) <= self.head.len() as u64 {
            return Ok(self.head[offset as usize..][..len].into());
        }
        let mut bytes = vec![0; self.size()?.saturating_sub(offset).min(len as u64) as usize];
        self.read_exact_at(offset, &mut bytes)?;
        Ok(bytes.into())
    }

    /// The time spent waiting for bytes so far, opening included.
    pub fn fetch_time(&self) -> Duration {
        Duration::from_nanos(self.fetch_nanos.load(Relaxed))
    }

    fn count_time(&self, began: Instant) {
        self.fetch_nanos.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
    }
}

/// Reads until `buffer` is full or the file ends.
fn fill(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        #[cfg(unix)]
        let read = std::os::unix::fs::FileExt::read_at(file, &mut buffer[filled..], offset + filled as u64);
        #[cfg(windows)]
        let read =
            std::os::windows::fs::FileExt::seek_read(file, &mut buffer[filled..], offset + filled as u64);
        match read {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use voxmill_base::random::Rng;

    use crate::Location;

    #[test]
    fn every_kind_of_location_gives_the_same_slices() {
        let mut rng = Rng::new(&[1]);
        let folder = tempfile::tempdir().unwrap();
        let (file, archive) = (folder.path().join("file"), folder.path().join("archive"));
        for size in [0, 5, 1023, 1024, 1025, 5000] {
            let bytes: Vec<u8> = (0..size).map(|_| rng.bits() as u8).collect();
            std::fs::write(&file, &bytes).unwrap();
            std::fs::write(&archive, [b"before", &bytes[..], b"after"].concat()).unwrap();
            for location in [
                Location::File(file.clone()),
                Location::Range { path: archive.clone(), offset: 6, len: size, checksum: None },
                Location::Memory { name: "bytes".into(), bytes: bytes.clone().into() },
            ] {
                let blob = location.open().unwrap();
                assert_eq!(blob.size().unwrap(), size);
                for _ in 0..50 {
                    let (offset, len) = (rng.below(size + 9), rng.below(size + 9));
                    let expected = &bytes[offset.min(size) as usize..(offset + len).min(size) as usize];
                    assert_eq!(*blob.get(offset, len as usize).unwrap(), *expected);
                }
            }
        }
        let past_the_end = Location::Range { path: file, offset: 1, len: 5000, checksum: None };
        assert!(past_the_end.open().unwrap_err().message().contains("cut short"));
    }
}
