//! Locks between processes. They end with the process that holds them, and their files are
//! removed on release.
//!
//! Since a lock's file can be removed while another process waits for it, a lock counts only once
//! the locked file is seen to be still at its path.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind::AlreadyExists, ErrorKind::NotFound};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use crate::atomic::folder_of;
use crate::{Context, Result, ResultExt};

const PAUSE: Duration = Duration::from_millis(10);
/// The user is told of a wait after this many pauses.
const QUIET_PAUSES: u64 = 100;
/// How often the lock's folder may go missing before that is taken for a lasting error.
const MAX_VANISHINGS: u32 = 20;

/// Who else may hold a lock at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nobody.
    Exclusive,
    /// Others who share it.
    Shared,
}

/// A lock, held until it is dropped.
#[derive(Debug)]
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Waits for the lock file `path`, which stands for `output`. On a file system that has no
    /// locks this goes on without one, and says so.
    pub(crate) fn wait(path: &Path, output: &Path, access: Access, context: &Context) -> Result<Self> {
        let (mut pauses, mut vanishings) = (0, 0);
        loop {
            let file = match create(path) {
                // The last holder has just removed the folder.
                Err(error)
                    if matches!(error.kind(), NotFound | AlreadyExists) && vanishings < MAX_VANISHINGS =>
                {
                    vanishings += 1;
                    None
                }
                opened => Some(opened.in_file(output)?),
            };
            if let Some(file) = file {
                match if access == Access::Shared { file.try_lock_shared() } else { file.try_lock() } {
                    Ok(()) if is_at(&file, path) => return Ok(Self { file, path: path.to_owned() }),
                    Ok(()) | Err(TryLockError::WouldBlock) => {}
                    Err(TryLockError::Error(error)) => {
                        context.note_once(format!(
                            "this file system has no locks ({error}): run one job at a time on an output"
                        ));
                        return Ok(Self { file, path: path.to_owned() });
                    }
                }
            }
            pauses += 1;
            if pauses == QUIET_PAUSES {
                context.note(format!("waiting for another job that is writing {}", output.display()));
            }
            context.check()?;
            thread::sleep(PAUSE);
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let is_shared = matches!(self.file.try_lock(), Err(TryLockError::WouldBlock));
        if !is_shared && is_at(&self.file, &self.path) {
            // A file that stays is used and removed by the next job.
            let _ = fs::remove_file(&self.path);
        }
        // Closing is not enough: a child that was forked meanwhile has the file open too.
        let _ = self.file.unlock();
    }
}

fn create(path: &Path) -> io::Result<File> {
    fs::create_dir_all(folder_of(path))?;
    // NFS wants a file to be readable for a shared lock, and writable for an exclusive one.
    let created = File::options().read(true).append(true).create(true).open(path);
    // Another user's file may only be readable.
    created.or_else(|error| File::open(path).map_err(|_| error))
}

/// Removes the file at `path` unless a live process has it locked. Returns whether it did.
pub(crate) fn remove_if_abandoned(path: &Path) -> bool {
    let is_file = fs::symlink_metadata(path).is_ok_and(|there| there.is_file());
    let open = || File::options().append(true).open(path).or_else(|_| File::open(path));
    is_file
        && open()
            .is_ok_and(|file| file.try_lock().is_ok() && is_at(&file, path) && fs::remove_file(path).is_ok())
}

/// Whether `path` still names the open `file`.
#[cfg(unix)]
pub(crate) fn is_at(file: &File, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
    fs::metadata(path).is_ok_and(|named| file.metadata().ok().map(identity) == Some(identity(named)))
}

#[cfg(not(unix))]
pub(crate) fn is_at(_: &File, path: &Path) -> bool {
    path.exists()
}
