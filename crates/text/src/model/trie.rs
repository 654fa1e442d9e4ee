//! Finds the pieces that start at a place in a text, a character at a time.

use foldhash::HashMap;

/// The id of a prefix that is no piece, and of text that no piece covers.
pub const NO_PIECE: i32 = -1;

/// A prefix of one or more pieces.
#[derive(Clone, Copy)]
pub struct Node {
    pub id: i32,
    pub score: f32,
    /// Bit `c % 64` is set if character `c` may follow. Most walks end on this test.
    followers: u64,
}

const EMPTY: Node = Node { id: NO_PIECE, score: 0.0, followers: 0 };

/// Nodes are named by index. Node 0 is a dead end: text that starts no piece.
pub struct Trie {
    nodes: Vec<Node>,
    /// By first character.
    roots: Vec<u32>,
    /// By parent and character.
    children: HashMap<u64, u32>,
}

fn edge(parent: u32, character: char) -> u64 {
    u64::from(parent) << 32 | u64::from(character)
}

fn bit(character: char) -> u64 {
    1 << (u32::from(character) % 64)
}

impl Trie {
    pub fn with_capacity(pieces: usize) -> Self {
        let children = HashMap::with_capacity_and_hasher(2 * pieces, Default::default());
        Self { nodes: vec![EMPTY], roots: Vec::new(), children }
    }

    /// Adds a piece that is not empty. Returns false if it was there already.
    pub fn insert(&mut self, piece: impl Iterator<Item = char>, id: i32, score: f32) -> bool {
        let mut at = 0;
        for character in piece {
            let child = if at == 0 {
                self.roots.resize(self.roots.len().max(character as usize + 1), 0);
                &mut self.roots[character as usize]
            } else {
                self.nodes[at as usize].followers |= bit(character);
                self.children.entry(edge(at, character)).or_default()
            };
            if *child == 0 {
                *child = self.nodes.len() as u32;
                self.nodes.push(EMPTY);
            }
            at = *child;
        }
        let node = &mut self.nodes[at as usize];
        node.score = score;
        std::mem::replace(&mut node.id, id) == NO_PIECE
    }

    #[inline]
    pub fn node(&self, index: u32) -> Node {
        self.nodes[index as usize]
    }

    #[inline]
    pub fn root(&self, character: char) -> u32 {
        self.roots.get(character as usize).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn child(&self, parent: u32, character: char) -> Option<u32> {
        if self.node(parent).followers & bit(character) == 0 {
            return None;
        }
        self.children.get(&edge(parent, character)).copied()
    }

    /// The node reached from `from` through `text`.
    #[inline]
    pub fn walk(&self, from: u32, text: &[char]) -> u32 {
        text.iter().try_fold(from, |at, &character| self.child(at, character)).unwrap_or(0)
    }

    /// The node of `text`, which is not empty.
    #[inline]
    pub fn find(&self, text: &[char]) -> u32 {
        self.walk(self.root(text[0]), &text[1..])
    }

    /// The length in characters of the longest piece that starts `text`.
    #[inline]
    pub fn longest(&self, mut text: impl Iterator<Item = char>) -> Option<usize> {
        let (mut at, mut found) = (self.root(text.next()?), None);
        for len in 1.. {
            found = if self.node(at).id == NO_PIECE { found } else { Some(len) };
            let Some(child) = text.next().and_then(|next| self.child(at, next)) else { break };
            at = child;
        }
        found
    }
}

/// Symbols that are matched whole, longest first, wherever they occur.
pub struct Symbols {
    trie: Trie,
    first_bytes: [bool; 256],
}

impl Symbols {
    /// None of `symbols` is empty.
    pub fn new(symbols: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let (mut trie, mut first_bytes) = (Trie::with_capacity(0), [false; 256]);
        for symbol in symbols {
            trie.insert(symbol.as_ref().chars(), 0, 0.0);
            first_bytes[usize::from(symbol.as_ref().as_bytes()[0])] = true;
        }
        Self { trie, first_bytes }
    }

    #[inline]
    pub fn may_start_with(&self, byte: u8) -> bool {
        self.first_bytes[usize::from(byte)]
    }

    /// The symbol that starts `text`.
    pub fn prefix<'a>(&self, text: &'a str) -> Option<&'a str> {
        let len = self.prefix_len(text.chars())?;
        Some(&text[..text.chars().take(len).map(char::len_utf8).sum()])
    }

    /// The length in characters of the symbol that starts `text`.
    #[inline]
    pub fn prefix_len(&self, text: impl Iterator<Item = char>) -> Option<usize> {
        self.trie.longest(text)
    }
}
