//! Packs sorted keys into a double-array trie whose equal subtrees are stored once.

use foldhash::{HashMap, HashSet};

const VALUE: u32 = 1 << 31;
const ENDS_KEY: u32 = 1 << 8;
/// Children stay within their base's block of this many units.
const BLOCK: usize = 256;
/// How far back a gap is still looked for.
const SEARCHED_UNITS: usize = 16 * BLOCK;

/// A subtree that is in the array.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Placed {
    base: usize,
    ends_key: bool,
}

/// A node's value, and its children by label.
type Node = (Option<u32>, Vec<(u8, Placed)>);

#[derive(Default)]
struct Builder {
    units: Vec<Option<u32>>,
    bases: HashSet<usize>,
    placed: HashMap<Node, Placed>,
}

fn unit(index: usize, label: u8, child: Placed) -> u32 {
    let distance = (index ^ child.base) as u32;
    assert!(distance < 1 << 21, "the array is too large for short distances");
    distance << 10 | if child.ends_key { ENDS_KEY } else { 0 } | u32::from(label)
}

/// `keys` are sorted, distinct, not empty and free of NULs.
pub fn build(keys: &[(&[u8], u32)]) -> Vec<u32> {
    // Unit 0 is the root, and no base may lead back to it.
    let mut builder = Builder { units: vec![Some(0)], ..Builder::default() };
    builder.bases.insert(0);
    let root = builder.subtree(keys, 0);
    builder.units[0] = Some(unit(0, 0, root));
    // A value matches no label, so it can fill the gaps.
    builder.units.into_iter().map(|unit| unit.unwrap_or(VALUE)).collect()
}

impl Builder {
    /// `keys` share their first `depth` bytes.
    fn subtree(&mut self, keys: &[(&[u8], u32)], depth: usize) -> Placed {
        let value = (keys[0].0.len() == depth).then_some(keys[0].1);
        let groups = keys[usize::from(value.is_some())..].chunk_by(|a, b| a.0[depth] == b.0[depth]);
        let node = (value, groups.map(|group| (group[0].0[depth], self.subtree(group, depth + 1))).collect());
        self.placed.get(&node).copied().unwrap_or_else(|| self.place(node))
    }

    fn place(&mut self, node: Node) -> Placed {
        let (value, children) = &node;
        let labels = Vec::from_iter(value.map(|_| 0).into_iter().chain(children.iter().map(|child| child.0)));
        let is_free = |index: usize| self.units.get(index).is_none_or(Option::is_none);
        let fits = |base: &usize| {
            labels.iter().all(|&label| is_free(base ^ usize::from(label))) && !self.bases.contains(base)
        };
        let base =
            (self.units.len().saturating_sub(SEARCHED_UNITS)..).find(fits).expect("a new block has room");
        self.bases.insert(base);
        self.units.resize(self.units.len().max((base + 1).next_multiple_of(BLOCK)), None);
        if let Some(value) = value {
            self.units[base] = Some(VALUE | value);
        }
        for &(label, child) in children {
            let index = base ^ usize::from(label);
            self.units[index] = Some(unit(index, label, child));
        }
        let placed = Placed { base, ends_key: value.is_some() };
        self.placed.insert(node, placed);
        placed
    }
}
