//! What a [`Loader`](crate::Loader) can be asked for, and which of it goes together.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result};
use voxmill_dsp::augment::SpecAugment;
use voxmill_dsp::{FeatureKind, FeatureOptions, Quality};
use voxmill_text::Tokenizer;

use crate::Encode;

/// What a batch's inputs are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Features {
    /// Log mel filterbank energies.
    #[default]
    Fbank,
    /// Mel-frequency cepstral coefficients.
    Mfcc,
    /// The samples.
    Waveform,
    /// The matrices that a Kaldi directory's `feats.scp` points to.
    Stored,
}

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

/// The options of a [`Loader`](crate::Loader).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoaderOptions {
    /// The splits to load, by name or pattern; needed if there are several
    pub split: Vec<String>,
    /// Each source's share of an epoch's utterances [default: by size]
    pub weights: Option<Vec<f64>>,
    /// A SentencePiece model, tokens.txt or vocab.txt [default: a prepared dataset's own]
    pub tokenizer: Option<PathBuf>,
    /// A lang directory, to give phone ids in place of a tokenizer's
    pub lexicon: Option<PathBuf>,
    /// Encode the transcripts, if there is a tokenizer
    pub tokens: bool,
    /// Sample subwords: the chance of BPE dropout, or a unigram model's alpha
    pub subword_sampling: Option<f64>,
    /// Also give the tokens with a start symbol, and with an end symbol
    pub bos_eos: bool,
    /// The start symbol [default: the tokenizer's, else the end symbol]
    pub bos_id: Option<i32>,
    /// The end symbol [default: the tokenizer's]
    pub eos_id: Option<i32>,
    /// A Kaldi table of frame labels, such as ark:pdf.ark
    pub alignments: Option<String>,
    /// Manifest fields to put in each batch
    pub fields: Vec<String>,
    /// What the inputs are
    pub features: Features,
    /// The options of fbank or mfcc, such as {"preset": "lhotse"}
    pub feature_options: Option<FeatureOptions>,
    /// The rate that audio is converted to [default: that of the features, 16000]
    pub sample_rate: Option<u32>,
    /// The filter for changes of rate and speed
    pub quality: Quality,
    /// The most that batch size times the longest utterance may be, in seconds
    pub max_duration: Option<f64>,
    /// The most that batch size times the most tokens may be
    pub max_tokens: Option<u64>,
    /// The most utterances in a batch
    pub max_utterances: Option<u64>,
    /// Count d seconds as d + d * d / this against the duration budget
    pub quadratic_duration: Option<f64>,
    /// Shuffle, and batch utterances of like length; otherwise keep the manifest's order
    pub shuffle: bool,
    /// The seed of every random choice
    pub seed: u64,
    /// Take a random part of this many seconds from each longer utterance
    pub crop: Option<f64>,
    /// Speed factors, of which each utterance gets one each epoch
    pub speed: Vec<f64>,
    /// A source of room impulse responses
    pub reverb: Option<PathBuf>,
    /// The chance that an utterance is reverberated
    pub reverb_probability: f64,
    /// A source of noise recordings
    pub noise: Option<PathBuf>,
    /// The chance that an utterance gets noise
    pub noise_probability: f64,
    /// The range of signal-to-noise ratios
    pub noise_snr_db: [f64; 2],
    /// The range of random gains
    pub gain_db: Option<[f64; 2]>,
    /// Normalise features: "utterance", or a file of global statistics
    pub cmvn: Option<PathBuf>,
    /// Normalise variances as well as means
    pub cmvn_variance: bool,
    /// Apply SpecAugment
    pub spec_augment: bool,
    /// Its settings, such as {"time_warp": 0}
    pub spec_augment_options: Option<SpecAugment>,
    /// What to do with an utterance that cannot be loaded
    pub on_error: OnError,
    /// The most utterances that one rank may skip in an epoch
    pub max_skips: usize,
}

impl Default for LoaderOptions {
    fn default() -> Self {
        Self {
            split: Vec::new(),
            weights: None,
            tokenizer: None,
            lexicon: None,
            tokens: true,
            subword_sampling: None,
            bos_eos: false,
            bos_id: None,
            eos_id: None,
            alignments: None,
            fields: Vec::new(),
            features: Features::Fbank,
            feature_options: None,
            sample_rate: None,
            quality: Quality::High,
            max_duration: Some(200.0),
            max_tokens: None,
            max_utterances: None,
            quadratic_duration: None,
            shuffle: true,
            seed: 0,
            crop: None,
            speed: Vec::new(),
            reverb: None,
            reverb_probability: 0.5,
            noise: None,
            noise_probability: 0.5,
            noise_snr_db: [10.0, 20.0],
            gain_db: None,
            cmvn: None,
            cmvn_variance: true,
            spec_augment: false,
            spec_augment_options: None,
            on_error: OnError::Raise,
            max_skips: 100,
        }
    }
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
}

