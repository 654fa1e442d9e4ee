//! Sorts items by length and cuts them into batches that fit a budget.

use std::collections::{BTreeSet, HashMap};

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
    // Only the remainders of hundreds of windows make several parts.
    sort_in_parts(items, 1 << INDEX_BITS, run, rng)
}

fn sort_in_parts(items: &[(Item, Size)], part_len: usize, run: u64, rng: &mut Rng) -> Vec<(Item, Size)> {
    let mut sorted = Vec::with_capacity(items.len());
    for part in items.chunks(part_len) {
        let keys = sorted_keys(part, run, rng);
        sorted.extend(keys.iter().map(|key| part[(key & ((1 << INDEX_BITS) - 1)) as usize]));
    }
    sorted
}

fn sorted_keys(items: &[(Item, Size)], run: u64, rng: &mut Rng) -> Vec<u64> {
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
    keys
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

/// As [`cut`], with no two copies of an item in one batch. Copies are of one length, so sorting puts
/// them side by side; here each waits until the batch of the one before it is closed.
pub fn cut_separating_copies(items: &mut [(Item, Size)], budget: &Budget, keep_order: bool) -> Vec<usize> {
    let (mut first_copies, mut next_copies) = (HashMap::with_capacity(items.len()), vec![None; items.len()]);
    for (index, (item, _)) in items.iter().enumerate().rev() {
        next_copies[index] = first_copies.insert((item.source, item.row), index);
    }
    let mut ready: BTreeSet<usize> = first_copies.into_values().collect();
    let (mut offsets, mut order) = (vec![0], Vec::with_capacity(items.len()));
    while let Some(first) = ready.pop_first() {
        let (start, mut largest) = (order.len(), items[first].1);
        order.push(first);
        while let Some(next) = ready.iter().copied().take(LOOKAHEAD).find(|&index| {
            (!keep_order || index == order.len())
                && budget.holds(order.len() - start + 1, largest.max(items[index].1))
        }) {
            ready.remove(&next);
            order.push(next);
            largest = largest.max(items[next].1);
        }
        ready.extend(order[start..].iter().filter_map(|&index| next_copies[index]));
        offsets.push(order.len());
    }
    let ordered: Vec<_> = order.into_iter().map(|index| items[index]).collect();
    items.copy_from_slice(&ordered);
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_items_than_a_key_can_index_are_sorted_in_parts() {
        let item = |row| (Item { source: 0, pass: 0, row }, Size { len: 1000 << row, tokens: 0 });
        let sorted = sort_in_parts(&Vec::from_iter((0..8).map(item)), 3, 1, &mut Rng::new(&[]));
        assert_eq!(sorted, [2, 1, 0, 5, 4, 3, 7, 6].map(item));
    }
}
