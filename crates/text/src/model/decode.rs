//! From ids or pieces back to text.

use super::normalizer::SPACE_MARK;
use super::proto::Kind;
use super::{Model, piece_byte};

impl Model {
    /// Joins pieces, each with its id. One without an id is foreign to the model, and is copied.
    pub fn decode<'a>(&self, pieces: impl Iterator<Item = (&'a str, Option<i32>)>) -> String {
        let (mut text, mut bytes) = (String::new(), Vec::new());
        let mut drops_space = self.normalizer.adds_space || self.normalizer.trims;
        for (piece, id) in pieces {
            let kind = id.map(|id| self.pieces[id as usize].kind());
            if kind == Some(Kind::Byte) {
                bytes.extend(piece_byte(piece));
                continue;
            }
            flush(&mut bytes, &mut text);
            let bare = piece.strip_prefix(SPACE_MARK).filter(|_| drops_space && text.is_empty());
            match kind {
                Some(Kind::Control) => continue,
                Some(Kind::Unknown) => text.push_str(self.spec.unk_surface()),
                None => text.push_str(piece),
                _ => {
                    text.extend(bare.unwrap_or(piece).chars().map(|c| if c == SPACE_MARK { ' ' } else { c }))
                }
            }
            // A model that keeps leading spaces added exactly one.
            drops_space &= self.normalizer.trims || bare.is_none();
        }
        flush(&mut bytes, &mut text);
        let Some(denormalizer) = &self.denormalizer else { return text };
        let mut mapped = String::new();
        denormalizer.normalize(&text, &mut mapped);
        mapped.chars().map(|character| denormalizer.spell(character)).collect()
    }
}

/// Moves `bytes` to `text`. Each byte that is not part of a character becomes U+FFFD.
fn flush(bytes: &mut Vec<u8>, text: &mut String) {
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    bytes.clear();
}
