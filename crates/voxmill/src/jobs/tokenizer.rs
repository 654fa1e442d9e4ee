//! Trains a SentencePiece model from text files and from the transcripts of sources.

pub(super) mod texts;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::text_file::Block;
use voxmill_base::{Context, Error, Result};
use voxmill_corpus::{AnySource, Manifest, ReadOptions, Value};
use voxmill_labels::Request;
use voxmill_text::{Tokenizer, TrainOptions, Trainer, VocabOptions};

pub use self::texts::InputFormat;
use self::texts::Texts;

const ROWS_PER_BLOCK: usize = 4096;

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
    sources: impl IntoIterator<Item: Into<AnySource>>,
    inputs: &InputOptions,
    read: &ReadOptions,
    options: &TrainOptions,
    context: &Context,
) -> Result<Tokenizer> {
    let request = Request { ignore_stored_tokenizer: true, ..Request::default() };
    let sources = AnySource::grouped(sources.into_iter().map(Into::into).collect());
    let inputs: Vec<_> = sources
        .iter()
        .map(|source| Texts::open(source, inputs.input_format, read, &request, context))
        .collect::<Result<_>>()?;
    let blocks = || inputs.iter().flat_map(Texts::blocks);
    let name_the_input = |error: Error| match &sources[..] {
        [AnySource::Path(path)] if error.kind() == voxmill_base::ErrorKind::Malformed => error.in_file(path),
        _ => error,
    };
    let tokenizer = Trainer::from_blocks(blocks, options, context).map_err(name_the_input)?.train()?;
    let mut normalizations = inputs.iter().map(|input| input.labels.normalization());
    match normalizations.next() {
        Some(first) if normalizations.all(|other| other == first) => tokenizer.with_normalization(first),
        _ => Ok(tokenizer),
    }
}

/// Writes the vocabulary of the files in `options` and of `manifests`, and returns its size.
pub fn build_vocab(options: &VocabOptions, manifests: &[Manifest], context: &Context) -> Result<usize> {
    let record = |manifest: &Manifest, row| {
        let entries = options.text_keys.iter().filter_map(|key| match manifest.field(row, key)? {
            Value::Text(text) => Some((key.clone(), text.into())),
            Value::Json(json) => Some((key.clone(), serde_json::from_str(&json).ok()?)),
        });
        entries.collect::<serde_json::Map<_, _>>()
    };
    let mut blocks = Vec::new();
    for manifest in manifests {
        manifest.refuse_input(&options.vocab_path)?;
        for first in (0..manifest.len()).step_by(ROWS_PER_BLOCK) {
            let rows = first..manifest.len().min(first + ROWS_PER_BLOCK);
            let text =
                rows.map(|row| serde_json::Value::from(record(manifest, row)).to_string() + "\n").collect();
            blocks.push(Block { first_line: first as u64 + 1, text });
        }
    }
    voxmill_text::build_vocab_with(options, &blocks, context)
}
