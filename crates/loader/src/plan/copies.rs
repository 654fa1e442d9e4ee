//! Cuts a window in which an item may come several times, with no two copies in one batch.
//!
//! Copies are of one length, so sorting puts them side by side. Here each waits until the batch of the
//! one before it is closed. An item with as many copies left as there are batches to come goes into
//! each of those, so that the window does not end in small batches of its copies alone.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::cut::LOOKAHEAD;
use super::{Budget, Item, Size};

/// How one of a window's items stands to its copies.
#[derive(Clone, Copy, Default)]
struct Link {
    is_first: bool,
    /// How many copies follow it.
    later: u32,
    /// The index of the next one, if there is one.
    next: usize,
}

/// The links of a window's items, by index.
pub struct Copies(Vec<Link>);

/// The items that could join the batch that is being filled.
struct Candidates {
    /// By index: not yet in a batch, and waiting for no copy.
    is_free: Vec<bool>,
    /// The free items before the index `scanned`.
    front: BTreeSet<usize>,
    scanned: usize,
    /// Items that were free and have later copies, by how many.
    repeated: BinaryHeap<(u32, Reverse<usize>)>,
}

impl Candidates {
    fn free(&mut self, index: usize, link: Link) {
        self.is_free[index] = true;
        if index < self.scanned {
            self.front.insert(index);
        }
        if link.later > 0 {
            self.repeated.push((link.later, Reverse(index)));
        }
    }

    fn take(&mut self, index: usize) {
        self.is_free[index] = false;
        self.front.remove(&index);
    }

    /// The first few, in sorted order.
    fn first(&mut self) -> impl Iterator<Item = usize> {
        while self.front.len() < LOOKAHEAD && self.scanned < self.is_free.len() {
            self.front.extend(Some(self.scanned).filter(|&index| self.is_free[index]));
            self.scanned += 1;
        }
        self.front.iter().copied().take(LOOKAHEAD)
    }

    /// The one with the most copies left, if it has one for each of `batches`.
    fn urgent(&mut self, batches: u64) -> Option<usize> {
        loop {
            let &(_, Reverse(index)) = self.repeated.peek().filter(|top| u64::from(top.0) + 1 >= batches)?;
            if self.is_free[index] {
                return Some(index);
            }
            self.repeated.pop();
        }
    }
}

impl Copies {
    /// `None` if no item comes twice.
    pub fn find(items: &[(Item, Size)]) -> Option<Self> {
        let mut keys: Vec<_> =
            items.iter().enumerate().map(|(index, (item, _))| ((item.row, item.source), index)).collect();
        keys.sort_unstable();
        let mut links = vec![Link::default(); items.len()];
        for copies in keys.chunk_by(|one, next| one.0 == next.0) {
            for (place, &(_, index)) in copies.iter().enumerate() {
                let next = copies.get(place + 1).map_or(0, |next| next.1);
                links[index] = Link { is_first: place == 0, later: (copies.len() - 1 - place) as u32, next };
            }
        }
        links.iter().any(|link| link.later > 0).then_some(Self(links))
    }

    /// As [`cut`](super::cut::cut), of the items in which these copies were found.
    pub fn cut(&self, items: &mut [(Item, Size)], budget: &Budget, keep_order: bool) -> Vec<usize> {
        let mut candidates = Candidates {
            is_free: vec![false; items.len()],
            front: BTreeSet::new(),
            scanned: 0,
            repeated: BinaryHeap::new(),
        };
        for (index, &link) in self.0.iter().enumerate().filter(|(_, link)| link.is_first) {
            candidates.free(index, link);
        }
        let (mut offsets, mut order) = (vec![0], Vec::with_capacity(items.len()));
        let mut len_left: u64 = items.iter().map(|(_, size)| u64::from(size.len)).sum();
        while order.len() < items.len() {
            let (start, mut largest) = (order.len(), Size::default());
            let items_left = (items.len() - start) as u64;
            // Only full batches count, so that a short one at the end needs no copies.
            let fewest_batches = (items_left / budget.items).max(len_left / budget.padded_len.max(1));
            loop {
                let fits = |&index: &usize| {
                    (!keep_order || index == order.len())
                        && (order.len() == start
                            || budget.holds(order.len() - start + 1, largest.max(items[index].1)))
                };
                let urgent = candidates.urgent(fewest_batches).filter(fits);
                let Some(index) = urgent.or_else(|| candidates.first().find(fits)) else { break };
                candidates.take(index);
                order.push(index);
                largest = largest.max(items[index].1);
                len_left -= u64::from(items[index].1.len);
            }
            for link in order[start..].iter().map(|&index| self.0[index]).filter(|link| link.later > 0) {
                candidates.free(link.next, self.0[link.next]);
            }
            offsets.push(order.len());
        }
        let ordered: Vec<_> = order.into_iter().map(|index| items[index]).collect();
        items.copy_from_slice(&ordered);
        offsets
    }
}
