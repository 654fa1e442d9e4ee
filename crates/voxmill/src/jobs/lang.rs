//! Fills a lang directory, checking its words against transcripts.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Result};
use voxmill_corpus::{AnySource, ReadOptions};
use voxmill_labels::Request;
use voxmill_lang::{BpeOptions, PhoneOptions, Report, build_bpe, build_phone, count_block_words};
use voxmill_text::Normalization;

use super::tokenizer::texts::{InputFormat, Texts};

/// The options that both kinds of lang directory have.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LangOptions {
    /// Any source, or a text file without ids, whose unknown words are reported [default: DIR/transcript_words.txt, if present]
    pub transcripts: Option<PathBuf>,
    /// What the transcripts are [default: a folder or a manifest is a source]
    pub input_format: Option<InputFormat>,
    /// Replace files of other content
    pub overwrite: bool,
}

/// What words are spelt in.
#[derive(Clone, Debug)]
pub enum Units {
    /// The phones of a pronunciation dictionary.
    Phone(PhoneOptions),
    /// The pieces of a SentencePiece model.
    Bpe(BpeOptions),
}

/// Fills `folder` from `source`, the dictionary or the model, or else from the folder's own.
pub fn build(
    folder: &Path,
    source: Option<&Path>,
    units: &Units,
    options: &LangOptions,
    read: &ReadOptions,
    context: &Context,
) -> Result<Report> {
    let model = source.map_or_else(|| folder.join("bpe.model"), Path::to_owned);
    let model = matches!(units, Units::Bpe(_)).then_some(&*model);
    let request = Request {
        ignore_stored_tokenizer: true,
        ..Request::for_tokenizer(model, &Normalization::default())?
    };
    let own = Some(folder.join("transcript_words.txt")).filter(|path| path.exists());
    let transcripts = options.transcripts.as_deref().or(own.as_deref()).map(AnySource::from);
    let texts = transcripts
        .as_ref()
        .map(|source| Texts::open(source, options.input_format, read, &request, context))
        .transpose()?;
    let counts = count_block_words(texts.iter().flat_map(Texts::blocks), context)?;
    let labels = texts.map_or_else(|| request.resolve(None), |texts| Ok(texts.labels))?;
    let report = match units {
        Units::Phone(phones) => {
            let phones = phones.or_encoding(read.encoding.as_deref());
            build_phone(folder, source, &counts, &phones, options.overwrite, context)
        }
        Units::Bpe(pieces) => build_bpe(folder, source, &counts, pieces, options.overwrite, context),
    }?;
    labels.store_normalization(folder, options.overwrite, context).map(|()| report)
}
