//! The columns of a prepared manifest, as one file to map.
//!
//! The file is the manifest's size and time (8 bytes each), the length of a JSON [`Header`] (8
//! bytes), the header, and each column's buffer, padded to 64 bytes.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::UNIX_EPOCH;

use arrow_buffer::Buffer;
use serde::{Deserialize, Serialize};
use voxmill_base::{Result, ResultExt};

use super::hash_file;
use crate::Manifest;
use crate::table::Table;

/// The version is in the name, so that releases can share a dataset.
pub const NAME: &str = if cfg!(target_endian = "little") { "index-v1" } else { "index-v1-big-endian" };
const ALIGNMENT: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct Header {
    manifest_hash: String,
    pub fingerprint: u64,
    pub probed: bool,
    rows: usize,
    splits: Vec<String>,
    custom: Vec<String>,
    buffer_bytes: Vec<usize>,
}

/// The size and time of a file.
pub fn stamp(path: &Path) -> Result<[u8; 16]> {
    let metadata = fs::metadata(path).in_file(path)?;
    let time = metadata.modified().in_file(path)?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Ok((time.as_nanos() << 64 | u128::from(metadata.len())).to_le_bytes())
}

/// `stamp` and `manifest_hash` are from before `manifest` was read, so an edit meanwhile shows.
pub fn write(manifest: &Manifest, stamp: [u8; 16], manifest_hash: String, out: &mut dyn Write) -> Result<()> {
    let mut table = Table::clone(&manifest.table);
    let buffers: Vec<Buffer> = table.storage().into_iter().map(|column| column.freeze()).collect();
    let header = Header {
        manifest_hash,
        fingerprint: manifest.fingerprint(),
        probed: manifest.is_probed(),
        rows: table.len,
        splits: table.split_names.into_iter().collect(),
        custom: table.custom.into_keys().collect(),
        buffer_bytes: buffers.iter().map(Buffer::len).collect(),
    };
    let header = serde_json::to_vec(&header).map_err(std::io::Error::from)?;
    let front = [&stamp[..], &(header.len() as u64).to_le_bytes(), &header].concat();
    for bytes in [&front[..]].into_iter().chain(buffers.iter().map(Buffer::as_slice)) {
        out.write_all(bytes)?;
        out.write_all(&[0; ALIGNMENT][..bytes.len().next_multiple_of(ALIGNMENT) - bytes.len()])?;
    }
    Ok(())
}

/// The table in `index`, unless that is damaged or `manifest` has changed. Only the header is read.
pub fn open(index: &Buffer, index_path: Option<&Path>, manifest: &Path) -> Option<(Table, Header)> {
    let (known_stamp, rest) = index.split_first_chunk()?;
    let (header_len, rest) = rest.split_first_chunk()?;
    let json = rest.get(..usize::try_from(u64::from_le_bytes(*header_len)).ok()?)?;
    let header: Header = serde_json::from_slice(json).ok()?;
    let stamp = stamp(manifest).ok()?;
    if stamp != *known_stamp {
        if hash_file(manifest).ok()? != header.manifest_hash {
            return None;
        }
        // Spares the next reader the hash. On a read-only disk, they take it too.
        let _ = index_path.map(|path| File::options().write(true).open(path)?.write_all(&stamp));
    }
    let mut table = Table {
        len: header.rows,
        split_names: header.splits.iter().cloned().collect(),
        custom: header.custom.iter().map(|name| (name.clone(), Default::default())).collect(),
        files: vec![(0, manifest.to_owned())],
        ..Table::default()
    };
    let mut at = index.len() - rest.len() + json.len();
    let mut lengths = header.buffer_bytes.iter();
    for column in table.storage() {
        let (start, len) = (at.next_multiple_of(ALIGNMENT), *lengths.next()?);
        at = start.checked_add(len).filter(|end| *end <= index.len())?;
        column.adopt(index.slice_with_length(start, len));
    }
    (table.id.kinds.len() == table.len).then_some((table, header))
}
