//! SentencePiece, vocabularies and transcript normalisation.
//!
//! A [`Tokenizer`] is a SentencePiece model, a token table or a transformers checkpoint's tokenizer; a
//! [`Trainer`] makes models. Both read and write SentencePiece's own files, and give its ids. [`Featurizer`] and [`build_vocab`] follow
//! PaddleSpeech. [`Normalization`] cleans transcripts up beforehand, and a model can carry it in its file.
//!
//! ```
//! use voxmill_base::Context;
//! use voxmill_text::{ModelType, TrainOptions, Trainer};
//!
//! let (options, context) = (TrainOptions::for_ctc(ModelType::Bpe, 20), Context::default());
//! let lines = ["the miller mills", "the mill is still"];
//! let tokenizer = Trainer::from_lines(lines.iter(), &options, &context)?.train()?;
//! assert_eq!(tokenizer.pieces("the mill"), ["▁the", "▁mill"]);
//! assert_eq!(tokenizer.decode(&tokenizer.encode("the mill")?)?, "the mill");
//! # Ok::<(), voxmill_base::Error>(())
//! ```

mod counts;
mod encoder;
mod featurizer;
mod filter;
mod model;
mod normalization;
mod pretrained;
mod symbols;
mod table;
mod tokenizer;
mod train;
mod vocab;

pub use encoder::{Encoder, Sampling};
pub use featurizer::{Collated, Featurizer, Splitter, UnitType, read_vocabulary};
pub use filter::{DecodeOptions, EncodeOptions, TokenFormat};
#[doc(hidden)]
pub use model::character_map::compile as compile_character_map;
pub use model::proto::ModelType;
pub use normalization::{Case, Normalization, Punctuation, UnicodeForm, Whitespace};
pub use pretrained::Neighbours;
pub use symbols::SymbolTable;
pub use table::TableUnit;
pub use tokenizer::Tokenizer;
pub use train::{NormalizationRule, TrainOptions, Trainer, file_blocks, line_blocks};
pub use vocab::{VocabOptions, build_vocab, build_vocab_with, count_tokens, manifest_texts};
