//! Remembers the ids of recent words.

/// The longest word that is cached, in bytes.
const KEY_BYTES: usize = 24;
/// Follows a text, so that a whole key can be read at any word.
pub const PADDING: &str = "                        ";
pub const MAX_IDS: usize = 8;
const FIRST_SLOTS: usize = 1 << 6;
/// 4 MiB of slots.
const MAX_SLOTS: usize = 1 << 16;

/// A word's bytes, filled up with 0xFF, which UTF-8 never holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Key([u64; KEY_BYTES / 8]);

impl Key {
    /// The key of the first `len` bytes of `padded`.
    #[inline]
    pub fn new(padded: &[u8], len: usize) -> Option<Self> {
        const FILLING: [[u8; KEY_BYTES]; 2] = [[0; KEY_BYTES], [0xff; KEY_BYTES]];
        let filling = &FILLING.as_flattened()[KEY_BYTES.checked_sub(len)?..][..KEY_BYTES];
        let part = |bytes: &[u8], index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        Some(Self(std::array::from_fn(|index| part(&padded[..KEY_BYTES], index) | part(filling, index))))
    }

    #[inline]
    fn hash(self) -> usize {
        let [first, second, third] = self.0;
        let product = u128::from(first ^ third.rotate_left(23)) * u128::from(second ^ 0x9e37_79b9_7f4a_7c15);
        (product as u64 ^ (product >> 64) as u64) as usize
    }
}

/// One cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Entry {
    key: Key,
    /// The ids hold while the line's score so far is smaller than this in magnitude.
    pub valid_below: f32,
    pub len: u32,
    pub ids: [i32; MAX_IDS],
}

/// A word has one slot, and evicts what was there. The table grows with use, so that one short
/// line costs nothing.
#[derive(Default)]
pub struct WordCache {
    slots: Vec<Entry>,
    insertions: usize,
}

impl WordCache {
    #[inline]
    pub fn get(&self, key: Key) -> Option<&Entry> {
        self.slots.get(key.hash() & self.slots.len().wrapping_sub(1)).filter(|entry| entry.key == key)
    }

    pub fn insert(&mut self, key: Key, ids: &[i32], valid_below: f32) {
        let mut entry = Entry { key, valid_below, len: ids.len() as u32, ids: [0; MAX_IDS] };
        let Some(room) = entry.ids.get_mut(..ids.len()) else { return };
        room.copy_from_slice(ids);
        self.insertions += 1;
        if self.insertions > self.slots.len() / 2 && self.slots.len() < MAX_SLOTS {
            let larger = vec![Entry::default(); FIRST_SLOTS.max(4 * self.slots.len())];
            let old = std::mem::replace(&mut self.slots, larger);
            old.into_iter().filter(|entry| entry.len > 0).for_each(|entry| self.put(entry));
        }
        self.put(entry);
    }

    fn put(&mut self, entry: Entry) {
        let slot = entry.key.hash() & (self.slots.len() - 1);
        self.slots[slot] = entry;
    }
}
