//! From a loader's options to its streams.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};
use voxmill_base::{Context, Error, Result, option, option_name};
use voxmill_labels::Request;

use super::{Hooks, LoaderOptions};
use crate::source::Source;
use crate::streams::activity::Activity;
use crate::streams::alignments::Alignments;
use crate::streams::audio::Audio;
use crate::streams::class::Class;
use crate::streams::stored::Stored;
use crate::streams::tokens::{Tokens, named_units};
use crate::streams::values::Values;
use crate::{AudioOptions, Features, Model, Stream, StreamOptions, TokensOptions};

/// From here on, a crop is more likely a number of samples than of seconds.
const CROP_LIKE_SAMPLES: f64 = 2048.0;

/// The streams of a loader that is given none.
pub const INPUTS: &str = "inputs";
pub const TOKENS: &str = "tokens";
pub const ALIGNMENTS: &str = "alignments";

/// A stream that is yet to be opened.
pub struct Wanted {
    pub name: String,
    pub options: StreamOptions,
    pub hooks: Hooks,
    /// Whether a row of features is `[bin][frame]`.
    pub bins_first: bool,
}

impl Wanted {
    pub fn new(name: &str, options: StreamOptions, hooks: &Hooks) -> Self {
        Self { name: name.to_owned(), options, hooks: hooks.clone(), bins_first: false }
    }
}

/// A loader's streams, in the order in which they are written.
#[derive(Default)]
pub struct Opened {
    pub streams: Vec<(String, Arc<dyn Stream>)>,
    /// The classes of each stream that has some.
    pub classes: IndexMap<String, Vec<Value>>,
}

impl LoaderOptions {
    fn transcript_tokens(&self) -> TokensOptions {
        let Self { subword_sampling, pad_id, bos_eos, bos_id, eos_id, .. } = *self;
        let (tokenizer, lexicon) = (self.tokenizer.clone(), self.lexicon.clone());
        TokensOptions {
            tokenizer,
            lexicon,
            subword_sampling,
            pad_id,
            bos_eos,
            bos_id,
            eos_id,
            ..TokensOptions::default()
        }
    }

    /// The model's inputs and the streams that were named, or else `inputs` and `tokens`.
    pub(super) fn wanted_streams(&self, hooks: &Hooks, model: Option<&Model>) -> Result<Vec<Wanted>> {
        let wanted = Wanted::new;
        if self.is_shorthand() {
            let tokens = StreamOptions::Tokens(self.transcript_tokens());
            return Ok(vec![
                wanted(INPUTS, StreamOptions::Audio(self.audio()), hooks),
                wanted(TOKENS, tokens, hooks),
            ]);
        }
        if self.model.is_none() {
            self.refuse_shorthand(hooks)?;
        }
        let with_defaults = |(name, options): (&String, &StreamOptions)| {
            let (mut options, mut own) =
                (options.clone(), hooks.of_streams.get(name).cloned().unwrap_or_default());
            match &mut options {
                StreamOptions::Audio(audio) if audio.sample_rate.is_none() => {
                    audio.sample_rate = audio.default_rate(self.sample_rate, self.streams.values())?;
                }
                StreamOptions::Tokens(tokens) if !names_units(tokens, &own) => {
                    (tokens.tokenizer, tokens.lexicon) = (self.tokenizer.clone(), self.lexicon.clone());
                    (own.tokenizer, own.encode) = (hooks.tokenizer.clone(), hooks.encode.clone());
                }
                _ => {}
            }
            Ok(wanted(name, options, &own))
        };
        let inputs = model.map(|model| Ok(self.model_inputs(model, hooks)));
        inputs.into_iter().chain(self.streams.iter().map(with_defaults)).collect()
    }

    /// Whether the streams are `inputs` and `tokens`.
    pub(super) fn is_shorthand(&self) -> bool {
        self.streams.is_empty() && self.model.is_none()
    }

