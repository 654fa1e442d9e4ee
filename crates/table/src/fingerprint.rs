//! A hash of what a table says, which moving its files does not change.

use std::borrow::Cow;

use arrow_buffer::ToByteSlice;
use xxhash_rust::xxh3::Xxh3;

use crate::{Field, Table};

impl Table {
    /// A hash of every field but the folders in paths. Saved loader states hold it, so it never changes.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = Xxh3::new();
        let mut add = |bytes: &[u8]| {
            hasher.update(&(bytes.len() as u64).to_le_bytes());
            hasher.update(bytes);
        };
        let standard = [&self.id, &self.text, &self.speaker, &self.language].map(Cow::Borrowed);
        for cells in standard.into_iter().chain(self.custom.values().map(Field::to_dense)) {
            [&cells.kinds, cells.offsets.to_byte_slice(), &cells.bytes].into_iter().for_each(&mut add);
        }
        for name in self.custom.keys().chain(&self.split_names) {
            add(name.as_bytes());
        }
        add(self.sample_rate.to_byte_slice());
        add(self.num_samples.to_byte_slice());
        add(self.start.to_byte_slice());
        add(self.channel.to_byte_slice());
        add(self.split.to_byte_slice());
        for row in 0..self.len {
            for path in [self.audio.raw(row), self.features.raw(row)] {
                hasher.update(&path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..]);
            }
            for seconds in [self.duration.at(row), self.offset.at(row)].into_iter().flatten() {
                hasher.update(&seconds.to_le_bytes());
            }
        }
        hasher.digest()
    }
}
