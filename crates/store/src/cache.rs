//! Local copies of remote ranges, which every process on a machine shares.
//!
//! A copy is named by its checksum, so it is never stale, and is checked on every reading. A full
//! cache takes no more: an epoch reads everything once, so no copy is worth less than a new one.

use std::env;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::PathBuf;

use bytes::Bytes;
use voxmill_base::{Error, Result, atomic};

use crate::{parse_size, range};

const FOLDER: &str = "VOXMILL_CACHE_DIR";
const SIZE: &str = "VOXMILL_CACHE_SIZE";
/// Holds the bytes used so far, and is locked to change them.
const LEDGER: &str = "used";
const BLOCK_BYTES: u64 = 4096;

pub struct Cache {
    folder: PathBuf,
    capacity: u64,
}

impl Cache {
    pub fn from_environment() -> Result<Option<Self>> {
        let given = |name| env::var_os(name).filter(|value| !value.is_empty());
        match (given(FOLDER), given(SIZE)) {
            (None, None) => Ok(None),
            (Some(folder), Some(size)) => {
                let capacity = parse_size(&size.to_string_lossy()).map_err(|error| error.in_file(SIZE))?;
                Ok(Some(Self { folder: PathBuf::from(folder).join("ranges-v1"), capacity }))
            }
            _ => {
                Err(Error::usage(format!("{FOLDER} and {SIZE} go together"))
                    .with_remedy("set both, or neither"))
            }
        }
    }

    fn path(&self, checksum: u64, len: u64) -> PathBuf {
        self.folder.join(format!("{:02x}/{checksum:016x}-{len}", checksum >> 56))
    }

    pub fn has(&self, checksum: u64, len: u64) -> bool {
        self.path(checksum, len).exists()
    }

    /// The copy, if it is valid.
    pub fn get(&self, checksum: u64, len: u64) -> Option<Bytes> {
        range::verified(range::read(&self.path(checksum, len), 0..len).ok()?, 0..len, Some(checksum)).ok()
    }

    /// Keeps a copy if there is room, or in place of a damaged one.
    pub fn put(&self, checksum: u64, bytes: &[u8]) -> Result<()> {
        let len = bytes.len() as u64;
        if !self.has(checksum, len) && !self.reserve(len.next_multiple_of(BLOCK_BYTES))? {
            return Ok(());
        }
        atomic::write_unsynced(self.path(checksum, len), bytes)
    }

    /// Room is counted before it is used, so a killed process can only leave the cache smaller.
    fn reserve(&self, len: u64) -> Result<bool> {
        fs::create_dir_all(&self.folder)?;
        let mut options = File::options();
        let mut ledger = options.read(true).write(true).create(true).open(self.folder.join(LEDGER))?;
        ledger.lock()?;
        let mut stored = [0; 8];
        let used =
            ledger.read_exact(&mut stored).map_or(0, |()| u64::from_le_bytes(stored)).saturating_add(len);
        let fits = used <= self.capacity;
        let counted =
            if fits { ledger.rewind().and_then(|()| ledger.write_all(&used.to_le_bytes())) } else { Ok(()) };
        // Closing would not do, if the process has forked meanwhile.
        ledger.unlock()?;
        Ok(counted.map(|()| fits)?)
    }
}
