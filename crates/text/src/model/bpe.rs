//! Merges the characters of a text into a BPE model's pieces: best score first, then leftmost.

use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::proto::Kind;
use super::trie::NO_PIECE;
use super::{Model, Span};

/// A run of characters, stored at the index of its first.
#[derive(Clone, Copy, Default)]
struct Symbol {
    node: u32,
    len: u32,
    previous_len: u32,
    /// A user-defined symbol, which never merges.
    whole: bool,
    /// The node of this symbol joined with the next, and that merge's priority (0 for none).
    joined: u32,
    priority: u64,
}

#[derive(Default)]
pub struct Merges {
    symbols: Vec<Symbol>,
    queue: BinaryHeap<u64>,
    /// The length of the left part of each unused piece that was made, by its node.
    unused: HashMap<u32, u32>,
}

/// Orders as `f32::total_cmp`, then by position, reversed.
fn priority(score: f32, at: usize) -> u64 {
    let bits = score.to_bits();
    u64::from(if score.is_sign_negative() { !bits } else { bits | 1 << 31 }) << 32 | u64::from(!(at as u32))
}

impl Model {
    /// Appends the pieces of `text` to `spans`. `skip` is asked before each merge.
    pub(super) fn merge(
        &self,
        text: &[char],
        mut skip: impl FnMut() -> bool,
        merges: &mut Merges,
        spans: &mut Vec<Span>,
    ) {
        let Merges { symbols, queue, unused } = merges;
        symbols.clear();
        symbols.resize(text.len(), Symbol::default());
        let (mut at, mut previous_len) = (0, 0);
        while at < text.len() {
            let whole = self.user_symbols.prefix_len(text[at..].iter().copied());
            let len = whole.unwrap_or(1);
            let node = self.trie.find(&text[at..at + len]);
            symbols[at] =
                Symbol { node, len: len as u32, previous_len, whole: whole.is_some(), ..Symbol::default() };
            if at > 0 {
                self.offer(text, at - previous_len as usize, symbols, queue);
            }
            (at, previous_len) = (at + len, len as u32);
        }
        while let Some(priority) = queue.pop() {
            let at = !(priority as u32) as usize;
            let left = symbols[at];
            if left.priority != priority {
                continue;
            }
            symbols[at].priority = 0;
            if skip() {
                continue;
            }
            let right = &mut symbols[at + left.len as usize];
            right.priority = 0;
            let len = left.len + right.len;
            (symbols[at].node, symbols[at].len) = (left.joined, len);
            if self.is_unused(left.joined) {
                unused.insert(left.joined, left.len);
            }
            if let Some(next) = symbols.get_mut(at + len as usize) {
                next.previous_len = len;
                self.offer(text, at, symbols, queue);
            }
            if at > 0 {
                self.offer(text, at - left.previous_len as usize, symbols, queue);
            }
        }
        let mut at = 0;
        while let Some(symbol) = symbols.get(at) {
            let piece = &text[at..at + symbol.len as usize];
            match self.is_unused(symbol.node) {
                true => self.take_apart(piece, unused, spans),
                false => spans.push(Span { id: self.trie.node(symbol.node).id, len: symbol.len }),
            }
            at += piece.len();
        }
    }

    /// Queues the merge of the symbol at `at` with the next, if that makes a piece.
    #[inline(always)]
    fn offer(&self, text: &[char], at: usize, symbols: &mut [Symbol], queue: &mut BinaryHeap<u64>) {
        let middle = at + symbols[at].len as usize;
        let (right, left) = (symbols[middle], &mut symbols[at]);
        left.joined = self.trie.walk(left.node, &text[middle..middle + right.len as usize]);
        left.priority = 0;
        let node = self.trie.node(left.joined);
        if node.id != NO_PIECE && !left.whole && !right.whole {
            left.priority = priority(node.score, at);
            queue.push(left.priority);
        }
    }

    #[inline]
    fn is_unused(&self, node: u32) -> bool {
        self.has_unused
            && self
                .pieces
                .get(self.trie.node(node).id as usize)
                .is_some_and(|piece| piece.kind() == Kind::Unused)
    }

    /// Undoes the merges that made the unused piece `text`, down to pieces that are in use.
    fn take_apart(&self, text: &[char], unused: &HashMap<u32, u32>, spans: &mut Vec<Span>) {
        let mut parts = vec![text];
        while let Some(part) = parts.pop() {
            let (node, len) = (self.trie.find(part), part.len() as u32);
            match unused.get(&node).map(|&left| part.split_at(left as usize)) {
                Some((left, right)) => parts.extend([right, left]),
                None if self.is_unused(node) => spans.push(Span { id: NO_PIECE, len }),
                None => spans.push(Span { id: self.trie.node(node).id, len }),
            }
        }
    }
}
