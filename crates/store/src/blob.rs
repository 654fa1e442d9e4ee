//! An opened location, read by position.

use std::borrow::Cow;
use std::fs::Metadata;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use voxmill_base::{Error, Result};

use crate::disk::Descriptor;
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

impl Identity {
    /// The identity of `size` bytes from `start` in a local file.
    #[cfg(unix)]
    fn of_file(stat: &Metadata, start: u64, size: u64) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        Some(Self([stat.dev(), stat.ino(), stat.ctime() as u64, stat.ctime_nsec() as u64, start, size]))
    }

    #[cfg(not(unix))]
    fn of_file(_: &Metadata, _: u64, _: u64) -> Option<Self> {
        None
    }
}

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
    /// Unless it is to be asked of an open file.
    identity: Option<Identity>,
    fetch_nanos: AtomicU64,
}

#[derive(Clone, Debug)]
enum Backing {
    File(Arc<Descriptor>),
    /// With the first read that failed, after which no other is tried.
    Object(Arc<(Object, OnceLock<Error>)>),
}

impl From<Bytes> for Blob {
    fn from(head: Bytes) -> Self {
        Self { size: (head.len() as u64).into(), head, file: None, identity: None, fetch_nanos: 0.into() }
    }
}

impl Blob {
    pub(crate) fn open(path: &Path, offset: u64, len: Option<u64>) -> Result<Self> {
        let began = Instant::now();
        let blob = match is_remote(path) {
            true => Self::open_object(path, offset, len)?,
            false => Self::of_file(Descriptor::open(path)?.into(), offset, len, 0)?,
        };
        blob.fetch_nanos.store(began.elapsed().as_nanos() as u64, Relaxed);
        Ok(blob)
    }

    /// Reads the first bytes, or all of them if they are at most `whole_up_to`.
    pub(crate) fn of_file(
        descriptor: Arc<Descriptor>,
        offset: u64,
        len: Option<u64>,
        whole_up_to: u64,
    ) -> Result<Self> {
        let stat = (len.is_some() || whole_up_to > 0).then(|| descriptor.file.metadata()).transpose()?;
        if let (Some(end), Some(stat)) = (len.map(|len| offset.saturating_add(len)), &stat)
            && end > stat.len()
        {
            return Err(cut_short(end));
        }
        // A pipe gives its size as 0.
        let size = len.or(stat.as_ref().map(Metadata::len).filter(|size| *size > 0));
        let whole = size.filter(|size| *size <= whole_up_to.max(HEAD_BYTES as u64));
        let wanted = whole.unwrap_or(HEAD_BYTES as u64);
        let head = match descriptor.read(offset..offset + wanted) {
            Err(error) if error.kind() == io::ErrorKind::NotSeekable => return Self::drain(&descriptor.file),
            head => head?,
        };
        if whole.is_some() || head.len() < HEAD_BYTES {
            let identity = stat.and_then(|stat| Identity::of_file(&stat, offset, head.len() as u64));
            return Ok(Self { identity, ..head.into() });
        }
        let file = Some((Backing::File(descriptor), offset));
        Ok(Self { file, size: size.map(OnceLock::from).unwrap_or_default(), ..head.into() })
    }

    /// The same bytes for another reader.
    pub(crate) fn share(&self) -> Self {
        let (file, size) = (self.file.clone(), self.size.clone());
        Self { file, size, identity: self.identity, ..self.head.clone().into() }
    }

    /// Whether it holds no file open, or one that the limit on open files has room for.
    pub(crate) fn may_be_kept(&self) -> bool {
        !matches!(&self.file, Some((Backing::File(descriptor), _)) if !descriptor.may_be_kept())
    }

    fn open_object(url: &Path, offset: u64, len: Option<u64>) -> Result<Self> {
        let object = Object::at(url)?;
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
        let file = Some((Backing::Object(Arc::new((object, OnceLock::new()))), offset));
        Ok(Self { file, size: size.into(), identity, ..head.bytes.into() })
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
        if let (None, Some((Backing::File(descriptor), _))) = (self.size.get(), &self.file) {
            let size = descriptor.file.metadata()?.len();
            return Ok(*self.size.get_or_init(|| size));
        }
        Ok(self.size.get().copied().unwrap_or_default())
    }

    /// A key under which to keep what was learnt from these bytes, if they are a file's or an object's.
    pub fn identity(&self) -> Option<Identity> {
        let Some((Backing::File(descriptor), start)) = &self.file else { return self.identity };
        Identity::of_file(&descriptor.file.metadata().ok()?, *start, self.size().ok()?)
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
                    Backing::File(descriptor) => descriptor.fill(first, &mut buffer[..len])?,
                    Backing::Object(remote) => {
                        let (object, failure) = &**remote;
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
            Some((Backing::Object(remote), _)) => remote.1.get().cloned().map_or(Ok(()), Err),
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

#[cfg(test)]
mod tests {
    use voxmill_base::random::Rng;

    use crate::Location;
    use crate::disk::OpenFiles;

    #[test]
    fn every_kind_of_location_gives_the_same_slices() {
        let mut rng = Rng::new(&[1]);
        let folder = tempfile::tempdir().unwrap();
        let (file, archive) = (folder.path().join("file"), folder.path().join("archive"));
        for size in [0, 5, 1023, 1024, 1025, 5000] {
            let bytes: Vec<u8> = (0..size).map(|_| rng.bits() as u8).collect();
            std::fs::write(&file, &bytes).unwrap();
            std::fs::write(&archive, [b"before", &bytes[..], b"after"].concat()).unwrap();
            let locations = [
                Location::File(file.clone()),
                Location::Range { path: archive.clone(), offset: 6, len: size, checksum: None },
                Location::Memory { name: "bytes".into(), bytes: bytes.clone().into() },
            ];
            let files = OpenFiles::default();
            let opened = |whole_up_to| [0, 1].map(|at| files.open(&locations[at], whole_up_to).unwrap());
            for (at, location) in [opened(0), opened(2000)].iter().flat_map(|two| two.iter().enumerate()) {
                assert_eq!(location.name(), locations[at].name());
            }
            for location in [&locations[..], &opened(0), &opened(2000)].concat() {
                let blob = location.open().unwrap();
                assert_eq!(blob.size().unwrap(), size);
                for _ in 0..50 {
                    let (offset, len) = (rng.below(size + 9), rng.below(size + 9));
                    let expected = &bytes[offset.min(size) as usize..(offset + len).min(size) as usize];
                    assert_eq!(*blob.get(offset, len as usize).unwrap(), *expected);
                }
            }
        }
        // What was learnt of a file holds whether or not it is read whole.
        let whole = OpenFiles::default().open(&Location::File(file.clone()), 5000).unwrap().open().unwrap();
        assert_eq!(whole.identity(), Location::File(file.clone()).open().unwrap().identity());
        let past_the_end = Location::Range { path: file, offset: 1, len: 5000, checksum: None };
        assert!(past_the_end.open().unwrap_err().message().contains("cut short"));
    }
}
