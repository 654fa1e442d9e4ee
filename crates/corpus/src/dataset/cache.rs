//! Files that are worked out from a dataset: built once, under a lock, and mapped by every process.

use std::fs::{self, File, TryLockError};
use std::io::{BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use arrow_buffer::Buffer;
use voxmill_base::{Context, Error, ErrorKind, Result, ResultExt};
use xxhash_rust::xxh3::xxh3_64;

/// The folder of a dataset that holds caches and unfinished work.
pub const PRIVATE: &str = ".voxmill";

/// Fills a cache file.
pub(crate) type Build<'a> = &'a dyn Fn(&mut dyn Write) -> Result<()>;

/// The dataset's own cache folder, then the user's, for when the first cannot be written.
pub(crate) fn folders(dataset: &Path) -> Vec<PathBuf> {
    let given = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let user = given.or_else(|| Some(env::home_dir()?.join(".cache")));
    let name = format!("voxmill/{:016x}", xxh3_64(dataset.as_os_str().as_encoded_bytes()));
    [dataset.join(PRIVATE)].into_iter().chain(user.map(|user| user.join(name))).collect()
}

/// What `open` makes of the file `name` in the first of `folders` where it accepts one. Otherwise
/// the file is built, in the first folder that will take it, or else in memory.
pub(crate) fn open_or_build<T>(
    folders: &[PathBuf],
    name: &str,
    context: &Context,
    open: impl Fn(Buffer, Option<&Path>) -> Option<T>,
    build: Build<'_>,
) -> Result<T> {
    let find = |folder: &PathBuf| {
        let path = folder.join(name);
        open(map(&path)?, Some(&path))
    };
    if let Some(found) = folders.iter().find_map(find) {
        return Ok(found);
    }
    for folder in folders {
        let (path, partial) = (folder.join(name), folder.join(format!("{name}.partial")));
        let _lock = match lock(&folder.join(format!("{name}.lock")), context) {
            Err(error) if error.kind() != ErrorKind::Cancelled => continue,
            lock => lock?,
        };
        // Whoever held the lock has probably just built it.
        if let Some(found) = find(folder) {
            return Ok(found);
        }
        let built = write(&partial, build).and_then(|()| fs::rename(&partial, &path).in_file(&partial));
        if let Err(error) = built {
            // It may never have been made.
            let _ = fs::remove_file(&partial);
            if error.path() != Some(&partial) {
                return Err(error);
            }
            context.note(format!("could not keep a cache: {error}"));
        } else if let Some(found) = find(folder) {
            return Ok(found);
        }
    }
    let mut bytes = Vec::new();
    build(&mut bytes)?;
    open(Buffer::from_slice_ref(bytes), None)
        .ok_or_else(|| Error::malformed("changed while it was being read"))
}

/// A cache file ends with its own length, which a copy that was cut short does not.
fn write(path: &Path, build: Build<'_>) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 18, File::create(path).in_file(path)?);
    build(&mut file).in_file(path)?;
    let len = file.stream_position().in_file(path)?;
    file.write_all(&len.to_le_bytes()).and_then(|()| file.flush()).in_file(path)?;
    file.get_ref().sync_data().in_file(path)
}

fn map(path: &Path) -> Option<Buffer> {
    let buffer = Buffer::from(map_file(&File::open(path).ok()?).ok()?);
    let (contents, len) = buffer.split_last_chunk()?;
    (u64::from_le_bytes(*len) == contents.len() as u64).then(|| buffer.slice_with_length(0, contents.len()))
}

#[expect(unsafe_code, reason = "sharing pages between processes takes a mapping")]
pub(crate) fn map_file(file: &File) -> std::io::Result<bytes::Bytes> {
    // SAFETY: voxmill's own files are replaced by rename, never cut short. Anyone else's is mapped
    // only while it is read, and like any input must not be changed meanwhile.
    unsafe { memmap2::Mmap::map(file) }.map(bytes::Bytes::from_owner)
}

/// Waits for the lock on `path`, which lasts until the file is closed or the process dies.
pub(crate) fn lock(path: &Path, context: &Context) -> Result<File> {
    fs::create_dir_all(voxmill_base::atomic::folder_of(path)).in_file(path)?;
    let file = File::options().append(true).create(true).open(path).in_file(path)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => context.check()?,
            Err(TryLockError::Error(error)) => return Err(error).in_file(path),
        }
        thread::sleep(Duration::from_millis(10));
    }
}
