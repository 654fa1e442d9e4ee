//! Files that appear whole or not at all. These replace what is there: a job publishes its
//! files through [`output`](crate::output), which has the rule about that.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::lock::{is_at, remove_if_abandoned};
use crate::{Error, Result, ResultExt};

const HIDDEN_PREFIX: &str = ".voxmill-";

/// A buffered file under a hidden name beside its destination. Dropping it removes it.
///
/// The hidden name follows from the destination's, and the file is locked while it is written. So
/// the next writer finds what a killed one left, and can tell it from the file of a live one.
#[derive(Debug)]
pub struct AtomicFile {
    writer: BufWriter<File>,
    path: PathBuf,
    partial: PathBuf,
    committed: bool,
}

impl AtomicFile {
    /// Starts the file that will become `path`, making its folder if need be. It gets the permissions
    /// of the file that it replaces.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        require_local(path)?;
        require_replaceable(path)?;
        let (file, partial) = create_partial(path)
            .or_else(|_| fs::create_dir_all(folder_of(path)).and_then(|()| create_partial(path)))
            .in_file(path)?;
        let writer = BufWriter::with_capacity(1 << 16, file);
        let file = Self { writer, path: path.to_owned(), partial, committed: false };
        copy_permissions(path, &file.partial).in_file(path)?;
        Ok(file)
    }

    /// As [`AtomicFile::create`], with all of its bytes.
    pub fn with_contents(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<Self> {
        let mut file = Self::create(path)?;
        file.write_all(contents.as_ref())?;
        Ok(file)
    }

    /// Its destination.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where it is until it is committed.
    pub fn partial_path(&self) -> &Path {
        &self.partial
    }

    /// Puts the file in place, once it is on the disk.
    pub fn commit(mut self) -> Result<()> {
        self.sync()?;
        self.commit_unsynced()
    }

    /// Puts the file in place without waiting for the disk: safe against a killed process, not
    /// against a power cut. For many small files.
    pub fn commit_unsynced(mut self) -> Result<()> {
        self.flush()?;
        // Where locks do not reach across machines, the name may by now be another writer's.
        if !is_at(self.writer.get_ref(), &self.partial) {
            return Err(Error::occupied("another process took over writing it").in_file(&self.path));
        }
        fs::rename(&self.partial, &self.path).in_file(&self.path)?;
        self.committed = true;
        Ok(())
    }

    pub(crate) fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.writer.get_ref().sync_data().in_file(&self.path)
    }

    fn name_error(&self, error: io::Error) -> io::Error {
        Error::from(error).in_file(&self.path).into()
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        if !self.committed && is_at(self.writer.get_ref(), &self.partial) {
            // One that stays is removed by the next writer.
            let _ = fs::remove_file(&self.partial);
        }
    }
}

/// A new, locked file under the first of the hidden names for `path` that no live writer has.
fn create_partial(path: &Path) -> io::Result<(File, PathBuf)> {
    let mut number = 0;
    loop {
        let partial = hidden_beside(path, &format!("{number}.partial"));
        match File::create_new(&partial) {
            Ok(file) => {
                // Until it is locked, another process may take it for abandoned and remove it.
                if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && is_at(&file, &partial) {
                    return Ok((file, partial));
                }
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                number += u32::from(!remove_if_abandoned(&partial));
            }
            Err(error) => return Err(error),
        }
    }
}

/// A hidden name that stands for `path`. It is a hash, since the name itself may have no room to grow.
pub(crate) fn hidden_beside(path: &Path, extension: &str) -> PathBuf {
    let mut hash = flate2::Crc::new();
    hash.update(path.file_name().unwrap_or_default().as_encoded_bytes());
    folder_of(path).join(format!("{HIDDEN_PREFIX}{:08x}.{extension}", hash.sum()))
}

pub(crate) fn is_hidden_name(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(HIDDEN_PREFIX.as_bytes()) && (name.ends_with(b".partial") || name.ends_with(b".lock"))
}

/// Gives `new` the mode and, if the user may, the group of `old`, if there is such a file.
pub fn copy_permissions(old: &Path, new: &Path) -> io::Result<()> {
    let Ok(old) = fs::metadata(old) else { return Ok(()) };
    // A user can only choose among their own groups.
    #[cfg(unix)]
    let _ = std::os::unix::fs::chown(new, None, Some(std::os::unix::fs::MetadataExt::gid(&old)));
    // Some file systems refuse every change of mode.
    if fs::metadata(new)?.permissions() == old.permissions() {
        return Ok(());
    }
    fs::set_permissions(new, old.permissions())
}

impl Write for AtomicFile {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes).map_err(|error| self.name_error(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.name_error(error))
    }
}

/// Replaces `path` with `contents`.
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    AtomicFile::with_contents(path, contents)?.commit()
}

/// As [`write()`], without waiting for the disk; see [`AtomicFile::commit_unsynced`].
pub fn write_unsynced(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    AtomicFile::with_contents(path, contents)?.commit_unsynced()
}

/// Whether a file may be renamed to `path`. That would destroy a device, a pipe or a stream's link.
pub fn is_replaceable(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    let is_stream = name.starts_with(b"/dev/std") || name.starts_with(b"/dev/fd/");
    !is_stream && fs::metadata(path).ok().is_none_or(|there| there.is_file())
}

pub(crate) fn require_replaceable(path: &Path) -> Result<()> {
    if !is_replaceable(path) {
        return Err(Error::usage("is not a regular file").with_remedy("name a file to write").in_file(path));
    }
    Ok(())
}

/// Fails if `path` is a URL, which would be written as a folder named like its scheme.
pub fn require_local(path: &Path) -> Result<()> {
    if crate::url::is_remote(path) {
        return Err(Error::usage("only pack writes to an object store").with_remedy("name a local path"));
    }
    Ok(())
}

/// The folder that holds `path`; `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_file_leaves_the_old_one() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("new/file");
        write(&path, "old").unwrap();
        AtomicFile::create(&path).unwrap().write_all(b"half").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder_of(&path)).unwrap().count(), 1);
    }

    #[test]
    fn two_writers_of_one_file_do_not_mix() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("file");
        let first = AtomicFile::with_contents(&path, "first").unwrap();
        write(&path, "second").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"second");
        first.commit().unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"first");
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }
}
