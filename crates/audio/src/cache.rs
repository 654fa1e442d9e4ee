//! Keeps the indexes of long files, so that only the first segment read from one pays for its index.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, RwLock};

use voxmill_base::Result;
use voxmill_store::{Blob, Identity};

/// Shorter files are indexed in less time than a second of them takes to decode.
const MIN_FILE_BYTES: u64 = 1 << 18;
/// A cache that grows past this drops a quarter of it. It is some 7,000 hours of MP3, 11,000 of WebM, or
/// 4,000 of M4A.
const MAX_BYTES: usize = 256 << 20;
/// How often a lock that is held is tried again.
const LOCK_ATTEMPTS: usize = 256;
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

    /// Segments are read in random order, so which indexes make room does not matter.
    fn insert(&mut self, identity: Identity, index: Arc<T>, size: impl Fn(&T) -> usize) {
        if self.bytes > MAX_BYTES {
            self.indexes.retain(|_, index| {
                let stays = self.bytes <= MAX_BYTES / 4 * 3;
                self.bytes -= if stays { 0 } else { size(index) };
                stays
            });
        }
        self.bytes += size(&index);
        // Another thread may have built the same one meanwhile.
        self.bytes -= self.indexes.insert(identity, index).map_or(0, |twin| size(&twin));
    }
}

/// A lock is not waited for without end, since a forked child may inherit it locked.
fn soon<Guard>(lock: impl Fn() -> Option<Guard>) -> Option<Guard> {
    (0..LOCK_ATTEMPTS).find_map(|attempt| {
        if attempt > 0 {
            std::thread::yield_now();
        }
        lock()
    })
}

pub(crate) struct Cache<T> {
    entries: LazyLock<RwLock<Entries<T>>>,
    /// The memory that an index's tables take.
    bytes: fn(&T) -> usize,
}

impl<T> Cache<T> {
    pub const fn new(bytes: fn(&T) -> usize) -> Self {
        Self { entries: LazyLock::new(|| RwLock::new(Entries::new())), bytes }
    }

    /// The index that is kept for `blob`, or else the one that `build` gives.
    pub fn get_or_build(&self, blob: &Blob, build: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let identity = if blob.size()? < MIN_FILE_BYTES { None } else { blob.identity() };
        let kept = |identity| soon(|| self.entries.try_read().ok())?.indexes.get(&identity).cloned();
        if let Some(index) = identity.and_then(kept) {
            return Ok(index);
        }
        let index = Arc::new(build()?);
        if let Some(identity) = identity
            && let Some(mut entries) = soon(|| self.entries.try_write().ok())
        {
            entries.insert(identity, Arc::clone(&index), |index| (self.bytes)(index) + ENTRY_BYTES);
        }
        Ok(index)
    }
}
