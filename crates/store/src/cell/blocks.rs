//! The blocks that were unpacked last. All threads share them, so that each is unpacked once.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use bytes::Bytes;
use voxmill_base::Result;

use super::Block;

/// How much of a process's memory unpacked blocks take, unless four of them take more.
pub const BLOCK_CACHE_BYTES: u64 = 192 << 20;
const FEWEST_BLOCKS: usize = 4;

struct Entry {
    path: PathBuf,
    offset: u64,
    unpacked_len: u64,
    bytes: Arc<OnceLock<Result<Bytes>>>,
}

impl Entry {
    fn is(&self, block: Block<'_>) -> bool {
        self.offset == block.offset && self.path.as_os_str() == block.path.as_os_str()
    }
}

struct Cache {
    /// A forked child must not wait for what a thread of its parent was unpacking.
    process: u32,
    /// The least recently used is first.
    entries: Vec<Entry>,
}

static CACHE: Mutex<Cache> = Mutex::new(Cache { process: 0, entries: Vec::new() });

/// `None` if the lock stays taken, as it does after a fork at the wrong moment.
fn lock() -> Option<MutexGuard<'static, Cache>> {
    let attempt = |_| CACHE.try_lock().map_err(|_| std::thread::yield_now()).ok();
    let mut cache = (0..100_000).find_map(attempt)?;
    if std::mem::replace(&mut cache.process, std::process::id()) != cache.process {
        cache.entries.clear();
    }
    Some(cache)
}

/// The block's bytes, which `unpack` makes unless they are here or on their way.
pub fn get(block: Block<'_>, unpack: impl FnOnce() -> Result<Bytes>) -> Result<Bytes> {
    let Some(mut cache) = lock() else { return unpack() };
    let entries = &mut cache.entries;
    let entry = match entries.iter().rposition(|entry| entry.is(block)) {
        Some(at) => entries.remove(at),
        None => {
            let Block { path, offset, unpacked_len } = block;
            let mut total = unpacked_len + entries.iter().map(|entry| entry.unpacked_len).sum::<u64>();
            while total > BLOCK_CACHE_BYTES && entries.len() >= FEWEST_BLOCKS {
                total -= entries.remove(0).unpacked_len;
            }
            Entry { path: path.to_owned(), offset, unpacked_len, bytes: Arc::default() }
        }
    };
    let bytes = Arc::clone(&entry.bytes);
    entries.push(entry);
    drop(cache);
    bytes.get_or_init(unpack).clone().inspect_err(|_| forget(block))
}

pub fn forget(block: Block<'_>) {
    if let Some(mut cache) = lock() {
        cache.entries.retain(|entry| !entry.is(block));
    }
}
