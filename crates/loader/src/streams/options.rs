//! What each kind of stream can be asked for.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_dsp::augment::SpecAugment;
use voxmill_dsp::{FeatureOptions, Preset, Quality};

use crate::Side;

/// What a stream of audio holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", expecting = "fbank, mfcc, waveform, stored, or the name of a preset")]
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
    /// The features of a preset.
    #[serde(untagged)]
    Preset(Preset),
}

/// Which channels of a recording a stream holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", expecting = "mean, all, or the number of a channel")]
pub enum StreamChannels {
    /// The one that the row names, or else the mean of all.
    #[default]
    Mean,
    /// All, on an axis before the samples.
    All,
    /// This one, counted from 0.
    #[serde(untagged)]
    One(u16),
}

/// What a level is measured over, where rows are cropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LevelOf {
    /// The audio that the batch holds.
    #[default]
    Crop,
    /// The whole row, so that a crop of a pause stays quiet.
    Row,
}

/// Reads a path or a list of them. An empty list is more likely a pattern that matched nothing than
/// a wish for no augmentation.
pub(crate) fn one_or_more<'de, D: serde::Deserializer<'de>>(given: D) -> Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a source, or a list of them")]
    enum Paths {
        One(PathBuf),
        Several(Vec<PathBuf>),
    }
    match Option::deserialize(given)? {
        None => Ok(Vec::new()),
        Some(Paths::One(path)) => Ok(vec![path]),
        Some(Paths::Several(paths)) if paths.is_empty() => {
            Err(serde::de::Error::custom("the list of sources is empty"))
        }
        Some(Paths::Several(paths)) => Ok(paths),
    }
}

