//! A manifest as bytes, for another process that has no file to read it from.
//!
//! They are the length of a JSON [`Header`] (8 bytes), the header, a dataset's [`index`], and the
//! embedded recordings. Only the release that wrote them need read them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_buffer::Buffer;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result};
use voxmill_dataset::index::{self, Index};

use crate::manifest::Origin;
use crate::paths::Roots;
use crate::table::Table;
use crate::{Manifest, ReadOptions, SourceKind, StoredLabels};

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
    embedded_bytes: Vec<usize>,
}

impl Manifest {
    /// The rows, with their embedded audio and the places of their files and labels.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (origin, table, mut index) = (&*self.origin, &*self.table, Vec::new());
        let (fingerprint, probed) = (self.table_fingerprint(), self.is_probed());
        index::write(Index { table: Table::clone(table), fingerprint, probed }, &mut index)?;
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
            embedded_bytes: table.embedded.iter().map(Bytes::len).collect(),
        };
        let (header, mut parts) = (serde_json::to_vec(&header).map_err(Error::unsupported)?, Vec::new());
        let header_len = (header.len() as u64).to_le_bytes();
        parts.extend([&header_len[..], &header, &index]);
        parts.extend(table.embedded.iter().map(|clip| &clip[..]));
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
    for len in header.embedded_bytes {
        table.embedded.push(Bytes::copy_from_slice(rest.split_off(..len)?));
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