impl LoaderOptions {
    /// The extractor's options, which hold the sample rate even when there is no extractor.
    pub(super) fn extraction(&self) -> FeatureOptions {
        let kind = if self.features == Features::Mfcc { FeatureKind::Mfcc } else { FeatureKind::Fbank };
        let given = self.feature_options.clone().unwrap_or_default();
        FeatureOptions { kind, sample_rate: self.sample_rate.unwrap_or(given.sample_rate), ..given }
    }

    /// How many things were given that turn text into ids.
    pub(super) fn labellers(&self, hooks: &Hooks) -> usize {
        let given = [
            self.tokenizer.is_some(),
            self.lexicon.is_some(),
            hooks.tokenizer.is_some(),
            hooks.encode.is_some(),
        ];
        given.into_iter().filter(|&given| given).count()
    }

    pub(super) fn validate(&self, hooks: &Hooks) -> Result<()> {
        let positive = |seconds: Option<f64>| seconds.is_none_or(|seconds| seconds > 0.0);
        let decibels = |[low, high]: [f64; 2]| -200.0 <= low && low <= high && high <= 200.0;
        let (stored, waveform) = (self.features == Features::Stored, self.features == Features::Waveform);
        let retimed = self.speed.iter().any(|&factor| factor != 1.0) || self.crop.is_some();
        let altered = self.noise.is_some()
            || self.reverb.is_some()
            || self.gain_db.is_some()
            || hooks.transform.is_some();
        let warped = self.spec_augment && self.spec_augment_options.clone().unwrap_or_default().time_warp > 0;
        let extraction = self.extraction();
        let agrees = |given: &FeatureOptions| {
            given.sample_rate == extraction.sample_rate
                && [FeatureKind::Fbank, extraction.kind].contains(&given.kind)
        };
        let rules = [
            (
                positive(self.max_duration) && positive(self.quadratic_duration) && positive(self.crop),
                "max_duration, quadratic_duration and crop must be positive",
            ),
            (
                self.max_duration.is_some() || self.max_utterances.is_some(),
                "give max_duration or max_utterances",
            ),
            (
                self.max_utterances != Some(0) && self.max_tokens != Some(0),
                "max_utterances and max_tokens must be positive",
            ),
            (
                (1000..=768_000).contains(&extraction.sample_rate),
                "sample_rate must be between 1000 and 768000",
            ),
            (
                self.speed.iter().all(|factor| (0.25..=4.0).contains(factor)),
                "speed factors must be between 0.25 and 4",
            ),
            (
                [self.noise_probability, self.reverb_probability]
                    .iter()
                    .all(|chance| (0.0..=1.0).contains(chance)),
                "noise_probability and reverb_probability must be between 0 and 1",
            ),
            (
                decibels(self.noise_snr_db) && self.gain_db.is_none_or(decibels),
                "noise_snr_db and gain_db each take a low and a high value, between -200 and 200",
            ),
            (
                self.labellers(hooks) <= usize::from(self.tokens),
                "give one tokenizer or one lexicon, and neither with tokens off",
            ),
            (
                self.feature_options.as_ref().is_none_or(agrees),
                "the features' options name another sample_rate or kind than the loader's",
            ),
            (
                self.feature_options.is_none() || !(stored || waveform),
                "feature_options are for fbank and mfcc",
            ),
            (
                self.spec_augment || self.spec_augment_options.is_none(),
                "spec_augment_options need spec_augment",
            ),
            (self.bos_eos || self.bos_id.or(self.eos_id).is_none(), "bos_id and eos_id need bos_eos"),
            (
                !waveform || !(self.spec_augment || self.cmvn.is_some() || self.alignments.is_some()),
                "spec_augment, cmvn and alignments need frames of features, not the waveform",
            ),
            (
                !stored || !(retimed || altered),
                "speed, crop, noise, reverb, gain_db and transform need audio, not stored features",
            ),
            (
                self.alignments.is_none() || !(retimed || warped),
                "speed, crop and SpecAugment's time_warp would move frames away from their alignments",
            ),
            (
                self.max_tokens.is_none() || self.subword_sampling.is_none(),
                "max_tokens cannot hold under subword_sampling, which changes the number of tokens",
            ),
            (
                self.crop.is_none() || self.labellers(hooks) == 0,
                "a crop no longer matches its transcript, so it has no tokens",
            ),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(Error::usage(rule)))?;
        self.spec_augment_options.iter().try_for_each(SpecAugment::validate)
    }
}
