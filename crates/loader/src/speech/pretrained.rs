//! From `model=` to streams: the checkpoint's inputs, and labels if the rows have text.

use rayon::prelude::*;
use serde_json::json;
use voxmill_base::{Context, Error, Result, option, option_name};
use voxmill_labels::{Request, Units};

use super::setup::Wanted;
use super::{Hooks, LoaderOptions, OnError};
use crate::model::{LABELS, Model, NO_LOSS};
use crate::source::{Role, Source, without_faults};
use crate::streams::tokens::named_units;
use crate::streams::whisper::{WhisperEncoder, WhisperLabels, WhisperOptions};
use crate::timing::{FULL_SPEED, WholeSegments, converted, samples};
use crate::{AudioOptions, Features, Skip, StreamOptions, TokensOptions, speech_blocks};

/// The options that a checkpoint decides.
const DECIDED: [&str; 12] = [
    "features",
    "feature_options",
    "cmvn",
    "normalize_waveform",
    "lexicon",
    "subword_sampling",
    "pad_id",
    "bos_eos",
    "bos_id",
    "eos_id",
    "alignments",
    "sample_rate",
];
/// The options for Whisper's labels.
const FOR_WHISPER: [&str; 3] = ["task", "timestamps", "previous_text"];

/// A model's stream of labels, which is of at most one kind.
#[derive(Default)]
pub struct ModelLabels {
    /// The transcript's plain ids.
    pub ctc: Option<Wanted>,
    pub whisper: Option<WhisperLabels>,
    pub whole_segments: Option<WholeSegments>,
}

