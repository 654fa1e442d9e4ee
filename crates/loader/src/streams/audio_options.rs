//! What follows from the options of a stream of audio: its features, its rate and its part of a checkpoint.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use voxmill_base::{Error, Result, option, option_name};
use voxmill_corpus::MAIN_ROLE;
use voxmill_dsp::{FeatureKind, FeatureOptions};

use super::{AudioOptions, Features, LevelOf, StreamChannels, StreamOptions};
use crate::source::Source;

impl AudioOptions {
    /// The extractor's options, which hold the sample rate even where there is no extractor.
    pub(crate) fn extraction(&self) -> Result<FeatureOptions> {
        let named = match self.features {
            Features::Preset(preset) => preset.options(),
            Features::Mfcc => FeatureOptions { kind: FeatureKind::Mfcc, ..FeatureOptions::default() },
            Features::Fbank | Features::Waveform | Features::Stored => FeatureOptions::default(),
        };
        let sample_rate = self.sample_rate.or(self.feature_options.as_ref().map(|given| given.sample_rate));
        let sample_rate = sample_rate.unwrap_or(named.sample_rate);
        if !(1000..=768_000).contains(&sample_rate) {
            return Err(Error::usage(format!(
                "{} is {sample_rate}, and must be between 1000 and 768000",
                option_name("sample_rate")
            )));
        }
        let Some(given) = self.feature_options.clone() else {
            return Ok(FeatureOptions { sample_rate, ..named });
        };
        if !matches!(self.features, Features::Fbank | Features::Mfcc) {
            let error = Error::usage(format!(
                "{} are for fbank and mfcc, and {} is {}",
                option_name("feature_options"),
                option_name("features"),
                json!(self.features)
            ));
            return Err(error.with_remedy("name a preset inside them"));
        }
        if given.sample_rate != sample_rate || ![FeatureKind::Fbank, named.kind].contains(&given.kind) {
            return Err(Error::usage(format!(
                "the features' options are for {} at a sample_rate of {}, but {} at {sample_rate} was asked for",
                json!(given.kind),
                given.sample_rate,
                json!(named.kind)
            )));
        }
        Ok(FeatureOptions { kind: named.kind, ..given })
    }

    /// The rate of this stream if it names none: the loader's, or for a waveform that of the features
    /// among `streams`, since a vocoder's mel and its target must agree.
    pub(crate) fn default_rate<'a>(
        &self,
        loader_rate: Option<u32>,
        streams: impl Iterator<Item = &'a StreamOptions>,
    ) -> Result<Option<u32>> {
        if loader_rate.is_some() || self.features != Features::Waveform {
            return Ok(loader_rate);
        }
        // A stream whose options are wrong says so itself.
        let rates: BTreeSet<u32> = streams
            .filter_map(|stream| match stream {
                StreamOptions::Audio(audio) if audio.features != Features::Waveform => {
                    audio.extraction().ok()
                }
                _ => None,
            })
            .map(|features| features.sample_rate)
            .collect();
        if rates.len() > 1 {
            let error = Error::usage(format!(
                "a waveform takes the rate of the features beside it, and they have several: {}",
                json!(rates)
            ));
            return Err(error.with_remedy(format!("give its stream {}", option("sample_rate"))));
        }
        Ok(rates.first().copied())
    }

    /// What to tell a user who named no rate, if this stream lowers that of some recordings.
    pub(crate) fn describe_lowered_rate(&self, sources: &[Source]) -> Option<String> {
        let extraction = self.extraction().ok()?;
        let rate = extraction.sample_rate;
        if self.sample_rate.is_some()
            || self.follows_recipe(sources)
            || extraction.based_on.has_fixed_rate()
            || rate != extraction.based_on.options().sample_rate
        {
            return None;
        }
        let (mut count, mut highest) = (0, rate);
        for source in sources {
            let (_, tracks) = source.tracks.iter().find(|(role, _)| role.field == self.field)?;
            let recordings = if self.field == MAIN_ROLE { &source.manifest } else { tracks.recordings() };
            for &own in recordings.sample_rates() {
                (count, highest) = (count + usize::from(own > rate), highest.max(own));
            }
        }
        (count > 0).then(|| {
            format!(
                "audio at up to {highest} Hz is resampled down to {rate} Hz by default, and loses all above {} Hz \
                 (recordings: {count}); pass {} to keep that, or {} to accept the loss",
                rate / 2,
                option("sample_rate").set(highest),
                option("sample_rate").set(rate),
            )
        })
    }

    pub(crate) fn check_trim(&self) -> Result<()> {
        let name = option_name("trim_db");
        match self.trim_db {
            Some(decibels) if !(decibels > 0.0 && decibels <= 200.0) => {
                Err(Error::usage(format!("{name} is {decibels}, and must be above 0 and at most 200"))
                    .with_remedy("give the decibels below the loudest frame, such as 40"))
            }
            Some(_) if self.channels == StreamChannels::All => {
                Err(Error::usage(format!("{name} takes one channel, and channels is \"all\""))
                    .with_remedy("give it to a stream of one channel, and this one follows"))
            }
            _ => Ok(()),
        }
    }

    /// These options as a checkpoint records them, with the stream's `own` in place of some. Those
    /// that the first release lacked are left out at their defaults, so that its checkpoints resume.
    pub(super) fn settings<'a>(
        &self,
        own: impl Iterator<Item = (&'a str, Option<Value>)>,
    ) -> Map<String, Value> {
        let later = [
            ("normalize_waveform", self.normalize_waveform.then_some(true.into())),
            ("level_of", (self.level_of != LevelOf::Crop).then(|| json!(self.level_of))),
        ];
        crate::run::settings(self, own.chain(later))
    }
}
