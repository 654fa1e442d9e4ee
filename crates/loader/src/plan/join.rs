//! Concatenation: joins a window's items into rows that are nearly full.
//!
//! The rest of the plan treats each joined row as one item. A window gives the same number of rows in
//! every epoch, so a batch size and `drop_last` mean what they do without concatenation.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use voxmill_base::Ragged;
use voxmill_base::random::Rng;

use super::{Item, Size, cut};

/// Rows are begun with the longest items first, give or take this share of their length.
const ORDER_JITTER: f64 = 0.15;
/// Up to this share of a row is left empty at random. With the very best fit, an item would meet the
/// same companion in each epoch.
const SLACK: f64 = 0.01;
/// How many items that fit are tried, if they are copies of one that the row has.
const COPY_TRIES: usize = 8;

/// The limits of a joined row.
#[derive(Clone, Copy, Debug)]
pub struct Joining {
    /// The most that its parts may add up to. An item that is larger stays alone.
    pub most: Size,
    /// What a row is padded to, if it is shorter.
    pub least_len: u32,
}

/// An item as a part of a joined row.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// Only items of one kind are joined.
    pub kind: u64,
    /// What it adds to its row.
    pub size: Size,
}

impl Joining {
    /// How much of a row's length `size` takes up. Tokens count in proportion to their own limit, so
    /// parts whose weights fit in a row keep to both.
    pub(super) fn weight(&self, size: Size) -> u64 {
        let of_tokens = (u64::from(size.tokens) * u64::from(self.most.len)).div_ceil(self.most.tokens.into());
        of_tokens.max(size.len.into()).max(1)
    }

    /// The size of a row whose parts have these sizes.
    pub fn size_of_row(&self, parts: impl Iterator<Item = Size>) -> Size {
        let add = |sum: Size, part: Size| Size {
            len: sum.len.saturating_add(part.len),
            tokens: sum.tokens.saturating_add(part.tokens),
        };
        parts.fold(Size::default(), add).max(Size { len: self.least_len, tokens: 0 })
    }

    /// The fewest rows that can be found for `items`. Without `rng`, only neighbours are joined.
    pub(super) fn join(&self, items: &[(Item, Part)], rng: Option<&mut Rng>) -> Ragged<(Item, Part)> {
        let mut rows = Ragged::default();
        let Some(rng) = rng else {
            let mut rest = items;
            while !rest.is_empty() {
                let row;
                (row, rest) = rest.split_at(self.neighbours_that_fit(rest));
                rows.push(row.iter().copied());
            }
            return rows;
        };
        let mut by_kind = items.to_vec();
        by_kind.sort_by_key(|(_, part)| part.kind);
        for alike in by_kind.chunk_by(|one, next| one.1.kind == next.1.kind) {
            self.fill_rows(alike, rng, &mut rows);
        }
        rows
    }

    /// How many of the first `items` make one row; at least one.
    fn neighbours_that_fit(&self, items: &[(Item, Part)]) -> usize {
        let mut used = self.weight(items[0].1.size);
        let ends_row = |&next: &usize| {
            let (item, part) = items[next];
            used += self.weight(part.size);
            used > self.most.len.into()
                || part.kind != items[0].1.kind
                || items[..next].iter().any(|(earlier, _)| are_copies(*earlier, item))
        };
        (1..items.len()).find(ends_row).unwrap_or(items.len())
    }

    /// Fills one row at a time: a long item, then random ones, which are swapped for longer ones
    /// while there is room. Short items are so kept for the gaps of later rows.
    fn fill_rows(&self, items: &[(Item, Part)], rng: &mut Rng, rows: &mut Ragged<(Item, Part)>) {
        let weights: Vec<u64> = items.iter().map(|(_, part)| self.weight(part.size)).collect();
        let jittered = |weight: u64| (weight as f64 * (1.0 + ORDER_JITTER * (2.0 * rng.unit() - 1.0))) as u64;
        let mut order: Vec<_> = weights.iter().copied().map(jittered).map(Reverse).zip(0..).collect();
        order.sort_unstable();
        let (mut unplaced, mut row) = (Unplaced::new(&weights), Vec::new());
        for (_, first) in order {
            if !unplaced.take(first) {
                continue;
            }
            row.clear();
            row.push(first);
            let mut room = u64::from(self.most.len).saturating_sub(weights[first]);
            let is_new = |row: &[usize], index: usize| {
                !row.iter().any(|&member| are_copies(items[member].0, items[index].0))
            };
            while let Some(next) = unplaced
                .random(rng)
                .filter(|&index| weights[index] <= room && is_new(&row, index))
                .or_else(|| unplaced.longest_within(room).find(|&index| is_new(&row, index)))
            {
                unplaced.take(next);
                row.push(next);
                room -= weights[next];
            }
            let slack = (SLACK * f64::from(self.most.len)) as u64;
            for place in 1..row.len() {
                let Some(gain) = room.checked_sub(slack).map(|least| least + rng.below(slack + 1)) else {
                    break;
                };
                let old = row[place];
                let longer = unplaced.longest_within(weights[old] + gain).find(|&index| is_new(&row, index));
                if let Some(new) = longer.filter(|&new| weights[new] > weights[old]) {
                    unplaced.take(new);
                    unplaced.put_back(old);
                    row[place] = new;
                    room -= weights[new] - weights[old];
                }
            }
            rng.shuffle(&mut row);
            rows.push(row.iter().map(|&index| items[index]));
        }
    }
}

/// Splits the rows with the most parts until there are `wanted`.
pub(super) fn spread<T: Copy>(rows: &Ragged<T>, wanted: usize) -> Ragged<T> {
    let lens: Vec<usize> = rows.rows().map(<[T]>::len).collect();
    let pieces =
        rows.rows().zip(cut::part_counts(&lens, wanted)).flat_map(|(row, count)| cut::split(row, count));
    pieces.map(|row| row.iter().copied()).collect()
}

fn are_copies(one: Item, other: Item) -> bool {
    (one.source, one.row) == (other.source, other.row)
}

/// The indices of the items that are in no row yet.
struct Unplaced<'a> {
    weights: &'a [u64],
    by_weight: BTreeSet<(u64, usize)>,
    /// In no order, to draw from.
    all: Vec<usize>,
    /// Where each index is in `all`, while it is there.
    places: Vec<usize>,
}

impl<'a> Unplaced<'a> {
    fn new(weights: &'a [u64]) -> Self {
        let all = Vec::from_iter(0..weights.len());
        Self { weights, by_weight: weights.iter().copied().zip(0..).collect(), places: all.clone(), all }
    }

    /// Returns whether it was there.
    fn take(&mut self, index: usize) -> bool {
        let place = self.places[index];
        if self.all.get(place) != Some(&index) {
            return false;
        }
        self.by_weight.remove(&(self.weights[index], index));
        self.all.swap_remove(place);
        if let Some(&moved) = self.all.get(place) {
            self.places[moved] = place;
        }
        true
    }

    fn put_back(&mut self, index: usize) {
        self.by_weight.insert((self.weights[index], index));
        self.places[index] = self.all.len();
        self.all.push(index);
    }

    fn random(&self, rng: &mut Rng) -> Option<usize> {
        (!self.all.is_empty()).then(|| self.all[rng.below(self.all.len() as u64) as usize])
    }

    /// The few longest whose weight is at most `room`.
    fn longest_within(&self, room: u64) -> impl Iterator<Item = usize> {
        self.by_weight.range(..=(room, usize::MAX)).rev().take(COPY_TRIES).map(|&(_, index)| index)
    }
}
