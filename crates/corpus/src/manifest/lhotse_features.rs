//! What a row keeps of the features that Lhotse stored for its cut: enough to compute them again.

use std::fmt;

use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result};

use crate::manifest::segments::list_in;
use crate::{Manifest, json};

/// The field that holds a row's [`LhotseFeatures`].
pub const LHOTSE_FEATURES: &str = "lhotse_features";

/// All that a cut says about how its features were computed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LhotseFeatures {
    /// The extractor's name, such as `kaldi-fbank`.
    #[serde(rename = "type", default)]
    pub kind: String,
    /// Values per frame.
    pub num_features: Option<usize>,
    /// In seconds.
    pub frame_shift: Option<f64>,
    /// In hertz.
    pub sampling_rate: Option<u32>,
}

impl fmt::Display for LhotseFeatures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.kind)?;
        self.num_features.map_or(Ok(()), |count| write!(f, " of {count} values"))?;
        self.frame_shift.map_or(Ok(()), |shift| write!(f, " every {shift} s"))?;
        self.sampling_rate.map_or(Ok(()), |rate| write!(f, " at {rate} Hz"))
    }
}

impl Manifest {
    /// The first kinds of features that Lhotse stored for these rows, up to `most`, each with its first row.
    pub fn lhotse_features(&self, most: usize) -> Result<Vec<(usize, LhotseFeatures)>> {
        let (mut kinds, mut last) = (Vec::<(usize, LhotseFeatures)>::new(), None);
        let rows = if self.table.custom.contains_key(LHOTSE_FEATURES) { self.len() } else { 0 };
        for row in 0..rows {
            let value = list_in(self, row, LHOTSE_FEATURES);
            let Some(new) = value.filter(|value| last.as_ref() != Some(value)) else { continue };
            let locate = |error: Error| self.locate(row, error);
            let kind = serde_json::from_str(new.as_str()).map_err(json::error).map_err(locate)?;
            if kinds.iter().all(|(_, known)| *known != kind) {
                kinds.push((row, kind));
            }
            if kinds.len() == most {
                break;
            }
            last = Some(new);
        }
        Ok(kinds)
    }
}
