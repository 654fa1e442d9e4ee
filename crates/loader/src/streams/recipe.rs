//! The features that a recipe stored beside its cuts, as options that compute them again.

use voxmill_base::{Context, Error, Result, option, option_name};
use voxmill_corpus::{LhotseFeatures, MAIN_ROLE, Manifest};
use voxmill_dsp::{FeatureOptions, Preset};

use super::{AudioOptions, Features};
use crate::source::Source;

/// Lhotse's own filterbank, kaldifeat's and torchaudio's. With Lhotse's settings they are the same.
const FILTERBANKS: [&str; 3] = ["kaldi-fbank", "kaldifeat-fbank", "fbank"];

fn options_for(stored: &LhotseFeatures) -> Option<FeatureOptions> {
    FILTERBANKS.contains(&&*stored.kind).then_some(FeatureOptions {
        sample_rate: stored.sampling_rate?,
        num_mel_bins: Some(stored.num_features?),
        frame_shift_ms: (stored.frame_shift? * 1e9).round() / 1e6,
        ..Preset::Lhotse.options()
    })
}

/// The options that compute what Lhotse stored for the rows of `manifests`, if it stored anything. It is an
/// error, with `remedy`, if no options are known to, or if the rows differ.
pub fn recipe_features<'a>(
    manifests: impl IntoIterator<Item = &'a Manifest>,
    remedy: &str,
) -> Result<Option<FeatureOptions>> {
    let mut found: Option<(LhotseFeatures, FeatureOptions)> = None;
    for manifest in manifests {
        for (row, stored) in manifest.lhotse_features(2)? {
            let refuse = |reason: String| {
                let error = Error::usage(format!("its stored features are {stored}, {reason}"));
                manifest.locate(row, error.with_remedy(remedy))
            };
            let options =
                options_for(&stored).ok_or_else(|| refuse("which no preset is known to match".into()))?;
            if let Some((first, _)) = found.as_ref().filter(|(_, first)| *first != options) {
                return Err(refuse(format!("and those of earlier rows are {first}")));
            }
            found = Some((stored, options));
        }
    }
    Ok(found.map(|(_, options)| options))
}

impl AudioOptions {
    /// Whether these options ask for a filterbank, and leave it to the cuts to say which.
    pub(super) fn follows_recipe(&self, sources: &[Source]) -> bool {
        let has_features =
            |source: &Source| source.manifest.lhotse_features(1).is_ok_and(|kinds| !kinds.is_empty());
        self.is_filterbank() && self.feature_options.is_none() && sources.iter().any(has_features)
    }

    fn is_filterbank(&self) -> bool {
        self.features == Features::Fbank && self.field == MAIN_ROLE
    }

    /// These options, with the recipe's filterbank if they ask for one and do not say which.
    pub(super) fn following_recipe(&self, sources: &[Source], context: &Context) -> Result<Self> {
        if !self.is_filterbank() {
            return Ok(self.clone());
        }
        let remedy = format!(
            "choose the features: pass a preset, as in {}, or {}",
            option("features").set("lhotse"),
            option("feature_options")
        );
        let recipe = recipe_features(sources.iter().map(|source| &source.manifest), &remedy);
        if let Some(given) = &self.feature_options {
            if recipe
                .is_ok_and(|recipe| recipe.is_some_and(|recipe| recipe.sample_scale != given.sample_scale))
            {
                context.note("the cuts' stored features are of unscaled samples, and those asked for are not; the preset lhotse matches them");
            }
            return Ok(self.clone());
        }
        let Some(recipe) = recipe? else { return Ok(self.clone()) };
        if let Some(rate) = self.sample_rate.filter(|rate| *rate != recipe.sample_rate) {
            let (name, stored) = (option_name("sample_rate"), recipe.sample_rate);
            return Err(Error::usage(format!(
                "{name} is {rate}, and the cuts' stored features are of audio at {stored} Hz"
            ))
            .with_remedy(format!("leave it out, or {remedy}")));
        }
        Ok(Self { feature_options: Some(recipe), ..self.clone() })
    }
}
