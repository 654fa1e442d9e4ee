//! Trains a SentencePiece model from text files and from the transcripts of sources.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Error, Result};
use voxmill_corpus::{Manifest, ReadOptions};
use voxmill_labels::{Labels, Request};
use voxmill_text::{Tokenizer, TrainOptions, Trainer, file_blocks, line_blocks};

/// What the inputs of training are.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InputOptions {
    /// What the inputs are [default: a folder or a manifest, by its extension, is a source]
    pub input_format: Option<InputFormat>,
}

/// A kind of training input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputFormat {
    /// A sentence on each line.
    Text,
    /// A corpus, a manifest or a dataset, whose transcripts are taken.
    Source,
}

enum Input<'a> {
    Text(&'a Path),
    Source(Manifest, Labels),
}

impl<'a> Input<'a> {
    fn open(
        path: &'a Path,
        format: Option<InputFormat>,
        read: &ReadOptions,
        context: &Context,
    ) -> Result<Self> {
        if !format.map_or(read.names_a_source(path), |format| format == InputFormat::Source) {
            return Ok(Self::Text(path));
        }
        let mut manifest = Manifest::read(path, read, context).inspect_err(|_| {
            if format.is_none() && path.is_file() {
                context.note("to learn from the lines of a table as they are, pass --input-format text");
            }
        })?;
        if read.splits.is_empty() {
            let training = manifest
                .training_rows()
                .map_err(|error| error.with_remedy("choose with --splits").in_file(path))?;
            if training.len() < manifest.len() {
                context.note("learning only from the splits train*; name others with --splits");
            }
            manifest = training;
        }
        let request = Request { ignore_stored_tokenizer: true, ..Request::default() };
        request.resolve(Some(&manifest)).map(|labels| Self::Source(manifest, labels))
    }

    fn blocks(&self, encoding: Option<&str>) -> Box<dyn Iterator<Item = Result<String>> + Send + '_> {
        match self {
            Self::Text(path) => Box::new(file_blocks(path, encoding).map(|block| Ok(block?.text))),
            Self::Source(manifest, labels) => {
                let texts = (0..manifest.len()).filter_map(|row| manifest.text(row));
                Box::new(line_blocks(texts.map(|text| labels.normalize(text))))
            }
        }
    }
}

/// Trains on text files, gzipped or not, and on sources. A prepared dataset's transcripts get its
/// normalisation.
pub fn train(
    paths: &[PathBuf],
    inputs: &InputOptions,
    read: &ReadOptions,
    options: &TrainOptions,
    context: &Context,
) -> Result<Tokenizer> {
    let inputs: Vec<_> = paths
        .iter()
        .map(|path| Input::open(path, inputs.input_format, read, context))
        .collect::<Result<_>>()?;
    let blocks = || inputs.iter().flat_map(|input| input.blocks(read.encoding.as_deref()));
    let name_the_input = |error: Error| match paths {
        [path] if error.kind() == voxmill_base::ErrorKind::Malformed => error.in_file(path),
        _ => error,
    };
    Trainer::from_blocks(blocks, options, context).map_err(name_the_input)?.train()
}
