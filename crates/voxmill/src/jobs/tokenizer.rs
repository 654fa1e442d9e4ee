//! Trains a SentencePiece model from text files and from the transcripts of sources.

pub(super) mod texts;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, Result};
use voxmill_corpus::ReadOptions;
use voxmill_labels::Request;
use voxmill_text::{Tokenizer, TrainOptions, Trainer};

pub use self::texts::InputFormat;
use self::texts::Texts;

/// What the inputs of training are.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InputOptions {
    /// What the inputs are [default: a folder or a manifest, by its extension, is a source]
    pub input_format: Option<InputFormat>,
}

/// Trains on text files, gzipped or not, and on sources. A prepared dataset's transcripts get its
/// normalisation, which the model keeps if all inputs have the same.
pub fn train(
    paths: &[PathBuf],
    inputs: &InputOptions,
    read: &ReadOptions,
    options: &TrainOptions,
    context: &Context,
) -> Result<Tokenizer> {
    let request = Request { ignore_stored_tokenizer: true, ..Request::default() };
    let inputs: Vec<_> = paths
        .iter()
        .map(|path| Texts::open(path, inputs.input_format, read, &request, context))
        .collect::<Result<_>>()?;
    let blocks = || inputs.iter().flat_map(Texts::blocks);
    let name_the_input = |error: Error| match paths {
        [path] if error.kind() == voxmill_base::ErrorKind::Malformed => error.in_file(path),
        _ => error,
    };
    let tokenizer = Trainer::from_blocks(blocks, options, context).map_err(name_the_input)?.train()?;
    let mut normalizations = inputs.iter().map(|input| input.labels.normalization());
    match normalizations.next() {
        Some(first) if normalizations.all(|other| other == first) => tokenizer.with_normalization(first),
        _ => Ok(tokenizer),
    }
}
