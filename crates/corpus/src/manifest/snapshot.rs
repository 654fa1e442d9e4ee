//! A manifest as bytes, for another process that has no file to read it from.
//!
//! They are the length of a JSON [`Header`] (8 bytes), the header, a dataset's [`index`], and the
//! embedded recordings, or their places in Parquet and Arrow files. Only the release that wrote them need read them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_buffer::Buffer;
use bytes::Bytes;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result};
use voxmill_dataset::index::{self, Index};

use crate::manifest::Origin;
use crate::paths::Roots;
use crate::table::{Embedded, StoredClip, Table};
use crate::{MAIN_ROLE, Manifest, ReadOptions, SourceKind, StoredLabels};

#[derive(Serialize, Deserialize)]
struct Header {
    release: String,
    kind: SourceKind,
    inputs: Vec<PathBuf>,
    folder: PathBuf,
    working: Option<PathBuf>,
    variables: BTreeMap<String, String>,
    allow_commands: bool,
    labels: StoredLabels,
    files: Vec<(usize, PathBuf)>,
    rows: Option<Vec<u32>>,
    index_bytes: usize,
    /// The files that hold recordings.
    tables: Vec<PathBuf>,
    /// Each field that has embedded recordings, with those of its rows.
    recordings: Vec<(String, Vec<Option<Saved>>)>,
}

/// A recording, whose bytes follow the index.
#[derive(Serialize, Deserialize)]
enum Saved {
    /// This many bytes of audio.
    Memory(usize),
    /// A [`StoredClip`] in this one of the `tables`.
    Stored(usize),
}

impl Manifest {
    /// The rows, with their embedded audio and the places of their files and labels.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (origin, table, mut index) = (&*self.origin, &*self.table, Vec::new());
        let (fingerprint, probed) = (self.table_fingerprint(), self.is_probed());
        index::write(Index { table: Table::clone(table), fingerprint, probed }, &mut index)?;
        let (mut tables, mut clips) = (IndexSet::new(), Vec::new());
        let mut save = |recording: &Embedded| match recording {
            Embedded::Memory(bytes) => {
                clips.push(bytes.clone());
                Saved::Memory(bytes.len())
            }
            Embedded::Stored(clip) => {
                clips.push(clip.to_bytes().into());
                Saved::Stored(tables.insert_full(Arc::clone(clip.cell.path())).0)
            }
        };
        let others = table.embedded_fields.iter().map(|(name, recordings)| (name.as_str(), recordings));
        let recordings =
            [(MAIN_ROLE, &table.embedded)].into_iter().chain(others).map(|(name, recordings)| {
                (
                    name.to_owned(),
                    recordings.0.iter().map(|recording| recording.as_ref().map(&mut save)).collect(),
                )
            });
        let recordings = recordings.collect();
        let header = Header {
            release: env!("CARGO_PKG_VERSION").into(),
            kind: origin.kind,
            inputs: origin.inputs.clone(),
            folder: origin.roots.folder.clone(),
            working: origin.roots.working.clone(),
            variables: origin.roots.variables.clone(),
            allow_commands: origin.allow_commands,
            labels: anchored(self.stored_labels()?)?,
            files: table.files.clone(),
            rows: self.rows.as_deref().cloned(),
            index_bytes: index.len(),
            tables: tables.iter().map(|path| path.to_path_buf()).collect(),
            recordings,
        };
        let (header, mut parts) = (serde_json::to_vec(&header).map_err(Error::unsupported)?, Vec::new());
        let header_len = (header.len() as u64).to_le_bytes();
        parts.extend([&header_len[..], &header, &index]);
        parts.extend(clips.iter().map(|clip| &clip[..]));
        Ok(parts.concat())
    }

    /// The manifest whose [`Manifest::to_bytes`] these are. It has the same fingerprint.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        restore(bytes).ok_or_else(|| {
            Error::malformed("the saved manifest is damaged, or from another release of voxmill")
                .with_remedy("make it again, and keep it with write()")
        })
    }
}

fn restore(bytes: &[u8]) -> Option<Manifest> {
    let (header_len, rest) = bytes.split_first_chunk()?;
    let (header, rest) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*header_len)).ok()?)?;
    let header: Header = serde_json::from_slice(header).ok()?;
    let (index, mut rest) = rest.split_at_checked(header.index_bytes)?;
    let Index { mut table, .. } = index::read(&Buffer::from_slice_ref(index), header.inputs.first()?)?;
    let has_rows = header.rows.iter().flatten().all(|row| (*row as usize) < table.len);
    if header.release != env!("CARGO_PKG_VERSION") || !has_rows {
        return None;
    }
    table.files = header.files;
    let tables: Vec<Arc<Path>> = header.tables.into_iter().map(Arc::from).collect();
    for (name, saved) in header.recordings {
        let recordings = if name == MAIN_ROLE {
            &mut table.embedded
        } else {
            table.embedded_fields.entry(name).or_default()
        };
        for saved in saved {
            recordings.0.push(match saved {
                None => None,
                Some(Saved::Memory(len)) => {
                    Embedded::of_bytes(Bytes::copy_from_slice(rest.split_off(..len)?))
                }
                Some(Saved::Stored(table)) => {
                    let clip =
                        StoredClip::from_bytes(tables.get(table)?, rest.split_off(..StoredClip::BYTES)?)?;
                    Some(Embedded::Stored(Arc::new(clip)))
                }
            });
        }
    }
    let mut roots = Roots::default();
    (roots.folder, roots.working) = (header.folder, header.working);
    let options = ReadOptions {
        variables: header.variables,
        allow_commands: header.allow_commands,
        ..Default::default()
    };
    let origin = Origin::new(header.kind, header.inputs, roots, &options);
    Some(Manifest::new(table, header.rows, Arc::new(Origin { merged_labels: Some(header.labels), ..origin })))
}

/// `labels` as a process in another working directory must name them.
fn anchored(mut labels: StoredLabels) -> Result<StoredLabels> {
    for path in [&mut labels.model, &mut labels.table, &mut labels.lang].into_iter().flatten() {
        *path = std::path::absolute(&*path)?;
    }
    Ok(labels)
}