/// Declares an options struct with the fields given, followed by those of a stream of audio. A
/// loader has these too, as shorthand for its stream `inputs`.
macro_rules! with_audio_options {
    (
        $(#[$about:meta])*
        $name:ident, features = $features:expr;
        $($(#[$meta:meta])* $field:ident: $type:ty = $default:expr,)*
    ) => {
        $crate::streams::options::with_audio_options! {
            @declare $(#[$about])* $name;
            [$($(#[$meta])* $field: $type = $default,)*]
            /// What the audio becomes
            features: Features = $features,
            /// The options of fbank or mfcc, such as {"preset": "lhotse"}
            feature_options: Option<FeatureOptions> = None,
            /// The rate that audio is converted to [default: that of the features, else 16000]
            sample_rate: Option<u32> = None,
            /// The filter for changes of rate and speed
            quality: Quality = Quality::High,
            /// Cut each end off for as long as it is this many decibels below the loudest frame
            trim_db: Option<f64> = None,
            /// The loudness that each waveform is brought to, before any augmentation
            loudness_lufs: Option<f64> = None,
            /// The peak, relative to full scale, that each waveform is brought to instead
            peak_db: Option<f64> = None,
            /// What must reach that level: the crop that is given, or the whole row that it is from
            level_of: $crate::streams::LevelOf = $crate::streams::LevelOf::Crop,
            /// Sources of room impulse responses; of one with several splits, those for training
            #[serde(deserialize_with = "crate::streams::options::one_or_more", skip_serializing_if = "Vec::is_empty")]
            #[schemars(extend("x-list" = "repeated"))]
            reverb: Vec<PathBuf> = Vec::new(),
            /// The chance that an utterance is reverberated
            reverb_probability: f64 = 0.5,
            /// Sources of noise recordings; of one with several splits, those for training
            #[serde(deserialize_with = "crate::streams::options::one_or_more", skip_serializing_if = "Vec::is_empty")]
            #[schemars(extend("x-list" = "repeated"))]
            noise: Vec<PathBuf> = Vec::new(),
            /// The chance that an utterance gets noise
            noise_probability: f64 = 0.5,
            /// The range of signal-to-noise ratios
            noise_snr_db: [f64; 2] = [10.0, 20.0],
            /// The range of random gains
            gain_db: Option<[f64; 2]> = None,
            /// Give each waveform zero mean and unit variance, after any augmentation
            normalize_waveform: bool = false,
            /// Normalise features: "utterance", or a file of global statistics
            cmvn: Option<PathBuf> = None,
            /// Normalise variances as well as means
            cmvn_variance: bool = true,
            /// Apply SpecAugment
            spec_augment: bool = false,
            /// Its settings, such as {"time_warp": 0}
            spec_augment_options: Option<SpecAugment> = None,
        }
    };
    (
        @declare $(#[$about:meta])* $name:ident;
        [$($(#[$meta:meta])* $field:ident: $type:ty = $default:expr,)*]
        $($(#[$shared_meta:meta])* $shared:ident: $shared_type:ty = $shared_default:expr,)*
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$meta])* pub $field: $type,)*
            $($(#[$shared_meta])* pub $shared: $shared_type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* $($shared: $shared_default,)* }
            }
        }

        impl $name {
            /// The stream of the row's own audio that these options describe.
            pub fn audio(&self) -> $crate::streams::AudioOptions {
                $crate::streams::AudioOptions { $($shared: Clone::clone(&self.$shared),)* ..Default::default() }
            }
        }
    };
}
pub(crate) use with_audio_options;

with_audio_options! {
    /// A waveform, or features of it.
    AudioOptions, features = Features::Waveform;
    /// The field that names the recording, or the role of its tracks
    field: String = voxmill_corpus::MAIN_ROLE.into(),
    /// Which channels: "mean", "all", or the number of one
    channels: StreamChannels = StreamChannels::Mean,
    /// Whether the recording is on the row's timeline; if not, it is read whole, as a voice prompt is
    aligned: bool = true,
}

/// The ids of a template over the row's fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TokensOptions {
    /// The text, with fields in braces. The tokenizer's special tokens count here, and not in a field
    pub template: String,
    /// A second template, whose ids follow. The array `NAME_labels` has them, and -100 elsewhere
    pub target: Option<String>,
    /// A SentencePiece model, a token table, a tokenizer.json or a checkpoint's folder [default: the loader's, else the source's own]
    pub tokenizer: Option<PathBuf>,
    /// A lang directory, to give phone ids in place of a tokenizer's
    pub lexicon: Option<PathBuf>,
    /// Sample subwords: the chance of BPE dropout, or a unigram model's alpha
    pub subword_sampling: Option<f64>,
    /// What rows are padded with
    pub pad_id: i64,
    /// Where rows are padded
    pub padding_side: Side,
    /// The token that `{audio}` in a template is repeats of
    pub audio_token: Option<String>,
    /// How many times it is repeated for each second of the row, rounded up
    pub audio_tokens_per_second: Option<f64>,
    /// Also give `NAME_bos` and `NAME_eos`: the ids after a start symbol, and before an end symbol
    pub bos_eos: bool,
    /// The start symbol [default: the tokenizer's, else the end symbol]
    pub bos_id: Option<i32>,
    /// The end symbol [default: the tokenizer's]
    pub eos_id: Option<i32>,
}

impl Default for TokensOptions {
    fn default() -> Self {
        Self {
            template: "{text}".into(),
            target: None,
            tokenizer: None,
            lexicon: None,
            subword_sampling: None,
            pad_id: 0,
            padding_side: Side::Right,
            audio_token: None,
            audio_tokens_per_second: None,
            bos_eos: false,
            bos_id: None,
            eos_id: None,
        }
    }
}

/// The index of a field's value in a list of classes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClassOptions {
    /// The field that holds the class
    pub field: String,
    /// The classes, in the order of their ids [default: the values in all of the sources' splits, sorted]
    #[serde(default)]
    pub classes: Option<Vec<serde_json::Value>>,
}

/// Numbers from a field, or from the file that it names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValuesOptions {
    /// The field that holds the numbers, or names a .npy file or a place in a Kaldi archive
    pub field: String,
    /// Frames a second. The first axis is then time from the row's start, and follows a crop
    #[serde(default)]
    pub rate: Option<f64>,
    /// What rows are padded with
    #[serde(default)]
    pub pad: f64,
}

/// Who speaks in each frame, by the row's segments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ActivityOptions {
    /// Frames a second
    pub rate: f64,
    /// The most speakers in a row, after any crop; each has a column
    pub speakers: usize,
}

impl Default for ActivityOptions {
    fn default() -> Self {
        Self { rate: 100.0, speakers: 4 }
    }
}

/// One of the streams that voxmill has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each variant's options say what it is")]
#[expect(clippy::large_enum_variant, reason = "a loader has a few, and they are plainer to write unboxed")]
pub enum StreamOptions {
    Audio(AudioOptions),
    Tokens(TokensOptions),
    Class(ClassOptions),
    Values(ValuesOptions),
    Activity(ActivityOptions),
}
