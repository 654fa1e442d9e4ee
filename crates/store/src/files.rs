//! Whole files, whether a path names one on disk or an object in a store.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use voxmill_base::atomic::AtomicFile;
use voxmill_base::{Context, Error, ErrorKind, Result, ResultExt};

use crate::remote::{Object, Stream, Upload};
use crate::{Fetcher, Location, disk, is_remote};

/// A download is made of ranges of this size, several at a time.
const DOWNLOAD_STEP: u64 = 8 << 20;

/// `None` in place of the error that says there is no such file. A missing bucket or dataset stays one.
pub fn if_present<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Io(io::ErrorKind::NotFound) && error.is_skippable() => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// Does one thing or the other, and names `path` in any error.
fn either<T>(
    path: &Path,
    local: impl FnOnce() -> io::Result<T>,
    remote: impl FnOnce(Object) -> Result<T>,
) -> Result<T> {
    if is_remote(path) { Object::at(path).and_then(remote).in_file(path) } else { local().in_file(path) }
}

/// Counts as this thread's use of the store of `url`, for [`reload_settings`](crate::reload_settings),
/// where only other threads will send it requests.
pub fn use_store(url: &Path) -> Result<()> {
    either(url, || Ok(()), |_| Ok(()))
}

/// The number of bytes.
pub fn size(path: &Path) -> Result<u64> {
    either(path, || Ok(disk::timed(|| path.metadata())?.len()), |object| object.size())
}

/// Text that changes when the file does.
pub fn version(path: &Path) -> Result<String> {
    either(
        path,
        || {
            disk::timed(|| path.metadata())
                .and_then(|file| Ok(format!("{} {:?}", file.len(), file.modified()?)))
        },
        |object| object.version(),
    )
}

/// All the bytes.
pub fn read(path: &Path) -> Result<Bytes> {
    either(path, || Ok(fs::read(path)?.into()), |object| Ok(object.get(None).wait()?.bytes))
}

/// The bytes in order, for one reading of a file of any size. A web server need not know ranges.
pub fn stream(path: &Path) -> Result<Box<dyn io::Read + Send>> {
    type Reader = Box<dyn io::Read + Send>;
    either(path, || Ok(Box::new(fs::File::open(path)?) as Reader), |object| Ok(Box::new(Stream::new(object))))
}

/// Copies an object of any size to the file `dest`, which appears whole or not at all.
pub fn download(url: &Path, dest: &Path, context: &Context) -> Result<()> {
    let (size, mut file) = (size(url)?, AtomicFile::create(dest)?);
    context.begin("downloading", Some(size));
    // A window at a time, since the size is only the server's word.
    for first in (0..size).step_by(128 * DOWNLOAD_STEP as usize) {
        let offsets = (first..size).step_by(DOWNLOAD_STEP as usize).take(128);
        let len = |offset| DOWNLOAD_STEP.min(size - offset);
        let range =
            |offset| Location::Range { path: url.to_owned(), offset, len: len(offset), checksum: None };
        for piece in Fetcher::new(offsets.map(range)) {
            let piece = piece?.open()?;
            file.write_all(piece.head())?;
            context.advance(piece.head().len() as u64)?;
        }
    }
    file.commit()
}

/// The names of what is directly in a folder.
#[derive(Debug, Default)]
pub struct Entries {
    /// The names of the files.
    pub files: Vec<String>,
    /// The names of the subfolders.
    pub folders: Vec<String>,
}

impl Entries {
    /// Whether there is neither a file nor a folder.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.folders.is_empty()
    }
}

/// What is in `folder`, sorted; nothing if there is no such folder.
pub fn entries(folder: &Path) -> Result<Entries> {
    let local = || {
        let mut entries = Entries::default();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let names = if entry.path().is_dir() { &mut entries.folders } else { &mut entries.files };
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
        Ok(entries)
    };
    let mut entries = if_present(either(folder, local, |object| object.entries()))?.unwrap_or_default();
    entries.files.sort_unstable();
    entries.folders.sort_unstable();
    Ok(entries)
}

/// The names of the files among the [`entries`] of `folder`.
pub fn list(folder: &Path) -> Result<Vec<String>> {
    Ok(entries(folder)?.files)
}

/// Removes a file, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    if_present(either(path, || fs::remove_file(path), |object| object.delete())).map(drop)
}

/// A file or an object that appears when it is committed, and not if it is dropped.
pub struct Writer {
    path: PathBuf,
    sink: Sink,
}

enum Sink {
    /// With the name that it has in the scratch folder.
    File(AtomicFile, PathBuf),
    Object(Upload),
}

impl Writer {
    /// Starts what will become `path`. A file grows in the folder `scratch`, on the same disk, so
    /// that whatever a killed process leaves behind is there.
    pub fn create(path: &Path, scratch: &Path) -> Result<Self> {
        let sink = if is_remote(path) {
            Sink::Object(Upload::new(Object::at(path).in_file(path)?))
        } else {
            let staged = scratch.join(path.file_name().unwrap_or_default());
            Sink::File(AtomicFile::create(&staged)?, staged)
        };
        Ok(Self { path: path.to_owned(), sink })
    }

    /// Puts it in place.
    pub fn commit(self) -> Result<()> {
        match self.sink {
            Sink::Object(upload) => upload.finish(),
            Sink::File(file, staged) => file.commit().and_then(|()| {
                fs::create_dir_all(voxmill_base::atomic::folder_of(&self.path))?;
                voxmill_base::atomic::copy_permissions(&self.path, &staged)?;
                Ok(fs::rename(staged, &self.path)?)
            }),
        }
        .in_file(&self.path)
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.sink {
            Sink::File(file, _) => file.write(bytes),
            Sink::Object(upload) => {
                upload.write(bytes).map_err(|error: Error| error.in_file(&self.path).into())
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
