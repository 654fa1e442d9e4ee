//! What is done to features, whether computed or stored: normalisation, then SpecAugment.

use std::path::Path;

use serde_json::{Map, Value, json};
use voxmill_base::random::Rng;
use voxmill_base::{Error, Result, ResultExt, atomic, option, option_name};
use voxmill_dsp::augment::SpecAugment;
use voxmill_dsp::{Cmvn, FeatureOptions, OptionChange};
use voxmill_formats::cmvn::CmvnStats;
use xxhash_rust::xxh3::xxh3_64;

use super::AudioOptions;
use crate::FeaturesDescription;
use crate::tokens::hex;

/// The key of SpecAugment's draws. Checkpoints resume with the same draws, so it is fixed.
const MASKS: u64 = 10;

enum Normalizer {
    PerUtterance { variance: bool },
    Global { cmvn: Cmvn, fingerprint: u64 },
}

pub struct FrameSteps {
    dim: usize,
    normalizer: Option<Normalizer>,
    spec_augment: Option<SpecAugment>,
}

impl FrameSteps {
    /// For frames of `dim` values, which were computed with `features` if that is known.
    pub fn new(options: &AudioOptions, dim: usize, features: Option<&FeatureOptions>) -> Result<Self> {
        if options.spec_augment_options.is_some() && !options.spec_augment {
            return Err(Error::usage(format!("{} do nothing alone", option_name("spec_augment_options")))
                .with_remedy(format!("pass {} too", option("spec_augment").set(true))));
        }
        let spec_augment =
            options.spec_augment.then(|| options.spec_augment_options.clone().unwrap_or_default());
        spec_augment.iter().try_for_each(SpecAugment::validate)?;
        let normalizer = match options.cmvn.as_deref() {
            None => None,
            Some(name) if name == Path::new("utterance") => {
                Some(Normalizer::PerUtterance { variance: options.cmvn_variance })
            }
            Some(path) => Some(read_statistics(path, options.cmvn_variance, dim, features).in_file(path)?),
        };
        Ok(Self { dim, normalizer, spec_augment })
    }

    /// Changes one row's `[frame][value]`, of which the first `len` frames are not padding.
    pub fn apply(&self, row: &mut [f32], len: usize, draws: &Rng) {
        let audible = ..len * self.dim;
        match &self.normalizer {
            None => {}
            Some(Normalizer::Global { cmvn, .. }) => cmvn.apply(row),
            Some(Normalizer::PerUtterance { variance: true }) => Cmvn::of(&row[audible], self.dim).apply(row),
            Some(Normalizer::PerUtterance { .. }) => {
                Cmvn::of(&row[audible], self.dim).means_only().apply(row)
            }
        }
        if let Some(settings) = &self.spec_augment {
            settings.apply(&mut row[audible], self.dim, draws.fork(MASKS));
        }
    }

    /// What stands in a checkpoint for the options that name files or leave defaults out.
    pub fn identity(&self) -> [(&'static str, Option<Value>); 2] {
        let cmvn = self.normalizer.as_ref().map(|normalizer| match normalizer {
            Normalizer::PerUtterance { .. } => "utterance".into(),
            Normalizer::Global { fingerprint, .. } => hex(*fingerprint),
        });
        [("cmvn", cmvn), ("spec_augment_options", self.spec_augment.as_ref().map(|settings| json!(settings)))]
    }

    /// Masks do not decide what is left of an epoch, so a setting that a checkpoint predates is free.
    pub fn migrate(&self, saved: &mut Map<String, Value>) {
        if let (Some(Value::Object(saved)), Value::Object(now)) =
            (saved.get_mut("spec_augment_options"), json!(self.spec_augment))
        {
            for (name, value) in now {
                saved.entry(name).or_insert(value);
            }
        }
    }
}

fn read_statistics(
    path: &Path,
    variance: bool,
    dim: usize,
    features: Option<&FeatureOptions>,
) -> Result<Normalizer> {
    let stats = CmvnStats::read(path)?;
    let (sums, squares, frames) = stats.sums();
    if sums.len() != dim || frames <= 0.0 {
        let message = format!("has {frames} frames of {} values, but the features have {dim}", sums.len());
        return Err(Error::malformed(message).with_remedy("compute the statistics of these features"));
    }
    if let Some((features, stored)) = features.zip(FeaturesDescription::read(atomic::folder_of(path))) {
        require_same_features(features, &stored.features)?;
    }
    let (full, fingerprint) =
        (Cmvn::from_sums(sums, squares, frames), xxh3_64(bytemuck::cast_slice(&[sums, squares].concat())));
    Ok(Normalizer::Global { cmvn: if variance { full } else { full.means_only() }, fingerprint })
}

/// Fails if statistics that were computed with the options `stored` are not those of `features`.
fn require_same_features(features: &FeatureOptions, stored: &FeatureOptions) -> Result<()> {
    /// These hardly move a mean.
    const FREE: [&str; 3] = ["dither", "snip_edges", "padding_value"];
    match features.changes_since(&json!(stored))?.iter().find(|change| !FREE.contains(&change.name.as_str()))
    {
        Some(OptionChange { name, saved, now }) => {
            Err(Error::usage(format!("is of features whose {name} is {saved}, not {now}"))
                .with_remedy("use those options, or compute the statistics of these features"))
        }
        None => Ok(()),
    }
}
