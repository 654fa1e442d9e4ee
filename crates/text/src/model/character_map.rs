//! Reads and writes a model's compiled normalisation rules.
//!
//! The layout is a 32-bit size, a double-array trie of that many bytes over the rules' UTF-8, and
//! the replacements, each ending in a NUL. A unit of the trie is either a value (top bit set): the
//! offset of a replacement; or a node: its label in bits 0-7, whether a rule ends here in bit 8,
//! and from bit 10 the distance, by exclusive or, to its children (times 256 if bit 9 is set).

use std::collections::{BTreeMap, BTreeSet, HashMap};

use voxmill_base::{Error, Result};

use super::double_array;

const VALUE: u32 = 1 << 31;
const ENDS_RULE: u32 = 1 << 8;

#[derive(Default)]
pub struct CharacterMap {
    units: Vec<u32>,
    replacements: String,
}

fn children(index: usize, unit: u32) -> usize {
    index ^ ((unit >> 10) << ((unit & 1 << 9) >> 6)) as usize
}

/// The map of `rules`, each a pattern and its replacement. There is at least one, and no pattern is
/// empty or holds a NUL.
pub fn compile(rules: &BTreeMap<String, String>) -> Vec<u8> {
    let (mut replacements, mut offsets) = (String::new(), HashMap::new());
    for replacement in BTreeSet::from_iter(rules.values()) {
        offsets.insert(replacement, replacements.len() as u32);
        replacements.extend([replacement, "\0"]);
    }
    let keys =
        Vec::from_iter(rules.iter().map(|(pattern, replacement)| (pattern.as_bytes(), offsets[replacement])));
    let units = double_array::build(&keys);
    let words = [4 * units.len() as u32].into_iter().chain(units);
    words.flat_map(u32::to_le_bytes).chain(replacements.bytes()).collect()
}

impl CharacterMap {
    /// No bytes means no rules.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let parse = || {
            let (size, rest) = bytes.split_first_chunk()?;
            let (trie, replacements) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
            let units: Vec<_> = trie.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
            let replacements = str::from_utf8(replacements).ok()?.to_owned();
            let valid = units.iter().enumerate().fold(true, |valid, (index, &unit)| {
                let is_value = unit & VALUE != 0;
                let value_fits = ((unit & !VALUE) as usize) < replacements.len();
                valid & if is_value { value_fits } else { children(index, unit) < units.len() }
            });
            (valid && !units.is_empty() && trie.len() % 1024 == 0 && replacements.ends_with('\0'))
                .then_some(Self { units, replacements })
        };
        parse().ok_or_else(|| Error::malformed("its character map is damaged"))
    }

    fn root(&self) -> usize {
        children(0, self.units.first().copied().unwrap_or(0))
    }

    /// Where the children of the child for `byte` are, and whether a rule ends at it.
    #[inline]
    fn step(&self, base: usize, byte: u8) -> Option<(usize, bool)> {
        let index = base ^ usize::from(byte);
        let unit = *self.units.get(index).filter(|&&unit| unit & (VALUE | 0xff) == u32::from(byte))?;
        Some((children(index, unit), unit & ENDS_RULE != 0))
    }

    /// Whether a rule can match text that starts with `first`, then ASCII or nothing.
    pub fn matches_before_ascii(&self, first: u8) -> bool {
        self.step(self.root(), first)
            .is_some_and(|(base, ends)| ends || (1..0x80).any(|next| self.step(base, next).is_some()))
    }

    /// Whether any rule starts with the byte `first`.
    pub fn may_start_with(&self, first: u8) -> bool {
        self.step(self.root(), first).is_some()
    }

    /// The replacement for the longest rule that starts `text`, and the bytes that it replaces.
    #[inline]
    pub fn longest(&self, text: &str) -> Option<(&str, usize)> {
        let (mut base, mut found) = (self.root(), None);
        for (index, byte) in text.bytes().enumerate() {
            let Some((next, ends)) = self.step(base, byte).filter(|_| byte != 0) else { break };
            base = next;
            found = if ends { Some((base, index + 1)) } else { found };
        }
        let (value, len) = found.filter(|&(_, len)| text.is_char_boundary(len))?;
        let tail = self.replacements.get((self.units[value] & !VALUE) as usize..)?;
        Some((&tail[..tail.bytes().position(|byte| byte == 0)?], len))
    }
}
