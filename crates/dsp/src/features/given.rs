//! Reads options that a user gave or a file saved: what they leave out comes from their preset.

use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};
use voxmill_base::{Error, Result};

use super::FeatureOptions;
use super::options::Given;

/// Kaldi's `frame_length` and `frame_shift` are milliseconds, and other toolkits' are samples.
/// Values above these are far more likely to be samples, so they must come with their unit.
const LONGEST_PLAIN_LENGTH_MS: f64 = 100.0;
const LONGEST_PLAIN_SHIFT_MS: f64 = 50.0;

impl<'de> Deserialize<'de> for FeatureOptions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Given::deserialize(deserializer)?.over_preset().map_err(de::Error::custom)
    }
}

impl Given {
    fn over_preset(mut self) -> Result<FeatureOptions, String> {
        self.frame_length_ms =
            with_unit("frame_length", self.frame_length, self.frame_length_ms, LONGEST_PLAIN_LENGTH_MS)?;
        self.frame_shift_ms =
            with_unit("frame_shift", self.frame_shift, self.frame_shift_ms, LONGEST_PLAIN_SHIFT_MS)?;
        let mut options = self.over(self.based_on.unwrap_or_default().options());
        // A time that was given replaces the preset's count of samples.
        if self.frame_length_ms.is_some() {
            options.win_length = self.win_length.flatten();
        }
        if self.frame_shift_ms.is_some() {
            options.hop_length = self.hop_length.flatten();
        }
        for (names, milliseconds, samples) in [
            ("frame_length_ms and win_length", self.frame_length_ms, options.frame_len()),
            ("frame_shift_ms and hop_length", self.frame_shift_ms, options.hop()),
        ] {
            if let Some(time) = milliseconds.filter(|&time| options.samples_in(time) != samples) {
                return Err(format!("{names} disagree: {time} ms is not {samples} samples; give only one"));
            }
        }
        // Every saved set has the first of these, and none of the first release's has the second.
        let first_release = self.cepstral_lifter.is_some() && self.mel_scale.is_none();
        Ok(if first_release { options.corrected_from_first_release() } else { options })
    }
}

/// The milliseconds that were given under `name`, or under `name` with `_ms`.
fn with_unit(name: &str, plain: Option<f64>, ms: Option<f64>, longest: f64) -> Result<Option<f64>, String> {
    match plain {
        Some(_) if ms.is_some() => Err(format!("give only one of {name} and {name}_ms")),
        Some(value) if value > longest => Err(format!(
            "{name} counts milliseconds, and {value} looks like samples; for samples use win_length, \
             hop_length and n_fft, or for so long a time use {name}_ms"
        )),
        _ => Ok(plain.or(ms)),
    }
}

/// An option whose value is not the one that was saved.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct OptionChange {
    pub name: String,
    pub saved: Value,
    pub now: Value,
}

impl FeatureOptions {
    /// How these options differ from a serialised set, which may be from a release with fewer
    /// options. A size is the same in samples as in milliseconds.
    pub fn changes_since(&self, saved: &Value) -> Result<Vec<OptionChange>> {
        let saved = Self::deserialize(saved)
            .map_err(|error| Error::unsupported(format!("the saved feature options: {error}")))?;
        let [saved, now] = [&saved, self].map(|options| {
            let sizes = (Some(options.frame_len()), Some(options.hop()));
            let exact = Self { win_length: sizes.0, hop_length: sizes.1, ..options.clone() };
            json!(Self {
                win_length: None,
                hop_length: None,
                n_fft: Some(options.fft_size()),
                round_to_power_of_two: false,
                mel_norm: Some(options.has_mel_norm()),
                ..exact.resolved()
            })
        });
        let changed = now.as_object().into_iter().flatten().filter(|&(name, now)| saved[name] != *now);
        let change = |(name, now): (&String, &Value)| OptionChange {
            name: name.clone(),
            saved: saved[name].clone(),
            now: now.clone(),
        };
        Ok(changed.map(change).collect())
    }
}
