//! A unigram model's first candidates: the repeated substrings, found by sorting suffixes.
//!
//! The same sort tells which candidates start at each position, so training never searches text.

use rayon::prelude::*;
use voxmill_base::{Context, Result};

use super::alphabet::{Alphabet, Letter};
use super::runs::Runs;

/// A possible piece. Candidate 0 is none, and the letters come next.
#[derive(Clone, Copy, Default)]
pub struct Candidate {
    /// The longest candidate that is a proper prefix of it.
    pub shorter: u32,
    pub len: u32,
    /// A count at first; then a probability.
    pub weight: f64,
}

/// The candidates at a position are its longest, and those that `shorter` leads to.
pub struct Lattice {
    pub candidates: Vec<Candidate>,
    /// By candidate: one position where it occurs.
    pub places: Vec<u32>,
    /// By position.
    pub longest: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct Suffix {
    at: u32,
    /// The index of its run; once its tree is built, that of its longest candidate there.
    link: u32,
}

/// A node of one letter's suffix tree. Node 0 is the letter itself.
#[derive(Clone, Copy)]
struct Node {
    parent: u32,
    len: u32,
    at: u32,
    count: u64,
}

pub fn find(runs: &Runs, alphabet: &Alphabet, max_len: usize, context: &Context) -> Result<Lattice> {
    let letters = alphabet.characters.len();
    context.begin("finding candidates", Some(letters as u64));
    let mut sizes = vec![0; letters + 1];
    runs.text.iter().for_each(|&letter| sizes[letter as usize] += 1);
    let mut suffixes: Vec<Vec<Suffix>> = sizes.into_iter().map(Vec::with_capacity).collect();
    runs.positions()
        .for_each(|(at, link)| suffixes[runs.text[at as usize] as usize].push(Suffix { at, link }));

    let trees = suffixes[1..].par_iter_mut().with_max_len(1).map(|suffixes| {
        context.advance(1)?;
        // One more letter shows whether the text branches where a longest piece ends.
        sort(suffixes, &runs.text, letters, max_len + 1);
        let tree = build_tree(suffixes, runs, max_len + 1);
        Ok(keep_candidates(tree, suffixes, &runs.text, alphabet, max_len))
    });
    let trees: Vec<_> = context.install(|| trees.collect::<Result<_>>())?;

    let singles =
        alphabet.characters.iter().map(|&(_, count)| Candidate { shorter: 0, len: 1, weight: count as f64 });
    let candidates = [Candidate::default()].into_iter().chain(singles).collect();
    let mut lattice = Lattice { candidates, places: vec![0; letters + 1], longest: vec![0; runs.text.len()] };
    for ((letter, tree), suffixes) in (1..).zip(trees).zip(&suffixes[1..]) {
        let base = lattice.candidates.len() as u32 - 1;
        let index = |node: u32| if node == 0 { letter } else { base + node };
        for node in &tree[1..] {
            let weight = node.count as f64 * f64::from(node.len);
            lattice.candidates.push(Candidate { shorter: index(node.parent), len: node.len, weight });
            lattice.places.push(node.at);
        }
        suffixes.iter().for_each(|suffix| lattice.longest[suffix.at as usize] = index(suffix.link));
    }
    Ok(lattice)
}

/// The letters from `at` to the end of the run, `max_len` at most.
#[inline]
fn letters_at(text: &[Letter], at: u32, max_len: usize) -> impl Iterator<Item = Letter> {
    text[at as usize..].iter().copied().take(max_len).take_while(|&letter| letter != 0)
}

/// Sorts suffixes that share a first letter. As many letters as fit are packed in a key.
fn sort(suffixes: &mut [Suffix], text: &[Letter], letters: usize, max_len: usize) {
    let bits = letters.ilog2() + 1;
    let packed = u64::BITS / bits;
    let key = |at: u32| {
        let next = letters_at(text, at + 1, (max_len - 1).min(packed as usize));
        next.zip((0..packed).rev()).fold(0, |key, (letter, slot)| key | u64::from(letter) << (slot * bits))
    };
    let mut keyed = Vec::from_iter(suffixes.iter().map(|&suffix| (key(suffix.at), suffix)));
    keyed.sort_unstable_by_key(|entry| entry.0);
    for ties in keyed.chunk_by_mut(|a, b| a.0 == b.0).filter(|ties| ties[0].0.trailing_zeros() < bits) {
        let rest = |suffix: Suffix| letters_at(text, suffix.at + 1 + packed, max_len - 1 - packed as usize);
        ties.sort_unstable_by(|a, b| rest(a.1).cmp(rest(b.1)));
    }
    suffixes.iter_mut().zip(keyed).for_each(|(suffix, entry)| *suffix = entry.1);
}

/// The tree of sorted suffixes. Each suffix's `link` becomes its node.
fn build_tree(suffixes: &mut [Suffix], runs: &Runs, max_len: usize) -> Vec<Node> {
    let mut nodes = vec![Node { parent: 0, len: 1, at: 0, count: 0 }];
    // Leaves the nodes longer than `shared`, and returns the node of that length.
    let climb = |nodes: &mut Vec<Node>, mut current: u32, shared: u32| {
        while nodes[current as usize].len > shared {
            let node = nodes[current as usize];
            if nodes[node.parent as usize].len < shared {
                nodes[current as usize].parent = nodes.len() as u32;
                nodes.push(Node { len: shared, count: 0, ..node });
            }
            current = nodes[current as usize].parent;
            nodes[current as usize].count += node.count;
        }
        current
    };
    let (mut current, mut previous) = (0, None);
    for suffix in suffixes {
        let letters = |at| letters_at(&runs.text, at, max_len);
        let shared =
            |before| letters(before).zip(letters(suffix.at)).take_while(|(a, b)| a == b).count() as u32;
        current = climb(&mut nodes, current, previous.replace(suffix.at).map_or(1, shared));
        let len = (runs.starts[suffix.link as usize + 1] - 1 - suffix.at).min(max_len as u32);
        if len > nodes[current as usize].len {
            nodes.push(Node { parent: current, len, at: suffix.at, count: 0 });
            current = nodes.len() as u32 - 1;
        }
        // A run longer than any piece is a sentence. That it recurs says nothing for its parts.
        let run = suffix.link as usize;
        let is_sentence = (runs.starts[run + 1] - runs.starts[run]) as usize > max_len;
        nodes[current as usize].count += if is_sentence { 1 } else { runs.counts[run] };
        suffix.link = current;
    }
    climb(&mut nodes, current, 1);
    nodes
}

/// The root, and the nodes that recur and can be pieces, if need be by losing their last letters.
///
/// One that is too long is not cut short: stretches of repeated sentences would fill the vocabulary.
fn keep_candidates(
    tree: Vec<Node>,
    suffixes: &mut [Suffix],
    text: &[Letter],
    alphabet: &Alphabet,
    max_len: usize,
) -> Vec<Node> {
    let (mut kept, mut indices) = (vec![tree[0]], vec![0; tree.len()]);
    for (index, node) in
        tree.iter().enumerate().filter(|(_, node)| node.count > 1 && node.len as usize <= max_len)
    {
        let is_piece = |&len: &u32| alphabet.is_piece(&text[node.at as usize..][..len as usize]);
        if let Some(len) = (tree[node.parent as usize].len + 1..=node.len).rfind(is_piece) {
            indices[index] = kept.len() as u32;
            kept.push(Node { len, ..*node });
        }
    }
    let nearest_kept = |mut node: u32| {
        while node != 0 && indices[node as usize] == 0 {
            node = tree[node as usize].parent;
        }
        indices[node as usize]
    };
    kept.iter_mut().for_each(|node| node.parent = nearest_kept(node.parent));
    suffixes.iter_mut().for_each(|suffix| suffix.link = nearest_kept(suffix.link));
    kept
}
