//! Keeps the indexes of long files, so that only the first segment read from one pays for its index.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use voxmill_base::Result;
use voxmill_store::{Blob, Identity};

/// Shorter files are indexed in less time than a second of them takes to decode.
const MIN_FILE_BYTES: u64 = 1 << 18;
/// A cache that grows past this is emptied. It is some 1,900 hours of MP3, or 350 of WebM.
const MAX_BYTES: usize = 64 << 20;
/// What an entry takes besides its tables.
const ENTRY_BYTES: usize = 256;

struct Entries<T> {
    indexes: HashMap<Identity, Arc<T>>,
    bytes: usize,
}

impl<T> Entries<T> {
    fn new() -> Self {
        Self { indexes: HashMap::new(), bytes: 0 }
    }
}

/// Its lock is never waited for, since a forked child may inherit it locked.
pub(crate) struct Cache<T> {
    entries: LazyLock<Mutex<Entries<T>>>,
    /// The memory that an index's tables take.
    bytes: fn(&T) -> usize,
}

impl<T> Cache<T> {
    pub const fn new(bytes: fn(&T) -> usize) -> Self {
        Self { entries: LazyLock::new(|| Mutex::new(Entries::new())), bytes }
    }

    /// The index that is kept for `blob`, or else the one that `build` gives.
    pub fn get_or_build(&self, blob: &Blob, build: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let identity = if blob.size()? < MIN_FILE_BYTES { None } else { blob.identity() };
        let kept = |identity| self.entries.try_lock().ok()?.indexes.get(&identity).cloned();
        if let Some(index) = identity.and_then(kept) {
            return Ok(index);
        }
        let index = Arc::new(build()?);
        if let (Some(identity), Ok(mut entries)) = (identity, self.entries.try_lock()) {
            if entries.bytes > MAX_BYTES {
                *entries = Entries::new();
            }
            entries.bytes += (self.bytes)(&index) + ENTRY_BYTES;
            entries.indexes.insert(identity, Arc::clone(&index));
        }
        Ok(index)
    }
}
