//! Files that appear whole or not at all.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, Result, ResultExt};

/// A buffered file under a hidden name beside its destination. Dropping it removes it.
#[derive(Debug)]
pub struct AtomicFile {
    writer: BufWriter<NamedTempFile>,
    path: PathBuf,
}

impl AtomicFile {
    /// Starts the file that will become `path`, making its folder if need be. It gets the permissions
    /// of the file that it replaces.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        require_local(path)?;
        if !is_replaceable(path) {
            return Err(Error::usage("is not a regular file")
                .with_remedy("name a file to write")
                .in_file(path));
        }
        let folder = folder_of(path);
        let mut builder = tempfile::Builder::new();
        builder.prefix(".voxmill-").suffix(".partial");
        // The umask decides for a new file; a temporary file would be private.
        #[cfg(unix)]
        builder.permissions(
            fs::metadata(path)
                .map_or(std::os::unix::fs::PermissionsExt::from_mode(0o666), |old| old.permissions()),
        );
        let file = builder.tempfile_in(folder).or_else(|_| {
            fs::create_dir_all(folder)?;
            builder.tempfile_in(folder)
        });
        Ok(Self { writer: BufWriter::with_capacity(1 << 16, file.in_file(path)?), path: path.to_owned() })
    }

    /// Puts the file in place, once it is on the disk.
    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        self.writer.get_ref().as_file().sync_data().in_file(&self.path)?;
        self.commit_unsynced()
    }

    /// Puts the file in place without waiting for the disk: safe against a killed process, not
    /// against a power cut. For many small files.
    pub fn commit_unsynced(self) -> Result<()> {
        let file = self.writer.into_inner().map_err(io::IntoInnerError::into_error).in_file(&self.path)?;
        file.persist(&self.path).map(drop).map_err(|failure| failure.error).in_file(&self.path)
    }

    fn name_error(&self, error: io::Error) -> io::Error {
        Error::from(error).in_file(&self.path).into()
    }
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
    let mut file = AtomicFile::create(path)?;
    file.write_all(contents.as_ref())?;
    file.commit()
}

/// As [`write()`], without waiting for the disk; see [`AtomicFile::commit_unsynced`].
pub fn write_unsynced(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.write_all(contents.as_ref())?;
    file.commit_unsynced()
}

/// Whether a file may be renamed to `path`. That would destroy a device, a pipe or a stream's link.
pub fn is_replaceable(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    let is_stream = name.starts_with(b"/dev/std") || name.starts_with(b"/dev/fd/");
    !is_stream && fs::metadata(path).ok().is_none_or(|there| there.is_file())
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
}
