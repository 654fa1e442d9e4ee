//! Kaldi's feature options, and the presets that fill them in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::{Error, Result};

/// The longest frame and frame shift, in samples.
const MAX_FRAME: usize = 1 << 15;
const MAX_MEL_BINS: usize = 1024;

/// Which features to compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FeatureKind {
    /// Log mel filterbank energies.
    #[default]
    Fbank,
    /// Mel-frequency cepstral coefficients.
    Mfcc,
}

/// A toolkit's conventions for sample scale, window and edges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// Kaldi's defaults without dither: samples scaled by 32768, snipped edges.
    #[default]
    Kaldi,
    /// Lhotse's and icefall's: unscaled samples, reflected edges, bins up to 400 Hz below Nyquist.
    Lhotse,
    /// Whisper's log-mel spectrogram, of audio padded with silence to 30 s.
    Whisper,
}

/// Kaldi's window functions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum WindowType {
    #[default]
    Povey,
    #[serde(alias = "hann")]
    Hanning,
    Hamming,
    Sine,
    Blackman,
    Rectangular,
}

/// Kaldi's options, under Kaldi's names. One that is `None` follows the kind or the preset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FeatureOptions {
    /// Which features to compute
    pub kind: FeatureKind,
    /// Conventions for sample scale, window and edges
    pub preset: Preset,
    /// The rate of the audio that features are computed from, in hertz
    #[serde(alias = "sample_frequency", alias = "samp_freq")]
    pub sample_rate: u32,
    /// Mel filters [default: 80 for fbank, 23 for mfcc]
    #[serde(alias = "num_bins")]
    pub num_mel_bins: Option<usize>,
    /// The length of a frame
    #[serde(alias = "frame_length")]
    pub frame_length_ms: f64,
    /// The time from one frame to the next
    #[serde(alias = "frame_shift")]
    pub frame_shift_ms: f64,
    /// Standard deviation of the noise added to each scaled sample
    pub dither: f64,
    /// The share of the previous sample that is subtracted
    #[serde(alias = "preemph_coeff")]
    pub preemphasis_coefficient: f64,
    /// Subtract each frame's mean
    pub remove_dc_offset: bool,
    /// The window function
    pub window_type: WindowType,
    /// The constant term of the Blackman window
    pub blackman_coeff: f64,
    /// Pad frames to a power of two for the FFT
    pub round_to_power_of_two: bool,
    /// Give only frames that lie wholly in the audio [default: true for the kaldi preset]
    pub snip_edges: Option<bool>,
    /// Where the lowest filter starts, in hertz
    pub low_freq: f64,
    /// Where the highest filter ends, in hertz; 0 or less counts from Nyquist [default: 0; lhotse: -400]
    pub high_freq: Option<f64>,
    /// Vocal tract length warping factor
    pub vtln_warp: f64,
    /// The lower knee of the warping function, in hertz
    pub vtln_low: f64,
    /// The upper knee of the warping function, in hertz; a negative one counts from Nyquist
    pub vtln_high: f64,
    /// Add log energy to fbank, or put it in place of C0 [default: false for fbank, true for mfcc]
    pub use_energy: Option<bool>,
    /// The least energy of a frame
    pub energy_floor: f64,
    /// Measure energy before pre-emphasis and windowing
    pub raw_energy: bool,
    /// Put energy or C0 last, as HTK does
    pub htk_compat: bool,
    /// Take the log of the filter energies
    pub use_log_fbank: bool,
    /// Filter the power spectrum, not the magnitude
    pub use_power: bool,
    /// Cepstra of mfcc, with C0
    pub num_ceps: usize,
    /// The liftering constant of mfcc
    pub cepstral_lifter: f64,
}

