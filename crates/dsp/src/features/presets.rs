//! Each toolkit's conventions, as values of the ordinary options. No other file names a preset.

use std::f64::consts::LN_10;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FeatureKind, FeatureOptions, MelScale, PadMode, WindowType};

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
    /// NeMo's, without dither, as transformers gives it for Parakeet: each bin is normalised.
    Nemo,
    /// w2v-BERT's and SeamlessM4T's: Kaldi's with each bin normalised, and frames joined in pairs.
    W2vBert,
    /// SpeechBrain's Fbank with 80 bins, in decibels.
    Speechbrain,
    /// HiFi-GAN's mel spectrogram: 80 bins to 8 kHz, at 22,050 Hz.
    Hifigan,
    /// Vocos's mel spectrogram: 100 bins, at 24,000 Hz.
    Vocos,
}

impl Preset {
    /// Whether it is the input of pretrained recognisers, which take no other sample rate than its own.
    pub fn has_fixed_rate(self) -> bool {
        matches!(self, Self::Whisper | Self::Nemo | Self::W2vBert)
    }

    /// The preset's options: `FeatureOptions { dither: 1.0, ..Preset::Lhotse.options() }` changes one.
    pub fn options(self) -> FeatureOptions {
        let kaldi = FeatureOptions { based_on: self, ..FeatureOptions::default() };
        // What `torch.stft` does by default, with a Hann window.
        let stft = FeatureOptions {
            sample_scale: 1.0,
            preemphasis_coefficient: 0.0,
            remove_dc_offset: false,
            window_type: WindowType::Hanning,
            periodic_window: true,
            snip_edges: false,
            center: true,
            low_freq: 0.0,
            ..kaldi
        };
        let vocoder = FeatureOptions {
            n_fft: Some(1024),
            win_length: Some(1024),
            hop_length: Some(256),
            pad_mode: PadMode::Reflect,
            use_power: false,
            ..stft
        };
        match self {
            Self::Kaldi => kaldi,
            Self::Lhotse => FeatureOptions {
                sample_scale: 1.0,
                snip_edges: false,
                high_freq: -400.0,
                padding_value: -10.0 * LN_10,
                ..kaldi
            },
            Self::Whisper => FeatureOptions {
                round_to_power_of_two: false,
                drop_last_frame: true,
                pad_to_seconds: 30.0,
                mel_scale: MelScale::Slaney,
                log_floor: 1e-10,
                log10: true,
                dynamic_range: 8.0,
                log_offset: 4.0,
                log_scale: 0.25,
                ..stft
            },
            Self::Nemo => FeatureOptions {
                preemphasis_coefficient: 0.97,
                preemphasize_signal: true,
                periodic_window: false,
                pad_mode: PadMode::Constant,
                mask_last_frame: true,
                mel_scale: MelScale::Slaney,
                log_floor: 1.0 / f64::from(1 << 24),
                add_log_floor: true,
                normalize_bins: true,
                deviation_offset: 1e-5,
                ..stft
            },
            Self::W2vBert => {
                FeatureOptions { normalize_bins: true, variance_offset: 1e-7, stack_frames: 2, ..kaldi }
            }
            Self::Speechbrain => FeatureOptions {
                n_fft: Some(400),
                window_type: WindowType::Hamming,
                pad_mode: PadMode::Constant,
                mel_scale: MelScale::Htk,
                symmetric_filters: true,
                log_floor: 1e-10,
                log10: true,
                dynamic_range: 8.0,
                log_scale: 10.0,
                ..stft
            },
            Self::Hifigan => FeatureOptions {
                sample_rate: 22_050,
                center: false,
                mel_scale: MelScale::Slaney,
                high_freq: 8000.0,
                power_offset: 1e-9,
                log_floor: 1e-5,
                ..vocoder
            },
            Self::Vocos => FeatureOptions {
                sample_rate: 24_000,
                num_mel_bins: Some(100),
                mel_scale: MelScale::Htk,
                log_floor: 1e-7,
                ..vocoder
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
