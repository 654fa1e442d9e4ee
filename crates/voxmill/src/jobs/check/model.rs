//! What a pretrained model cannot take.

use voxmill_base::{Context, Error, Result, option_name};
use voxmill_corpus::{Manifest, Segments};
use voxmill_labels::{Request, Units};
use voxmill_loader::{Model, Task, WhisperLabelFormat, require_labelled_speech};

use super::transcript::Length;
use super::{CheckOptions, Kind};

/// Lengths in seconds are given to the model as samples at this rate, which every usual rate divides.
const FINE_RATE: u32 = 14_112_000;

/// A checkpoint's limits.
pub struct ModelLimits {
    model: Model,
    whisper: Option<WhisperLabelFormat>,
    segments: Segments,
}

fn samples(length: Length) -> u64 {
    (length.seconds * f64::from(FINE_RATE)).round() as u64
}

impl ModelLimits {
    /// `None` if no model is named. Its tokenizer goes in `request`, unless that has one.
    pub fn load(
        options: &CheckOptions,
        manifest: &Manifest,
        request: &mut Request,
        context: &Context,
    ) -> Result<Option<Self>> {
        let language = options.language.as_deref();
        let Some(name) = &options.model else {
            let alone = || {
                Error::usage(format!(
                    "{} does nothing without {}",
                    option_name("language"),
                    option_name("model")
                ))
            };
            return language.map_or(Ok(None), |_| Err(alone()));
        };
        let model = Model::load(name)?;
        if !manifest.has_field("text") {
            Model::note_lack_of_text(manifest, context);
        } else if request.units.is_none() {
            request.units = Some(Units::Tokenizer(model.tokenizer(language)?));
        }
        let whisper = match &request.units {
            Some(Units::Tokenizer(tokenizer)) => {
                model.whisper_labels(tokenizer, language, Task::Transcribe)?
            }
            _ => None,
        };
        Ok(Some(Self { model, whisper, segments: manifest.segments(context)? }))
    }

    pub fn is_whisper(&self) -> bool {
        self.model.is_whisper()
    }

    /// The frames that CTC aligns labels to; `None` for a model without CTC.
    pub fn output_frames(&self, length: Length) -> Option<usize> {
        self.model.output_frames(samples(length), FINE_RATE)
    }

    /// The faults of a row's length, language and segments.
    pub fn faults(
        &self,
        manifest: &Manifest,
        row: usize,
        length: Option<Length>,
    ) -> impl Iterator<Item = (Kind, Error)> {
        let too_long = length.and_then(|length| self.model.require_length(samples(length), FINE_RATE).err());
        let language =
            manifest.field(row, "language").filter(|value| !value.is_null() && !value.as_str().is_empty());
        let unknown = self
            .whisper
            .as_ref()
            .zip(language)
            .and_then(|(format, language)| format.token_of_rows(language.as_str()).err());
        let listed = self.segments.listed(row).filter(|_| self.whisper.is_some());
        let unlabelled = listed.zip(length).and_then(|(segments, Length { seconds, .. })| {
            require_labelled_speech(&Vec::from_iter(segments), manifest.text(row).is_some(), seconds, seconds)
                .err()
        });
        [(Kind::TooLong, too_long), (Kind::UnknownLanguage, unknown), (Kind::UnlabelledSpeech, unlabelled)]
            .into_iter()
            .filter_map(|(kind, error)| Some((kind, error?)))
    }

    /// Fails if a transcript of this many tokens is more than the model takes at any length of audio.
    pub fn require_fit(&self, tokens: usize) -> Result<()> {
        self.whisper.as_ref().map_or(Ok(()), |format| format.require_fit(tokens))
    }
}
