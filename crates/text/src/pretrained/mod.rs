//! The tokenizers of transformers checkpoints: a `tokenizer.json`, or wav2vec2's `vocab.json`.
//!
//! A checkpoint spreads its tokenizer over several files. [`checkpoint`] gathers them into one JSON
//! document, which is what is saved, pickled and fingerprinted, and [`Pretrained`] is built from that.

mod characters;
pub mod checkpoint;
mod config;
#[cfg(feature = "tokenizer-json")]
mod pipeline;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use voxmill_base::{Error, Result};

use self::characters::Characters;
#[cfg(feature = "tokenizer-json")]
use self::pipeline::Pipeline;
use crate::ModelType;
use crate::table::Tokens;

/// The document's key for its [`AddedToken`]s.
const ADDED: &str = "added_tokens";
/// The document's key for its [`Roles`].
const ROLES: &str = "role_to_token";
/// The key that only the document of a wav2vec2 vocabulary has.
const CHARACTERS: &str = "ctc_vocab";

/// Tokens by what they are for, such as `pad_token`.
type Roles = BTreeMap<String, String>;

/// A token that is found in text before the rest is cut. The fields are those of a `tokenizer.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct AddedToken {
    id: i32,
    content: String,
    single_word: bool,
    /// Whether it takes the whitespace before it along.
    lstrip: bool,
    /// Whether it takes the whitespace after it along.
    rstrip: bool,
    normalized: bool,
    special: bool,
}

impl AddedToken {
    /// Whether text that spells it stays text. Checkpoints leave some control tokens unmarked, such
    /// as Whisper's `<|1.00|>`; no word has that form.
    fn is_special(&self) -> bool {
        self.special || (self.content.starts_with("<|") && self.content.ends_with("|>"))
    }
}

/// The tokens on either side of a text in a template. They decide what becomes of its first and last spaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Neighbours {
    /// The id just before the text.
    pub before: Option<i32>,
    /// The id just after the text.
    pub after: Option<i32>,
}

enum Cutter {
    Characters(Characters),
    #[cfg(feature = "tokenizer-json")]
    Pipeline(Pipeline),
}

pub struct Pretrained {
    pub tokens: Tokens,
    pub model_type: ModelType,
    roles: Roles,
    specials: Vec<AddedToken>,
    cutter: Cutter,
}

/// Whether this JSON is a `tokenizer.json` or a saved document, and not a token table.
pub fn is_document(json: &Value) -> bool {
    json["model"].get("vocab").is_some() || json[CHARACTERS].is_object()
}

/// The value under `key`, or the default if it is absent or null.
fn field<T: Default + for<'a> Deserialize<'a>>(json: &Value, key: &str) -> Result<T> {
    let value = Option::deserialize(&json[key]);
    value.map(Option::unwrap_or_default).map_err(|error| Error::malformed(format!("its {key}: {error}")))
}

impl Pretrained {
    /// The tokenizer of a document, and the text that it can be made from again.
    pub fn new(mut document: Value) -> Result<(Self, String)> {
        if !is_document(&document) {
            return Err(Error::malformed("it is neither a SentencePiece model nor a tokenizer.json"));
        }
        // These never apply. transformers changes them as a tokenizer is used, and the fingerprint must not follow.
        for key in ["truncation", "padding", "post_processor"] {
            document[key] = Value::Null;
        }
        let text = document.to_string();
        let (roles, added): (Roles, Vec<AddedToken>) = (field(&document, ROLES)?, field(&document, ADDED)?);
        let (mut tokens, model_type, cutter) = if document[CHARACTERS].is_object() {
            let (characters, tokens) = Characters::new(&document, &added, &roles)?;
            (tokens, ModelType::Char, Cutter::Characters(characters))
        } else {
            Self::pipeline(document, &added, &text)?
        };
        if model_type != ModelType::Char {
            tokens.unk_id = tokens.unk_id.or_else(|| tokens.symbols.id(roles.get("unk_token")?));
        }
        let with_true_id =
            |token: AddedToken| Some(AddedToken { id: tokens.symbols.id(&token.content)?, ..token });
        let specials = added.into_iter().filter(AddedToken::is_special).filter_map(with_true_id).collect();
        Ok((Self { tokens, model_type, roles, specials, cutter }, text))
    }

