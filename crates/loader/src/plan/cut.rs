//! Cuts sorted items into batches that fit a budget.

use std::collections::BinaryHeap;

use super::{Item, Size};

/// How far past an item that does not fit a batch looks for one that does.
pub const LOOKAHEAD: usize = 32;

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
    #[inline]
    fn cost(&self, len: u32) -> u64 {
        let len = u64::from(len);
        len + self.quadratic_len.map_or(0, |at| (len * len).div_ceil(at))
    }

    /// Whether `items` items fit, if the longest and the wordiest of them are `largest`.
    #[inline]
    pub fn holds(&self, items: usize, largest: Size) -> bool {
        let items = items as u64;
        items <= self.items
            && items.saturating_mul(self.cost(largest.len)) <= self.padded_len
            && items * u64::from(largest.tokens) <= self.padded_tokens
    }

    /// How many items of `size` make a full batch; at least 1.
    pub fn capacity(&self, size: Size) -> u64 {
        let limits = [(self.padded_len, self.cost(size.len)), (self.padded_tokens, size.tokens.into())];
        let limits = limits.into_iter().filter(|&(limit, _)| limit != u64::MAX);
        limits.filter_map(|(limit, cost)| limit.checked_div(cost)).fold(self.items, u64::min).max(1)
    }

    pub(super) fn limits_tokens(&self) -> bool {
        self.padded_tokens != u64::MAX
    }

    /// With the limits on length and on tokens at `share` of what they are.
    pub(super) fn scaled(&self, share: f64) -> Self {
        let scale =
            |limit: u64| if limit == u64::MAX { limit } else { limit.min((limit as f64 * share) as u64) };
        Self { padded_len: scale(self.padded_len), padded_tokens: scale(self.padded_tokens), ..*self }
    }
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

/// Into how many parts to split batches of `lens` items so as to have `wanted` in all, or as near as
/// there are items for. The batch with the most items to a part is split further, the last if several are.
pub fn part_counts(lens: &[usize], wanted: usize) -> Vec<usize> {
    let mut parts = vec![1; lens.len()];
    let entry = |batch: usize, parts: usize| {
        (parts < lens[batch]).then(|| (((lens[batch] as u128) << 64) / parts as u128, batch))
    };
    let mut divisible: BinaryHeap<_> = (0..lens.len()).filter_map(|batch| entry(batch, 1)).collect();
    for _ in lens.len()..wanted {
        let Some((_, batch)) = divisible.pop() else { break };
        parts[batch] += 1;
        divisible.extend(entry(batch, parts[batch]));
    }
    parts
}

/// `batch` in `parts` even parts. A part fits any budget that the batch fits.
pub fn split<T>(batch: &[T], parts: usize) -> impl Iterator<Item = &[T]> {
    (0..parts).map(move |part| &batch[part * batch.len() / parts..(part + 1) * batch.len() / parts])
}
