//! Files that are worked out from a dataset: built once, under a lock, and mapped by every process.

use std::fs::{self, File, TryLockError};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use arrow_buffer::{Buffer, MutableBuffer};
use voxmill_base::output::PRIVATE;
use voxmill_base::{Context, Error, ErrorKind, Result, ResultExt};
use xxhash_rust::xxh3::xxh3_64;

use crate::Hashing;

/// A cache of up to this many bytes is read and checked, so nothing that then happens to its file
/// matters. A larger one is mapped, so that it opens at once and processes share its pages.
const LARGEST_READ: u64 = 16 << 20;

/// Fills a cache file.
pub type Build<'a> = &'a dyn Fn(&mut dyn Write) -> Result<()>;

/// The dataset's own cache folder, then the user's, for when the first cannot be written.
pub fn folders(dataset: &Path) -> Vec<PathBuf> {
    let given = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let user = given.or_else(|| Some(env::home_dir()?.join(".cache")));
    let name = format!("voxmill/{:016x}", xxh3_64(dataset.as_os_str().as_encoded_bytes()));
    [dataset.join(PRIVATE)].into_iter().chain(user.map(|user| user.join(name))).collect()
}

/// What `open` makes of the file `name` in the first of `folders` where it accepts one. Otherwise
/// the file is built, in the first folder that will take it, or else in memory.
pub fn open_or_build<T>(
    folders: &[PathBuf],
    name: &str,
    context: &Context,
    open: impl Fn(Buffer, Option<&Path>) -> Option<T>,
    build: Build<'_>,
) -> Result<T> {
    let find = |folder: &PathBuf| {
        let path = folder.join(name);
        open(load(&path, false)?, Some(&path))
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

/// A cache file ends with the hash and the length of its contents, 8 bytes each.
fn write(path: &Path, build: Build<'_>) -> Result<()> {
    let file = File::create(path).in_file(path)?;
    let mut out = BufWriter::with_capacity(1 << 18, Hashing::new(file));
    build(&mut out).in_file(path)?;
    let Hashing { out: mut file, hasher, len } =
        out.into_inner().map_err(|error| error.into_error()).in_file(path)?;
    let trailer = [hasher.digest(), len].map(u64::to_le_bytes).concat();
    file.write_all(&trailer).and_then(|()| file.sync_data()).in_file(path)
}

/// The contents of a cache file, unless it is cut short or damaged. Damage inside a large one is
/// looked for only if `check_all`.
pub(crate) fn load(path: &Path, check_all: bool) -> Option<Buffer> {
    let mut file = File::open(path).ok()?;
    let size = file.metadata().ok()?.len();
    let buffer: Buffer = if size <= LARGEST_READ {
        let mut bytes = MutableBuffer::from_len_zeroed(size as usize);
        file.read_exact(&mut bytes).ok()?;
        bytes.into()
    } else {
        map_file(&file).ok()?.into()
    };
    let (rest, len) = buffer.split_last_chunk()?;
    let (contents, hash) = rest.split_last_chunk()?;
    let is_whole = u64::from_le_bytes(*len) == contents.len() as u64;
    let is_unchecked = size > LARGEST_READ && !check_all;
    (is_whole && (is_unchecked || u64::from_le_bytes(*hash) == xxh3_64(contents)))
        .then(|| buffer.slice_with_length(0, contents.len()))
}

/// The whole of a file, without reading it.
#[expect(unsafe_code, reason = "sharing pages between processes takes a mapping")]
pub fn map_file(file: &File) -> std::io::Result<bytes::Bytes> {
    // SAFETY: voxmill never writes to a cache that is in place. A dataset's caches are named by their
    // contents, so those of another dataset that is copied over it are other files. Anyone else's file
    // is mapped only while it is read, and like any input must not be changed meanwhile.
    unsafe { memmap2::Mmap::map(file) }.map(bytes::Bytes::from_owner)
}

/// Waits for the lock on `path`, which lasts until the file is closed or the process dies.
pub fn lock(path: &Path, context: &Context) -> Result<File> {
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
