//! The columns of a prepared manifest, as one file that opens without being parsed.
//!
//! The file is the length of a JSON header (8 bytes), the header, and each column's buffer,
//! padded to 64 bytes. It is named by the hash of the manifest, and never changes. A small file
//! beside it, the pointer, spares readers from hashing either of them while neither is touched.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use arrow_buffer::Buffer;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, Result, ResultExt, atomic};
use voxmill_store::disk;
use voxmill_table::Table;

use super::{cache, hash_file};

/// The version is in the name, so that releases can share a dataset.
const PREFIX: &str = if cfg!(target_endian = "little") { "index-v2" } else { "big-endian-index-v2" };
const ALIGNMENT: usize = 64;

/// A manifest's columns, and what it would take a pass over them to learn.
pub struct Index {
    /// The columns.
    pub table: Table,
    /// [`Table::fingerprint`].
    pub fingerprint: u64,
    /// Whether every row with audio has its rate, and its times in samples.
    pub probed: bool,
}

#[derive(Serialize, Deserialize)]
struct Header {
    fingerprint: u64,
    probed: bool,
    rows: usize,
    splits: Vec<String>,
    custom: Vec<String>,
    buffer_bytes: Vec<usize>,
}

/// A file's size, and the nanosecond of its last change.
type Stamp = (u64, u128);

/// The manifest and its index, as they were when both were last hashed.
#[derive(Serialize, Deserialize)]
struct Pointer {
    manifest: Stamp,
    manifest_hash: String,
    index: Stamp,
}

fn stamp(path: &Path) -> Result<Stamp> {
    let metadata = fs::metadata(path).in_file(path)?;
    let time = metadata.modified().in_file(path)?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Ok((metadata.len(), time.as_nanos()))
}

/// The index of `manifest`, from the first of `folders` that has a valid one. Otherwise it is made
/// by `build`, which is given the manifest's hash. `check_all` hashes both files, touched or not.
pub fn open_or_build(
    manifest: &Path,
    folders: &[PathBuf],
    check_all: bool,
    context: &Context,
    build: impl Fn(&str) -> Result<Index>,
) -> Result<Index> {
    let pointer_paths = folders.iter().map(|folder| folder.join(format!("{PREFIX}.json")));
    let now = stamp(manifest)?;
    let pointer = pointer_paths
        .clone()
        .filter_map(|path| serde_json::from_slice::<Pointer>(&disk::timed(|| fs::read(path)).ok()?).ok())
        .find(|pointer| pointer.manifest == now && !check_all);
    let hash =
        pointer.as_ref().map_or_else(|| hash_file(manifest), |known| Ok(known.manifest_hash.clone()))?;
    let name = format!("{PREFIX}-{hash}");
    let open = |mut bytes, path: Option<&Path>| {
        if let Some(path) = path {
            let index = stamp(path).ok()?;
            if pointer.as_ref().is_none_or(|pointer| pointer.index != index) {
                bytes = cache::load(path, true)?;
                let checked = Pointer { manifest: now, manifest_hash: hash.clone(), index };
                let json = serde_json::to_vec(&checked).ok()?;
                // Where no folder can be written, each reader hashes the files again.
                pointer_paths.clone().any(|path| atomic::write_unsynced(path, &json).is_ok());
            }
        }
        read(&bytes, manifest)
    };
    let write_new = |out: &mut dyn Write| {
        let index = build(&hash)?;
        if stamp(manifest)? != now {
            return Err(Error::malformed("changed while it was being read").with_remedy("open it again"));
        }
        remove_outdated(folders, &name, index.fingerprint);
        write(index, out)
    };
    cache::open_or_build(folders, &name, context, open, &write_new)
}

/// Removes the index and the caches of earlier states of the manifest. Processes that have them
/// mapped keep them.
fn remove_outdated(folders: &[PathBuf], index: &str, fingerprint: u64) {
    let kinds =
        [(format!("{PREFIX}-"), index.to_owned()), ("cache-".into(), format!("cache-{fingerprint:016x}"))];
    for entry in folders.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if kinds.iter().any(|(kind, current)| name.starts_with(kind) && !name.starts_with(current)) {
            // One that stays is only wasted room.
            let _: io::Result<()> = fs::remove_file(entry.path());
        }
    }
}

/// Writes the bytes of an index.
pub fn write(Index { mut table, fingerprint, probed }: Index, out: &mut dyn Write) -> Result<()> {
    let buffers: Vec<Buffer> = table.storage().into_iter().map(|column| column.freeze()).collect();
    let header = Header {
        fingerprint,
        probed,
        rows: table.len,
        splits: table.split_names.into_iter().collect(),
        custom: table.custom.into_keys().collect(),
        buffer_bytes: buffers.iter().map(Buffer::len).collect(),
    };
    let header = serde_json::to_vec(&header).map_err(io::Error::from)?;
    let front = [&(header.len() as u64).to_le_bytes()[..], &header].concat();
    for bytes in [&front[..]].into_iter().chain(buffers.iter().map(Buffer::as_slice)) {
        out.write_all(bytes)?;
        out.write_all(&[0; ALIGNMENT][..bytes.len().next_multiple_of(ALIGNMENT) - bytes.len()])?;
    }
    Ok(())
}

/// What `bytes` hold, unless they are not an index. Only the header is looked at.
pub fn read(bytes: &Buffer, manifest: &Path) -> Option<Index> {
    let (header_len, rest) = bytes.split_first_chunk()?;
    let json = rest.get(..usize::try_from(u64::from_le_bytes(*header_len)).ok()?)?;
    let header: Header = serde_json::from_slice(json).ok()?;
    let mut table = Table {
        len: header.rows,
        split_names: header.splits.into_iter().collect(),
        custom: header.custom.into_iter().map(|name| (name, Default::default())).collect(),
        files: vec![(0, manifest.to_owned())],
        ..Table::default()
    };
    let mut at = bytes.len() - rest.len() + json.len();
    let mut lengths = header.buffer_bytes.iter();
    for column in table.storage() {
        let (start, len) = (at.next_multiple_of(ALIGNMENT), *lengths.next()?);
        at = start.checked_add(len).filter(|end| *end <= bytes.len())?;
        column.adopt(bytes.slice_with_length(start, len));
    }
    let Header { fingerprint, probed, .. } = header;
    (table.id.kinds.len() == table.len).then_some(Index { table, fingerprint, probed })
}
