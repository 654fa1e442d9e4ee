//! From any source to a prepared dataset: manifest, index, tokenizer and lang directory.

mod guard;
mod inspect;
mod units;

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use voxmill_base::{Context, Error, Result};
use voxmill_corpus::{AnySource, Dataset, Description, Manifest, Probe, ReadOptions, Staging, hash_file};
use voxmill_labels::{Request, Units};
use voxmill_lang::PhoneOptions;
use voxmill_text::{Normalization, Tokenizer};

pub use self::units::Unit;
use super::Totals;
use super::check::Rules;

/// The options that are `prepare`'s own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PrepareOptions {
    /// What the tokenizer cuts text into [default: bpe]
    pub unit: Option<Unit>,
    /// The number of tokens [default: 500, or the nearest that the text allows; for char and word, all]
    pub vocab_size: Option<u32>,
    /// A SentencePiece model, a token table, a tokenizer.json or a checkpoint's folder to use instead of training one
    pub tokenizer: Option<PathBuf>,
    /// A token table that gives the pieces of --tokenizer their ids, such as WeNet's units.txt
    pub table: Option<PathBuf>,
    /// The splits that the tokenizer learns from, by name or pattern [default: train*]
    pub train_split: Option<String>,
    /// A pronunciation dictionary, from which OUT/lang is built
    pub lexicon: Option<PathBuf>,
    /// Decode all the audio first, as `check` does, and stop if there is any error
    pub verify: bool,
    /// As --verify, but leave out the utterances with errors and go on
    pub skip_bad: bool,
    /// Replace files of other content
    pub overwrite: bool,
}

/// All that [`prepare`] takes.
#[derive(Clone, Debug, Default)]
pub struct PrepareSettings {
    /// The job's own options.
    pub options: PrepareOptions,
    /// How the source is read.
    pub read: ReadOptions,
    /// What is done to transcripts before they are encoded. The manifest keeps them as written.
    pub normalization: Normalization,
    /// How the lexicon becomes a lang directory.
    pub phones: PhoneOptions,
    /// What counts as a fault when the audio is verified.
    pub rules: Rules,
}

/// What [`prepare`] left.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Prepared {
    /// The dataset's folder.
    pub out: PathBuf,
    /// False if the dataset was already as it should be.
    pub changed: bool,
    /// Its utterances.
    #[serde(flatten)]
    pub totals: Totals,
    /// The size of its tokenizer, if it has one.
    pub vocab_size: Option<usize>,
}

impl fmt::Display for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.changed { "is ready" } else { "is up to date" };
        write!(f, "{} {state}: {}", self.out.display(), self.totals)?;
        self.vocab_size.iter().try_for_each(|size| write!(f, "\ntokenizer: {size} tokens"))
    }
}

/// Prepares `source` as a dataset in the folder `out`. The files appear together or not at all.
pub fn prepare(
    source: impl Into<AnySource>,
    out: &Path,
    settings: &PrepareSettings,
    context: &Context,
) -> Result<Prepared> {
    let options = &settings.options;
    let given = units::given(options)?;
    let lexicon = options.lexicon.as_deref().map(hash_file).transpose()?;
    let verifies = options.verify || options.skip_bad;
    let (manifest, unread) = if verifies {
        Manifest::read_with_faults(source, &settings.read, context)?
    } else {
        (Manifest::read(source, &settings.read, context)?, Vec::new())
    };
    let request = Request {
        units: given.clone().map(Units::Tokenizer),
        ignore_stored_tokenizer: true,
        normalization: settings.normalization.clone(),
        ..Request::default()
    };
    let normalization = request.resolve(Some(&manifest))?.normalization().clone();
    if normalization != settings.normalization {
        context.note("transcripts are normalised as in the dataset that they or the tokenizer are from");
    }
    let settings = &PrepareSettings { normalization, ..settings.clone() };
    manifest.refuse_input(out)?;
    manifest.refuse_input(&out.join(Dataset::MANIFEST))?;
    let (manifest, verified) = if verifies {
        inspect::verify(manifest, unread, given.clone(), settings, context)?
    } else {
        (manifest.probe_strictly(Probe::Present, context)?, None)
    };
    if manifest.is_empty() {
        return Err(Error::malformed("the source has no utterances").in_file(manifest.source()));
    }

    let staging = Staging::begin(out, context)?;
    manifest.write_for_dataset(staging.folder(), out, context)?;
    let mut phones = json!(settings.phones);
    // Unset, this option must not count, or datasets from before it would not be up to date.
    phones.as_object_mut().into_iter().for_each(|phones| phones.retain(|_, value| !value.is_null()));
    let shaping =
        json!([options.unit, options.vocab_size, options.train_split, settings.normalization, phones]);
    let sources = json!([
        guard::manifest_hash(&staging)?,
        given.as_ref().map(Tokenizer::fingerprint),
        lexicon,
        verified.as_ref().map(inspect::Verified::summary)
    ]);
    let inputs = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(format!("{shaping}{sources}").as_bytes()));
    let changed = !staging
        .previous()
        .is_some_and(|previous| previous.inputs == inputs && guard::is_intact(previous, out));
    let tokenizer = if changed {
        let tokenizer = match given {
            Some(given) if units::is_in_dataset(&given, staging.previous(), settings, out) => Some(given),
            Some(given) => Some(given.with_normalization(&settings.normalization)?),
            None => units::train(&manifest, settings, context)?,
        };
        units::write(&manifest, tokenizer.as_ref(), settings, staging.folder(), context)?;
        inspect::report(
            &manifest,
            tokenizer.clone(),
            verified.as_ref(),
            settings,
            staging.folder(),
            context,
        )?;
        let resolved = PrepareOptions {
            unit: tokenizer.as_ref().map(|tokenizer| tokenizer.model_type().into()).or(options.unit),
            vocab_size: tokenizer.as_ref().map(|tokenizer| tokenizer.vocab_size() as u32),
            overwrite: false,
            ..options.clone()
        };
        let description = staging.describe(Description {
            normalization: json!(settings.normalization),
            whole_files: !manifest.has_prefixes(),
            options: json!({"prepare": resolved, "read": settings.read, "phones": settings.phones}),
            inputs,
            ..Description::default()
        })?;
        context.check()?;
        staging.publish(&description, |name| {
            guard::permit(name, staging.previous(), &description, out, options)
        })?;
        drop(staging);
        tokenizer
    } else {
        drop(staging);
        Dataset::open(out, context)?.labels().tokenizer().map(Tokenizer::load).transpose()?
    };
    let (totals, vocab_size) = (Totals::of(&manifest), tokenizer.map(|tokenizer| tokenizer.vocab_size()));
    drop((manifest, verified));
    // Opening the dataset builds its index.
    Manifest::read(out, &ReadOptions::default(), context)?;
    Ok(Prepared { out: out.to_owned(), changed, totals, vocab_size })
}
