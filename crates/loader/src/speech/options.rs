//! What a [`Loader`](crate::Loader) can be asked for.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::spelling::{option, option_name};
use voxmill_base::{Error, Result};
use voxmill_corpus::Manifest;
use voxmill_dsp::augment::SpecAugment;
use voxmill_dsp::{FeatureOptions, Quality};
use voxmill_text::Tokenizer;

use crate::plan::Budget;
use crate::streams::options::with_audio_options;
use crate::timing::{FULL_SPEED, samples};
use crate::{Encode, Features, Short, Stream, StreamOptions, Task};

/// The budget in seconds of a loader that is given no limit on the size of its batches.
const USUAL_MAX_DURATION: f64 = 200.0;

/// What to do with an utterance that cannot be loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    /// Fail.
    #[default]
    Raise,
    /// Leave it out of its batch, and report it.
    Skip,
}

with_audio_options! {
    /// The options of a [`Loader`](crate::Loader). Those for tokens and for audio are shorthand for
    /// the streams `tokens` and `inputs`, which a loader has unless it is given others.
    LoaderOptions, features = Features::Fbank;
    /// The splits to load, by name or pattern; needed if there are several
    split: Vec<String> = Vec::new(),
    /// Each source's share of an epoch's utterances [default: by size]
    weights: Option<Vec<f64>> = None,
    /// A field, such as language, among whose values each epoch is shared
    balance: Option<String> = None,
    /// Each balanced value's share is its count to this power: 0 makes them equal, and 1 leaves them
    balance_power: f64 = 0.0,
    /// The arrays of each batch, by name, in place of inputs and tokens. On the command line:
    /// clean={"audio": {"field": "clean"}}
    #[schemars(with = "HashMap<String, StreamOptions>", extend("x-flag" = "stream"))]
    streams: IndexMap<String, StreamOptions> = IndexMap::new(),
    /// A transformers checkpoint, as a folder or a name on the Hub. Batches are then the arguments of its forward
    model: Option<String> = None,
    /// Whisper's language for rows that name none; or which of MMS's vocabularies to use
    language: Option<String> = None,
    /// What Whisper is to do
    task: Task = Task::Transcribe,
    /// The chance that Whisper's labels have the times of the row's segments
    timestamps: f64 = 0.0,
    /// The chance that Whisper's labels follow the row's previous_text
    previous_text: f64 = 0.0,
    /// Manifest fields to put in each batch
    fields: Vec<String> = Vec::new(),
    /// The rows of each batch, but for the last of an epoch
    batch_size: Option<u64> = None,
    /// The most that batch size times the longest utterance may be, in seconds [default: 200,
    /// or no limit if the size of batches is given]
    #[serde(deserialize_with = "null_is_no_limit", skip_serializing_if = "Option::is_none")]
    max_duration: Option<f64> = None,
    /// The most that batch size times the most tokens may be, in each stream of tokens
    max_tokens: Option<u64> = None,
    /// The most utterances in a batch
    max_utterances: Option<u64> = None,
    /// Count d seconds as d + d * d / this against the duration budget
    quadratic_duration: Option<f64> = None,
    /// Shuffle, and batch utterances of like length; otherwise keep the manifest's order
    shuffle: bool = true,
    /// Leave out what cannot fill an epoch's last step on every rank
    drop_last: bool = false,
    /// The seed of every random choice
    seed: u64 = 0,
    /// Take a random part of this many seconds from each longer utterance
    crop: Option<f64> = None,
    /// What a crop does with a shorter utterance
    short: Short = Short::Keep,
    /// Join utterances of one language into rows of at most this many seconds, anew each epoch
    concatenate: Option<f64> = None,
    /// Speed factors, of which each utterance gets one each epoch
    speed: Vec<f64> = Vec::new(),
    /// What to do with an utterance that cannot be loaded
    on_error: OnError = OnError::Raise,
    /// The most utterances that one rank may skip in an epoch
    max_skips: usize = 100,
    /// A SentencePiece model, a token table, a tokenizer.json or a checkpoint's folder [default: a prepared dataset's own]
    tokenizer: Option<PathBuf> = None,
    /// A lang directory, to give phone ids in place of a tokenizer's
    lexicon: Option<PathBuf> = None,
    /// Encode the transcripts, if there is a tokenizer
    tokens: bool = true,
    /// Sample subwords: the chance of BPE dropout, or a unigram model's alpha
    subword_sampling: Option<f64> = None,
    /// What tokens are padded with
    pad_id: i64 = 0,
    /// Also give the tokens with a start symbol, and with an end symbol
    bos_eos: bool = false,
    /// The start symbol [default: the tokenizer's, else the end symbol]
    bos_id: Option<i32> = None,
    /// The end symbol [default: the tokenizer's]
    eos_id: Option<i32> = None,
    /// A Kaldi table of frame labels, such as ark:pdf.ark
    alignments: Option<String> = None,
}

/// An option that is left out has its default, so a null is free to mean that there is no limit.
fn null_is_no_limit<'de, D: serde::Deserializer<'de>>(given: D) -> Result<Option<f64>, D::Error> {
    Option::deserialize(given).map(|seconds: Option<f64>| seconds.or(Some(f64::INFINITY)))
}

