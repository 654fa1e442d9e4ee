//! The trainer's options, under SentencePiece's names and with its defaults.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use prost::bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use voxmill_base::{Error, Result, option, option_name};

use crate::model::own_map;
use crate::model::proto::{ModelType, NormalizerSpec, TrainerSpec};

const MAX_SENTENCE_BYTES: u32 = 1 << 30;

/// How to train a SentencePiece model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TrainOptions {
    /// How text is cut
    pub model_type: ModelType,
    /// Pieces in all, special ones included
    pub vocab_size: u32,
    /// Fail if the text gives fewer pieces than the vocabulary's size
    pub hard_vocab_limit: bool,
    /// Take every character or word, whatever the size (char and word models)
    pub use_all_vocab: bool,
    /// The share of the text's characters to cover; the rarest are left unknown
    pub character_coverage: f32,
    /// Characters to cover in any case
    pub required_chars: String,
    /// Encode unknown characters as their UTF-8 bytes, which takes 256 pieces
    pub byte_fallback: bool,
    /// Learn from at most this many lines; 0 for all
    pub input_sentence_size: u64,
    /// Draw those lines at random (always the same ones), rather than take the first
    pub shuffle_input_sentence: bool,
    /// Skip lines of more bytes than this
    pub max_sentence_length: u32,
    /// The most characters in a piece
    pub max_sentencepiece_length: u32,
    /// Keep each piece within one script
    pub split_by_unicode_script: bool,
    /// Count digits as a script apart from letters
    pub split_by_number: bool,
    /// Keep each piece within one word
    pub split_by_whitespace: bool,
    /// Make each digit a piece of its own
    pub split_digits: bool,
    /// Attach a space to the word before it
    pub treat_whitespace_as_suffix: bool,
    /// Allow pieces of several spaces
    pub allow_whitespace_only_pieces: bool,
    /// Pieces that only the caller inserts; text never gives them
    #[serde(deserialize_with = "symbols")]
    pub control_symbols: Vec<String>,
    /// Pieces that are taken whole wherever the text has them
    #[serde(deserialize_with = "symbols")]
    pub user_defined_symbols: Vec<String>,
    /// The id of unknown text
    pub unk_id: i32,
    /// The id that starts a sentence; -1 for none
    pub bos_id: i32,
    /// The id that ends a sentence; -1 for none
    pub eos_id: i32,
    /// The id of padding; -1 for none
    pub pad_id: i32,
    /// The name of the unknown piece
    pub unk_piece: String,
    /// The name of the start piece
    pub bos_piece: String,
    /// The name of the end piece
    pub eos_piece: String,
    /// The name of the padding piece
    pub pad_piece: String,
    /// What the unknown piece decodes to
    pub unk_surface: String,
    /// The character map that the model applies to all text
    pub normalization_rule_name: NormalizationRule,
    /// Add a space before the text, so that its first word is cut like the others
    pub add_dummy_prefix: bool,
    /// Drop leading, trailing and repeated spaces
    pub remove_extra_whitespaces: bool,
    /// The most candidate pieces to start from (unigram)
    pub seed_sentencepiece_size: u32,
    /// The share of the candidates that each round keeps (unigram)
    pub shrinking_factor: f32,
    /// Re-estimations in each round (unigram)
    pub num_sub_iterations: u32,
    /// Write scores to the .vocab file
    pub vocabulary_output_piece_score: bool,
}

/// A character map for a model to embed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NormalizationRule {
    /// NFKC; control characters go, and other separators become spaces.
    NmtNfkc,
    /// NFKC.
    Nfkc,
    /// `nmt_nfkc` with case folding.
    NmtNfkcCf,
    /// `nfkc` with case folding.
    NfkcCf,
    /// Only tabs and line breaks change, to spaces.
    Spaces,
    /// No map.
    Identity,
}

/// A list or, as recipes write it, one string with commas.
fn symbols<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of strings")]
    enum Symbols {
        List(Vec<String>),
        Joined(String),
    }
    Ok(match Symbols::deserialize(deserializer)? {
        Symbols::List(list) if list == [""] => Vec::new(),
        Symbols::List(list) => list,
        Symbols::Joined(text) => text.split_terminator(',').map(String::from).collect(),
    })
}

impl Default for TrainOptions {
    fn default() -> Self {
        Self {
            model_type: ModelType::Unigram,
            vocab_size: 8000,
            hard_vocab_limit: true,
            use_all_vocab: false,
            character_coverage: 0.9995,
            required_chars: String::new(),
            byte_fallback: false,
            input_sentence_size: 0,
            shuffle_input_sentence: true,
            max_sentence_length: 4192,
            max_sentencepiece_length: 16,
            split_by_unicode_script: true,
            split_by_number: true,
            split_by_whitespace: true,
            split_digits: false,
            treat_whitespace_as_suffix: false,
            allow_whitespace_only_pieces: false,
            control_symbols: Vec::new(),
            user_defined_symbols: Vec::new(),
            unk_id: 0,
            bos_id: 1,
            eos_id: 2,
            pad_id: -1,
            unk_piece: "<unk>".into(),
            bos_piece: "<s>".into(),
            eos_piece: "</s>".into(),
            pad_piece: "<pad>".into(),
            unk_surface: " \u{2047} ".into(),
            normalization_rule_name: NormalizationRule::NmtNfkc,
            add_dummy_prefix: true,
            remove_extra_whitespaces: true,
            seed_sentencepiece_size: 1_000_000,
            shrinking_factor: 0.75,
            num_sub_iterations: 2,
            vocabulary_output_piece_score: true,
        }
    }
}