impl Default for FeatureOptions {
    fn default() -> Self {
        Self {
            kind: FeatureKind::Fbank,
            preset: Preset::Kaldi,
            sample_rate: 16_000,
            num_mel_bins: None,
            frame_length_ms: 25.0,
            frame_shift_ms: 10.0,
            dither: 0.0,
            preemphasis_coefficient: 0.97,
            remove_dc_offset: true,
            window_type: WindowType::Povey,
            blackman_coeff: 0.42,
            round_to_power_of_two: true,
            snip_edges: None,
            low_freq: 20.0,
            high_freq: None,
            vtln_warp: 1.0,
            vtln_low: 100.0,
            vtln_high: -500.0,
            use_energy: None,
            energy_floor: 0.0,
            raw_energy: true,
            htk_compat: false,
            use_log_fbank: true,
            use_power: true,
            num_ceps: 13,
            cepstral_lifter: 22.0,
        }
    }
}

impl FeatureOptions {
    /// These options with nothing left to follow from the kind or the preset: the form to store.
    pub fn resolved(&self) -> Self {
        Self {
            num_mel_bins: Some(self.bins()),
            snip_edges: Some(self.snips()),
            high_freq: Some(self.high()),
            use_energy: Some(self.has_energy()),
            ..self.clone()
        }
    }

    pub(super) fn bins(&self) -> usize {
        self.num_mel_bins.unwrap_or(if self.kind == FeatureKind::Mfcc { 23 } else { 80 })
    }

    pub(super) fn snips(&self) -> bool {
        self.snip_edges.unwrap_or(self.preset == Preset::Kaldi)
    }

    pub(super) fn high(&self) -> f64 {
        self.high_freq.unwrap_or(if self.preset == Preset::Lhotse { -400.0 } else { 0.0 })
    }

    pub(super) fn has_energy(&self) -> bool {
        self.use_energy.unwrap_or(self.kind == FeatureKind::Mfcc)
    }

    /// Truncates, as Kaldi does: 25 ms at 22,050 Hz is 551 samples.
    pub(super) fn samples_in(&self, milliseconds: f64) -> usize {
        (f64::from(self.sample_rate) * 0.001 * milliseconds + 1e-6) as usize
    }

    pub(super) fn validate(&self) -> Result<()> {
        let frame = |milliseconds, least| (least..=MAX_FRAME).contains(&self.samples_in(milliseconds));
        let (mfcc, whisper) = (self.kind == FeatureKind::Mfcc, self.preset == Preset::Whisper);
        let plain =
            Self { kind: self.kind, preset: self.preset, num_mel_bins: self.num_mel_bins, ..Self::default() };
        let as_plain = |options: &Self| {
            (options.num_ceps, options.cepstral_lifter) == (plain.num_ceps, plain.cepstral_lifter)
        };
        let rules = [
            (frame(self.frame_length_ms, 2), "frame_length_ms must come to between 2 and 32768 samples"),
            (frame(self.frame_shift_ms, 1), "frame_shift_ms must come to between 1 and 32768 samples"),
            ((3..=MAX_MEL_BINS).contains(&self.bins()), "num_mel_bins must be between 3 and 1024"),
            (self.dither >= 0.0, "dither cannot be negative"),
            (self.energy_floor >= 0.0, "energy_floor cannot be negative"),
            (
                (0.0..=1.0).contains(&self.preemphasis_coefficient),
                "preemphasis_coefficient must be between 0 and 1",
            ),
            (
                !mfcc || (1..=self.bins()).contains(&self.num_ceps),
                "num_ceps must be between 1 and num_mel_bins",
            ),
            (
                !mfcc || (self.use_log_fbank && self.use_power),
                "use_log_fbank and use_power are options of fbank",
            ),
            (mfcc || as_plain(self), "num_ceps and cepstral_lifter are options of mfcc"),
            (!mfcc || self.preset == Preset::Kaldi, "mfcc has only the kaldi preset"),
            (
                !whisper || self.resolved() == plain.resolved(),
                "the whisper preset is for 16 kHz audio, and takes no option but num_mel_bins",
            ),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(Error::usage(rule)))
    }
}
