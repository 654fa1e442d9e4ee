//! Sorts items by length and cuts them into batches that fit a budget.

use voxmill_base::random::Rng;

use super::{Item, Size};

/// Lengths are moved by up to this many 65536ths before sorting, so that batch-mates change from
/// epoch to epoch. On four hours of LibriSpeech, 1% leaves 31% of batch-mates together and 3% makes
/// 3.2% padding.
const JITTER: u64 = 65536 * 7 / 400;
/// How far past an item that does not fit a batch looks for one that does.
const LOOKAHEAD: usize = 32;
/// The most items that can be sorted at once: a sort key has this many bits for the index.
const INDEX_BITS: u32 = 24;

/// Limits on one batch. Lengths are in the units of [`Size::len`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Items times the longest one's cost.
    pub padded_len: u64,
    /// Items times the most tokens.
    pub padded_tokens: u64,
    /// Items.
    pub items: u64,
    /// If set, a length `n` costs `n + n * n / quadratic_len`, as attention does.
    pub quadratic_len: Option<u64>,
}

impl Budget {
    /// Whether `items` items fit, if the longest and the wordiest of them are `largest`.
    #[inline]
    pub fn holds(&self, items: usize, largest: Size) -> bool {
        let (items, len) = (items as u64, u64::from(largest.len));
        let cost = len + self.quadratic_len.map_or(0, |at| (len * len).div_ceil(at));
        items <= self.items
            && items.saturating_mul(cost) <= self.padded_len
            && items * u64::from(largest.tokens) <= self.padded_tokens
    }
}

/// Longest first, give or take the jitter. Up to `run` neighbours of like length stay together.
pub fn sort(items: &[(Item, Size)], run: u64, rng: &mut Rng) -> Vec<(Item, Size)> {
    assert!(items.len() < 1 << INDEX_BITS);
    let (mut key, mut leader, mut followers) = (0, 0, run);
    let mut keys = Vec::with_capacity(items.len());
    for (index, (item, size)) in items.iter().enumerate() {
        let len = u64::from(size.len);
        followers += 1;
        if followers >= run
            || items[index - 1].0.row + 1 != item.row
            || len.abs_diff(leader) << 16 > leader * JITTER
        {
            (key, leader, followers) = ((len * (65536 - JITTER + rng.below(2 * JITTER))) >> 9, len, 0);
        }
        keys.push(!key << INDEX_BITS | index as u64);
    }
    keys.sort_unstable();
    keys.iter().map(|key| items[(key & ((1 << INDEX_BITS) - 1)) as usize]).collect()
}

/// Where each batch starts, and where the last, which may not be full, ends. Unless `keep_order`,
/// items may be moved a little to fill a batch.
pub fn cut(items: &mut [(Item, Size)], budget: &Budget, keep_order: bool) -> Vec<usize> {
    let reach = if keep_order { 1 } else { LOOKAHEAD };
    let (mut offsets, mut start, mut largest) = (vec![0], 0, Size::default());
    for next in 0..items.len() {
        let fits = |(_, size): &(Item, Size)| budget.holds(next - start + 1, largest.max(*size));
        match items[next..].iter().take(reach).position(fits) {
            Some(0) => {}
            Some(ahead) => items[next..=next + ahead].rotate_right(1),
            None if next == start => {}
            None => {
                offsets.push(next);
                (start, largest) = (next, Size::default());
            }
        }
        largest = largest.max(items[next].1);
    }
    if !items.is_empty() {
        offsets.push(items.len());
    }
    offsets
}
