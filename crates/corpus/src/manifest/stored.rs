//! What rows keep of the dataset that they are from: its labels, its caches and its checksums.

use std::io::Write;

use arrow_buffer::Buffer;
use voxmill_base::atomic::folder_of;
use voxmill_base::{Context, Error, Result};
use voxmill_dataset::cache;

use crate::{Dataset, Manifest, SourceKind, StoredLabels};

/// The field that holds, in hexadecimal, the checksum of a row's `byte_length` bytes.
pub const CHECKSUM: &str = "crc64nvme";

impl Manifest {
    /// The labels of the dataset that these rows are from, whether they were read from it, merged
    /// from it, or written from it to the manifest or the stored features that were read.
    pub fn stored_labels(&self) -> Result<StoredLabels> {
        let (source, folder) = (self.source(), folder_of(self.source()));
        match (&self.origin.merged_labels, self.dataset()) {
            (Some(labels), _) => Ok(labels.clone()),
            (_, Some(dataset)) => Ok(dataset.labels()),
            _ if source.ends_with(Dataset::MANIFEST) && folder.join(Dataset::DESCRIPTION).exists() => {
                Ok(Dataset::open(folder, &Context::default())?.labels())
            }
            _ if self.kind() == SourceKind::Kaldi && source.is_dir() => {
                StoredLabels::beside(&source.join("feats.scp"))
            }
            _ => StoredLabels::beside(source),
        }
    }

    /// The bytes that `build` writes, aligned to 64. For a prepared dataset they are written once,
    /// by one process, and mapped by all; otherwise they are built in memory.
    ///
    /// `name` is part of a file name, and must change with everything but the rows that the bytes
    /// depend on: their layout's version and a tokenizer's fingerprint, say.
    pub fn cache(
        &self,
        name: &str,
        context: &Context,
        build: impl Fn(&mut dyn Write) -> Result<()>,
    ) -> Result<Buffer> {
        let Some(dataset) = self.dataset() else {
            return cache::open_or_build(&[], name, context, |buffer, _| Some(buffer), &build);
        };
        let name = format!("cache-{:016x}-{:016x}-{name}", self.table_fingerprint(), self.fingerprint());
        cache::open_or_build(&dataset.cache_folders()?, &name, context, |buffer, _| Some(buffer), &build)
    }

    /// Whether the rows are from `pack`, so that neighbours are alike in length and adjacent in a shard.
    pub fn is_packed(&self) -> bool {
        // Only `pack` gives a range of bytes a checksum, and `filter` and `merge` keep both.
        self.table.custom.contains_key(CHECKSUM) && !self.table.byte_length.is_empty()
    }

    /// Whether the rows are from Lhotse Shar, so that neighbours are adjacent in a tar.
    pub fn is_shar(&self) -> bool {
        self.kind() == SourceKind::Lhotse && !self.table.byte_length.is_empty()
    }

    pub(crate) fn checksum(&self, row: usize) -> Result<Option<u64>> {
        let stored = self.table.custom.get(CHECKSUM).and_then(|cells| cells.value(self.at(row)));
        let parse = |hex: &str| {
            u64::from_str_radix(hex, 16)
                .map_err(|_| Error::malformed(format!("{CHECKSUM} is not a checksum")))
        };
        stored.filter(|hex| !hex.as_str().is_empty()).map(|hex| parse(hex.as_str())).transpose()
    }
}
