//! Sorts short sequences by a packed prefix, which spares most comparisons a trip to memory.

/// The indices below `count`, sorted stably by their `row`, whose items are below `alphabet`.
pub(crate) fn sorted_order<'a, T: Copy + Ord + Into<u64> + 'a>(
    count: usize,
    alphabet: u32,
    row: impl Fn(u32) -> &'a [T],
) -> Vec<u32> {
    // Items count from 1 in a key, so that a row's end sorts first.
    let bits = u32::BITS - alphabet.max(1).leading_zeros();
    let key = |row: &[T]| {
        let shifts = (0..u64::BITS / bits).rev().map(|place| place * bits);
        row.iter().zip(shifts).fold(0, |key, (&item, shift)| key | (item.into() + 1) << shift)
    };
    let mut keyed: Vec<(u64, u32)> = (0..count as u32).map(|index| (key(row(index)), index)).collect();
    keyed.sort_unstable_by_key(|&(key, _)| key);
    for tied in keyed.chunk_by_mut(|a, b| a.0 == b.0) {
        tied.sort_unstable_by(|a, b| row(a.1).cmp(row(b.1)).then(a.1.cmp(&b.1)));
    }
    keyed.into_iter().map(|(_, index)| index).collect()
}
