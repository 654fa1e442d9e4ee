//! A hash of what a manifest says, which moving its files does not change.

use arrow_buffer::ToByteSlice;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::fields::kaldi::FRAME_SHIFT;
use crate::file_names::FIELD_MEMBERS;
use crate::manifest::lhotse_features::LHOTSE_FEATURES;
use crate::table::Table;
use crate::{Manifest, SourceKind};

impl Manifest {
    /// A hash of the selected rows and of every field but the folders in paths.
    pub fn fingerprint(&self) -> u64 {
        self.with_selection(self.table_fingerprint())
    }

    /// What the first release may have had as the fingerprint of the same source. It found no split in
    /// the name of a Lhotse file or a tar, and did not read a Kaldi directory's frame shift, which
    /// also gives rows of stored features their durations. Nor did it keep a tar's `.cls` members and the like,
    /// or what a cut says of its stored features.
    pub fn earlier_fingerprints(&self) -> impl Iterator<Item = u64> {
        let undo: [fn(&mut Table); 3] = [
            |table| (table.split, table.split_names) = Default::default(),
            |table| drop(table.custom.shift_remove(FRAME_SHIFT)),
            |table| table.duration = Default::default(),
        ];
        let mut tables = vec![Table::clone(&self.table)];
        if self.kind() == SourceKind::Lhotse && self.has_field(LHOTSE_FEATURES) {
            let mut table = Table::clone(&self.table);
            table.custom.shift_remove(LHOTSE_FEATURES);
            tables.push(table);
        }
        if self.kind() == SourceKind::Tars {
            let mut table = Table::clone(&self.table);
            table.custom.retain(|name, _| {
                let extension = name.trim_start_matches("original_").rsplit('.').next();
                !extension.is_some_and(|extension| FIELD_MEMBERS.contains(&extension))
            });
            tables.push(table);
        }
        let without_fields = tables.get(1).map(Table::fingerprint);
        let undone = tables.into_iter().flat_map(move |mut table| {
            undo.into_iter().map(move |undo| {
                undo(&mut table);
                table.fingerprint()
            })
        });
        without_fields.into_iter().chain(undone).map(|table| self.with_selection(table))
    }

    fn with_selection(&self, table: u64) -> u64 {
        self.rows.as_ref().map_or(table, |rows| xxh3_64_with_seed(rows.to_byte_slice(), table))
    }

    pub(crate) fn table_fingerprint(&self) -> u64 {
        *self.derived.table_fingerprint.get_or_init(|| self.table.fingerprint())
    }
}
