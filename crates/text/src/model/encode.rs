//! From text to ids or pieces: normalise, cut into words, and segment those that are not cached.

use voxmill_base::random::Rng;

use super::bpe::Merges;
use super::cache::{Key, MAX_IDS, PADDING, WordCache};
use super::normalizer::SPACE_MARK;
use super::proto::ModelType;
use super::trie::NO_PIECE;
use super::unigram::Lattice;
use super::{Cut, Model, Span};

/// What one thread keeps between texts.
#[derive(Default)]
pub struct Scratch {
    normalized: String,
    cache: WordCache,
    work: Segmentation,
}

/// A text, its pieces, and room to find them.
#[derive(Default)]
struct Segmentation {
    text: Vec<char>,
    spans: Vec<Span>,
    lattice: Lattice,
    merges: Merges,
}

impl Segmentation {
    fn start(&mut self, text: &str) {
        self.text.clear();
        self.text.extend(text.chars());
        self.spans.clear();
    }

    fn pieces(&self) -> impl Iterator<Item = (i32, &[char])> {
        self.spans.iter().scan(0, |at, span| {
            *at += span.len as usize;
            Some((span.id, &self.text[*at - span.len as usize..*at]))
        })
    }
}

/// The index of the first space in `bytes`, eight bytes at a time. There is one, and seven bytes
/// follow it. Words are too short for `memchr` to repay its call.
#[inline]
fn find_space(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let found = bytes.as_chunks().0.iter().enumerate().find_map(|(index, &eight)| {
        let rest = u64::from_le_bytes(eight) ^ (ONES * u64::from(b' '));
        let zeros = rest.wrapping_sub(ONES) & !rest & (ONES << 7);
        (zeros != 0).then(|| 8 * index + zeros.trailing_zeros() as usize / 8)
    });
    found.unwrap_or(bytes.len())
}

impl Model {
    /// Appends the ids of `text`.
    pub fn encode(&self, text: &str, scratch: &mut Scratch, ids: &mut Vec<i32>) {
        let Scratch { normalized, cache, work } = scratch;
        self.normalizer.normalize(text, normalized);
        let (len, line_start) = (normalized.len(), ids.len());
        normalized.push_str(PADDING);
        let (mut at, mut total) = (0, 0.0_f32);
        while at < len {
            let rest = &normalized.as_bytes()[at..];
            let word_len = match self.cut {
                Cut::BeforeSpace => 1 + find_space(&rest[1..]),
                Cut::AfterSpace => (1 + find_space(rest)).min(len - at),
                Cut::Nowhere => len,
            };
            at += word_len;
            let key = Key::new(rest, word_len);
            if let Some(entry) =
                key.and_then(|key| cache.get(key)).filter(|entry| total.abs() < entry.valid_below)
            {
                // Copying all and cutting back is quicker than a copy of unknown length.
                ids.extend_from_slice(&entry.ids);
                ids.truncate(ids.len() - MAX_IDS + entry.len as usize);
                if self.model_type == ModelType::Unigram {
                    let word = &entry.ids[..entry.len as usize];
                    total = word.iter().fold(total, |total, &id| total + self.scores[id as usize]);
                }
                continue;
            }
            work.start(&normalized[at - word_len..at]);
            let (valid_below, word_start) = (self.segment(work, &mut total), ids.len());
            if let (true, Some(key)) = (self.push_ids(work, line_start, ids), key) {
                cache.insert(key, &ids[word_start..], valid_below);
            }
        }
    }

    /// Appends the ids of a random cut of `text`. The model is unigram or BPE.
    pub fn sample(&self, text: &str, alpha: f64, rng: &mut Rng, scratch: &mut Scratch, ids: &mut Vec<i32>) {
        self.segment_line(text, Some((alpha, rng)), scratch);
        self.push_ids(&scratch.work, ids.len(), ids);
    }

