//! What `check` is told.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result, option_name};
use voxmill_corpus::{ReadOptions, WriteOptions};
use voxmill_text::Normalization;

use super::Kind;

/// The files that `check` reads and writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CheckOptions {
    /// A transformers checkpoint, as a folder or a name on the Hub: find what it cannot take
    pub model: Option<String>,
    /// Whisper's language for rows that name none; or which of MMS's vocabularies to use
    pub language: Option<String>,
    /// A SentencePiece model, token table, tokenizer.json or checkpoint's folder to check transcripts against [default: the model's, else a dataset's own]
    pub tokenizer: Option<PathBuf>,
    /// A pronunciation dictionary or lang directory to check words against [default: a dataset's own]
    pub lexicon: Option<PathBuf>,
    /// Write the utterances that have no error to this manifest
    pub clean: Option<PathBuf>,
    /// Write a report, with figures, faults and clips to listen to, to this file
    pub html: Option<PathBuf>,
    /// In a job array, the folder where the parts leave their findings
    pub parts_dir: Option<PathBuf>,
}

/// What counts as a fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// How many 10 ms frames the model turns into one output frame
    pub subsampling: u32,
    /// Fewer characters a second than this, spaces aside, are implausible in audio over 5 s long
    pub min_characters_per_second: f64,
    /// More characters a second than this, spaces aside, are implausible
    pub max_characters_per_second: f64,
    /// Audio that never swings this many decibels from full scale is silent
    pub silence_db: f64,
    /// Audio with more than this share of its samples at full scale is clipped
    pub max_clipped: f64,
    /// Kinds of fault to pass over, such as clipping,labels_too_long
    pub ignore: Vec<Kind>,
    /// Count warnings as errors
    pub strict: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            subsampling: 4,
            min_characters_per_second: 1.0,
            max_characters_per_second: 30.0,
            silence_db: -60.0,
            max_clipped: 0.001,
            ignore: Vec::new(),
            strict: false,
        }
    }
}

impl Rules {
    pub(super) fn validate(&self) -> Result<()> {
        let fault = if self.subsampling == 0 {
            format!("{} is 0, and must be at least 1", option_name("subsampling"))
        } else if !(0.0..=self.max_characters_per_second).contains(&self.min_characters_per_second) {
            format!(
                "{} is {}, and must be between 0 and {}, which is {}",
                option_name("min_characters_per_second"),
                self.min_characters_per_second,
                option_name("max_characters_per_second"),
                self.max_characters_per_second
            )
        } else if self.silence_db > 0.0 {
            format!(
                "{} is {}, but counts down from full scale, so it must be negative",
                option_name("silence_db"),
                self.silence_db
            )
        } else if !(0.0..=1.0).contains(&self.max_clipped) {
            format!(
                "{} is {}, but is a share, so it must be between 0 and 1",
                option_name("max_clipped"),
                self.max_clipped
            )
        } else if let Some(kind) = self.ignore.iter().find(|kind| kind.is_fatal()) {
            format!("{kind} cannot be ignored, since such utterances cannot be loaded")
        } else {
            return Ok(());
        };
        Err(Error::usage(fault))
    }

    /// What is left of `frames`. Each halving is an unpadded convolution of width 3, as in the
    /// subsamplers of ESPnet, WeNet and PaddleSpeech.
    pub(super) fn output_frames(&self, frames: usize) -> usize {
        let halvings = self.subsampling.trailing_zeros();
        (0..halvings).fold(frames, |frames, _| frames.saturating_sub(1) / 2)
            / (self.subsampling >> halvings) as usize
    }
}

/// All that [`check`](super::check) takes.
#[derive(Clone, Debug, Default)]
pub struct CheckSettings {
    /// The job's own options.
    pub options: CheckOptions,
    /// What counts as a fault.
    pub rules: Rules,
    /// How the source is read.
    pub read: ReadOptions,
    /// How the clean subset is written, and whether it and the report may replace files.
    pub write: WriteOptions,
    /// What is done to transcripts first. If it is nothing, a dataset's own is used.
    pub normalization: Normalization,
}
