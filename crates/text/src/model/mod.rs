//! A SentencePiece model: loading it, and what encoding and decoding look up in it.

mod bpe;
mod cache;
pub mod character_map;
mod decode;
mod double_array;
mod encode;
pub mod extension;
pub mod normalizer;
pub mod own_map;
pub mod proto;
pub mod trie;
mod unigram;

use std::sync::OnceLock;

use foldhash::HashMap;
use prost::Message;
use prost::bytes::Bytes;
use voxmill_base::{Error, Result};

pub use self::encode::Scratch;
use self::normalizer::Normalizer;
use self::proto::{Kind, ModelProto, ModelType, Piece, TrainerSpec};
use self::trie::{NO_PIECE, Symbols, Trie};

pub const MAX_PIECE_BYTES: usize = 8000;
/// How much less likely than the rarest piece a unigram model takes an unknown character to be.
const UNKNOWN_PENALTY: f32 = 10.0;

/// Where normalised text can be cut so that no piece crosses the cut.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    BeforeSpace,
    AfterSpace,
    Nowhere,
}

/// One piece of a text: its id, or [`NO_PIECE`], and its length in characters.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Span {
    id: i32,
    len: u32,
}

pub struct Model {
    pub pieces: Vec<Piece>,
    pub spec: TrainerSpec,
    pub model_type: ModelType,
    /// [`NO_PIECE`] in a model that has only its bytes to fall back on.
    pub unk_id: i32,
    normalizer: Normalizer,
    denormalizer: Option<Normalizer>,
    /// The pieces that text can match.
    trie: Trie,
    user_symbols: Symbols,
    cut: Cut,
    has_unused: bool,
    /// By id, as the search uses them.
    scores: Vec<f32>,
    unknown_score: f32,
    /// The largest magnitude of any score.
    score_bound: f32,
    /// By byte; empty without byte fallback.
    byte_ids: Vec<i32>,
    ids: OnceLock<HashMap<String, i32>>,
}

/// The name of the piece for a raw byte.
pub fn byte_piece(byte: u8) -> String {
    format!("<0x{byte:02X}>")
}

