//! SentencePiece, vocabularies and transcript normalisation.

mod counts;
mod encoder;
mod model;
mod normalization;
mod table;
mod tokenizer;
mod train;

pub use encoder::{Encoder, Sampling};
pub use model::proto::ModelType;
pub use normalization::{Case, Normalization, Punctuation, UnicodeForm, Whitespace};
pub use table::TableUnit;
pub use tokenizer::Tokenizer;
pub use train::{NormalizationRule, TrainOptions, Trainer, file_blocks};
