//! The statistics that features are normalised by.

use std::path::Path;

use serde_json::Value;
use voxmill_base::{Error, Result, ResultExt};
use voxmill_dsp::{Cmvn, Extractor, OptionChange};
use voxmill_formats::cmvn::CmvnStats;
use xxhash_rust::xxh3::xxh3_64;

use super::LoaderOptions;

/// Beside stored features and their statistics, the file that has their options under `features`.
pub const FEATURES_DESCRIPTION: &str = "features.json";

pub enum Normalizer {
    PerUtterance,
    /// With a fingerprint of the statistics.
    Global(Cmvn, u64),
}

impl Normalizer {
    pub fn new(
        cmvn: &Path,
        options: &LoaderOptions,
        extractor: Option<&Extractor>,
        dim: Option<usize>,
    ) -> Result<Self> {
        if cmvn == Path::new("utterance") {
            return Ok(Self::PerUtterance);
        }
        let stats = CmvnStats::read(cmvn)?;
        let (sums, squares, frames) = stats.sums();
        if Some(sums.len()) != dim || frames <= 0.0 {
            let message = format!(
                "has {frames} frames of {} values, but the features have {}",
                sums.len(),
                dim.unwrap_or(0)
            );
            return Err(Error::malformed(message)
                .with_remedy("compute the statistics of these features")
                .in_file(cmvn));
        }
        extractor.map(|extractor| require_same_features(cmvn, extractor)).transpose()?;
        let full = Cmvn::from_sums(sums, squares, frames);
        let fingerprint = xxh3_64(bytemuck::cast_slice(&[sums, squares].concat()));
        Ok(Self::Global(if options.cmvn_variance { full } else { full.means_only() }, fingerprint))
    }
}

/// Fails if the statistics' folder says that they are of other features than `extractor`'s.
fn require_same_features(cmvn: &Path, extractor: &Extractor) -> Result<()> {
    /// These hardly move a mean.
    const FREE: [&str; 3] = ["dither", "snip_edges", "padding_value"];
    let bytes = std::fs::read(cmvn.with_file_name(FEATURES_DESCRIPTION)).unwrap_or_default();
    let stored = serde_json::from_slice::<Value>(&bytes).unwrap_or_default();
    // Other tools have files of this name.
    if stored["features"].get("preset").is_none() {
        return Ok(());
    }
    let changes = extractor.options().changes_since(&stored["features"]).in_file(cmvn)?;
    match changes.iter().find(|change| !FREE.contains(&change.name.as_str())) {
        Some(OptionChange { name, saved, now }) => {
            Err(Error::usage(format!("is of features whose {name} is {saved}, not {now}"))
                .with_remedy("use those options, or compute the statistics of these features")
                .in_file(cmvn))
        }
        None => Ok(()),
    }
}
