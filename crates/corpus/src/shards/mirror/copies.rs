//! The user's cache of remote files: a folder for each version of a URL, kept while it is the
//! current version or some process uses it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use voxmill_base::{Context, Error, Result, ResultExt};
use voxmill_store::{checksum, files};

use crate::manifest::Origin;
use voxmill_dataset::cache;

const PREFIX: &str = "copy-";
/// Held to add or remove a version.
const LOCK: &str = "copy.lock";

/// The locks on the copies that this process's manifests were read from.
static IN_USE: Mutex<Vec<(Weak<Origin>, File)>> = Mutex::new(Vec::new());

/// The file that makes a version's folder complete, with a shared lock that keeps the folder there.
pub struct LocalCopy {
    pub path: PathBuf,
    file: File,
}

impl LocalCopy {
    /// The file `name` in this `version` of `url`. One process calls `fill`, which writes that file
    /// last, while the others wait.
    pub fn of(
        url: &Path,
        version: &[u8],
        name: &Path,
        context: &Context,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Self> {
        let homeless =
            || Error::usage("there is no cache folder for a copy").with_remedy("set XDG_CACHE_HOME");
        let cache = cache::folders(url).into_iter().nth(1).ok_or_else(homeless).in_file(url)?;
        let folder = cache.join(format!("{PREFIX}{:016x}", checksum(version)));
        let path = folder.join(name);
        IN_USE.lock().unwrap_or_else(PoisonError::into_inner).retain(|(user, _)| user.strong_count() > 0);
        let copy = match Self::open(&path) {
            Ok(copy) if path.exists() => copy,
            _ => {
                let _lock = cache::lock(&cache.join(LOCK), context)?;
                if !path.exists() {
                    // A killed download may have left files behind.
                    files::if_present(fs::remove_dir_all(&folder).in_file(&folder))?;
                    fill(&folder)?;
                }
                Self::open(&path)?
            }
        };
        // What cannot be removed now, as from a cache that is read-only, is no reason to fail.
        let _ = remove_unused(&cache, &folder, name);
        Ok(copy)
    }

    fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).and_then(|file| file.lock_shared().map(|()| file)).in_file(path)?;
        Ok(Self { path: path.to_owned(), file })
    }

    /// Keeps the copy for as long as a manifest has this origin, whose tokenizer is read only on use.
    pub fn keep_for(self, origin: &Arc<Origin>) {
        IN_USE.lock().unwrap_or_else(PoisonError::into_inner).push((Arc::downgrade(origin), self.file));
    }
}

/// Removes the versions in `cache`, other than `current`, whose file `name` nobody has locked.
fn remove_unused(cache: &Path, current: &Path, name: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(cache)? {
        let entry = entry?;
        let folder = entry.path();
        if folder == current || !entry.file_name().to_string_lossy().starts_with(PREFIX) {
            continue;
        }
        let lock = File::options().append(true).create(true).open(cache.join(LOCK))?;
        lock.try_lock()?;
        let path = folder.join(name);
        if path.exists() {
            let file = File::options().append(true).open(&path)?;
            if file.try_lock().is_err() {
                continue;
            }
            fs::remove_file(&path)?;
        }
        fs::remove_dir_all(&folder)?;
    }
    Ok(())
}