/// A user's change to a waveform, in place. The number seeds whatever it draws.
pub type Transform = Arc<dyn Fn(&mut [f32], u64) -> Result<()> + Send + Sync>;

/// The parts of a loader's set-up that are objects, not options.
#[derive(Clone, Default)]
pub struct Hooks {
    /// In place of [`LoaderOptions::tokenizer`].
    pub tokenizer: Option<Tokenizer>,
    /// A tokenizer of the user's own. It must give the same ids for the same text.
    pub encode: Option<Encode>,
    /// Runs on each waveform after the built-in augmentation.
    pub transform: Option<Transform>,
    /// Sources beside those of [`LoaderOptions::noise`].
    pub noise: Vec<Manifest>,
    /// Sources beside those of [`LoaderOptions::reverb`].
    pub reverb: Vec<Manifest>,
    /// Gives each stream `x` of audio one more array, `x_sound`: the samples that it was made from,
    /// after any augmentation.
    pub keeps_sound: bool,
    /// The objects of each of [`LoaderOptions::streams`] that has some, by its name.
    pub of_streams: HashMap<String, Hooks>,
    /// Streams of the user's own, with their names. They follow those of the options.
    pub own_streams: Vec<(String, Arc<dyn Stream>)>,
}

impl LoaderOptions {
    /// The budget in seconds that applies; `None` if there is no limit.
    pub(super) fn duration_budget(&self) -> Option<f64> {
        let usual = self.batch_size.is_none().then_some(USUAL_MAX_DURATION);
        self.max_duration.or(usual).filter(|seconds| seconds.is_finite())
    }

    pub(super) fn row_budget(&self) -> Option<u64> {
        self.batch_size.or(self.max_utterances)
    }

    /// The budgets, with time in samples at `clock`.
    pub(super) fn budget(&self, clock: u32) -> Budget {
        Budget {
            padded_len: self.duration_budget().map_or(u64::MAX, |seconds| samples(seconds, clock)),
            padded_tokens: self.max_tokens.unwrap_or(u64::MAX),
            items: self.row_budget().unwrap_or(u64::MAX),
            quadratic_len: self.quadratic_duration.map(|seconds| samples(seconds, clock).max(1)),
        }
    }

    /// Checks the options that belong to the loader itself. Each stream checks its own.
    pub(super) fn validate(&self) -> Result<()> {
        let count = |count: Option<u64>| count.map(|count| count as f64);
        for (name, value) in [
            ("max_duration", self.max_duration),
            ("quadratic_duration", self.quadratic_duration),
            ("crop", self.crop),
            ("concatenate", self.concatenate),
            ("batch_size", count(self.batch_size)),
            ("max_utterances", count(self.max_utterances)),
            ("max_tokens", count(self.max_tokens)),
        ] {
            if let Some(value) = value.filter(|value| value.is_nan() || *value <= 0.0) {
                return Err(Error::usage(format!("{} is {value}, and must be positive", option_name(name))));
            }
        }
        for (name, chance) in [("timestamps", self.timestamps), ("previous_text", self.previous_text)] {
            if !(0.0..=1.0).contains(&chance) {
                return Err(Error::usage(format!(
                    "{} is {chance}, and must be a chance from 0 to 1",
                    option_name(name)
                )));
            }
        }
        if let Some(factor) = self.speed.iter().find(|factor| !(0.25..=4.0).contains(*factor)) {
            return Err(Error::usage(format!(
                "{} has the factor {factor}, and each must be between 0.25 and 4",
                option_name("speed")
            )));
        }
        if let Some((size, most)) = self.batch_size.zip(self.max_utterances) {
            let error = Error::usage(format!(
                "{} is {size} and {} is {most}",
                option_name("batch_size"),
                option_name("max_utterances")
            ));
            return Err(error.with_remedy("pass only one"));
        }
        if self.duration_budget().is_none() && self.row_budget().is_none() {
            return Err(Error::usage("batches have no limit").with_remedy(format!(
                "pass {} or {}",
                option("max_duration"),
                option("batch_size")
            )));
        }
        if self.balance.is_some() && self.weights.is_some() {
            let error = Error::usage(format!(
                "{} and {} both say how an epoch is shared",
                option_name("balance"),
                option_name("weights")
            ));
            return Err(error.with_remedy("pass only one"));
        }
        if self.balance.is_none() && self.balance_power != 0.0 {
            let error = Error::usage(format!(
                "{} is {}, and no field is balanced",
                option_name("balance_power"),
                self.balance_power
            ));
            return Err(error.with_remedy(format!("pass {}", option("balance"))));
        }
        if self.short != Short::Keep && self.crop.is_none() {
            return Err(Error::usage(format!(
                "{} says what a crop does, and there is none",
                option_name("short")
            ))
            .with_remedy(format!("pass {}", option("crop"))));
        }
        Ok(())
    }

    /// The speed factors, in parts of [`FULL_SPEED`].
    pub(super) fn speeds(&self) -> Vec<u32> {
        self.speed.iter().map(|factor| (factor * f64::from(FULL_SPEED)).round() as u32).collect()
    }

    pub(super) fn changes_speed(&self) -> bool {
        self.speed.iter().any(|&factor| factor != 1.0)
    }
}