    /// Beside named streams, an option of `inputs` or `tokens` would do nothing. The loader's
    /// `sample_rate`, `tokenizer` and `lexicon` do serve the streams that have none.
    fn refuse_shorthand(&self, hooks: &Hooks) -> Result<()> {
        let of_streams = |options: &Self| {
            let audio = json!(AudioOptions { sample_rate: None, ..options.audio() });
            let tokens =
                json!(TokensOptions { tokenizer: None, lexicon: None, ..options.transcript_tokens() });
            [("Audio", audio), ("Tokens", tokens), ("Values", json!({"alignments": options.alignments}))]
        };
        let changed = of_streams(self).into_iter().zip(of_streams(&Self::default())).find_map(
            |((kind, given), (_, usual))| {
                let (name, value) = given.as_object()?.iter().find(|(name, value)| usual[name] != **value)?;
                Some((kind, format!("{} is {value}", option_name(name))))
            },
        );
        let objects = [
            (option_name("transform"), hooks.transform.is_some()),
            (option_name("noise"), !hooks.noise.is_empty()),
            (option_name("reverb"), !hooks.reverb.is_empty()),
        ];
        let object = objects
            .into_iter()
            .find(|(_, given)| *given)
            .map(|(name, _)| ("Audio", format!("{name} is given")));
        changed.or(object).map_or(Ok(()), |(kind, what)| {
            Err(Error::usage(format!("{what}, but that is for a loader with no streams named"))
                .with_remedy(format!("give it to the {kind} stream that it is for")))
        })
    }

    /// Opens the streams, and gives each source the labels of the first that encodes transcripts.
    pub(super) fn open_streams(
        &self,
        wanted: &[Wanted],
        sources: &mut [Source],
        context: &Context,
    ) -> Result<Opened> {
        let (mut opened, mut labels) = (Opened::default(), None);
        for Wanted { name, options, hooks, bins_first } in wanted {
            let mut open = || -> Result<Option<Arc<dyn Stream>>> {
                Ok(Some(match options {
                    StreamOptions::Audio(audio) if audio.features == Features::Stored => {
                        Arc::new(Stored::new(audio, hooks, sources)?)
                    }
                    StreamOptions::Audio(audio) => {
                        Arc::new(Audio::new(audio, hooks, sources, context)?.with_bins_first(*bins_first))
                    }
                    StreamOptions::Tokens(options) => {
                        let Some(tokens) = self.open_tokens(options, hooks, sources)? else {
                            return Ok(None);
                        };
                        if tokens.has_transcript() && labels.is_none() {
                            labels = Some(
                                (0..sources.len()).map(|source| tokens.labels(source).clone()).collect(),
                            );
                        }
                        tokens.check_literals(context)?;
                        Arc::new(tokens.concatenating(self.concatenate.is_some()))
                    }
                    StreamOptions::Activity(options) => Arc::new(Activity::new(options, sources)?),
                    StreamOptions::Class(options) => {
                        let class = Class::of_all_splits(options, sources)?;
                        opened.classes.insert(name.clone(), class.classes.clone());
                        Arc::new(class)
                    }
                    StreamOptions::Values(values) => {
                        if values.rate.is_some() {
                            self.refuse_retiming(
                                false,
                                "would move the audio away from frames that were computed earlier",
                            )?;
                        }
                        Arc::new(Values::new(values, sources, context)?)
                    }
                }))
            };
            let stream = open().map_err(|error| {
                if !self.streams.contains_key(name) { error } else { in_stream(name, error) }
            })?;
            opened.streams.extend(stream.map(|stream| (name.clone(), stream)));
        }
        let lowered_rate = wanted.iter().find_map(|wanted| match &wanted.options {
            StreamOptions::Audio(audio) => audio.describe_lowered_rate(sources),
            _ => None,
        });
        lowered_rate.into_iter().for_each(|note| context.note(note));
        if let Some(seconds) = self.crop.filter(|&seconds| seconds >= CROP_LIKE_SAMPLES) {
            let crop = option("crop").set(seconds);
            context.note(format!("{crop} is in seconds; if it counts samples, divide it by the sample rate"));
        }
        if let Some(table) = &self.alignments {
            self.require_fixed_frames()?;
            opened.streams.push((ALIGNMENTS.into(), Arc::new(Alignments::read(table, context)?)));
        }
        let own = || {
            Request { ignore_stored_tokenizer: true, ..Request::default() }
                .resolve_all(sources.iter().map(|source| Some(&source.manifest)))
        };
        let labels = labels.map_or_else(own, Ok)?;
        sources.iter_mut().zip(labels).for_each(|(source, labels)| source.labels = labels);
        Ok(opened)
    }

