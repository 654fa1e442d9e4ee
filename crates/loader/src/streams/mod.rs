//! Streams: each turns an [`Example`] into one row of a batch's arrays.
//!
//! The loader draws a row's crop and speed once, decodes what its streams need once, and hands both
//! to each stream in turn. [`Stream`] is all that a new one implements; the example
//! `crates/voxmill/examples/loudness_stream.rs` does so from outside this crate.

pub(crate) mod activity;
pub(crate) mod alignments;
pub(crate) mod audio;
mod audio_options;
mod augment;
pub(crate) mod class;
mod frames;
mod level;
pub(crate) mod options;
pub(crate) mod recipe;
pub(crate) mod stored;
mod template;
pub(crate) mod tokens;
pub(crate) mod values;
pub(crate) mod whisper;

use std::any::Any;

use serde_json::{Map, Value};
use voxmill_base::random::Rng;
use voxmill_base::{Context, Error, Result};
use voxmill_corpus::{MAIN_ROLE, Manifest};
use voxmill_dsp::Quality;
use voxmill_text::Tokenizer;

pub use self::options::{
    ActivityOptions, AudioOptions, ClassOptions, Features, LevelOf, StreamChannels, StreamOptions,
    TokensOptions, ValuesOptions,
};
use crate::timing::Period;
use crate::{Example, Layout, Slot, Stats};

/// Ends the name of the array that [`Hooks::keeps_sound`](crate::Hooks::keeps_sound) adds to each stream of audio.
pub const SOUND_SUFFIX: &str = "_sound";

/// One named part of every batch. The loader's threads share it.
pub trait Stream: Send + Sync {
    /// The form of each of its arrays. Most streams have one.
    fn layouts(&self) -> Vec<Layout>;

    /// Writes the example's row. `audio` is what [`Stream::needs`] asked for, after the crop and the
    /// change of speed, as `[channel][sample]`. The stream may change it.
    fn write(&self, example: &Example<'_>, audio: &mut [f32], out: &mut Output<'_>) -> Result<()>;

    /// The settings that its rows depend on. A loader refuses a checkpoint with other settings. Leave
    /// out one that is at its default, so that adding a setting does not refuse earlier checkpoints.
    fn identity(&self) -> Map<String, Value>;

    /// Brings an identity that an earlier version of the stream saved into the current form, before the
    /// two are compared.
    fn migrate(&self, _saved: &mut Map<String, Value>) -> Result<()> {
        Ok(())
    }

    /// What it asks of the loader.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// The positions in the example's row, if metadata alone gives them. The batch's memory is then
    /// laid out once.
    fn len(&self, _: &Example<'_>) -> Option<usize> {
        None
    }

    /// What turns its integers back into text, if they are tokens.
    fn tokenizer(&self) -> Option<&Tokenizer> {
        None
    }

    /// Makes [`Stream::len`] known, if that takes a pass over the data. It is called before the
    /// planner needs the lengths of a stream that [counts as tokens](Needs::counts_as_tokens).
    fn measure(&self, _: &Context) -> Result<()> {
        Ok(())
    }
}

/// What a stream asks of the loader.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The audio to decode for it.
    pub audio: Option<AudioNeed>,
    /// The length of its frames. Beside other streams that follow a crop, the crop starts on one.
    pub frame: Option<Period>,
    /// Whether `max_tokens` bounds it, by [`Stream::len`].
    pub counts_as_tokens: bool,
    /// The most tokens that a row may have, whatever the budget.
    pub most_tokens: Option<usize>,
    /// `Some` if it can write a row of [several utterances](Example::parts). They then agree on these fields.
    pub joins_on: Option<Vec<String>>,
}

/// Some audio of each row, in the form that a stream wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AudioNeed {
    /// The field that names the recording, or the role of its tracks.
    pub field: String,
    /// Whether it is on the row's timeline. If not, it is read whole and at its own speed.
    pub aligned: bool,
    /// The rate to convert it to.
    pub sample_rate: u32,
    /// Which of its channels.
    pub channels: StreamChannels,
    /// How many channels that gives. With [`StreamChannels::All`], every recording must have this many.
    pub channel_count: usize,
    /// The filter for changes of rate and speed.
    pub quality: Quality,
    /// If the stream pads every row to one length and takes none longer, that length in samples.
    pub fixed_samples: Option<u64>,
    /// The fewest samples that give the stream a position.
    pub fewest_samples: u64,
}

impl AudioNeed {
    /// The row's own audio, as one channel at `sample_rate`.
    pub fn mono(sample_rate: u32) -> Self {
        Self {
            field: MAIN_ROLE.into(),
            aligned: true,
            sample_rate,
            channels: StreamChannels::Mean,
            channel_count: 1,
            quality: Quality::default(),
            fixed_samples: None,
            fewest_samples: 0,
        }
    }
}

/// What a thread keeps for one stream from batch to batch.
#[derive(Default)]
pub struct Scratch(Option<Box<dyn Any + Send>>);

impl Scratch {
    /// The value that `make` gave on this thread's first call.
    pub fn get_or_make<T: Any + Send>(&mut self, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
        if !self.0.as_ref().is_some_and(|kept| kept.is::<T>()) {
            self.0 = Some(Box::new(make()?));
        }
        Ok(self.0.as_mut().and_then(|kept| kept.downcast_mut()).expect("it was just made"))
    }
}

/// Where a stream writes one example.
pub struct Output<'a> {
    /// One for each of the stream's layouts.
    pub slots: &'a mut [Slot],
    /// If someone will listen, where the samples go that the row is made from, after any augmentation.
    pub sound: Option<&'a mut Slot>,
    /// The start of the stream's draws for this example: a function of the seed, the epoch, the row
    /// and the stream's name. [Fork](Rng::fork) it for each thing that is drawn.
    pub rng: Rng,
    /// This thread's own space.
    pub scratch: &'a mut Scratch,
    /// The batch's counts and times.
    pub stats: &'a mut Stats,
    /// The length of the example's row in the loader's first stream, once that is written.
    pub first_len: usize,
    /// Shared by the example's streams, so that two of one recording get one gain.
    pub(crate) gains: &'a mut level::Gains,
}

/// Fails unless some row of `manifest` has the field `name`.
pub(crate) fn require_field(manifest: &Manifest, name: &str) -> Result<()> {
    if manifest.has_field(name) {
        return Ok(());
    }
    let known = manifest.field_names().collect::<Vec<_>>().join(", ");
    Err(Error::lookup(format!("has no field {name:?}"))
        .with_remedy(format!("it has {known}"))
        .in_file(manifest.source()))
}

/// A field of a row, unless it is absent, null or a table's blank cell.
pub(crate) fn value_of<'a>(
    manifest: &'a Manifest,
    row: usize,
    field: &str,
) -> Option<voxmill_corpus::Value<'a>> {
    manifest.field(row, field).filter(|value| !value.is_null() && !value.as_str().is_empty())
}

/// The error for a row that lacks a field that a stream reads.
fn lacks(field: &str) -> Error {
    Error::lookup(format!("has no {field}")).with_remedy("give it one, or leave the row out")
}
