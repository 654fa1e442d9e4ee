//! `features.json`, which lies beside stored features and their statistics.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use voxmill_dsp::{FeatureOptions, Quality};

/// What `voxmill features` records of the directory that it fills.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FeaturesDescription {
    /// The version of the format.
    pub version: u32,
    /// How the features were computed.
    pub features: FeatureOptions,
    /// Whether they are stored in Kaldi's lossy form.
    pub compress: bool,
    /// The filter that audio at other rates went through.
    pub quality: Quality,
    /// A hash of the source's rows. It says nothing of their audio.
    pub source_fingerprint: String,
    /// How many archives there are.
    pub parts: usize,
    /// A hash of the archives' bytes, which moving them does not change. Directories of the first
    /// release have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_fingerprint: Option<String>,
}

impl FeaturesDescription {
    /// The file's name.
    pub const FILE: &str = "features.json";
    /// The version that this release reads and writes.
    pub const VERSION: u32 = 1;

    /// The description in `folder`. There is none beside another tool's features, even if that
    /// tool has a file of the same name.
    pub fn read(folder: &Path) -> Option<Self> {
        let description: Self = serde_json::from_slice(&fs::read(folder.join(Self::FILE)).ok()?).ok()?;
        (description.version == Self::VERSION).then_some(description)
    }
}
