//! A hash of what a manifest says, which moving its files does not change.

use arrow_buffer::ToByteSlice;
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use crate::Manifest;
use crate::table::Table;

impl Manifest {
    /// A hash of the selected rows and of every field but the folders in paths.
    pub fn fingerprint(&self) -> u64 {
        let table = self.table_fingerprint();
        self.rows.as_ref().map_or(table, |rows| xxh3_64_with_seed(rows.to_byte_slice(), table))
    }

    pub(crate) fn table_fingerprint(&self) -> u64 {
        *self.derived.table_fingerprint.get_or_init(|| of_table(&self.table))
    }
}

fn of_table(table: &Table) -> u64 {
    let mut hasher = Xxh3::new();
    let mut add = |bytes: &[u8]| {
        hasher.update(&(bytes.len() as u64).to_le_bytes());
        hasher.update(bytes);
    };
    for cells in
        [&table.id, &table.text, &table.speaker, &table.language].into_iter().chain(table.custom.values())
    {
        [&cells.kinds, cells.offsets.to_byte_slice(), &cells.bytes].into_iter().for_each(&mut add);
    }
    for name in table.custom.keys().chain(&table.split_names) {
        add(name.as_bytes());
    }
    add(table.sample_rate.to_byte_slice());
    add(table.num_samples.to_byte_slice());
    add(table.start.to_byte_slice());
    add(table.channel.to_byte_slice());
    add(table.split.to_byte_slice());
    for row in 0..table.len {
        for path in [table.audio.raw(row), table.features.raw(row)] {
            hasher.update(&path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..]);
        }
        for seconds in [table.duration.at(row), table.offset.at(row)].into_iter().flatten() {
            hasher.update(&seconds.to_le_bytes());
        }
    }
    hasher.digest()
}
