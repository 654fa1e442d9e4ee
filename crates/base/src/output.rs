//! How every job publishes what it writes.
//!
//! - A file of other content is replaced only with `--overwrite`. An equal one is left untouched.
//! - What was finished stays whole until its replacement is.
//! - Jobs that have the same output take turns.
//! - A rerun removes what a killed run left.
//! - A replaced file keeps its permissions.
//!
//! A job that is given the names of its files writes them as [`AtomicFile`]s and calls
//! [`publish`]. A job that fills a directory claims it as a [`Folder`].
//!
//! ```
//! use voxmill_base::{Context, output};
//!
//! # let folder = tempfile::tempdir()?;
//! let (path, context) = (folder.path().join("vocab.txt"), Context::default());
//! output::write(&path, "a\n", false, &context)?;
//! output::write(&path, "a\n", false, &context)?;
//! assert!(output::write(&path, "b\n", false, &context).is_err());
//! output::write(&path, "b\n", true, &context)?;
//! # Ok::<(), voxmill_base::Error>(())
//! ```

mod folder;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use self::folder::{Folder, PRIVATE};
use crate::atomic::{self, AtomicFile, folder_of};
use crate::lock::remove_if_abandoned;
pub use crate::lock::{Access, Lock};
use crate::{Context, Error, Result, ResultExt};

/// In a directory that other jobs may be writing to, a hidden file must be this old to be swept:
/// some cluster file systems show a lock only to the machine that holds it.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// Fails unless `overwrite` allows the file at `path`, which has other content, to be replaced.
pub fn permit(path: &Path, overwrite: bool) -> Result<()> {
    if overwrite {
        return Ok(());
    }
    Err(Error::occupied("it exists, with other content")
        .with_remedy(format!(
            "choose another output, or pass {} to replace it",
            crate::option("overwrite").set(true)
        ))
        .in_file(path))
}

/// Whether `file` is already at its destination, byte for byte. Fails if something else is there
/// that may not be replaced.
pub fn is_published(file: &mut AtomicFile, overwrite: bool) -> Result<bool> {
    io::Write::flush(file)?;
    is_in_place(file.partial_path(), file.path(), || permit(file.path(), overwrite))
}

/// Whether `dest` has the bytes of `new`. If it has others, `permit` must allow replacing them.
pub fn is_in_place(new: &Path, dest: &Path, permit: impl FnOnce() -> Result<()>) -> Result<bool> {
    if !dest.exists() {
        return Ok(false);
    }
    atomic::require_replaceable(dest)?;
    // A file that cannot be read is not known to be equal.
    if have_equal_bytes(new, dest).unwrap_or(false) { Ok(true) } else { permit().map(|()| false) }
}

fn have_equal_bytes(first: &Path, second: &Path) -> io::Result<bool> {
    const STEP: u64 = 1 << 16;
    let (mut first, mut second) = (File::open(first)?, File::open(second)?);
    let len = first.metadata()?.len();
    if len != second.metadata()?.len() {
        return Ok(false);
    }
    let (mut ours, mut theirs) = (vec![0; STEP as usize], vec![0; STEP as usize]);
    for start in (0..len).step_by(STEP as usize) {
        let size = STEP.min(len - start) as usize;
        first.read_exact(&mut ours[..size])?;
        second.read_exact(&mut theirs[..size])?;
        if ours[..size] != theirs[..size] {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Puts `files` in place, or none of them if one is refused. The last may be an index of the
/// others: its old version is never seen beside their new ones.
pub fn publish(files: Vec<AtomicFile>, overwrite: bool, context: &Context) -> Result<()> {
    publish_and_retire(files, &[], overwrite, context)
}

/// As [`publish`], and removes the `retired` files, which only `overwrite` allows.
pub fn publish_and_retire(
    mut files: Vec<AtomicFile>,
    retired: &[PathBuf],
    overwrite: bool,
    context: &Context,
) -> Result<()> {
    for file in &mut files {
        file.sync()?;
        sweep(folder_of(file.path()));
    }
    put_in_place(files, retired, overwrite, context)
}

/// As [`publish`], for many or large files: it does not wait for the disk, and leaves it to the
/// job to [`sweep`].
pub fn publish_unsynced(files: Vec<AtomicFile>, overwrite: bool, context: &Context) -> Result<()> {
    put_in_place(files, &[], overwrite, context)
}

fn put_in_place(
    files: Vec<AtomicFile>,
    retired: &[PathBuf],
    overwrite: bool,
    context: &Context,
) -> Result<()> {
    // Every job takes its locks in the same order, so two cannot wait for each other.
    let mut lock_paths = BTreeMap::new();
    for path in files.iter().map(AtomicFile::path) {
        let real = folder_of(path).canonicalize().in_file(path)?.join(path.file_name().unwrap_or_default());
        if lock_paths.insert(atomic::hidden_beside(&real, "lock"), path).is_some() {
            return Err(Error::usage("two outputs have this name").in_file(path));
        }
    }
    let locks = lock_paths.iter().map(|(lock, path)| Lock::wait(lock, path, Access::Exclusive, context));
    let _locks = locks.collect::<Result<Vec<_>>>()?;
    let mut changed = Vec::new();
    for mut file in files {
        if !is_published(&mut file, overwrite)? {
            changed.push(file);
        }
    }
    retired.iter().try_for_each(|path| permit(path, overwrite))?;
    context.check()?;
    let index = changed.last().filter(|_| changed.len() > 1).map(AtomicFile::path);
    for path in index.into_iter().chain(retired.iter().map(PathBuf::as_path)) {
        if_present(fs::remove_file(path)).in_file(path)?;
    }
    changed.into_iter().try_for_each(AtomicFile::commit_unsynced)
}

/// [`publish`] for one file of these `contents`.
pub fn write(path: &Path, contents: impl AsRef<[u8]>, overwrite: bool, context: &Context) -> Result<()> {
    publish(vec![AtomicFile::with_contents(path, contents)?], overwrite, context)
}

/// Removes the hidden files that killed jobs left in `folder` long ago. Those of a file that is
/// written again go at once, without this.
pub fn sweep(folder: &Path) {
    sweep_older(folder, ABANDONED_AFTER);
}

fn sweep_older(folder: &Path, least_age: Duration) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if atomic::is_hidden_name(&entry.file_name()) && age().unwrap_or_default() >= least_age {
            remove_if_abandoned(&entry.path());
        }
    }
}

fn if_present(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
