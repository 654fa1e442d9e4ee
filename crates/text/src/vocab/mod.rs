//! Builds PaddleSpeech's vocabulary files from JSON Lines manifests.

mod records;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use voxmill_base::atomic::AtomicFile;
use voxmill_base::text_file::{self, Block};
use voxmill_base::{Context, Error, Result, ResultExt, inputs, option_name, output};

use crate::counts::Counts;
use crate::featurizer::{BLANK, END, SPACE, Splitter, UNKNOWN, UnitType};
use crate::train::file_blocks;
use crate::{ModelType, Tokenizer, TrainOptions, Trainer};

/// How to build a vocabulary, under PaddleSpeech's names. It displays as `name: value` lines.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VocabOptions {
    /// JSON Lines files to count the tokens of
    #[schemars(extend("x-list" = "spaces"))]
    pub manifest_paths: Vec<PathBuf>,
    /// The file to write
    pub vocab_path: PathBuf,
    /// What the tokens are
    pub unit_type: UnitType,
    /// Keep tokens seen at least this often
    pub count_threshold: u64,
    /// The keys that hold the text: each a string or a list of strings
    #[schemars(extend("x-list" = "spaces"))]
    pub text_keys: Vec<String>,
    /// The type of SentencePiece model to train
    pub spm_mode: ModelType,
    /// Its size
    pub spm_vocab_size: u32,
    /// Where to write it: PREFIX.model and PREFIX.vocab
    pub spm_model_prefix: PathBuf,
    /// The share of the characters that it covers
    pub spm_character_coverage: f64,
    /// Replace files of other content
    pub overwrite: bool,
}

impl Default for VocabOptions {
    fn default() -> Self {
        Self {
            manifest_paths: Vec::new(),
            vocab_path: "examples/librispeech/data/vocab.txt".into(),
            unit_type: UnitType::Char,
            count_threshold: 0,
            text_keys: vec!["text".into()],
            spm_mode: ModelType::Unigram,
            spm_vocab_size: 0,
            spm_model_prefix: PathBuf::new(),
            spm_character_coverage: 0.9995,
            overwrite: false,
        }
    }
}

impl fmt::Display for VocabOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(Value::Object(mut settings)) = serde_json::to_value(self) else { return Ok(()) };
        // PaddleSpeech has no such setting to print.
        settings.remove("overwrite");
        settings.sort_keys();
        let lines = settings.iter().map(|(name, value)| match value {
            Value::String(text) => format!("{name}: {text}"),
            _ => format!("{name}: {value}"),
        });
        f.write_str(&Vec::from_iter(lines).join("\n"))
    }
}

/// Part of a manifest, and the key to read in it.
type Part<'a> = (Block, &'a Path, &'a str);

/// By manifest, then key, then record. The records `in_memory` come last.
fn parts<'a>(
    manifests: &'a [PathBuf],
    in_memory: &'a [Block],
    keys: &'a [String],
) -> impl Iterator<Item = Result<Part<'a>>> + Send {
    let passes = manifests.iter().flat_map(move |path| keys.iter().map(move |key| (&**path, &**key)));
    let copy = |block: &Block| Block { first_line: block.first_line, text: block.text.clone() };
    let held = keys.iter().flat_map(move |key| {
        in_memory.iter().map(move |block| Ok((copy(block), Path::new("<rows>"), &**key)))
    });
    passes
        .flat_map(|(path, key)| file_blocks(path, None).map(move |block| Ok((block?, path, key))))
        .chain(held)
}

/// The texts under `keys`, a line each, in blocks.
pub fn manifest_texts<'a>(
    manifests: &'a [PathBuf],
    keys: &'a [String],
) -> impl Iterator<Item = Result<String>> + Send {
    texts_of(parts(manifests, &[], keys))
}

fn texts_of<'a>(
    parts: impl Iterator<Item = Result<Part<'a>>> + Send,
) -> impl Iterator<Item = Result<String>> + Send {
    parts.map(|part| {
        let ((block, path, key), mut lines) = (part?, String::new());
        let add = |text: &str| {
            lines.extend([text, "\n"]);
            Ok(())
        };
        records::each_text(&block, key, add).in_file(path).map(|()| lines)
    })
}

/// Each token of the texts under `keys`, with its count, in no fixed order.
pub fn count_tokens(
    manifests: &[PathBuf],
    keys: &[String],
    splitter: &Splitter,
    context: &Context,
) -> Result<Vec<(Box<str>, u64)>> {
    count_checked(parts(manifests, &[], keys), splitter, context, |_| Ok(()))
}