fn within<T: PartialOrd + Debug>(name: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{} is {value:?}, and must be between {:?} and {:?}",
        option_name(name),
        range.start(),
        range.end()
    )))
}

impl TrainOptions {
    /// The layout of CTC and transducer recipes: `<blk>` 0, `<sos/eos>` 1 and `<unk>` 2. Every line
    /// is learnt from and every character covered, as it is written.
    pub fn for_ctc(model_type: ModelType, vocab_size: u32) -> Self {
        let specials = vec!["<blk>".to_owned(), "<sos/eos>".to_owned()];
        // A word model lists each user-defined symbol twice, with and without a space before it.
        let (control_symbols, user_defined_symbols) =
            if model_type == ModelType::Word { (specials, Vec::new()) } else { (Vec::new(), specials) };
        Self {
            model_type,
            vocab_size,
            character_coverage: 1.0,
            max_sentence_length: MAX_SENTENCE_BYTES,
            normalization_rule_name: NormalizationRule::Spaces,
            control_symbols,
            user_defined_symbols,
            unk_id: 2,
            bos_id: -1,
            eos_id: -1,
            ..Self::default()
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        within("vocab_size", self.vocab_size, 1..=i32::MAX as u32)?;
        within("character_coverage", self.character_coverage, 0.98..=1.0)?;
        within("max_sentence_length", self.max_sentence_length, 10..=MAX_SENTENCE_BYTES)?;
        within("max_sentencepiece_length", self.max_sentencepiece_length, 1..=512)?;
        within("seed_sentencepiece_size", self.seed_sentencepiece_size, 1..=i32::MAX as u32)?;
        within("shrinking_factor", self.shrinking_factor, 0.5..=0.95)?;
        within("num_sub_iterations", self.num_sub_iterations, 1..=10)?;
        if self.use_all_vocab && matches!(self.model_type, ModelType::Unigram | ModelType::Bpe) {
            return Err(Error::usage(format!(
                "{} is only for char and word models, not {}",
                option_name("use_all_vocab"),
                option("model_type").set(self.model_type)
            )));
        }
        Ok(())
    }

    pub(super) fn normalizer_spec(&self) -> NormalizerSpec {
        let stored = |name, map: &'static [u8]| (name, Bytes::from_static(map));
        let (name, map) = match self.normalization_rule_name {
            NormalizationRule::NmtNfkc => stored("nmt_nfkc", include_bytes!("../../maps/nmt_nfkc.bin")),
            NormalizationRule::Nfkc => stored("nfkc", include_bytes!("../../maps/nfkc.bin")),
            NormalizationRule::NmtNfkcCf => {
                stored("nmt_nfkc_cf", include_bytes!("../../maps/nmt_nfkc_cf.bin"))
            }
            NormalizationRule::NfkcCf => stored("nfkc_cf", include_bytes!("../../maps/nfkc_cf.bin")),
            NormalizationRule::Spaces => (own_map::NAME, own_map::plain().into()),
            NormalizationRule::Identity => stored("identity", &[]),
        };
        NormalizerSpec {
            name: Some(name.into()),
            character_map: Some(map),
            add_dummy_prefix: Some(self.add_dummy_prefix),
            remove_extra_whitespaces: Some(self.remove_extra_whitespaces),
            escape_whitespaces: Some(true),
        }
    }

    /// The options as a model of `vocab_size` pieces stores them.
    pub(super) fn trainer_spec(&self, vocab_size: usize) -> TrainerSpec {
        macro_rules! spec {
            ($($field:ident)*) => {
                TrainerSpec {
                    model_type: Some(self.model_type.into()),
                    vocab_size: Some(vocab_size as i32),
                    $($field: self.$field.clone().into(),)*
                }
            };
        }
        spec! {
            character_coverage input_sentence_size seed_sentencepiece_size shrinking_factor num_sub_iterations
            max_sentence_length shuffle_input_sentence max_sentencepiece_length split_by_unicode_script
            split_by_whitespace split_by_number treat_whitespace_as_suffix split_digits
            allow_whitespace_only_pieces control_symbols user_defined_symbols vocabulary_output_piece_score
            hard_vocab_limit use_all_vocab byte_fallback required_chars unk_id bos_id eos_id pad_id
            unk_surface unk_piece bos_piece eos_piece pad_piece
        }
    }
}