    /// `None` if this is the shorthand stream, and it was not asked for and has nothing to encode.
    fn open_tokens(
        &self,
        options: &TokensOptions,
        hooks: &Hooks,
        sources: &[Source],
    ) -> Result<Option<Tokens>> {
        let units = named_units(options, hooks)?;
        if units.is_some() && !self.tokens {
            return Err(Error::usage(format!(
                "a tokenizer or a lexicon was given, with {}",
                option("tokens").set(false)
            ))
            .with_remedy("leave one out"));
        }
        let has_text =
            |Source { manifest, .. }: &Source| (0..manifest.len()).any(|row| manifest.text(row).is_some());
        let is_optional = self.is_shorthand() && units.is_none();
        let is_unwanted =
            is_optional && !(self.tokens && self.crop.is_none() && sources.iter().any(has_text));
        let tokens = if is_unwanted { None } else { Tokens::new(options, units, sources)? };
        let Some(tokens) = tokens else {
            let asks_for_tokens = options.bos_eos
                || options.subword_sampling.is_some()
                || options.bos_id.or(options.eos_id).is_some();
            if is_optional && !asks_for_tokens {
                return Ok(None);
            }
            return Err(Error::usage("tokens are asked for, and there is no tokenizer")
                .with_remedy(format!("pass {}", option("tokenizer"))));
        };
        if let Some(seconds) = self.crop.filter(|_| tokens.has_transcript()) {
            return Err(Error::usage(format!(
                "{} is {seconds}, and a crop no longer matches its transcript, so it has no tokens",
                option_name("crop")
            ))
            .with_remedy("leave out the crop or the tokens"));
        }
        if let Some((most, _)) = self.max_tokens.zip(options.subword_sampling) {
            return Err(Error::usage(format!(
                "{} cannot hold under {}, which changes the number of tokens",
                option("max_tokens").set(most),
                option_name("subword_sampling")
            ))
            .with_remedy("leave one out"));
        }
        Ok(Some(tokens))
    }

    /// Fails if the speed changes, or with `or_crop` if there is a crop. `reason` follows the option.
    pub(super) fn refuse_retiming(&self, or_crop: bool, reason: &str) -> Result<()> {
        let crop = self.crop.filter(|_| or_crop).map(|seconds| option("crop").set(seconds));
        let speed = self.changes_speed().then(|| option("speed").set(&self.speed));
        crop.or(speed).map_or(Ok(()), |option| {
            Err(Error::usage(format!("{option} {reason}")).with_remedy("leave it out"))
        })
    }

    /// Fails unless the inputs are frames that stay where their alignments have them.
    fn require_fixed_frames(&self) -> Result<()> {
        const REASON: &str = "would move frames away from their alignments";
        if self.features == Features::Waveform {
            return Err(Error::usage(format!(
                "{} need frames of features, not the waveform",
                option_name("alignments")
            ))
            .with_remedy(format!("pass {}", option("features").set("fbank"))));
        }
        if self.spec_augment && self.spec_augment_options.clone().unwrap_or_default().time_warp > 0 {
            return Err(Error::usage(format!("SpecAugment's time_warp {REASON}")).with_remedy("set it to 0"));
        }
        self.refuse_retiming(true, REASON)
    }
}

fn names_units(options: &TokensOptions, hooks: &Hooks) -> bool {
    options.tokenizer.is_some()
        || options.lexicon.is_some()
        || hooks.tokenizer.is_some()
        || hooks.encode.is_some()
}

/// A mistake in the options names its stream. A fault in the data already has a place.
fn in_stream(name: &str, error: Error) -> Error {
    if error.path().is_some() || error.kind() != voxmill_base::ErrorKind::Usage {
        return error;
    }
    let named = Error::usage(format!("stream {name:?}: {}", error.message()));
    error.remedy().map_or(named.clone(), |remedy| named.with_remedy(remedy))
}