impl LoaderOptions {
    /// The first of these options that is not at its default, with its value.
    fn first_given(&self, names: &[&'static str]) -> Option<String> {
        let (given, usual) = (json!(self), json!(Self::default()));
        let name = names.iter().find(|&&name| given[name] != usual[name])?;
        Some(option(name).set(&given[name]).to_string())
    }

    /// Reads the checkpoint, if one is named, and refuses options that do not fit it.
    pub(super) fn open_model(&self) -> Result<Option<Model>> {
        let model = self.model.as_deref().map(Model::load).transpose()?;
        if let Some(given) =
            self.first_given(&FOR_WHISPER).filter(|_| !model.as_ref().is_some_and(Model::is_whisper))
        {
            return Err(Error::usage(format!("{given} is for Whisper's labels"))
                .with_remedy(format!("leave it out, or pass a Whisper as {}", option_name("model"))));
        }
        let Some(model) = model else {
            return self.first_given(&["language"]).map_or(Ok(None), |given| {
                let field = option("defaults").entry("language", &self.language);
                Err(Error::usage(format!("{given} is for a model's labels")).with_remedy(format!(
                    "pass {} too; or give rows the field with {field}",
                    option_name("model")
                )))
            });
        };
        let sample_rate = self.sample_rate.filter(|&rate| rate != model.preprocessor.sample_rate);
        if let Some(given) = (Self { sample_rate, ..self.clone() }).first_given(&DECIDED) {
            return Err(Error::usage(format!("{given} was given, but the checkpoint decides that"))
                .with_remedy("leave it out"));
        }
        Ok(Some(model))
    }

    /// The model's stream of audio, with the loader's augmentation.
    pub(super) fn model_inputs(&self, model: &Model, hooks: &Hooks) -> Wanted {
        let preprocessor = &model.preprocessor;
        let audio = AudioOptions {
            features: if preprocessor.features.is_some() { Features::Fbank } else { Features::Waveform },
            feature_options: preprocessor.features.clone(),
            sample_rate: Some(preprocessor.sample_rate),
            normalize_waveform: preprocessor.normalizes_waveform,
            ..self.audio()
        };
        Wanted {
            bins_first: preprocessor.bins_first,
            ..Wanted::new(preprocessor.input_name, StreamOptions::Audio(audio), hooks)
        }
    }

    /// The model's labels. Rows that the model cannot take are an error, or are taken out of `sources`.
    pub(super) fn model_labels(
        &self,
        model: &Model,
        hooks: &Hooks,
        (sources, roles, skipped): (&mut [Source], &[Role], &mut Vec<Skip>),
        context: &Context,
    ) -> Result<ModelLabels> {
        let units = self.model_units(model, hooks, sources, context)?;
        let whisper = match units.as_ref().filter(|_| model.is_whisper()) {
            Some(units) => Some(self.whisper_encoder(model, units, sources)?),
            None => None,
        };
        for (index, source) in sources.iter_mut().enumerate() {
            let faults = self.unfit_rows(model, whisper.as_ref(), (index, source), context)?;
            let Some((row, first)) = faults.first() else { continue };
            if self.on_error == OnError::Raise {
                return Err(source
                    .manifest
                    .locate(*row, for_all_faults(first, faults.len(), source.manifest.len())));
            }
            let located: Vec<_> =
                faults.into_iter().map(|(row, error)| (row, source.manifest.locate(row, error))).collect();
            let fit = without_faults(
                &source.manifest,
                located.iter().map(|(row, error)| (*row, error)),
                &mut Some(skipped),
            )?;
            *source = Source {
                all_splits: source.all_splits.clone(),
                ..Source::of_audio(&fit, roles, Some(skipped), context)?
            };
        }
        Ok(match (whisper, units) {
            (Some(encoder), _) => {
                let may_be_cut = self.crop.is_some() || sources.iter().any(needs_segments);
                let timestamps = if self.concatenate.is_some() { 0.0 } else { self.timestamps };
                ModelLabels {
                    whole_segments: may_be_cut.then_some(WholeSegments { chance_of_cut_end: timestamps }),
                    whisper: Some(WhisperLabels::new(encoder, sources)),
                    ctc: None,
                }
            }
            (None, Some(units)) => {
                let hooks = match units {
                    Units::Tokenizer(tokenizer) => Hooks { tokenizer: Some(tokenizer), ..Hooks::default() },
                    _ => hooks.clone(),
                };
                let tokens = TokensOptions { pad_id: NO_LOSS, ..TokensOptions::default() };
                ModelLabels {
                    ctc: Some(Wanted::new(LABELS, StreamOptions::Tokens(tokens), &hooks)),
                    ..ModelLabels::default()
                }
            }
            (None, None) => ModelLabels::default(),
        })
    }

    /// What the labels are made with; `None` if there are to be none.
    fn model_units(
        &self,
        model: &Model,
        hooks: &Hooks,
        sources: &[Source],
        context: &Context,
    ) -> Result<Option<Units>> {
        let has_text = |Source { manifest, segments, .. }: &Source| {
            let in_segments =
                |row| segments.listed(row).is_some_and(|mut all| all.any(|segment| segment.text.is_some()));
            (0..manifest.len())
                .any(|row| manifest.text(row).is_some() || (model.is_whisper() && in_segments(row)))
        };
        if !self.tokens || self.streams.contains_key(LABELS) {
            return Ok(None);
        }
        if !sources.iter().any(has_text) {
            sources.iter().for_each(|source| Model::note_lack_of_text(&source.manifest, context));
            return Ok(None);
        }
        let named = named_units(
            &TokensOptions { tokenizer: self.tokenizer.clone(), ..TokensOptions::default() },
            hooks,
        )?;
        named.map_or_else(|| model.tokenizer(self.language.as_deref()).map(Units::Tokenizer), Ok).map(Some)
    }

    fn whisper_encoder(&self, model: &Model, units: &Units, sources: &[Source]) -> Result<WhisperEncoder> {
        let Units::Tokenizer(tokenizer) = units else {
            return Err(Error::usage(
                "Whisper's labels need its special tokens, which a function does not give",
            )
            .with_remedy(format!("pass a tokenizer as {}, or none", option_name("tokenizer"))));
        };
        let has_prompts =
            |Source { manifest, .. }: &Source| manifest.has_field("previous_text") || self.crop.is_some();
        if self.previous_text > 0.0 && !sources.iter().any(has_prompts) {
            return Err(Error::usage(format!(
                "{} is given, and no row has the field previous_text",
                option_name("previous_text")
            ))
            .with_remedy(
                "leave it out; `voxmill windows` adds that field only where a recording has several windows",
            ));
        }
        let request = Request { units: Some(units.clone()), ..Request::default() };
        Ok(WhisperEncoder {
            format: model
                .whisper_labels(tokenizer, self.language.as_deref(), self.task)?
                .expect("the model is a Whisper"),
            labels: request.resolve_all(sources.iter().map(|source| Some(&source.manifest)))?,
            options: WhisperOptions {
                timestamps: self.timestamps,
                previous_text: self.previous_text,
                concatenates: self.concatenate.is_some(),
                has_budget: self.max_tokens.is_some(),
            },
        })
    }

    /// Each row that the model cannot take, with the reason.
    fn unfit_rows(
        &self,
        model: &Model,
        whisper: Option<&WhisperEncoder>,
        (index, source): (usize, &Source),
        context: &Context,
    ) -> Result<Vec<(usize, Error)>> {
        let slowest = self.speeds().into_iter().min().unwrap_or(FULL_SPEED);
        let fault = |encoding: &mut Option<_>, row| {
            let (own, rate) = source.length(row);
            let (len, crop) = (
                converted(own, slowest, FULL_SPEED),
                self.crop.map_or(u64::MAX, |seconds| samples(seconds, rate)),
            );
            let length = model.require_length(len.min(crop), rate).map_err(|error| {
                match model.require_length(own, rate) {
                    Ok(()) => Error::limit(format!("at its slowest speed it {}", error.message()))
                        .with_remedy(format!("use shorter rows, or no {} below 1", option_name("speed"))),
                    Err(_) => error,
                }
            });
            let labels = |whisper: &WhisperEncoder| {
                whisper.check_row(
                    (index, source),
                    row,
                    self.crop.filter(|_| len > crop).map_or(f64::INFINITY, |seconds| {
                        seconds * f64::from(slowest) / f64::from(FULL_SPEED)
                    }),
                    encoding.get_or_insert_with(|| whisper.encoding()),
                )
            };
            length.and_then(|()| whisper.map_or(Ok(()), labels)).err().map(|error| (row, error))
        };
        let rows = (0..source.manifest.len()).into_par_iter().with_min_len(4096);
        let faults = context.install(|| rows.map_init(|| None, fault).flatten_iter().collect());
        context.check().map(|()| faults)
    }
}

/// `first`, with how many rows have such faults and the ways out for all of them.
fn for_all_faults(first: &Error, faults: usize, rows: usize) -> Error {
    let remedy = first.remedy().unwrap_or("leave it out");
    let error = Error::new(
        first.kind(),
        format!("{} (the model cannot take {faults} of {rows} utterances)", first.message()),
    );
    if faults == rows {
        return error.with_remedy(remedy);
    }
    let (skip, model) = (option("on_error").set("skip"), option_name("model"));
    error.with_remedy(format!(
        "{remedy}; {skip} leaves such utterances out, and a check with {model} lists them"
    ))
}

/// Whether some row's labels must come from its segments, as it has no text or some of them have none.
fn needs_segments(source: &Source) -> bool {
    (0..source.manifest.len()).any(|row| {
        let blocks = speech_blocks::of_row(source, row);
        source.manifest.text(row).is_none() || blocks.iter().flatten().any(|block| block.text.is_none())
    })
}