    #[cfg(feature = "tokenizer-json")]
    fn pipeline(document: Value, added: &[AddedToken], text: &str) -> Result<(Tokens, ModelType, Cutter)> {
        let (pipeline, tokens) = Pipeline::new(document, added, xxhash_rust::xxh3::xxh3_64(text.as_bytes()))?;
        Ok((tokens, pipeline.model_type(), Cutter::Pipeline(pipeline)))
    }

    #[cfg(not(feature = "tokenizer-json"))]
    fn pipeline(_: Value, _: &[AddedToken], _: &str) -> Result<(Tokens, ModelType, Cutter)> {
        Err(Error::unsupported("this build cannot read a tokenizer.json")
            .with_remedy("turn on the Cargo feature tokenizer-json"))
    }

    /// The id of the token that has a role, such as `pad_token`.
    pub fn id_for(&self, role: &str) -> Option<i32> {
        self.tokens.symbols.id(self.roles.get(role)?)
    }

    /// The longest special token that `text` starts with, and its length.
    pub fn special_at(&self, text: &str) -> Option<(i32, usize)> {
        let found = self.specials.iter().filter(|token| text.starts_with(&token.content));
        found.map(|token| (token.id, token.content.len())).max_by_key(|&(_, len)| len)
    }

    /// Appends the ids that `text` has between its neighbours.
    pub fn encode(&self, text: &str, neighbours: Neighbours, ids: &mut Vec<i32>) -> Result<()> {
        match &self.cutter {
            Cutter::Characters(characters) => {
                let text = characters.trim_beside(text, neighbours);
                self.tokens.push_ids(ids, |visit| characters.each_unit(text, visit))
            }
            #[cfg(feature = "tokenizer-json")]
            Cutter::Pipeline(pipeline) => pipeline.encode(text, neighbours, ids),
        }
    }

    /// Visits the pieces of `text`.
    pub fn each_piece(&self, text: &str, mut visit: impl FnMut(&str)) {
        match &self.cutter {
            Cutter::Characters(characters) => characters.each_unit(text, &mut |unit, _| visit(unit)),
            #[cfg(feature = "tokenizer-json")]
            Cutter::Pipeline(pipeline) => {
                let mut ids = Vec::new();
                match pipeline.encode(text, Neighbours::default(), &mut ids) {
                    Ok(()) => ids.iter().filter_map(|&id| self.tokens.symbols.symbol(id)).for_each(visit),
                    Err(_) => visit(text),
                }
            }
        }
    }

    /// Visits each character or word of `text` that becomes the unknown token.
    pub fn each_unknown(&self, text: &str, mut visit: impl FnMut(&str)) {
        match &self.cutter {
            Cutter::Characters(characters) => characters.each_unit(text, &mut |unit, id| {
                if id.is_none() {
                    visit(unit);
                }
            }),
            #[cfg(feature = "tokenizer-json")]
            Cutter::Pipeline(pipeline) => pipeline.each_unknown(text, &mut visit),
        }
    }

    /// The text of pieces and their ids, special tokens included. Pieces without an id are copied.
    pub fn decode<'a>(&self, pieces: impl Iterator<Item = (&'a str, Option<i32>)>) -> String {
        match &self.cutter {
            Cutter::Characters(characters) => characters.decode(pieces.map(|(piece, _)| piece)),
            #[cfg(feature = "tokenizer-json")]
            Cutter::Pipeline(pipeline) => pipeline.decode(pieces),
        }
    }
}
