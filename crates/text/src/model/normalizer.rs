//! A model's own normalisation: its character map, then its rules for whitespace.
//!
//! SentencePiece spells a space `▁`. Normalised text here keeps the one-byte space in its place,
//! so that most lines are simply copied; [`Normalizer::spell`] gives SentencePiece's form.

use voxmill_base::Result;

use super::character_map::CharacterMap;
use super::proto::NormalizerSpec;
use super::trie::Symbols;

/// How pieces spell a space.
pub const SPACE_MARK: char = '▁';
const SPACE_MARK_FIRST_BYTE: u8 = 0xe2;

pub struct Normalizer {
    map: CharacterMap,
    /// User-defined symbols, which the map leaves alone.
    protected: Symbols,
    /// By first byte: characters that stay as they are, provided that ASCII or nothing follows.
    inert_ascii: [bool; 256],
    /// By first byte: the length of characters that always stay as they are, else 0.
    inert_len: [u8; 256],
    pub adds_space: bool,
    pub trims: bool,
    pub escapes: bool,
    space_is_suffix: bool,
}

impl Normalizer {
    pub fn new(spec: &NormalizerSpec, space_is_suffix: bool, protected: Symbols) -> Result<Self> {
        let map = CharacterMap::parse(spec.character_map())?;
        let inert_ascii = std::array::from_fn(|byte| {
            byte < 0x80 && !protected.may_start_with(byte as u8) && !map.matches_before_ascii(byte as u8)
        });
        let inert_len = std::array::from_fn(|byte| match byte as u8 {
            ..0xc0 | SPACE_MARK_FIRST_BYTE => 0,
            byte if protected.may_start_with(byte) || map.may_start_with(byte) => 0,
            byte => byte.leading_ones() as u8,
        });
        Ok(Self {
            map,
            protected,
            inert_ascii,
            inert_len,
            adds_space: spec.add_dummy_prefix(),
            trims: spec.remove_extra_whitespaces(),
            escapes: spec.escape_whitespaces(),
            space_is_suffix,
        })
    }

    /// Replaces `out` with the normal form of `text`.
    pub fn normalize(&self, mut text: &str, out: &mut String) {
        out.clear();
        while self.trims && !text.is_empty() {
            match self.rewrite(text) {
                (" ", len) => text = &text[len..],
                _ => break,
            }
        }
        if text.is_empty() {
            return;
        }
        if self.adds_space && !self.space_is_suffix {
            out.push(' ');
        }
        self.map_characters(text, out);
        if self.trims {
            out.truncate(out.trim_end_matches(' ').len());
        }
        if self.adds_space && self.space_is_suffix {
            out.push(' ');
        }
    }

    fn map_characters(&self, text: &str, out: &mut String) {
        let bytes = text.as_bytes();
        let (mut copied, mut at, mut drops_space) = (0, 0, self.trims);
        while let Some(&byte) = bytes.get(at) {
            let (is_space, next) = (byte == b' ', bytes.get(at + 1).copied().unwrap_or(0));
            // Spaces come unpredictably, so this test must not branch on them.
            if self.inert_ascii[usize::from(byte)] & next.is_ascii() & !(is_space & drops_space) {
                (at, drops_space) = (at + 1, self.trims & is_space);
                continue;
            }
            if let len @ 1.. = self.inert_len[usize::from(byte)] {
                (at, drops_space) = (at + usize::from(len), false);
                continue;
            }
            let (mut replacement, len) = self.rewrite(&text[at..]);
            if drops_space {
                replacement = replacement.trim_start_matches(' ');
            }
            if !replacement.is_empty() {
                drops_space = self.trims && replacement.ends_with(' ');
            }
            let has_mark = replacement.bytes().any(|byte| byte == SPACE_MARK_FIRST_BYTE);
            if has_mark || !std::ptr::eq(replacement, &text[at..at + len]) {
                out.push_str(&text[copied..at]);
                out.extend(self.unspell(replacement));
                copied = at + len;
            }
            at += len;
        }
        out.push_str(&text[copied..]);
    }

    /// What the start of `text`, which is not empty, becomes, and how many bytes that covers.
    #[inline]
    fn rewrite<'a>(&'a self, text: &'a str) -> (&'a str, usize) {
        let first = text.as_bytes()[0];
        if self.protected.may_start_with(first)
            && let Some(symbol) = self.protected.prefix(text)
        {
            return (symbol, symbol.len());
        }
        let len = first.leading_ones().max(1) as usize;
        self.map.longest(text).unwrap_or((&text[..len], len))
    }

    /// A piece's characters as normalised text has them.
    pub fn unspell(&self, piece: &str) -> impl Iterator<Item = char> {
        piece.chars().map(|character| if character == SPACE_MARK && self.escapes { ' ' } else { character })
    }

    /// A character of normalised text as pieces have it.
    pub fn spell(&self, character: char) -> char {
        if character == ' ' && self.escapes { SPACE_MARK } else { character }
    }
}
