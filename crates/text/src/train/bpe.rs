//! Learns byte-pair merges: always the commonest pair, then the shortest, then the first by text.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::{HashMap, HashSet};
use voxmill_base::{Context, Ragged, Result};

use super::alphabet::{Alphabet, Letter};
use super::runs::Runs;

const NONE: u32 = u32::MAX;

/// A position of the text. Only those where a symbol starts are kept up to date.
#[derive(Clone, Copy)]
struct Cell {
    /// Letters are the first symbols, so 0 ends a run.
    symbol: u32,
    previous: u32,
    /// The pair that starts here, if it may be a piece.
    pair: u32,
    run: u32,
}

struct Pair {
    left: u32,
    right: u32,
    count: u64,
    /// Its latest entry in `occurrences`.
    latest: u32,
    merged: bool,
}

/// A pair's count when it was queued, its length and text, the length of its left part, and its index.
type Candidate = (u64, Reverse<(usize, String, usize)>, u32);

struct Merger<'a> {
    alphabet: &'a Alphabet<'a>,
    run_counts: &'a [u64],
    cells: Vec<Cell>,
    /// The letters of each symbol.
    symbols: Ragged<Letter>,
    pairs: Vec<Pair>,
    /// The pairs made since the last merge. No later merge makes more of them.
    new_pairs: HashMap<u64, u32>,
    /// Linked lists of where each pair has been: a position, and the entry before.
    occurrences: Vec<(u32, u32)>,
    /// Most pairs are too rare ever to win, so only those counted `threshold` times are queued.
    queue: BinaryHeap<Candidate>,
    threshold: u64,
    joined: Vec<Letter>,
}

/// Up to `wanted` pieces of several characters, in the order of their merges.
pub fn learn(runs: &Runs, alphabet: &Alphabet, wanted: usize, context: &Context) -> Result<Vec<String>> {
    context.begin("merging pairs", Some(wanted as u64));
    let mut cells = Vec::with_capacity(runs.text.len());
    runs.positions().for_each(|(at, run)| {
        cells.push(Cell { symbol: runs.text[at as usize], previous: at.wrapping_sub(1), pair: NONE, run });
    });
    let mut merger = Merger {
        alphabet,
        run_counts: &runs.counts,
        occurrences: Vec::with_capacity(2 * cells.len()),
        cells,
        symbols: (0..=alphabet.characters.len() as Letter).map(|letter| [letter]).collect(),
        pairs: Vec::new(),
        new_pairs: HashMap::default(),
        queue: BinaryHeap::new(),
        threshold: u64::MAX,
        joined: Vec::new(),
    };
    (1..runs.text.len() as u32).for_each(|right| merger.add_pair(right - 1, right));
    merger.new_pairs = HashMap::default();

    let (mut pieces, mut known) = (Vec::new(), HashSet::default());
    while pieces.len() < wanted
        && let Some((index, piece)) = merger.take_best()
    {
        // Two different pairs can spell one piece.
        if known.insert(piece.clone()) {
            pieces.push(piece);
            merger.merge(index);
            context.advance(1)?;
        }
    }
    Ok(pieces)
}

impl Merger<'_> {
    /// Counts the pair of the symbols at `left` and `right`.
    #[inline]
    fn add_pair(&mut self, left: u32, right: u32) {
        let (cell, next) = (self.cells[left as usize], self.cells[right as usize].symbol);
        if cell.symbol == 0 || next == 0 {
            return;
        }
        let index =
            *self.new_pairs.entry(u64::from(cell.symbol) << 32 | u64::from(next)).or_insert_with(|| {
                self.joined.clear();
                self.joined.extend(
                    self.symbols.row(cell.symbol as usize).iter().chain(self.symbols.row(next as usize)),
                );
                if !self.alphabet.is_piece(&self.joined) {
                    return NONE;
                }
                self.pairs.push(Pair {
                    left: cell.symbol,
                    right: next,
                    count: 0,
                    latest: NONE,
                    merged: false,
                });
                self.pairs.len() as u32 - 1
            });
        self.cells[left as usize].pair = index;
        if let Some(pair) = self.pairs.get_mut(index as usize) {
            pair.count += self.run_counts[cell.run as usize];
            self.occurrences.push((left, pair.latest));
            pair.latest = self.occurrences.len() as u32 - 1;
        }
    }

    fn remove_pair(&mut self, at: u32) {
        let cell = &mut self.cells[at as usize];
        if let Some(pair) = self.pairs.get_mut(std::mem::replace(&mut cell.pair, NONE) as usize) {
            pair.count -= self.run_counts[cell.run as usize];
        }
    }

    fn enqueue_from(&mut self, first: usize) {
        let common = (first as u32..)
            .zip(&self.pairs[first..])
            .filter(|(_, pair)| pair.count >= self.threshold && !pair.merged);
        self.queue.extend(common.map(|(index, pair)| {
            let (left, right) = (self.symbols.row(pair.left as usize), self.symbols.row(pair.right as usize));
            let text = self.alphabet.spell(left.iter().chain(right));
            (pair.count, Reverse((left.len() + right.len(), text, left.len())), index)
        }));
    }

    /// As in SentencePiece, pairs that no longer occur still come up in the end.
    fn take_best(&mut self) -> Option<(u32, String)> {
        loop {
            let Some((queued, order, index)) = self.queue.pop() else {
                let largest = self.pairs.iter().filter(|pair| !pair.merged).map(|pair| pair.count).max()?;
                self.threshold = (largest / 3).max(largest.min(1));
                self.enqueue_from(0);
                continue;
            };
            let pair = &mut self.pairs[index as usize];
            if pair.count == queued {
                pair.merged = true;
                return Some((index, order.0.1));
            } else if pair.count >= self.threshold {
                self.queue.push((pair.count, order, index));
            }
        }
    }

    fn merge(&mut self, index: u32) {
        let pair = &self.pairs[index as usize];
        let (left, right) = (self.symbols.row(pair.left as usize), self.symbols.row(pair.right as usize));
        let (left_len, letters) = (left.len() as u32, [left, right].concat());
        let (symbol, len, first_new) = (self.symbols.len() as u32, letters.len() as u32, self.pairs.len());
        self.symbols.push(letters);
        let entry = |index: u32| self.occurrences.get(index as usize);
        let places: Vec<u32> =
            std::iter::successors(entry(pair.latest), |later| entry(later.1)).map(|entry| entry.0).collect();
        // From left to right, which decides overlaps such as `aaa`.
        for at in places.into_iter().rev() {
            let Cell { pair, previous, .. } = self.cells[at as usize];
            if pair != index {
                continue;
            }
            self.remove_pair(at);
            self.remove_pair(at + left_len);
            self.cells[at as usize].symbol = symbol;
            self.cells[(at + len) as usize].previous = at;
            if previous != NONE {
                self.remove_pair(previous);
                self.add_pair(previous, at);
            }
            self.add_pair(at, at + len);
        }
        self.new_pairs.clear();
        self.enqueue_from(first_new);
    }
}
