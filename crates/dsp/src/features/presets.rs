//! Each toolkit's conventions, as values of the ordinary options. No other file names a preset.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FeatureKind, FeatureOptions, MelScale, WindowType};

/// A toolkit's values for the options. Each can be overridden.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// Kaldi's defaults without dither: samples scaled by 32768, snipped edges.
    #[default]
    Kaldi,
    /// Lhotse's and icefall's: unscaled samples, reflected edges, bins up to 400 Hz below Nyquist.
    Lhotse,
    /// Whisper's log-mel spectrogram, of audio padded with silence to 30 s.
    Whisper,
}

impl Preset {
    /// The preset's options: `FeatureOptions { dither: 1.0, ..Preset::Lhotse.options() }` changes one.
    pub fn options(self) -> FeatureOptions {
        let kaldi = FeatureOptions { based_on: self, ..FeatureOptions::default() };
        match self {
            Self::Kaldi => kaldi,
            Self::Lhotse => FeatureOptions {
                sample_scale: 1.0,
                snip_edges: false,
                high_freq: -400.0,
                padding_value: -10.0 * std::f64::consts::LN_10,
                ..kaldi
            },
            Self::Whisper => FeatureOptions {
                sample_scale: 1.0,
                preemphasis_coefficient: 0.0,
                remove_dc_offset: false,
                window_type: WindowType::Hanning,
                periodic_window: true,
                round_to_power_of_two: false,
                snip_edges: false,
                center: true,
                drop_last_frame: true,
                pad_to_seconds: 30.0,
                mel_scale: MelScale::Slaney,
                low_freq: 0.0,
                log_floor: 1e-10,
                log10: true,
                dynamic_range: 8.0,
                log_offset: 4.0,
                log_scale: 0.25,
                ..kaldi
            },
        }
    }

    /// Whether the toolkit's MFCC is known to follow from these options too.
    pub(super) fn has_mfcc(self) -> bool {
        self == Self::Kaldi
    }
}

impl FeatureOptions {
    /// The options that a name stands for: `fbank`, `mfcc`, or any preset's name.
    pub fn named(name: &str) -> Option<Self> {
        let name = serde_json::Value::from(name);
        let of_kind = FeatureKind::deserialize(&name).map(|kind| Self { kind, ..Self::default() });
        of_kind.or_else(|_| Preset::deserialize(&name).map(Preset::options)).ok()
    }

    /// Corrects a whole set of options that the first release saved. For Whisper it wrote down
    /// Kaldi's values of five options, and computed with Whisper's.
    pub(super) fn corrected_from_first_release(self) -> Self {
        let meant = Self { num_mel_bins: self.num_mel_bins, ..Preset::Whisper.options() }.resolved();
        let kaldi = Self::default();
        let written = Self {
            preemphasis_coefficient: kaldi.preemphasis_coefficient,
            remove_dc_offset: kaldi.remove_dc_offset,
            window_type: kaldi.window_type,
            round_to_power_of_two: kaldi.round_to_power_of_two,
            low_freq: kaldi.low_freq,
            ..meant.clone()
        };
        if self == written { meant } else { self }
    }
}
