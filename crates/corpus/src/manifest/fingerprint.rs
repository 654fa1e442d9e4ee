//! A hash of what a manifest says, which moving its files does not change.

use arrow_buffer::ToByteSlice;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Manifest;

impl Manifest {
    /// A hash of the selected rows and of every field but the folders in paths.
    pub fn fingerprint(&self) -> u64 {
        self.with_selection(self.table_fingerprint())
    }

    /// What [`Manifest::fingerprint`] would be without the custom field `name`.
    pub fn fingerprint_without(&self, name: &str) -> u64 {
        let mut table = voxmill_table::Table::clone(&self.table);
        table.custom.shift_remove(name);
        self.with_selection(table.fingerprint())
    }

    fn with_selection(&self, table: u64) -> u64 {
        self.rows.as_ref().map_or(table, |rows| xxh3_64_with_seed(rows.to_byte_slice(), table))
    }

    pub(crate) fn table_fingerprint(&self) -> u64 {
        *self.derived.table_fingerprint.get_or_init(|| self.table.fingerprint())
    }
}