fn piece_byte(piece: &str) -> Option<u8> {
    u8::from_str_radix(piece.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok()
}

impl Model {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let proto =
            ModelProto::decode(bytes).map_err(|_| Error::malformed("it is damaged, or another kind of file"));
        proto.and_then(Self::new).map_err(|error| {
            Error::malformed(format!("not a usable SentencePiece model: {}", error.message())).with_remedy(
                "give the .model file that training wrote, or a token table named *.txt or *.json",
            )
        })
    }

    fn new(proto: ModelProto) -> Result<Self> {
        let ModelProto { mut pieces, trainer, normalizer, denormalizer } = proto;
        // This message comes last, and a file that is cut between two messages still parses.
        let mut normalizer = normalizer.ok_or_else(|| Error::malformed("it is empty or cut short"))?;
        if normalizer.name() == own_map::NAME {
            // The rest of this map is only for SentencePiece.
            normalizer.character_map = Some(own_map::plain().into());
        }
        let spec = trainer.unwrap_or_default();
        let model_type = spec.model_type.map_or(Ok(ModelType::Unigram), ModelType::try_from);
        let model_type = model_type.map_err(|_| Error::malformed("its model type is unknown"))?;
        for piece in pieces.iter_mut().filter(|piece| spec.byte_fallback() && piece.text == "\0") {
            piece.set_kind(Kind::Unused);
        }
        let (unk_id, byte_ids) = check_pieces(&pieces, spec.byte_fallback())?;

        let of_kind = |kind| pieces.iter().filter(move |piece| piece.kind() == kind);
        let protected = Symbols::new(of_kind(Kind::UserDefined).map(|piece| &piece.text));
        let normalizer = Normalizer::new(&normalizer, spec.treat_whitespace_as_suffix(), protected)?;
        let denormalizer = denormalizer.filter(|spec| !spec.character_map().is_empty());
        let denormalizer = denormalizer.map(|spec| Normalizer::new(&spec, false, Symbols::new([""; 0])));
        let can_match =
            |piece: &Piece| !(piece.text == "\0" || normalizer.escapes && piece.text.contains(' '));
        let user_symbols = of_kind(Kind::UserDefined).filter(|piece| can_match(piece));
        let user_symbols =
            Symbols::new(user_symbols.map(|piece| String::from_iter(normalizer.unspell(&piece.text))));

        let score_of = |piece: &Piece| match (piece.kind(), model_type) {
            (Kind::UserDefined, ModelType::Unigram) => (0.1 * (piece.text.len() - 1) as f64) as f32,
            _ => piece.score(),
        };
        let scores: Vec<f32> = pieces.iter().map(score_of).collect();
        if model_type == ModelType::Unigram && !scores.iter().all(|score| score.is_finite()) {
            return Err(Error::malformed("a score is not a finite number"));
        }
        let mut trie = Trie::with_capacity(pieces.len());
        let (mut space_only_first, mut space_only_last) = (true, true);
        for ((id, piece), &score) in (0..).zip(&pieces).zip(&scores) {
            let is_text = matches!(piece.kind(), Kind::Normal | Kind::UserDefined);
            // BPE merges through its unused pieces, and takes them apart afterwards.
            if !(is_text || piece.kind() == Kind::Unused && model_type == ModelType::Bpe) || !can_match(piece)
            {
                continue;
            }
            if !trie.insert(normalizer.unspell(&piece.text), id, score) {
                return Err(Error::malformed(format!("it lists the piece {:?} twice", piece.text)));
            }
            let mut previous = None;
            for character in normalizer.unspell(&piece.text) {
                space_only_first &= character != ' ' || previous.is_none();
                space_only_last &= previous.replace(character) != Some(' ');
            }
        }
        let cut = match model_type {
            ModelType::Word if normalizer.escapes => Cut::BeforeSpace,
            ModelType::Word => Cut::Nowhere,
            _ if space_only_first => Cut::BeforeSpace,
            _ if space_only_last => Cut::AfterSpace,
            _ => Cut::Nowhere,
        };
        let unknown_score =
            of_kind(Kind::Normal).map(Piece::score).fold(f32::MAX, f32::min) - UNKNOWN_PENALTY;
        Ok(Self {
            score_bound: scores.iter().fold(unknown_score.abs(), |bound, score| bound.max(score.abs())),
            denormalizer: denormalizer.transpose()?,
            has_unused: of_kind(Kind::Unused).next().is_some(),
            ids: OnceLock::new(),
            pieces,
            spec,
            model_type,
            unk_id,
            normalizer,
            trie,
            user_symbols,
            cut,
            scores,
            unknown_score,
            byte_ids,
        })
    }

    pub fn id(&self, piece: &str) -> Option<i32> {
        let ids =
            self.ids.get_or_init(|| self.pieces.iter().map(|piece| piece.text.clone()).zip(0..).collect());
        ids.get(piece).copied()
    }
}

/// Checks each piece, and returns the ids of the unknown piece and of the bytes.
fn check_pieces(pieces: &[Piece], byte_fallback: bool) -> Result<(i32, Vec<i32>)> {
    let (mut unk_id, mut byte_ids) = (NO_PIECE, vec![NO_PIECE; if byte_fallback { 256 } else { 0 }]);
    for (id, piece) in (0..).zip(pieces) {
        let text = piece.text.as_str();
        let has_nul = text.contains('\0') && (text, piece.kind()) != ("\0", Kind::Unused);
        let slot = match piece.kind() {
            Kind::Unknown => Some(&mut unk_id),
            Kind::Byte => piece_byte(text).and_then(|byte| byte_ids.get_mut(usize::from(byte))),
            _ => Some(&mut { NO_PIECE }),
        };
        let fits = slot.is_some_and(|slot| std::mem::replace(slot, id) == NO_PIECE);
        if !fits || has_nul || !(1..MAX_PIECE_BYTES).contains(&text.len()) {
            return Err(Error::malformed(format!("piece {id} is damaged")));
        }
    }
    if byte_ids.contains(&NO_PIECE) || (unk_id == NO_PIECE && !byte_fallback) {
        return Err(Error::malformed("it lacks the pieces for unknown text"));
    }
    Ok((unk_id, byte_ids))
}