    /// Visits the pieces of `text`, cut at random given an `alpha`. A run of text that the model
    /// lacks is one piece, spelt as itself.
    pub fn each_piece(
        &self,
        text: &str,
        random: Option<(f64, &mut Rng)>,
        scratch: &mut Scratch,
        mut visit: impl FnMut(&str),
    ) {
        if random.is_none() {
            let mut ids = Vec::with_capacity(text.len() / 2 + MAX_IDS);
            self.encode(text, scratch, &mut ids);
            if !ids.contains(&self.unk_id) {
                return ids.into_iter().for_each(|id| visit(&self.pieces[id as usize].text));
            }
        }
        self.segment_line(text, random, scratch);
        let unknown = &mut scratch.normalized;
        unknown.clear();
        for (id, piece) in scratch.work.pieces() {
            if id == NO_PIECE && self.byte_ids.is_empty() {
                unknown.extend(piece.iter().map(|&character| self.normalizer.spell(character)));
            } else if id == NO_PIECE {
                self.bytes_of(piece).for_each(|id| visit(&self.pieces[id as usize].text));
            } else {
                if !unknown.is_empty() {
                    visit(unknown);
                    unknown.clear();
                }
                visit(&self.pieces[id as usize].text);
            }
        }
        if !unknown.is_empty() {
            visit(unknown);
        }
    }

    /// Visits each character (in a word model, each word) of `text` that becomes the unknown id.
    pub fn each_unknown(&self, text: &str, scratch: &mut Scratch, mut visit: impl FnMut(&str)) {
        let mut ids = Vec::new();
        self.encode(text, scratch, &mut ids);
        if ids.contains(&self.unk_id) {
            self.segment_line(text, None, scratch);
            for (_, piece) in scratch.work.pieces().filter(|&(id, _)| id == NO_PIECE) {
                let piece = String::from_iter(piece);
                visit(piece.strip_prefix(' ').filter(|word| !word.is_empty()).unwrap_or(&piece));
            }
        }
    }

    fn segment_line(&self, text: &str, random: Option<(f64, &mut Rng)>, scratch: &mut Scratch) {
        let Scratch { normalized, work, .. } = scratch;
        self.normalizer.normalize(text, normalized);
        work.start(normalized);
        match random {
            Some((alpha, rng)) if self.model_type == ModelType::Bpe => {
                self.merge(&work.text, || rng.unit() < alpha, &mut work.merges, &mut work.spans);
            }
            Some((alpha, rng)) => {
                self.sample_path(&work.text, alpha, rng, &mut work.lattice, &mut work.spans)
            }
            None => _ = self.segment(work, &mut 0.0),
        }
    }

    /// Fills `work.spans`. See [`Model::best_path`] for `total` and the result.
    fn segment(&self, work: &mut Segmentation, total: &mut f32) -> f32 {
        let Segmentation { text, spans, lattice, merges } = work;
        let span =
            |piece: &[char]| Span { id: self.trie.node(self.trie.find(piece)).id, len: piece.len() as u32 };
        match self.model_type {
            ModelType::Unigram => return self.best_path(text, total, lattice, spans),
            ModelType::Bpe => self.merge(text, || false, merges, spans),
            ModelType::Word => {
                spans.extend(text.chunk_by(|_, &next| self.normalizer.spell(next) != SPACE_MARK).map(span));
            }
            ModelType::Char => {
                let mut rest = &text[..];
                while !rest.is_empty() {
                    let len = self.user_symbols.prefix_len(rest.iter().copied()).unwrap_or(1);
                    spans.push(span(&rest[..len]));
                    rest = &rest[len..];
                }
            }
        }
        f32::INFINITY
    }

    /// Appends the ids of `work.spans` to the line that starts at `ids[line_start]`, and returns
    /// whether the model knew them all.
    fn push_ids(&self, work: &Segmentation, line_start: usize, ids: &mut Vec<i32>) -> bool {
        if work.spans.iter().all(|span| span.id != NO_PIECE) {
            ids.extend(work.spans.iter().map(|span| span.id));
            return true;
        }
        for (id, piece) in work.pieces() {
            if id != NO_PIECE {
                ids.push(id);
            } else if !self.byte_ids.is_empty() {
                ids.extend(self.bytes_of(piece));
            } else if ids[line_start..].last() != Some(&self.unk_id) {
                ids.push(self.unk_id);
            }
        }
        false
    }

    fn bytes_of(&self, piece: &[char]) -> impl Iterator<Item = i32> {
        piece.iter().flat_map(|&character| {
            let mut bytes = [0; 4];
            let len = self.normalizer.spell(character).encode_utf8(&mut bytes).len();
            bytes.into_iter().take(len).map(|byte| self.byte_ids[usize::from(byte)])
        })
    }
}
