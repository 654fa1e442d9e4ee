//! A repository's folder in the cache of `huggingface_hub`, so that each finds what the other fetched.
//!
//! `refs/REVISION` holds a commit, and `snapshots/COMMIT/FILE` links to `blobs/ETAG`. Each appears
//! whole or not at all, so processes that race only repeat a download.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use voxmill_base::{Result, ResultExt, atomic};

use super::address::is_commit;
use super::settings::HubSettings;

#[derive(Clone)]
pub struct Cache {
    pub folder: PathBuf,
    locks: PathBuf,
}

/// Keeps other processes from fetching the same thing meanwhile. Nothing else depends on it.
pub struct Turn(Option<File>);

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing would not do, if the process has forked meanwhile.
        let _ = self.0.as_ref().map(File::unlock);
    }
}

impl Cache {
    /// `kind` is `model` or `dataset`.
    pub fn of(settings: &HubSettings, kind: &str, name: &str) -> Self {
        let own = format!("{kind}s--{}", name.replace('/', "--"));
        Self { folder: settings.cache.join(&own), locks: settings.cache.join(".locks").join(own) }
    }

    pub fn reference(&self, revision: &str) -> PathBuf {
        self.folder.join("refs").join(revision)
    }

    /// The commit that `revision` was last seen to be.
    pub fn commit(&self, revision: &str) -> Option<String> {
        fs::read_to_string(self.reference(revision)).ok().filter(|commit| is_commit(commit))
    }

    /// A cache that cannot be written may still hold the files, so this never fails.
    pub fn note_commit(&self, revision: &str, commit: &str) {
        // That library takes a reference without its snapshot for damage.
        if self.commit(revision).as_deref() != Some(commit)
            && fs::create_dir_all(self.snapshot(commit)).is_ok()
        {
            let _ = atomic::write_unsynced(self.reference(revision), commit);
        }
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub fn blob(&self, etag: &str) -> PathBuf {
        self.folder.join("blobs").join(etag)
    }

    /// Makes the blob `etag`, which must be there, the `file` of `commit`. Returns the file's path.
    pub fn link(&self, commit: &str, file: &str, etag: &str) -> Result<PathBuf> {
        let (path, blob) = (self.snapshot(commit).join(file), self.blob(etag));
        let target = Path::new(&"../".repeat(file.split('/').count() + 1)).join("blobs").join(etag);
        if symlink(&target, &path).is_err() && !path.exists() {
            atomic::write(&path, fs::read(&blob).in_file(&blob)?)?;
        }
        Ok(path)
    }

    /// `None` while another has the turn for `subject`. A few lock files serve all subjects.
    pub fn try_turn(&self, subject: &str) -> Option<Turn> {
        let path =
            self.locks.join(format!("voxmill-{:03x}.lock", crate::checksum(subject.as_bytes()) % 4096));
        let open = || {
            fs::create_dir_all(&self.locks)
                .and_then(|()| File::options().append(true).create(true).open(path))
        };
        let Ok(file) = open() else { return Some(Turn(None)) };
        (!matches!(file.try_lock(), Err(TryLockError::WouldBlock))).then(|| Turn(Some(file)))
    }
}

#[cfg(unix)]
fn symlink(target: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(atomic::folder_of(path))?;
    std::os::unix::fs::symlink(target, path)
}

#[cfg(not(unix))]
fn symlink(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
