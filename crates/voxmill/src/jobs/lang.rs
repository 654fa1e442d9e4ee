//! Fills a lang directory, checking its words against transcripts.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Context, Result};
use voxmill_lang::{BpeOptions, PhoneOptions, Report, build_bpe, build_phone, count_file_words};

/// The options that both kinds of lang directory have.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LangOptions {
    /// A text file without ids, whose unknown words are reported [default: DIR/transcript_words.txt, if present]
    pub transcripts: Option<PathBuf>,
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
    context: &Context,
) -> Result<Report> {
    let own = Some(folder.join("transcript_words.txt")).filter(|path| path.exists());
    let counts = options.transcripts.clone().or(own).map(|path| count_file_words(path, context));
    let counts = counts.transpose()?.unwrap_or_default();
    match units {
        Units::Phone(phones) => build_phone(folder, source, &counts, phones, options.overwrite, context),
        Units::Bpe(pieces) => build_bpe(folder, source, &counts, pieces, options.overwrite, context),
    }
}
