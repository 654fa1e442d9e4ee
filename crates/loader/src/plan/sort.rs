//! Sorts a window, so that neighbours are of like size.

use voxmill_base::random::Rng;

use super::{Budget, Item, Size};

/// Lengths are moved by up to this many 65536ths before sorting, so that batch-mates change from
/// epoch to epoch. On four hours of LibriSpeech, 1% leaves 31% of batch-mates together and 3% makes
/// 3.2% padding.
pub const JITTER: u64 = 65536 * 7 / 400;
/// Counts of tokens are moved this many times as far as lengths.
const TOKEN_JITTER: u64 = 4;
/// The most items that can be sorted at once: a sort key has this many bits for the index.
const INDEX_BITS: u32 = 24;

/// `value` in 65536ths, moved by up to `jitter` of them for each unit.
#[inline]
fn jittered(value: u64, jitter: u64, rng: &mut Rng) -> u64 {
    value * (65536 - jitter + rng.below(2 * jitter))
}

/// Longest first, give or take `jitter`. Up to `run` neighbours of like length stay together.
pub fn by_len(items: &[(Item, Size)], jitter: u64, run: u64, rng: &mut Rng) -> Vec<(Item, Size)> {
    // Only the remainders of hundreds of windows make several parts.
    sort_in_parts(items, 1 << INDEX_BITS, jitter, run, rng)
}

fn sort_in_parts(
    items: &[(Item, Size)],
    part_len: usize,
    jitter: u64,
    run: u64,
    rng: &mut Rng,
) -> Vec<(Item, Size)> {
    let mut sorted = Vec::with_capacity(items.len());
    for part in items.chunks(part_len) {
        let keys = sorted_keys(part, jitter, run, rng);
        sorted.extend(keys.iter().map(|key| part[(key & ((1 << INDEX_BITS) - 1)) as usize]));
    }
    sorted
}

fn sorted_keys(items: &[(Item, Size)], jitter: u64, run: u64, rng: &mut Rng) -> Vec<u64> {
    let (mut key, mut leader, mut followers) = (0, 0, run);
    let mut keys = Vec::with_capacity(items.len());
    for (index, (item, size)) in items.iter().enumerate() {
        let len = u64::from(size.len);
        followers += 1;
        if followers >= run
            || items[index - 1].0.row + 1 != item.row
            || len.abs_diff(leader) << 16 > leader * JITTER
        {
            (key, leader, followers) = (jittered(len, jitter, rng) >> 9, len, 0);
        }
        keys.push(!key << INDEX_BITS | index as u64);
    }
    keys.sort_unstable();
    keys
}

/// Divides `items`, which are sorted by length, into strips, and sorts each strip by tokens. Strips run
/// down and up by turns, so a batch that spans two has like tokens too. Runs stay together.
///
/// A strip of `k` batches leaves padding in the tokens that falls as `1 / k`, and padding in the audio
/// that grows with the spread of its lengths. Their sum is least where the two are about equal, so a
/// strip ends when `k` times its relative spread reaches 1. That needs no bins, at any size of data.
pub fn by_tokens(
    items: &[(Item, Size)],
    budget: &Budget,
    jitter: u64,
    run: u64,
    rng: &mut Rng,
) -> Vec<(Item, Size)> {
    let mut runs = items
        .chunk_by(|(one, _), (next, _)| one.source == next.source && one.row + 1 == next.row)
        .flat_map(|neighbours| neighbours.chunks(run as usize))
        .peekable();
    let (mut sorted, mut strip, mut descending) = (Vec::with_capacity(items.len()), Vec::new(), true);
    while let Some(first) = runs.peek().map(|run| run[0].1) {
        let capacity = u128::from(budget.capacity(first));
        let (mut rows, mut shortest, mut longest) = (0, first.len, first.len);
        for run in runs.by_ref() {
            let largest = Size::largest(run);
            let key = jittered(largest.tokens.into(), TOKEN_JITTER * jitter, rng);
            strip.push((if descending { !key } else { key }, run));
            rows += run.len() as u128;
            (shortest, longest) = (shortest.min(largest.len), longest.max(largest.len));
            if rows * u128::from(longest - shortest) > capacity * u128::from(longest) {
                break;
            }
        }
        strip.sort_by_key(|&(key, _)| key);
        sorted.extend(strip.drain(..).flat_map(|(_, run)| run));
        descending = !descending;
    }
    sorted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_items_than_a_key_can_index_are_sorted_in_parts() {
        let item = |row| (Item { source: 0, pass: 0, row }, Size { len: 1000 << row, tokens: 0 });
        let sorted = sort_in_parts(&Vec::from_iter((0..8).map(item)), 3, JITTER, 1, &mut Rng::new(&[]));
        assert_eq!(sorted, [2, 1, 0, 5, 4, 3, 7, 6].map(item));
    }
}