fn count_checked<'a>(
    parts: impl Iterator<Item = Result<Part<'a>>> + Send,
    splitter: &Splitter,
    context: &Context,
    check: impl Fn(&str) -> Result<()> + Sync,
) -> Result<Vec<(Box<str>, u64)>> {
    context.begin("counting tokens", None);
    let counts = Counts::gather(parts, context, |(block, path, key), counts| {
        let mut encoder = splitter.encoder();
        let count = |text: &str| {
            let text = text_file::trim(text);
            match (splitter, &mut encoder) {
                (_, Some(encoder)) => encoder.each_piece(text, None, |token| counts.add(token)),
                (Splitter::Char, _) => counts.add_characters(text),
                _ => splitter.each_token(text, false, |token| counts.add(token)),
            }
            check(text)
        };
        records::each_text(&block, key, count).in_file(path)
    });
    Ok(counts?.into_vec())
}

/// Writes the vocabulary, and for `spm` its model, once all input has been read. Returns its size.
pub fn build_vocab(options: &VocabOptions, context: &Context) -> Result<usize> {
    build_vocab_with(options, &[], context)
}

/// [`build_vocab`], with more records: blocks of JSON Lines that are `in_memory`.
pub fn build_vocab_with(options: &VocabOptions, in_memory: &[Block], context: &Context) -> Result<usize> {
    let VocabOptions { manifest_paths: manifests, text_keys: keys, vocab_path, .. } = options;
    if manifests.is_empty() && in_memory.is_empty() || keys.is_empty() {
        return Err(Error::usage(format!(
            "{} and {} each need at least one value",
            option_name("manifest_paths"),
            option_name("text_keys")
        )));
    }
    inputs::keep_apart(vocab_path, manifests)?;
    let splitter = match options.unit_type {
        UnitType::Char => Splitter::Char,
        UnitType::Word => Splitter::Word,
        UnitType::Spm => Splitter::Spm(train(options, in_memory, context)?),
    };
    // Only characters keep their line breaks; other units take them as whitespace.
    let line_breaks = if options.unit_type == UnitType::Char { [b'\n', b'\r'] } else { [0, 0] };
    let check = |text: &str| match memchr::memchr3(0, line_breaks[0], line_breaks[1], text.as_bytes()) {
        None => Ok(()),
        Some(at) => Err(Error::malformed(format!(
            "the text holds {:?}, which a line of a vocabulary cannot",
            &text[at..=at]
        ))
        .with_remedy("replace it with a space")),
    };
    let counts = count_checked(parts(manifests, in_memory, keys), &splitter, context, check)?;
    if counts.is_empty() {
        return Err(Error::malformed("the manifests hold no text"));
    }
    let frequent = counts.iter().filter(|(_, count)| *count >= options.count_threshold);
    let tokens = frequent.map(|(token, _)| if &**token == " " { SPACE } else { token });
    let tokens: BTreeSet<&str> = tokens.filter(|token| ![BLANK, UNKNOWN, END].contains(token)).collect();
    let lines = Vec::from_iter([BLANK, UNKNOWN].into_iter().chain(tokens).chain([END]));
    let mut files = match &splitter {
        Splitter::Spm(tokenizer) => tokenizer.files_with_vocab(&options.spm_model_prefix, manifests)?,
        _ => Vec::new(),
    };
    files.push(AtomicFile::with_contents(vocab_path, lines.join("\n") + "\n")?);
    output::publish(files, options.overwrite, context)?;
    Ok(lines.len())
}

fn train(options: &VocabOptions, in_memory: &[Block], context: &Context) -> Result<Tokenizer> {
    if options.spm_vocab_size == 0 || options.spm_model_prefix.as_os_str().is_empty() {
        return Err(Error::usage(format!(
            "the unit spm needs a positive {} and an {}",
            option_name("spm_vocab_size"),
            option_name("spm_model_prefix")
        )));
    }
    let training = TrainOptions {
        model_type: options.spm_mode,
        vocab_size: options.spm_vocab_size,
        character_coverage: options.spm_character_coverage as f32,
        input_sentence_size: 100_000_000,
        ..TrainOptions::default()
    };
    let texts = || texts_of(parts(&options.manifest_paths, in_memory, &options.text_keys));
    let trained = Trainer::from_blocks(texts, &training, context)?.train();
    // The trainer's own remedies name flags that this job does not have.
    trained.map_err(|error| match error.kind() {
        voxmill_base::ErrorKind::Limit => {
            Error::limit(error.message()).with_remedy(format!("change {}", option_name("spm_vocab_size")))
        }
        _ => error,
    })
}
